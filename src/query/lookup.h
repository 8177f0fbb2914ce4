/*
 * lookup.h
 *	  Finds registered queries by name, for those who may have them.
 */
#ifndef TORNADO_LOOKUP_H
#define TORNADO_LOOKUP_H

#include "base/catalog.h"

/* Start a scan of the catalog, at the query's row if there is one, whoever owns it. */
extern bool query_find(CatalogScan *row, const text *name);

/* Has the current role the privileges of the owner of the query at hand? */
extern bool query_is_mine(const CatalogScan *row);

/* As query_find(), but raises an error for another role's query; and can lock the row. */
extern bool query_open(CatalogScan *row, const text *name, bool lock);

/*
 * Wait for any other transaction that is registering this name, and keep others from doing so until
 * query_release_name().  After that the row that was inserted does it.
 */
extern void query_claim_name(const text *name);
extern void query_release_name(const text *name);

/* The id of the current role's last unregistered query of this name that still has a feed, or 0. */
extern int64 query_find_retired(const text *name);

extern void query_report_missing(const text *name);

#endif
