/*
 * wait.c
 *	  The part of sync() that waits for table sinks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "delivery/origin.h"
#include "delivery/queue.h"
#include "delivery/rejected.h"
#include "delivery/wait.h"

/* No worker can run a sink as this transaction has stored it. */
static List *
table_sinks(void)
{
	List *all = consumer_list_writing();
	ListCell *cell;

	foreach(cell, all)
		if (((Consumer *) lfirst(cell))->is_uncommitted)
			all = foreach_delete_current(all, cell);
	return all;
}

/* It takes a trigger to be a stream, and to write to one.  A partition may have its own. */
static bool
may_feed_queries(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	bool may;

	if (!HeapTupleIsValid(tuple))
		return false;
	may = ((Form_pg_class) GETSTRUCT(tuple))->relhastriggers ||
		  ((Form_pg_class) GETSTRUCT(tuple))->relkind == RELKIND_PARTITIONED_TABLE;
	ReleaseSysCache(tuple);
	return may;
}

/* Count the sinks that may feed queries; returns how many results they have delivered. */
static int64
survey_feeders(int *count)
{
	int64 delivered = 0;
	ListCell *cell;

	*count = 0;
	foreach(cell, table_sinks())
	{
		const Consumer *sink = lfirst(cell);

		if (!may_feed_queries(sink->relation))
			continue;
		delivered += sink_status_read(sink->id).delivered;
		(*count)++;
	}
	return delivered;
}

/* No chain of sinks and queries has a sink twice, so writers that go on cannot prolong the wait. */
SinkWait
sink_wait_begin(List *queries)
{
	SinkWait wait = {queries};

	wait.delivered = survey_feeders(&wait.passes);
	return wait;
}

static bool
is_awaited(const SinkWait *wait, int64 query, Origin *origin)
{
	ListCell *cell;

	if (wait->queries && origin_find(query, origin))
		foreach(cell, wait->queries)
			if (strcmp(lfirst(cell), origin->name) == 0)
				return true;
	return wait->queries == NIL;
}

static bool
has_awaited(const SinkWait *wait, const Batch *batch)
{
	Origin origin = {0};

	for (int i = 0, first = 0; i < batch->nrows; first += batch->rows[i++].count)
		if (batch_row_is_pending(batch, i, first) &&
			is_awaited(wait, batch->rows[i].query, &origin))
			return true;
	return false;
}

/* The id of the last batch that is to be waited for; 0, which none has, if there is none. */
static int64
last_awaited(const SinkWait *wait, const Consumer *sink)
{
	CatalogScan scan;
	Batch batch;
	int64 last = 0;

	queue_scan(&scan, sink->id, NULL);
	scan.direction = BackwardScanDirection;
	while (last == 0 && queue_next(&scan, &batch))
		if (has_awaited(wait, &batch))
			last = batch.id;
	catalog_end(&scan);
	return last;
}

/*
 * A sink writes its batches in order.  One that fails is waited for until it has tried once more.
 */
static bool
is_settled(const SinkWait *wait, const Consumer *sink, int64 last, TimestampTz since)
{
	SinkStatus status = sink_status_read(sink->id);
	const Consumer *present = consumer_load(sink->id);
	Batch batch;

	if (!present || !OidIsValid(present->relation) || status.state == SINK_STOPPED ||
		(status.state == SINK_FAILED && status.failed_at >= since) ||
		consumer_has_lapsed(sink->id, NULL))
		return true;
	if (!wait->queries && rejected_pending(sink->id) > 0)
		return false;
	return last == 0 || !queue_find(sink->id, last, &batch) || !has_awaited(wait, &batch);
}

static void
await_sink(const SinkWait *wait, const Consumer *sink, TimestampTz deadline)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TimestampTz since = GetCurrentTimestamp();
	int64 last = last_awaited(wait, sink);
	bool has_urged = false;

	while (!is_settled(wait, sink, last, since))
	{
		if (!has_urged && sink_status_read(sink->id).state == SINK_FAILED)
		{
			roster_announce();
			has_urged = true;
		}
		MemoryContextReset(scratch);
		if (!registry_await_round(deadline))
			ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
					errmsg("timed out waiting for a table sink to catch up"),
					errhint("See tornado.sinks and the server's log.  A lock that this transaction "
							"holds on the sink's table can also keep it waiting."));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

bool
sink_wait_again(SinkWait *wait, TimestampTz deadline)
{
	int64 before = wait->delivered;
	ListCell *cell;

	foreach(cell, table_sinks())
		await_sink(wait, lfirst(cell), deadline);
	wait->delivered = survey_feeders(&(int){0});
	return wait->passes-- > 0 && wait->delivered != before;
}
