/*
 * known.c
 *	  The queries as they were before the first change that waits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "engine/known.h"
#include "engine/parking.h"
#include "operator/join/queries.h"
#include "stream/capture.h"

#define QUERIES_PER_BATCH 5000
#define BATCH_BYTES (4 * 1024 * 1024)

/* A query of which the catalog's row does not show how it was. */
typedef struct Exception
{
	int64 query;
	int32 ended_version;
	bool is_waiting; /* a change of it is in the inbox */
	HeapTuple then;	 /* what it was before that; NULL if it was not registered */
} Exception;

typedef struct Census
{
	int32 first_missed;
	KnownVisitor visitor;
	void *arg;
	Relation catalog;
	HTAB *exceptions;
	MemoryContext context;
	MemoryContext scratch;
	Spool *record;
	StringInfoData batch;
	int count; /* of the queries in it */
} Census;

static Exception *
exception_for(Census *census, int64 query)
{
	bool found;
	Exception *exception = hash_search(census->exceptions, &query, HASH_ENTER, &found);

	if (!found)
		*exception = (Exception){query};
	return exception;
}

static void
note_waiting(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Census *census = arg;
	const Row *old_row = layout_set_read(layouts, record_old_image(record));
	const Row *row = old_row ? old_row : layout_set_read(layouts, record_new_image(record));
	Exception *exception = row ? exception_for(census, query_of_row(row).id) : NULL;
	MemoryContext caller;

	if (!exception || exception->is_waiting)
		return;
	exception->is_waiting = true;
	caller = MemoryContextSwitchTo(census->context);
	if (old_row)
		exception->then =
			heap_form_tuple(RelationGetDescr(census->catalog), row->values, row->nulls);
	MemoryContextSwitchTo(caller);
}

static void
note_ended(Census *census)
{
	CatalogScan scan;

	catalog_scan(&scan, "query_status", NULL, GetActiveSnapshot());
	while (catalog_next(&scan))
		if (DatumGetInt32(scan.values[STATUS_ENDED_VERSION]) > 0)
			exception_for(census, DatumGetInt64(scan.values[STATUS_QUERY]))->ended_version =
				DatumGetInt32(scan.values[STATUS_ENDED_VERSION]);
	catalog_end(&scan);
}

static void
send_batch(Census *census)
{
	if (census->count > 0)
		census->visitor(census->batch.data, census->batch.len, census->arg);
	resetStringInfo(&census->batch);
	census->count = 0;
}

static void
add_record(Census *census, const void *record)
{
	appendBinaryStringInfo(&census->batch, record, (int) ITEM_SIZE(record));
}

static void
send_query(Census *census, HeapTuple tuple, const Exception *exception)
{
	const Record header = {.kind = RECORD_KNOWN, .relation = QUERY_RELATION};
	uint64 start = 0;
	MemoryContext caller;
	bool is_null;
	Datum version =
		heap_getattr(tuple, QUERY_VERSION + 1, RelationGetDescr(census->catalog), &is_null);
	Datum shape = heap_getattr(tuple, QUERY_SHAPE + 1, RelationGetDescr(census->catalog), &is_null);

	if ((exception && exception->ended_version >= DatumGetInt32(version)) ||
		parking_first_missed(DatumGetInt64(shape)) != census->first_missed)
		return;
	caller = MemoryContextSwitchTo(census->scratch);
	if (census->count == 0)
		add_record(census, layout_describe(census->catalog, QUERY_RELATION));
	record_write_rows(census->record, &header, NULL, 0, capture_query_tuple(census->catalog, tuple),
					  0);
	add_record(census, spool_read(census->record, &start));
	spool_truncate(census->record, 0);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(census->scratch);
	if (++census->count == QUERIES_PER_BATCH || census->batch.len >= BATCH_BYTES)
		send_batch(census);
}

static void
send_queries(Census *census)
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

		exception = hash_search(census->exceptions, &id, HASH_FIND, NULL);
		if (!exception || !exception->is_waiting)
			send_query(census, scan.tuple, exception);
	}
	catalog_end(&scan);

	hash_seq_init(&waiting, census->exceptions);
	while ((exception = hash_seq_search(&waiting)))
		if (exception->then)
			earlier = lappend(earlier, unconstify(Exception *, exception));
	foreach(cell, earlier)
		send_query(census, ((Exception *) lfirst(cell))->then, lfirst(cell));
}

void
known_queries(int32 first_missed, KnownVisitor visitor, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado known", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Exception), .hcxt = context};
	Census census = {
		.first_missed = first_missed,
		.visitor = visitor,
		.arg = arg,
		.catalog = table_open(catalog_relation("query_catalog"), AccessShareLock),
		.exceptions =
			hash_create("tornado exceptions", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT),
		.context = context,
		.scratch = AllocSetContextCreate(context, "tornado known query", ALLOCSET_DEFAULT_SIZES),
		.record = spool_create(),
	};

	initStringInfo(&census.batch);
	inbox_visit(GetActiveSnapshot(), &(Horizon){context, .sees_held = first_missed != NOT_PARKED},
				QUERY_RELATION, note_waiting, &census);
	note_ended(&census);
	send_queries(&census);
	send_batch(&census);
	table_close(census.catalog, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
