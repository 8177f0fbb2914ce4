/*
 * journal.c
 *	  The changes that this transaction has made, until it puts them in the inbox.
 *
 * Nothing is written to the inbox before the commit, when deferred triggers have run and the
 * transaction can be numbered.  Until then a savepoint is a mark in a spool.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "base/compat.h"
#include "base/registry.h"
#include "base/version.h"
#include "stream/journal.h"

typedef struct Savepoint
{
	SubTransactionId id;
	uint64 mark;
	struct Savepoint *outer;
} Savepoint;

typedef struct Journal
{
	Spool *spool;
	uint64 last_record;
	List *layouts;
	Savepoint *savepoint; /* the innermost that has recorded something */
	CommandId last_command;
	bool disordered; /* a user's trigger wrote, and ours saw that before what fired it */
	bool delivered;
	bool has_queries;
	bool is_retention;
} Journal;

/* Sorts as bytes by command id, and then in the order recorded. */
typedef struct SortedRecord
{
	int32 vl_len_;
	uint32 command;
	uint64 ordinal;
	char record[FLEXIBLE_ARRAY_MEMBER];
} SortedRecord;

uint64 journal_serial = 1;
uint64 journal_count;
void (*journal_unread_hook)(void);

/* In TopTransactionContext. */
static Journal *journal;

static void
open_journal(void)
{
	MemoryContext caller;

	if (likely(journal))
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	journal = palloc0(sizeof(Journal));
	journal->spool = spool_create();
	MemoryContextSwitchTo(caller);
}

uint32
journal_add_layout(const LayoutRecord *layout)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	LayoutRecord *copy = palloc(layout->header.size);

	open_journal();
	memcpy(copy, layout, layout->header.size);
	copy->number = list_length(journal->layouts);
	journal->layouts = lappend(journal->layouts, copy);
	MemoryContextSwitchTo(caller);
	return copy->number;
}

/* Get ready for a record of this command. */
static void
begin_record(CommandId command)
{
	SubTransactionId id = GetCurrentSubTransactionId();

	open_journal();
	journal->last_record = spool_size(journal->spool);
	if (!journal->savepoint || journal->savepoint->id != id)
	{
		Savepoint *savepoint = MemoryContextAlloc(TopTransactionContext, sizeof(Savepoint));

		*savepoint = (Savepoint){id, journal->last_record, journal->savepoint};
		journal->savepoint = savepoint;
	}
	journal->disordered |= command < journal->last_command;
	journal->last_command = command;
	journal_count++;
}

void
journal_rows(const Record *header, HeapTuple old_tuple, uint32 old_layout, HeapTuple new_tuple,
			 uint32 new_layout)
{
	begin_record(header->order);
	record_write_rows(journal->spool, header, old_tuple, old_layout, new_tuple, new_layout);
	journal->has_queries |= header->relation == QUERY_RELATION && new_tuple;
}

void
journal_add(Record *record)
{
	record->order = GetCurrentCommandId(false);
	begin_record(record->order);
	spool_copy(journal->spool, record);
}

void
journal_mark(RecordKind kind, Oid relation, int64 value)
{
	ValueRecord record = {{sizeof(ValueRecord), 0, kind, relation}, value};

	journal_add(&record.header);
}

void
journal_begin_retention(void)
{
	open_journal();
	journal->is_retention = true;
}

static bool
has_written_rows(void)
{
	uint64 position = 0;
	const Record *record;

	while (journal && (record = spool_read(journal->spool, &position)))
		if (record_is_write(record) && record->relation != QUERY_RELATION)
			return true;
	return false;
}

void
journal_warn_if_unseen(void)
{
	if (has_written_rows())
		ereport(
			WARNING, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			errmsg("sync() cannot wait for rows that its own transaction has written"),
			errdetail("Continuous queries see a row once it is committed."),
			errhint("Commit first.  A test must not run in a transaction that is rolled back."));
}

void
journal_unwrite(void)
{
	spool_truncate(journal->spool, journal->last_record);
}

void
journal_visit(Oid relation, RecordVisitor visitor, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch;
	LayoutSet layouts = {0};
	uint64 position = 0;
	const Record *record;
	ListCell *cell;

	if (!journal)
		return;
	foreach(cell, journal->layouts)
		layout_set_add(&layouts, lfirst(cell));
	scratch = AllocSetContextCreate(caller, "tornado journal visit", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);
	while ((record = spool_read(journal->spool, &position)))
	{
		if (record->relation == relation)
			visitor(record, NULL, &layouts, arg);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
write_record(InboxWriter *writer, const Record *record)
{
	if (journal->is_retention)
		unconstify(Record *, record)->order = ORDER_OF_RETENTION;
	inbox_write(writer, record);
}

/* Write the records in the order of the commands that made them. */
static void
write_sorted(InboxWriter *writer)
{
	Tuplesortstate *sort = tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid, false,
												 work_mem, NULL, TUPLESORT_NONE);
	uint64 position = 0;
	const Record *record;
	Datum item;

	while ((record = spool_read(journal->spool, &position)))
	{
		Size size = offsetof(SortedRecord, record) + record->size;
		SortedRecord *sorted = palloc(size);

		SET_VARSIZE(sorted, size);
		sorted->command = pg_hton32(record->order);
		sorted->ordinal = pg_hton64(position);
		memcpy(sorted->record, record, record->size);
		tuplesort_putdatum(sort, PointerGetDatum(sorted), false);
		pfree(sorted);
	}
	tuplesort_performsort(sort);
	while (tuplesort_copy_next_datum(sort, &item))
	{
		write_record(writer, (const Record *) ((SortedRecord *) DatumGetPointer(item))->record);
		pfree(DatumGetPointer(item));
	}
	tuplesort_end(sort);
}

/* Without workers and without queries, as when only the index is used, nobody would consume it. */
static bool
has_reader(void)
{
	CatalogScan scan;
	bool found;

	if (registry || version_state() != VERSION_CURRENT)
		return true;
	catalog_scan(&scan, "query_catalog", NULL, NULL);
	found = catalog_next(&scan);
	catalog_end(&scan);
	return found;
}

static void
deliver(void)
{
	InboxWriter writer;
	uint64 position = 0;
	const Record *record;

	if (spool_size(journal->spool) == 0 || !OidIsValid(catalog_extension()))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	if (!has_reader())
	{
		journal_unread_hook();
		PopActiveSnapshot();
		return;
	}
	inbox_write_begin(&writer, journal->layouts);
	if (journal->disordered)
		write_sorted(&writer);
	else
		while ((record = spool_read(journal->spool, &position)))
			write_record(&writer, record);
	inbox_write_end(&writer);
	PopActiveSnapshot();
	journal->delivered = true;
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (!journal)
		return;
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		deliver();
		return;
	}
	if (event == XACT_EVENT_COMMIT && journal->delivered)
		registry_announce(journal->has_queries);
	journal = NULL;
	journal_serial++;
	journal_count++;
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	Savepoint *savepoint = journal ? journal->savepoint : NULL;

	if (!savepoint || savepoint->id != id ||
		(event != SUBXACT_EVENT_ABORT_SUB && event != SUBXACT_EVENT_COMMIT_SUB))
		return;
	journal_count++;
	if (event == SUBXACT_EVENT_ABORT_SUB)
		spool_truncate(journal->spool, savepoint->mark);
	else if (!savepoint->outer || savepoint->outer->id != parent)
	{
		savepoint->id = parent;
		return;
	}
	journal->savepoint = savepoint->outer;
	pfree(savepoint);
}

void
journal_install(void)
{
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
}
