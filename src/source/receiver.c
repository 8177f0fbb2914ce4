/*
 * receiver.c
 *	  The worker that serves the sources which send over sockets.
 *
 * It waits on all of them at once, and for nothing else: not for a name to be resolved, and not for
 * a lock.  A link whose messages cannot be written keeps some, and is then no longer read, which
 * leaves the rest with the sender.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "net/loop.h"
#include "source/link.h"
#include "source/receiver.h"
#include "source/roster.h"

#define DEFAULT_CONNECT_TIMEOUT_MS 30000

/* For a status that could not be written, and a connection that has to wait its turn. */
#define RETRY_MS 100

/* Of the process's file descriptors, those left for tables and libraries. */
#define SPARE_FILES 128

/* For looking a host up, and for trying two of its addresses at once. */
#define PASSING_FILES 3

/* That the connections keep open, and that they may have besides while they are being made. */
static int files;
static int passing_files;

static void
open_connection(void *arg)
{
	Link *link = arg;
	MemoryContext caller;

	if (files >= max_safe_fds - SPARE_FILES)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("too many sources are connected; raise max_files_per_process and the "
					   "system's limit on open files"));
	link->connect_timeout =
		option_duration(link->source->options, "connect_timeout", DEFAULT_CONNECT_TIMEOUT_MS);

	/* A document that stops halfway must not put an end to the polling. */
	link->idle_timeout =
		option_duration(link->source->options, "idle_timeout",
						option_value(link->source->options, "poll") ? link->connect_timeout : 0);
	link->opened_at = link->heard_at = GetCurrentTimestamp();
	link->connection_context =
		AllocSetContextCreate(link->context, "tornado connection", ALLOCSET_START_SMALL_SIZES);
	files += link->wrapper->files;
	passing_files += PASSING_FILES;
	caller = MemoryContextSwitchTo(link->connection_context);
	link->connection = link->wrapper->open(link, link->source, link->position);
	MemoryContextSwitchTo(caller);
}

/* What the last one brought is written first. */
static bool
wants_connection(const Link *link)
{
	return link->wanted && !link->connection_context && !link_has_work(link);
}

static void
connect_link(Link *link, TimestampTz now)
{
	if (passing_files > 0 && files + passing_files >= max_safe_fds - SPARE_FILES)
		link->due = TimestampTzPlusMilliseconds(now, RETRY_MS);
	else if (!link_call(link, open_connection))
		link_close(link);
}

/*
 * Fail a link that has been silent for too long; returns when it would have been.  While messages
 * wait to be written, the sender may be waiting for us.
 */
static TimestampTz
watch_silence(Link *link, TimestampTz now)
{
	TimestampTz limit;

	if (link->backlog.messages)
		link->heard_at = now;
	if (link->backlog.messages && !link->is_up)
		link->opened_at = now;
	if (!link->is_up)
		limit = TimestampTzPlusMilliseconds(link->opened_at, link->connect_timeout);
	else if (link->idle_timeout > 0)
		limit = TimestampTzPlusMilliseconds(link->heard_at, link->idle_timeout);
	else
		return DT_NOEND;
	if (now >= limit)
		link_fail(link, link->is_up ? "nothing came within idle_timeout"
									: "no answer came within connect_timeout");
	return limit;
}

/* Write, close and open as need be; returns when to look again, or DT_NOBEGIN for never. */
static TimestampTz
tend(Link *link, TimestampTz now)
{
	TimestampTz next = DT_NOEND;

	if (wants_connection(link) && link->due <= now)
		connect_link(link, now);
	if (link->connection_context)
		next = watch_silence(link, now);
	if (!link_write(link, now))
		next = Min(next, link->status_changed ? TimestampTzPlusMilliseconds(now, RETRY_MS)
											  : link->write_at);
	else if (!link->wanted)
		return DT_NOBEGIN;
	if (link->is_ending)
		link_close(link);
	if (link->connection)
		link->wrapper->pause(link->connection, link->backlog.bytes >= BACKLOG_BYTES);
	return wants_connection(link) ? Min(next, link->due) : next;
}

static void
count_files(void)
{
	ListCell *cell;

	files = passing_files = 0;
	foreach(cell, links)
	{
		const Link *link = lfirst(cell);

		if (!link->connection_context)
			continue;
		files += link->wrapper->files;
		passing_files += link->is_up ? 0 : PASSING_FILES;
	}
	loop_reserve_files(files + passing_files);
}

static TimestampTz
tend_links(void)
{
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	foreach(cell, links)
	{
		Link *link = lfirst(cell);
		TimestampTz again = tend(link, GetCurrentTimestamp());

		CHECK_FOR_INTERRUPTS();
		if (again == DT_NOBEGIN)
		{
			links = foreach_delete_current(links, cell);
			link_destroy(link);
		}
		else
			next = Min(next, again);
	}
	count_files();
	return next;
}

bool
receiver_step(void)
{
	static TimestampTz needed_at;
	TimestampTz next;

	if (roster_take_change())
		(void) links_follow_catalog(false);
	if (links || needed_at == 0)
		needed_at = GetCurrentTimestamp();
	next = tend_links();
	if (!links)
		next = TimestampTzPlusMilliseconds(needed_at, LINGER_MS);
	if (!links && GetCurrentTimestamp() >= next)
		return false;
	loop_wait(roster_has_change() ? 0 : next);
	return true;
}
