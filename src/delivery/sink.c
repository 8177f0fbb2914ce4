/*
 * sink.c
 *	  A sink in a worker: what the sender and the table writers do alike.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/identity.h"
#include "delivery/rejected.h"
#include "delivery/sink.h"
#include "delivery/worker.h"
#include "net/backoff.h"
#include "net/options.h"
#include "source/link.h"

#define MAX_ERROR_BYTES 1000

/* After finding the sink being changed.  If that is rolled back, nobody says so. */
#define RETRY_MS 100

List *sinks;

void
sinks_begin(void)
{
	links_begin();
	pgstat_report_activity(STATE_RUNNING, "serving sinks");
}

void
sinks_commit(void)
{
	links_commit();
}

void
sinks_abort(void)
{
	AbortCurrentTransaction();
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_activity(STATE_IDLE, NULL);
}

/* One more writer if there is none that is free, and a table sink that none is at. */
uint32
sink_seats_wanted(bool has_changed, uint32 taken, uint32 stuck)
{
	static int written;
	static int sent;
	uint32 vacant = WRITER_SEATS & ~taken;
	uint32 seats = 0;
	ListCell *cell;

	if (has_changed)
	{
		written = sent = 0;
		sinks_begin();
		foreach(cell, consumer_list())
			if (((Consumer *) lfirst(cell))->wrapper)
				(*(consumer_seat(lfirst(cell)) == SEAT_WRITER ? &written : &sent))++;
		sinks_commit();
	}
	if (sent > 0)
		seats |= (1U << SEAT_SENDER) & ~taken;
	if ((WRITER_SEATS & taken & ~stuck) == 0 && pg_popcount32(WRITER_SEATS & stuck) < written)
		seats |= vacant & -vacant;
	return seats;
}

static Sink *
create_sink(int64 id, Size size)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado sink", ALLOCSET_SMALL_SIZES);
	SinkState state = sink_status_read(id).state;
	MemoryContext caller = MemoryContextSwitchTo(context);
	Sink *sink = palloc0(size);

	*sink = (Sink){context, consumer_load(id), .has_news = true, .state = state};
	MemoryContextSwitchTo(caller);
	if (sink->consumer)
		return sink;
	MemoryContextDelete(context);
	return NULL;
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	int64 left = ((const Consumer *) lfirst(a))->id;
	int64 right = ((const Consumer *) lfirst(b))->id;

	return (left > right) - (left < right);
}

static void
destroy_sink(Sink *sink, void (*close)(Sink *sink))
{
	if (close)
		close(sink);
	MemoryContextDelete(sink->context);
}

/* Both lists are in the order of their ids. */
static void
follow_catalog(Seat seat, Size size, void (*close)(Sink *sink))
{
	List *wanted = consumer_list();
	List *old = sinks;
	int next = 0;
	ListCell *cell;

	list_sort(wanted, compare_ids);
	sinks = NIL;
	foreach(cell, wanted)
	{
		const Consumer *consumer = lfirst(cell);
		MemoryContext caller;
		Sink *sink = NULL;

		if (!consumer->wrapper || consumer_seat(consumer) != seat)
			continue;
		while (next < list_length(old) &&
			   ((Sink *) list_nth(old, next))->consumer->id <= consumer->id)
		{
			Sink *known = list_nth(old, next++);

			if (known->consumer->id == consumer->id &&
				known->consumer->version == consumer->version)
				sink = known;
			else
				destroy_sink(known, close);
		}
		if (!sink)
			sink = create_sink(consumer->id, size);
		caller = MemoryContextSwitchTo(TopMemoryContext);
		sinks = sink ? lappend(sinks, sink) : sinks;
		MemoryContextSwitchTo(caller);
	}
	for (; next < list_length(old); next++)
		destroy_sink(list_nth(old, next), close);
	list_free(old);
}

bool
sinks_follow_roster(Seat seat, Size size, void (*close)(Sink *sink))
{
	bool has_changed = roster_take_change();
	uint64 results = roster_take_results();
	ListCell *cell;

	if (has_changed)
	{
		sinks_begin();
		follow_catalog(seat, size, close);
		sinks_commit();
	}
	foreach(cell, sinks)
	{
		Sink *sink = lfirst(cell);

		sink->has_news |= has_changed || (results & SINK_BIT(sink->consumer->id)) != 0;
	}
	return has_changed;
}

/* Another writer may have changed the state. */
bool
sink_share(Sink *sink)
{
	Consumer *consumer = sink->consumer;
	SinkState stored;

	sink->is_being_changed = !consumer_share(consumer, false);
	if (sink->is_being_changed)
	{
		sink->due = Max(sink->due, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS));
		return false;
	}
	consumer_find_owner(consumer);
	stored = sink_status_read(consumer->id).state;
	if (!sink->status_changed)
		sink->state = stored;
	sink->is_halted = stored == SINK_STOPPED || consumer_has_lapsed(consumer->id, NULL);
	return !sink->is_halted;
}

const char *
sink_ops(Jsonb *options)
{
	static const char all[] = {FEED_ADD, FEED_REMOVE, FEED_ERROR, FEED_END, '\0'};
	const char *hint = "Give an array of \"add\", \"remove\", \"error\" and \"end\".";
	List *names = option_list(options, "ops", hint);
	char *letters = palloc0(list_length(names) + 1);
	ListCell *cell;

	foreach(cell, names)
	{
		const char *op = all;

		while (*op && pg_strcasecmp(feed_op_name((FeedOp) *op), lfirst(cell)) != 0)
			op++;
		if (!*op)
			option_refuse("ops", hint);
		letters[foreach_current_index(cell)] = *op;
	}
	return names ? letters : all;
}

List *
sink_peek(Sink *sink, Portion portion)
{
	const char *ops = sink_ops(sink->consumer->options);
	List *deliveries = rejected_peek(sink->consumer, portion);
	ListCell *cell;

	if (!deliveries)
		deliveries = reader_peek(sink->consumer, portion);
	foreach(cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);

		if (delivery->query && !strchr(ops, delivery->entry.op))
			delivery->query = NULL;
	}
	return deliveries;
}

static char *
clip_error(const char *error)
{
	return pnstrdup(error, pg_mbcliplen(error, (int) strlen(error), MAX_ERROR_BYTES));
}

void
sink_record(Sink *sink, List *deliveries)
{
	int64 id = sink->consumer->id;
	List *queued = NIL;
	List *rejected = NIL;
	SinkStatus status;
	ListCell *cell;

	if (!deliveries && !sink->status_changed)
		return;
	status = sink_status_read(id);
	foreach(cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);

		if (delivery->batch != 0)
			queued = lappend(queued, delivery);
		else
			rejected_remove(id, delivery->entry.seq);
		status.delivered += delivery->query && !delivery->error;
		if (!delivery->error)
			continue;
		status.errors++;
		status.last_error = delivery->error = clip_error(delivery->error);
		rejected = lappend(rejected, delivery);
	}
	reader_take(sink->consumer, queued);
	rejected_add(id, rejected);
	status.state = sink->state;
	status.failed_at = Max(status.failed_at, sink->failed_at);
	if (sink->status_changed && sink->state != SINK_RUNNING)
		status.last_error = sink->error;
	sink_status_write(&status);
	sink->status_changed = false;
}

static void
set_trouble(Sink *sink, SinkState state, const char *why)
{
	MemoryContext caller = MemoryContextSwitchTo(sink->context);

	if (sink->state != state)
		ereport(LOG, errmsg("tornado sink \"%s\" has %s: %s", sink->consumer->name,
							state == SINK_FAILED ? "failed" : "stopped", why));
	if (sink->error)
		pfree(sink->error);
	sink->error = clip_error(why);
	sink->state = state;
	sink->status_changed = true;
	MemoryContextSwitchTo(caller);
}

void
sink_fail(Sink *sink, const char *why, TimestampTz began, int64 asked_ms)
{
	set_trouble(sink, SINK_FAILED, why);
	sink->failed_at = began;
	sink->due = back_off_next(&sink->back_off, asked_ms);
}

void
sink_stop(Sink *sink, const char *why)
{
	set_trouble(sink, SINK_STOPPED, why);
}

void
sink_succeed(Sink *sink)
{
	sink->back_off = 0;
	if (sink->state != SINK_FAILED)
		return;
	sink->state = SINK_RUNNING;
	sink->status_changed = true;
}

/* Waiting for a lock would hold up the other sinks. */
Identity
sink_identity(const Consumer *sink, bool writes)
{
	Identity identity = identity_make(sink->owner, sink->settings);

	identity.settings = lappend(identity.settings, "lock_timeout=20ms");
	identity.writes = writes;
	identity.may_block = true;
	identity.suspect = (Suspect){SUSPECT_SINK, sink->id};
	return identity;
}

void
sink_check_health(const Consumer *sink)
{
	if (!OidIsValid(sink->owner))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the sink has no owner"));
	blame_check((Suspect){SUSPECT_SINK, sink->id});
}
