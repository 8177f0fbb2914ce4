/*
 * reconcile.c
 *	  Makes a copy hold just the rows of its stream, after a change that no row trigger saw.
 *
 * The stream's rows are counted by their prints: those that the snapshot shows, less what the
 * changes that still wait have done.  The copy's rows then use those counts up.  One that finds
 * none left is removed, and a count that is left over stands for a row to be added.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "fusion/reconcile.h"
#include "fusion/writing.h"
#include "stream/backlog.h"

/* The clusters are flushed once the rows that they hold take so much. */
#define FLUSH_MEMORY ((Size) 8 * 1024 * 1024)

typedef struct Tally
{
	int64 print;
	int32 count;
	char status;
} Tally;

#define SH_PREFIX tallies
#define SH_ELEMENT_TYPE Tally
#define SH_KEY_TYPE int64
#define SH_KEY print
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Reconciler Reconciler;

/* CurrentMemoryContext is reset after each call. */
typedef void (*MemberVisitor)(Reconciler *work, Member *member, int sign);

struct Reconciler
{
	Clusters *clusters;
	Members *members;
	Oid stream;
	const Position *position;
	bool anew;
	MemoryContext scratch;
	MemberVisitor visitor; /* of the changes that wait */
	tallies_hash *tallies;
	int64 missing; /* the sum of the tallies */
	Tuplesortstate *sorted;
	TupleTableSlot *slot;
	int64 sequence;
};

static int32 *
count_of(Reconciler *work, const Member *member)
{
	bool found;
	Tally *tally = tallies_insert(work->tallies, member_get(member, MEMBER_PRINT), &found);

	if (!found)
		tally->count = 0;
	return &tally->count;
}

static void
count_row(Reconciler *work, Member *row, int sign)
{
	int32 *count = count_of(work, row);

	work->missing += Max(*count + sign, 0) - Max(*count, 0);
	*count += sign;
}

/* Use up one of the row's count, if there is any. */
static bool
take_count(Reconciler *work, Member *row)
{
	if (*count_of(work, row) <= 0)
		return false;
	count_row(work, row, -1);
	return true;
}

static void
visit_table(Reconciler *work, Relation table)
{
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
	LayoutSet layouts = {0};

	layout_set_add(&layouts, layout_describe(table, work->stream));
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(work->scratch);
		HeapTuple tuple =
			image_prepare_tuple(ExecCopySlotHeapTuple(slot), slot->tts_tupleDescriptor);
		Image *image = palloc0(image_tuple_size(tuple));

		CHECK_FOR_INTERRUPTS();
		image_write_tuple(image, tuple, 0);
		work->visitor(work, member_of_row(work->members, layout_set_read(&layouts, image)), 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(work->scratch);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}

static void
undo_record(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Reconciler *work = arg;
	const Image *images[] = {record_old_image(record), record_new_image(record)};

	for (int i = 0; i < 2 && position_compare(position, work->position) > 0; i++)
		if (images[i])
			work->visitor(work, member_of_row(work->members, layout_set_read(layouts, images[i])),
						  i == 0 ? 1 : -1);
}

/* Those with a negative sign are to be taken away from the others. */
static void
visit_stream(Reconciler *work, MemberVisitor visitor)
{
	ListCell *cell;

	work->visitor = visitor;
	foreach(cell, find_all_inheritors(work->stream, AccessShareLock, NULL))
	{
		Relation table = try_table_open(lfirst_oid(cell), AccessShareLock);

		if (table && table->rd_rel->relkind == RELKIND_RELATION)
			visit_table(work, table);
		if (table)
			table_close(table, NoLock);
	}
	pending_visit(GetActiveSnapshot(), NULL, work->stream, undo_record, work);
}

/* The copy as it is now, whatever the visitor does to it. */
static void
visit_copy(Reconciler *work, MemberVisitor visitor)
{
	Snapshot snapshot;
	TableScanDesc scan;
	HeapTuple tuple;

	clusters_flush(work->clusters);
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	scan = table_beginscan(work->members->table, snapshot, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		MemoryContext caller = MemoryContextSwitchTo(work->scratch);

		CHECK_FOR_INTERRUPTS();
		visitor(work, member_of_tuple(work->members, tuple), 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(work->scratch);
	}
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
}

/* By one of the first columns, and then by arrival. */
static void
begin_sort(Reconciler *work, int column)
{
	AttrNumber columns[] = {(AttrNumber) (column + 1), MEMBER_ARRIVAL + 1};

	work->sorted = tuplesort_begin_heap(work->members->desc, lengthof(columns), columns,
										(Oid[]){Int8LessOperator, Int8LessOperator},
										(Oid[]){InvalidOid, InvalidOid}, (bool[]){false, false},
										maintenance_work_mem, NULL, TUPLESORT_NONE);
}

static void
put_sorted(Reconciler *work, const Member *member)
{
	ExecStoreHeapTuple(member_tuple(work->members, member), work->members->slot, false);
	tuplesort_puttupleslot(work->sorted, work->members->slot);
	ExecClearTuple(work->members->slot);
}

static void
visit_sorted(Reconciler *work, MemberVisitor visitor)
{
	tuplesort_performsort(work->sorted);
	while (tuplesort_gettupleslot(work->sorted, true, false, work->slot, NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(work->scratch);

		CHECK_FOR_INTERRUPTS();
		visitor(work, member_of_tuple(work->members, ExecCopySlotHeapTuple(work->slot)), 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(work->scratch);
		if (MemoryContextMemAllocated(work->clusters->context, true) > FLUSH_MEMORY)
			clusters_flush(work->clusters);
	}
	tuplesort_end(work->sorted);
}

/*
 * Sort the rows that are to be removed; or, if all are, those that are to be added again.  A print
 * changes with a restore, and when a column goes.
 */
static void
judge_member(Reconciler *work, Member *member, int sign)
{
	bool is_outdated = member_identify(work->members, member);
	bool stays = take_count(work, member);

	work->clusters->next_arrival =
		Max(work->clusters->next_arrival, member_get(member, MEMBER_ARRIVAL) + 1);
	if (work->anew)
		members_delete(work->members, member);
	else if (is_outdated)
		members_update(work->members, member);
	if (stays == work->anew)
		put_sorted(work, member);
}

static void
remove_member(Reconciler *work, Member *member, int sign)
{
	int64 arrival = member_get(member, MEMBER_ARRIVAL);
	MemberRange range = RANGE_OF_ROW(member_get(member, MEMBER_TIME),
									 member_get(member, MEMBER_PRINT), arrival, arrival);

	member = members_first(work->members, BY_TIME, range);
	if (member)
		(void) clusters_remove(work->clusters, member);
}

static void
add_member(Reconciler *work, Member *member, int sign)
{
	for (int i = 0; i < MEMBER_COLUMNS; i++)
		member->nulls[i] = i != MEMBER_TIME && i != MEMBER_PRINT;
	(void) clusters_add(work->clusters, member);
}

/* When such a row came is not known, so it counts as having come at its own time. */
static void
sort_if_missing(Reconciler *work, Member *row, int sign)
{
	if (sign < 0 || !take_count(work, row))
		return;
	member_set(row, MEMBER_ARRIVAL, work->sequence++);
	put_sorted(work, row);
}

void
reconcile(Clusters *clusters, Oid stream, const Position *position, bool anew)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado reconcile", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Reconciler work = {
		.clusters = clusters,
		.members = clusters->members,
		.stream = stream,
		.position = position,
		.scratch = AllocSetContextCreate(context, "tornado row", ALLOCSET_DEFAULT_SIZES),
		.tallies = tallies_create(context, 1024, NULL),
		.slot = MakeSingleTupleTableSlot(clusters->members->desc, &TTSOpsMinimalTuple),
	};

	visit_stream(&work, count_row);
	work.anew = anew || work.missing == 0;
	candidates_clear(clusters->candidates);
	begin_sort(&work, MEMBER_ARRIVAL);
	visit_copy(&work, judge_member);
	visit_sorted(&work, work.anew ? add_member : remove_member);
	if (work.missing > 0)
	{
		begin_sort(&work, MEMBER_TIME);
		visit_stream(&work, sort_if_missing);
		visit_sorted(&work, add_member);
	}
	clusters_flush(clusters);
	ExecDropSingleTupleTableSlot(work.slot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
