/*
 * known.c
 *	  The queries as they were before the first change that waits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "engine/known.h"
#include "feed/lane.h"
#include "feed/status.h"
#include "operator/join/queries.h"
#include "stream/backlog.h"
#include "stream/capture.h"

#define QUERIES_PER_BATCH 5000
#define BATCH_BYTES (4 * 1024 * 1024)

/* A query of which the catalog's row does not show how it was. */
typedef struct Exception
{
	int64 query;
	int32 ended_version;
	bool is_waiting; /* a change of it has yet to pass */
	HeapTuple then;	 /* what it was before that; NULL if it was not registered */
} Exception;

typedef struct Census
{
	List *members;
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
	Exception *exception =
		row && record_is_write(record) ? exception_for(census, query_of_row(row).id) : NULL;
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

static bool
is_member(const QueryRef *query, List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		const LaneMember *member = lfirst(cell);

		if (member->shape == query->shape && (member->query == 0 || member->query == query->id))
			return true;
	}
	return false;
}

/* The statuses of a lane's few queries are looked up; those of all have been read at once. */
static bool
is_wanted(const Census *census, HeapTuple tuple, const Exception *exception)
{
	TupleDesc desc = RelationGetDescr(census->catalog);
	bool is_null;
	QueryRef query = {DatumGetInt64(heap_getattr(tuple, QUERY_ID + 1, desc, &is_null)),
					  DatumGetInt64(heap_getattr(tuple, QUERY_SHAPE + 1, desc, &is_null)),
					  .version =
						  DatumGetInt32(heap_getattr(tuple, QUERY_VERSION + 1, desc, &is_null))};

	if (!lane_serves(&query))
		return false;
	if (!census->members)
		return !exception || exception->ended_version < query.version;
	return is_member(&query, census->members) &&
		   status_read(query.id, NULL).ended_version < query.version;
}

static void
send_query(Census *census, HeapTuple tuple, const Exception *exception)
{
	const Record header = {.kind = RECORD_KNOWN, .relation = QUERY_RELATION};
	uint64 start = 0;
	MemoryContext caller;

	if (!is_wanted(census, tuple, exception))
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

/* Those of a shape, or with 0 all, that the catalog shows as they were. */
static void
send_unchanged(Census *census, int64 shape)
{
	CatalogScan scan;

	catalog_scan(&scan, "query_catalog", shape ? "query_catalog_shape" : NULL, GetActiveSnapshot());
	if (shape)
		catalog_where(&scan, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(shape));
	while (catalog_next(&scan))
	{
		int64 id = DatumGetInt64(scan.values[QUERY_ID]);
		const Exception *exception = hash_search(census->exceptions, &id, HASH_FIND, NULL);

		if (!exception || !exception->is_waiting)
			send_query(census, scan.tuple, exception);
	}
	catalog_end(&scan);
}

static bool
is_first_of_shape(List *members, int index)
{
	for (int i = 0; i < index; i++)
		if (((LaneMember *) list_nth(members, i))->shape ==
			((LaneMember *) list_nth(members, index))->shape)
			return false;
	return true;
}

static void
send_queries(Census *census)
{
	HASH_SEQ_STATUS waiting;
	const Exception *exception;
	List *earlier = NIL;
	ListCell *cell;

	if (!census->members)
	{
		note_ended(census);
		send_unchanged(census, 0);
	}
	foreach(cell, census->members)
		if (is_first_of_shape(census->members, foreach_current_index(cell)))
			send_unchanged(census, ((LaneMember *) lfirst(cell))->shape);
	hash_seq_init(&waiting, census->exceptions);
	while ((exception = hash_seq_search(&waiting)))
		if (exception->then)
			earlier = lappend(earlier, unconstify(Exception *, exception));
	foreach(cell, earlier)
		send_query(census, ((Exception *) lfirst(cell))->then, lfirst(cell));
}

void
known_queries(List *members, KnownVisitor visitor, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado known", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Exception), .hcxt = context};
	Census census = {
		.members = members,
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
	pending_visit(GetActiveSnapshot(), NULL, QUERY_RELATION, note_waiting, &census);
	send_queries(&census);
	send_batch(&census);
	table_close(census.catalog, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
