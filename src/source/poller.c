/*
 * poller.c
 *	  The worker that serves the sources which are polled.
 *
 * A poll is a query, and a foreign server can hold it up until tornado.query_timeout.  The
 * coordinator then starts a spare poller.  Every poller has links to all polled sources, and leaves
 * out those that another is at.  The last one leaves out those that have failed too, so that no
 * number of dead servers keeps it from the rest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/extension.h"
#include "source/link.h"
#include "source/poller.h"

#define DEFAULT_POLL_MS 1000

/*
 * Before looking again at a source that another poller had, or whose status could not be written.
 */
#define RETRY_MS 100

/* Longer than any back-off, so that a spare is still there when a source hangs again. */
#define SPARE_LINGER_MS 60000

static void
poll_link(void *arg)
{
	Link *link = arg;
	TimestampTz start = GetCurrentTimestamp();
	bool more = link->wrapper->poll(link, link->source, link->position);

	link->due = TimestampTzPlusMilliseconds(
		start, more ? 0 : option_duration(link->source->options, "poll", DEFAULT_POLL_MS));
}

/*
 * Returns whether all is written.  What is not is fetched again, and so costs no memory meanwhile.
 */
static bool
serve(Link *link, TimestampTz now)
{
	int back_off = link->back_off;
	bool polled = link->wanted && link_call(link, poll_link);
	bool is_written;

	if (polled)
		link_connected(link);
	else
		link_rewind(link);
	link->write_at = 0;
	is_written = link_write(link, now);
	link_rewind(link);
	if (!is_written)
		link->due = Max(Min(link->due, link->write_at), TimestampTzPlusMilliseconds(now, RETRY_MS));
	else if (polled && link->back_off == back_off)
		link->back_off = 0;
	return is_written;
}

/* postgres_fdw keeps its connections for the life of the process.  Those in use come back. */
static void
disconnect_servers(void)
{
	Oid function;

	links_begin();
	function =
		schema_function(extension_schema("postgres_fdw"), "postgres_fdw_disconnect_all", 0, NULL);
	if (OidIsValid(function) && extension_has_function("postgres_fdw", function))
		(void) OidFunctionCall0(function);
	links_commit();
}

/* Serve the links that are due; returns when the next one is. */
static TimestampTz
serve_links(Seat seat)
{
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	foreach(cell, links)
	{
		Link *link = lfirst(cell);
		TimestampTz now = GetCurrentTimestamp();
		bool is_left = seat == SEAT_COUNT - 1 && link->state == SOURCE_FAILED;

		CHECK_FOR_INTERRUPTS();
		if (link->due <= now && (is_left || !roster_claim(link->source->id, link->source->version)))
			link->due = TimestampTzPlusMilliseconds(now, RETRY_MS);
		else if (link->due <= now)
		{
			bool is_written = serve(link, now);

			(void) roster_claim(0, 0);
			if (is_written && !link->wanted)
			{
				links = foreach_delete_current(links, cell);
				link_destroy(link);
				continue;
			}
		}
		next = Min(next, link->due);
	}
	return next;
}

/* A spare is needed while one of the pollers before it is held up, or gone. */
static bool
is_needed(Seat seat, TimestampTz now)
{
	uint32 earlier = ((1 << seat) - 1) & ~((1 << SEAT_POLLER) - 1);
	uint32 stuck;
	uint32 taken = roster_seats(TimestampTzPlusMilliseconds(now, -STUCK_MS), &stuck);

	return links && (earlier & taken & ~stuck) == 0;
}

bool
poller_step(Seat seat)
{
	static TimestampTz needed_at;
	TimestampTz next;
	TimestampTz now;
	TimestampTz end;

	if (roster_take_change() && links_follow_catalog(true))
		disconnect_servers();
	next = serve_links(seat);
	now = GetCurrentTimestamp();
	if (needed_at == 0 || is_needed(seat, now))
		needed_at = now;
	end = TimestampTzPlusMilliseconds(needed_at, links ? SPARE_LINGER_MS : LINGER_MS);
	if (now >= end)
		return false;
	if (!roster_has_change())
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(now, Min(next, end)), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	return true;
}
