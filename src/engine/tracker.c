/*
 * tracker.c
 *	  What the coordinator knows of each stream.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "base/watchdog.h"
#include "engine/tracker.h"
#include "stream/clock.h"

#define RETENTION_PERIOD_MS 1000

/* A step of retention that takes this share of tornado.lock_patience is the last that we take. */
#define SLOW_STEP 0.25

static HTAB *streams;
static Tracked *last_found; /* rows come in runs */

List *
tracker_all(void)
{
	HASH_SEQ_STATUS scan;
	Tracked *tracked;
	List *all = NIL;

	hash_seq_init(&scan, streams);
	while ((tracked = hash_seq_search(&scan)))
		all = lappend(all, tracked);
	return all;
}

static void
track(const Stream *stream)
{
	bool found;
	Tracked *tracked = hash_search(streams, &stream->relation, HASH_ENTER, &found);

	if (!found)
		*tracked = (Tracked){stream->relation};
	if (!stream->event_clock)
		tracked->seen = DT_NOEND;
	else if (!tracked->stream.event_clock)
		tracked->seen = clock_load(stream->relation, NULL);
	tracked->stream = *stream;
	tracked->srid = stream_srid(stream);
	tracked->exists = true;
	retention_forget(&tracked->retention);
	if (tracked->janitor)
		janitor_forget(tracked->janitor);
	tracked->retention.oldest = DT_NOBEGIN;
}

List *
tracker_load(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Tracked)};
	ListCell *cell;

	if (!streams)
		streams = hash_create("tornado streams", 16, &control, HASH_ELEM | HASH_BLOBS);
	foreach(cell, tracker_all())
		((Tracked *) lfirst(cell))->exists = false;
	foreach(cell, stream_list())
		track(lfirst(cell));
	return tracker_all();
}

int
tracker_count(void)
{
	return (int) hash_get_num_entries(streams);
}

Tracked *
tracker_find(Oid relation)
{
	Tracked *tracked = last_found && last_found->relation == relation
						   ? last_found
						   : hash_search(streams, &relation, HASH_FIND, NULL);

	last_found = tracked;
	return tracked && (tracked->stream.event_clock || tracked->stream.has_retention) ? tracked
																					 : NULL;
}

static void
collect_janitor(Tracked *tracked, bool recalls)
{
	TimestampTz oldest = tracked->janitor ? janitor_collect(tracked->janitor, recalls) : DT_NOEND;

	tracked->retention.oldest = Min(tracked->retention.oldest, oldest);
}

void
tracker_tend(void)
{
	HASH_SEQ_STATUS scan;
	Tracked *tracked;

	hash_seq_init(&scan, streams);
	while ((tracked = hash_seq_search(&scan)))
		collect_janitor(tracked, false);
}

bool
tracker_pass(Tracked *tracked, const Record *record, const Row *row)
{
	TimestampTz before = tracked->seen;
	TimestampTz time;

	if (record->kind == RECORD_RELOAD)
		tracked->retention.oldest = DT_NOBEGIN;
	else if (row && stream_row_time(&tracked->stream, row, &time))
		tracked->retention.oldest = Min(tracked->retention.oldest, time);
	if (tracked->stream.event_clock)
		tracked->seen = clock_after(&tracked->stream, before, record, row);
	if (tracked->seen < before)
		collect_janitor(tracked, true);
	tracked->seen_changed |= tracked->seen != before;
	return tracked->seen != before;
}

List *
tracker_clocks(void)
{
	List *clocks = tracker_all();
	ListCell *cell;

	foreach(cell, clocks)
	{
		const Tracked *tracked = lfirst(cell);
		EventClock *clock = lfirst(cell) = palloc(sizeof(EventClock));

		*clock = (EventClock){tracked->relation, tracked->seen};
	}
	return clocks;
}

void
tracker_set_clock(const EventClock *clock)
{
	Tracked *tracked = tracker_find(clock->relation);

	if (tracked && tracked->stream.event_clock && clock->seen != DT_NOEND)
		tracked->seen = clock->seen;
}

/* A dropped stream is tracked to the end of the round, for its rows that were still waiting. */
void
tracker_store(void)
{
	ListCell *cell;

	foreach(cell, tracker_all())
	{
		Tracked *tracked = lfirst(cell);

		if (!tracked->exists)
		{
			clock_forget(tracked->relation);
			retention_forget(&tracked->retention);
			if (tracked->janitor)
				janitor_destroy(tracked->janitor);
			(void) hash_search(streams, &tracked->relation, HASH_REMOVE, NULL);
			last_found = NULL;
			continue;
		}
		if (tracked->seen_changed)
			clock_store(tracked->relation, tracked->seen);
		tracked->seen_changed = false;
	}
}

static TimestampTz
cutoff(const Tracked *tracked, TimestampTz now)
{
	return retention_cutoff(&tracked->stream, Min(tracked->seen, now));
}

/* An urgent request is as of one time, and has each stream tried once since. */
Tracked *
tracker_due(TimestampTz now, bool urgent)
{
	TimestampTz ready = urgent ? TimestampTzPlusMilliseconds(now, RETENTION_PERIOD_MS) - 1 : now;
	HASH_SEQ_STATUS scan;
	Tracked *due = NULL;
	Tracked *tracked;

	hash_seq_init(&scan, streams);
	while ((tracked = hash_seq_search(&scan)))
		if (tracked->stream.has_retention && !tracked->stream.sharded &&
			tracked->stream.time.attnum && tracked->next_try <= ready &&
			!(tracked->janitor && janitor_is_busy(tracked->janitor)) &&
			tracked->retention.oldest < cutoff(tracked, now) &&
			(!due || tracked->next_try < due->next_try))
			due = tracked;
	return due;
}

static Yield
arbitrate(int run_ms, int lock_ms)
{
	return run_ms > tornado_lock_patience ? YIELD_SLOW : YIELD_NONE;
}

/* Without a worker slot for its janitor, a slow stream's steps take turns with the rounds. */
static RetentionOutcome
take_step(Tracked *tracked, RetentionOrder order)
{
	bool may_yield = !tracked->janitor && tornado_lock_patience > 0;
	TimestampTz start = GetCurrentTimestamp();
	RetentionOutcome outcome;

	watchdog_arbiter = may_yield ? arbitrate : NULL;
	outcome = retention_step(order, &tracked->retention);
	watchdog_arbiter = NULL;
	if (may_yield &&
		(outcome == RETENTION_HAS_YIELDED ||
		 (double) (GetCurrentTimestamp() - start) > SLOW_STEP * 1000 * tornado_lock_patience))
	{
		ereport(
			LOG,
			errmsg("tornado sets aside the retention of stream \"%s\", which holds up the queries",
				   get_rel_name(tracked->relation)));
		tracked->janitor = janitor_create();
	}
	return outcome;
}

void
tracker_retain(Tracked *tracked, TimestampTz now)
{
	RetentionOrder order = {tracked->relation, tracked->stream.event_clock,
							Min(tracked->seen, now)};
	bool is_done = true;

	if (tracked->janitor && janitor_send(tracked->janitor, order, tracked->retention.oldest))
		tracked->retention.oldest = DT_NOEND;
	else
		is_done = take_step(tracked, order) == RETENTION_IS_DONE;
	tracked->next_try = TimestampTzPlusMilliseconds(now, is_done ? RETENTION_PERIOD_MS : 0);
}
