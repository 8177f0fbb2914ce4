/*
 * sources.c
 *	  The processes that serve sources and sinks, and how the coordinator keeps them running.
 *
 * The coordinator starts them, since it comes back by itself after whatever has stopped a database.
 * They do not depend on it otherwise: they outlive its errors, and leave when they have no work.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "delivery/worker.h"
#include "engine/sources.h"
#include "engine/worker.h"
#include "source/activation.h"
#include "source/link.h"
#include "source/poller.h"
#include "source/receiver.h"

/* For a worker to take its seat; and so the pace at which one that keeps failing is started. */
#define START_MS 500

/* How many sources are active. */
typedef struct Demand
{
	int received;
	int polled;
	TimestampTz as_of;
} Demand;

static const char *
role_of(Seat seat)
{
	if (seat >= SEAT_WRITER)
		return seat >= SEAT_POLLER ? "poller" : "writer";
	return seat == SEAT_SENDER ? "sender" : "receiver";
}

static void
start_worker(Seat seat, TimestampTz now)
{
	static TimestampTz started[SEAT_COUNT];
	static bool complained;
	BackgroundWorker worker;
	bool registered;

	if (!TimestampDifferenceExceeds(started[seat], now, START_MS))
		return;
	started[seat] = now;
	worker_describe(&worker, role_of(seat), ObjectIdGetDatum(MyDatabaseId));
	worker.bgw_extra[0] = (char) seat;
	worker.bgw_notify_pid = 0;
	registered = RegisterDynamicBackgroundWorker(&worker, NULL);
	if (!registered && !complained)
		ereport(LOG, errmsg("tornado has no worker slot for the sources or sinks of a database"),
				errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	complained = !registered;
}

static bool
is_active(int64 source, int32 version, void *active)
{
	return activation_find(active, source, version) >= 0;
}

/* A poll that hangs keeps its connection, so it is ended once its source is no longer active. */
static Demand
survey_sources(TimestampTz now)
{
	Demand demand = {.as_of = now};
	List *active;
	ListCell *cell;

	links_begin();
	active = activation_list();
	foreach(cell, active)
	{
		if (wrapper_is_polled(((ActiveSource *) lfirst(cell))->source->wrapper))
			demand.polled++;
		else
			demand.received++;
	}
	roster_abandon(TimestampTzPlusMilliseconds(now, -STUCK_MS), is_active, active);
	links_commit();
	return demand;
}

void
sources_tend(void)
{
	static bool is_seated;
	static Demand demand;
	TimestampTz now = GetCurrentTimestamp();
	uint32 stuck;
	uint32 taken = roster_seats(TimestampTzPlusMilliseconds(now, -STUCK_MS), &stuck);
	Seat vacant = SEAT_POLLER + pg_rightmost_one_pos32(~(taken >> SEAT_POLLER));
	bool has_changed;

	is_seated = is_seated || roster_sit(MyDatabaseId, SEAT_SUPERVISOR);
	has_changed = is_seated && roster_take_change();
	for (uint32 seats = sink_seats_wanted(has_changed, taken, stuck); seats; seats &= seats - 1)
		start_worker(pg_rightmost_one_pos32(seats), now);
	stuck &= POLLER_SEATS;
	if (has_changed || (stuck && TimestampDifferenceExceeds(demand.as_of, now, START_MS)))
		demand = survey_sources(now);
	if (demand.received > 0 && !(taken & (1 << SEAT_RECEIVER)))
		start_worker(SEAT_RECEIVER, now);

	/* One more poller if there is none that is free, and a source that none is at. */
	if (((taken & ~stuck) >> SEAT_POLLER) == 0 && pg_popcount32(stuck) < demand.polled &&
		vacant < SEAT_COUNT)
		start_worker(vacant, now);
}

/* Before connecting, so that a command that needs the database to itself can stop us. */
static void
serve(Oid database, bool (*step)(Seat seat))
{
	Seat seat = (Seat) MyBgworkerEntry->bgw_extra[0];

	if (!roster_sit(database, seat))
		proc_exit(0);
	worker_connect(database);
	do
	{
		worker_check_signals();
		pgstat_report_stat(false);
	} while (step(seat));
	proc_exit(0);
}

static bool
receive(Seat seat)
{
	return receiver_step();
}

void
tornado_receiver_main(Datum database)
{
	serve(DatumGetObjectId(database), receive);
}

void
tornado_poller_main(Datum database)
{
	serve(DatumGetObjectId(database), poller_step);
}

void
tornado_sender_main(Datum database)
{
	serve(DatumGetObjectId(database), sender_step);
}

void
tornado_writer_main(Datum database)
{
	serve(DatumGetObjectId(database), writer_step);
}
