/*
 * group.c
 *	  The keys that the results of one change have.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "event/query.h"
#include "feed/json.h"

/* Buffers beyond this size are not kept from one group to the next. */
#define KEPT_SIZE ((Size) 1024 * 1024)

static void
allocate_buffers(Group *group)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	group->capacity = 16;
	group->touches = palloc(sizeof(Touch) * group->capacity);
	group->rows_capacity = 1024;
	group->rows = palloc(group->rows_capacity);
	MemoryContextSwitchTo(caller);
}

Touch *
group_touch(Group *group, const QueryResult *row)
{
	int length;
	const char *text = rule_key_of(group->query->rule, row->data, row->length, &length);
	EventKey *key = key_enter(&group->query->keys, text, length);

	if (key->touch > 0)
		return &group->touches[key->touch - 1];
	if (!group->touches)
		allocate_buffers(group);
	if (group->ntouches == group->capacity)
	{
		group->capacity *= 2;
		group->touches = repalloc_huge(group->touches, sizeof(Touch) * group->capacity);
	}
	key->touch = ++group->ntouches;
	group->touches[key->touch - 1] = (Touch){key, key->count};
	return &group->touches[key->touch - 1];
}

void
group_keep_row(Group *group, Touch *touch, const QueryResult *row)
{
	char *to;

	touch->offset = group->rows_size;
	touch->length = row->length + (row->exact_length > 0 ? 1 + row->exact_length : 0);
	group->rows_size += touch->length;
	if (group->rows_size > group->rows_capacity)
	{
		group->rows_capacity = 2 * group->rows_size;
		group->rows = repalloc_huge(group->rows, group->rows_capacity);
	}
	to = memcpy(group->rows + touch->offset, row->data, row->length);
	if (row->exact_length > 0)
	{
		to[row->length] = EXACT_SEPARATOR;
		memcpy(to + row->length + 1, row->exact, row->exact_length);
	}
}

QueryResult
group_row(const Group *group, const Touch *touch)
{
	QueryResult row = {
		.query = group->query->ref, .data = group->rows + touch->offset, .length = touch->length};

	row_split_exact(row.data, &row.length, &row.exact, &row.exact_length);
	return row;
}

void
group_clear(Group *group)
{
	for (int i = 0; i < group->ntouches; i++)
	{
		group->touches[i].key->touch = 0;
		key_unchanged(&group->query->keys, group->touches[i].key);
	}
	group->ntouches = 0;
	group->rows_size = 0;
	if (group->touches && group->rows_capacity + sizeof(Touch) * group->capacity > KEPT_SIZE)
	{
		pfree(group->touches);
		pfree(group->rows);
		allocate_buffers(group);
	}
}
