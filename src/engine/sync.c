/*
 * sync.c
 *	  What a session asks of the engine: sync(), rebalance() and cancel_query().
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/registry.h"
#include "delivery/wait.h"
#include "engine/janitor.h"
#include "feed/lane.h"
#include "query/lookup.h"
#include "stream/capture.h"
#include "stream/journal.h"

#define REBALANCE_TIMEOUT_MS (10 * 60 * 1000)

/* A janitor may be on an earlier errand, and is then sent on one for the sync(). */
#define ERRANDS_AWAITED 2

PG_FUNCTION_INFO_V1(tornado_cancel_query);
PG_FUNCTION_INFO_V1(tornado_rebalance);
PG_FUNCTION_INFO_V1(tornado_sync);

/*
 * Ask the coordinator to sync, or to rebalance if there is a place for the outcome, unless it has
 * the request already; has it done it?
 */
static bool
is_served(uint64 *ticket, bool *moved)
{
	DatabaseEntry *entry;
	bool asks = false;
	bool done = false;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	if (*ticket == 0)
		*ticket = ++registry->tickets;
	entry = registry_find(MyDatabaseId, true);
	if (entry)
	{
		uint64 *asked = moved ? &entry->rebalance_asked : &entry->sync_asked;

		done = (moved ? entry->rebalance_done : entry->sync_done) >= *ticket;

		/* Only a sync() by itself has the launcher start a coordinator again. */
		asks = *asked < *ticket || (moved && !done && entry->coordinator == 0);
		*asked = Max(*asked, *ticket);
		if (moved)
			*moved = entry->rebalance_moved >= *ticket;
	}
	LWLockRelease(registry->lock);
	if (asks)
		registry_wake(MyDatabaseId);
	return done;
}

/* Of a query that is registered, or else still has a feed.  Any role may wait for any query. */
static bool
may_be_in_lane(const char *name, int64 lane)
{
	CatalogScan row;
	bool is_in_lane = true;

	if (query_find(&row, cstring_to_text(name)))
		is_in_lane = lane_of_query(&(QueryRef){DatumGetInt64(row.values[QUERY_ID]),
											   DatumGetInt64(row.values[QUERY_SHAPE]),
											   .version = PG_INT32_MAX}) == lane;
	catalog_end(&row);
	return is_in_lane;
}

/* After the coordinator has served the ticket: have the lanes of these queries, or with NIL all? */
static bool
have_lanes_served(uint64 ticket, List *names)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado sync", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	bool have_served = true;
	ListCell *cell;
	ListCell *name;

	if (names)
		lane_members_load(snapshot);
	foreach(cell, lanes_read(snapshot))
	{
		const LaneProgress *lane = lfirst(cell);

		if (lane->synced >= ticket)
			continue;
		have_served &= names != NIL;
		foreach(name, names)
			have_served &= !may_be_in_lane(lfirst(name), lane->lane);
	}
	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return have_served;
}

static List *
names_argument(ArrayType *array)
{
	List *names;
	ListCell *cell;

	if (array_contains_nulls(array) || ARR_NDIM(array) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("queries must be one or more names"),
				errhint("Leave the argument out to wait for all queries."));
	names = catalog_text_list(PointerGetDatum(array));
	foreach(cell, names)
	{
		const text *name = cstring_to_text(lfirst(cell));
		CatalogScan row;

		if (!query_find(&row, name) && query_find_retired(name) == 0)
			query_report_missing(name);
		catalog_end(&row);
	}
	return names;
}

static void
await_round(TimestampTz deadline)
{
	if (!registry_await_round(deadline))
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for continuous queries to catch up"),
				errhint("See tornado.streams, tornado.nodes and the server's log.  A lock that "
						"this transaction holds on a table can also keep them waiting."));
}

static void
await_queries(List *names, TimestampTz deadline)
{
	uint64 ticket = 0;

	while (!is_served(&ticket, NULL) || !have_lanes_served(ticket, names))
		await_round(deadline);
}

/*
 * Also wait for the janitors, and then for the queries to hear of their deletions.  An errand that
 * has ended while we waited for the queries counts, since the coordinator has not waited for it.
 */
static void
await_everything(TimestampTz deadline)
{
	for (int i = 0;; i++)
	{
		uint64 first = janitors_errands().first;
		uint64 last;

		await_queries(NIL, deadline);
		last = janitors_errands().last;
		if (last < first || i == ERRANDS_AWAITED)
			return;
		while (janitors_errands().first <= last)
			await_round(deadline);
	}
}

Datum
tornado_sync(PG_FUNCTION_ARGS)
{
	int64 timeout =
		PG_ARGISNULL(0) ? PG_INT64_MAX : duration_argument(PG_GETARG_INTERVAL_P(0), "timeout");
	TimestampTz deadline = time_after(GetCurrentTimestamp(), timeout);
	List *names = NIL;
	SinkWait sinks;

	registry_require_workers();
	if (PG_NARGS() > 1 && !PG_ARGISNULL(1))
		names = names_argument(PG_GETARG_ARRAYTYPE_P(1));
	journal_warn_if_unseen();
	sinks = sink_wait_begin(names);
	do
	{
		if (names)
			await_queries(names, deadline);
		else
			await_everything(deadline);
	} while (sink_wait_again(&sinks, deadline));
	ConditionVariableCancelSleep();
	PG_RETURN_VOID();
}

Datum
tornado_rebalance(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), REBALANCE_TIMEOUT_MS);
	uint64 ticket = 0;
	bool moved = false;

	registry_require_workers();
	while (!is_served(&ticket, &moved))
		if (!registry_await_round(deadline))
			ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
					errmsg("timed out waiting for partitions to move"),
					errhint("See tornado.evaluators, and the server's log.  A lock that this "
							"transaction holds on a table can also keep them waiting."));
	ConditionVariableCancelSleep();
	PG_RETURN_BOOL(moved);
}

/* The row's lock puts this in order with the query's replacements. */
Datum
tornado_cancel_query(PG_FUNCTION_ARGS)
{
	CatalogScan row;

	require_argument(fcinfo, 0, "name");
	PreventCommandIfReadOnly("cancel_query()");
	registry_require_workers();
	if (!query_open(&row, PG_GETARG_TEXT_PP(0), true))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	capture_cancel(row.table, row.tuple);
	catalog_end(&row);
	PG_RETURN_VOID();
}
