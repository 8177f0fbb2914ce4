/*
 * backlog.h
 *	  The changes that have left the inbox and that some lane has yet to pass.
 */
#ifndef TORNADO_BACKLOG_H
#define TORNADO_BACKLOG_H

#include "stream/inbox.h"

/* In place of a transaction's id, for records that never were in the inbox. */
#define NO_ORIGIN 0

/* In the worker of a lane, the cursor at the start of the round; else InvalidXLogRecPtr. */
extern XLogRecPtr backlog_cursor;

/* The cursor of the lane that is furthest behind; InvalidXLogRecPtr if there is none. */
extern XLogRecPtr backlog_start(Snapshot snapshot);

/* Where the last batch ends; 0 if there is none. */
extern XLogRecPtr backlog_end(void);

/*
 * Append from this offset on.  Each record follows the layouts of its images, and a call of
 * backlog_write_origin().  The last function returns the new end.
 */
extern void backlog_write_begin(InboxWriter *writer, XLogRecPtr end);
extern void backlog_write_origin(InboxWriter *writer, uint64 xid, TimestampTz at);
extern void backlog_write_layout(InboxWriter *writer, const LayoutRecord *layout);
extern XLogRecPtr backlog_write_end(InboxWriter *writer);

/* For inbox_next_part() and the rest, from the batch in which the cursor lies. */
extern void backlog_open(InboxReader *reader, Snapshot snapshot, XLogRecPtr cursor);

/* The cursor after the record that was last read. */
extern XLogRecPtr backlog_reached(const InboxReader *reader);

/* Delete the batches from one cursor on that end by another. */
extern void backlog_trim(XLogRecPtr from, XLogRecPtr until);

/*
 * Visit what the snapshot shows and this process has yet to pass, beyond the horizon if there is
 * one: in a lane its backlog, and then the inbox.  The second goes by any cursor.
 */
extern void pending_visit(Snapshot snapshot, Horizon *horizon, Oid relation, RecordVisitor visitor,
						  void *arg);
extern void pending_visit_from(XLogRecPtr cursor, Snapshot snapshot, Horizon *horizon, Oid relation,
							   RecordVisitor visitor, void *arg);

/* Has such a visit come to the record at this position, which is now being passed? */
extern bool pending_was_visited(const Horizon *horizon, const Position *position);

#endif
