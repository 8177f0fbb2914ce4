/*
 * floor.c
 *	  The transaction id below which the inbox has nothing, and never will.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "base/version.h"
#include "stream/floor.h"

/* The floor is raised after about so many batches. */
#define BATCHES 256

/* The table has one row, of this key. */
#define FLOOR_KEY Int64GetDatum(0)

enum
{
	FLOOR_ID,
	FLOOR_XID
};

static int batches;

/* Leaves the scan open. */
static uint64
read_floor(CatalogScan *row, Snapshot snapshot)
{
	if (!catalog_find(row, "inbox_floor", snapshot, FLOOR_KEY))
		return FirstNormalTransactionId;
	return U64FromFullTransactionId(DatumGetFullTransactionId(row->values[FLOOR_XID]));
}

void
floor_visit_inbox(Snapshot snapshot, Oid relation, RecordVisitor visitor, void *arg)
{
	Horizon horizon = {.context = CurrentMemoryContext};
	CatalogScan row;

	if (version_state() == VERSION_CURRENT)
	{
		horizon.xmax = read_floor(&row, snapshot);
		catalog_end(&row);
	}
	inbox_visit(snapshot, &horizon, relation, visitor, arg);
}

/* Each batch with rows begins with a layout. */
void
floor_count(const Record *record)
{
	batches += record->kind == RECORD_LAYOUT;
}

/* The least id of the transactions that are running or wait in the inbox. */
static uint64
find_floor(uint64 from)
{
	CatalogScan inbox;
	uint64 next;
	uint64 least;

	catalog_scan(&inbox, "inbox", "inbox_pkey", NULL);
	catalog_where(&inbox, INBOX_XID, BTGreaterEqualStrategyNumber, F_XID8GE,
				  FullTransactionIdGetDatum(FullTransactionIdFromU64(from)));
	next = U64FromFullTransactionId(ReadNextFullTransactionId());
	least = next - (TransactionId) ((TransactionId) next - inbox.snapshot->xmin);
	if (catalog_next(&inbox))
		least = Min(least,
					U64FromFullTransactionId(DatumGetFullTransactionId(inbox.values[INBOX_XID])));
	catalog_end(&inbox);
	return least;
}

void
floor_raise(void)
{
	CatalogScan row;
	uint64 xid;

	if (batches < BATCHES)
		return;
	batches = 0;
	xid = find_floor(read_floor(&row, NULL));
	row.values[FLOOR_ID] = FLOOR_KEY;
	row.values[FLOOR_XID] = FullTransactionIdGetDatum(FullTransactionIdFromU64(xid));
	row.nulls[FLOOR_ID] = row.nulls[FLOOR_XID] = false;
	catalog_store(&row);
	catalog_end(&row);
}
