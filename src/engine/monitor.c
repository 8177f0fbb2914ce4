/*
 * monitor.c
 *	  The engine as other sessions see it: the view of evaluators, sync() and rebalance().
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
#include "delivery/wait.h"
#include "engine/monitor.h"

/* "busy" forgets the past at this rate. */
#define BUSY_MEMORY_USECS (10.0 * USECS_PER_SEC)

#define REBALANCE_TIMEOUT_MS (10 * 60 * 1000)

static EvaluatorEntry *mine;

PG_FUNCTION_INFO_V1(tornado_evaluator_states);
PG_FUNCTION_INFO_V1(tornado_rebalance);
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
monitor_join(int slot, bool is_auxiliary)
{
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	for (mine = registry->evaluators; mine->pid != 0;)
		mine++;
	*mine =
		(EvaluatorEntry){MyProcPid, MyDatabaseId, slot, is_auxiliary ? ROLE_AUXILIARY : ROLE_ACTIVE,
						 .busy_at = GetCurrentTimestamp()};
	mine->memory = (int64) MemoryContextMemAllocated(TopMemoryContext, true);
	LWLockRelease(registry->lock);
	on_shmem_exit(leave, (Datum) 0);
}

static EvaluatorEntry *
find_evaluator(pid_t pid)
{
	for (int i = 0; pid != 0 && i < max_worker_processes; i++)
		if (registry->evaluators[i].pid == pid)
			return &registry->evaluators[i];
	return NULL;
}

void
monitor_note_shape(int64 shape)
{
	mine->shape = shape;
}

int64
monitor_shape_of(pid_t pid)
{
	const EvaluatorEntry *entry;
	int64 shape;

	LWLockAcquire(registry->lock, LW_SHARED);
	entry = find_evaluator(pid);
	shape =
		entry && entry->database == MyDatabaseId && entry->role == ROLE_ACTIVE ? entry->shape : 0;
	LWLockRelease(registry->lock);
	return shape;
}

void
monitor_succeed(pid_t leaving, pid_t auxiliary)
{
	EvaluatorEntry *old;
	EvaluatorEntry *new;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	old = find_evaluator(leaving);
	new = find_evaluator(auxiliary);
	if (old && new)
	{
		old->role = ROLE_LEAVING;
		new->role = ROLE_ACTIVE;
		new->rows = old->rows;
		new->work = old->work;
		new->busy = old->busy;
		new->busy_at = old->busy_at;
	}
	LWLockRelease(registry->lock);
}

static double
decay(TimestampTz from, TimestampTz until)
{
	return exp((double) -Max(until - from, 0) / BUSY_MEMORY_USECS);
}

void
monitor_count(int rows, int64 work, TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();

	mine->rows += rows;
	mine->work += work;
	mine->busy = mine->busy * decay(mine->busy_at, now) + 1 - decay(start, now);
	mine->busy_at = now;
	mine->memory = (int64) MemoryContextMemAllocated(TopMemoryContext, true);
}

int64
monitor_memory(void)
{
	return mine->memory;
}

Datum
tornado_evaluator_states(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	EvaluatorEntry *entries = palloc(sizeof(EvaluatorEntry) * max_worker_processes);
	TimestampTz now = GetCurrentTimestamp();

	InitMaterializedSRF(fcinfo, 0);
	if (!registry)
		return (Datum) 0;
	LWLockAcquire(registry->lock, LW_SHARED);
	memcpy(entries, registry->evaluators, sizeof(EvaluatorEntry) * max_worker_processes);
	LWLockRelease(registry->lock);
	for (const EvaluatorEntry *entry = entries; entry < entries + max_worker_processes; entry++)
	{
		Datum values[] = {
			Int32GetDatum(entry->slot),
			Int32GetDatum(entry->pid),
			CStringGetTextDatum(entry->role == ROLE_ACTIVE ? "active" : "auxiliary"),
			Int64GetDatum(entry->rows),
			Float8GetDatum(entry->busy * decay(entry->busy_at, now)),
			Int64GetDatum(entry->memory),
			Int64GetDatum(entry->work),
		};
		bool nulls[lengthof(values)] = {0};

		if (entry->pid != 0 && entry->database == MyDatabaseId && entry->role != ROLE_LEAVING)
			tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	return (Datum) 0;
}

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

Datum
tornado_sync(PG_FUNCTION_ARGS)
{
	int64 timeout =
		PG_ARGISNULL(0) ? PG_INT64_MAX : duration_argument(PG_GETARG_INTERVAL_P(0), "timeout");
	TimestampTz deadline = time_after(GetCurrentTimestamp(), timeout);
	SinkWait sinks;

	registry_require_workers();
	sinks = sink_wait_begin(NIL);
	do
	{
		uint64 ticket = 0;

		while (!is_served(&ticket, NULL))
			if (!registry_await_round(deadline))
				ereport(
					ERROR, errcode(ERRCODE_QUERY_CANCELED),
					errmsg("timed out waiting for continuous queries to catch up"),
					errhint("See tornado.streams, tornado.nodes and the server's log.  A lock that "
							"this transaction holds on a table can also keep them waiting."));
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
