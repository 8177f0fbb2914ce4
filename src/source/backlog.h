/*
 * backlog.h
 *	  The messages of a link that are not written yet.
 */
#ifndef TORNADO_SOURCE_BACKLOG_H
#define TORNADO_SOURCE_BACKLOG_H

#include "source/wrapper.h"

/* With so much waiting, a link is no longer read. */
#define BACKLOG_BYTES ((Size) 16 * 1024 * 1024)

typedef struct Backlog
{
	MemoryContext context;
	List *messages; /* whose data is terminated */
	Size bytes;
	TimestampTz last_arrival;
} Backlog;

extern void backlog_init(Backlog *backlog, MemoryContext parent);
extern void backlog_clear(Backlog *backlog);

/* Add a copy, which has arrived at that time or just after the one before. */
extern void backlog_add(Backlog *backlog, const Message *message, TimestampTz at);

/* Move the messages of another to the end. */
extern void backlog_take(Backlog *backlog, Backlog *other);

/* Returns whether there were any. */
extern bool backlog_drop_repeatable(Backlog *backlog);

#endif
