/*
 * events.h
 *	  Keys, dwell, cool-downs and steps of the clock, as the engine sees them.  See the README.
 */
#ifndef TORNADO_EVENT_EVENTS_H
#define TORNADO_EVENT_EVENTS_H

#include "feed/merge.h"
#include "stream/record.h"

/* For merge_begin(). */
extern const MergeStage event_stage;

/*
 * While a round's changes are dispatched, in their order.  A record still has its writer's order.
 */
extern void events_note_record(uint32 change, const Record *record, const LayoutSet *layouts);

/* Likewise: a stream has seen this time; or, with WALL_CLOCK, the wall clock has reached it. */
extern void events_note_clock(uint32 change, Oid stream, TimestampTz time);

/* A change of the query catalog, or a query that is known at a start. */
typedef struct QueryChange
{
	uint32 change;
	RecordKind kind;
	const Row *old_row; /* either may be NULL */
	const Row *new_row;
	const QueryRef *query; /* of the new row, or else of the old */
} QueryChange;

/* Likewise.  Returns true if the query gets another key, so that its answer must begin anew. */
extern bool events_note_query(const QueryChange *change);

/* After the merge of the round's own results: let the rest of its changes take effect. */
extern void events_catch_up(MergeOutcome *outcome);

/*
 * On a hub, after that: the data of a NODE_CHANGE that came when the wall clock was at this time.
 */
extern void events_relay_change(const QueryRef *query, const char *data, int length,
								TimestampTz wall);

/* Last in a round: act on the timers that are due, and write what has changed. */
extern void events_end_round(MergeOutcome *outcome);

/* The wall clock's time at which a round is needed though nothing is written, or DT_NOEND. */
extern TimestampTz events_due(void);

/*
 * Before the round's merge: a lane goes on with the shape.  Its queries come back as RECORD_KNOWN.
 */
extern void events_drop_shape(int64 shape);

#endif
