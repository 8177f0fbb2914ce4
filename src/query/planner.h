/*
 * planner.h
 *	  The stages of plan_shape().
 */
#ifndef TORNADO_PLANNER_H
#define TORNADO_PLANNER_H

#include "query/plan.h"

/* The first reason stands. */
extern void plan_give_up(ShapePlan *plan, const char *reason);

extern int plan_add_input(ShapePlan *plan, InputKind kind, Oid relation, char *alias);

/* These return the column that is there already, if there is one. */
extern Var *plan_add_column(ShapePlan *plan, Column column, Oid type, int32 typmod, Oid collation);
extern Var *plan_table_column(ShapePlan *plan, int input, ColumnKind kind, AttrNumber attnum);

extern Condition *plan_add_condition(ShapePlan *plan, Expr *expr);

/* flatten.c: inputs, conditions and targets from the shape's query */
extern void plan_flatten(ShapePlan *plan);

/* key.c: have what a key would use computed once for a row; then make the key */
extern void plan_derive(ShapePlan *plan, Condition *condition);
extern Expr *plan_derive_operand(ShapePlan *plan, Expr *operand);
extern void plan_key(const ShapePlan *plan, Step *step, InputSet bound);

/* temporal.c: the bounds, from the late conditions */
extern void plan_bounds(ShapePlan *plan);

/* route.c: the routes, the operators' own steps, and where the work is done */
extern void plan_routes(ShapePlan *plan);

#endif
