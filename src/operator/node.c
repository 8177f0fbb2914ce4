/*
 * node.c
 *	  Makes the tree of nodes for a plan, and passes rows and calls between them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "feed/json.h"
#include "operator/join/join.h"

static const OpMethods union_methods = {0};

void
op_adopt(OpNode *parent, OpNode *child)
{
	child->parent = parent;
	child->number = list_length(parent->children);
	parent->children = lappend(parent->children, child);
}

void *
op_allocate(Pipeline *pipeline, const PlanNode *plan, const OpMethods *methods, Size size)
{
	OpNode *node = palloc0(size);
	ListCell *cell;

	*node = (OpNode){methods, plan, pipeline};
	pipeline->nodes = lappend(pipeline->nodes, node);
	if (plan && plan->picks)
	{
		node->picked = palloc(sizeof(Datum) * list_length(plan->picks));
		node->picked_nulls = palloc(sizeof(bool) * list_length(plan->picks));
	}
	foreach(cell, plan ? plan->children : NIL)
		op_adopt(node, op_create(pipeline, lfirst(cell)));
	return node;
}

OpNode *
op_create(Pipeline *pipeline, const PlanNode *plan)
{
	check_stack_depth();
	switch (plan->kind)
	{
		case PLAN_JOIN:
			return &join_create(pipeline, (const JoinPlan *) plan)->node;
		case PLAN_WINDOW:
			return window_create(pipeline, (const WindowPlan *) plan);
		case PLAN_APPLY:
			return apply_create(pipeline, (const ApplyPlan *) plan);
		case PLAN_UNION:
			return op_allocate(pipeline, plan, &union_methods, sizeof(OpNode));
		case PLAN_DISTINCT:
			return distinct_create(pipeline, (const GroupedPlan *) plan);
		case PLAN_AGGREGATE:
			return aggregate_create(pipeline, (const GroupedPlan *) plan);
		case PLAN_TOP:
			return top_create(pipeline, (const GroupedPlan *) plan);
		case PLAN_RECOMPUTE:
			return recompute_create(pipeline, (const GroupedPlan *) plan);
	}
	pg_unreachable();
}

void
op_emit(OpNode *node, const Delta *row)
{
	Delta picked;
	ListCell *cell;

	Assert(row->count != 0);
	if (node->picked)
	{
		foreach(cell, node->plan->picks)
		{
			node->picked[foreach_current_index(cell)] = row->values[lfirst_int(cell)];
			node->picked_nulls[foreach_current_index(cell)] = row->nulls[lfirst_int(cell)];
		}
		picked = (Delta){row->binding, row->count, node->picked, node->picked_nulls};
		row = &picked;
	}
	if (node->receiver)
		node->receiver(node->receiver_arg, row);
	else if (node->parent->methods->push)
		node->parent->methods->push(node->parent, node->number, row);
	else
		op_emit(node->parent, row);
}

void
op_fault(OpNode *node, const Fault *fault)
{
	if (node->receiver && !fault->is_fatal)
		return;
	if (node->parent->methods->fault)
		node->parent->methods->fault(node->parent, node->number, fault);
	else
		op_fault(node->parent, fault);
}

void
fault_append_key(StringInfo json, const RowKey *key, const Datum *values, const bool *nulls)
{
	appendStringInfoChar(json, json->len == 0 ? '{' : ',');
	json_append_string(json, key->alias, (int) strlen(key->alias));
	appendStringInfoChar(json, ':');
	row_writer_write_json(row_writer_create(key->columns), json, values, nulls);
}

void
op_open(OpNode *node, int32 binding)
{
	ListCell *cell;

	if (node->methods->open)
		node->methods->open(node, binding);
	else
		foreach(cell, node->children)
			op_open(lfirst(cell), binding);
}

void
op_close(OpNode *node, int32 binding)
{
	ListCell *cell;

	if (node->methods->close)
		node->methods->close(node, binding);
	else
		foreach(cell, node->children)
			op_close(lfirst(cell), binding);
}

void
op_settle(OpNode *node)
{
	ListCell *cell;

	if (node->methods->settle)
		node->methods->settle(node);
	else
		foreach(cell, node->children)
			op_settle(lfirst(cell));
}

static void
emit_again(OpNode *node, int32 binding)
{
	ListCell *cell;

	if (node->methods->scan)
		node->methods->scan(node, binding);
	else
		foreach(cell, node->children)
			emit_again(lfirst(cell), binding);
}

void
op_scan(OpNode *node, int32 binding, Receiver receiver, void *arg)
{
	Assert(!node->receiver);
	node->receiver = receiver;
	node->receiver_arg = arg;
	emit_again(node, binding);
	node->receiver = NULL;
}

bool
op_try(OpNode *node, int32 binding, int64 count, void (*call)(void *), void *arg)
{
	if (likely(guard_run(call, arg)))
		return true;
	op_fault(node,
			 &(Fault){binding, count, pstrdup(guard_error.message), .is_fatal = guard_error.fatal});
	return false;
}

void
raise_if_fatal(void)
{
	if (guard_error.fatal)
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg_internal("%s", guard_error.message));
}
