/*
 * crowd.h
 *	  Finds the sets of trigrams that are similar to one, among many.  Needs no server.
 */
#ifndef TORNADO_CROWD_H
#define TORNADO_CROWD_H

#define SKETCH_WORDS 4

typedef struct TrigramSet
{
	uint64 sketch[SKETCH_WORDS]; /* a bit for each trigram, by its hash */
	uint32 *trigrams;			 /* distinct, in any order */
	int count;
} TrigramSet;

typedef struct Sketched Sketched;
typedef struct CrowdIndex CrowdIndex;

/* Sets, in the order in which they came. */
typedef struct SetList
{
	Sketched *items;
	int count;
	int room;
} SetList;

typedef struct Crowd
{
	double least;	   /* a little under the threshold */
	SetList sets;	   /* while they are few */
	CrowdIndex *index; /* once they are many */
} Crowd;

/* For a set that may be similar; crowd_similarity() tells. */
typedef void (*CrowdVisitor)(TrigramSet *set, void *arg);

/* Of trigrams as three bytes each, which may repeat.  In CurrentMemoryContext. */
extern TrigramSet trigram_set_make(const char *bytes, int count);

extern Crowd crowd_make(float threshold);

/* The set is not copied.  What the crowd needs is allocated in the context. */
extern void crowd_add(Crowd *crowd, TrigramSet *set, MemoryContext context);

/* Between these two calls, the functions below compare with this set. */
extern void crowd_seek(const TrigramSet *set);
extern void crowd_seek_end(void);

/* Visit at least the sets that reach the threshold. */
extern void crowd_search(const Crowd *crowd, CrowdVisitor visitor, void *arg);

/* Just what pg_trgm's similarity() gives. */
extern float crowd_similarity(const TrigramSet *set);

#endif
