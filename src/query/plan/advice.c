/*
 * advice.c
 *	  Tells whoever registers a query that one of its joins has to try every pair of rows.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "query/plan/advice.h"
#include "query/plan/join_plan.h"
#include "query/plan/spell.h"

/*
 * In one direction a test is indexed by the matcher, and in the other it is often left to a table's
 * own indexes.  So it is enough that some step has a key of it.
 */
static bool
is_keyed_somewhere(const JoinPlan *join, const Condition *condition)
{
	ListCell *cell;

	foreach(cell, join->steps)
		if (list_member_ptr(((Step *) lfirst(cell))->keyed, condition))
			return true;
	return false;
}

static bool
is_link(const JoinPlan *join, const Condition *condition)
{
	for (int i = 1; i < join->ninputs; i++)
		if (join->inputs[i].link == condition)
			return true;
	return false;
}

static bool
stands_for_rows(const JoinPlan *join, int input)
{
	return input == QUERIES ? plan_bindings_are_rows(join)
							: join->inputs[input].kind != INPUT_FUNCTION;
}

/* A condition by which the step joins rows, if none of them narrows anything down. */
static const Condition *
unindexed_condition(const JoinPlan *join, const Step *step)
{
	const Condition *first = NULL;
	ListCell *cell;

	foreach(cell, stands_for_rows(join, step->input) ? step->conditions : NIL)
	{
		const Condition *condition = lfirst(cell);

		if (is_link(join, condition))
			continue;
		if (is_keyed_somewhere(join, condition))
			return NULL;
		for (int i = 0; !first && i < join->ninputs; i++)
			if (i != step->input && (condition->inputs & INPUT_BIT(i)) && stands_for_rows(join, i))
				first = condition;
	}
	return first;
}

/* The first such condition below a node, spelled; or NULL. */
static char *
find_unindexed(const ShapePlan *plan, const PlanNode *node, List *values)
{
	const JoinPlan *join = node->kind == PLAN_JOIN ? (const JoinPlan *) node : NULL;
	char *found = NULL;
	ListCell *cell;

	check_stack_depth();
	for (int i = 0; join && i < join->ninputs; i++)
		foreach(cell, join->inputs[i].route ? join->inputs[i].route->steps : NIL)
		{
			const Condition *condition = unindexed_condition(join, lfirst(cell));

			if (condition)
				return spell_join_expr(plan, values, join, condition->original);
		}
	foreach(cell, node->children)
		found = found ? found : find_unindexed(plan, lfirst(cell), values);
	return found;
}

void
advise_of_joins(const char *name, const ShapePlan *plan, List *values)
{
	char *condition =
		message_level_is_interesting(NOTICE) ? find_unindexed(plan, plan->root, values) : NULL;

	if (condition)
		ereport(
			NOTICE, errmsg("query \"%s\" has a join that nothing narrows down", name),
			errdetail("Every pair of rows is checked for %s.", condition),
			errhint("If both sides are large, add a condition that compares a value of one with "
					"a value of the other.  tornado.explain_query() shows which are indexed."));
}
