/*
 * writing.c
 *	  Writes the rows of a copy, past its triggers.
 *
 * New rows wait, and are written many at a time.  They then fill a page under one lock and one WAL
 * record, and enter each B-tree in its own order, mostly at its end.  And a row that gets a
 * duplicate while it waits, as most do that get one at all, needs no update.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "fusion/writing.h"
#include "index/gather.h"

/* So many rows are handed to the heap at a time. */
#define HEAP_BATCH 256

/* A row, with the first two keys that it has in some B-tree. */
typedef struct Entry
{
	int64 first;
	int64 second;
	Member *member;
} Entry;

static inline int
compare_entries(const Entry *a, const Entry *b)
{
	if (a->first != b->first)
		return a->first < b->first ? -1 : 1;
	return (a->second > b->second) - (a->second < b->second);
}

#define ST_SORT sort_entries
#define ST_ELEMENT_TYPE Entry
#define ST_COMPARE(a, b) compare_entries(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Enter stored rows in one of the copy's own B-trees. */
static void
fill_btree(const Members *members, CopyIndex which, List *rows)
{
	const int *columns = copy_index_columns[which];
	Relation index = members->target->ri_IndexRelationDescs[members->indexes[which]];
	IndexInfo *info = members->target->ri_IndexRelationInfo[members->indexes[which]];
	Entry *entries = palloc(sizeof(Entry) * list_length(rows));
	int count = 0;
	ListCell *cell;

	foreach(cell, rows)
	{
		Member *row = lfirst(cell);

		if (which == BY_TIME || (!row->nulls[columns[0]] && !row->nulls[columns[1]]))
			entries[count++] =
				(Entry){member_get(row, columns[0]), member_get(row, columns[1]), row};
	}
	sort_entries(entries, count);
	for (int i = 0; i < count; i++)
	{
		Member *row = entries[i].member;
		Datum values[MAX_INDEX_COLUMNS];
		bool nulls[MAX_INDEX_COLUMNS];

		CHECK_FOR_INTERRUPTS();
		for (int key = 0; key < MAX_INDEX_COLUMNS && columns[key] >= 0; key++)
		{
			values[key] = row->values[columns[key]];
			nulls[key] = row->nulls[columns[key]];
		}
		(void) index_insert(index, values, nulls, &row->tid, members->table, UNIQUE_CHECK_NO, false,
							info);
	}
}

/* Enter a stored row in the indexes other than those B-trees, such as the tornado index. */
static void
fill_other_indexes(const Members *members, TupleTableSlot *slot)
{
	if (members->target->ri_NumIndices == COPY_INDEXES)
		return;
	insert_index_tuples(members->target, slot, members->estate);
	ResetPerTupleExprContext(members->estate);
}

/* Store the rows that wait, and enter them in those other indexes. */
static void
fill_heap(void *arg)
{
	const Members *members = arg;
	List *rows = members->waiting;
	TupleTableSlot *slots[HEAP_BATCH];
	int nslots = Min(list_length(rows), HEAP_BATCH);

	for (int i = 0; i < nslots; i++)
		slots[i] = MakeSingleTupleTableSlot(members->desc, &TTSOpsHeapTuple);
	for (int done = 0; done < list_length(rows); done += nslots)
	{
		int count = Min(nslots, list_length(rows) - done);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
			ExecStoreHeapTuple(member_tuple(members, list_nth(rows, done + i)), slots[i], true);
		heap_multi_insert(members->table, slots, count, GetCurrentCommandId(true), 0, NULL);
		for (int i = 0; i < count; i++)
		{
			((Member *) list_nth(rows, done + i))->tid = slots[i]->tts_tid;
			fill_other_indexes(members, slots[i]);
		}
	}
	for (int i = 0; i < nslots; i++)
		ExecDropSingleTupleTableSlot(slots[i]);
}

void
members_flush(Members *members)
{
	MemoryContext caller;

	if (members->waiting == NIL)
		return;
	caller = MemoryContextSwitchTo(members->batch);
	kd_gather_during(fill_heap, members);
	for (CopyIndex which = 0; which < COPY_INDEXES; which++)
		fill_btree(members, which, members->waiting);
	members->waiting = NIL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(members->batch);
}

void
members_insert(Members *members, Member *member)
{
	MemoryContext caller = MemoryContextSwitchTo(members->batch);

	ItemPointerSetInvalid(&member->tid);
	members->waiting = lappend(members->waiting, member);
	MemoryContextSwitchTo(caller);
}

Member *
members_waiting(const Members *members, int64 arrival)
{
	int64 place;

	if (members->waiting == NIL)
		return NULL;
	place = arrival - member_get(linitial(members->waiting), MEMBER_ARRIVAL);
	Assert(place < list_length(members->waiting));
	Assert(place < 0 || member_get(list_nth(members->waiting, place), MEMBER_ARRIVAL) == arrival);
	return place < 0 ? NULL : list_nth(members->waiting, (int) place);
}

/* The row may be of the present command, and then would count as not there yet. */
void
members_update(Members *members, Member *member)
{
	HeapTuple tuple;

	if (member_waits(member))
		return;
	tuple = member_tuple(members, member);
	CommandCounterIncrement();
	heap_update_simply(members->table, &member->tid, tuple);
	member->tid = tuple->t_self;
	if (HeapTupleIsHeapOnly(tuple))
		return;
	for (CopyIndex which = 0; which < COPY_INDEXES; which++)
		fill_btree(members, which, list_make1(member));
	fill_other_indexes(members, ExecStoreHeapTuple(tuple, members->slot, false));
	ExecClearTuple(members->slot);
}

void
members_delete(Members *members, const Member *member)
{
	Assert(members->waiting == NIL);
	CommandCounterIncrement();
	simple_heap_delete(members->table, unconstify(ItemPointerData *, &member->tid));
}
