/*
 * dirty.h
 *	  Reads and deletes rows of Tornado's tables without waiting for transactions in progress.
 */
#ifndef TORNADO_DIRTY_H
#define TORNADO_DIRTY_H

#include "base/catalog.h"

/* Sees what has committed, and also what is being inserted or deleted. */
typedef struct DirtyScan
{
	CatalogScan row; /* takes catalog_where(), and has the current row */
	SnapshotData snapshot;
	bool is_coming; /* another transaction has inserted the row, and not ended */
	bool is_going;	/* likewise, deleted it */
} DirtyScan;

extern void dirty_scan(DirtyScan *scan, const char *table, const char *index);
extern bool dirty_next(DirtyScan *scan);
extern void dirty_end(DirtyScan *scan);

/* False if the row is gone.  Otherwise tells whether another transaction is deleting it. */
extern bool dirty_probe(Relation table, ItemPointerData row, bool *is_going);

/* False if another transaction has deleted the row, or is doing so. */
extern bool dirty_delete(const char *table, ItemPointerData row);

#endif
