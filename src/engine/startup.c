/*
 * startup.c
 *	  Brings new evaluators to where the last committed round left off.
 *
 * They are told of the queries that were registered by then, and reload everything.  So each
 * 'changes' query is compared with what it has announced, which also covers what happens without
 * the engine's knowledge: a restore from a dump, or a crash that empties an unlogged table.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "engine/leftovers.h"
#include "engine/startup.h"
#include "feed/status.h"
#include "operator/queries.h"
#include "stream/capture.h"
#include "stream/clock.h"

#define QUERIES_PER_EXCHANGE 5000

/* A query of which the catalog's row does not show how it was. */
typedef struct Exception
{
	int64 query;
	int32 ended_version;
	bool is_waiting; /* a change of it is in the inbox */
	HeapTuple then;	 /* what it was before that; NULL if it was not registered */
} Exception;

typedef struct Startup
{
	Dispatch *dispatch;
	Relation catalog;
	HTAB *exceptions;
	MemoryContext context;
	MemoryContext scratch;
	Spool *record;
	int count;
} Startup;

static Exception *
exception_for(Startup *startup, int64 query)
{
	bool found;
	Exception *exception = hash_search(startup->exceptions, &query, HASH_ENTER, &found);

	if (!found)
		*exception = (Exception){query};
	return exception;
}

static void
note_waiting(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Startup *startup = arg;
	const Row *old_row = layout_set_read(layouts, record_old_image(record));
	const Row *row = old_row ? old_row : layout_set_read(layouts, record_new_image(record));
	Exception *exception = row ? exception_for(startup, query_of_row(row).id) : NULL;
	MemoryContext caller;

	if (!exception || exception->is_waiting)
		return;
	exception->is_waiting = true;
	caller = MemoryContextSwitchTo(startup->context);
	if (old_row)
		exception->then =
			heap_form_tuple(RelationGetDescr(startup->catalog), row->values, row->nulls);
	MemoryContextSwitchTo(caller);
}

static void
note_ended(Startup *startup)
{
	CatalogScan scan;

	catalog_scan(&scan, "query_status", NULL, GetActiveSnapshot());
	while (catalog_next(&scan))
		if (DatumGetInt32(scan.values[STATUS_ENDED_VERSION]) > 0)
			exception_for(startup, DatumGetInt64(scan.values[STATUS_QUERY]))->ended_version =
				DatumGetInt32(scan.values[STATUS_ENDED_VERSION]);
	catalog_end(&scan);
}

static void
begin_exchange(Startup *startup)
{
	dispatch_part(startup->dispatch, &(Pending){.at = dispatch_wall});
	dispatch_record(startup->dispatch, &layout_describe(startup->catalog, QUERY_RELATION)->header);
}

static void
send_query(Startup *startup, HeapTuple tuple, const Exception *exception)
{
	const Record header = {.kind = RECORD_KNOWN, .relation = QUERY_RELATION};
	uint64 start = 0;
	MemoryContext caller;
	bool is_null;
	Datum version =
		heap_getattr(tuple, QUERY_VERSION + 1, RelationGetDescr(startup->catalog), &is_null);

	if (exception && exception->ended_version >= DatumGetInt32(version))
		return;
	caller = MemoryContextSwitchTo(startup->scratch);
	record_write_rows(startup->record, &header, NULL, 0,
					  capture_query_tuple(startup->catalog, tuple), 0);
	dispatch_record(startup->dispatch, spool_read(startup->record, &start));
	spool_truncate(startup->record, 0);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(startup->scratch);
	if (++startup->count % QUERIES_PER_EXCHANGE == 0)
	{
		dispatch_exchange(startup->dispatch, dispatch_wall, false);
		begin_exchange(startup);
	}
}

static void
send_queries(Startup *startup)
{
	CatalogScan scan;
	HASH_SEQ_STATUS waiting;
	const Exception *exception;
	List *earlier = NIL;
	ListCell *cell;

	catalog_scan(&scan, "query_catalog", NULL, GetActiveSnapshot());
	while (catalog_next(&scan))
	{
		int64 id = DatumGetInt64(scan.values[QUERY_ID]);

		exception = hash_search(startup->exceptions, &id, HASH_FIND, NULL);
		if (!exception || !exception->is_waiting)
			send_query(startup, scan.tuple, exception);
	}
	catalog_end(&scan);

	hash_seq_init(&waiting, startup->exceptions);
	while ((exception = hash_seq_search(&waiting)))
		if (exception->then)
			earlier = lappend(earlier, unconstify(Exception *, exception));
	foreach(cell, earlier)
		send_query(startup, ((Exception *) lfirst(cell))->then, lfirst(cell));
}

void
startup_brief(Dispatch *dispatch, TimestampTz first)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(Exception), .hcxt = CurrentMemoryContext};
	ValueRecord reload = {{sizeof(ValueRecord), 0, RECORD_RELOAD, QUERY_RELATION}};
	Startup startup = {
		.dispatch = dispatch,
		.catalog = table_open(catalog_relation("query_catalog"), AccessShareLock),
		.exceptions =
			hash_create("tornado exceptions", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		.context = CurrentMemoryContext,
		.scratch =
			AllocSetContextCreate(CurrentMemoryContext, "tornado startup", ALLOCSET_DEFAULT_SIZES),
		.record = spool_create(),
	};

	inbox_visit(GetActiveSnapshot(), NULL, QUERY_RELATION, note_waiting, &startup);
	note_ended(&startup);
	leftovers_note_all();
	dispatch_wall = Max(clock_load(WALL_CLOCK, NULL), first);
	begin_exchange(&startup);
	dispatch_streams(dispatch);
	send_queries(&startup);
	dispatch_record(dispatch, &reload.header);
	dispatch_exchange(dispatch, dispatch_wall, false);
	table_close(startup.catalog, NoLock);
}
