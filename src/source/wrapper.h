/*
 * wrapper.h
 *	  The interface of a wrapper, which turns what a source sends into messages.
 *
 * A wrapper either is polled, and may take its time; or waits in the event loop of net/loop.h, and
 * must never block, since one process serves all such sources.  Those that need a library are in
 * modules of their own, tornado_<name>, which export tornado_wrapper().
 */
#ifndef TORNADO_WRAPPER_H
#define TORNADO_WRAPPER_H

#include "datatype/timestamp.h"

#include "net/options.h"
#include "source/source.h"

/* Rises with each change of this file, so that a stale module is refused. */
#define WRAPPER_VERSION 2

/* Of a message or a frame. */
#define MAX_MESSAGE_BYTES (16 * 1024 * 1024)

/* For link_fail_for(): until the source is activated anew or replaced. */
#define FOR_EVER (-1)

/* An active source in a worker. */
typedef struct Link Link;

typedef enum MessageKind
{
	MESSAGE_JSON,	 /* in UTF-8 */
	MESSAGE_FRAME,	 /* bytes for the frame column */
	MESSAGE_ROW,	 /* for each column its name, then "-" for null or "=" and its text; all
					  * terminated */
	MESSAGE_TOO_LONG /* stands for one beyond the limit, and has no data */
} MessageKind;

typedef struct Message
{
	MessageKind kind;
	int length;
	const char *data;
	const char *topic; /* these two are in UTF-8, or NULL */
	const char *event;
	bool is_repeatable; /* unless it commits, the next connection will bring it again */
	TimestampTz at;		/* set by the link; rises strictly */
} Message;

typedef struct Wrapper
{
	int version;
	const char *const *options; /* its own, up to a NULL */
	int files;					/* that a connection keeps open */

	/* For create_source(): raise an error unless the options will do.  May set source->relation. */
	void (*check)(DataSource *source);

	/* Where a replacement starts, given where the old definition got to.  NULL is the beginning. */
	char *(*carry_on)(const DataSource *old, const DataSource *new, char *position);

	/*
	 * Fetch what follows the position, which is NULL at first; returns whether more is waiting.  It
	 * runs in a transaction, as the source's owner.  An error fails the link.
	 */
	bool (*poll)(Link *link, const DataSource *source, const char *position);

	/*
	 * Begin to connect, like a poll.  Returns the connection, which the others are given, and which
	 * is in CurrentMemoryContext until it has been closed.  They run outside any transaction.
	 */
	void *(*open)(Link *link, const DataSource *source, const char *position);
	void (*pause)(void *connection, bool is_paused); /* while the link has no room for more */
	void (*committed)(void *connection);			 /* after link_await_commit() */
	void (*close)(void *connection);
} Wrapper;

/* Raises an error for a name that is unknown, or whose module is not installed. */
extern const Wrapper *wrapper_load(const char *name);
extern bool wrapper_is_polled(const char *name);

/* Also the options that the wrapper leaves to the core. */
extern void wrapper_check_options(const Wrapper *wrapper, DataSource *source);

/*
 * What follows a position's first line, which names its format; "" for NULL.  Raises an error for a
 * format other than this.
 */
extern PGDLLEXPORT const char *wrapper_position(const char *position, const char *format);

extern const Wrapper table_wrapper;

extern PGDLLEXPORT const Wrapper *tornado_wrapper(void);

/* What a wrapper tells.  Each may be called from a library's callback. */
extern PGDLLEXPORT void link_connected(Link *link);

/* Before the messages that are in these bytes.  False if the link wants no more. */
extern PGDLLEXPORT bool link_heard(Link *link, Size bytes);

/* The link makes a copy. */
extern PGDLLEXPORT void link_message(Link *link, const Message *message);

/* It is stored along with the messages so far. */
extern PGDLLEXPORT void link_set_position(Link *link, const char *position);

/* Have the wrapper's committed() called once the messages so far and the position are durable. */
extern PGDLLEXPORT void link_await_commit(Link *link);

/* Zeroes at first, and the same for all of the link's connections. */
extern PGDLLEXPORT void *link_memory(Link *link, Size size);

/* The connection has ended well.  It will be closed, and opened again at that time. */
extern PGDLLEXPORT void link_rest(Link *link, TimestampTz until);

/*
 * The connection will be closed, and opened again after a back-off of at least so long.  Never tell
 * it an option's value.
 */
extern PGDLLEXPORT void link_fail_for(Link *link, const char *why, int64 least_ms);

static inline void
link_fail(Link *link, const char *why)
{
	link_fail_for(link, why, 0);
}

#endif
