/*
 * queue.c
 *	  What waits for a consumer: batches that point at rows of the feed, and receipts for their
 *	  parts.
 *
 * No row is ever updated or locked.  A reader takes part of a batch by inserting a receipt, and the
 * last part by deleting the batch.  Other readers see either with a dirty snapshot, so they pass
 * over those results at once; and an abort gives them back without any work.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "delivery/dirty.h"
#include "delivery/queue.h"

enum
{
	QUEUE_CONSUMER,
	QUEUE_ID,
	QUEUE_AT,
	QUEUE_FEED_ROWS,
	QUEUE_COLUMNS
};

/* The array QUEUE_FEED_ROWS has these for each row. */
enum
{
	POINTER_QUERY,
	POINTER_LAST_SEQ,
	POINTER_COUNT,
	POINTER_WIDTH
};

enum
{
	RECEIPT_CONSUMER,
	RECEIPT_BATCH,
	RECEIPT_TAKEN,
	RECEIPT_COLUMNS
};

/* One that has committed, or is this transaction's. */
typedef struct Receipt
{
	ItemPointerData tid;
	ResultSet taken;
} Receipt;

StaticAssertDecl(MAX_BATCH_RESULTS >= FEED_ROW_MAX_RESULTS, "a row of the feed must fit a batch");

#define ST_SORT sort_by_seq
#define ST_ELEMENT_TYPE FeedRow
#define ST_COMPARE(a, b) (((a)->last_seq > (b)->last_seq) - ((a)->last_seq < (b)->last_seq))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static int
set_bytes(const Batch *batch)
{
	return (batch->count + BITS_PER_BYTE - 1) / BITS_PER_BYTE;
}

static void
unite(ResultSet *set, const uint8 *bits, int bytes)
{
	for (int i = 0; i < bytes; i++)
		set->bits[i] |= bits[i];
}

static void
insert_batch(int64 consumer, int64 id, const FeedRow *rows, int count)
{
	Datum items[MAX_BATCH_ROWS][POINTER_WIDTH];
	Datum values[QUEUE_COLUMNS] = {Int64GetDatum(consumer), Int64GetDatum(id),
								   TimestampTzGetDatum(rows[0].at)};
	bool nulls[QUEUE_COLUMNS] = {0};
	ArrayType *array;

	for (int i = 0; i < count; i++)
	{
		items[i][POINTER_QUERY] = Int64GetDatum(rows[i].query);
		items[i][POINTER_LAST_SEQ] = Int64GetDatum(rows[i].last_seq);
		items[i][POINTER_COUNT] = Int64GetDatum(rows[i].count);
	}
	array = construct_md_array(&items[0][0], NULL, 2, (int[]){count, POINTER_WIDTH}, (int[]){1, 1},
							   INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE);
	values[QUEUE_FEED_ROWS] = PointerGetDatum(array);
	catalog_insert("consumer_queue", values, nulls);
	pfree(array);
}

/* How many of the rows, from the first, go in one batch. */
static int
batch_length(const FeedRow *rows, Size count)
{
	int results = rows[0].count;
	int length = 1;

	while ((Size) length < Min(count, MAX_BATCH_ROWS) && rows[length].at == rows[0].at &&
		   results + rows[length].count <= MAX_BATCH_RESULTS)
		results += rows[length++].count;
	return length;
}

/* Appended batches are numbered from a sequence, and so the ids below 0 are free for the others. */
static void
enqueue(int64 consumer, FeedRow *rows, Size count, bool is_ahead)
{
	int length;

	sort_by_seq(rows, count);
	for (Size first = 0; first < count; first += length)
	{
		CHECK_FOR_INTERRUPTS();
		length = batch_length(rows + first, count - first);
		insert_batch(consumer,
					 is_ahead ? (int64) first - (int64) count
							  : nextval_internal(catalog_relation("batch_seq"), false),
					 rows + first, length);
	}
}

void
queue_append(int64 consumer, FeedRow *rows, Size count)
{
	enqueue(consumer, rows, count, false);
}

void
queue_prepend(int64 consumer, FeedRow *rows, Size count)
{
	enqueue(consumer, rows, count, true);
}

static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("row of tornado.consumer_queue is damaged"));
}

static void
read_pointers(const CatalogScan *row, Batch *batch)
{
	ArrayType *array = DatumGetArrayTypeP(row->values[QUEUE_FEED_ROWS]);
	const int64 *pointer = (const int64 *) ARR_DATA_PTR(array);

	if (ARR_NDIM(array) != 2 || ARR_HASNULL(array) || ARR_DIMS(array)[0] > MAX_BATCH_ROWS ||
		ARR_DIMS(array)[1] != POINTER_WIDTH)
		report_damage();
	batch->nrows = ARR_DIMS(array)[0];
	batch->count = 0;
	for (int i = 0; i < batch->nrows; i++, pointer += POINTER_WIDTH)
	{
		if (pointer[POINTER_COUNT] < 1 || pointer[POINTER_COUNT] > MAX_BATCH_RESULTS - batch->count)
			report_damage();
		batch->rows[i] = (FeedRow){pointer[POINTER_QUERY], pointer[POINTER_LAST_SEQ], batch->at,
								   (int32) pointer[POINTER_COUNT]};
		batch->count += batch->rows[i].count;
	}
	if ((Pointer) array != DatumGetPointer(row->values[QUEUE_FEED_ROWS]))
		pfree(array);
}

static void
read_receipts(Batch *batch)
{
	DirtyScan scan;

	dirty_scan(&scan, "consumer_receipt", "consumer_receipt_batch");
	catalog_where(&scan.row, RECEIPT_CONSUMER, BTEqualStrategyNumber, F_INT8EQ,
				  Int64GetDatum(batch->consumer));
	catalog_where(&scan.row, RECEIPT_BATCH, BTEqualStrategyNumber, F_INT8EQ,
				  Int64GetDatum(batch->id));
	while (dirty_next(&scan))
	{
		const bytea *taken = DatumGetByteaPP(scan.row.values[RECEIPT_TAKEN]);
		const uint8 *bits = (const uint8 *) VARDATA_ANY(taken);
		Receipt *receipt;

		if ((int) VARSIZE_ANY_EXHDR(taken) != set_bytes(batch))
			continue; /* of an earlier batch with this id, and being deleted with that */
		unite(scan.is_coming ? &batch->held : &batch->done, bits, set_bytes(batch));
		if (scan.is_coming)
			continue;
		receipt = palloc0(sizeof(Receipt));
		receipt->tid = scan.row.tuple->t_self;
		unite(&receipt->taken, bits, set_bytes(batch));
		batch->receipts = lappend(batch->receipts, receipt);
	}
	dirty_end(&scan);
}

/*
 * False if the batch has been deleted since the scan's snapshot.  That is asked after the receipts
 * are read, since they go with it.
 */
static bool
read_batch(const CatalogScan *row, Batch *batch)
{
	bool is_going;

	batch->consumer = DatumGetInt64(row->values[QUEUE_CONSUMER]);
	batch->id = DatumGetInt64(row->values[QUEUE_ID]);
	batch->at = DatumGetTimestampTz(row->values[QUEUE_AT]);
	batch->tid = row->tuple->t_self;
	batch->done = batch->held = (ResultSet){0};
	batch->receipts = NIL;
	read_pointers(row, batch);
	read_receipts(batch);
	if (!dirty_probe(row->table, batch->tid, &is_going))
		return false;
	for (int i = 0; i < set_bytes(batch); i++)
		batch->held.bits[i] =
			(is_going ? PG_UINT8_MAX : batch->held.bits[i]) & ~batch->done.bits[i];
	return true;
}

void
queue_scan(CatalogScan *scan, int64 consumer, Snapshot snapshot)
{
	catalog_scan(scan, "consumer_queue", "consumer_queue_pkey", snapshot);
	catalog_where(scan, QUEUE_CONSUMER, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(consumer));
}

bool
queue_next(CatalogScan *scan, Batch *batch)
{
	while (catalog_next(scan))
		if (read_batch(scan, batch))
			return true;
	return false;
}

bool
queue_find(int64 consumer, int64 id, Batch *batch)
{
	CatalogScan scan;
	bool found;

	queue_scan(&scan, consumer, NULL);
	catalog_where(&scan, QUEUE_ID, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
	found = queue_next(&scan, batch);
	catalog_end(&scan);
	return found;
}

void
queue_visit_time(TimestampTz at, void (*visit)(Batch *batch, void *arg), void *arg)
{
	DirtyScan scan;
	Batch batch;

	dirty_scan(&scan, "consumer_queue", "consumer_queue_at");
	catalog_where(&scan.row, QUEUE_AT, BTEqualStrategyNumber, F_TIMESTAMPTZ_EQ,
				  TimestampTzGetDatum(at));
	while (dirty_next(&scan))
	{
		if (!read_batch(&scan.row, &batch))
			continue;
		if (scan.is_coming)
			ItemPointerSetInvalid(&batch.tid);
		visit(&batch, arg);
	}
	dirty_end(&scan);
}

int
batch_pending(const Batch *batch)
{
	return batch->count - (int) pg_popcount((const char *) batch->done.bits, set_bytes(batch));
}

bool
batch_row_is_pending(const Batch *batch, int row, int first)
{
	for (int i = first; i < first + batch->rows[row].count; i++)
		if (!result_set_has(&batch->done, i))
			return true;
	return false;
}

void
batch_discard(Batch *batch)
{
	ListCell *cell;

	if (!ItemPointerIsValid(&batch->tid) || !dirty_delete("consumer_queue", batch->tid))
		return;
	foreach(cell, batch->receipts)
		(void) dirty_delete("consumer_receipt", ((Receipt *) lfirst(cell))->tid);
}

/* The new receipt takes in the old ones, so that a batch has few however small its parts are. */
static void
write_receipt(const Batch *batch, const ResultSet *taken)
{
	bytea *stored = palloc(VARHDRSZ + set_bytes(batch));
	Datum values[RECEIPT_COLUMNS] = {Int64GetDatum(batch->consumer), Int64GetDatum(batch->id),
									 PointerGetDatum(stored)};
	bool nulls[RECEIPT_COLUMNS] = {0};
	ResultSet all = *taken;
	ListCell *cell;

	foreach(cell, batch->receipts)
	{
		const Receipt *receipt = lfirst(cell);

		if (dirty_delete("consumer_receipt", receipt->tid))
			unite(&all, receipt->taken.bits, set_bytes(batch));
	}
	SET_VARSIZE(stored, VARHDRSZ + set_bytes(batch));
	memcpy(VARDATA(stored), all.bits, set_bytes(batch));
	catalog_insert("consumer_receipt", values, nulls);
}

void
batch_settle(Batch *batch, const ResultSet *taken)
{
	unite(&batch->done, taken->bits, set_bytes(batch));
	if (batch_pending(batch) == 0)
		batch_discard(batch);
	else
		write_receipt(batch, taken);
}

void
queue_clear(int64 consumer, Snapshot snapshot)
{
	CatalogScan scan;
	Batch batch;

	queue_scan(&scan, consumer, snapshot);
	while (queue_next(&scan, &batch))
		batch_discard(&batch);
	catalog_end(&scan);
}
