/*
 * dispatch.h
 *	  Numbers the changes of a round, and sends each where it is needed.
 */
#ifndef TORNADO_DISPATCH_H
#define TORNADO_DISPATCH_H

#include "cluster/relay.h"
#include "engine/recording.h"
#include "feed/merge.h"
#include "stream/inbox.h"

/* One round, in one transaction. */
typedef struct Dispatch
{
	Merge *merge;
	Relay relay;
	Spool *scratch;
	uint32 number;	   /* of the last change */
	Position position; /* of the last record */
	LayoutSet layouts;
	Recording recording;
	TimestampTz first_wall;
	bool must_finish; /* see Briefing */
	bool sent;		  /* anything that an evaluator must see */
	bool broadcast;	  /* queries have changed, so what evaluators need is not known */
	MemoryContext context;
} Dispatch;

/* The wall clock as of the last change; it goes back only when the workers start anew. */
extern TimestampTz dispatch_wall;

extern void dispatch_begin(Dispatch *dispatch);

/* Between parts: have a number for records that no change of the inbox has caused. */
extern void dispatch_interlude(Dispatch *dispatch);

/* A record that a service has made of the last one, under that one's number. */
extern void dispatch_derived(Dispatch *dispatch, Record *record);

/* Records from this position on follow, written at this time. */
extern void dispatch_part(Dispatch *dispatch, const Pending *part);
extern void dispatch_record(Dispatch *dispatch, const Record *record);

/* These have gone to a lane: tell the evaluators before the next part. */
extern void dispatch_drop_shape(int64 shape);
extern void dispatch_drop_query(const QueryRef *query);

/* Fail a query now, ahead of what the lane that it is in has yet to pass. */
extern void dispatch_cancel(Dispatch *dispatch, const QueryRef *query, int64 lane,
							const char *message);

/* Before anything else of the round: the pool has adopted another map. */
extern void dispatch_moved(Dispatch *dispatch);

/* Send the clocks of the streams, as the catalog has those now. */
extern void dispatch_streams(Dispatch *dispatch);

/* Have what was dispatched evaluated, with the wall clock at this time in the end. */
extern void dispatch_exchange(Dispatch *dispatch, TimestampTz now, bool forced);

/* Likewise, without waiting.  Only if the next records do not depend on what evaluators say. */
extern void dispatch_send(Dispatch *dispatch, TimestampTz now, bool forced);

/* Deliver the results. */
extern MergeOutcome dispatch_end(Dispatch *dispatch);

/* When a query's time to live is next over, or one of its events is due. */
extern TimestampTz dispatch_due(void);

#endif
