/*
 * announced.h
 *	  The rows that each 'changes' query has added and not removed.
 *
 * They are stored with the feed, so they are known after a crash.  Whatever a query cannot follow
 * row by row is then found by comparing its answer with them.
 */
#ifndef TORNADO_ANNOUNCED_H
#define TORNADO_ANNOUNCED_H

#include "utils/snapshot.h"

#include "feed/tally.h"

/* Gathers the changes of one transaction, in CurrentMemoryContext. */
typedef struct Announcer Announcer;

extern Announcer *announcer_create(void);
extern void announcer_flush(Announcer *announcer);

/*
 * Count an add (1) or a remove (-1); false for the remove of a row that is not announced.  That
 * happens only if a function gives two results for one row, as PostGIS's can for an invalid
 * geometry.  A hub counts each node's rows apart, and its own under node 0.
 */
extern bool announcer_count(Announcer *announcer, int64 query, const CountedRow *row);

/* The visitor must not use the Announcer. */
extern void announcer_visit(Announcer *announcer, int64 query, RowVisitor visitor, void *arg);
extern void announcer_forget(Announcer *announcer, int64 query);

/* For any session: add what a snapshot shows of a query's rows to a tally, all under node 0. */
extern void announced_read(int64 query, Snapshot snapshot, Tally *tally);

/* Between rounds, when another process may go on with some of this one's queries. */
extern void announced_drop_cache(void);

#endif
