/*
 * runs.c
 *	  The hub's table of the sharded queries that its nodes are to run.
 *
 * Only the coordinator writes it, in the round in which a query changes or ends.  So the table that
 * tells the nodes what to run also tells, at any time, which of their results still count.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "cluster/candidates.h"
#include "cluster/hub.h"
#include "cluster/runs.h"
#include "query/shard.h"
#include "query/split.h"

static char *
ties_of_shape(Datum shape)
{
	CatalogScan row;
	char *ties = catalog_find(&row, "shared_shape", NULL, shape)
					 ? catalog_get_text(&row, SHARED_SHAPE_TIES)
					 : NULL;

	catalog_end(&row);
	return ties;
}

static bool
is_split(const char *ties)
{
	return ties && strcmp(ties, SPLIT_STAMP) == 0;
}

/* A node sends the difference that a replacement makes, but what the hub keeps is for one shape. */
static bool
can_go_on(const CatalogScan *run, const Row *query, const char *ties)
{
	return DatumGetBool(run->values[RUN_CHANGES]) == DatumGetBool(query->values[QUERY_CHANGES]) &&
		   (DatumGetInt64(run->values[RUN_SHAPE]) == DatumGetInt64(query->values[QUERY_SHAPE]) ||
			(!ties && run->nulls[RUN_TIES]));
}

/* Replication sends only what has been flushed. */
static void
store_run(CatalogScan *run, const Row *query, const char *ties)
{
	if (!run->tuple)
		run->values[RUN_ID] = Int64GetDatum(catalog_next_id());
	memset(run->nulls, 0, sizeof(run->nulls));
	run->values[RUN_QUERY] = query->values[QUERY_ID];
	run->values[RUN_LAYOUT] = Int64GetDatum(hub_layout());
	run->values[RUN_SHAPE] = query->values[QUERY_SHAPE];
	run->values[RUN_KEEP] = query->values[QUERY_KEEP];
	run->values[RUN_VERSION] = query->values[QUERY_VERSION];
	run->values[RUN_CHANGES] = query->values[QUERY_CHANGES];
	run->values[RUN_NAME] = query->values[QUERY_NAME];
	run->values[RUN_CHANNEL] = query->values[QUERY_CHANNEL];
	run->values[RUN_ARGUMENTS] = query->values[QUERY_ARGUMENTS];
	catalog_set_text(run, RUN_TIES, ties);
	catalog_store(run);
	ForceSyncCommit();
}

static void
delete_run(CatalogScan *run)
{
	if (!run->nulls[RUN_TIES])
		candidates_forget(DatumGetInt64(run->values[RUN_ID]));
	catalog_delete(run);
	run->tuple = NULL;
	ForceSyncCommit();
}

bool
run_follow(const Row *query, bool is_known, List **outdated)
{
	CatalogScan run;
	bool begins = !catalog_find(&run, "shared_query", NULL, query->values[QUERY_ID]);

	if (begins || !is_known)
	{
		const char *ties = ties_of_shape(query->values[QUERY_SHAPE]);

		if (!begins && !can_go_on(&run, query, ties))
		{
			delete_run(&run);
			begins = true;
		}
		store_run(&run, query, ties);
		if (is_split(ties))
		{
			int64 *id = palloc(sizeof(int64));

			*id = DatumGetInt64(run.values[RUN_ID]);
			*outdated = lappend(*outdated, id);
		}
	}
	catalog_end(&run);
	return begins;
}

void
run_end(int64 query)
{
	CatalogScan run;

	if (catalog_find(&run, "shared_query", NULL, Int64GetDatum(query)))
		delete_run(&run);
	catalog_end(&run);
}

static Run
run_of_row(const CatalogScan *row)
{
	const char *ties = catalog_get_text(row, RUN_TIES);

	return (Run){
		.id = DatumGetInt64(row->values[RUN_ID]),
		.query.id = DatumGetInt64(row->values[RUN_QUERY]),
		.query.keep = DatumGetInt64(row->values[RUN_KEEP]),
		.query.version = DatumGetInt32(row->values[RUN_VERSION]),
		.query.changes = DatumGetBool(row->values[RUN_CHANGES]),
		.query.name = DatumGetTextPCopy(row->values[RUN_NAME]),
		.query.channel = DatumGetTextPCopy(row->values[RUN_CHANNEL]),
		.ties = is_split(ties) ? NULL : ties,
		.is_split = is_split(ties),
		.shape = DatumGetInt64(row->values[RUN_SHAPE]),
		.arguments =
			is_split(ties) ? PointerGetDatum(PG_DETOAST_DATUM_COPY(row->values[RUN_ARGUMENTS])) : 0,
	};
}

Run
run_load(int64 id)
{
	Run run = {id, true};
	CatalogScan row;

	catalog_scan(&row, "shared_query", "shared_query_run_key", NULL);
	catalog_where(&row, RUN_ID, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
	if (catalog_next(&row))
		run = run_of_row(&row);
	catalog_end(&row);
	return run;
}
