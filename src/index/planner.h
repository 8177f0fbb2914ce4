/*
 * planner.h
 *	  What the index has to say to the planner.
 */
#ifndef TORNADO_INDEX_PLANNER_H
#define TORNADO_INDEX_PLANNER_H

#include "nodes/supportnodes.h"

#include "index/query.h"

/* Is this a tornado index? */
static inline bool
kd_plans_with(const IndexOptInfo *index)
{
	return (void *) index->amcostestimate == (void *) kd_cost_estimate;
}

/* estimate.c */
extern bool kd_index_is_usable(PlannerInfo *root, const IndexOptInfo *index);
extern Selectivity kd_estimate(PlannerInfo *root, const IndexOptInfo *info, ScanKeyData *key,
							   Node *argument);

/* plan.c */
extern void kd_plan_init(void);
extern Expr *kd_region_expression(const GeoCall *call, int side);

/* plan_time.c */
extern void kd_add_time_path(PlannerInfo *root, IndexOptInfo *index);

/* support.c */
extern List *kd_index_condition(const SupportRequestIndexCondition *request, KdStrategy strategy,
								Expr *column, Expr *argument, Oid collation);

#endif
