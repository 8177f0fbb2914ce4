/*
 * hold.c
 *	  Keeps the rows of the feed that a consumer lacks, past their keep.
 *
 * The rows of one round come due together, so the batches of a round are read once for all of them.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/settings.h"
#include "delivery/consumer.h"
#include "delivery/hold.h"
#include "delivery/queue.h"

/* To hold a row is to write it anew, so it is looked at again only when it is this much older. */
#define AGE_FACTOR 4
#define LEAST_HOLD USECS_PER_SEC

/* What is known of a round gets out of date as consumers read on. */
#define KNOWN_FOR_MS 1000

typedef struct Lacked
{
	int64 last_seq;
	List *consumers; /* pointers to their ids */
} Lacked;

static struct
{
	MemoryContext context;
	TimestampTz at;
	TimestampTz read_at;
	bool is_fresh; /* it was read after this trimming took its snapshot */
	HTAB *lacked;  /* NULL while there is none */
} known;

TimestampTz
hold_limit(TimestampTz at)
{
	return tornado_max_lag == 0 ? DT_NOEND : time_after(at, tornado_max_lag * USECS_PER_SEC);
}

static void
note_lacked(const FeedRow *row, int64 *consumer)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(Lacked), .hcxt = known.context};
	Lacked *lacked;
	bool found;

	if (!known.lacked)
		known.lacked =
			hash_create("tornado lacked", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	lacked = hash_search(known.lacked, &row->last_seq, HASH_ENTER, &found);
	lacked->consumers = lappend(found ? lacked->consumers : NIL, consumer);
}

/* This is also where the batches of a consumer that has lapsed, or was rolled back, are deleted. */
static void
note_batch(Batch *batch, void *arg)
{
	int64 *consumer = palloc(sizeof(int64));

	*consumer = batch->consumer;
	if (!consumer_is_alive(batch->consumer))
	{
		batch_discard(batch);
		return;
	}
	for (int i = 0, first = 0; i < batch->nrows; first += batch->rows[i++].count)
		if (batch_row_is_pending(batch, i, first))
			note_lacked(&batch->rows[i], consumer);
}

static void
read_round(TimestampTz at)
{
	MemoryContext caller;

	if (!known.context)
		known.context =
			AllocSetContextCreate(TopMemoryContext, "tornado holds", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(known.context);
	known.lacked = NULL;
	known.at = at;
	known.is_fresh = true;
	caller = MemoryContextSwitchTo(known.context);
	queue_visit_time(at, note_batch, NULL);
	MemoryContextSwitchTo(caller);
	known.read_at = GetCurrentTimestamp();
}

static List *
consumers_lacking(const FeedRow *row)
{
	const Lacked *lacked =
		known.lacked ? hash_search(known.lacked, &row->last_seq, HASH_FIND, NULL) : NULL;

	return lacked ? lacked->consumers : NIL;
}

static void
lapse(const FeedRow *row)
{
	ListCell *cell;

	read_round(row->at);
	foreach(cell, consumers_lacking(row))
	{
		const Consumer *consumer = consumer_load(*(int64 *) lfirst(cell));

		if (!consumer)
			continue;
		ereport(LOG,
				errmsg("tornado %s \"%s\" has fallen behind by more than tornado.max_lag",
					   consumer_kind(consumer->wrapper != NULL), consumer->name),
				errdetail("It gets no more results until it is replaced."));
		consumer_set_lapsed(consumer->id, true);
	}
	read_round(row->at);
}

void
hold_begin(void)
{
	known.is_fresh = false;
}

/* On old knowledge a row may be held, but not let go. */
TimestampTz
hold_until(const FeedRow *row, TimestampTz now)
{
	TimestampTz limit = hold_limit(row->at);

	if (known.at != row->at || (!known.is_fresh && !consumers_lacking(row)) ||
		TimestampDifferenceExceeds(known.read_at, now, KNOWN_FOR_MS))
		read_round(row->at);
	if (!consumers_lacking(row))
		return now;
	if (now < limit)
		return Min(limit, time_after(now, Max((AGE_FACTOR - 1) * (now - row->at), LEAST_HOLD)));
	lapse(row);
	return now;
}
