/*
 * loop.c
 *	  The event loop of a worker that serves many connections.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "net/loop.h"

#define MAX_EVENTS 256
#define FIRST_SOCKETS 64

typedef struct Watch
{
	Watcher *watcher; /* NULL if the socket is not watched */
	int events;
} Watch;

static dlist_head watchers = DLIST_STATIC_INIT(watchers);

/* Indexed by socket. */
static Watch *watches;
static int nwatches;
static bool watches_changed;

static int reserved_files;

void
loop_add(Watcher *watcher, WatcherCallback ready)
{
	*watcher = (Watcher){.ready = ready, .due = DT_NOEND};
	dlist_push_tail(&watchers, &watcher->node);
}

void
loop_remove(Watcher *watcher)
{
	for (pgsocket socket = 0; socket < nwatches; socket++)
		if (watches[socket].watcher == watcher)
			loop_watch(watcher, socket, 0);
	dlist_delete(&watcher->node);
}

static void
make_room(pgsocket socket)
{
	int size = Max(FIRST_SOCKETS, 2 * socket);
	Watch *larger = MemoryContextAllocZero(TopMemoryContext, size * sizeof(Watch));

	if (watches)
	{
		memcpy(larger, watches, nwatches * sizeof(Watch));
		pfree(watches);
	}
	watches = larger;
	nwatches = size;
}

void
loop_watch(Watcher *watcher, pgsocket socket, int events)
{
	Watch watch = {events != 0 ? watcher : NULL, events};

	Assert(socket != PGINVALID_SOCKET);
	if (socket >= nwatches)
		make_room(socket);
	watches_changed |= watches[socket].watcher != watch.watcher || watches[socket].events != events;
	watches[socket] = watch;
}

void
loop_pause(Watcher *watcher, bool is_paused)
{
	watches_changed |= watcher->is_paused != is_paused;
	watcher->is_paused = is_paused;
}

void
loop_reserve_files(int count)
{
	for (; reserved_files < count; reserved_files++)
		ReserveExternalFD();
	for (; reserved_files > count; reserved_files--)
		ReleaseExternalFD();
}

static bool
is_watched(pgsocket socket)
{
	return watches[socket].watcher && !watches[socket].watcher->is_paused;
}

/* A set cannot lose a member, so it is made anew when a socket comes or goes. */
static WaitEventSet *
wait_set(void)
{
	static WaitEventSet *set;
	int files = reserved_files;

	if (set && !watches_changed)
		return set;
	if (set)
		FreeWaitEventSet(set);

	/* A set is refused its own file if a third of all are reserved. */
	loop_reserve_files(0);
	set = wait_event_set_create(nwatches + 2);
	loop_reserve_files(files);
	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	for (pgsocket socket = 0; socket < nwatches; socket++)
		if (is_watched(socket))
			AddWaitEventToSet(set, watches[socket].events, socket, NULL, NULL);
	watches_changed = false;
	return set;
}

static long
milliseconds_left(TimestampTz until)
{
	dlist_iter each;

	dlist_foreach(each, &watchers)
		until = Min(until, dlist_container(Watcher, node, each.cur)->due);
	if (until == DT_NOEND)
		return -1;
	return TimestampDifferenceMilliseconds(GetCurrentTimestamp(), Max(until, 0));
}

static void
call_due_watchers(void)
{
	TimestampTz now = GetCurrentTimestamp();
	dlist_mutable_iter each;

	dlist_foreach_modify(each, &watchers)
	{
		Watcher *watcher = dlist_container(Watcher, node, each.cur);

		if (watcher->due > now)
			continue;
		watcher->due = DT_NOEND;
		watcher->ready(watcher, PGINVALID_SOCKET, 0);
	}
}

/* Sockets come first, so that no watcher takes an answer that is waiting for silence. */
void
loop_wait(TimestampTz until)
{
	WaitEvent events[MAX_EVENTS];
	int count = WaitEventSetWait(wait_set(), milliseconds_left(until), events, MAX_EVENTS,
								 PG_WAIT_EXTENSION);

	ResetLatch(MyLatch);
	for (int i = 0; i < count; i++)
	{
		pgsocket socket = events[i].fd;

		if ((events[i].events & WL_SOCKET_MASK) && is_watched(socket))
			watches[socket].watcher->ready(watches[socket].watcher, socket, (int) events[i].events);
	}
	call_due_watchers();
}
