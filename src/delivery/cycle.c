/*
 * cycle.c
 *	  Refuses a table sink that would feed, by way of queries and other sinks, on its own table.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "delivery/cycle.h"
#include "delivery/route.h"
#include "query/shape.h"
#include "stream/follow.h"

typedef struct Search
{
	List *sinks; /* the table sinks that have not been reached */
	List *reached;
	MemoryContext context; /* of those lists */
} Search;

static void
pass_query(Search *search, const Origin *query)
{
	MemoryContext caller = MemoryContextSwitchTo(search->context);
	ListCell *cell;

	foreach(cell, search->sinks)
	{
		Consumer *sink = lfirst(cell);

		if (sink->materialized != 0 ? sink->materialized != query->id : !route_selects(sink, query))
			continue;
		search->reached = lappend(search->reached, sink);
		search->sinks = foreach_delete_current(search->sinks, cell);
	}
	MemoryContextSwitchTo(caller);
}

static void
pass_shape(Search *search, int64 shape)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado cycle", ALLOCSET_DEFAULT_SIZES);
	Oid owner = shape_owner(shape);
	CatalogScan scan;

	catalog_scan(&scan, "query_catalog", "query_catalog_shape", NULL);
	catalog_where(&scan, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(shape));
	while (search->sinks && catalog_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Origin query = {DatumGetInt64(scan.values[QUERY_ID]), catalog_get_text(&scan, QUERY_NAME),
						catalog_get_text(&scan, QUERY_CHANNEL), owner};

		pass_query(search, &query);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	catalog_end(&scan);
	MemoryContextDelete(scratch);
}

/* Does writing to the table change any of these? */
static bool
is_among(Oid relation, List *followed)
{
	ListCell *cell;

	foreach(cell, follow_roots(relation))
		if (list_member_oid(followed, lfirst_oid(cell)))
			return true;
	return list_member_oid(followed, relation);
}

static void
pass_table(Search *search, Oid relation)
{
	CatalogScan scan;

	if (!follow_roots(relation))
		return;
	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
		if (is_among(relation, catalog_regclass_list(scan.values[SHAPE_FOLLOWED])))
			pass_shape(search, DatumGetInt64(scan.values[SHAPE_ID]));
	catalog_end(&scan);
}

static void
report_cycle(Oid relation)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
			errmsg("the results that a sink writes to table \"%s\" would come from that table",
				   get_rel_name(relation)),
			errdetail("Each row would cause another, without end."),
			errhint("Give the sink only queries that do not depend on its table; tornado.sinks "
					"shows which it takes."));
}

/* The list grows as it is walked. */
void
cycle_check_sink(const Consumer *sink)
{
	Search search = {consumer_list_writing(), NIL, CurrentMemoryContext};

	pass_table(&search, sink->relation);
	for (int i = 0; i < list_length(search.reached); i++)
	{
		const Consumer *reached = list_nth(search.reached, i);

		if (reached->id == sink->id)
			report_cycle(sink->relation);
		pass_table(&search, reached->relation);
	}
}

/* A sink may write to a partition of a table that is followed. */
static bool
is_any_written(List *followed)
{
	ListCell *cell;

	foreach(cell, followed)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE ||
			consumer_writes_to(lfirst_oid(cell)))
			return true;
	return false;
}

/* Only a query that reads a sink's table can close a cycle, and most read none. */
void
cycle_check_query(int64 id, List *followed)
{
	Origin query = {0};
	Search search = {NIL, NIL, CurrentMemoryContext};

	if (!is_any_written(followed))
		return;
	search.sinks = consumer_list_writing();
	if (origin_find(id, &query))
		pass_query(&search, &query);
	for (int i = 0; i < list_length(search.reached); i++)
	{
		const Consumer *reached = list_nth(search.reached, i);

		if (is_among(reached->relation, followed))
			report_cycle(reached->relation);
		pass_table(&search, reached->relation);
	}
}
