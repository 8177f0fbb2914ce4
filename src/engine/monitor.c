/*
 * monitor.c
 *	  The engine as other sessions see it: the view of evaluators.
 */
#include "postgres.h"

#include <math.h>

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "engine/monitor.h"
#include "feed/lane.h"

/* "busy" forgets the past at this rate. */
#define BUSY_MEMORY_USECS (10.0 * USECS_PER_SEC)

static const char *const role_names[] = {[ROLE_ACTIVE] = "active",
										 [ROLE_AUXILIARY] = "auxiliary",
										 [ROLE_LEAVING] = "leaving",
										 [ROLE_LANE] = "lane"};

static EvaluatorEntry *mine;

PG_FUNCTION_INFO_V1(tornado_evaluator_states);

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
	if (own_lane != MAIN_LANE)
		mine->role = ROLE_LANE;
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

void
monitor_note_accounts(dsm_handle accounts)
{
	mine->accounts = accounts;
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
			CStringGetTextDatum(role_names[entry->role]),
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
