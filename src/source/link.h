/*
 * link.h
 *	  An active source in a worker: its connection, and what it has yet to write.
 */
#ifndef TORNADO_LINK_H
#define TORNADO_LINK_H

#include "source/backlog.h"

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
	Backlog backlog;
	char *position;
	bool awaits_commit; /* the wrapper wants to hear of it */
	int64 bytes;
	char *error;
	bool status_changed;
	TimestampTz write_at; /* not before */
	int write_back_off;	  /* while the target takes no rows */

	/* for the receiver */
	void *memory;					  /* the wrapper's */
	MemoryContext connection_context; /* NULL while it is closed */
	void *connection;
	bool is_ending; /* it has failed or finished, and is yet to be closed */
	bool is_up;
	TimestampTz opened_at;
	TimestampTz heard_at;
	int connect_timeout;
	int idle_timeout;
};

/* This process's, in TopMemoryContext. */
extern List *links;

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

/* Are there messages or a position to write? */
extern bool link_has_work(const Link *link);

/* Write the messages and the status, if it is time.  False if anything is left. */
extern bool link_write(Link *link, TimestampTz now);

/* Forget the messages, which the source can give again. */
extern void link_rewind(Link *link);

extern void link_close(Link *link);
extern void link_destroy(Link *link);

#endif
