/*
 * register.h
 *	  Registers, changes and unregisters queries.
 */
#ifndef TORNADO_REGISTER_H
#define TORNADO_REGISTER_H

#include "base/catalog.h"
#include "query/lift.h"
#include "query/plan.h"

#define MAX_QUERY_NAME_BYTES 255

/* Write a query's row, in place of the scan's if that is at one.  The plan completes its values. */
extern void query_store(CatalogScan *row, const ShapePlan *plan, const Lifted *lifted);

/* Is called for each query that has been stored, and may refuse it. */
extern void (*query_stored_hook)(int64 id, const Shape *shape, bool is_new);

/* Unregister the query that the scan is at. */
extern void query_remove(CatalogScan *row);

/* Unregister the queries of a shape whose function was dropped with what it depended on. */
extern void unregister_shape(int64 id);

#endif
