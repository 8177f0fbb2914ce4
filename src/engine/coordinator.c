/*
 * coordinator.c
 *	  The worker that turns a database's inbox into its feeds, a round at a time.
 *
 * A round is one transaction: it takes batches out of the inbox, has them evaluated, writes the
 * results and notifies.  Either all of that commits or none, which is what makes a feed
 * exactly-once. Any error ends the process; the launcher starts another, which begins from what
 * has committed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/blame.h"
#include "base/compat.h"
#include "base/registry.h"
#include "base/settings.h"
#include "base/version.h"
#include "cluster/hub.h"
#include "cluster/node.h"
#include "engine/adapt.h"
#include "engine/held.h"
#include "engine/intake.h"
#include "engine/migration.h"
#include "engine/parking.h"
#include "engine/partitions.h"
#include "engine/pool.h"
#include "engine/setback.h"
#include "engine/sources.h"
#include "engine/startup.h"
#include "engine/steward.h"
#include "engine/tracker.h"
#include "engine/turns.h"
#include "engine/worker.h"
#include "feed/feed.h"
#include "feed/notify.h"
#include "fusion/fuser.h"
#include "query/replan.h"
#include "source/roster.h"
#include "stream/clock.h"

/* Retention and keep are looked at this often, and the inbox in case a wake-up was missed. */
#define POLL_MS 1000

/* A request of sync() that is being served. */
typedef struct Sync
{
	uint64 ticket;	/* 0 if there is none */
	XLogRecPtr lsn; /* what had committed is numbered below this */
	TimestampTz at;
	bool cleaned; /* it is the deletions of retention that remain to be evaluated */
	bool fused;	  /* it has waited a round for the news of fusions */
} Sync;

static struct
{
	DatabaseEntry *entry;
	Oid extension;
	int evaluators; /* that were asked for */
	Sync sync;
	uint64 served;	 /* the last ticket that waits for nothing but a hub's nodes */
	uint64 reported; /* and the last that is done */
	TimestampTz next_trim;
	XLogRecPtr start_lsn; /* 0 once all that was waiting at the start has passed */
	bool has_replanned;
} coordinator;

/* After anything but an orderly end there is work left. */
static void
sign_off(int code, Datum arg)
{
	DatabaseEntry *entry = coordinator.entry;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry->coordinator = 0;
	entry->latch = NULL;
	entry->partitions = DSM_HANDLE_INVALID;
	entry->wanted |= code != 0 || entry->sync_asked > entry->sync_done;
	LWLockRelease(registry->lock);
}

/* Before connecting, so that a command that needs the database to itself can stop us. */
static void
sign_on(Oid database)
{
	DatabaseEntry *entry;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry = registry_find(database, false);
	if (entry && entry->paused == 0 && entry->coordinator == 0)
	{
		entry->coordinator = MyProcPid;
		entry->latch = MyLatch;
		coordinator.entry = entry;
	}
	LWLockRelease(registry->lock);
	if (!coordinator.entry)
		proc_exit(0);
	on_shmem_exit(sign_off, (Datum) 0);
}

/* With the lock held.  While shapes are parked it has to wait. */
static bool
is_asked_to_sync(void)
{
	return !any_parked &&
		   coordinator.entry->sync_asked > Max(coordinator.entry->sync_done, coordinator.served);
}

/* Whatever wakes us after this is not missed; it comes before the round's snapshot. */
static void
take_requests(void)
{
	DatabaseEntry *entry = coordinator.entry;
	uint64 ticket;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry->wanted = false;
	if (node_wants_sync() && !any_parked)
		entry->sync_asked = ++registry->tickets;
	ticket = is_asked_to_sync() ? entry->sync_asked : 0;
	if (entry->rebalance_asked > entry->rebalance_done)
		adapt_ask(entry->rebalance_asked);
	LWLockRelease(registry->lock);
	if (ticket == 0 || coordinator.sync.ticket != 0)
		return;
	coordinator.sync = (Sync){ticket, GetXLogInsertRecPtr(), GetCurrentTimestamp()};
	node_sync_begun();
}

static bool
is_other_version(void)
{
	return version_state() == VERSION_OUTDATED || version_state() == VERSION_TOO_NEW;
}

/*
 * While the extension is of another version, changes stay in the inbox.  Were the coordinator to
 * exit meanwhile, each writer would have a new one started.
 */
static void
await_version(void)
{
	for (bool is_first = true;; is_first = false)
	{
		bool must_wait;

		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		must_wait = is_other_version();
		if (is_first)
			version_report(LOG);
		CommitTransactionCommand();
		MemoryContextSwitchTo(TopMemoryContext);
		if (!must_wait)
			return;
		pgstat_report_activity(STATE_IDLE, "waiting for ALTER EXTENSION tornado UPDATE");
		if (is_first)
			turns_begin(GetCurrentTimestamp());
		worker_sleep(POLL_MS);
		worker_check_signals();
		turns_offer(coordinator.entry, DT_NOEND);
	}
}

/* DROP EXTENSION takes this lock first, and so waits for the transaction rather than deadlock. */
static void
begin_transaction(const char *activity)
{
	Oid extension;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, activity);
	if (!OidIsValid(coordinator.extension))
		coordinator.extension = catalog_extension();
	if (OidIsValid(coordinator.extension))
		LockDatabaseObject(ExtensionRelationId, coordinator.extension, 0, AccessShareLock);
	extension = catalog_extension();
	if (!OidIsValid(extension))
	{
		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		coordinator.entry->sync_done = coordinator.entry->sync_asked;
		LWLockRelease(registry->lock);
		proc_exit(0);
	}
	if (extension != coordinator.extension || is_other_version())
		registry_start_over("the extension was created anew, or updated");
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* A client must never see a result that a crash takes back.  Anything else can be done again. */
static void
commit_transaction(bool has_results)
{
	if (has_results)
		ForceSyncCommit();
	else
		set_config_option("synchronous_commit", "off", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
						  true, 0, false);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_activity(STATE_IDLE, NULL);
}

static void
finish_round(Dispatch *dispatch, bool is_progress)
{
	MergeOutcome outcome = dispatch_end(dispatch);

	coordinator.next_trim = Min(coordinator.next_trim, outcome.first_expiry);
	commit_transaction(outcome.wrote);
	setback_round_ended(is_progress);
	if (outcome.wrote)
		ConditionVariableBroadcast(&coordinator.entry->delivered);
	while (notify_has_overflow())
	{
		begin_transaction("notifying");
		notify_send_overflow();
		commit_transaction(false);
	}
}

/* Windows cannot go back, and the timers of sources and sinks would be as late as the clock was. */
static void
check_clock(void)
{
	if (!clock_was_set_back(dispatch_wall))
		return;
	LWLockAcquire(registry->lock, LW_SHARED);
	(void) roster_dismiss(MyDatabaseId);
	LWLockRelease(registry->lock);
	registry_start_over("the server's clock was set back");
}

/*
 * With a backlog the wall clock stays at the last change, so that results do not depend on delay.
 */
static void
run_round(void)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 result_bytes = pool_result_bytes();
	Dispatch dispatch;

	begin_transaction("delivering");
	check_clock();
	if (parking_may_end())
		registry_start_over("queries that were set aside can go on");
	intake_discover();
	dispatch_begin(&dispatch);
	migration_begin_round(&dispatch);
	dispatch_fusion_news(&dispatch);
	intake_dispatch(&dispatch);
	dispatch_exchange(&dispatch, intake_first() ? dispatch_wall : now,
					  coordinator.sync.ticket != 0 || adapt_is_asked());
	finish_round(&dispatch, true);
	intake_note_results(pool_result_bytes() - result_bytes);
}

/* Without a stream there can be no query, so no worker slots are taken until there is one. */
static int
evaluators_wanted(void)
{
	return tracker_count() > 0 || coordinator.evaluators > 0 ? tornado_evaluators : 0;
}

static void
start_engine(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Dispatch dispatch;

	intake_start(setback_is_retry());
	coordinator.next_trim = DT_NOBEGIN;
	coordinator.start_lsn = GetXLogInsertRecPtr();
	begin_transaction("starting");
	(void) tracker_load();
	hub_load();
	node_load();
	coordinator.evaluators = evaluators_wanted();
	partitions_load(pool_start(
		tracker_count() > 0 ? turns_share(coordinator.entry, coordinator.evaluators) : 0));
	parking_load();
	if (any_parked)
		coordinator.sync.ticket = 0;
	intake_discover();
	dispatch_begin(&dispatch);
	if (parking_may_end())
	{
		held_replay(&dispatch);
		finish_round(&dispatch, true);
		coordinator.entry->healthy = true;
		registry_start_over("queries that were set aside have caught up");
	}
	startup_brief(&dispatch, intake_first() ? intake_first()->at : now);
	finish_round(&dispatch, false);
	parking_note_start(now);
	turns_begin(now);
}

/* By then the queries of a shape that ended a worker have failed; new ones get their chance. */
static void
forgive_shapes(void)
{
	if (coordinator.start_lsn == 0 ||
		(intake_first() && intake_first()->position.lsn <= coordinator.start_lsn))
		return;
	blame_forgive_all(SUSPECT_SHAPE);
	setback_forgive();
	coordinator.start_lsn = 0;
}

/*
 * A general query announces what a round's snapshot shows, so it is ahead while there is a backlog.
 * Only without one can it change its strategy and neither repeat a result nor take one back.
 */
static void
replan(void)
{
	bool has_changed;

	if (coordinator.has_replanned || intake_first() || fuser_has_news() || any_parked)
		return;
	begin_transaction("planning queries anew");
	has_changed = replan_shapes();
	commit_transaction(false);
	coordinator.has_replanned = true;
	if (has_changed)
		registry_start_over("queries of an earlier version were planned anew");
}

/* Take one step of retention or of trimming; false if none is due. */
static bool
clean_up(TimestampTz now, bool urgent)
{
	Tracked *tracked = tracker_due(now, urgent);

	if (!tracked && coordinator.next_trim > now)
		return false;
	begin_transaction("deleting what is no longer kept");
	if (coordinator.next_trim <= now)
		coordinator.next_trim = feed_trim(coordinator.next_trim, now);
	if (tracked)
		tracker_retain(tracked, now);
	commit_transaction(false);
	return true;
}

/* Under load, cleaning up gets as much time as the round that began then.  Was there any to do? */
static bool
keep_up(TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();
	bool cleaned = clean_up(now, false);

	while (cleaned && GetCurrentTimestamp() - now < now - start && clean_up(now, false))
		CHECK_FOR_INTERRUPTS();
	return cleaned;
}

/* Move a sync() on if a round has brought it far enough. */
static void
serve_sync(void)
{
	Sync *sync = &coordinator.sync;
	bool cleaned = false;

	if (sync->ticket == 0 ||
		(intake_first() && (intake_first()->position.lsn <= sync->lsn || dispatch_wall < sync->at)))
		return;
	if (!sync->fused && fuser_has_news())
	{
		sync->fused = true;
		return;
	}
	while (!sync->cleaned && clean_up(sync->at, true))
		cleaned = true;
	if (cleaned)
	{
		*sync = (Sync){sync->ticket, GetXLogInsertRecPtr(), sync->at, true};
		return;
	}
	coordinator.served = sync->ticket;
	hub_sync_served(sync->ticket);
	node_sync_served();
	sync->ticket = 0;
}

static void
report_sync(void)
{
	if (hub_synced() <= coordinator.reported)
		return;
	coordinator.reported = hub_synced();
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	coordinator.entry->sync_done = coordinator.reported;
	LWLockRelease(registry->lock);
	ConditionVariableBroadcast(&coordinator.entry->delivered);
}

static bool
is_wanted(void)
{
	bool wanted;

	LWLockAcquire(registry->lock, LW_SHARED);
	wanted = coordinator.entry->wanted || is_asked_to_sync();
	LWLockRelease(registry->lock);
	return wanted || (node_wants_sync() && !any_parked) || node_owes_answer();
}

/* When there is something to do without any write. */
static TimestampTz
next_due(void)
{
	return Min(Min(pool_due(), dispatch_due()), Min(hub_due(), coordinator.next_trim));
}

/* Sleep until there is work, or for a while; false if nothing came. */
static bool
await_work(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz began = now;
	TimestampTz until = TimestampTzPlusMilliseconds(now, any_parked ? PARKED_POLL_MS : POLL_MS);

	until = Min(Min(until, pool_due()), Min(dispatch_due(), hub_due()));
	while (!is_wanted() && !migration_is_due())
	{
		if (now >= until || now < began)
			return false;
		worker_sleep(TimestampDifferenceMilliseconds(now, until));
		worker_check_signals();
		pool_check();
		if (evaluators_wanted() != coordinator.evaluators)
			break;
		now = GetCurrentTimestamp();
	}
	return true;
}

/*
 * A round's commit and its exchange with the evaluators cost more than a small transaction does.
 * So where those come thick and fast, let some gather.  The latch is left alone: while it stays
 * set, writers need not signal us.
 */
static void
let_writes_gather(TimestampTz start)
{
	int64 delay = tornado_round_delay * INT64CONST(1000);
	int64 left = start + delay - GetCurrentTimestamp();

	if (intake_is_crowded() && coordinator.sync.ticket == 0 && left > 0)
		pg_usleep(Min(left, delay));
}

static void
coordinate(void)
{
	take_requests();
	start_engine();
	for (;;)
	{
		TimestampTz start = GetCurrentTimestamp();
		bool is_busy;

		worker_check_signals();
		migration_await();
		take_requests();
		run_round();
		coordinator.entry->healthy = true;
		if (evaluators_wanted() != coordinator.evaluators)
			registry_start_over("another number of evaluators is wanted");
		forgive_shapes();
		replan();
		sources_tend();
		stewards_tend();
		adapt(coordinator.entry, coordinator.sync.ticket != 0);
		serve_sync();
		report_sync();
		is_busy = keep_up(start) || intake_first() || fuser_has_news();
		pgstat_report_stat(false);
		if (!is_busy)
			let_writes_gather(start);
		if (!is_busy && !await_work() && tracker_count() == 0 &&
			coordinator.next_trim == DT_NOEND && !hub_nodes && !any_parked)
			proc_exit(0);
		turns_offer(coordinator.entry,
					is_busy || any_parked || is_wanted() ? DT_NOBEGIN : next_due());
	}
}

void
tornado_coordinator_main(Datum database)
{
	sign_on(DatumGetObjectId(database));
	worker_connect(DatumGetObjectId(database));
	await_version();
	setback_run(coordinator.entry, coordinate);
}
