/*
 * join.c
 *	  The join as a node: its methods, and its rows' way to the parent.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "operator/join/child.h"
#include "operator/join/nearest.h"
#include "operator/join/queries.h"
#include "operator/join/recall.h"
#include "operator/join/store.h"

static void
project(void *arg)
{
	MatchJoin *join = arg;
	ListCell *cell;

	foreach(cell, join->plan->targets)
		join->output.values[foreach_current_index(cell)] =
			frame_value(join, lfirst(cell), &join->output.nulls[foreach_current_index(cell)]);
}

bool
join_project(MatchJoin *join, int64 count)
{
	if (frame_doomed(join, INPUT_BIT(QUERIES)))
		return false;
	if (!join->error && !join->computes_outputs)
	{
		project(join);
		return true;
	}
	if (!join->error && frame_try(join, INPUT_BIT(QUERIES), project, join))
		return true;
	if (!frame_doomed(join, INPUT_BIT(QUERIES)))
		join_report(join, ~0U, join->error ? join->error : guard_error.message, count);
	return false;
}

Image *
join_pack_outputs(const MatchJoin *join)
{
	return row_pack(&join->output, join->output.values, join->output.nulls, join->binding);
}

void
join_emit_image(MatchJoin *join, const Image *outputs, int64 count)
{
	row_unpack(&join->output, outputs);
	op_emit(&join->node,
			&(Delta){row_tag(outputs), count, join->output.values, join->output.nulls});
}

void
join_finish(MatchJoin *join, int64 count)
{
	const char *outer_error = join->error;

	if (frame_check(join, join->plan->late, NIL) && join_project(join, count))
	{
		if (join->recorder.recall)
			recall_note(join, count);
		else
			op_emit(&join->node,
					&(Delta){join->binding, count, join->output.values, join->output.nulls, join});
	}
	join->error = outer_error;
}

static Side *
side_of_child(MatchJoin *join, int child)
{
	for (int i = 1; i < join->plan->ninputs; i++)
		if (join->plan->inputs[i].child && child-- == 0)
			return &join->sides[i];
	pg_unreachable();
}

static void
join_push(OpNode *node, int child, const Delta *row)
{
	child_push(side_of_child((MatchJoin *) node, child)->child, row);
}

static void
join_fault(OpNode *node, int child, const Fault *fault)
{
	child_fault(side_of_child((MatchJoin *) node, child)->child, fault);
}

static void
join_open(OpNode *node, int32 binding)
{
	queries_open((MatchJoin *) node, binding);
}

static void
join_close(OpNode *node, int32 binding)
{
	queries_close((MatchJoin *) node, binding);
}

static void
join_scan(OpNode *node, int32 binding)
{
	queries_scan((MatchJoin *) node, binding);
}

static void
sweep_children(MatchJoin *join)
{
	for (int i = 1; i < join->plan->ninputs; i++)
		if (join->sides[i].child)
			child_sweep(join->sides[i].child);
}

static void
join_settle(OpNode *node)
{
	MatchJoin *join = (MatchJoin *) node;
	ListCell *cell;

	sweep_children(join);
	foreach(cell, node->children)
		op_settle(lfirst(cell));
	queries_answer(join);
	if (join->seekers)
		nearest_settle(join);
}

/* Have the stores ready that a master's rows will search, rather than at the first of those. */
static void
index_stores(MatchJoin *join)
{
	const JoinPlan *plan = join->plan;
	ListCell *cell;

	for (int i = 1; i < plan->ninputs; i++)
		foreach(cell, plan->inputs[i].master && plan->inputs[i].route ? plan->inputs[i].route->steps
																	  : NIL)
		{
			const Step *step = lfirst(cell);

			if (join->sides[step->input].store)
				store_index(join->sides[step->input].store, step);
		}
}

/* The root keeps the registered queries, which are opened again afterwards. */
static void
join_reload(OpNode *node, Oid relation)
{
	MatchJoin *join = (MatchJoin *) node;
	const JoinPlan *plan = join->plan;

	if (!plan->is_root)
		queries_forget_all(join);
	for (int i = 1; i < plan->ninputs; i++)
		if (relation == QUERY_RELATION || plan->inputs[i].relation == relation ||
			plan->inputs[i].child)
			side_load(&join->sides[i]);
	if (plan->nearest)
		nearest_reset(join);
	join->alterations++;
	index_stores(join);
}

static void
join_apply(OpNode *node, const Change *change)
{
	MatchJoin *join = (MatchJoin *) node;

	join->broken = 0;
	for (int i = 1; i < join->plan->ninputs; i++)
		if (join->plan->inputs[i].relation == change->relation)
			side_apply(&join->sides[i], change);
}

static void
join_advance(OpNode *node)
{
	MatchJoin *join = (MatchJoin *) node;
	ListCell *cell;

	foreach(cell, join->clocks)
	{
		const Column *clock = lfirst(cell);

		join->values[var_place((Expr *) clock->var)] =
			TimestampTzGetDatum(node->pipeline->now[clock->attnum]);
		join->nulls[var_place((Expr *) clock->var)] = false;
	}
	if (join->seekers && join->plan->nearest->atoms)
		nearest_advance(join);
}

static TimestampTz
join_due(const OpNode *node, int clock)
{
	const MatchJoin *join = (const MatchJoin *) node;
	const Nearest *nearest = join->plan->nearest;

	if (!nearest || !nearest->atoms || plan_column(join->plan, nearest->clock)->attnum != clock)
		return DT_NOEND;
	return nearest_due(join);
}

/* The changes that wait are now routed otherwise, and a muted evaluator has not seen them all. */
static void
join_regroup(OpNode *node)
{
	MatchJoin *join = (MatchJoin *) node;

	join->alterations++;
	for (int i = 1; i < join->plan->ninputs; i++)
		side_reopen(&join->sides[i]);
	if (join->seekers)
		nearest_regroup(join);
}

MatchJoin *
join_create(Pipeline *pipeline, const JoinPlan *plan)
{
	static const OpMethods methods = {join_push,	join_fault,	 join_open,	  join_close,
									  join_scan,	join_settle, join_reload, join_apply,
									  join_advance, join_due,	 join_regroup};
	MatchJoin *join = op_allocate(pipeline, &plan->node, &methods,
								  offsetof(MatchJoin, sides) + sizeof(Side) * plan->ninputs);
	ListCell *cell;

	join->pipeline = pipeline;
	join->plan = plan;
	join->context = CurrentMemoryContext;
	join->stored = (PerBinding){join->context, sizeof(int32)};
	frame_init(join);
	for (int i = 0; i < plan->ninputs; i++)
		side_init(join, i);
	foreach(cell, join->node.children)
	{
		Side *side = side_of_child(join, foreach_current_index(cell));

		side->child = child_create(side, lfirst(cell));
	}
	join->output = row_buffer_create(plan->targets);
	foreach(cell, plan->targets)
		join->computes_outputs |= !IsA(lfirst(cell), Var) && !IsA(lfirst(cell), Const);
	if (plan->nearest)
		nearest_reset(join);
	if (plan->is_root)
		pipeline->queries = join;
	return join;
}
