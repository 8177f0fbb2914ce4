/*
 * timeline.h
 *	  What each change of a round was, and where the clocks stood at it.
 *
 * The coordinator learns that as it dispatches the changes, and needs it when their results come
 * back.  So it notes Marks, and then passes them in step with the merge.
 */
#ifndef TORNADO_TIMELINE_H
#define TORNADO_TIMELINE_H

#include "feed/entry.h"
#include "stream/record.h"

typedef enum MarkKind
{
	MARK_CLOCK,		/* a stream has seen the time; for WALL_CLOCK, that is the wall clock's */
	MARK_CAUSE,		/* with the time of the row, if has_time */
	MARK_DEFINITION /* a MARK_CAUSE that begins a Definition, of definition.c */
} MarkKind;

typedef struct Mark
{
	uint32 size;
	uint32 change;
	Oid relation;
	uint8 kind;
	uint8 cause;
	bool has_time;
	TimestampTz time;
} Mark;

/* The circumstances of a query's results of one change and moment. */
typedef struct Occasion
{
	TimestampTz clock;
	TimestampTz event_time;
	EventCause cause;
	bool is_moment; /* the results came due at exactly this time of the clock */
	bool registers; /* they are the answer of a new version of the query */
} Occasion;

/* Room for a mark of so many bytes, zeroed but for these.  Changes come in their order. */
extern Mark *timeline_add(uint32 change, MarkKind kind, Size size);

/* Add the MARK_CAUSE of a record, if it can cause results. */
extern void timeline_add_cause(uint32 change, const Record *record, const LayoutSet *layouts);

/* The catalog of streams has changed. */
extern void timeline_forget_streams(void);

extern bool timeline_is_empty(void);

/* Take the next mark out, if it is of this change or an earlier one.  Good until the next call. */
extern const Mark *timeline_next(uint32 change);

/* Let a mark move its clock, or say what caused its change. */
extern void timeline_pass(const Mark *mark);

/* As of the marks that have been passed: what a stream has seen, and its clock. */
extern TimestampTz timeline_seen(Oid stream);
extern TimestampTz timeline_clock(Oid stream);

/* What a stream's clock will be when a MARK_CLOCK has been passed. */
extern TimestampTz timeline_clock_after(Oid stream, const Mark *mark);

/* For results of the last change whose marks have been passed, by the clock of this stream. */
extern Occasion timeline_occasion(Oid stream, uint32 change, TimestampTz moment);

/* Likewise, for results that sum up the round: by its last change of one of these tables. */
extern Occasion timeline_round_occasion(Oid stream, List *relations);

/* Counts this process's rounds, from 1. */
extern uint32 timeline_round(void);

/* The next round numbers its changes anew. */
extern void timeline_end_round(void);

#endif
