/*
 * relay.h
 *	  The part of a hub's round that puts its nodes' results in the feeds.
 */
#ifndef TORNADO_RELAY_H
#define TORNADO_RELAY_H

#include "feed/merge.h"
#include "feed/outbox.h"
#include "stream/record.h"

/* A message from a node, in the inbox. */
typedef struct MessageRecord
{
	Record header;
	int64 node;
	uint16 format;
	uint16 kind;
	uint32 length;
	char body[FLEXIBLE_ARRAY_MEMBER];
} MessageRecord;

/* What a round has gathered, in CurrentMemoryContext.  Start with zeroes. */
typedef struct Relay
{
	List *messages;	   /* Arrivals, of relay.c */
	List *withdrawals; /* QueryRefs */
	List *outdated;	   /* see run_follow() */
} Relay;

extern void relay_add_message(Relay *relay, const MessageRecord *message, TimestampTz wall);

/*
 * A row of the query catalog has changed, or is known at the start.  Must what the hub has
 * announced by itself for the query be taken back?
 */
extern bool relay_follow_query(Relay *relay, const Row *old_row, const Row *new_row,
							   const QueryRef *query, bool is_known);

/* After the hub's own results have been delivered; adds to what became of those. */
extern void relay_deliver(Relay *relay, MergeOutcome *outcome);

#endif
