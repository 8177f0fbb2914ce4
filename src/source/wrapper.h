/*
 * wrapper.h
 *	  The interface of a wrapper, which turns what a source sends into messages.
 *
 * A wrapper either is polled, and may take its time; or waits on sockets, and must never block,
 * since one process serves all such sources.  Those that need a library are modules of their own,
 * tornado_<name>, which export tornado_wrapper().
 */
#ifndef TORNADO_WRAPPER_H
#define TORNADO_WRAPPER_H

#include "datatype/timestamp.h"

#include "source/options.h"

/* Rises with each change of this file, so that a stale module is refused. */
#define WRAPPER_VERSION 1

/* Of a message or a frame. */
#define MAX_MESSAGE_BYTES (16 * 1024 * 1024)

/* An active source in a worker. */
typedef struct Link Link;

typedef enum MessageKind
{
	MESSAGE_JSON,  /* an object, in UTF-8 */
	MESSAGE_FRAME, /* bytes for the frame column */
	MESSAGE_ROW /* for each column its name, then "-" for null or "=" and its text; all terminated
				 */
} MessageKind;

typedef struct Wrapper
{
	int version;
	const char *const *options; /* its own, up to a NULL */
	int files;					/* that a connection keeps open */

	/* For create_source(): raise an error unless the options will do.  May set source->relation. */
	void (*check)(DataSource *source);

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
	void (*ready)(void *connection, pgsocket socket, int events);
	void (*close)(void *connection);

	/* Do what is due, for all connections.  Returns when more is; "now" if it has done anything. */
	TimestampTz (*keep_time)(TimestampTz now);
} Wrapper;

/* Raises an error for a name that is unknown, or whose module is not installed. */
extern const Wrapper *wrapper_load(const char *name);
extern bool wrapper_is_polled(const char *name);

/* Also the options that the wrapper leaves to the core. */
extern void wrapper_check_options(const Wrapper *wrapper, DataSource *source);

extern const Wrapper table_wrapper;

extern PGDLLEXPORT const Wrapper *tornado_wrapper(void);

/* What a wrapper tells.  Each may be called from a library's callback. */
extern PGDLLEXPORT void link_connected(Link *link);
extern PGDLLEXPORT void link_message(Link *link, MessageKind kind, const char *data, Size length);
extern PGDLLEXPORT void link_skip_too_long(Link *link);

/* Before the messages that are in these bytes.  False if the link has failed, and wants no more. */
extern PGDLLEXPORT bool link_heard(Link *link, Size bytes);

/* While it has none, its sockets are not watched. */
extern PGDLLEXPORT bool link_has_room(const Link *link);

/* The connection will be closed, and opened again later.  Never tell it an option's value. */
extern PGDLLEXPORT void link_fail(Link *link, const char *why);

/* It is stored along with the messages so far. */
extern PGDLLEXPORT void link_set_position(Link *link, const char *position);

/* WL_SOCKET_READABLE, WL_SOCKET_WRITEABLE, both; or 0 to stop. */
extern PGDLLEXPORT void link_watch(Link *link, pgsocket socket, int events);

#endif
