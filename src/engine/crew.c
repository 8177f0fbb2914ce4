/*
 * crew.c
 *	  The workers of the lanes, as the coordinator keeps them running.
 *
 * Where worker slots are short, lanes take turns: while one lacks a slot the others exit after a
 * while, and the one that has waited longest is started first.  If there is no slot for any, the
 * coordinator exits, and its successor runs one lane for a turn before it too exits.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "engine/blockade.h"
#include "engine/crew.h"
#include "engine/round.h"
#include "engine/turns.h"
#include "engine/worker.h"

/* A worker that keeps ending before it has got any further is started less and less often. */
#define FIRST_DELAY_MS 10
#define MAX_DELAY_MS 5000

/* A slot that was given up is free only a moment later. */
#define SLOT_PATIENCE_MS 300

/* The coordinator cannot tell when the timers of a lane without a worker are due. */
#define LONGEST_NEGLECT_MS 10000

#define BLOCKADE_PATIENCE_MS 1000

typedef struct Hand
{
	int64 lane;
	BackgroundWorkerHandle *worker; /* NULL if it has none */
	TimestampTz since;				/* it was started, or has been without a worker */
	XLogRecPtr cursor;				/* at that start */
	bool was_too_late;				/* likewise */
	int delay;
	int blockades; /* for which it was ended, since it last got further */

	/* as of crew_tend() */
	const LaneProgress *progress;
	bool has_work;
} Hand;

static List *hands;

/* Unless 0, since when no lane has had a worker, for want of a slot. */
static TimestampTz stranded_since;

bool
lane_is_too_late(XLogRecPtr cursor, XLogRecPtr end)
{
	return tornado_max_backlog > 0 && end > cursor &&
		   end - cursor > (uint64) tornado_max_backlog * 1024 * 1024;
}

static void
stop(const Hand *hand)
{
	if (hand->worker)
		TerminateBackgroundWorker(hand->worker);
}

void
crew_stop(int64 lane)
{
	ListCell *cell;

	foreach(cell, hands)
		if (((Hand *) lfirst(cell))->lane == lane)
			stop(lfirst(cell));
}

void
crew_stop_all(void)
{
	ListCell *cell;

	foreach(cell, hands)
		stop(lfirst(cell));
}

static void
stop_at_exit(int code, Datum arg)
{
	crew_stop_all();
}

static bool
has_exited(const Hand *hand)
{
	pid_t pid;

	return hand->worker && GetBackgroundWorkerPid(hand->worker, &pid) == BGWH_STOPPED;
}

bool
crew_has_lost(void)
{
	ListCell *cell;

	foreach(cell, hands)
		if (has_exited(lfirst(cell)))
			return true;
	return false;
}

static Hand *
hand_of(int64 lane, TimestampTz now)
{
	static bool is_hooked;
	ListCell *cell;

	foreach(cell, hands)
		if (((Hand *) lfirst(cell))->lane == lane)
			return lfirst(cell);
	if (!is_hooked)
		before_shmem_exit(stop_at_exit, (Datum) 0);
	is_hooked = true;
	hands = lappend(hands, palloc(sizeof(Hand)));
	*(Hand *) llast(hands) = (Hand){lane, .since = now};
	return llast(hands);
}

/* A new worker fails the queries of a lane that is too late; see lane_worker.c. */
static void
supervise(Hand *hand, XLogRecPtr end, TimestampTz now)
{
	pid_t pid;

	if (hand->progress->cursor != hand->cursor)
		hand->delay = hand->blockades = 0;
	if (has_exited(hand))
	{
		pfree(hand->worker);
		hand->worker = NULL;
		hand->since = now;
		if (hand->progress->cursor == hand->cursor && !own_entry->lanes_lack_slot)
			hand->delay = Min(Max(2 * hand->delay, FIRST_DELAY_MS), MAX_DELAY_MS);
		return;
	}
	hand->was_too_late &= lane_is_too_late(hand->progress->cursor, end);
	if (!hand->was_too_late && lane_is_too_late(hand->progress->cursor, end))
		stop(hand);
	else if (GetBackgroundWorkerPid(hand->worker, &pid) == BGWH_STARTED &&
			 blockade_is_caused_by(pid, BLOCKADE_PATIENCE_MS * (1 + hand->blockades)))
	{
		hand->blockades++;
		stop(hand);
	}
}

static bool
start(Hand *hand, XLogRecPtr end, TimestampTz now)
{
	BackgroundWorker worker;

	worker_describe(&worker, "lane", ObjectIdGetDatum(MyDatabaseId));
	memcpy(worker.bgw_extra, &hand->lane, sizeof(hand->lane));
	if (!RegisterDynamicBackgroundWorker(&worker, &hand->worker))
		return false;
	hand->since = now;
	hand->cursor = hand->progress->cursor;
	hand->was_too_late = lane_is_too_late(hand->cursor, end);
	return true;
}

static int
compare_waits(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((const Hand *) lfirst(a))->since,
								  ((const Hand *) lfirst(b))->since);
}

static void
note_shortage(bool is_short, bool any_runs, TimestampTz now)
{
	static bool has_complained;

	own_entry->lanes_lack_slot = is_short;
	if (!is_short || any_runs)
		stranded_since = 0;
	else if (stranded_since == 0)
		stranded_since = now;
	if (is_short && !has_complained)
		ereport(LOG, errmsg("tornado has no worker slot for queries that have fallen behind"),
				errdetail("They take turns with others."),
				errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	has_complained |= is_short;
}

void
crew_tend(List *lanes, XLogRecPtr end, uint64 ticket)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	TimestampTz now = GetCurrentTimestamp();
	bool is_short = false;
	bool any_runs = false;
	ListCell *cell;

	foreach(cell, hands)
		((Hand *) lfirst(cell))->progress = NULL;
	foreach(cell, lanes)
		hand_of(((const LaneProgress *) lfirst(cell))->lane, now)->progress = lfirst(cell);
	list_sort(hands, compare_waits);
	foreach(cell, hands)
	{
		Hand *hand = lfirst(cell);

		if (!hand->progress)
		{
			if (hand->worker)
				pfree(hand->worker);
			pfree(hand);
			hands = foreach_delete_current(hands, cell);
			continue;
		}
		hand->has_work = hand->progress->cursor < end || hand->progress->synced < ticket ||
						 TimestampDifferenceExceeds(hand->progress->wall, now, LONGEST_NEGLECT_MS);
		if (hand->worker)
			supervise(hand, end, now);
	}
	list_sort(hands, compare_waits);
	foreach(cell, hands)
	{
		Hand *hand = lfirst(cell);

		if (!hand->worker &&
			(now < hand->since || TimestampDifferenceExceeds(hand->since, now, hand->delay)))
			is_short |= !start(hand, end, now) && hand->has_work;
		any_runs |= hand->worker != NULL;
	}
	note_shortage(is_short, any_runs, now);
	MemoryContextSwitchTo(caller);
}

/* The lanes go round by their ids, since a coordinator remembers nothing of the last one's. */
static int64
next_borrower(void)
{
	int64 first = PG_INT64_MAX;
	int64 next = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, hands)
	{
		const Hand *hand = lfirst(cell);

		if (hand->has_work)
			first = Min(first, hand->lane);
		if (hand->has_work && hand->lane > own_entry->borrower)
			next = Min(next, hand->lane);
	}
	return next == PG_INT64_MAX ? first : next;
}

void
crew_lend_slot(bool is_idle)
{
	if (stranded_since == 0 ||
		!TimestampDifferenceExceeds(stranded_since, GetCurrentTimestamp(), SLOT_PATIENCE_MS) ||
		!turns_is_over(stranded_since, is_idle))
		return;
	own_entry->borrower = next_borrower();
	own_entry->is_lent = true;
	registry_wake(MyDatabaseId);
	proc_exit(0);
}
