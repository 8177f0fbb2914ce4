/*
 * feed.c
 *	  The durable log of each query's results.
 *
 * A row for each result would cost more than matching it, so a row holds as many of one query and
 * round as fit in a page.  They are lines of text, so that they come through a dump into any
 * encoding:
 *
 *		<seq> <op letter> <JSON>
 *		<seq> <op letter><cause letter> <event_time> <since> <JSON>
 *
 * Times are microseconds since 2000, as in a TimestampTz.  Format 1 has only the first kind of
 *line.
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
#include "feed/status.h"

#define FEED_FORMAT_VERSION 2
#define CHUNK_SIZE (BLCKSZ - 160)
#define ROWS_AT_ONCE 64
#define TRIM_ROWS 2000

/* A query's results that are not written yet. */
typedef struct Chunk
{
	int64 query;
	int64 keep;
	int64 last_seq;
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

struct FeedWriter
{
	MemoryContext context;
	Relation table;
	CatalogIndexState indexes;
	chunks_hash *chunks;
	TupleTableSlot *slots[ROWS_AT_ONCE];
	int nrows; /* in those, and not in the table yet */
	Notifier notifier;
	int64 next_seq;
	TimestampTz at;
	TimestampTz first_expiry;
};

static void
report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("row of tornado.feed is damaged"));
}

const char *
feed_op_name(FeedOp op)
{
	switch (op)
	{
		case FEED_ADD:
			return "add";
		case FEED_REMOVE:
			return "remove";
		case FEED_ERROR:
			return "error";
		case FEED_END:
			return "end";
	}
	report_damage();
	return NULL;
}

const char *
event_cause_name(EventCause cause)
{
	switch (cause)
	{
		case CAUSE_NONE:
			return NULL;
		case CAUSE_ROW:
			return "row";
		case CAUSE_TABLE:
			return "table";
		case CAUSE_TIME:
			return "time";
		case CAUSE_RETENTION:
			return "retention";
		case CAUSE_QUERY:
			return "query";
	}
	report_damage();
	return NULL;
}

FeedWriter *
feed_begin(void)
{
	FeedWriter *writer = palloc0(sizeof(FeedWriter));

	writer->context = CurrentMemoryContext;
	writer->table = table_open(catalog_relation("feed"), RowExclusiveLock);
	writer->indexes = CatalogOpenIndexes(writer->table);
	writer->chunks = chunks_create(CurrentMemoryContext, 16, NULL);
	notifier_init(&writer->notifier);
	writer->next_seq = nextval_internal(catalog_relation("result_seq"), false);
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
	MemoryContextSwitchTo(caller);
	writer->first_expiry = Min(writer->first_expiry, expires);
	chunk->count = 0;
	chunk->size = VARHDRSZ;
}

/* The query's chunk, with room for a line of this size. */
static Chunk *
open_chunk(FeedWriter *writer, const QueryRef *query, int size)
{
	bool found;
	Chunk *chunk = chunks_insert(writer->chunks, query->id, &found);

	if (!found)
	{
		chunk->count = 0;
		chunk->size = VARHDRSZ;
		chunk->capacity = VARHDRSZ + size;
		chunk->text = MemoryContextAlloc(writer->context, chunk->capacity);
	}
	else if (chunk->size + size > CHUNK_SIZE || chunk->keep != query->keep)
		store_chunk(writer, chunk);
	chunk->keep = query->keep;
	if (chunk->size + size > chunk->capacity)
	{
		chunk->capacity = Max(chunk->size + size, Min(2 * chunk->capacity, CHUNK_SIZE));
		chunk->text = repalloc(chunk->text, chunk->capacity);
	}
	return chunk;
}

void
feed_append(FeedWriter *writer, const QueryRef *query, FeedEntry *entry)
{
	int numbers = entry->cause == CAUSE_NONE ? 1 : 3;
	Chunk *chunk = open_chunk(writer, query, numbers * (MAXINT8LEN + 1) + entry->length + 4);
	char *to = chunk->text + chunk->size;

	entry->seq = chunk->last_seq = writer->next_seq++;
	entry->at = writer->at;
	chunk->count++;
	to += pg_lltoa(chunk->last_seq, to);
	*to++ = ' ';
	*to++ = (char) entry->op;
	if (entry->cause != CAUSE_NONE)
	{
		*to++ = (char) entry->cause;
		*to++ = ' ';
		to += pg_lltoa(entry->event_time, to);
		*to++ = ' ';
		to += pg_lltoa(entry->since, to);
	}
	*to++ = ' ';
	memcpy(to, entry->data, entry->length);
	to[entry->length] = '\n';
	chunk->size = (int) (to + entry->length + 1 - chunk->text);
	notifier_send(&writer->notifier, query, entry);
}

TimestampTz
feed_end(FeedWriter *writer)
{
	chunks_iterator iterator;
	Chunk *chunk;

	chunks_start_iterate(writer->chunks, &iterator);
	while ((chunk = chunks_iterate(writer->chunks, &iterator)))
	{
		CHECK_FOR_INTERRUPTS();
		store_chunk(writer, chunk);
	}
	flush_rows(writer);
	for (int i = 0; i < ROWS_AT_ONCE && writer->slots[i]; i++)
		ExecDropSingleTupleTableSlot(writer->slots[i]);
	CatalogCloseIndexes(writer->indexes);
	table_close(writer->table, NoLock);
	DirectFunctionCall2(setval_oid, ObjectIdGetDatum(catalog_relation("result_seq")),
						Int64GetDatum(writer->next_seq - 1));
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

/* Note what a query has lost.  One that was unregistered is forgotten with its last result. */
static void
note_trimmed(const Chunk *trimmed)
{
	Status status = status_read(trimmed->query, NULL);
	CatalogScan retired;
	bool is_over = catalog_find(&retired, "retired_query", NULL, Int64GetDatum(trimmed->query)) &&
				   status.ended_version == PG_INT32_MAX && feed_last_seq(trimmed->query, NULL) == 0;

	if (is_over)
	{
		catalog_delete(&retired);
		status_delete(trimmed->query);
	}
	else
	{
		status.trimmed_seq = Max(status.trimmed_seq, trimmed->last_seq);
		status.trimmed_results += trimmed->count;
		status_write(&status);
	}
	catalog_end(&retired);
}

TimestampTz
feed_trim(TimestampTz now)
{
	chunks_hash *trimmed = chunks_create(CurrentMemoryContext, 16, NULL);
	TimestampTz next = DT_NOEND;
	chunks_iterator iterator;
	CatalogScan scan;
	Chunk *sum;

	catalog_scan(&scan, "feed", "feed_expires", NULL);
	for (int rows = 0; catalog_next(&scan); rows++)
	{
		bool found;

		if (rows == TRIM_ROWS || DatumGetTimestampTz(scan.values[FEED_EXPIRES]) > now)
		{
			next = DatumGetTimestampTz(scan.values[FEED_EXPIRES]);
			break;
		}
		sum = chunks_insert(trimmed, DatumGetInt64(scan.values[FEED_QUERY]), &found);
		sum->count = (found ? sum->count : 0) + DatumGetInt32(scan.values[FEED_COUNT]);
		sum->last_seq = Max(found ? sum->last_seq : 0, DatumGetInt64(scan.values[FEED_LAST_SEQ]));
		catalog_delete(&scan);
	}
	catalog_end(&scan);

	chunks_start_iterate(trimmed, &iterator);
	while ((sum = chunks_iterate(trimmed, &iterator)))
		note_trimmed(sum);
	return next;
}

/* Read a line into the entry, and terminate its data in place.  Returns the next line. */
static char *
read_line(char *line, FeedEntry *entry)
{
	char *end = strchr(line, '\n');

	if (!end)
	{
		report_damage();
		pg_unreachable();
	}
	*end = '\0';
	entry->seq = strtoll(line, &line, 10);
	if (end - line < 3)
		report_damage();
	entry->op = (FeedOp) line[1];
	line += 2;
	entry->cause = *line == ' ' ? CAUSE_NONE : (EventCause) *line;
	if (entry->cause != CAUSE_NONE)
	{
		entry->event_time = strtoll(line + 1, &line, 10);
		entry->since = strtoll(line, &line, 10);
	}
	if (*line != ' ')
		report_damage();
	entry->data = line + 1;
	entry->length = (int) (end - entry->data);
	return end + 1;
}

/* Visit the results of a row; false if the visitor has had enough. */
static bool
read_chunk(const CatalogScan *row, int64 after, FeedVisitor visitor, void *arg)
{
	FeedEntry entry = {.at = DatumGetTimestampTz(row->values[FEED_AT])};
	char *line = TextDatumGetCString(row->values[FEED_RESULTS]);

	if (DatumGetInt16(row->values[FEED_FORMAT]) > FEED_FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("row of tornado.feed has an unknown format"),
				errhint("It may have been written by a later version of Tornado."));
	while (*line)
	{
		line = read_line(line, &entry);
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
