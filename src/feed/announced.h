/*
 * announced.h
 *	  The rows that each 'changes' query has added and not removed.
 *
 * They are stored with the feed, so they are known after a crash.  Whatever a query cannot follow
 * row by row is then found by comparing its answer with them.
 */
#ifndef TORNADO_ANNOUNCED_H
#define TORNADO_ANNOUNCED_H

#include "base/catalog.h"

/* Sums up the changes of one transaction, so that a row is written once. */
typedef struct Announcer Announcer;

extern Announcer *announcer_create(void);

/*
 * Count an add or a remove; false for the remove of a row that is not announced.  That happens only
 * if a function gives two results for one row, as PostGIS's can for an invalid geometry.  A hub
 * counts each node's rows apart, and its own under node 0.
 */
extern bool announcer_count(Announcer *announcer, int64 query, int32 node, const char *data,
							int length, bool adds);
extern void announcer_flush(Announcer *announcer);

/* Set up a scan of a query's rows.  The snapshot may be NULL. */
extern void announced_scan(CatalogScan *scan, int64 query, Snapshot snapshot);
extern void announced_forget(int64 query);

#endif
