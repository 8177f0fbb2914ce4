/*
 * registry.c
 *	  Shared memory: which databases want a coordinator, and how backends reach it.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/registry.h"
#include "base/version.h"

/* On a standby, and while a coordinator starts, nobody signals a waiter. */
#define POLL_MS 100

Registry *registry;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static Size
registry_size(void)
{
	return add_size(offsetof(Registry, evaluators),
					mul_size(max_worker_processes, sizeof(EvaluatorEntry)));
}

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(registry_size());
	RequestNamedLWLockTranche("tornado", 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	registry = ShmemInitStruct("tornado", registry_size(), &found);
	if (!found)
	{
		memset(registry, 0, registry_size());
		registry->lock = &GetNamedLWLockTranche("tornado")->lock;

		/* Lanes store tickets, so those must not start again where the server does. */
		registry->tickets = GetCurrentTimestamp();
		for (int i = 0; i < LISTENER_COUNTS; i++)
			pg_atomic_init_u32(&registry->listeners[i], 0);
		for (int i = 0; i < MAX_DATABASES; i++)
		{
			ConditionVariableInit(&registry->databases[i].delivered);
			ConditionVariableInit(&registry->databases[i].logged);
		}
	}
	LWLockRelease(AddinShmemInitLock);
}

void
registry_install(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
}

void
registry_require_workers(void)
{
	version_report(ERROR);
	if (!registry)
	{
		/* Only those who may read the setting are told what else is in it. */
		const char *others =
			superuser() ? GetConfigOption("shared_preload_libraries", false, false) : "";

		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("continuous queries need tornado in shared_preload_libraries"),
				errhint("Add the line shared_preload_libraries = '%s%stornado' to postgresql.conf "
						"and restart the server.",
						others, others[0] ? "," : ""));
	}
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("continuous queries do not run during recovery"),
				errhint("Connect to the primary server."));
}

DatabaseEntry *
registry_find(Oid database, bool create)
{
	DatabaseEntry *vacant = NULL;

	for (int i = 0; i < registry->ndatabases; i++)
	{
		DatabaseEntry *entry = &registry->databases[i];

		if (entry->database == database)
			return entry;
		if (!vacant && !OidIsValid(entry->database))
			vacant = entry;
	}
	if (!create)
		return NULL;
	if (!vacant && registry->ndatabases < MAX_DATABASES)
		vacant = &registry->databases[registry->ndatabases++];
	if (vacant)
	{
		vacant->database = database;
		vacant->wanted = vacant->has_streams = false;
		vacant->due = 0;
		vacant->setbacks = vacant->lane_setbacks = (Setbacks){0};
		vacant->reached = (Reached){0};
		vacant->is_lent = vacant->lanes_lack_slot = false;
		vacant->sync_asked = vacant->sync_done = 0;
		vacant->rebalance_asked = vacant->rebalance_done = vacant->rebalance_moved = 0;
	}
	return vacant;
}

static void
wake(Oid database, bool has_changes, bool has_queries)
{
	DatabaseEntry *entry;
	Latch *latch = NULL;

	if (!registry)
		return;

	/* Under load the flag is mostly set already, and writers need not queue for the lock. */
	LWLockAcquire(registry->lock, LW_SHARED);
	entry = registry_find(database, false);
	if (!entry || !entry->wanted)
	{
		LWLockRelease(registry->lock);
		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		entry = registry_find(database, true);
		if (entry)
			entry->wanted = true;
		else
			registry->rescan = true;
	}
	if (entry && has_changes && !entry->has_new_changes)
		entry->has_new_changes = true;
	if (entry && has_queries)
		entry->has_new_queries = true;
	latch = entry && entry->latch ? entry->latch : registry->launcher;
	LWLockRelease(registry->lock);
	if (latch)
		SetLatch(latch);
}

void
registry_wake(Oid database)
{
	wake(database, false, false);
}

void
registry_announce(bool has_queries)
{
	wake(MyDatabaseId, true, has_queries);
}

void
registry_start_over(const char *reason)
{
	ereport(LOG, errmsg("tornado starts over: %s", reason), errhidestmt(true),
			errhidecontext(true));
	registry_wake(MyDatabaseId);
	proc_exit(0);
}

void
registry_tell_waiters(void)
{
	DatabaseEntry *entry;

	LWLockAcquire(registry->lock, LW_SHARED);
	entry = registry_find(MyDatabaseId, false);
	LWLockRelease(registry->lock);
	if (entry)
		ConditionVariableBroadcast(&entry->delivered);
}

/*
 * The first call only joins the waiters, so that a round that ends between the caller's look and
 * its sleep is not missed.  The caller ends with ConditionVariableCancelSleep().
 */
bool
registry_await_round(TimestampTz deadline)
{
	TimestampTz now = GetCurrentTimestamp();
	DatabaseEntry *entry = NULL;
	long timeout;

	if (now >= deadline)
		return false;
	timeout = TimestampDifferenceMilliseconds(
		now, Min(deadline, TimestampTzPlusMilliseconds(now, POLL_MS)));
	if (registry)
	{
		LWLockAcquire(registry->lock, LW_SHARED);
		entry = registry_find(MyDatabaseId, false);
		LWLockRelease(registry->lock);
	}
	if (entry)
		ConditionVariableTimedSleep(&entry->delivered, timeout, PG_WAIT_EXTENSION);
	else
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
	CHECK_FOR_INTERRUPTS();
	return true;
}
