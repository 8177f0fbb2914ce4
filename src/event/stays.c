/*
 * stays.c
 *	  'changes' with a key: an add when a key comes, and a remove when it goes.
 *
 *		ABSENT --comes--> ARRIVING --add_after--> PRESENT --goes--> LEAVING --remove_after--> ABSENT
 *				  (goes: back to ABSENT)				   (comes: back to PRESENT)
 *
 * A phase is left out if its delay is not given.  The feed should have the keys that are PRESENT or
 * LEAVING, and has those with a ROW_SHOWN.  send_key() makes the two agree: at once, or with every
 * at the next step.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/compat.h"
#include "event/query.h"

static int64
delay_of(const EventQuery *query, Delay delay)
{
	return query->rule->of.delays[delay];
}

static bool
belongs_in_feed(const EventKey *key)
{
	return key->phase == PHASE_PRESENT || key->phase == PHASE_LEAVING;
}

/* An action holds the source that the add named, whatever the key's last row names. */
static void
publish_key(Publisher *publisher, const EventQuery *query, const EventKey *key, FeedOp op)
{
	QueryResult shown = key_row(key, ROW_SHOWN);
	QueryResult row = op == FEED_ADD ? shown : key_row(key, ROW_LAST);
	FeedEntry entry = entry_of_row(&row, op);

	entry.cause = op == FEED_ADD ? key->came_by : key->went_by;
	entry.event_time = op == FEED_ADD ? key->came : Max(key->went, key->shown_since);
	entry.since = key->shown_since;
	shown.query = query->ref;
	publish_entry(publisher, &shown, &entry);
}

/* If the key went and came back between two steps, then to the feed its stay goes on. */
static void
send_key(Publisher *publisher, EventQuery *query, EventKey *key)
{
	KeyTable *keys = &query->keys;

	if (belongs_in_feed(key) && !key->rows[ROW_SHOWN])
	{
		key->rows[ROW_SHOWN] = key->rows[ROW_FIRST];
		key->rows[ROW_FIRST] = NULL;
		key->shown_since = key->since;
		publish_key(publisher, query, key, FEED_ADD);
	}
	else if (!belongs_in_feed(key) && key->rows[ROW_SHOWN])
	{
		publish_key(publisher, query, key, FEED_REMOVE);
		key_set_row(keys, key, ROW_SHOWN, NULL, 0);
	}
	if (belongs_in_feed(key))
		key->since = key->shown_since;
	if (key->phase != PHASE_ARRIVING)
		key_set_row(keys, key, ROW_FIRST, NULL, 0);
	if (key->phase != PHASE_LEAVING)
		key_set_row(keys, key, ROW_LAST, NULL, 0);
	key_release(keys, key);
}

static void
enter_phase(Publisher *publisher, EventQuery *query, EventKey *key, Phase phase,
			const Occasion *occasion)
{
	key_set_phase(&query->keys, key, phase, occasion->clock);
	if (delay_of(query, DELAY_EVERY) > 0 && belongs_in_feed(key) != (key->rows[ROW_SHOWN] != NULL))
		event_query_hold(query, key, occasion);
	else
		send_key(publisher, query, key);
}

static void
end_dwell(Publisher *publisher, EventQuery *query, EventKey *key, const Occasion *occasion)
{
	key->came = key->since == DT_NOBEGIN ? DT_NOBEGIN
										 : time_after(key->since, delay_of(query, DELAY_ADD_AFTER));
	key->came_by = CAUSE_TIME;
	enter_phase(publisher, query, key, PHASE_PRESENT, occasion);
}

/* Does the change end a stay or a gap that has lasted long enough by the rows' own times? */
static void
catch_up(const Group *group, const Touch *touch)
{
	EventQuery *query = group->query;
	TimestampTz time = group->occasion.event_time;
	EventKey *key = touch->key;

	if (key->phase == PHASE_ARRIVING && key->count == 0 &&
		time >= deadline_after(key->since, delay_of(query, DELAY_ADD_AFTER)))
		end_dwell(group->publisher, query, key, &group->occasion);
	else if (key->phase == PHASE_LEAVING && key->count > 0 &&
			 time >= deadline_after(key->went, delay_of(query, DELAY_REMOVE_AFTER)))
		enter_phase(group->publisher, query, key, PHASE_ABSENT, &group->occasion);
}

static void
go(const Group *group, const Touch *touch)
{
	EventQuery *query = group->query;
	EventKey *key = touch->key;
	bool lingers = key->phase == PHASE_PRESENT && delay_of(query, DELAY_REMOVE_AFTER) > 0;

	if (key->phase == PHASE_PRESENT)
	{
		key->went = Max(group->occasion.event_time, key->since);
		key->went_by = group->occasion.cause;
		key_set_row(&query->keys, key, ROW_LAST, group->rows + touch->offset, touch->length);
	}
	enter_phase(group->publisher, query, key, lingers ? PHASE_LEAVING : PHASE_ABSENT,
				&group->occasion);
}

static void
come(const Group *group, const Touch *touch)
{
	EventQuery *query = group->query;
	EventKey *key = touch->key;
	bool dwells = key->phase == PHASE_ABSENT && delay_of(query, DELAY_ADD_AFTER) > 0;

	if (key->phase == PHASE_ABSENT)
	{
		key->since = key->came = group->occasion.event_time;
		key->came_by = group->occasion.cause;
		key_set_row(&query->keys, key, ROW_FIRST, group->rows + touch->offset, touch->length);
	}
	enter_phase(group->publisher, query, key, dwells ? PHASE_ARRIVING : PHASE_PRESENT,
				&group->occasion);
}

/* The rows themselves are kept as announced, so a key needs only their number. */
static void
take(Group *group, int32 node, const QueryResult *row, int64 count)
{
	Touch *touch = group_touch(group, row);
	EventKey *key = touch->key;

	count = publish_count(group->publisher, node, row, count);
	if (count == 0)
		return;
	key->count = Max(key->count + count, 0);
	if (touch->count == 0 ? count > 0 && touch->length == 0 : key->count == 0)
		group_keep_row(group, touch, row);
}

/* What is sent late comes first; then, as in any feed, the removes and then the adds. */
static void
end_group(Group *group)
{
	const Touch *end = group->touches + group->ntouches;

	for (const Touch *touch = group->touches; touch < end; touch++)
		if (touch->count != touch->key->count)
		{
			key_changed(&group->query->keys, touch->key);
			catch_up(group, touch);
		}
	for (const Touch *touch = group->touches; touch < end; touch++)
		if (touch->count > 0 && touch->key->count == 0)
			go(group, touch);
	for (const Touch *touch = group->touches; touch < end; touch++)
		if (touch->count == 0 && touch->key->count > 0)
			come(group, touch);
}

static TimestampTz
next_timer(EventQuery *query)
{
	TimestampTz add = event_query_first_due(query, &query->keys.arriving, DELAY_ADD_AFTER);
	TimestampTz remove = event_query_first_due(query, &query->keys.leaving, DELAY_REMOVE_AFTER);

	return Min(add, remove);
}

/* Removes first, each kind by its time.  Unlike the order of a queue, that survives a restart. */
static int
compare_events(const ListCell *a, const ListCell *b)
{
	const EventKey *left = lfirst(a);
	const EventKey *right = lfirst(b);
	bool goes = left->rows[ROW_SHOWN] && left->phase != PHASE_ARRIVING;
	bool right_goes = right->rows[ROW_SHOWN] && right->phase != PHASE_ARRIVING;
	TimestampTz left_time = goes ? left->went : left->since;
	TimestampTz right_time = goes ? right->went : right->since;

	if (goes != right_goes)
		return goes ? -1 : 1;
	return left_time != right_time ? timestamp_cmp_internal(left_time, right_time)
								   : key_compare_text(left, right);
}

static List *
append_due(List *keys, EventQuery *query, dlist_head *queue, Delay delay, TimestampTz due)
{
	dlist_iter iterator;

	dlist_foreach(iterator, queue)
	{
		EventKey *key = dlist_container(EventKey, timer, iterator.cur);

		if (deadline_after(key->began, delay_of(query, delay)) > due)
			break;
		keys = lappend(keys, key);
	}
	return keys;
}

static void
fire(Publisher *publisher, EventQuery *query, TimestampTz due)
{
	const Occasion occasion = {due, due, CAUSE_TIME, .is_moment = true};
	List *keys = append_due(NIL, query, &query->keys.leaving, DELAY_REMOVE_AFTER, due);
	ListCell *cell;

	keys = append_due(keys, query, &query->keys.arriving, DELAY_ADD_AFTER, due);
	list_sort(keys, compare_events);
	foreach(cell, keys)
	{
		EventKey *key = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (key->phase == PHASE_ARRIVING)
			end_dwell(publisher, query, key, &occasion);
		else
			enter_phase(publisher, query, key, PHASE_ABSENT, &occasion);
	}
	list_free(keys);
}

static void
send_all(Publisher *publisher, EventQuery *query, List *keys)
{
	ListCell *cell;

	list_sort(keys, compare_events);
	foreach(cell, keys)
	{
		CHECK_FOR_INTERRUPTS();
		send_key(publisher, query, lfirst(cell));
	}
	list_free(keys);
}

static void
step(Publisher *publisher, EventQuery *query)
{
	send_all(publisher, query, list_copy(query->keys.held));
}

void
stays_end_all(Publisher *publisher, EventQuery *query, TimestampTz clock)
{
	List *keys = key_table_list(&query->keys);
	ListCell *cell;

	foreach(cell, keys)
	{
		EventKey *key = lfirst(cell);

		if (key->phase == PHASE_PRESENT && key->rows[ROW_SHOWN])
		{
			const text *shown = key->rows[ROW_SHOWN];

			key->went = clock;
			key->went_by = CAUSE_QUERY;
			key_set_row(&query->keys, key, ROW_LAST, VARDATA(shown),
						(int) VARSIZE(shown) - VARHDRSZ);
		}
		key_set_phase(&query->keys, key, PHASE_ABSENT, clock);
	}
	send_all(publisher, query, keys);
}

const RuleMethods stays_methods = {take, end_group, next_timer, fire, step};
