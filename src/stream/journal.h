/*
 * journal.h
 *	  The changes that this transaction has made, until it puts them in the inbox.
 */
#ifndef TORNADO_JOURNAL_H
#define TORNADO_JOURNAL_H

#include "stream/inbox.h"

/* Set up the transaction callbacks; once, when the library is loaded. */
extern void journal_install(void);

/*
 * Called just before a commit whose changes are not put in the inbox, since nobody would read them.
 */
extern void (*journal_unread_hook)(void);

/* A number for the layout, good until journal_serial changes. */
extern uint32 journal_add_layout(const LayoutRecord *layout);
extern uint64 journal_serial;

/* The header has the command id that made the change.  See record_write_rows(). */
extern void journal_rows(const Record *header, HeapTuple old_tuple, uint32 old_layout,
						 HeapTuple new_tuple, uint32 new_layout);

/* A record without rows, made by the current command. */
extern void journal_mark(RecordKind kind, Oid relation, int64 value);

/* Any other, likewise; its order is set. */
extern void journal_add(Record *record);

/* The transaction is retention's: give its records ORDER_OF_RETENTION. */
extern void journal_begin_retention(void);

/* Tells whether anything was recorded or taken back in between two calls. */
extern uint64 journal_count;

/* For sync(): warn if this transaction has written rows, which no worker sees before the commit. */
extern void journal_warn_if_unseen(void);

/* Take back the last record, which must be of the current subtransaction. */
extern void journal_unwrite(void);

/* As inbox_visit(), in the order recorded, and without positions. */
extern void journal_visit(Oid relation, RecordVisitor visitor, void *arg);

#endif
