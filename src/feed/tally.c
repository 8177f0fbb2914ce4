/*
 * tally.c
 *	  Sums up the counts of equal rows, in bounded memory.
 *
 * Sorting brings equal rows together.  The sort is by a hash first, which mostly decides it.  In
 * the log of an answer that changes fast most rows cancel out, so recent ones are first summed in a
 * hash table, and only what is left of them is sorted.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "base/compat.h"
#include "feed/tally.h"

/* Of the keys that are summed before they are sorted. */
#define RECENT_SIZE (4 * 1024 * 1024)

/* A key of the sort is this, the data, the exact values, and the count. */
typedef struct Head
{
	int32 vl_len_;
	uint32 hash;
	int32 node;
	int32 length;
} Head;

uint32
counted_row_hash(const CountedRow *row)
{
	return hash_bytes((const unsigned char *) row->data, row->length) + (uint32) row->node;
}

static CountedRow
row_of(const bytea *key)
{
	const Head *head = (const Head *) key;
	const char *count = (const char *) key + VARSIZE(key) - sizeof(int64);
	CountedRow row = {head->node, (const char *) (head + 1), head->length};

	memcpy(&row.count, count, sizeof(int64));
	row.exact = row.data + row.length;
	row.exact_length = (int) (count - row.exact);
	return row;
}

static bool
same_row(const CountedRow *a, const CountedRow *b)
{
	return a->node == b->node && a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}

static bool
same_values(const CountedRow *a, const CountedRow *b)
{
	return a->exact_length == b->exact_length && memcmp(a->exact, b->exact, a->exact_length) == 0;
}

static inline const bytea *
recent_key(const Tally *tally, int offset)
{
	return (const bytea *) (tally->keys.data + offset);
}

static inline bool
is_same_part(const Tally *tally, int a, int b)
{
	CountedRow left = row_of(recent_key(tally, a));
	CountedRow right = row_of(recent_key(tally, b));

	return same_row(&left, &right) && same_values(&left, &right);
}

/* A recent key whose count is not 0. */
typedef struct Recent
{
	int offset; /* in the Tally's keys */
	uint32 hash;
	char status;
} Recent;

#define SH_PREFIX recent
#define SH_ELEMENT_TYPE Recent
#define SH_KEY_TYPE int
#define SH_KEY offset
#define SH_HASH_KEY(table, key) (((const Head *) recent_key((table)->private_data, key))->hash)
#define SH_EQUAL(table, a, b) is_same_part((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static void
sort_recent(Tally *tally)
{
	recent_iterator iterator;
	const Recent *entry;

	recent_start_iterate(tally->recent, &iterator);
	while ((entry = recent_iterate(tally->recent, &iterator)))
		sorter_add(tally->sorter, recent_key(tally, entry->offset));
	recent_reset(tally->recent);
	tally->keys.len = 0;
}

/* Write a key after the recent ones, without taking up the room yet; returns its size. */
static int
write_key(Tally *tally, const CountedRow *row)
{
	Head head = {0, counted_row_hash(row), row->node, row->length};
	int size = (int) (sizeof(Head) + row->length + row->exact_length + sizeof(int64));
	char *to;

	if ((int) INTALIGN(size) >= tally->keys.maxlen - tally->keys.len)
		enlargeStringInfo(&tally->keys, INTALIGN(size));
	to = tally->keys.data + tally->keys.len;
	SET_VARSIZE(&head, size);
	memcpy(to, &head, sizeof(Head));
	memcpy(to + sizeof(Head), row->data, row->length);
	if (row->exact_length > 0)
		memcpy(to + sizeof(Head) + row->length, row->exact, row->exact_length);
	memcpy(to + size - sizeof(int64), &row->count, sizeof(int64));
	return size;
}

void
tally_add(Tally *tally, const CountedRow *row)
{
	Recent *entry;
	bool found;
	int size;
	int64 sum;

	if (!tally->sorter)
	{
		tally->sorter = sorter_create();
		tally->recent = recent_create(CurrentMemoryContext, 8, NULL);
		initStringInfo(&tally->keys);
	}

	/* The caller may have moved the Tally. */
	tally->recent->private_data = tally;
	if (tally->keys.len > RECENT_SIZE)
		sort_recent(tally);
	size = write_key(tally, row);
	entry = recent_insert(tally->recent, tally->keys.len, &found);
	if (!found)
	{
		tally->keys.len += INTALIGN(size);
		return;
	}
	sum = row_of(recent_key(tally, entry->offset)).count + row->count;
	memcpy(tally->keys.data + entry->offset + size - sizeof(int64), &sum, sizeof(int64));
	if (sum == 0)
		recent_delete_item(tally->recent, entry);
}

/* Sum the keys that equal *next in all but the count, and step past them.  *next is not freed. */
static CountedRow
sum_part(Tally *tally, bytea **next)
{
	CountedRow sum = row_of(*next);

	while ((*next = sorter_next(tally->sorter)))
	{
		CountedRow row = row_of(*next);

		if (!same_row(&row, &sum) || !same_values(&row, &sum))
			break;
		sum.count += row.count;
		pfree(*next);
	}
	return sum;
}

static bool
is_part_of(const bytea *key, const CountedRow *row)
{
	CountedRow part;

	if (!key)
		return false;
	part = row_of(key);
	return same_row(&part, row);
}

static void
free_part(const CountedRow *part)
{
	pfree(unconstify(char *, part->data) - sizeof(Head));
}

/*
 * A remove may have other exact values than the add that it takes back, or none.  It then counts
 * against any part of its row.
 */
void
tally_end(Tally *tally, RowVisitor visitor, void *arg)
{
	Size capacity = 1;
	CountedRow *parts;
	bytea *next;

	if (!tally->sorter)
		return;
	sort_recent(tally);
	recent_destroy(tally->recent);
	pfree(tally->keys.data);
	parts = palloc(sizeof(CountedRow));
	sorter_sort(tally->sorter);
	next = sorter_next(tally->sorter);
	while (next)
	{
		Size count = 0;
		int64 left = 0;

		do
		{
			if (count == capacity)
				parts = repalloc_huge(parts, sizeof(CountedRow) * (capacity *= 2));
			parts[count] = sum_part(tally, &next);
			left += parts[count++].count;
		} while (is_part_of(next, &parts[0]));
		for (CountedRow *part = parts; part < parts + count; part++)
		{
			part->count = Max(0, Min(part->count, left));
			left -= part->count;
			if (part->count > 0)
				visitor(part, arg);
			free_part(part);
		}
	}
	pfree(parts);
}
