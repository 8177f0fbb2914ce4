/*
 * backlog.c
 *	  The changes that have left the inbox and that some lane has yet to pass.
 *
 * The table has the inbox's columns and batches.  But the coordinator alone writes it, in the order
 * in which the changes apply, so a reader needs only a cursor.  A batch's "lsn" is the sum of the
 * sizes of all before it, and a cursor is that plus the offset of a record.  So the difference of
 * two cursors is a number of bytes.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"

#include "base/compat.h"
#include "stream/backlog.h"

XLogRecPtr backlog_cursor = InvalidXLogRecPtr;

/* Passes on what lies in the inbox, with a position after all of the backlog. */
typedef struct Later
{
	RecordVisitor visitor;
	void *arg;
} Later;

static XLogRecPtr
end_of_row(const CatalogScan *row)
{
	return DatumGetLSN(row->values[INBOX_LSN]) + toast_raw_datum_size(row->values[INBOX_BATCH]);
}

XLogRecPtr
backlog_start(Snapshot snapshot)
{
	XLogRecPtr start = InvalidXLogRecPtr;
	CatalogScan scan;

	catalog_scan(&scan, "lane", NULL, snapshot);
	while (catalog_next(&scan))
		if (start == InvalidXLogRecPtr || DatumGetLSN(scan.values[LANE_CURSOR]) < start)
			start = DatumGetLSN(scan.values[LANE_CURSOR]);
	catalog_end(&scan);
	return start;
}

XLogRecPtr
backlog_end(void)
{
	CatalogScan scan;
	XLogRecPtr end;

	catalog_scan(&scan, "backlog", "backlog_pkey", NULL);
	scan.direction = BackwardScanDirection;
	end = catalog_next(&scan) ? end_of_row(&scan) : 0;
	catalog_end(&scan);
	return end;
}

void
backlog_write_begin(InboxWriter *writer, XLogRecPtr end)
{
	*writer = (InboxWriter){.next.position.lsn = end, .is_backlog = true};
	initStringInfo(&writer->batch);
	inbox_write_flush(writer);
}

void
backlog_write_origin(InboxWriter *writer, uint64 xid, TimestampTz at)
{
	if (writer->next.position.xid != xid || writer->next.at != at)
		inbox_write_flush(writer);
	writer->next.position.xid = xid;
	writer->next.at = at;
}

void
backlog_write_layout(InboxWriter *writer, const LayoutRecord *layout)
{
	while (list_length(writer->layouts) <= (int) layout->number)
		writer->layouts = lappend(writer->layouts, NULL);
	lfirst(list_nth_cell(writer->layouts, (int) layout->number)) =
		memcpy(palloc(layout->header.size), layout, layout->header.size);
	writer->described = bms_del_member(writer->described, (int) layout->number);
}

XLogRecPtr
backlog_write_end(InboxWriter *writer)
{
	inbox_write_flush(writer);
	return writer->next.position.lsn;
}

/* Where the batch begins in which the cursor lies; the cursor, if none does. */
static XLogRecPtr
start_of_batch(Snapshot snapshot, XLogRecPtr cursor)
{
	CatalogScan scan;
	XLogRecPtr start = cursor;

	catalog_scan(&scan, "backlog", "backlog_pkey", snapshot);
	catalog_where(&scan, INBOX_LSN, BTLessEqualStrategyNumber, F_PG_LSN_LE, LSNGetDatum(cursor));
	scan.direction = BackwardScanDirection;
	if (catalog_next(&scan) && end_of_row(&scan) > cursor)
		start = DatumGetLSN(scan.values[INBOX_LSN]);
	catalog_end(&scan);
	return start;
}

void
backlog_open(InboxReader *reader, Snapshot snapshot, XLogRecPtr cursor)
{
	XLogRecPtr start = start_of_batch(snapshot, cursor);

	catalog_scan(&reader->scan, "backlog", "backlog_pkey", snapshot);
	catalog_where(&reader->scan, INBOX_LSN, BTGreaterEqualStrategyNumber, F_PG_LSN_GE,
				  LSNGetDatum(start));
	reader->batch = NULL;
}

XLogRecPtr
backlog_reached(const InboxReader *reader)
{
	return reader->part.position.lsn + reader->offset;
}

void
backlog_trim(XLogRecPtr from, XLogRecPtr until)
{
	InboxReader reader;

	backlog_open(&reader, NULL, from);
	while (catalog_next(&reader.scan) && end_of_row(&reader.scan) <= until)
		catalog_delete(&reader.scan);
	inbox_close(&reader);
}

/* A transaction that an earlier visit found in the inbox is not visited again in the backlog. */
static void
visit_backlog(XLogRecPtr cursor, Snapshot snapshot, Horizon *horizon, Oid relation,
			  RecordVisitor visitor, void *arg)
{
	MemoryContext part =
		AllocSetContextCreate(CurrentMemoryContext, "tornado backlog part", ALLOCSET_DEFAULT_SIZES);
	InboxReader reader;

	backlog_open(&reader, snapshot, Max(cursor, horizon->backlog));
	while (inbox_next_part(&reader))
	{
		MemoryContext caller = MemoryContextSwitchTo(part);

		if (!pending_was_visited(horizon, &reader.part.position))
			inbox_visit_part(&reader, cursor - Min(cursor, reader.part.position.lsn), relation,
							 visitor, arg);
		horizon->backlog = reader.part.position.lsn + VARSIZE(reader.batch);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(part);
	}
	inbox_close(&reader);
	MemoryContextDelete(part);
}

static void
visit_later(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	const Later *later = arg;

	later->visitor(record, &(Position){PG_UINT64_MAX, position->xid}, layouts, later->arg);
}

void
pending_visit_from(XLogRecPtr cursor, Snapshot snapshot, Horizon *horizon, Oid relation,
				   RecordVisitor visitor, void *arg)
{
	if (cursor == InvalidXLogRecPtr)
	{
		inbox_visit(snapshot, horizon, relation, visitor, arg);
		return;
	}
	visit_backlog(cursor, snapshot, horizon ? horizon : &(Horizon){0}, relation, visitor, arg);
	inbox_visit(snapshot, horizon, relation, visit_later, &(Later){visitor, arg});
}

void
pending_visit(Snapshot snapshot, Horizon *horizon, Oid relation, RecordVisitor visitor, void *arg)
{
	pending_visit_from(backlog_cursor, snapshot, horizon, relation, visitor, arg);
}

bool
pending_was_visited(const Horizon *horizon, const Position *position)
{
	return position->xid == NO_ORIGIN ? position->lsn < horizon->backlog
									  : horizon_covers(horizon, position->xid);
}
