/*
 * message.h
 *	  What the coordinator and an evaluator say to each other.
 *
 * The coordinator sends a Briefing.  The evaluator answers with any number of Replies that carry
 * results, and then with one that is the last.  An auxiliary begins by sending a last Reply
 * unasked.
 */
#ifndef TORNADO_MESSAGE_H
#define TORNADO_MESSAGE_H

#include "datatype/timestamp.h"

/* Followed by the partition map, the snapshot and the body, each maximally aligned. */
typedef struct Briefing
{
	uint32 size; /* of all that, so that it is an item for a spool */
	int32 nslots;
	uint32 map_size; /* 0 if the map is as before */
	uint32 snapshot_size;
	bool forced;
	bool muted;

	/* See patience.c.  Milliseconds; 0 if no pipeline is to yield for the time that it takes. */
	int32 patience;
	bool is_shared;	  /* the evaluators run more than one shape */
	bool must_finish; /* it is a start, or else too small to be cut down */

	/* The body is records; or EventClocks, to begin anew from the tables at this time. */
	bool loads;
	TimestampTz wall;
} Briefing;

/*
 * Followed by items of result_write(); the last one by Samples of the work, Samples of the entries,
 * and Interests.  A count of -1 means that they are as before.
 */
typedef struct Reply
{
	TimestampTz due; /* when it has work without any change */
	bool is_last;
	int64 shape;	 /* the only one that it runs; else NO_SHAPE or MANY_SHAPES */
	bool is_timed;	 /* an answer depends on the wall clock */
	bool has_failed; /* a query has, while it was muted */
	int32 nsamples;
	int32 nentries;
	int32 ninterests;
	double pinned;

	/* Ahead of a large result, which the coordinator may lack the memory even to receive. */
	int64 next_query;
	int64 next_size;

	/* Ahead of all results: the evaluator has given this shape up, for a reason of enum Yield. */
	int64 yielded;
	int32 yield;
} Reply;

#define NO_SHAPE 0
#define MANY_SHAPES PG_INT64_MIN

static inline int64
shapes_together(int64 a, int64 b)
{
	if (a == NO_SHAPE || b == NO_SHAPE)
		return a == NO_SHAPE ? b : a;
	return a == b ? a : MANY_SHAPES;
}

/* At the start of the shared segment of one evaluator; its two queues follow. */
typedef struct Mailbox
{
	Oid database;
	int slot;
	bool is_auxiliary; /* until its first briefing that is not muted */
	struct PGPROC *coordinator;
} Mailbox;

#define MAILBOX_QUEUE_SIZE ((Size) 512 * 1024)
#define MAILBOX_SIZE (MAXALIGN(sizeof(Mailbox)) + 2 * MAILBOX_QUEUE_SIZE)

#define mailbox_briefings(mailbox) ((void *) ((char *) (mailbox) + MAXALIGN(sizeof(Mailbox))))
#define mailbox_replies(mailbox)                                                                   \
	((void *) ((char *) mailbox_briefings(mailbox) + MAILBOX_QUEUE_SIZE))

#endif
