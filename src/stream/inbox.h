/*
 * inbox.h
 *	  The table of committed changes that wait to be evaluated.
 */
#ifndef TORNADO_INBOX_H
#define TORNADO_INBOX_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#include "base/catalog.h"
#include "base/delta.h"
#include "stream/record.h"

/* A transaction's batches are its parts 0, 1, ... and, last or alone, this one. */
#define LAST_PART PG_INT32_MAX

/*
 * Changes apply in this order.  The LSN is where the WAL ended just before the commit, so it is
 * above that of every transaction that had committed by then, in this run of the server or another.
 */
typedef struct Position
{
	XLogRecPtr lsn;
	uint64 xid;
	int32 part;
	uint32 record;
} Position;

/* A transaction with parts still in the inbox, from position.part on. */
typedef struct Pending
{
	Position position;
	TimestampTz at;
} Pending;

typedef struct PartRecord
{
	Record header; /* its order is that of the part's first record */
	Pending part;
} PartRecord;

/* The transactions that a reader has looked for: those that had ended at its last snapshot. */
typedef struct Horizon
{
	MemoryContext context;
	uint64 xmax;
	int nrunning;
	uint64 *running;	/* sorted */
	XLogRecPtr backlog; /* in a lane, how far that has been read */
} Horizon;

typedef struct InboxWriter
{
	Pending next;
	List *layouts;
	Bitmapset *described; /* the layouts that this batch has */
	StringInfoData batch;
	DeltaState delta;
	bool may_pack;
	bool is_packed; /* the batch at hand */
	bool is_full;
	bool is_backlog;
} InboxWriter;

typedef struct InboxReader
{
	CatalogScan scan;
	Pending part; /* position.record is that of the record last returned */
	BatchHeader *batch;
	Size offset;
} InboxReader;

/* Sees a record of the relation.  CurrentMemoryContext is reset now and then. */
typedef void (*RecordVisitor)(const Record *record, const Position *position,
							  const LayoutSet *layouts, void *arg);

extern int position_compare(const Position *a, const Position *b);
extern bool horizon_covers(const Horizon *horizon, uint64 xid);

/* Only just before committing.  The layouts are LayoutRecords, in the order of their numbers. */
extern void inbox_write_begin(InboxWriter *writer, List *layouts);
extern void inbox_write(InboxWriter *writer, const Record *record);
extern void inbox_write_end(InboxWriter *writer);

/* End the batch at hand, unless it is empty. */
extern void inbox_write_flush(InboxWriter *writer);

/* The transactions that the snapshot sees beyond the horizon, in order; advances the horizon. */
extern Pending *inbox_discover(Snapshot snapshot, Horizon *horizon, int *count);

/* A record is good until the next part is read. */
extern void inbox_open(InboxReader *reader, Snapshot snapshot, const Pending *pending);
extern bool inbox_next_part(InboxReader *reader);
extern const Record *inbox_next_record(InboxReader *reader);
extern void inbox_close(InboxReader *reader);

/* Visit the records of the part that the reader is at, from this offset on. */
extern void inbox_visit_part(InboxReader *reader, Size from, Oid relation, RecordVisitor visitor,
							 void *arg);

/* Visit what inbox_discover() finds; all of the inbox if the horizon is NULL. */
extern void inbox_visit(Snapshot snapshot, Horizon *horizon, Oid relation, RecordVisitor visitor,
						void *arg);

/* When the first transaction with rows of the relation committed; infinity if there is none. */
extern TimestampTz inbox_oldest(Snapshot snapshot, Oid relation);

#endif
