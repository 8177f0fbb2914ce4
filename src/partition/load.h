/*
 * load.h
 *	  What is known of the work that evaluators do, and of the entries that they hold.
 *
 * Work is kept by place and not by partition, so it can be counted up for any map.  Its unit is a
 * candidate that is looked at, which takes about a microsecond.
 */
#ifndef TORNADO_LOAD_H
#define TORNADO_LOAD_H

#include "partition/sample.h"

/* The seconds in which a count fades to 1/e. */
#define RECENT_MEMORY 0.5
#define LASTING_MEMORY 10.0

typedef struct Work
{
	SampleSet placed;
	double pinned[MAX_SLOTS]; /* what cannot be moved */
} Work;

typedef struct Load
{
	int nslots;
	Work recent;   /* says what to split */
	Work lasting;  /* what not to merge */
	bool has_news; /* since it last aged */

	/* each slot's own survey; the caller keeps these */
	const Sample *entries[MAX_SLOTS];
	int nentries[MAX_SLOTS];
} Load;

/* Work, counted up. */
typedef struct LoadTally
{
	double work[MAX_MAP_NODES]; /* by partition */
	double rows[MAX_MAP_NODES];
	double of_slot[MAX_SLOTS];
	double variance[MAX_SLOTS]; /* of that estimate */
	double mean;
} LoadTally;

/* In CurrentMemoryContext. */
extern void load_init(Load *load, int nslots);
extern void load_add(Load *load, int slot, const Sample *samples, int count, double pinned);

/* Time has passed.  What is recent stays so until there is something newer. */
extern void load_age(Load *load, double seconds);

extern void load_tally(const Load *load, const Work *work, const PartitionMap *map,
					   LoadTally *tally);

/* How many of a slot's entries touch a region. */
extern double load_entries_in(const Load *load, int slot, int32 srid, const Rect *region);

/* How many it holds in all, and how many of those touch none of its partitions any more. */
extern double load_entries(const Load *load, int slot);
extern double load_stale_entries(const Load *load, const PartitionMap *map, int slot);

#endif
