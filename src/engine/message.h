/*
 * message.h
 *	  What the coordinator and an evaluator say to each other.
 *
 * The coordinator sends a Briefing.  The evaluator answers with any number of Replies that carry
 * results, and then with one that is the last.
 */
#ifndef TORNADO_MESSAGE_H
#define TORNADO_MESSAGE_H

#include "datatype/timestamp.h"

/* Followed by the partition map, the snapshot and the records, each maximally aligned. */
typedef struct Briefing
{
	int32 nslots;
	uint32 map_size;
	uint32 snapshot_size;
	bool forced;
} Briefing;

/* Followed by items of result_write(); the last one by Interests, if they have changed. */
typedef struct Reply
{
	TimestampTz due; /* when it has work without any change */
	bool is_last;
	bool is_timed; /* an answer depends on the wall clock */
	bool has_interests;
} Reply;

/* At the start of the shared segment of one evaluator; its two queues follow. */
typedef struct Mailbox
{
	Oid database;
	int slot;
	struct PGPROC *coordinator;
} Mailbox;

#define MAILBOX_QUEUE_SIZE ((Size) 2 * 1024 * 1024)
#define MAILBOX_SIZE (MAXALIGN(sizeof(Mailbox)) + 2 * MAILBOX_QUEUE_SIZE)

#define mailbox_briefings(mailbox) ((void *) ((char *) (mailbox) + MAXALIGN(sizeof(Mailbox))))
#define mailbox_replies(mailbox)                                                                   \
	((void *) ((char *) mailbox_briefings(mailbox) + MAILBOX_QUEUE_SIZE))

#endif
