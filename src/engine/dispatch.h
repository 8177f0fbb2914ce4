/*
 * dispatch.h
 *	  Numbers the changes of a round, and sends each where it is needed.
 */
#ifndef TORNADO_DISPATCH_H
#define TORNADO_DISPATCH_H

#include "cluster/relay.h"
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
	InboxWriter held; /* see held.c */
	bool replays;
	bool sent;		/* anything that an evaluator must see */
	bool broadcast; /* queries have changed, so what evaluators need is not known */
	MemoryContext context;
} Dispatch;

/* The wall clock as of the last change; it goes back only when the workers start anew. */
extern TimestampTz dispatch_wall;

extern void dispatch_begin(Dispatch *dispatch);

/* Before the round's first change: what the last round's fusions have left to be told. */
extern void dispatch_fusion_news(Dispatch *dispatch);

/* Records from this position on follow, written at this time. */
extern void dispatch_part(Dispatch *dispatch, const Pending *part);
extern void dispatch_record(Dispatch *dispatch, const Record *record);

/* As a record of its own: put a stream's clock back to where it was, for a replay. */
extern void dispatch_clock(Dispatch *dispatch, Oid relation, TimestampTz seen);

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
