/*
 * notify.h
 *	  Sends results by NOTIFY, as long as the server's queue has room.
 */
#ifndef TORNADO_NOTIFY_H
#define TORNADO_NOTIFY_H

#include "lib/stringinfo.h"

#include "feed/entry.h"
#include "feed/result.h"

/* For one transaction. */
typedef struct Notifier
{
	int64 room;	   /* bytes */
	int64 pending; /* bytes that wait in memory for the commit */
	StringInfoData payload;

	/* of the last result */
	char channel[NAMEDATALEN];
	int channel_length;
	bool is_heard;
} Notifier;

/* What a payload has besides its entry's line, but for an unusually long name. */
#define NOTIFICATION_OVERHEAD 128

/* The JSON of a notification.  It leaves out the data rather than reach the limit. */
extern void notification_write(StringInfo payload, const char *query, int query_length,
							   const FeedEntry *entry, Size limit);

extern void notifier_init(Notifier *notifier);
extern void notifier_send(Notifier *notifier, const QueryRef *query, const FeedEntry *entry);

/*
 * What does not fit in memory is put off until its results have committed.  Then call the second in
 * one transaction after another, for as long as the first says so.
 */
extern bool notify_has_overflow(void);
extern void notify_send_overflow(void);

#endif
