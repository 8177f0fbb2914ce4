/*
 * feed.c
 *	  The durable log of each query's results.
 *
 * A row for each result would cost more than matching it, so a row holds as many of one query and
 * round as fit in a page.  entry.c has the form of its lines.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "commands/sequence.h"
#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "base/compat.h"
#include "feed/feed.h"
#include "feed/notify.h"
#include "feed/seq.h"

#define CHUNK_SIZE (BLCKSZ - 160)
#define ROWS_AT_ONCE 64

/* A query's results that are not written yet. */
typedef struct Chunk
{
	int64 query;
	int64 keep;
	int64 last_seq;
	FeedAudience audience;
	int32 version;
	int count;
	int size; /* of the text, with its header */
	int capacity;
	char *text;
	char status;
} Chunk;

#define SH_PREFIX chunks
#define SH_ELEMENT_TYPE Chunk
#define SH_KEY_TYPE int64
#define SH_KEY query
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define ST_SORT sort_chunks
#define ST_ELEMENT_TYPE Chunk
#define ST_COMPARE(a, b) (((a)->query > (b)->query) - ((a)->query < (b)->query))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct FeedWriter
{
	MemoryContext context;
	Relation table;
	CatalogIndexState indexes;
	chunks_hash *chunks;
	TupleTableSlot *slots[ROWS_AT_ONCE];
	int nrows; /* in those, and not in the table yet */
	Notifier notifier;
	bool is_observed;
	SeqBlock seqs;
	TimestampTz at;
	TimestampTz first_expiry;
};

const FeedObserver *feed_observer;

FeedWriter *
feed_begin(void)
{
	FeedWriter *writer = palloc0(sizeof(FeedWriter));

	writer->context = CurrentMemoryContext;
	writer->table = table_open(catalog_relation("feed"), RowExclusiveLock);
	writer->indexes = CatalogOpenIndexes(writer->table);
	writer->chunks = chunks_create(CurrentMemoryContext, 16, NULL);
	notifier_init(&writer->notifier);
	writer->is_observed = feed_observer && feed_observer->begin_writing();
	writer->at = GetCurrentTimestamp();
	writer->first_expiry = DT_NOEND;
	return writer;
}

/* A million registered queries have a row for nearly each result, and those share WAL records. */
static void
flush_rows(FeedWriter *writer)
{
	CatalogTuplesMultiInsertWithInfo(writer->table, writer->slots, writer->nrows, writer->indexes);
	writer->nrows = 0;
}

static TupleTableSlot *
next_slot(FeedWriter *writer)
{
	TupleTableSlot **slot = &writer->slots[writer->nrows++];

	if (!*slot)
		*slot = MakeSingleTupleTableSlot(RelationGetDescr(writer->table), &TTSOpsHeapTuple);
	return *slot;
}

static void
store_chunk(FeedWriter *writer, Chunk *chunk)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	TimestampTz expires = time_after(writer->at, chunk->keep);
	Datum values[FEED_COLUMNS];
	bool nulls[FEED_COLUMNS] = {0};
	HeapTuple tuple;

	SET_VARSIZE(chunk->text, chunk->size);
	values[FEED_QUERY] = Int64GetDatum(chunk->query);
	values[FEED_LAST_SEQ] = Int64GetDatum(chunk->last_seq);
	values[FEED_AT] = TimestampTzGetDatum(writer->at);
	values[FEED_EXPIRES] = TimestampTzGetDatum(expires);
	values[FEED_COUNT] = Int32GetDatum(chunk->count);
	values[FEED_FORMAT] = Int16GetDatum(FEED_FORMAT_VERSION);
	values[FEED_RESULTS] = PointerGetDatum(chunk->text);
	tuple = heap_form_tuple(RelationGetDescr(writer->table), values, nulls);

	/* Written among others, a row that is toasted would be indexed without its place. */
	if (tuple->t_len > TOAST_TUPLE_THRESHOLD)
	{
		CatalogTupleInsertWithInfo(writer->table, tuple, writer->indexes);
		heap_freetuple(tuple);
	}
	else
		ExecStoreHeapTuple(tuple, next_slot(writer), true);
	if (writer->nrows == ROWS_AT_ONCE)
		flush_rows(writer);
	if (chunk->audience.readers)
		feed_observer->note_row(chunk->audience.readers, &(FeedRow){chunk->query, chunk->last_seq,
																	writer->at, chunk->count});
	MemoryContextSwitchTo(caller);
	writer->first_expiry = Min(writer->first_expiry, expires);
	chunk->count = 0;
	chunk->size = VARHDRSZ;
}

/* A replacement may have another keep and another channel, so it begins a new row. */
static Chunk *
open_chunk(FeedWriter *writer, const QueryRef *query)
{
	bool found;
	Chunk *chunk = chunks_insert(writer->chunks, query->id, &found);
	MemoryContext caller;

	if (found && chunk->version == query->version)
		return chunk;
	if (found)
		store_chunk(writer, chunk);
	else
		*chunk = (Chunk){query->id, .size = VARHDRSZ, .status = chunk->status};
	chunk->version = query->version;
	chunk->keep = query->keep;
	caller = MemoryContextSwitchTo(writer->context);
	if (writer->is_observed)
		chunk->audience = feed_observer->find_audience(query);
	MemoryContextSwitchTo(caller);
	return chunk;
}

/* For a line of this size. */
static void
make_room(FeedWriter *writer, Chunk *chunk, int size)
{
	if (chunk->count > 0 && chunk->size + size > CHUNK_SIZE)
		store_chunk(writer, chunk);
	if (chunk->size + size <= chunk->capacity)
		return;
	chunk->capacity = Max(chunk->size + size, Min(2 * chunk->capacity, CHUNK_SIZE));
	chunk->text = chunk->text ? repalloc(chunk->text, chunk->capacity)
							  : MemoryContextAlloc(writer->context, chunk->capacity);
}

void
feed_append(FeedWriter *writer, const QueryRef *query, FeedEntry *entry)
{
	Chunk *chunk = open_chunk(writer, query);

	if (!chunk->audience.wants_exact)
		entry->exact_length = 0;
	make_room(writer, chunk, feed_line_size(entry));
	entry->seq = chunk->last_seq = seq_next(&writer->seqs);
	entry->at = writer->at;
	chunk->count++;
	chunk->size = (int) (feed_line_write(chunk->text + chunk->size, entry) - chunk->text);
	notifier_send(&writer->notifier, query, entry);
}

int64
feed_queries(const FeedWriter *writer)
{
	return writer->chunks->members;
}

/* In the order of the feed's index, since entering them there is most of what small ones cost. */
static void
store_chunks(FeedWriter *writer)
{
	Chunk *sorted =
		MemoryContextAllocHuge(writer->context, sizeof(Chunk) * writer->chunks->members);
	Size count = 0;
	chunks_iterator iterator;
	const Chunk *chunk;

	chunks_start_iterate(writer->chunks, &iterator);
	while ((chunk = chunks_iterate(writer->chunks, &iterator)))
		sorted[count++] = *chunk;
	sort_chunks(sorted, count);
	for (Size i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		store_chunk(writer, &sorted[i]);
	}
}

TimestampTz
feed_end(FeedWriter *writer)
{
	store_chunks(writer);
	flush_rows(writer);
	for (int i = 0; i < ROWS_AT_ONCE && writer->slots[i]; i++)
		ExecDropSingleTupleTableSlot(writer->slots[i]);
	CatalogCloseIndexes(writer->indexes);
	table_close(writer->table, NoLock);
	if (writer->is_observed)
		feed_observer->end_writing();
	seq_give_back(&writer->seqs);
	return writer->first_expiry;
}

int64
feed_last_seq(int64 query, Snapshot snapshot)
{
	CatalogScan scan;
	int64 seq = 0;

	catalog_scan(&scan, "feed", "feed_pkey", snapshot);
	catalog_where(&scan, FEED_QUERY, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(query));
	scan.direction = BackwardScanDirection;
	if (catalog_next(&scan))
		seq = DatumGetInt64(scan.values[FEED_LAST_SEQ]);
	catalog_end(&scan);
	return seq;
}

FeedRow
feed_row(const CatalogScan *row)
{
	return (FeedRow){
		DatumGetInt64(row->values[FEED_QUERY]), DatumGetInt64(row->values[FEED_LAST_SEQ]),
		DatumGetTimestampTz(row->values[FEED_AT]), DatumGetInt32(row->values[FEED_COUNT])};
}

static char *
lines_of(const CatalogScan *row)
{
	feed_check_format(DatumGetInt16(row->values[FEED_FORMAT]), "feed");
	return TextDatumGetCString(row->values[FEED_RESULTS]);
}

FeedEntry *
feed_fetch(const FeedRow *row, Snapshot snapshot)
{
	FeedEntry *entries = NULL;
	CatalogScan scan;

	catalog_scan(&scan, "feed", "feed_pkey", snapshot);
	catalog_where(&scan, FEED_QUERY, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(row->query));
	catalog_where(&scan, FEED_LAST_SEQ, BTEqualStrategyNumber, F_INT8EQ,
				  Int64GetDatum(row->last_seq));
	if (catalog_next(&scan))
	{
		char *line = lines_of(&scan);

		entries = palloc0(sizeof(FeedEntry) * row->count);
		for (int i = 0; i < row->count; i++)
		{
			entries[i].at = row->at;
			line = feed_line_read(line, &entries[i]);
		}
	}
	catalog_end(&scan);
	return entries;
}

/* Visit the results of a row; false if the visitor has had enough. */
static bool
read_chunk(const CatalogScan *row, int64 after, FeedVisitor visitor, void *arg)
{
	FeedEntry entry = {.at = DatumGetTimestampTz(row->values[FEED_AT])};
	char *line = lines_of(row);

	while (*line)
	{
		line = feed_line_read(line, &entry);
		if (entry.seq > after && !visitor(&entry, arg))
			return false;
	}
	return true;
}

void
feed_read(int64 query, int64 after, Snapshot snapshot, FeedVisitor visitor, void *arg)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado feed", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;
	bool more = true;

	catalog_scan(&scan, "feed", "feed_pkey", snapshot);
	catalog_where(&scan, FEED_QUERY, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(query));
	catalog_where(&scan, FEED_LAST_SEQ, BTGreaterStrategyNumber, F_INT8GT, Int64GetDatum(after));
	while (more && catalog_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		more = read_chunk(&scan, after, visitor, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	catalog_end(&scan);
	MemoryContextDelete(scratch);
}
