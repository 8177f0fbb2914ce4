/*
 * lane_worker.c
 *	  The worker that takes the shapes of one lane through the backlog.
 *
 * It runs the coordinator's rounds, with itself as the only evaluator and with no service but
 * fusion, if it has that.  Its cursor and its clocks commit with its results.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "engine/crew.h"
#include "engine/lane_worker.h"
#include "engine/pool.h"
#include "engine/round.h"
#include "engine/services.h"
#include "engine/setback.h"
#include "engine/startup.h"
#include "engine/tracker.h"
#include "engine/turns.h"
#include "engine/worker.h"
#include "stream/clock.h"

/* A round takes as many bytes of records as it can evaluate in about this time, up to a limit. */
#define ROUND_MS 250
#define MAX_ROUND_SIZE ((Size) 2 * 1024 * 1024)

#define POLL_MS 1000

static struct
{
	bool has_borrowed_slot;
	LaneProgress progress; /* as it last committed; without its clocks */
	Reached goal;		   /* of a sync(), unless the ticket is 0 */
	bool has_waited;	   /* a round beyond that, for the news of services */
	XLogRecPtr start_end;  /* of the backlog; 0 once that has been passed */
	Size room;
} lane;

static Reached
coordinator_reached(void)
{
	Reached reached;

	LWLockAcquire(registry->lock, LW_SHARED);
	reached = own_entry->reached;
	LWLockRelease(registry->lock);
	return reached;
}

/* The coordinator may have taken the lane back, or have given it to another worker. */
static LaneProgress *
begin_round(const char *activity)
{
	LaneProgress *stored;

	round_begin_transaction(activity);
	stored = lane_read(own_lane, NULL);
	if (!stored || (lane.progress.lane != 0 && stored->cursor != lane.progress.cursor))
		proc_exit(0);
	lane_members_load(GetActiveSnapshot());
	backlog_cursor = stored->cursor;
	return stored;
}

static void
finish_round(Dispatch *dispatch, bool is_progress)
{
	MergeOutcome outcome = dispatch_end(dispatch);

	if (pool_shapes() == NO_SHAPE)
		lane.progress.rejoin_at = DT_NOBEGIN;
	lane.progress.wall = dispatch_wall;
	lane.progress.clocks = tracker_clocks();
	lane_write(&lane.progress);
	lane.progress.clocks = NIL;
	round_commit(&outcome, is_progress);
}

/* Those that a new lane begins with are the first records at its cursor. */
static void
set_first_clocks(void)
{
	InboxReader reader;
	bool is_clock = true;

	backlog_open(&reader, GetActiveSnapshot(), backlog_cursor);
	while (is_clock && inbox_next_part(&reader))
	{
		const Record *record;

		while (is_clock && (record = inbox_next_record(&reader)))
			if ((is_clock = record->kind == RECORD_CLOCK_RESET))
				tracker_set_clock(
					&(EventClock){record->relation, ((const ValueRecord *) record)->value});
	}
	inbox_close(&reader);
}

static void
start(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Dispatch dispatch;
	ListCell *cell;

	lane.progress = *begin_round("starting a lane");
	lane.start_end = Max(backlog_end(), lane.progress.cursor);
	lane.room = 1;
	if (lane_is_too_late(lane.progress.cursor, lane.start_end))
		setback_condemn_all("the query has fallen behind by more than tornado.max_backlog");
	(void) tracker_load();
	if (!lane.progress.clocks)
		set_first_clocks();
	foreach(cell, lane.progress.clocks)
		tracker_set_clock(lfirst(cell));
	(void) pool_start(0);
	dispatch_begin(&dispatch);
	startup_brief(&dispatch, clock_was_set_back(lane.progress.wall) ? now : lane.progress.wall);
	finish_round(&dispatch, false);
	turns_begin(now);
}

/*
 * Dispatch the batch at hand from the cursor on, until there is no room.  Layouts that lie before
 * the cursor are still needed.  Returns the number of other records.
 */
static int
dispatch_batch(Dispatch *dispatch, InboxReader *reader, XLogRecPtr limit)
{
	bool has_begun = false;
	const Record *record;
	int count = 0;

	dispatch_part(dispatch, &(Pending){dispatch->position, dispatch_wall});
	while (lane.progress.cursor < limit && (record = inbox_next_record(reader)))
	{
		bool is_new = backlog_reached(reader) > lane.progress.cursor;

		if (is_new && !has_begun)
			dispatch_part(dispatch, &reader->part);
		has_begun |= is_new;
		if (is_new || record->kind == RECORD_LAYOUT)
			dispatch_record(dispatch, record);
		if (is_new && record->kind != RECORD_LAYOUT)
		{
			lane.progress.cursor = backlog_reached(reader);
			count++;
		}
	}
	return count;
}

/* Returns the number of records. */
static int
dispatch_backlog(Dispatch *dispatch)
{
	XLogRecPtr limit = lane.progress.cursor + lane.room;
	InboxReader reader;
	int count = 0;

	backlog_open(&reader, GetActiveSnapshot(), lane.progress.cursor);
	while (lane.progress.cursor < limit && !services_cut_round_short() && inbox_next_part(&reader))
		count += dispatch_batch(dispatch, &reader, limit);
	inbox_close(&reader);
	return count;
}

/* Size the next round by this one; and stay away from the others while a record is slow. */
static void
note_pace(Size size, int count, TimestampTz began)
{
	TimestampTz now = GetCurrentTimestamp();
	double elapsed = (double) Max(now - began, 1) / 1000;

	if (count == 0)
		return;
	lane.room = (Size) Max(Min((double) size * ROUND_MS / elapsed,
							   (double) Min(8 * Max(lane.room, size), MAX_ROUND_SIZE)),
						   1);
	if (elapsed > ROUND_MS && elapsed / count > 1)
		lane.progress.rejoin_at =
			Max(lane.progress.rejoin_at, TimestampTzPlusMilliseconds(now, SLOW_ABSENCE_MS));
}

/*
 * The wall clock goes only as far as the coordinator's had when the backlog ended here, since
 * changes that are still in the inbox come before any later time.
 */
static void
run_round(void)
{
	Reached reached = coordinator_reached();
	XLogRecPtr from = lane.progress.cursor;
	TimestampTz began;
	Dispatch dispatch;
	int count;

	if (lane.goal.ticket == 0 && reached.ticket > lane.progress.synced)
		lane.goal = reached;
	(void) begin_round("delivering for a lane");
	began = GetCurrentTimestamp();
	dispatch_begin(&dispatch);
	services_open(&dispatch);
	count = dispatch_backlog(&dispatch);
	dispatch.must_finish = count <= 1;
	dispatch_exchange(&dispatch,
					  lane.progress.cursor >= reached.backlog ? reached.wall : dispatch_wall,
					  lane.goal.ticket != 0);
	note_pace(lane.progress.cursor - from, count, began);
	if (lane.goal.ticket != 0 && lane.progress.cursor >= lane.goal.backlog &&
		dispatch_wall >= lane.goal.wall && (!services_have_news() || lane.has_waited))
	{
		lane.progress.synced = lane.goal.ticket;
		lane.goal.ticket = 0;
	}
	lane.has_waited = lane.goal.ticket != 0 && lane.progress.cursor >= lane.goal.backlog;
	finish_round(&dispatch, true);
	if (lane.start_end != 0 && lane.progress.cursor >= lane.start_end)
	{
		round_forgive();
		lane.start_end = 0;
	}
}

static TimestampTz
next_due(void)
{
	return Min(pool_due(), dispatch_due());
}

static bool
has_work(void)
{
	Reached reached = coordinator_reached();

	return reached.backlog > lane.progress.cursor || reached.ticket > lane.progress.synced ||
		   next_due() <= reached.wall || services_have_news();
}

static void
tell_coordinator(void)
{
	own_entry->lanes_have_news = true;
	registry_wake(MyDatabaseId);
}

static void
offer_slot(TimestampTz since, bool is_idle)
{
	if (lane.has_borrowed_slot ? is_idle || turns_is_over(since, false)
							   : own_entry->lanes_lack_slot && turns_is_over(since, is_idle))
	{
		tell_coordinator();
		proc_exit(0);
	}
}

static void
await_work(TimestampTz since)
{
	ConditionVariablePrepareToSleep(&own_entry->logged);
	while (!has_work())
	{
		TimestampTz now = GetCurrentTimestamp();
		long timeout = TimestampDifferenceMilliseconds(
			now, Min(next_due(), TimestampTzPlusMilliseconds(now, POLL_MS)));

		offer_slot(since, true);
		if (next_due() <= now)
			registry_wake(MyDatabaseId);
		(void) ConditionVariableTimedSleep(&own_entry->logged, timeout > 0 ? timeout : POLL_MS,
										   PG_WAIT_EXTENSION);
		worker_check_signals();
	}
	ConditionVariableCancelSleep();
}

static void
serve_lane(void)
{
	TimestampTz since;

	start();
	since = GetCurrentTimestamp();
	for (;;)
	{
		uint64 synced = lane.progress.synced;

		worker_check_signals();
		run_round();
		pgstat_report_stat(false);
		if (lane.progress.synced != synced)
			ConditionVariableBroadcast(&own_entry->delivered);
		if (lane.progress.synced != synced ||
			(!has_work() && lane.progress.rejoin_at <= GetCurrentTimestamp()))
			tell_coordinator();
		offer_slot(since, false);
		await_work(since);
	}
}

void
lane_worker_run(int64 id, bool has_borrowed_slot)
{
	own_lane = id;
	lane.has_borrowed_slot = has_borrowed_slot;
	setback_run(&own_entry->lane_setbacks, serve_lane);
}

void
tornado_lane_main(Datum database)
{
	int64 id;

	memcpy(&id, MyBgworkerEntry->bgw_extra, sizeof(id));
	LWLockAcquire(registry->lock, LW_SHARED);
	own_entry = registry_find(DatumGetObjectId(database), false);
	LWLockRelease(registry->lock);
	if (!own_entry)
		proc_exit(0);
	worker_connect(DatumGetObjectId(database));
	lane_worker_run(id, false);
}
