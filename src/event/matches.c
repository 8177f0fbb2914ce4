/*
 * matches.c
 *	  'matches' with a key: one add for a key and a change, and then none during its cool-down.
 *
 * The merge does not net these results.  A remove says that the updated row matched before.
 */
#include "postgres.h"

#include "event/query.h"

static void
take(Group *group, int32 node, const QueryResult *row, int64 count)
{
	Touch *touch = group_touch(group, row);

	if (count < 0)
		touch->had_remove = true;
	else if (touch->length == 0)
		group_keep_row(group, touch, row);
}

static void
end_group(Group *group)
{
	EventQuery *query = group->query;
	const Occasion *occasion = &group->occasion;

	for (int i = 0; i < group->ntouches; i++)
	{
		const Touch *touch = &group->touches[i];
		QueryResult row;
		FeedEntry entry;

		if (touch->had_remove || touch->key->phase == PHASE_COOLING)
			continue;
		row = group_row(group, touch);
		entry = entry_of_row(&row, FEED_ADD);
		entry.cause = occasion->cause;
		entry.event_time = entry.since = occasion->event_time;
		publish_entry(group->publisher, &row, &entry);
		if (query->rule->of.delays[DELAY_COOLDOWN] > 0)
			key_set_phase(&query->keys, touch->key, PHASE_COOLING, occasion->clock);
	}
}

static TimestampTz
next_timer(EventQuery *query)
{
	return event_query_first_due(query, &query->keys.arriving, DELAY_COOLDOWN);
}

static void
fire(Publisher *publisher, EventQuery *query, TimestampTz due)
{
	key_set_phase(&query->keys, key_first(&query->keys.arriving), PHASE_ABSENT, due);
}

const RuleMethods matches_methods = {take, end_group, next_timer, fire};
