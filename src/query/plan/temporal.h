/*
 * temporal.h
 *	  How an expression over attributes changes as time passes.
 */
#ifndef TORNADO_TEMPORAL_H
#define TORNADO_TEMPORAL_H

#include "query/plan/algebra.h"

/* The attributes in an expression, or a List of them, that are clocks. */
extern Bitmapset *time_clocks_in(const ShapePlan *plan, const void *expr);

/* Does it call a function whose result can change without any clock or table showing that? */
extern bool expr_is_unsteady(const void *expr);

/* For an expression with at most one clock. */
extern Trend time_trend(const ShapePlan *plan, Node *expr);

/*
 * Append TimeAtoms of which one changes whenever the expression does.  False if it has no next
 * moment of change, as now() itself has none.
 */
extern bool time_add_atoms(const ShapePlan *plan, Node *expr, List **atoms);

#endif
