/*
 * implied.h
 *	  Spells out the ways in which SQL says that a filter is optional.
 */
#ifndef TORNADO_IMPLIED_H
#define TORNADO_IMPLIED_H

#include "query/plan/join_plan.h"

/*
 * For a test of several inputs that has coalesce, CASE, IS NOT FALSE or the like at its top or at
 * that of an operand: ANDs and ORs of simpler tests, which hold whenever it does.  Else NULL.
 */
extern Expr *implied_condition(const JoinPlan *plan, Expr *test);

#endif
