/*
 * entry.h
 *	  One result, as a feed holds it and as readers get it.
 */
#ifndef TORNADO_ENTRY_H
#define TORNADO_ENTRY_H

#include "datatype/timestamp.h"

/* Stored as these letters. */
typedef enum FeedOp
{
	FEED_ADD = 'a',
	FEED_REMOVE = 'r',
	FEED_ERROR = 'e',
	FEED_END = 'n'
} FeedOp;

/* Why a key came or went.  Stored as these letters. */
typedef enum EventCause
{
	CAUSE_NONE = 0, /* not an add or a remove of a query with a key */
	CAUSE_ROW = 'w',
	CAUSE_TABLE = 'j',
	CAUSE_TIME = 't',
	CAUSE_RETENTION = 'x',
	CAUSE_QUERY = 'q'
} EventCause;

typedef struct FeedEntry
{
	FeedOp op;
	const char *data; /* JSON; terminated only in an entry that was read from a feed */
	int length;

	/* The two times mean nothing under CAUSE_NONE. */
	EventCause cause;
	TimestampTz event_time;
	TimestampTz since;

	/* Given by the feed. */
	int64 seq;
	TimestampTz at;
} FeedEntry;

extern const char *feed_op_name(FeedOp op);
extern const char *event_cause_name(EventCause cause);

#endif
