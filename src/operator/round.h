/*
 * round.h
 *	  The changes that an evaluator is given at one time.
 */
#ifndef TORNADO_ROUND_H
#define TORNADO_ROUND_H

#include "feed/lane.h"
#include "geo/geo.h"
#include "partition/sample.h"
#include "stream/inbox.h"

/* A record, read.  RECORD_CLOCK sets the clock, in either direction. */
typedef struct Change
{
	uint32 number;
	RecordKind kind;
	Oid relation;
	Position position;
	const Record *record; /* that the rows' values point into */
	const Row *old_row;
	const Row *new_row;
	List *earlier_rows; /* of a fusion's update: those that stood for the cluster before */
	int64 value;		/* of a ValueRecord; for RECORD_PART, the wall clock */
	int32 version;		/* of the query that has ended */
	bool is_metered;

	/* If the round has sieved rows: the next change that is none, and is no clock's either. */
	int32 next_unsieved;
	int32 next_timeless;
} Change;

/* The work of a round. */
typedef struct Meter
{
	SampleSet placed;
	double pinned; /* the microseconds of the pipelines that are not shared */
	int64 total;
	bool has_survey; /* a pipeline has surveyed its entries anew */
} Meter;

typedef struct Round
{
	uint64 serial;
	MemoryContext context;
	Change *changes; /* the last is a RECORD_PART for the end, after all that was consumed */
	int nchanges;
	List *relations; /* that they concern; QUERY_RELATION if that may be any pipeline */
	bool forced;	 /* someone waits for everything that is due */
	bool muted;		 /* another evaluator gives the results; only failures are kept */

	/* See sieve.c.  The relations whose rows it has looked at, and those with other changes. */
	bool is_crowded; /* there are enough pipelines for that to pay */
	List *sieved;
	List *unsieved;
	Position first_sieved;

	/* at the start */
	TimestampTz wall;
	List *clocks; /* EventClocks */

	int slot;
	int nslots;
	const PartitionMap *map;
	Spool *results;
	Meter *meter;
} Round;

/* Which rows of a relation an evaluator needs. */
typedef struct Interest
{
	Oid relation;
	AttrNumber location; /* 0 for all rows; else those that this column puts in its partitions */
	Oid type;
	int32 srid;
	uint32 frames;
	bool leaves_state; /* so that a muted evaluator needs them too */
} Interest;

#define MAX_LOCATION_RECTS (GEO_MAX_RECTS * (GEO_SPHERE_BOX + 1))

/* Bound a location in each of some frames.  One that is NULL or empty lies in the corner. */
static inline int
location_rects(NullableDatum location, uint32 frames, Rect *rects)
{
	int count = 0;

	for (GeoFrame frame = GEO_PLANAR; !location.isnull && frames >> frame; frame++)
		if (frames & (1U << frame))
			count += geo_bounds(location.value, frame, 0, rects + count);
	if (count == 0)
		rects[count++] = (Rect){-INFINITY, -INFINITY, -INFINITY, -INFINITY};
	return count;
}

/* The evaluators that a row goes to, given the frames that its location is compared in. */
static inline SlotSet
slots_of_location(const PartitionMap *map, int32 srid, NullableDatum location, uint32 frames)
{
	Rect rects[MAX_LOCATION_RECTS];
	int count = location_rects(location, frames, rects);
	SlotSet slots = 0;

	for (int i = 0; i < count; i++)
		slots |= partition_map_slots(map, srid, &rects[i]);
	return slots;
}

static inline SlotSet
slots_of_row(const PartitionMap *map, const Row *row, const Interest *interest)
{
	NullableDatum location = {0};

	location.isnull = !row_value(row, interest->location, interest->type, &location.value);
	return slots_of_location(map, interest->srid, location, interest->frames);
}

#endif
