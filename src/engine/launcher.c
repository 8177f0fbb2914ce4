/*
 * launcher.c
 *	  The worker that starts a coordinator for each database that wants one.
 *
 * It cannot see into databases, so when the server starts it gives each one a coordinator, which
 * exits again if there is nothing to do.  Later a database asks for one by its first change.  That
 * is also when a restored database starts, and no sooner: its triggers and grants come after its
 * queries.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "engine/launcher.h"
#include "engine/turns.h"
#include "engine/worker.h"
#include "stream/clock.h"

/*
 * A coordinator that keeps ending before it has committed a round is started less and less often.
 */
#define FIRST_DELAY_MS 10
#define MAX_DELAY_MS 5000

#define NO_SLOT_DELAY_MS 100
#define COMPLAINT_PERIOD_MS 60000

/* For the entry of the registry with the same index. */
typedef struct Child
{
	BackgroundWorkerHandle *worker;
	TimestampTz started;
	TimestampTz not_before;
	int delay;
	TimestampTz waits_since; /* for a slot; 0 if it does not */
} Child;

static Child children[MAX_DATABASES];

/* The databases that have yet to be given an entry. */
static List *unvisited;

void
launcher_install(void)
{
	BackgroundWorker worker;

	worker_describe(&worker, "launcher", (Datum) 0);
	worker.bgw_restart_time = 1;
	RegisterBackgroundWorker(&worker);
}

/* Those that can be connected to.  One whose drop was interrupted has this connection limit. */
static List *
list_databases(void)
{
	List *databases = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		if (database->datallowconn && database->datconnlimit >= -1)
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(caller);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	return databases;
}

/* Mark as many of the databases as wanted as the registry has room for. */
static void
visit_databases(void)
{
	bool rescan;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	rescan = registry->rescan;
	registry->rescan = false;
	LWLockRelease(registry->lock);
	if (rescan)
	{
		list_free(unvisited);
		unvisited = list_databases();
	}
	while (unvisited)
	{
		DatabaseEntry *entry;

		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		entry = registry_find(llast_oid(unvisited), true);
		if (entry)
			entry->wanted = true;
		LWLockRelease(registry->lock);
		if (!entry)
			break;
		unvisited = list_delete_last(unvisited);
	}
}

static bool
is_running(Child *child, const DatabaseEntry *entry)
{
	pid_t pid;

	if (!child->worker)
		return false;
	if (GetBackgroundWorkerPid(child->worker, &pid) != BGWH_STOPPED)
		return true;
	pfree(child->worker);
	child->worker = NULL;
	child->delay = entry->healthy ? 0 : Min(Max(2 * child->delay, FIRST_DELAY_MS), MAX_DELAY_MS);
	child->not_before = TimestampTzPlusMilliseconds(child->started, child->delay);
	return false;
}

/* False if there is no slot. */
static bool
start_child(Child *child, TimestampTz now)
{
	DatabaseEntry *entry = &registry->databases[child - children];
	List *databases = list_databases();
	bool exists = list_member_oid(databases, entry->database);
	BackgroundWorker worker;

	list_free(databases);
	worker_describe(&worker, "coordinator", ObjectIdGetDatum(entry->database));
	entry->healthy = false;
	if (exists && !RegisterDynamicBackgroundWorker(&worker, &child->worker))
		return false;
	child->started = now;
	child->waits_since = 0;
	if (!exists)
	{
		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		entry->wanted = false;
		entry->sync_asked = entry->sync_done;
		LWLockRelease(registry->lock);
		SetLatch(MyLatch);
	}
	return true;
}

/* Have the coordinator of one entry wait for a slot, or forget it; returns when to look again. */
static TimestampTz
tend(int index, TimestampTz now)
{
	DatabaseEntry *entry = &registry->databases[index];
	Child *child = &children[index];
	TimestampTz start = DT_NOEND;

	if (is_running(child, entry))
		return DT_NOEND;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	if (OidIsValid(entry->database) && entry->paused == 0 && entry->coordinator == 0)
	{
		if (entry->wanted || entry->sync_asked > entry->sync_done ||
			(entry->due != 0 && entry->due <= now))
		{
			entry->wanted = true;
			entry->due = 0;
			start = clock_was_set_back(child->started) ? now : child->not_before;
		}
		else if (entry->due != 0)
			start = entry->due;
		else
		{
			entry->database = InvalidOid;
			*child = (Child){0};
		}
	}
	LWLockRelease(registry->lock);
	if (start > now)
		child->waits_since = 0;
	else if (child->waits_since == 0)
		child->waits_since = now;
	return start > now ? start : DT_NOEND;
}

static Child *
longest_waiting(void)
{
	Child *longest = NULL;

	for (Child *child = children; child < children + registry->ndatabases; child++)
		if (child->waits_since != 0 && (!longest || child->waits_since < longest->waits_since))
			longest = child;
	return longest;
}

/* In the order in which they came; false if some are left. */
static bool
start_waiting(TimestampTz now)
{
	static TimestampTz complained;
	Child *child = longest_waiting();

	while (child && start_child(child, now))
		child = longest_waiting();
	turns_note_shortage(child != NULL);
	if (child && TimestampDifferenceExceeds(complained, now, COMPLAINT_PERIOD_MS))
	{
		ereport(LOG,
				errmsg("tornado has no worker slot for the database with OID %u",
					   registry->databases[child - children].database),
				errdetail("Its changes are kept, and the databases take turns."),
				errhint("Raise max_worker_processes."));
		complained = now;
	}
	return child == NULL;
}

static void
sign_off(int code, Datum arg)
{
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	registry->launcher = NULL;
	LWLockRelease(registry->lock);
}

void
tornado_launcher_main(Datum argument)
{
	worker_connect(InvalidOid);
	on_shmem_exit(sign_off, (Datum) 0);
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	registry->launcher = MyLatch;
	registry->rescan = true;
	LWLockRelease(registry->lock);
	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();

		/* It is not told of the end of a coordinator that an earlier launcher started. */
		TimestampTz next = TimestampTzPlusMilliseconds(now, MAX_DELAY_MS);

		worker_check_signals();
		visit_databases();
		for (int i = 0; i < registry->ndatabases; i++)
		{
			TimestampTz again = tend(i, now);

			next = Min(next, again);
		}
		if (!start_waiting(now))
			next = Min(next, TimestampTzPlusMilliseconds(now, NO_SLOT_DELAY_MS));
		worker_sleep(TimestampDifferenceMilliseconds(now, next));
	}
}
