/*
 * tally.c
 *	  Sums up the counts of equal rows, in bounded memory.
 *
 * Sorting brings equal rows together.  The sort is by a hash first, which mostly decides it.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "base/compat.h"
#include "feed/tally.h"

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

void
tally_add(Tally *tally, const CountedRow *row)
{
	Head head = {0, counted_row_hash(row), row->node, row->length};
	int size = (int) (sizeof(Head) + row->length + row->exact_length + sizeof(int64));

	if (!tally->sorter)
	{
		tally->sorter = sorter_create();
		initStringInfo(&tally->key);
	}
	if (size >= tally->key.maxlen)
		enlargeStringInfo(&tally->key, size);
	SET_VARSIZE(&head, size);
	memcpy(tally->key.data, &head, sizeof(Head));
	memcpy(tally->key.data + sizeof(Head), row->data, row->length);
	if (row->exact_length > 0)
		memcpy(tally->key.data + sizeof(Head) + row->length, row->exact, row->exact_length);
	memcpy(tally->key.data + size - sizeof(int64), &row->count, sizeof(int64));
	sorter_add(tally->sorter, (const bytea *) tally->key.data);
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
	pfree(tally->key.data);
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
