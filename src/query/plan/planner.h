/*
 * planner.h
 *	  The stages in which a join's plan is made.
 */
#ifndef TORNADO_PLANNER_H
#define TORNADO_PLANNER_H

#include "query/plan/join_plan.h"

/* With only its queries for an input. */
extern JoinPlan *join_plan_start(const Shape *shape, bool is_root, Following following);

/* The first reason stands. */
extern void join_plan_give_up(JoinPlan *plan, const char *reason);

extern int plan_add_input(JoinPlan *plan, InputKind kind, Oid relation, char *alias);

/* These return the column that is there already, if there is one. */
extern Var *plan_add_column(JoinPlan *plan, Column column, Oid type, int32 typmod, Oid collation);
extern Var *plan_table_column(JoinPlan *plan, int input, ColumnKind kind, AttrNumber attnum);

extern Condition *plan_add_condition(JoinPlan *plan, Expr *expr);

/* key.c: have what a key would use computed once for a row; then make the key */
extern void plan_derive(JoinPlan *plan, Condition *condition);
extern Expr *plan_derive_operand(JoinPlan *plan, Expr *operand);
extern void plan_key(const JoinPlan *plan, Step *step, InputSet bound);

/* route.c: the routes, the steps of objects and of the nearest, and where the work is done */
extern void plan_routes(JoinPlan *plan);

#endif
