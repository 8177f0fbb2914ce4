/*
 * tracker.h
 *	  What the coordinator knows of each stream: its clock, and whether retention is due.
 */
#ifndef TORNADO_TRACKER_H
#define TORNADO_TRACKER_H

#include "engine/janitor.h"
#include "feed/lane.h"
#include "stream/retention.h"

typedef struct Tracked
{
	Oid relation;
	Stream stream;
	int32 srid;
	bool exists;
	TimestampTz seen;
	bool seen_changed;
	Retention retention;
	TimestampTz next_try; /* of retention */
	Janitor *janitor;	  /* once that has proved slow */
} Tracked;

/* Read the catalog anew.  Returns the Tracked streams, also those that have just been dropped. */
extern List *tracker_load(void);
extern List *tracker_all(void);
extern int tracker_count(void);

/* NULL unless its rows' times matter. */
extern Tracked *tracker_find(Oid relation);

/* A record of the stream passes, with its new row or NULL; has its clock moved? */
extern bool tracker_pass(Tracked *tracked, const Record *record, const Row *row);

/* For a lane, which keeps its own EventClocks. */
extern List *tracker_clocks(void);
extern void tracker_set_clock(const EventClock *clock);

/* Write the clocks that have moved. */
extern void tracker_store(void);

/* A stream with rows to delete, or NULL.  Unless urgent, one is tried once a second at most. */
extern Tracked *tracker_due(TimestampTz now, bool urgent);

/* In a transaction of its own. */
extern void tracker_retain(Tracked *tracked, TimestampTz now);

/* Between rounds: take note of the janitors that are done. */
extern void tracker_tend(void);

#endif
