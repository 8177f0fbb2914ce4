/*
 * inbox.c
 *	  The table of committed changes that wait to be evaluated.
 *
 * Transactions become visible in another order than they were numbered in, so a reader cannot go by
 * the highest number it has seen.  It asks instead for the transactions that were running, or not
 * yet begun, at its last snapshot.  That also keeps it off the dead rows of those it has consumed,
 * which an old snapshot elsewhere may keep around for hours.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "base/compat.h"
#include "base/version.h"
#include "stream/inbox.h"
#include "stream/recycle.h"

/* A batch is the least that a round can take, so it stays small however well it packs. */
#define MAX_UNPACKED (4 * BLCKSZ)

typedef struct PendingArray
{
	Pending *items;
	int count;
	int capacity;
} PendingArray;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int
position_compare(const Position *a, const Position *b)
{
	if (a->lsn != b->lsn)
		return COMPARE(a->lsn, b->lsn);
	if (a->xid != b->xid)
		return COMPARE(a->xid, b->xid);
	if (a->part != b->part)
		return COMPARE(a->part, b->part);
	return COMPARE(a->record, b->record);
}

static int
compare_pending(const void *a, const void *b)
{
	return position_compare(&((const Pending *) a)->position, &((const Pending *) b)->position);
}

static int
compare_xids(const void *a, const void *b)
{
	return COMPARE(*(const uint64 *) a, *(const uint64 *) b);
}

bool
horizon_covers(const Horizon *horizon, uint64 xid)
{
	return xid < horizon->xmax &&
		   !bsearch(&xid, horizon->running, horizon->nrunning, sizeof(uint64), compare_xids);
}

static Datum
xid_datum(uint64 xid)
{
	return FullTransactionIdGetDatum(FullTransactionIdFromU64(xid));
}

static void
start_batch(InboxWriter *writer)
{
	resetStringInfo(&writer->batch);
	appendStringInfoSpaces(&writer->batch, sizeof(BatchHeader));
	writer->delta = (DeltaState){0};
	writer->is_packed = false;
	bms_free(writer->described);
	writer->described = NULL;
}

static void
store_batch(InboxWriter *writer, int32 part)
{
	Datum values[INBOX_COLUMNS];
	bool nulls[INBOX_COLUMNS] = {0};

	if (writer->is_packed)
		writer->batch.len +=
			(int) delta_end(&writer->delta, writer->batch.data + writer->batch.len);
	((BatchHeader *) writer->batch.data)->format = writer->is_packed ? BATCH_PACKED : BATCH_PLAIN;
	SET_VARSIZE(writer->batch.data, writer->batch.len);
	values[INBOX_XID] = xid_datum(writer->next.position.xid);
	values[INBOX_PART] = Int32GetDatum(part);
	values[INBOX_LSN] = LSNGetDatum(writer->next.position.lsn);
	values[INBOX_AT] = TimestampTzGetDatum(writer->next.at);
	values[INBOX_BATCH] = PointerGetDatum(writer->batch.data);
	catalog_insert(writer->is_backlog ? "backlog" : "inbox", values, nulls);
	if (writer->is_backlog)
		writer->next.position.lsn += writer->batch.len;
}

void
inbox_write_begin(InboxWriter *writer, List *layouts)
{
	memset(writer, 0, sizeof(InboxWriter));
	writer->next.position.xid = U64FromFullTransactionId(GetTopFullTransactionId());
	writer->next.position.lsn = GetXLogInsertRecPtr();
	writer->next.at = GetCurrentTimestamp();
	writer->layouts = layouts;
	writer->may_pack = version_state() == VERSION_CURRENT;
	initStringInfo(&writer->batch);
	start_batch(writer);
}

static void
append(InboxWriter *writer, const Record *record)
{
	StringInfo batch = &writer->batch;

	if (!writer->is_packed)
	{
		appendBinaryStringInfo(batch, (const char *) record, (int) record->size);
		return;
	}
	enlargeStringInfo(batch, (int) (DELTA_BOUND(record->size) + DELTA_END_SIZE));
	batch->len += (int) delta_pack(&writer->delta, record, batch->data + batch->len);
}

/* Put an image's layout in the batch unless it is there. */
static void
describe(InboxWriter *writer, const Image *image)
{
	int number = image ? image_layout_number(image) : -1;
	const Record *layout;

	if (number < 0 || bms_is_member(number, writer->described))
		return;
	layout = list_nth(writer->layouts, number);
	append(writer, layout);
	writer->described = bms_add_member(writer->described, number);
}

/*
 * A round may have to end after a record that has a fusion reconciled, and can only between
 * batches.
 */
void
inbox_write(InboxWriter *writer, const Record *record)
{
	if (writer->is_full || writer->delta.size > MAX_UNPACKED ||
		(writer->batch.len > (int) sizeof(BatchHeader) &&
		 writer->batch.len + DELTA_BOUND(record->size) + DELTA_END_SIZE > PAGE_VALUE_SIZE))
		inbox_write_flush(writer);
	if (writer->batch.len == (int) sizeof(BatchHeader))
		writer->is_packed = writer->may_pack && record->size < PAGE_VALUE_SIZE;
	writer->is_full = record->kind == RECORD_RELOAD || record->kind == RECORD_STREAM;
	describe(writer, record_old_image(record));
	describe(writer, record_new_image(record));
	append(writer, record);
}

void
inbox_write_end(InboxWriter *writer)
{
	store_batch(writer, LAST_PART);
}

void
inbox_write_flush(InboxWriter *writer)
{
	if (writer->batch.len > (int) sizeof(BatchHeader))
		store_batch(writer, writer->next.position.part++);
	start_batch(writer);
}

static Pending
scanned_part(const CatalogScan *scan)
{
	return (Pending){
		.position.lsn = DatumGetLSN(scan->values[INBOX_LSN]),
		.position.xid =
			U64FromFullTransactionId(DatumGetFullTransactionId(scan->values[INBOX_XID])),
		.position.part = DatumGetInt32(scan->values[INBOX_PART]),
		.at = DatumGetTimestampTz(scan->values[INBOX_AT]),
	};
}

/* Collect the transaction with this id, or all from it on. */
static void
collect(PendingArray *found, Snapshot snapshot, uint64 xid, bool onward)
{
	CatalogScan scan;

	catalog_scan(&scan, "inbox", "inbox_pkey", snapshot);
	catalog_where(&scan, INBOX_XID, onward ? BTGreaterEqualStrategyNumber : BTEqualStrategyNumber,
				  onward ? F_XID8GE : F_XID8EQ, xid_datum(xid));
	catalog_where(&scan, INBOX_PART, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(LAST_PART));
	while (catalog_next(&scan))
	{
		if (found->count == found->capacity)
		{
			found->capacity *= 2;
			found->items = repalloc_huge(found->items, sizeof(Pending) * found->capacity);
		}
		found->items[found->count] = scanned_part(&scan);
		found->items[found->count++].position.part = 0;
	}
	catalog_end(&scan);
}

/* An id of a snapshot is less than half the range away from the next one. */
static uint64
widen(TransactionId xid, uint64 next)
{
	return next + (int32) (xid - (TransactionId) next);
}

static void
move_horizon(Horizon *horizon, Snapshot snapshot)
{
	uint64 next = U64FromFullTransactionId(ReadNextFullTransactionId());

	if (horizon->running)
		pfree(horizon->running);
	horizon->xmax = widen(snapshot->xmax, next);
	horizon->nrunning = (int) snapshot->xcnt;
	horizon->running = MemoryContextAlloc(horizon->context, sizeof(uint64) * snapshot->xcnt);
	for (int i = 0; i < horizon->nrunning; i++)
		horizon->running[i] = widen(snapshot->xip[i], next);
	qsort(horizon->running, horizon->nrunning, sizeof(uint64), compare_xids);
}

Pending *
inbox_discover(Snapshot snapshot, Horizon *horizon, int *count)
{
	PendingArray found = {.items = palloc(sizeof(Pending) * 16), .capacity = 16};

	for (int i = 0; i < horizon->nrunning; i++)
		if (!XidInMVCCSnapshot((TransactionId) horizon->running[i], snapshot))
			collect(&found, snapshot, horizon->running[i], false);
	collect(&found, snapshot, horizon->xmax, true);
	move_horizon(horizon, snapshot);
	qsort(found.items, found.count, sizeof(Pending), compare_pending);
	*count = found.count;
	return found.items;
}

void
inbox_open(InboxReader *reader, Snapshot snapshot, const Pending *pending)
{
	catalog_scan(&reader->scan, "inbox", "inbox_pkey", snapshot);
	catalog_where(&reader->scan, INBOX_XID, BTEqualStrategyNumber, F_XID8EQ,
				  xid_datum(pending->position.xid));
	catalog_where(&reader->scan, INBOX_PART, BTGreaterEqualStrategyNumber, F_INT4GE,
				  Int32GetDatum(pending->position.part));
	reader->batch = NULL;
}

static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("batch in tornado.inbox is damaged"));
}

/* A plain copy, which is aligned for any value as a bytea in a page is not. */
static BatchHeader *
read_batch(Datum value)
{
	BatchHeader *stored = (BatchHeader *) PG_DETOAST_DATUM_COPY(value);
	uint32 format = VARSIZE(stored) < sizeof(BatchHeader) ? 0 : stored->format;
	const char *run = (const char *) (stored + 1);
	Size run_size = VARSIZE(stored) - sizeof(BatchHeader);
	BatchHeader *plain;
	Size size;

	if (format == BATCH_PLAIN)
		return stored;
	if (format != BATCH_PACKED)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("batch in tornado.inbox has an unknown format"),
				errdetail("Tornado %s reads formats up to %d.", TORNADO_VERSION, BATCH_PACKED),
				errhint("It may have been written by a later version of Tornado."));
	size = sizeof(BatchHeader) + delta_items_size(run, run_size);
	plain = palloc(size);
	SET_VARSIZE(plain, size);
	plain->format = BATCH_PLAIN;
	if (!delta_unpack(run, run_size, (char *) (plain + 1)))
		report_damage();
	pfree(stored);
	return plain;
}

bool
inbox_next_part(InboxReader *reader)
{
	if (reader->batch)
		pfree(reader->batch);
	reader->batch = NULL;
	if (!catalog_next(&reader->scan))
		return false;

	reader->batch = read_batch(reader->scan.values[INBOX_BATCH]);
	reader->part = scanned_part(&reader->scan);
	reader->offset = sizeof(BatchHeader);
	return true;
}

const Record *
inbox_next_record(InboxReader *reader)
{
	const Record *record = (const Record *) ((char *) reader->batch + reader->offset);
	Size left = VARSIZE(reader->batch) - reader->offset;

	if (left == 0)
		return NULL;
	if (left < sizeof(Record) || record->size < sizeof(Record) || record->size > left)
		report_damage();
	if (reader->offset > sizeof(BatchHeader))
		reader->part.position.record++;
	reader->offset += record->size;
	return record;
}

void
inbox_close(InboxReader *reader)
{
	if (reader->batch)
		pfree(reader->batch);
	catalog_end(&reader->scan);
}

void
inbox_visit_part(InboxReader *reader, Size from, Oid relation, RecordVisitor visitor, void *arg)
{
	LayoutSet layouts = {0};
	const Record *record;

	while ((record = inbox_next_record(reader)))
	{
		if (record->relation != relation)
			continue;
		if (record->kind == RECORD_LAYOUT)
			layout_set_add(&layouts, (const LayoutRecord *) record);
		else if (reader->offset > from)
			visitor(record, &reader->part.position, &layouts, arg);
	}
}

void
inbox_visit(Snapshot snapshot, Horizon *horizon, Oid relation, RecordVisitor visitor, void *arg)
{
	MemoryContext whole =
		AllocSetContextCreate(CurrentMemoryContext, "tornado inbox visit", ALLOCSET_DEFAULT_SIZES);
	MemoryContext part = AllocSetContextCreate(whole, "tornado inbox part", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(whole);
	Horizon nothing = {.context = whole};
	int count;
	Pending *pending = inbox_discover(snapshot, horizon ? horizon : &nothing, &count);

	for (int i = 0; i < count; i++)
	{
		InboxReader reader;

		inbox_open(&reader, snapshot, &pending[i]);
		while (inbox_next_part(&reader))
		{
			MemoryContextSwitchTo(part);
			inbox_visit_part(&reader, 0, relation, visitor, arg);
			MemoryContextSwitchTo(whole);
			MemoryContextReset(part);
		}
		inbox_close(&reader);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(whole);
}

static bool
has_rows(Snapshot snapshot, const Pending *pending, Oid relation)
{
	InboxReader reader;
	const Record *record;
	bool found = false;

	inbox_open(&reader, snapshot, pending);
	while (!found && inbox_next_part(&reader))
		while (!found && (record = inbox_next_record(&reader)))
			found = record->relation == relation && record_is_write(record);
	inbox_close(&reader);
	return found;
}

TimestampTz
inbox_oldest(Snapshot snapshot, Oid relation)
{
	int count;
	const Pending *pending =
		inbox_discover(snapshot, &(Horizon){.context = CurrentMemoryContext}, &count);

	for (int i = 0; i < count; i++)
		if (has_rows(snapshot, &pending[i], relation))
			return pending[i].at;
	return DT_NOEND;
}
