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
	int64 room; /* bytes */
	StringInfoData payload;
} Notifier;

extern void notifier_init(Notifier *notifier);
extern void notifier_send(Notifier *notifier, const QueryRef *query, const FeedEntry *entry);

#endif
