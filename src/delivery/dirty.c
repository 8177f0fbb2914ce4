/*
 * dirty.c
 *	  Reads and deletes rows of Tornado's tables without waiting for transactions in progress.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "delivery/dirty.h"

void
dirty_scan(DirtyScan *scan, const char *table, const char *index)
{
	catalog_scan(&scan->row, table, index, NULL);
	InitDirtySnapshot(scan->snapshot);
}

bool
dirty_next(DirtyScan *scan)
{
	CatalogScan *row = &scan->row;

	CHECK_FOR_INTERRUPTS();
	if (!row->scan)
		row->scan = systable_beginscan_ordered(row->table, row->index, &scan->snapshot, row->nkeys,
											   row->keys);
	row->tuple = systable_getnext_ordered(row->scan, ForwardScanDirection);
	if (!row->tuple)
		return false;
	scan->is_coming = TransactionIdIsValid(scan->snapshot.xmin);
	scan->is_going = TransactionIdIsValid(scan->snapshot.xmax);
	heap_deform_tuple(row->tuple, RelationGetDescr(row->table), row->values, row->nulls);
	return true;
}

void
dirty_end(DirtyScan *scan)
{
	catalog_end(&scan->row);
}

bool
dirty_probe(Relation table, ItemPointerData row, bool *is_going)
{
	TupleTableSlot *slot = table_slot_create(table, NULL);
	SnapshotData dirty;
	bool found;

	InitDirtySnapshot(dirty);
	found = table_tuple_fetch_row_version(table, &row, &dirty, slot);
	*is_going = found && TransactionIdIsValid(dirty.xmax);
	ExecDropSingleTupleTableSlot(slot);
	return found;
}

/* Even when told not to wait, a heap deletion raises an error for a row that is not committed. */
bool
dirty_delete(const char *table, ItemPointerData row)
{
	Relation relation = table_open(catalog_relation(table), RowExclusiveLock);
	TM_FailureData failure;
	TM_Result result = table_tuple_delete(relation, &row, GetCurrentCommandId(true),
										  InvalidSnapshot, InvalidSnapshot, false, &failure, false);

	table_close(relation, NoLock);
	CommandCounterIncrement();
	return result == TM_Ok;
}
