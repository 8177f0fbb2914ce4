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
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "source/link.h"
#include "source/receiver.h"
#include "source/roster.h"

#define DEFAULT_CONNECT_TIMEOUT_MS 30000
#define MAX_EVENTS 256

/* For a status that could not be written, and a connection that has to wait its turn. */
#define RETRY_MS 100

/* Of the process's file descriptors, those left for tables and libraries. */
#define SPARE_FILES 128

/* For looking a host up, and for trying two of its addresses at once. */
#define PASSING_FILES 3

/* Those with connections, past or present. */
static List *wrappers;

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
		option_duration(link->source, "connect_timeout", DEFAULT_CONNECT_TIMEOUT_MS);
	link->idle_timeout = option_duration(link->source, "idle_timeout", 0);
	link->opened_at = link->heard_at = GetCurrentTimestamp();
	link->connection_context =
		AllocSetContextCreate(link->context, "tornado connection", ALLOCSET_START_SMALL_SIZES);
	files += link->wrapper->files;
	passing_files += PASSING_FILES;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	wrappers = list_append_unique_ptr(wrappers, unconstify(Wrapper *, link->wrapper));
	MemoryContextSwitchTo(link->connection_context);
	link->connection = link->wrapper->open(link, link->source, link->position);
	MemoryContextSwitchTo(caller);
}

/* What the last one brought is written first. */
static bool
wants_connection(const Link *link)
{
	return link->wanted && !link->connection_context && !link->messages;
}

static void
connect_link(Link *link, TimestampTz now)
{
	if (passing_files > 0 && files + passing_files >= max_safe_fds - SPARE_FILES)
		link->due = TimestampTzPlusMilliseconds(now, RETRY_MS);
	else if (!link_call(link, open_connection))
		link_close(link);
}

/* Fail a link that has been silent for too long; returns when it would have been. */
static TimestampTz
watch_silence(Link *link, TimestampTz now)
{
	TimestampTz limit = TimestampTzPlusMilliseconds(link->opened_at, link->connect_timeout);

	if (!link_has_room(link))
		link->heard_at = now;
	if (link->is_up)
		limit = link->idle_timeout > 0
					? TimestampTzPlusMilliseconds(link->heard_at, link->idle_timeout)
					: DT_NOEND;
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
	bool was_full = !link_has_room(link);

	if (wants_connection(link) && link->due <= now)
		connect_link(link, now);
	if (link->connection_context)
		next = watch_silence(link, now);
	if (!link_write(link, now))
		next = Min(next, link->status_changed ? TimestampTzPlusMilliseconds(now, RETRY_MS)
											  : link->write_at);
	else if (!link->wanted)
		return DT_NOBEGIN;
	if (link->is_broken)
		link_close(link);
	watches_changed |= was_full && link_has_room(link);
	return wants_connection(link) ? Min(next, link->due) : next;
}

/* Sockets are files that fd.c must leave room for. */
static void
reserve_files(int count)
{
	static int reserved;

	for (; reserved < count; reserved++)
		ReserveExternalFD();
	for (; reserved > count; reserved--)
		ReleaseExternalFD();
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
	reserve_files(files + passing_files);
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

/* A set cannot lose a member, so it is made anew when a socket comes or goes. */
static WaitEventSet *
wait_set(void)
{
	static WaitEventSet *set;
	List *watches = NIL;
	ListCell *cell;

	if (set && !watches_changed)
		return set;
	if (set)
		FreeWaitEventSet(set);
	foreach(cell, links)
		if (link_has_room(lfirst(cell)))
			watches = list_concat(watches, ((Link *) lfirst(cell))->watches);

	/* A set is refused its own file if a third of all are reserved. */
	reserve_files(0);
	set = wait_event_set_create(list_length(watches) + 2);
	reserve_files(files + passing_files);
	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	foreach(cell, watches)
	{
		Watch *watch = lfirst(cell);

		if (watch->events != 0)
			AddWaitEventToSet(set, watch->events, watch->socket, NULL, watch);
	}
	list_free(watches);
	watches_changed = false;
	return set;
}

static void
await_sockets(TimestampTz until)
{
	WaitEvent events[MAX_EVENTS];
	long timeout =
		until == DT_NOEND ? -1 : TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until);
	int count = WaitEventSetWait(wait_set(), timeout, events, MAX_EVENTS, PG_WAIT_EXTENSION);

	ResetLatch(MyLatch);
	for (int i = 0; i < count; i++)
	{
		const Watch *watch = events[i].user_data;
		Link *link = watch ? watch->link : NULL;

		if (!link || link->is_broken || watch->events == 0)
			continue;
		link->wrapper->ready(link->connection, watch->socket, (int) events[i].events);
		watches_changed |= !link_has_room(link);
	}
}

static TimestampTz
keep_time(void)
{
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	foreach(cell, wrappers)
	{
		TimestampTz again = ((Wrapper *) lfirst(cell))->keep_time(GetCurrentTimestamp());

		next = Min(next, again);
	}
	return next;
}

bool
receiver_step(void)
{
	static TimestampTz needed_at;
	TimestampTz next;
	TimestampTz wrappers_next;

	if (roster_take_change())
		(void) links_follow_catalog(false);
	if (links || needed_at == 0)
		needed_at = GetCurrentTimestamp();
	next = tend_links();
	wrappers_next = keep_time();
	if (!links)
		next = TimestampTzPlusMilliseconds(needed_at, LINGER_MS);
	if (!links && GetCurrentTimestamp() >= next)
		return false;
	await_sockets(roster_has_change() ? 0 : Min(next, wrappers_next));
	return true;
}
