/*
 * plan.c
 *	  Chooses a shape's strategy.  README tells the stages by which an indexed plan is made.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "base/compat.h"
#include "query/masters.h"
#include "query/plan/lower.h"
#include "query/plan/planner.h"
#include "query/plan/translate.h"
#include "query/setting_values.h"
#include "query/rebind.h"
#include "query/shard.h"
#include "query/suspend.h"

const char *const STATE_TOO_LARGE =
	"What it would have to hold does not fit in tornado.worker_memory.";

/* The shape's arguments are its first attributes. */
static ShapePlan *
start_plan(const Shape *shape, Survey *survey)
{
	ShapePlan *plan = palloc0(sizeof(ShapePlan));
	ListCell *cell;

	plan->shape = shape;
	plan->survey = survey;
	foreach(cell, shape->types)
		(void) attribute_add(
			plan, (Attribute){ATTRIBUTE_ARGUMENT},
			(Node *) makeNullConst(lfirst_oid(cell), -1, get_typcollation(lfirst_oid(cell))));
	return plan;
}

/* A join that holds the queries, and does nothing with them. */
static ShapePlan *
plan_idle(const Shape *shape, Survey *survey)
{
	ShapePlan *plan = start_plan(shape, survey);

	plan->queries = join_plan_start(shape, true, FOLLOW_MASTERS);
	plan->root = &plan->queries->node;
	return plan;
}

/* Under 'matches' the general strategy reads the masters itself, with all their columns. */
ShapePlan *
plan_general(const Shape *shape, const char *reason)
{
	ShapePlan *plan = plan_idle(shape, survey_query(shape->query));
	ListCell *cell;

	plan->general = reason;
	foreach(cell, plan->survey->readings)
		plan->has_policies |=
			check_enable_rls(((Reading *) lfirst(cell))->relation, InvalidOid, true) == RLS_ENABLED;
	if (shape->changes)
		return plan;
	if (list_length(shape->masters) >= MAX_INPUTS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("query has more than %d master streams", MAX_INPUTS - 1));
	plan->readings = masters_replace(rewrite_for_shape(shape, shape->query), shape->masters, NULL);
	foreach(cell, shape->masters)
	{
		int input = plan_add_input(plan->queries, INPUT_STREAM, lfirst_oid(cell), NULL);
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
		{
			Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), i);

			if (!attribute->attisdropped && attribute->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)
				plan->signature =
					lappend(plan->signature, plan_table_column(plan->queries, input, COLUMN_BASE,
															   attribute->attnum));
		}
		table_close(table, NoLock);
	}
	return plan;
}

static void
check_functions(const Survey *survey)
{
	ListCell *cell;

	foreach(cell, survey->functions)
		if (function_aclcheck(lfirst_oid(cell), GetUserId()) != ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(lfirst_oid(cell)));
}

ShapePlan *
plan_shape(const Shape *shape)
{
	ShapePlan *plan = start_plan(shape, survey_query(shape->query));
	Block block = {.following = shape->changes ? FOLLOW_ALL : FOLLOW_MASTERS, .is_root = true};
	Translated query;

	check_functions(plan->survey);
	query = translate_query(plan, shape->query, NULL);
	if (!plan->general)
	{
		block.targets = query.outputs;
		block_add(plan, &block, query.rel);
		plan->root = lower_block(plan, block);
		plan->signature =
			lappend(plan->signature, list_make2(rel_exprs(plan, query.rel), query.outputs));
	}
	return plan->general ? plan_general(shape, plan->general) : plan;
}

ShapePlan *
plan_to_run(const Shape *shape)
{
	ShapePlan *plan;

	suspend_outwait(unconstify(Shape *, shape));
	rebind_lock_views(shape);
	plan = plan_shape(shape);
	if (shape->sharded)
	{
		shard_check(plan);
		return plan_idle(shape, plan->survey);
	}

	/* It may have announced what is ahead of the backlog, so only replan.c lets it change over. */
	if (!shape->indexed && !plan->general)
		return plan_general(shape, "An earlier version of Tornado has planned it.");
	return plan;
}

bool
plan_is_single_join(const ShapePlan *plan)
{
	return !plan->general && !plan->queries->node.children;
}

bool
plan_equal(const ShapePlan *a, const ShapePlan *b)
{
	return (a->general == NULL) == (b->general == NULL) && a->has_policies == b->has_policies &&
		   equal(a->signature, b->signature) && equal(a->readings, b->readings) &&
		   equal(a->survey->relations, b->survey->relations) &&
		   survey_master_use(a->survey, a->shape->masters) ==
			   survey_master_use(b->survey, b->shape->masters);
}
