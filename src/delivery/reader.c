/*
 * reader.c
 *	  Reads the results that wait for a consumer, and takes them out of its queue.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "delivery/queue.h"
#include "delivery/reader.h"

typedef struct Reading
{
	const Consumer *consumer;
	Portion portion;
	Snapshot snapshot;
	List *deliveries;
	Size bytes;
	TimestampTz round;		/* of the last of them */
	HTAB *blocked;			/* the queries of which another transaction holds results; or NULL */
	Origin origin;			/* the last that was looked up */
	const Origin *readable; /* a copy of that, if the consumer's owner may read the query */
} Reading;

static bool
is_full(const Reading *reading, const Batch *batch)
{
	if (reading->bytes >= reading->portion.max_bytes)
		return true;
	return list_length(reading->deliveries) >= reading->portion.max_results &&
		   !(reading->portion.whole_round && batch->at == reading->round);
}

static void
block_query(Reading *reading, int64 query)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};

	if (!reading->blocked)
		reading->blocked =
			hash_create("tornado blocked", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	(void) hash_search(reading->blocked, &query, HASH_ENTER, NULL);
}

/* Privileges count as they are now, whatever they were when the result was queued. */
static const Origin *
readable_origin(Reading *reading, int64 query)
{
	if (reading->origin.id == query)
		return reading->readable;
	reading->readable = NULL;
	if (origin_find(query, &reading->origin) &&
		has_privs_of_role(reading->consumer->owner, reading->origin.owner))
		reading->readable = memcpy(palloc(sizeof(Origin)), &reading->origin, sizeof(Origin));
	return reading->readable;
}

/*
 * Unless the consumer has lapsed, a row is missing only if it was deleted just as the consumer was
 * created with from_start, and so was not among those that are kept.
 */
static Delivery *
fetch_row(Reading *reading, const FeedRow *row)
{
	Delivery *deliveries = palloc0(sizeof(Delivery) * row->count);
	const Origin *query = readable_origin(reading, row->query);
	FeedEntry *entries = query ? feed_fetch(row, reading->snapshot) : NULL;

	for (int i = 0; entries && i < row->count; i++)
		deliveries[i] = (Delivery){entries[i], query};
	if (entries)
		pfree(entries);
	return deliveries;
}

/* "first" is the number of the row's first result in the batch. */
static void
read_row(Reading *reading, const Batch *batch, const FeedRow *row, int first)
{
	Delivery *fetched = NULL;

	if (reading->blocked && hash_search(reading->blocked, &row->query, HASH_FIND, NULL))
		return;
	for (int number = first; number < first + row->count && !is_full(reading, batch); number++)
	{
		Delivery *delivery;

		if (result_set_has(&batch->held, number) && reading->consumer->ordered)
		{
			block_query(reading, row->query);
			return;
		}
		if (result_set_has(&batch->held, number) || result_set_has(&batch->done, number))
			continue;
		if (!fetched)
			fetched = fetch_row(reading, row);
		delivery = &fetched[number - first];
		delivery->batch = batch->id;
		delivery->number = number;
		reading->deliveries = lappend(reading->deliveries, delivery);
		reading->bytes += sizeof(Delivery) + delivery->entry.length + delivery->entry.exact_length;
		reading->round = batch->at;
	}
}

static int
compare_seqs(const ListCell *a, const ListCell *b)
{
	int64 left = ((const Delivery *) lfirst(a))->entry.seq;
	int64 right = ((const Delivery *) lfirst(b))->entry.seq;

	return (left > right) - (left < right);
}

/* A batch that several transactions have finished between them is deleted by the next reader. */
List *
reader_peek(const Consumer *consumer, Portion portion)
{
	Reading reading = {consumer, portion, RegisterSnapshot(GetLatestSnapshot())};
	CatalogScan scan;
	Batch batch;

	if (consumer_has_lapsed(consumer->id, reading.snapshot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("results that waited for %s \"%s\" are gone",
					   consumer_kind(consumer->wrapper != NULL), consumer->name),
				errdetail("They were older than their query's keep and than tornado.max_lag."),
				errhint("Create it again with replace => true, to start it anew."));
	queue_scan(&scan, consumer->id, reading.snapshot);
	while (queue_next(&scan, &batch) && !is_full(&reading, &batch))
	{
		if (batch_pending(&batch) == 0)
			batch_discard(&batch);
		for (int i = 0, first = 0; i < batch.nrows; first += batch.rows[i++].count)
			read_row(&reading, &batch, &batch.rows[i], first);
	}
	catalog_end(&scan);
	UnregisterSnapshot(reading.snapshot);
	list_sort(reading.deliveries, compare_seqs);
	return reading.deliveries;
}

static int
compare_batches(const ListCell *a, const ListCell *b)
{
	int64 left = ((const Delivery *) lfirst(a))->batch;
	int64 right = ((const Delivery *) lfirst(b))->batch;

	return (left > right) - (left < right);
}

void
reader_take(const Consumer *consumer, List *deliveries)
{
	List *sorted = list_copy(deliveries);
	ResultSet taken = {0};
	ListCell *cell;
	Batch batch;

	list_sort(sorted, compare_batches);
	foreach(cell, sorted)
	{
		const Delivery *delivery = lfirst(cell);
		const ListCell *next = lnext(sorted, cell);

		result_set_add(&taken, delivery->number);
		if (next && compare_batches(cell, next) == 0)
			continue;
		if (queue_find(consumer->id, delivery->batch, &batch))
			batch_settle(&batch, &taken);
		taken = (ResultSet){0};
	}
	list_free(sorted);
}
