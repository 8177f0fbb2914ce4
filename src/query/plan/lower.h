/*
 * lower.h
 *	  Turns Rels into the nodes of a plan.
 *
 * Each function is told which expressions the node's parent wants, and makes a node whose outputs
 * are exactly those.  After the plan has been given up, the node is only a stand-in.
 */
#ifndef TORNADO_LOWER_H
#define TORNADO_LOWER_H

#include "query/plan/algebra.h"

/* lower.c */
extern PlanNode *lower_block(ShapePlan *plan, Block block);
extern PlanNode *lower_rel(ShapePlan *plan, Rel *rel, List *targets, Following following);

/* A Var for an expression's place in a list, to which it is added unless it is there. */
extern Var *lower_column(List **columns, const void *expr);

/* Could all changes of a Rel be followed, those that time brings included? */
extern bool rel_can_be_followed(const ShapePlan *plan, const Rel *rel);

/* grouped.c: the node has its columns, but no outputs yet */
extern PlanNode *lower_grouped(ShapePlan *plan, const Rel *rel, List *targets, Following following);

/* arrange.c */
extern void arrange_simplify(ShapePlan *plan, Block *block);
extern void arrange_applies(ShapePlan *plan, Block *block);

/* block.c: a join of the block's items.  The second is NULL unless one finds the nearest rows. */
extern PlanNode *block_to_join(ShapePlan *plan, const Block *block);
extern PlanNode *block_to_nearest(ShapePlan *plan, const Block *block);

/* The RowKeys of a Rel; if it looks through, also of the rows that its applies and tops pass on. */
extern List *find_row_keys(const Rel *rel, bool looks_through);

#endif
