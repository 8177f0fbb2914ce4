/*
 * steps.c
 *	  'changes' with every and no key: the feed catches up with the answer at each step.
 *
 * An EventKey here is a whole row, and its count is what the answer has more than the feed.  So
 * only the rows that have changed since the last step are kept.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "event/query.h"

static void
release(EventQuery *query, EventKey *key)
{
	key_set_row(&query->keys, key, ROW_FIRST, NULL, 0);
	key_release(&query->keys, key);
}

/* The key's ROW_FIRST is needed only for a row's exact values. */
static void
take(Group *group, int32 node, const QueryResult *row, int64 count)
{
	EventQuery *query = group->query;
	Touch *touch = group_touch(group, row);
	EventKey *key = touch->key;

	key->count += publish_count(group->publisher, node, row, count);
	if (key->count == 0)
	{
		release(query, key);
		return;
	}
	if (row->exact_length > 0)
	{
		group_keep_row(group, touch, row);
		key_set_row(&query->keys, key, ROW_FIRST, group->rows + touch->offset, touch->length);
	}
	event_query_hold(query, key, &group->occasion);
}

/* Removes first, and otherwise in the order of the merge. */
static int
compare_rows(const ListCell *a, const ListCell *b)
{
	const EventKey *left = lfirst(a);
	const EventKey *right = lfirst(b);

	if ((left->count < 0) != (right->count < 0))
		return left->count < 0 ? -1 : 1;
	return key_compare_text(left, right);
}

static void
step(Publisher *publisher, EventQuery *query)
{
	List *keys = list_copy(query->keys.held);
	ListCell *cell;

	list_sort(keys, compare_rows);
	foreach(cell, keys)
	{
		EventKey *key = lfirst(cell);
		QueryResult row = key_row(key, ROW_FIRST);
		FeedOp op = key->count < 0 ? FEED_REMOVE : FEED_ADD;

		row.query = query->ref;
		row.data = key->text;
		row.length = key->length;
		for (; key->count != 0; key->count += op == FEED_ADD ? -1 : 1)
		{
			FeedEntry entry = entry_of_row(&row, op);

			CHECK_FOR_INTERRUPTS();
			publish_entry(publisher, &row, &entry);
		}
		release(query, key);
	}
	list_free(keys);
}

const RuleMethods steps_methods = {take, .step = step};
