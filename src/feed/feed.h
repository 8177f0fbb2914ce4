/*
 * feed.h
 *	  The durable log of each query's results.
 */
#ifndef TORNADO_FEED_H
#define TORNADO_FEED_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "base/catalog.h"
#include "feed/entry.h"
#include "feed/result.h"

/* No line is shorter than "1 a {}" and its break. */
#define FEED_ROW_MAX_RESULTS (BLCKSZ / 7)

typedef struct FeedWriter FeedWriter;

/* Names a row of the table, which holds consecutive results of one query. */
typedef struct FeedRow
{
	int64 query;
	int64 last_seq;
	TimestampTz at;
	int32 count;
} FeedRow;

/* Who is to be told of a query's rows. */
typedef struct FeedAudience
{
	List *readers;	  /* NIL if nobody is */
	bool wants_exact; /* if not, exact values are left out of the feed */
} FeedAudience;

/* Follows the rows of the feed as they come and go, within the transactions that do that. */
typedef struct FeedObserver
{
	/* If the first returns false, the other three are not called for this writer. */
	bool (*begin_writing)(void);
	FeedAudience (*find_audience)(const QueryRef *query);
	void (*note_row)(List *readers, const FeedRow *row);
	void (*end_writing)(void);

	/* For a row that is past its keep: "now" if it may be deleted, else when to ask again. */
	void (*begin_trimming)(void);
	TimestampTz (*hold_until)(const FeedRow *row, TimestampTz now);
} FeedObserver;

extern const FeedObserver *feed_observer;

/* Returns whether it wants more. */
typedef bool (*FeedVisitor)(const FeedEntry *entry, void *arg);

/* One at a time, in one transaction.  Each entry gets seq and at, is stored and notified. */
extern FeedWriter *feed_begin(void);
extern void feed_append(FeedWriter *writer, const QueryRef *query, FeedEntry *entry);

/* How many queries it has results of. */
extern int64 feed_queries(const FeedWriter *writer);

/* Returns when the first of these results may be trimmed. */
extern TimestampTz feed_end(FeedWriter *writer);

/*
 * Delete some of the results that are due by now; returns when the next one is.  None may be due
 * before "from".  Only one process may do this at a time.
 */
extern TimestampTz feed_trim(TimestampTz from, TimestampTz now);

/* Is this position in an earlier feed of the query's name, and short of that feed's end? */
extern bool feed_position_is_stale(int64 query, const text *name, int64 position,
								   Snapshot snapshot);

extern void feed_read(int64 query, int64 after, Snapshot snapshot, FeedVisitor visitor, void *arg);

/* Of the current row of a scan of the table. */
extern FeedRow feed_row(const CatalogScan *row);

/* The entries of one row; NULL if it is gone. */
extern FeedEntry *feed_fetch(const FeedRow *row, Snapshot snapshot);

/* 0 if the feed has nothing. */
extern int64 feed_last_seq(int64 query, Snapshot snapshot);

#endif
