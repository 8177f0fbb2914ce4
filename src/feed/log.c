/*
 * log.c
 *	  Tables that hold a state of each query as a log: lines of text, many to a row.
 *
 * Lines are text without byte counts in it, so that they come through a dump into any encoding.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "commands/sequence.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "feed/log.h"

/* Of the lines of a row that fills a page. */
#define ROW_CAPACITY (BLCKSZ - 160)

/* What a row takes beyond its lines, with its index entry. */
#define ROW_OVERHEAD 96

/*
 * So much of a log may always be outdated.  Without it a small state would be rewritten each round.
 */
#define SLACK 1024

#define ROWS_AT_ONCE 64

struct LogWriter
{
	const LogTable *description;
	MemoryContext context;
	Relation table;
	CatalogIndexState indexes;
	int64 run;
	TupleTableSlot *slots[ROWS_AT_ONCE];
	int nrows; /* in those, and not in the table yet */
};

LogWriter *
log_begin(const LogTable *table)
{
	LogWriter *writer = palloc0(sizeof(LogWriter));

	writer->description = table;
	writer->context = CurrentMemoryContext;
	writer->table = table_open(catalog_relation(table->name), RowExclusiveLock);
	writer->indexes = CatalogOpenIndexes(writer->table);
	writer->run = nextval_internal(catalog_relation("run_seq"), false);
	return writer;
}

static void
flush_rows(LogWriter *writer)
{
	CatalogTuplesMultiInsertWithInfo(writer->table, writer->slots, writer->nrows, writer->indexes);
	writer->nrows = 0;
}

void
log_end(LogWriter *writer)
{
	flush_rows(writer);
	for (int i = 0; i < ROWS_AT_ONCE && writer->slots[i]; i++)
		ExecDropSingleTupleTableSlot(writer->slots[i]);
	CatalogCloseIndexes(writer->indexes);
	table_close(writer->table, NoLock);
	pfree(writer);
	CommandCounterIncrement();
}

/* Small rows share WAL records.  One that may be toasted would be indexed without its place. */
static void
insert_row(LogWriter *writer, HeapTuple tuple)
{
	TupleTableSlot **slot = &writer->slots[writer->nrows];

	if (tuple->t_len > TOAST_TUPLE_THRESHOLD)
	{
		CatalogTupleInsertWithInfo(writer->table, tuple, writer->indexes);
		heap_freetuple(tuple);
		return;
	}
	if (!*slot)
		*slot = MakeSingleTupleTableSlot(RelationGetDescr(writer->table), &TTSOpsHeapTuple);
	ExecStoreHeapTuple(tuple, *slot, true);
	if (++writer->nrows == ROWS_AT_ONCE)
		flush_rows(writer);
}

/* Of the first lines that fit in a row; or of the first line, if that does not. */
static Size
first_row_size(const char *lines, Size size)
{
	if (size <= ROW_CAPACITY)
		return size;
	for (Size end = ROW_CAPACITY; end > 0; end--)
		if (lines[end - 1] == '\n')
			return end;
	return (const char *) memchr(lines, '\n', size) + 1 - lines;
}

void
log_append(LogWriter *writer, int64 query, LogExtent *extent, const char *lines, Size size)
{
	const LogTable *table = writer->description;
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	Datum values[CATALOG_MAX_COLUMNS] = {Int64GetDatum(query)};
	bool nulls[CATALOG_MAX_COLUMNS] = {0};

	Assert(size == 0 || lines[size - 1] == '\n');
	values[table->run_column] = Int64GetDatum(writer->run);
	values[table->format_column] = Int16GetDatum(table->format);
	while (size > 0)
	{
		Size part = first_row_size(lines, size);
		text *value = cstring_to_text_with_len(lines, (int) part);

		CHECK_FOR_INTERRUPTS();
		values[table->lines_column] = PointerGetDatum(value);
		insert_row(writer, heap_form_tuple(RelationGetDescr(writer->table), values, nulls));
		pfree(value);
		extent->size += (int64) part + ROW_OVERHEAD;
		lines += part;
		size -= part;
	}
	MemoryContextSwitchTo(caller);
}

void
log_delete(const LogTable *table, int64 query, LogExtent *extent)
{
	CatalogScan scan;

	log_scan(&scan, table, query, extent, NULL);
	while (catalog_next(&scan))
	{
		extent->first_run = DatumGetInt64(scan.values[table->run_column]);
		catalog_delete(&scan);
	}
	catalog_end(&scan);
}

void
log_restart(LogWriter *writer, int64 query, LogExtent *extent)
{
	log_delete(writer->description, query, extent);
	extent->first_run = writer->run;
}

/* At twice the state's size, each line that is appended pays for writing one more at most. */
bool
log_is_bloated(const LogExtent *extent, Size appended, int64 state_size)
{
	return extent->size + (int64) appended > 2 * state_size + SLACK;
}

void
log_scan(CatalogScan *scan, const LogTable *table, int64 query, LogExtent *extent,
		 Snapshot snapshot)
{
	catalog_scan(scan, table->name, table->index, snapshot);
	catalog_where(scan, 0, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(query));
	catalog_where(scan, table->run_column, BTGreaterEqualStrategyNumber, F_INT8GE,
				  Int64GetDatum(extent->first_run));
	extent->size = 0;
}

void
log_report_damage(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored state of a query is damaged"));
}

int64
log_read_number(const char **line, int *length)
{
	const char *end = *line + *length;
	bool is_negative = *length > 0 && **line == '-';
	const char *at = *line + is_negative;
	uint64 number = 0;

	for (; at < end && *at >= '0' && *at <= '9'; at++)
		number = number * 10 + (*at - '0');
	if (at == end || *at != ' ')
		log_report_damage();
	*line = at + 1;
	*length = (int) (end - *line);
	return (int64) (is_negative ? 0 - number : number);
}

void
log_visit_lines(const char *lines, Size size, LineVisitor visitor, void *arg)
{
	const char *newline;

	while (size > 0 && (newline = memchr(lines, '\n', size)))
	{
		CHECK_FOR_INTERRUPTS();
		visitor(lines, (int) (newline - lines), arg);
		size -= newline + 1 - lines;
		lines = newline + 1;
	}
	if (size > 0)
		log_report_damage();
}

void
log_visit_row(const CatalogScan *row, const LogTable *table, LogExtent *extent, LineVisitor visitor,
			  void *arg)
{
	Datum stored = row->values[table->lines_column];
	text *lines = DatumGetTextPP(stored);

	if (DatumGetInt16(row->values[table->format_column]) != table->format)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("row of tornado.%s has an unknown format", table->name),
				errhint("It may have been written by a later version of Tornado."));
	log_visit_lines(VARDATA_ANY(lines), VARSIZE_ANY_EXHDR(lines), visitor, arg);
	extent->size += (int64) VARSIZE_ANY_EXHDR(lines) + ROW_OVERHEAD;
	if (PointerGetDatum(lines) != stored)
		pfree(lines);
}
