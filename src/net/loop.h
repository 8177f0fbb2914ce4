/*
 * loop.h
 *	  The event loop of a worker that serves many connections, and must wait for none of them.
 *
 * A client of a protocol is a watcher: it says which sockets and which time it waits for.  The
 * worker calls loop_wait(), outside any transaction, and then looks at what the callbacks have
 * left.
 */
#ifndef TORNADO_LOOP_H
#define TORNADO_LOOP_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"

typedef struct Watcher Watcher;

/* For the watcher's time, the socket is PGINVALID_SOCKET and there are no events. */
typedef void (*WatcherCallback)(Watcher *watcher, pgsocket socket, int events);

struct Watcher
{
	dlist_node node;
	WatcherCallback ready;
	TimestampTz due; /* may be set at any time; DT_NOEND at first, and once it has come */
	bool is_paused;
};

/* In a callback, a watcher may remove itself but no other. */
extern PGDLLEXPORT void loop_add(Watcher *watcher, WatcherCallback ready);
extern PGDLLEXPORT void loop_remove(Watcher *watcher);

/* WL_SOCKET_READABLE, WL_SOCKET_WRITEABLE or both; or 0 to stop, whoever was watching. */
extern PGDLLEXPORT void loop_watch(Watcher *watcher, pgsocket socket, int events);

/* Leave its sockets unwatched for a while.  Its time still comes. */
extern PGDLLEXPORT void loop_pause(Watcher *watcher, bool is_paused);

/* Have fd.c leave room for this many files in all, which the connections keep open. */
extern void loop_reserve_files(int count);

/*
 * Wait for a socket, a watcher's time, the latch or this time; then call the watchers that are due.
 */
extern void loop_wait(TimestampTz until);

#endif
