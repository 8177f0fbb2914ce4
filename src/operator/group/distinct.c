/*
 * distinct.c
 *	  DISTINCT, UNION, INTERSECT and EXCEPT, from how often each operand has a row.
 */
#include "postgres.h"

#include "operator/group/grouped.h"

typedef struct DistinctGroup
{
	ShownGroup group;
	int64 right; /* how many of its rows are the right operand's */
} DistinctGroup;

static void
distinct_take(GroupedNode *node, ShownGroup *group, const Delta *row)
{
	if (node->plan->is_right && DatumGetBool(row->values[var_place(node->plan->is_right)]))
		((DistinctGroup *) group)->right += row->count;
}

static void
distinct_produce(GroupedNode *node, ShownGroup *group)
{
	const GroupedPlan *plan = node->plan;
	int64 right = ((DistinctGroup *) group)->right;
	int64 left = group->key.count - right;
	int64 count = left;

	if (plan->operation == SETOP_INTERSECT)
		count = Min(left, right);
	else if (plan->operation == SETOP_EXCEPT)
		count = plan->all || right == 0 ? left - right : 0;
	grouped_bind_keys(node, group);
	grouped_put(node, plan->all ? count : Min(count, 1));
}

OpNode *
distinct_create(Pipeline *pipeline, const GroupedPlan *plan)
{
	static const GroupMethods methods = {distinct_take, distinct_produce};
	GroupedNode *node = grouped_allocate(pipeline, plan, &methods, sizeof(GroupedNode));

	node->group_size = sizeof(DistinctGroup);
	return grouped_start(node);
}
