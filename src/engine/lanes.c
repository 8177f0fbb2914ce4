/*
 * lanes.c
 *	  The coordinator's side of lanes: opens them, feeds them and takes them back.
 *
 * A shape that yields in a round has taken no part in it: its results are dropped, and its lane
 * begins where the round began.  So the lane, its members and its backlog commit with that round.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "cluster/hub.h"
#include "engine/crew.h"
#include "engine/fusing.h"
#include "engine/intake.h"
#include "engine/lanes.h"
#include "engine/leftovers.h"
#include "engine/pool.h"
#include "engine/round.h"
#include "engine/startup.h"
#include "engine/tracker.h"
#include "event/events.h"
#include "feed/announced.h"
#include "stream/clock.h"

/*
 * A shape that yields again soon after it is back stays away twice as long each time, up to this.
 */
#define FIRST_ABSENCE_MS 500
#define LONGEST_ABSENCE_MS (60 * 60 * 1000)
#define PROBATION_MS (60 * 1000)

/* How often the lanes' progress is read, unless one of them has news. */
#define LOOK_MS 200

/* Of a shape that has yielded lately. */
typedef struct History
{
	int64 shape;
	int absence; /* milliseconds, for the next time */
	TimestampTz back_at;
} History;

typedef struct Move
{
	QueryRef from;
	QueryRef to;
} Move;

static struct
{
	XLogRecPtr end; /* of the backlog */
	XLogRecPtr trimmed;
	List *followed; /* the relations that lanes need */
	HTAB *histories;
	uint64 asked; /* tickets of sync() */
	uint64 synced;
	TimestampTz next_look;

	/* of the round, in its transaction's context */
	List *opened; /* LaneProgresses */
	List *joined; /* LaneMembers */
	List *moves;
	LaneProgress *shared[YIELD_KINDS];
} lanes;

static void
follow_shape(int64 shape)
{
	CatalogScan row;

	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(shape)))
	{
		List *relations = list_concat(catalog_regclass_list(row.values[SHAPE_FOLLOWED]),
									  catalog_regclass_list(row.values[SHAPE_STREAMS]));
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		lanes.followed = list_concat_unique_oid(lanes.followed, relations);
		MemoryContextSwitchTo(caller);
	}
	catalog_end(&row);
}

static void
load_members(void)
{
	ListCell *cell;

	lane_members_load(NULL);
	list_free(lanes.followed);
	lanes.followed = NIL;
	foreach(cell, lane_members)
		follow_shape(((const LaneMember *) lfirst(cell))->shape);
}

void
lanes_load(void)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(History)};
	ListCell *cell;

	lanes.histories = hash_create("tornado yields", 8, &control, HASH_ELEM | HASH_BLOBS);
	lanes.end = Max(backlog_end(), 1);
	lanes.trimmed = 1;
	lanes.next_look = DT_NOBEGIN;
	foreach(cell, lanes_read(NULL))
		lanes.end = Max(lanes.end, ((const LaneProgress *) lfirst(cell))->cursor);
	load_members();
}

/* When a shape that yields now may come back at the earliest. */
static TimestampTz
time_to_return(int64 shape, Yield reason)
{
	TimestampTz now = GetCurrentTimestamp();
	bool found;
	History *history = hash_search(lanes.histories, &shape, HASH_ENTER, &found);
	int absence = found ? history->absence : 0;

	if (reason == YIELD_SLOW)
		absence = Max(absence, SLOW_ABSENCE_MS);
	history->absence = Min(Max(2 * absence, FIRST_ABSENCE_MS), LONGEST_ABSENCE_MS);
	history->back_at = DT_NOEND;
	return TimestampTzPlusMilliseconds(now, absence);
}

static void
forget_histories(TimestampTz now)
{
	HASH_SEQ_STATUS scan;
	const History *history;

	hash_seq_init(&scan, lanes.histories);
	while ((history = hash_seq_search(&scan)))
		if (history->back_at < TimestampTzPlusMilliseconds(now, -PROBATION_MS))
			(void) hash_search(lanes.histories, &history->shape, HASH_REMOVE, NULL);
}

static void
join(LaneMember member)
{
	lanes.joined = lappend(lanes.joined, unconstify(LaneMember *, lane_member_add(member)));
}

static const char *
describe_yield(Yield reason)
{
	if (reason == YIELD_LOCKED)
		return "waits for a lock";
	return reason == YIELD_SLOW ? "holds up the others" : "has to be loaded anew";
}

static LaneProgress *
open_lane(TimestampTz rejoin_at)
{
	LaneProgress *lane = palloc(sizeof(LaneProgress));

	*lane =
		(LaneProgress){catalog_next_id(), lanes.end, .synced = lanes.asked, .rejoin_at = rejoin_at};
	lanes.opened = lappend(lanes.opened, lane);
	return lane;
}

static void
move_shape(int64 lane, int64 shape)
{
	join((LaneMember){lane, shape});
	dispatch_drop_shape(shape);
	events_drop_shape(shape);
}

/*
 * Shapes that are locked out or outdated in one round most likely are by one command, and share a
 * lane.  A hub must run all of its queries itself, since its nodes go on sending their results.
 */
void
lanes_note_yield(int64 shape, Yield reason)
{
	MemoryContext caller;
	LaneProgress *lane = reason == YIELD_SLOW ? NULL : lanes.shared[reason];
	TimestampTz rejoin_at;

	if (own_lane != MAIN_LANE || hub_nodes)
		registry_start_over(psprintf("shape_" INT64_FORMAT " %s", shape, describe_yield(reason)));
	if (lane_of_shape(shape) != MAIN_LANE)
		return;
	ereport(LOG, errmsg("tornado sets aside shape_" INT64_FORMAT ", which %s", shape,
						describe_yield(reason)));
	caller = MemoryContextSwitchTo(TopTransactionContext);
	forget_histories(GetCurrentTimestamp());
	rejoin_at = time_to_return(shape, reason);
	if (!lane)
		lane = lanes.shared[reason] = open_lane(rejoin_at);
	lane->rejoin_at = Max(lane->rejoin_at, rejoin_at);
	move_shape(lane->lane, shape);
	MemoryContextSwitchTo(caller);
}

void
lanes_open_for_fusions(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	forget_histories(GetCurrentTimestamp());
	join((LaneMember){open_lane(time_to_return(FUSIONS, YIELD_OUTDATED))->lane, FUSIONS});
	MemoryContextSwitchTo(caller);
}

void
lanes_join_fusions(int64 shape)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	move_shape(lane_of_shape(FUSIONS), shape);
	MemoryContextSwitchTo(caller);
}

void
lanes_note_move(const QueryRef *from, const QueryRef *to)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Move *move = palloc(sizeof(Move));

	*move = (Move){*from, *to};
	move->to.name = DatumGetTextPCopy(PointerGetDatum(to->name));
	move->to.channel = DatumGetTextPCopy(PointerGetDatum(to->channel));
	lanes.moves = lappend(lanes.moves, move);
	MemoryContextSwitchTo(caller);
}

/* A query that has left a shape of a lane stays in the lane.  It cannot if it needs fusion's. */
static void
keep_moved_queries(Dispatch *dispatch)
{
	ListCell *cell;

	foreach(cell, lanes.moves)
	{
		const Move *move = lfirst(cell);
		int64 lane = lane_of_query(&move->from);

		if (lane == MAIN_LANE || lane == lane_of_shape(move->to.shape))
			continue;
		if (lane_of_shape(FUSIONS) != MAIN_LANE &&
			lane_of_shape(FUSIONS) == lane_of_shape(move->to.shape))
			dispatch_cancel(
				dispatch, &move->to, lane,
				"the query was behind, and was replaced by one that reads a fused view which is behind too");
		join((LaneMember){lane, move->to.shape, move->to.id, move->to.version});
		dispatch_drop_query(&move->to);
	}
}

/* Members that are new begin with the clocks as the round found them. */
static void
write_clocks(InboxWriter *writer, TimestampTz wall)
{
	ListCell *cell;

	backlog_write_origin(writer, NO_ORIGIN, wall);
	foreach(cell, tracker_all())
	{
		const Tracked *tracked = lfirst(cell);
		ValueRecord clock = {{sizeof(ValueRecord), 0, RECORD_CLOCK_RESET, tracked->relation}};

		if (!tracked->stream.event_clock)
			continue;
		clock.value = clock_load(tracked->relation, NULL);
		inbox_write(writer, &clock.header);
	}
	inbox_write(writer, &(Record){sizeof(Record), 0, RECORD_LOAD, QUERY_RELATION});
}

void
lanes_settle(Dispatch *dispatch)
{
	InboxWriter writer;
	ListCell *cell;

	if (lane_members)
	{
		keep_moved_queries(dispatch);
		foreach(cell, lanes.opened)
		{
			((LaneProgress *) lfirst(cell))->wall = dispatch->first_wall;
			lane_write(lfirst(cell));
			lanes.next_look = DT_NOBEGIN;
		}
		foreach(cell, lanes.joined)
		{
			lane_member_store(lfirst(cell));
			follow_shape(((const LaneMember *) lfirst(cell))->shape);
		}
		backlog_write_begin(&writer, lanes.end);
		if (lanes.joined)
			write_clocks(&writer, dispatch->first_wall);
		recording_write(&dispatch->recording, list_concat(fusing_streams(), lanes.followed),
						&writer);
		lanes.end = backlog_write_end(&writer);
	}
	lanes.opened = lanes.joined = lanes.moves = NIL;
	memset(lanes.shared, 0, sizeof(lanes.shared));
}

void
lanes_publish(void)
{
	if (!lane_members)
		return;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	own_entry->reached.backlog = lanes.end;
	own_entry->reached.wall = dispatch_wall;
	LWLockRelease(registry->lock);
	ConditionVariableBroadcast(&own_entry->logged);
}

void
lanes_ask_to_sync(uint64 ticket)
{
	lanes.asked = ticket;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	own_entry->reached.ticket = ticket;
	LWLockRelease(registry->lock);
	lanes_publish();
}

uint64
lanes_synced(void)
{
	return lane_members ? lanes.synced : PG_UINT64_MAX;
}

/* Would one of its queries go to another lane, which may be further behind? */
static bool
is_entangled(List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		const LaneMember *member = lfirst(cell);

		if (lane_of_shape(member->shape) != member->lane &&
			lane_of_shape(member->shape) != MAIN_LANE)
			return true;
	}
	return false;
}

static bool
has_caught_up(const LaneProgress *lane, TimestampTz now)
{
	return lane && lane->cursor == lanes.end &&
		   (lane->rejoin_at <= now ||
			lane->rejoin_at > TimestampTzPlusMilliseconds(now, 2 * LONGEST_ABSENCE_MS));
}

/* Make the transaction at hand a round in which the evaluators load the lane's queries. */
static bool
take_back(int64 lane, TimestampTz now)
{
	List *members = lane_members_of(lane);
	Dispatch dispatch;
	MergeOutcome outcome;
	ListCell *cell;

	if (is_entangled(members) || !lane_try_lock(lane) || !has_caught_up(lane_read(lane, NULL), now))
		return false;
	crew_stop(lane);
	foreach(cell, members)
	{
		History *history =
			hash_search(lanes.histories, &((LaneMember *) lfirst(cell))->shape, HASH_FIND, NULL);

		if (history)
			history->back_at = now;
	}
	lane_delete(lane);
	load_members();
	announced_drop_cache();
	leftovers_retry();

	/* The lane's last round may have committed since the transaction began. */
	PopActiveSnapshot();
	PushActiveSnapshot(GetTransactionSnapshot());
	intake_discover();
	dispatch_begin(&dispatch);
	startup_introduce(&dispatch, members);
	outcome = dispatch_end(&dispatch);
	round_commit(&outcome, false);
	lanes_publish();
	return true;
}

/* Returns whether it has taken a lane back, after which there is more to look at. */
static bool
look(TimestampTz now, bool is_idle)
{
	XLogRecPtr slowest = lanes.end;
	List *all;
	ListCell *cell;

	round_begin_transaction("tending lanes");
	all = lanes_read(NULL);
	lanes.synced = PG_UINT64_MAX;
	foreach(cell, all)
	{
		const LaneProgress *lane = lfirst(cell);

		if (has_caught_up(lane, now) && take_back(lane->lane, now))
			return true;
		slowest = Min(slowest, lane->cursor);
		lanes.synced = Min(lanes.synced, lane->synced);
	}
	if (slowest > lanes.trimmed)
		backlog_trim(lanes.trimmed, slowest);
	lanes.trimmed = slowest;
	crew_tend(all, lanes.end, lanes.asked);
	round_commit_transaction(false);
	crew_lend_slot(is_idle);
	return false;
}

void
lanes_tend(bool is_idle)
{
	TimestampTz now = GetCurrentTimestamp();

	if (lanes.next_look > now && !own_entry->lanes_have_news && !crew_has_lost())
		return;
	own_entry->lanes_have_news = false;
	while (look(now, is_idle))
		CHECK_FOR_INTERRUPTS();
	lanes.next_look = lane_members ? TimestampTzPlusMilliseconds(now, LOOK_MS) : DT_NOEND;
}

TimestampTz
lanes_due(void)
{
	return own_entry->lanes_have_news || crew_has_lost() ? DT_NOBEGIN : lanes.next_look;
}
