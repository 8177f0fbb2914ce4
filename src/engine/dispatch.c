/*
 * dispatch.c
 *	  Numbers the changes of a round, and sends each where it is needed.
 *
 * The coordinator runs none of a user's expressions and holds nothing for a query, except for when
 * one with a time to live expires.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "cluster/hub.h"
#include "cluster/runs.h"
#include "engine/crew.h"
#include "engine/dispatch.h"
#include "engine/expiry.h"
#include "engine/fusing.h"
#include "engine/lanes.h"
#include "engine/leftovers.h"
#include "engine/pool.h"
#include "engine/relief.h"
#include "engine/services.h"
#include "engine/setback.h"
#include "engine/tracker.h"
#include "event/events.h"
#include "feed/status.h"
#include "operator/join/queries.h"
#include "stream/clock.h"

TimestampTz dispatch_wall = DT_NOBEGIN;

/*
 * QueryRefs of what the evaluators still run, or some of them, though it has failed or has gone to
 * a lane.  One without an id stands for its shape.
 */
static List *dropped;

TimestampTz
dispatch_due(void)
{
	return dropped ? DT_NOBEGIN : Min(expiry_due(), events_due());
}

void
dispatch_drop_query(const QueryRef *query)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	dropped = lappend(dropped, memcpy(palloc(sizeof(QueryRef)), query, sizeof(QueryRef)));
	MemoryContextSwitchTo(caller);
}

void
dispatch_drop_shape(int64 shape)
{
	dispatch_drop_query(&(QueryRef){.shape = shape});
}

static void dispatch_change(Dispatch *dispatch, const Record *record);

static void
send_record(Dispatch *dispatch, SlotSet slots, const void *record)
{
	pool_send(slots, record);
	dispatch->sent |= slots != 0;
}

static void
add_message(Dispatch *dispatch, const QueryRef *query, ResultKind kind, const char *message)
{
	QueryResult result = {dispatch->number,		 0,		  kind, *query, message,
						  (int) strlen(message), DT_NOEND};
	uint64 start = 0;

	result_write(dispatch->scratch, &result);
	merge_add(dispatch->merge, spool_read(dispatch->scratch, &start));
	spool_truncate(dispatch->scratch, 0);
}

static void
add_result(Dispatch *dispatch, const QueryRef *query, ResultKind kind)
{
	add_message(dispatch, query, kind, "");
}

static void
send_part(Dispatch *dispatch, Position position, TimestampTz wall)
{
	PartRecord record = {{sizeof(PartRecord), ++dispatch->number, RECORD_PART}, {position, wall}};

	dispatch_wall = record.part.at = Max(dispatch_wall, wall);
	if (dispatch->first_wall == DT_NOBEGIN)
		dispatch->first_wall = dispatch_wall;
	events_note_clock(dispatch->number, WALL_CLOCK, dispatch_wall);
	pool_send(EVERY_SLOT, &record);
}

static void
send_ended(Dispatch *dispatch, int64 query, int32 version)
{
	EndedRecord record = {{sizeof(EndedRecord), ++dispatch->number, RECORD_ENDED}, query, version};

	send_record(dispatch, EVERY_SLOT, &record);
}

static void
send_dropped(Dispatch *dispatch, const QueryRef *query)
{
	if (query->id != 0)
		send_ended(dispatch, query->id, query->version);
	else
		send_record(dispatch, EVERY_SLOT,
					&(ValueRecord){{sizeof(ValueRecord), ++dispatch->number, RECORD_DROPPED},
								   query->shape});
}

/* What ends by this time does so in a stretch of its own, at the position that was reached. */
static void
end_queries(Dispatch *dispatch, TimestampTz now)
{
	ListCell *cell;

	if (dropped)
		send_part(dispatch, dispatch->position, dispatch_wall);
	foreach(cell, dropped)
		send_dropped(dispatch, lfirst(cell));
	list_free_deep(dropped);
	dropped = NIL;
	while (expiry_due() <= Max(now, dispatch_wall))
	{
		const QueryRef *query = expiry_first();

		send_part(dispatch, dispatch->position, expiry_due());
		send_ended(dispatch, query->id, query->version);
		add_result(dispatch, query, RESULT_EXPIRED);
		run_end(query->id);
		expiry_remove(query->id);
	}
}

static void
send_layout(Dispatch *dispatch, const Record *record)
{
	MemoryContext caller = MemoryContextSwitchTo(dispatch->context);

	layout_set_add(&dispatch->layouts, (const LayoutRecord *) record);
	MemoryContextSwitchTo(caller);
	pool_send(EVERY_SLOT, record);
}

void
dispatch_derived(Dispatch *dispatch, Record *record)
{
	record->order = dispatch->number;
	if (own_lane == MAIN_LANE)
		recording_add(&dispatch->recording, NO_ORIGIN, dispatch_wall, record);
	events_note_record(dispatch->number, record, &dispatch->layouts);
	if (record->kind == RECORD_LAYOUT)
		send_layout(dispatch, record);
	else
		dispatch_change(dispatch, record);
}

void
dispatch_begin(Dispatch *dispatch)
{
	*dispatch = (Dispatch){.merge = merge_begin(&event_stage),
						   .scratch = spool_create(),
						   .first_wall = dispatch_wall,
						   .context = CurrentMemoryContext};
	services_begin(dispatch);
}

void
dispatch_interlude(Dispatch *dispatch)
{
	send_part(dispatch, dispatch->position, dispatch_wall);
	dispatch->number++;
}

void
dispatch_part(Dispatch *dispatch, const Pending *part)
{
	dispatch->position = part->position;
	end_queries(dispatch, part->at);
	send_part(dispatch, part->position, part->at);
}

void
dispatch_moved(Dispatch *dispatch)
{
	Record record = {sizeof(Record), 0, RECORD_MOVED, QUERY_RELATION};

	send_part(dispatch, dispatch->position, dispatch_wall);
	record.order = ++dispatch->number;
	send_record(dispatch, EVERY_SLOT, &record);
}

static void
send_clock(Dispatch *dispatch, const Tracked *tracked)
{
	ValueRecord record = {{sizeof(ValueRecord), dispatch->number, RECORD_CLOCK, tracked->relation},
						  tracked->seen};

	events_note_clock(dispatch->number, tracked->relation, tracked->seen);
	send_record(dispatch, EVERY_SLOT, &record);
}

void
dispatch_streams(Dispatch *dispatch)
{
	ListCell *cell;

	foreach(cell, tracker_load())
		send_clock(dispatch, lfirst(cell));
}

/* New parameters do not bring back a query that has ended. */
static bool
has_ended(const Row *row, const QueryRef *query)
{
	return (!row->nulls[QUERY_EXPIRES] &&
			DatumGetTimestampTz(row->values[QUERY_EXPIRES]) <= dispatch_wall) ||
		   status_read(query->id, NULL).ended_version >= query->version;
}

/* In place of the record, and under its number, so that the evaluators do not run the query. */
static void
withhold_query(Dispatch *dispatch, const QueryRef *query)
{
	EndedRecord record = {
		{sizeof(EndedRecord), dispatch->number, RECORD_ENDED}, query->id, query->version};

	send_record(dispatch, EVERY_SLOT, &record);
}

static void
fail_query(Dispatch *dispatch, const QueryRef *query, const char *message)
{
	add_message(dispatch, query, RESULT_FAILED, message);
	withhold_query(dispatch, query);
}

/*
 * A lane must not deliver after the end, so its worker goes first.  The next one sees the status.
 */
void
dispatch_cancel(Dispatch *dispatch, const QueryRef *query, int64 lane, const char *message)
{
	QueryRef anywhere = *query;

	if (lane != MAIN_LANE)
	{
		crew_stop(lane);
		lane_lock(lane);
	}
	anywhere.shape = ANY_LANE;
	add_message(dispatch, &anywhere, RESULT_FAILED, message);
}

static void
cancel_query(Dispatch *dispatch, const Record *record)
{
	QueryRef query = query_of_row(layout_set_read(&dispatch->layouts, record_new_image(record)));

	dispatch_cancel(dispatch, &query, lane_of_query(&query), "the query was cancelled");
	withhold_query(dispatch, &query);
}

/* In a lane, any version may have been cancelled ahead of its registration. */
static bool
was_cancelled(const QueryRef *query)
{
	return own_lane != MAIN_LANE && status_read(query->id, NULL).ended_version >= query->version;
}

static void
dispatch_query(Dispatch *dispatch, const Record *record)
{
	const Row *old_row = layout_set_read(&dispatch->layouts, record_old_image(record));
	const Row *new_row = layout_set_read(&dispatch->layouts, record_new_image(record));
	QueryRef old = old_row ? query_of_row(old_row) : (QueryRef){0};
	QueryRef new = new_row ? query_of_row(new_row) : (QueryRef){0};
	bool comes;

	if (own_lane == MAIN_LANE && new_row)
		fusing_note_shape(new.shape);
	comes = new_row && lane_serves(&new);
	if (own_lane == MAIN_LANE && old_row && old.shape != new.shape)
	{
		leftovers_note_lost(old.shape);
		if (new_row)
			lanes_note_move(&old, &new);
	}
	if (new.version != old.version)
		expiry_remove(new_row ? new.id : old.id);
	if (!comes && !(old_row && lane_serves(&old)))
		return;
	if (old.changes && !new.changes)
		add_result(dispatch, &old, RESULT_FORGET);
	if (!new_row)
		add_result(dispatch, &old, RESULT_UNREGISTERED);
	else if (new.version != old.version && !new_row->nulls[QUERY_EXPIRES])
		expiry_add(&new, DatumGetTimestampTz(new_row->values[QUERY_EXPIRES]));
	else if (new.version == old.version && has_ended(new_row, &new))
		return;
	if (events_note_query(&(QueryChange){dispatch->number, record->kind, old_row, new_row,
										 new_row ? &new : &old}))
		run_end(new.id);
	if (relay_follow_query(&dispatch->relay, old_row, new_row, &new, record->kind == RECORD_KNOWN))
		add_result(dispatch, &new, RESULT_RESET);
	dispatch->broadcast = true;
	if (new_row && !comes)
		withhold_query(dispatch, &old);
	else if (comes && setback_verdict(new.id))
		fail_query(dispatch, &new, setback_verdict(new.id));
	else if (comes && record->kind != RECORD_KNOWN && was_cancelled(&new))
		fail_query(dispatch, &new, "");
	else
		send_record(dispatch, EVERY_SLOT, record);
}

/* A row moves its stream's clock first, so that it is never ahead of it. */
static void
dispatch_change(Dispatch *dispatch, const Record *record)
{
	Tracked *tracked = tracker_find(record->relation);
	bool by_row = !dispatch->broadcast && pool_routes_by_row(record->relation);
	const Row *new_row =
		tracked || by_row ? layout_set_read(&dispatch->layouts, record_new_image(record)) : NULL;
	const Row *old_row =
		by_row ? layout_set_read(&dispatch->layouts, record_old_image(record)) : NULL;
	SlotSet slots = EVERY_SLOT;

	if (tracked && tracker_pass(tracked, record, new_row))
		send_clock(dispatch, tracked);
	if (record->kind == RECORD_CLOCK || record->kind == RECORD_CLOCK_RESET)
		return;
	if (!dispatch->broadcast && record->relation != QUERY_RELATION)
		slots = pool_route(record->relation, new_row ? new_row : old_row);
	if (old_row && new_row)
		slots |= pool_route(record->relation, old_row);
	send_record(dispatch, slots, record);
}

static void
dispatch_by_kind(Dispatch *dispatch, const Record *record)
{
	switch (record->kind)
	{
		case RECORD_LAYOUT:
			send_layout(dispatch, record);
			break;
		case RECORD_STREAM:
			dispatch_streams(dispatch);
			break;
		case RECORD_CANCEL:
			cancel_query(dispatch, record);
			break;
		case RECORD_MODEL:
		case RECORD_LOAD:
			send_record(dispatch, EVERY_SLOT, record);
			break;
		case RECORD_WIPED:
		case RECORD_NODES:
		case RECORD_MESSAGE:
		case RECORD_RETIRED:
			break;
		default:
			if (record->relation == QUERY_RELATION && record->kind != RECORD_RELOAD)
				dispatch_query(dispatch, record);
			else
				dispatch_change(dispatch, record);
			break;
	}
}

/* Every record takes a number, so that an evaluator can tell its position from that. */
void
dispatch_record(Dispatch *dispatch, const Record *record)
{
	events_note_record(++dispatch->number, record, &dispatch->layouts);
	unconstify(Record *, record)->order = dispatch->number;
	dispatch_by_kind(dispatch, record);
	services_pass(dispatch, record);
	dispatch->position.record++;
}

static void
brief(Dispatch *dispatch, TimestampTz now, bool forced)
{
	end_queries(dispatch, now);
	send_part(dispatch, dispatch->position, now);
	if (dispatch->sent || forced || pool_due() <= dispatch_wall)
		pool_brief(dispatch->merge, (Briefing){.forced = forced,
											   .patience = hub_nodes ? 0 : tornado_lock_patience,
											   .must_finish = dispatch->must_finish});
	dispatch->sent = false;
}

void
dispatch_send(Dispatch *dispatch, TimestampTz now, bool forced)
{
	brief(dispatch, now, forced);
	pool_discard();
}

void
dispatch_exchange(Dispatch *dispatch, TimestampTz now, bool forced)
{
	dispatch->sent |= pool_has_lost();
	brief(dispatch, now, forced);
	services_meanwhile();
	relief_await();
	pool_discard();
}

MergeOutcome
dispatch_end(Dispatch *dispatch)
{
	MergeOutcome outcome;
	ListCell *cell;

	if (own_lane == MAIN_LANE)
		lanes_settle(dispatch);
	outcome = merge_end(dispatch->merge);
	services_deliver(dispatch, &outcome);
	events_end_round(&outcome);
	services_end();
	if (own_lane == MAIN_LANE)
		tracker_store();
	if (own_lane == MAIN_LANE && outcome.wrote && pool_is_timed())
		clock_store(WALL_CLOCK, dispatch_wall);
	foreach(cell, outcome.failed)
		dispatch_drop_query(lfirst(cell));
	return outcome;
}
