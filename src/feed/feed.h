/*
 * feed.h
 *	  The durable log of each query's results.
 */
#ifndef TORNADO_FEED_H
#define TORNADO_FEED_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "feed/entry.h"
#include "feed/result.h"

typedef struct FeedWriter FeedWriter;

/* Returns whether it wants more. */
typedef bool (*FeedVisitor)(const FeedEntry *entry, void *arg);

/* For the coordinator, in one transaction.  Each entry gets seq and at, is stored and notified. */
extern FeedWriter *feed_begin(void);
extern void feed_append(FeedWriter *writer, const QueryRef *query, FeedEntry *entry);

/* Returns when the first of these results may be trimmed. */
extern TimestampTz feed_end(FeedWriter *writer);

/* Delete some of the results that are due by then; returns when the next one is. */
extern TimestampTz feed_trim(TimestampTz now);

extern void feed_read(int64 query, int64 after, Snapshot snapshot, FeedVisitor visitor, void *arg);

/* 0 if the feed has nothing. */
extern int64 feed_last_seq(int64 query, Snapshot snapshot);

#endif
