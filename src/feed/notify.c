/*
 * notify.c
 *	  Sends results by NOTIFY, as long as the server's queue has room.
 *
 * One listener that is idle in a transaction, in any database, keeps the queue from draining.  A
 * full queue would fail the commit of every round, and with it the feed.
 */
#include "postgres.h"

#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "base/settings.h"
#include "feed/json.h"
#include "feed/listeners.h"
#include "feed/notify.h"

/* As in async.c: a payload must be shorter than this. */
#define PAYLOAD_LIMIT (BLCKSZ - NAMEDATALEN - 128)

/* An entry of the queue begins with this much, and the channel's whole name. */
#define ENTRY_OVERHEAD (20 + NAMEDATALEN)

/* Notifications wait in memory for the commit, where they take up to twice as much as this. */
#define TRANSACTION_LIMIT ((int64) 32 * 1024 * 1024)

/* An item of a spool: the channel and then the payload, both terminated. */
typedef struct Notification
{
	uint32 size;
	char strings[FLEXIBLE_ARRAY_MEMBER];
} Notification;

/* The Notifications that were put off, and how far they have been sent. */
static struct
{
	MemoryContext context; /* NULL if there are none */
	Spool *spool;
	uint64 position;
} overflow;

static void
put_off(const char *channel, const StringInfoData *payload)
{
	Size channel_size = strlen(channel) + 1;
	Notification *item;

	if (!overflow.context)
	{
		MemoryContext caller = CurrentMemoryContext;

		overflow.context = AllocSetContextCreate(TopMemoryContext, "tornado notifications",
												 ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(overflow.context);
		overflow.spool = spool_create();
		overflow.position = 0;
		MemoryContextSwitchTo(caller);
	}
	item = spool_add(overflow.spool, sizeof(Notification) + channel_size + payload->len + 1);
	memcpy(item->strings, channel, channel_size);
	memcpy(item->strings + channel_size, payload->data, payload->len);
}

bool
notify_has_overflow(void)
{
	return overflow.context != NULL;
}

void
notify_send_overflow(void)
{
	for (int64 pending = 0; pending < TRANSACTION_LIMIT;)
	{
		const Notification *item = spool_read(overflow.spool, &overflow.position);

		if (!item)
		{
			MemoryContextDelete(overflow.context);
			overflow.context = NULL;
			return;
		}
		Async_Notify(item->strings, item->strings + strlen(item->strings) + 1);
		pending += ENTRY_OVERHEAD + item->size;
	}
}

void
notifier_init(Notifier *notifier)
{
	LOCAL_FCINFO(call, 0);
	double usage;

	InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, NULL);
	usage = DatumGetFloat8(pg_notification_queue_usage(call));

	/* Entries do not cross pages, so in the worst case each page is half empty. */
	notifier->room =
		(int64) ((tornado_notify_queue_share - usage) * notify_queue_pages() * BLCKSZ / 2);
	notifier->pending = 0;
	initStringInfo(&notifier->payload);
	listeners_hold();
}

void
notification_write(StringInfo payload, const char *query, int query_length, const FeedEntry *entry,
				   Size limit)
{
	json_append_literal(payload, "{\"query\":");
	json_append_string(payload, query, query_length);
	json_append_literal(payload, ",\"seq\":");
	json_append_integer(payload, entry->seq);
	json_append_literal(payload, ",\"op\":\"");
	appendStringInfoString(payload, feed_op_name(entry->op));
	if (entry->cause != CAUSE_NONE)
	{
		json_append_literal(payload, "\",\"event_time\":");
		json_append_time(payload, entry->event_time);
		json_append_literal(payload, ",\"since\":");
		json_append_time(payload, entry->since);
		json_append_literal(payload, ",\"cause\":\"");
		appendStringInfoString(payload, event_cause_name(entry->cause));
	}
	if (payload->len + strlen("\",\"data\":}") + entry->length < limit)
	{
		json_append_literal(payload, "\",\"data\":");
		appendBinaryStringInfo(payload, entry->data, entry->length);
	}
	else
		json_append_literal(payload, "\",\"truncated\":true");
	appendStringInfoCharMacro(payload, '}');
}

/* Results mostly follow each other on one channel. */
static void
turn_to(Notifier *notifier, const text *channel)
{
	int length = (int) VARSIZE_ANY_EXHDR(channel);

	if (length == notifier->channel_length &&
		memcmp(notifier->channel, VARDATA_ANY(channel), length) == 0)
		return;
	text_to_cstring_buffer(channel, notifier->channel, sizeof(notifier->channel));
	notifier->channel_length = (int) strlen(notifier->channel);
	notifier->is_heard = listeners_may_exist(notifier->channel);
}

void
notifier_send(Notifier *notifier, const QueryRef *query, const FeedEntry *entry)
{
	StringInfo payload = &notifier->payload;
	const char *channel = notifier->channel;

	turn_to(notifier, query->channel);
	if (notifier->room <= 0 || !notifier->is_heard)
		return;
	resetStringInfo(payload);
	notification_write(payload, VARDATA_ANY(query->name), (int) VARSIZE_ANY_EXHDR(query->name),
					   entry, PAYLOAD_LIMIT);
	if (notifier->pending < TRANSACTION_LIMIT)
		Async_Notify(channel, payload->data);
	else
		put_off(channel, payload);
	notifier->pending += ENTRY_OVERHEAD + payload->len;
	notifier->room -= ENTRY_OVERHEAD + payload->len;
}
