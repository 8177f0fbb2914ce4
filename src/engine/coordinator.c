/*
 * coordinator.c
 *	  The worker that turns a database's inbox into its feeds, a round at a time.
 *
 * It takes batches out of the inbox, has its evaluators work on them, and delivers the results; see
 * round.c.  If it ends, the launcher starts another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/registry.h"
#include "base/settings.h"
#include "base/version.h"
#include "engine/adapt.h"
#include "engine/intake.h"
#include "engine/lane_worker.h"
#include "engine/lanes.h"
#include "engine/migration.h"
#include "engine/partitions.h"
#include "engine/pool.h"
#include "engine/relief.h"
#include "engine/round.h"
#include "engine/services.h"
#include "engine/setback.h"
#include "engine/startup.h"
#include "engine/tracker.h"
#include "engine/turns.h"
#include "engine/worker.h"
#include "feed/feed.h"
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
	bool cleaned;	 /* it is the deletions of retention that remain to be evaluated */
	bool has_waited; /* a round, for the news of services */
} Sync;

static struct
{
	int evaluators; /* that were asked for */
	Sync sync;
	uint64 served;	 /* the last ticket that waits for nothing but lanes and services */
	uint64 reported; /* and the last that is done */
	TimestampTz next_trim;
	XLogRecPtr start_lsn; /* 0 once all that was waiting at the start has passed */
	bool has_replanned;
	bool had_backlog; /* after the last round */
} coordinator;

/* After anything but an orderly end there is work left. */
static void
sign_off(int code, Datum arg)
{
	DatabaseEntry *entry = own_entry;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry->coordinator = 0;
	entry->latch = NULL;
	entry->first_errand = 0;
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
		own_entry = entry;
	}
	LWLockRelease(registry->lock);
	if (!own_entry)
		proc_exit(0);
	on_shmem_exit(sign_off, (Datum) 0);
}

/* With the lock held. */
static bool
is_asked_to_sync(void)
{
	return own_entry->sync_asked > Max(own_entry->sync_done, coordinator.served);
}

/* Whatever wakes us after this is not missed; it comes before the round's snapshot. */
static void
take_requests(void)
{
	DatabaseEntry *entry = own_entry;
	uint64 ticket;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry->wanted = false;
	entry->has_new_changes = entry->has_new_queries = false;
	if (entry->first_expiry != 0)
		coordinator.next_trim = Min(coordinator.next_trim, entry->first_expiry);
	entry->first_expiry = 0;
	if (services_want_sync())
		entry->sync_asked = ++registry->tickets;
	ticket = is_asked_to_sync() ? entry->sync_asked : 0;
	if (entry->rebalance_asked > entry->rebalance_done)
		adapt_ask(entry->rebalance_asked);
	LWLockRelease(registry->lock);
	if (ticket == 0 || coordinator.sync.ticket != 0)
		return;
	coordinator.sync = (Sync){ticket, GetXLogInsertRecPtr(), GetCurrentTimestamp()};
	services_sync_begun();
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
		must_wait = round_is_other_version();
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
		turns_offer(own_entry, DT_NOEND);
	}
}

/* Returns how many queries had results. */
static int64
finish_round(Dispatch *dispatch, bool is_progress)
{
	MergeOutcome outcome = dispatch_end(dispatch);

	coordinator.next_trim = Min(coordinator.next_trim, outcome.first_expiry);
	round_commit(&outcome, is_progress);
	lanes_publish();
	return outcome.queries;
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
	int64 queries;
	Dispatch dispatch;

	round_begin_transaction("delivering");
	check_clock();
	intake_discover();
	dispatch_begin(&dispatch);
	migration_begin_round(&dispatch);
	relief_begin_round(&dispatch);
	services_open(&dispatch);
	intake_dispatch(&dispatch);
	dispatch_exchange(&dispatch, intake_first() ? dispatch_wall : now,
					  coordinator.sync.ticket != 0 || adapt_is_asked());
	queries = finish_round(&dispatch, true);
	intake_note_results(pool_result_bytes() - result_bytes, queries);

	/* The rounds of a backlog are the largest, and the next one may be long in coming. */
	if (coordinator.had_backlog && !intake_first())
		worker_give_back_memory();
	coordinator.had_backlog = intake_first() != NULL;
}

/* Without a stream there can be no query, so no worker slots are taken until there is one. */
static int
evaluators_wanted(void)
{
	return tracker_count() > 0 || coordinator.evaluators > 0 ? tornado_evaluators : 0;
}

/* Given the time of the first change that waits. */
static TimestampTz
first_wall(TimestampTz first)
{
	TimestampTz reached = clock_load(WALL_CLOCK, NULL);

	if (!clock_was_set_back(reached))
		return Max(reached, first);
	clock_store(WALL_CLOCK, first);
	return first;
}

static void
start_engine(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Dispatch dispatch;

	intake_start(setback_is_retry());
	coordinator.next_trim = DT_NOBEGIN;
	coordinator.start_lsn = GetXLogInsertRecPtr();
	round_begin_transaction("starting");
	(void) tracker_load();
	coordinator.evaluators = evaluators_wanted();
	partitions_load(
		pool_start(tracker_count() > 0 ? turns_share(own_entry, coordinator.evaluators) : 0));
	lanes_load();
	intake_discover();
	dispatch_begin(&dispatch);
	startup_brief(&dispatch, first_wall(intake_first() ? intake_first()->at : now));
	(void) finish_round(&dispatch, false);
	turns_begin(now);
}

/* By then the queries of a shape that ended a worker have failed; new ones get their chance. */
static void
forgive_shapes(void)
{
	if (coordinator.start_lsn == 0 ||
		(intake_first() && intake_first()->position.lsn <= coordinator.start_lsn))
		return;
	round_forgive();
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

	if (coordinator.has_replanned || intake_first() || services_have_news() || lane_members)
		return;
	round_begin_transaction("planning queries anew");
	has_changed = replan_shapes();
	round_commit_transaction(false);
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
	round_begin_transaction("deleting what is no longer kept");
	if (coordinator.next_trim <= now)
		coordinator.next_trim = feed_trim(coordinator.next_trim, now);
	if (tracked)
		tracker_retain(tracked, now);
	round_commit_transaction(false);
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

/*
 * Move a sync() on if a round has brought it far enough.  After a relief that takes one more, in
 * which the new evaluator's answers are compared with what has been announced.
 */
static void
serve_sync(void)
{
	Sync *sync = &coordinator.sync;
	bool cleaned = false;

	if (sync->ticket == 0 || relief_is_due() ||
		(intake_first() && (intake_first()->position.lsn <= sync->lsn || dispatch_wall < sync->at)))
		return;
	if (!sync->has_waited && services_have_news())
	{
		sync->has_waited = true;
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
	lanes_ask_to_sync(sync->ticket);
	services_sync_served(sync->ticket);
	sync->ticket = 0;
}

static void
report_sync(void)
{
	uint64 ticket = Min(coordinator.served, services_synced());

	if (ticket <= coordinator.reported)
		return;
	coordinator.reported = ticket;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	own_entry->sync_done = coordinator.reported;
	LWLockRelease(registry->lock);
	ConditionVariableBroadcast(&own_entry->delivered);
}

static bool
is_wanted(void)
{
	bool wanted;

	LWLockAcquire(registry->lock, LW_SHARED);
	wanted = own_entry->wanted || is_asked_to_sync();
	LWLockRelease(registry->lock);
	return wanted || services_want_sync();
}

static TimestampTz
round_due(void)
{
	return Min(Min(pool_due(), dispatch_due()), services_due());
}

/* When there is something to do without any write. */
static TimestampTz
next_due(void)
{
	return Min(round_due(), coordinator.next_trim);
}

/* Sleep until there is work, or for a while; false if nothing came. */
static bool
await_work(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz began = now;
	TimestampTz until = Min(TimestampTzPlusMilliseconds(now, POLL_MS), round_due());

	while (!is_wanted() && !migration_is_due() && !relief_is_due())
	{
		if (now >= until || now < began || lanes_due() <= now)
			return false;
		worker_sleep(TimestampDifferenceMilliseconds(now, Min(until, lanes_due())));
		worker_check_signals();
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
	bool is_busy = true;

	take_requests();
	start_engine();
	for (;;)
	{
		TimestampTz start = GetCurrentTimestamp();

		worker_check_signals();
		lanes_tend(!is_busy && !is_wanted());
		migration_await();
		take_requests();
		run_round();
		own_entry->healthy = true;
		if (evaluators_wanted() != coordinator.evaluators)
			registry_start_over("another number of evaluators is wanted");
		forgive_shapes();
		replan();
		services_tend();
		tracker_tend();
		adapt(own_entry, coordinator.sync.ticket != 0);
		serve_sync();
		report_sync();
		is_busy = keep_up(start) || intake_first() || services_have_news();
		pgstat_report_stat(false);
		if (!is_busy)
			let_writes_gather(start);
		if (!is_busy && !await_work() && tracker_count() == 0 &&
			coordinator.next_trim == DT_NOEND && !services_are_in_use() && !lane_members)
			proc_exit(0);
		turns_offer(own_entry, is_busy || lane_members || is_wanted() ? DT_NOBEGIN : next_due());
	}
}

void
tornado_coordinator_main(Datum database)
{
	sign_on(DatumGetObjectId(database));
	worker_connect(DatumGetObjectId(database));
	await_version();
	if (own_entry->is_lent)
	{
		own_entry->is_lent = false;
		own_entry->healthy = own_entry->wanted = true;
		lane_worker_run(own_entry->borrower, true);
	}
	setback_run(&own_entry->setbacks, coordinate);
}
