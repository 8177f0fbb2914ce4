/*
 * feed.h
 *	  The durable log of each query's results.
 */
#ifndef TORNADO_FEED_H
#define TORNADO_FEED_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "feed/result.h"

/* Stored as these letters. */
typedef enum FeedOp
{
	FEED_ADD = 'a',
	FEED_REMOVE = 'r',
	FEED_ERROR = 'e',
	FEED_END = 'n'
} FeedOp;

typedef struct FeedWriter FeedWriter;

/* Returns whether it wants more.  The data is JSON. */
typedef bool (*FeedVisitor)(int64 seq, TimestampTz at, FeedOp op, char *data, void *arg);

extern const char *feed_op_name(FeedOp op);

/* For the coordinator, in one transaction.  Each result is numbered, stored and notified. */
extern FeedWriter *feed_begin(void);
extern void feed_append(FeedWriter *writer, const QueryRef *query, FeedOp op, const char *data,
						int length);

/* Returns when the first of these results may be trimmed. */
extern TimestampTz feed_end(FeedWriter *writer);

/* Delete some of the results that are due by then; returns when the next one is. */
extern TimestampTz feed_trim(TimestampTz now);

extern void feed_read(int64 query, int64 after, Snapshot snapshot, FeedVisitor visitor, void *arg);

/* 0 if the feed has nothing. */
extern int64 feed_last_seq(int64 query, Snapshot snapshot);

#endif
