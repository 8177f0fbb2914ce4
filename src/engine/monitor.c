/*
 * monitor.c
 *	  The engine as other sessions see it: the view of evaluators, and sync().
 */
#include "postgres.h"

#include <math.h>

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/registry.h"
#include "engine/monitor.h"

/* "busy" forgets the past at this rate. */
#define BUSY_MEMORY_USECS (10.0 * USECS_PER_SEC)

static EvaluatorEntry *mine;

PG_FUNCTION_INFO_V1(tornado_evaluator_states);
PG_FUNCTION_INFO_V1(tornado_sync);

static void
leave(int code, Datum arg)
{
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	mine->pid = 0;
	LWLockRelease(registry->lock);
}

/* There is an entry for each worker slot, and this process has one of those. */
void
monitor_join(int slot)
{
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	for (mine = registry->evaluators; mine->pid != 0;)
		mine++;
	*mine = (EvaluatorEntry){MyProcPid, MyDatabaseId, slot, .busy_at = GetCurrentTimestamp()};
	mine->memory = (int64) MemoryContextMemAllocated(TopMemoryContext, true);
	LWLockRelease(registry->lock);
	on_shmem_exit(leave, (Datum) 0);
}

static double
decay(TimestampTz from, TimestampTz until)
{
	return exp((double) -Max(until - from, 0) / BUSY_MEMORY_USECS);
}

void
monitor_count(int rows, TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();

	mine->rows += rows;
	mine->busy = mine->busy * decay(mine->busy_at, now) + 1 - decay(start, now);
	mine->busy_at = now;
	mine->memory = (int64) MemoryContextMemAllocated(TopMemoryContext, true);
}

Datum
tornado_evaluator_states(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	TimestampTz now = GetCurrentTimestamp();

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; registry && i < max_worker_processes; i++)
	{
		EvaluatorEntry entry;
		Datum values[5];
		bool nulls[5] = {0};

		LWLockAcquire(registry->lock, LW_SHARED);
		entry = registry->evaluators[i];
		LWLockRelease(registry->lock);
		if (entry.pid == 0 || entry.database != MyDatabaseId)
			continue;
		values[0] = Int32GetDatum(entry.slot);
		values[1] = Int32GetDatum(entry.pid);
		values[2] = Int64GetDatum(entry.rows);
		values[3] = Float8GetDatum(entry.busy * decay(entry.busy_at, now));
		values[4] = Int64GetDatum(entry.memory);
		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* Ask the coordinator, unless it has the request already; has it done it? */
static bool
is_synced(uint64 *ticket)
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
		done = entry->sync_done >= *ticket;
		asks = entry->sync_asked < *ticket;
		entry->sync_asked = Max(entry->sync_asked, *ticket);
	}
	LWLockRelease(registry->lock);
	if (asks)
		registry_wake(MyDatabaseId);
	return done;
}

Datum
tornado_sync(PG_FUNCTION_ARGS)
{
	int64 timeout =
		PG_ARGISNULL(0) ? PG_INT64_MAX : duration_argument(PG_GETARG_INTERVAL_P(0), "timeout");
	TimestampTz deadline = time_after(GetCurrentTimestamp(), timeout);
	uint64 ticket = 0;

	registry_require_workers();
	while (!is_synced(&ticket))
		if (!registry_await_round(deadline))
			ereport(
				ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for continuous queries to catch up"),
				errhint("See the backlog in tornado.streams, and the server's log.  A lock that "
						"this transaction holds on a table can also keep them waiting."));
	ConditionVariableCancelSleep();
	PG_RETURN_VOID();
}
