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

/* A key of the sort is this, the data, and the count. */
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
	int size = (int) (sizeof(Head) + row->length + sizeof(int64));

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
	memcpy(tally->key.data + sizeof(Head) + row->length, &row->count, sizeof(int64));
	sorter_add(tally->sorter, (const bytea *) tally->key.data);
}

static int64
count_of(const bytea *key)
{
	int64 count;

	memcpy(&count, (const char *) key + VARSIZE(key) - sizeof(int64), sizeof(int64));
	return count;
}

static bool
same_row(const bytea *a, const bytea *b)
{
	return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a) - sizeof(int64)) == 0;
}

void
tally_end(Tally *tally, RowVisitor visitor, void *arg)
{
	bytea *next;

	if (!tally->sorter)
		return;
	pfree(tally->key.data);
	sorter_sort(tally->sorter);
	next = sorter_next(tally->sorter);
	while (next)
	{
		bytea *first = next;
		const Head *head = (const Head *) first;
		CountedRow row = {head->node, (const char *) (head + 1), head->length, count_of(first)};

		while ((next = sorter_next(tally->sorter)) && same_row(first, next))
		{
			row.count += count_of(next);
			pfree(next);
		}
		if (row.count > 0)
			visitor(&row, arg);
		pfree(first);
	}
}
