/*
 * sender.c
 *	  The worker that runs the sinks which send over sockets.
 *
 * It reads a portion of a sink's results, sends them with no transaction open, and only then takes
 * them out of the queue.  So each is sent at least once.  It waits on all connections at once, and
 * for nothing else.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "delivery/outgoing.h"
#include "delivery/sink.h"
#include "delivery/worker.h"
#include "net/loop.h"
#include "net/module.h"

#define DEFAULT_TIMEOUT_MS 30000
#define PORTION_RESULTS 2000
#define PORTION_BYTES ((Size) 4 * 1024 * 1024)

/* What was sent in this long may be sent again after a crash. */
#define RECORD_MS 200

/* Of the process's file descriptors, those left for tables and libraries. */
#define SPARE_FILES 128

struct Outlet
{
	Sink sink;
	const Sender *sender; /* NULL until it has been loaded */
	Flow flow;
	int timeout;		/* milliseconds */
	Outgoing *outgoing; /* NULL if there is nothing to send */
	TimestampTz recorded_at;

	MemoryContext connection_context; /* NULL while it is closed */
	void *connection;
	bool is_up;
	bool is_broken;		  /* and yet to be closed */
	TimestampTz heard_at; /* or when the wait for an answer began */
};

/* That the connections keep open. */
static int files;

static const Sender *
load_sender(const char *wrapper)
{
	return module_methods(wrapper, "tornado_sender", SENDER_VERSION);
}

/* The sources' names for it do as well. */
static int
timeout_option(Jsonb *options)
{
	int connecting = option_duration(options, "connect_timeout", DEFAULT_TIMEOUT_MS);

	return option_duration(options, "timeout",
						   option_duration(options, "idle_timeout", connecting));
}

void
sender_check_options(const Consumer *sink)
{
	const Sender *sender = load_sender(sink->wrapper);

	options_check_names(
		sink->options, sink->wrapper,
		list_concat(option_names(sender->options),
					list_make4("ops", "timeout", "connect_timeout", "idle_timeout")));
	(void) timeout_option(sink->options);
	(void) sender->check(sink->options);
}

void
outlet_connected(Outlet *outlet)
{
	outlet->is_up = true;
}

static void
note_answer(Outlet *outlet, Envelope *envelope, const char *error)
{
	outgoing_answer(outlet->outgoing, envelope, error);
	outlet->heard_at = GetCurrentTimestamp();
	if (!outlet->is_broken)
		sink_succeed(&outlet->sink);
}

void
outlet_delivered(Outlet *outlet, Envelope *envelope)
{
	note_answer(outlet, envelope, NULL);
}

void
outlet_rejected(Outlet *outlet, Envelope *envelope, const char *why)
{
	note_answer(outlet, envelope, why);
}

/* To lose a connection that has nothing to do is no failure. */
void
outlet_fail(Outlet *outlet, const char *why, int64 asked_ms)
{
	if (!outlet->is_broken && outlet->outgoing && outlet->outgoing->unanswered > 0)
		sink_fail(&outlet->sink, why, GetCurrentTimestamp(), asked_ms);
	outlet->is_broken = true;
}

void
outlet_stop(Outlet *outlet, const char *why)
{
	sink_stop(&outlet->sink, why);
	outlet->is_broken = true;
}

static int
files_of(const Outlet *outlet)
{
	return outlet->sender->files * outlet->flow.strands;
}

static void
close_connection(Outlet *outlet)
{
	if (outlet->connection)
		outlet->sender->close(outlet->connection);
	if (outlet->connection_context)
	{
		MemoryContextDelete(outlet->connection_context);
		files -= files_of(outlet);
		loop_reserve_files(files);
	}
	if (outlet->outgoing)
		outgoing_rewind(outlet->outgoing);
	outlet->connection_context = outlet->connection = NULL;
	outlet->is_up = outlet->is_broken = false;
}

static void
close_sink(Sink *sink)
{
	close_connection((Outlet *) sink);
}

static void
drop_outgoing(Outlet *outlet)
{
	if (!outlet->outgoing)
		return;
	if (outlet->outgoing->on_their_way > 0)
		close_connection(outlet);
	MemoryContextDelete(outlet->outgoing->context);
	outlet->outgoing = NULL;
}

static void
prepare(void *arg)
{
	Outlet *outlet = arg;
	const Consumer *consumer = outlet->sink.consumer;
	const Sender *sender;

	sink_check_health(consumer);
	sender = load_sender(consumer->wrapper);
	outlet->timeout = timeout_option(consumer->options);
	outlet->flow = sender->check(consumer->options);
	outlet->sender = sender;
}

static void
open_connection(void *arg)
{
	Outlet *outlet = arg;
	MemoryContext caller;

	if (files + files_of(outlet) >= max_safe_fds - SPARE_FILES)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("too many sinks are connected; raise max_files_per_process and the system's "
					   "limit on open files"));
	outlet->connection_context = AllocSetContextCreate(outlet->sink.context, "tornado connection",
													   ALLOCSET_START_SMALL_SIZES);
	files += files_of(outlet);
	loop_reserve_files(files);
	outlet->heard_at = GetCurrentTimestamp();
	caller = MemoryContextSwitchTo(outlet->connection_context);
	outlet->connection = outlet->sender->open(outlet, outlet->sink.consumer->options);
	MemoryContextSwitchTo(caller);
}

/* As the sink's owner.  False if that has failed the sink. */
static bool
call_guarded(Outlet *outlet, void (*call)(void *outlet))
{
	Identity owner = sink_identity(outlet->sink.consumer, false);
	bool succeeded;

	guard_enter(&owner);
	succeeded = guard_run(call, outlet);
	guard_leave();
	if (succeeded)
		return true;
	sink_fail(&outlet->sink, guard_error.message, GetCurrentTimestamp(), 0);
	close_connection(outlet);
	return false;
}

static void
load_portion(Outlet *outlet)
{
	Sink *sink = &outlet->sink;
	Portion portion = {Max(PORTION_RESULTS, outlet->flow.batch * outlet->flow.strands),
					   PORTION_BYTES};
	Identity owner = sink_identity(sink->consumer, false);
	MemoryContext context =
		AllocSetContextCreate(sink->context, "tornado outgoing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	List *deliveries;

	if (outlet->flow.batch > 0)
		portion.max_results -= portion.max_results % outlet->flow.batch;
	deliveries = sink_peek(sink, portion);
	sink->has_news = deliveries != NIL;
	if (deliveries)
	{
		guard_enter(&owner);
		outlet->outgoing =
			outgoing_create(sink->consumer, outlet->sender, outlet->flow, deliveries);
		guard_leave();
	}
	MemoryContextSwitchTo(caller);
	if (!deliveries)
		MemoryContextDelete(context);
}

/* A portion can wait for days, and a privilege be revoked meanwhile. */
static bool
may_still_send(const Outlet *outlet)
{
	Origin present = {0};
	ListCell *cell;

	foreach(cell, outlet->outgoing->queries)
	{
		const Origin *query = lfirst(cell);

		if (!has_privs_of_role(outlet->sink.consumer->owner,
							   origin_find(query->id, &present) ? present.owner : query->owner))
			return false;
	}
	return true;
}

/* Write down what has been answered, and make ready to send more. */
static void
advance(Outlet *outlet, TimestampTz now)
{
	Sink *sink = &outlet->sink;

	sink_record(sink, outlet->outgoing ? outlet->outgoing->answered : NIL);
	if (outlet->outgoing)
		outlet->outgoing->answered = NIL;
	if (outlet->outgoing && (outlet->outgoing->unanswered == 0 || !may_still_send(outlet)))
		drop_outgoing(outlet);
	sink->is_halted = sink->state == SINK_STOPPED;
	if (sink->is_halted || sink->due > now || (!outlet->sender && !call_guarded(outlet, prepare)))
		return;
	if (!outlet->outgoing)
		load_portion(outlet);
	if (outlet->outgoing && outlet->outgoing->unanswered > 0 && !outlet->connection_context)
		(void) call_guarded(outlet, open_connection);
}

/* When the next transaction is due; DT_NOEND if that is up to the receiver or to new results. */
static TimestampTz
transaction_due(const Outlet *outlet)
{
	const Sink *sink = &outlet->sink;
	const Outgoing *outgoing = outlet->outgoing;

	if (sink->is_halted)
		return DT_NOEND;
	if (sink->is_being_changed)
		return sink->due;
	if (sink->status_changed || (outgoing && outgoing->unanswered == 0))
		return DT_NOBEGIN;
	if (outgoing ? !outlet->connection_context : sink->has_news)
		return sink->due;
	return outgoing && outgoing->answered
			   ? TimestampTzPlusMilliseconds(outlet->recorded_at, RECORD_MS)
			   : DT_NOEND;
}

static void
send_envelopes(Outlet *outlet, TimestampTz now)
{
	Envelope *envelope;

	if (outlet->outgoing->on_their_way == 0)
		outlet->heard_at = now;
	for (int strand = 0; strand < outlet->flow.strands; strand++)
		while (!outlet->is_broken && (envelope = outgoing_next(outlet->outgoing, strand)))
			outlet->sender->send(outlet->connection, envelope);
}

/* DT_NOEND unless it waits for the receiver. */
static TimestampTz
answer_due(const Outlet *outlet)
{
	if (!outlet->connection_context ||
		(outlet->is_up && (!outlet->outgoing || outlet->outgoing->on_their_way == 0)))
		return DT_NOEND;
	return TimestampTzPlusMilliseconds(outlet->heard_at, outlet->timeout);
}

/* Returns when to look again. */
static TimestampTz
tend(Outlet *outlet, TimestampTz now)
{
	Sink *sink = &outlet->sink;

	if (now >= answer_due(outlet))
		outlet_fail(outlet, "no answer came within timeout", 0);
	if (outlet->is_broken)
		close_connection(outlet);
	if (now >= transaction_due(outlet))
	{
		sinks_begin();
		if (sink_share(sink))
			advance(outlet, now);
		sinks_commit();
		outlet->recorded_at = now;
	}
	if (sink->is_halted)
	{
		close_connection(outlet);
		drop_outgoing(outlet);
	}
	if (outlet->is_up && outlet->outgoing && !sink->is_being_changed)
		send_envelopes(outlet, GetCurrentTimestamp());
	return outlet->is_broken ? now : Min(transaction_due(outlet), answer_due(outlet));
}

/* A commit that a crash takes back only has some results sent again. */
bool
sender_step(Seat seat)
{
	static TimestampTz needed_at;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	if (needed_at == 0)
		SetConfigOption("synchronous_commit", "off", PGC_SUSET, PGC_S_OVERRIDE);
	if (sinks || needed_at == 0)
		needed_at = now;
	(void) sinks_follow_roster(seat, sizeof(Outlet), close_sink);
	foreach(cell, sinks)
	{
		TimestampTz again = tend(lfirst(cell), now);

		CHECK_FOR_INTERRUPTS();
		next = Min(next, again);
	}
	if (!sinks)
		next = TimestampTzPlusMilliseconds(needed_at, LINGER_MS);
	if (!sinks && now >= next)
		return false;
	loop_wait(roster_has_news() ? 0 : next);
	return true;
}
