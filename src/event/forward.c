/*
 * forward.c
 *	  Events on a sharded stream.
 *
 * A key's rows may be on several nodes, so only the hub sees it whole, and the keys and timers are
 * there.  A node sends its rows as for any query, but with a NODE_CHANGE before those of each
 * change.  That tells the hub which rows go together, why they came, and when.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "event/events.h"
#include "event/query.h"

static void
send_occasion(const Group *group)
{
	StringInfoData data;

	initStringInfo(&data);
	pq_sendint8(&data, group->occasion.cause);
	pq_sendint8(&data, group->occasion.registers);
	pq_sendint64(&data, group->occasion.event_time);
	publish_change(group->publisher, &group->query->ref, data.data, data.len);
	pfree(data.data);
}

/* Under 'matches' too the hub gets the removes. */
static void
take(Group *group, int32 node, const QueryResult *row, int64 count)
{
	if (!group->has_rows)
		send_occasion(group);
	for (int64 i = 0; i < count || i < -count; i++)
		publish_row(group->publisher, node, row, count > 0 ? FEED_ADD : FEED_REMOVE);
}

const RuleMethods forward_methods = {take};

void
events_relay_change(const QueryRef *query, const char *data, int length, TimestampTz wall)
{
	StringInfoData message = {unconstify(char *, data), length};
	QueryEntry *entry = query_entry_find(query->id);
	Occasion *occasion;

	if (!entry || entry->has_ended)
		return;
	occasion = &event_query_open(entry)->relayed;
	occasion->clock = wall;
	occasion->cause = (EventCause) pq_getmsgbyte(&message);
	occasion->registers = pq_getmsgbyte(&message) != 0;
	occasion->event_time = pq_getmsgint64(&message);
}
