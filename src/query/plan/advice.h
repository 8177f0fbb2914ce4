/*
 * advice.h
 *	  Tells whoever registers a query that one of its joins has to try every pair of rows.
 */
#ifndef TORNADO_ADVICE_H
#define TORNADO_ADVICE_H

#include "query/plan.h"

/* Raises a NOTICE if there is such a join.  The values are the query's, as Consts. */
extern void advise_of_joins(const char *name, const ShapePlan *plan, List *values);

#endif
