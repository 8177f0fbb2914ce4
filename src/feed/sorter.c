/*
 * sorter.c
 *	  Puts results in the order of their keys.
 *
 * A pipeline gives its results change by change, and a change has few.  So they are sorted by
 * change first, which often takes only a look, and then within each.  That is several times faster
 * than tuplesort, which takes over when a round's results do not fit in memory.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "base/compat.h"
#include "base/large.h"
#include "feed/sorter.h"

/* Kilobytes; a full round of ordinary results stays in memory whatever work_mem is. */
#define SORT_MEMORY Max(work_mem, 32 * 1024)

/* How many keys ahead are prefetched, and how much of each. */
#define LOOKAHEAD 8
#define KEY_LINES 3

typedef struct Entry
{
	uint32 change;
	bytea *key;
} Entry;

struct Sorter
{
	MemoryContext context;
	Entry *entries;
	Size capacity;
	Size count;
	Size next;
	Size sorted; /* the entries before this one are in their final order */
	Size bytes;
	Tuplesortstate *overflow; /* has all the keys, if there is one */
};

/* As bytea does. */
static inline int
compare_keys(const bytea *a, const bytea *b)
{
	int order = memcmp(VARDATA(a), VARDATA(b), Min(VARSIZE(a), VARSIZE(b)) - VARHDRSZ);

	return order != 0 ? order : (int) VARSIZE(a) - (int) VARSIZE(b);
}

#define ST_SORT sort_by_change
#define ST_ELEMENT_TYPE Entry
#define ST_COMPARE(a, b) (((a)->change > (b)->change) - ((a)->change < (b)->change))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define ST_SORT sort_by_key
#define ST_ELEMENT_TYPE Entry
#define ST_COMPARE(a, b) compare_keys((a)->key, (b)->key)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

Sorter *
sorter_create(void)
{
	Sorter *sorter = palloc(sizeof(Sorter));

	*sorter = (Sorter){CurrentMemoryContext, palloc(sizeof(Entry) * 16), .capacity = 16};
	return sorter;
}

static void
start_overflow(Sorter *sorter)
{
	MemoryContext caller = MemoryContextSwitchTo(sorter->context);

	sorter->overflow = tuplesort_begin_datum(BYTEAOID, ByteaLessOperator, InvalidOid, false,
											 SORT_MEMORY, NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
	for (Size i = 0; i < sorter->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		tuplesort_putdatum(sorter->overflow, PointerGetDatum(sorter->entries[i].key), false);
		pfree(sorter->entries[i].key);
	}
	sorter->count = 0;
}

void
sorter_add(Sorter *sorter, const bytea *key)
{
	bytea *copy;

	if (sorter->overflow)
	{
		tuplesort_putdatum(sorter->overflow, PointerGetDatum(key), false);
		return;
	}
	if (sorter->count == sorter->capacity)
	{
		sorter->capacity *= 2;
		sorter->entries = repalloc_huge(sorter->entries, sizeof(Entry) * sorter->capacity);
	}
	copy = memcpy(MemoryContextAlloc(sorter->context, VARSIZE(key)), key, VARSIZE(key));
	sorter->entries[sorter->count++] = (Entry){result_change(key), copy};
	sorter->bytes += sizeof(Entry) + GetMemoryChunkSpace(copy);
	if (sorter->bytes > (Size) SORT_MEMORY * 1024)
		start_overflow(sorter);
}

void
sorter_sort(Sorter *sorter)
{
	if (sorter->overflow)
		tuplesort_performsort(sorter->overflow);
	sort_by_change(sorter->entries, sorter->count);
}

/* Only when its turn has come, so that its keys are fetched from memory once. */
static void
sort_next_change(Sorter *sorter)
{
	Entry *first = &sorter->entries[sorter->next];

	do
	{
		const Entry *ahead = &sorter->entries[Min(sorter->sorted + LOOKAHEAD, sorter->count - 1)];

		for (int line = 0; line < KEY_LINES; line++)
			prefetch((const char *) ahead->key + line * CACHE_LINE);
	} while (++sorter->sorted < sorter->count &&
			 sorter->entries[sorter->sorted].change == first->change);
	sort_by_key(first, sorter->sorted - sorter->next);
}

bytea *
sorter_next(Sorter *sorter)
{
	Datum key;

	CHECK_FOR_INTERRUPTS();
	if (sorter->next == sorter->sorted && sorter->next < sorter->count)
		sort_next_change(sorter);
	if (sorter->next < sorter->count)
		return sorter->entries[sorter->next++].key;
	if (sorter->overflow && tuplesort_copy_next_datum(sorter->overflow, &key))
		return (bytea *) DatumGetPointer(key);
	if (sorter->overflow)
		tuplesort_end(sorter->overflow);
	pfree(sorter->entries);
	pfree(sorter);
	return NULL;
}
