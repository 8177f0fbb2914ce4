/*
 * link.h
 *	  An active source in a worker: its connection, and what it has yet to write.
 */
#ifndef TORNADO_LINK_H
#define TORNADO_LINK_H

#include "source/wrapper.h"

typedef struct Message
{
	MessageKind kind;
	TimestampTz at; /* rises strictly within a link */
	int length;
	char data[FLEXIBLE_ARRAY_MEMBER]; /* terminated */
} Message;

typedef struct Watch
{
	Link *link;
	pgsocket socket;
	int events;
} Watch;

struct Link
{
	MemoryContext context;
	DataSource *source;
	const Wrapper *wrapper; /* NULL until it has been loaded */
	bool wanted;			/* if not, it only has messages left to write */
	SourceState state;
	TimestampTz due; /* the next poll, or attempt to connect */
	int back_off;	 /* milliseconds */
	char *saved_position;

	/* what is not written yet */
	MemoryContext queue;
	List *messages;
	Size queued;
	char *position;
	int64 bytes;
	int64 skipped;
	char *error;
	bool status_changed;
	TimestampTz write_at; /* not before */
	TimestampTz last_arrival;

	/* for the receiver */
	MemoryContext connection_context; /* NULL while it is closed */
	void *connection;
	bool is_broken; /* it has failed, and is yet to be closed */
	bool is_up;
	List *watches;
	TimestampTz opened_at;
	TimestampTz heard_at;
	int connect_timeout;
	int idle_timeout;
};

/* This process's, in TopMemoryContext. */
extern List *links;

/* Set when any link's watches change. */
extern bool watches_changed;

/* Begin a transaction that reads Tornado's tables.  Exits if the extension is gone. */
extern void links_begin(void);
extern void links_commit(void);

/* Make the links those of the active sources of one kind.  Returns whether any was given up. */
extern bool links_follow_catalog(bool polled);

/*
 * Load the wrapper and make a call, as the source's owner.  If that raises an error the result is
 * false, and the link has failed, unless it only found a lock taken.
 */
extern bool link_call(Link *link, void (*call)(void *link));

/* Write the messages and the status, if it is time.  False if anything is left. */
extern bool link_write(Link *link, TimestampTz now);

/* Forget the messages, which the source can give again. */
extern void link_rewind(Link *link);

extern void link_close(Link *link);
extern void link_destroy(Link *link);

#endif
