/*
 * objects_private.h
 *	  What objects.c, history.c and moves.c share.  Rows here are images of the history's side.
 */
#ifndef TORNADO_OBJECTS_PRIVATE_H
#define TORNADO_OBJECTS_PRIVATE_H

#include "utils/sortsupport.h"

#include "operator/join/objects.h"
#include "operator/join/recall.h"

typedef struct Object
{
	NullableDatum key;
	Image *last;
	int64 nrows;			 /* an estimate if it is_uncounted */
	bool is_uncounted;		 /* its last row came from the store, and not from going through all */
	struct History *history; /* good only in the round that it names */
	uint64 round;
	int32 stored;  /* the last row's id in the store of a _latest view, or -1 */
	Recall recall; /* of that row */
	uint32 hash;
	char status;
} Object;

struct Objects
{
	MatchJoin *join;
	Side *side;
	Side *history;
	MemoryContext context;
	struct objects_hash *table;
	FmgrInfo hash;
	FmgrInfo equal;
	Oid collation;
	bool key_is_by_value;
	bool may_rest;	   /* the side's store may be dropped while it is not searched */
	uint64 unsearched; /* replacements in it since it last was */
	SortSupport order;
	int *sources; /* for each base column of the side, its place in the history */

	/* all moves, as images of the side, until the stream changes or the round ends */
	Spool *moves;
	uint64 moves_round;
	bool has_moves;
};

/* The rows of an object just before and after one. */
typedef struct Surroundings
{
	Objects *objects;
	const Object *object;
	const Image *row;
	MemoryContext context;
	Image *before;
	Image *after;
	int64 counts[2]; /* of the rows seen before it, and after */
} Surroundings;

/* objects.c */
extern NullableDatum objects_bound_key(const Objects *objects);
extern bool objects_same_key(Objects *objects, NullableDatum a, NullableDatum b);
extern int objects_compare(Objects *objects, const Image *a, const Image *b);
extern void objects_bind(Objects *objects, const Image *row, const Image *previous);
extern Object *objects_find_bound(Objects *objects);

extern Object *objects_load_bound(Objects *objects, int64 count);
extern void objects_set_last(Objects *objects, Object *object, const Image *row);

/* stored.c: find the objects by the stream's store of last rows.  False if there is none to use. */
extern bool objects_load_stored(Objects *objects);

/* history.c */
extern Surroundings history_look_around(Objects *objects, Object *object, const Image *row);
extern void history_note(Objects *objects, const Object *object, const Image *row, int sign);

#endif
