/*
 * queue.h
 *	  What waits for a consumer: batches that point at rows of the feed, and receipts for their
 *	  parts.
 */
#ifndef TORNADO_QUEUE_H
#define TORNADO_QUEUE_H

#include "base/catalog.h"
#include "feed/feed.h"

#define MAX_BATCH_ROWS 256
#define MAX_BATCH_RESULTS 8192

/* A set of a batch's results, which are numbered from 0 through all of its rows. */
typedef struct ResultSet
{
	uint8 bits[MAX_BATCH_RESULTS / BITS_PER_BYTE];
} ResultSet;

typedef struct Batch
{
	int64 consumer;
	int64 id;
	TimestampTz at; /* of all its rows */
	int count;		/* of results */
	int nrows;
	FeedRow rows[MAX_BATCH_ROWS];
	ItemPointerData tid;

	ResultSet done; /* by a transaction that has committed, or by this one */
	ResultSet held; /* by another transaction, which may yet give them back */
	List *receipts; /* private to queue.c */
} Batch;

static inline bool
result_set_has(const ResultSet *set, int number)
{
	return (set->bits[number / BITS_PER_BYTE] >> (number % BITS_PER_BYTE) & 1) != 0;
}

static inline void
result_set_add(ResultSet *set, int number)
{
	set->bits[number / BITS_PER_BYTE] |= 1 << (number % BITS_PER_BYTE);
}

/* Put rows behind all that waits, or ahead of it.  They are sorted in place. */
extern void queue_append(int64 consumer, FeedRow *rows, Size count);
extern void queue_prepend(int64 consumer, FeedRow *rows, Size count);

/* A consumer's batches, oldest first.  The snapshot may be NULL.  End with catalog_end(). */
extern void queue_scan(CatalogScan *scan, int64 consumer, Snapshot snapshot);
extern bool queue_next(CatalogScan *scan, Batch *batch);
extern bool queue_find(int64 consumer, int64 id, Batch *batch);

/* The batches of all consumers for the rows of this time, also those that are not committed. */
extern void queue_visit_time(TimestampTz at, void (*visit)(Batch *batch, void *arg), void *arg);

/* How many of its results are not done. */
extern int batch_pending(const Batch *batch);

/* Does a row have such results?  "first" is the number of the row's first result. */
extern bool batch_row_is_pending(const Batch *batch, int row, int first);

/*
 * Take these results, for good if the transaction commits.  Delete the batch if that completes it.
 * No other process may do the same for this consumer between the reading of the batch and this.
 */
extern void batch_settle(Batch *batch, const ResultSet *taken);

/* Delete one batch, or all that a snapshot shows; but none that is being deleted. */
extern void batch_discard(Batch *batch);
extern void queue_clear(int64 consumer, Snapshot snapshot);

#endif
