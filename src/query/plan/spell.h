/*
 * spell.h
 *	  Writes a plan's expressions as SQL, in the user's own names and with a query's values.
 */
#ifndef TORNADO_SPELL_H
#define TORNADO_SPELL_H

#include "query/plan/join_plan.h"

/*
 * An expression over attributes; or, if there are columns, over those, which are over attributes.
 */
extern char *spell_expr(const ShapePlan *plan, List *values, List *columns, Expr *expr);
extern char *spell_join_expr(const ShapePlan *plan, List *values, const JoinPlan *join, Expr *expr);

#endif
