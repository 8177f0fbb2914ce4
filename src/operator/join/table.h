/*
 * table.h
 *	  An input's rows as of the change at hand, read from its table.
 */
#ifndef TORNADO_TABLE_H
#define TORNADO_TABLE_H

#include "operator/join/scan.h"
#include "operator/join/store.h"

extern Table *table_reader_create(Side *side);
extern void table_reader_destroy(Table *table);

/* The old row of the change at hand has gone, or its new row has come.  That row is bound. */
extern void table_pass(Table *table, int sign);

/* Add the images of the rows that the table shows too many, and of those that it lacks. */
extern void table_spool_difference(Table *table, Spool *hidden, Spool *ghosts);

/* Has it the rows in memory?  Then no change may be kept from it. */
extern bool table_is_cached(const Table *table);

/* What the planner expects a search to cost. */
extern Cost table_cost(const Table *table, const Step *step);

/* How many rows its searches have looked at so far. */
extern int64 table_effort(const Table *table);

/*
 * Bind and admit at least the rows that the step is after; with a limit, at least the first ones.
 */
extern void table_search(Table *table, const Step *step, const ScanLimit *limit,
						 StoreVisitor visitor, void *arg);

#endif
