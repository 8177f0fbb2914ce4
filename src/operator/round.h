/*
 * round.h
 *	  The changes that an evaluator is given at one time.
 */
#ifndef TORNADO_ROUND_H
#define TORNADO_ROUND_H

#include "geo/geo.h"
#include "partition/map.h"
#include "stream/inbox.h"

/* A record, read.  RECORD_CLOCK sets the clock, in either direction. */
typedef struct Change
{
	uint32 number;
	RecordKind kind;
	Oid relation;
	Position position;
	const Row *old_row;
	const Row *new_row;
	int64 value;   /* of a ValueRecord; for RECORD_PART, the wall clock */
	int32 version; /* of the query that has ended */
} Change;

/* What a stream on event time has seen. */
typedef struct EventClock
{
	Oid relation;
	TimestampTz seen;
} EventClock;

typedef struct Round
{
	uint64 serial;
	MemoryContext context;
	Change *changes; /* the last is a RECORD_PART for the end, after all that was consumed */
	int nchanges;
	List *relations; /* that they concern; QUERY_RELATION if that may be any pipeline */
	bool forced;	 /* someone waits for everything that is due */

	/* at the start */
	TimestampTz wall;
	List *clocks; /* EventClocks */

	int slot;
	int nslots;
	const PartitionMap *map;
	Spool *results;
} Round;

/* Which rows of a relation an evaluator needs. */
typedef struct Interest
{
	Oid relation;
	AttrNumber location; /* 0 for all rows; else those that this column puts in its partitions */
	Oid type;
	uint32 frames;
} Interest;

/* The evaluators that a row goes to, given the frames that its location is compared in. */
static inline SlotSet
slots_of_location(const PartitionMap *map, Datum location, bool is_null, uint32 frames)
{
	SlotSet slots = 0;

	for (GeoFrame frame = GEO_PLANAR; !is_null && frames >> frame; frame++)
	{
		Rect rects[GEO_MAX_RECTS];
		int count = frames & (1U << frame) ? geo_bounds(location, frame, 0, rects) : 0;

		for (int i = 0; i < count; i++)
			slots |= partition_map_slots(map, &rects[i]);
	}
	return slots ? slots : SLOT_BIT(0);
}

static inline SlotSet
slots_of_row(const PartitionMap *map, const Row *row, const Interest *interest)
{
	Datum location = (Datum) 0;
	bool is_null = !row_value(row, interest->location, interest->type, &location);

	return slots_of_location(map, location, is_null, interest->frames);
}

#endif
