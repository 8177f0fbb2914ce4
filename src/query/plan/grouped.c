/*
 * grouped.c
 *	  Plans the nodes that go by groups of rows: distinct, aggregate, top and recompute.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "base/execute.h"
#include "query/plan/lower.h"

/* Windows are numbered within their query, and each of a SELECT's gets a query of its own. */
#define ONLY_WINDOW 1

/* A node, and the columns that it asks of its child so far. */
typedef struct Builder
{
	ShapePlan *plan;
	GroupedPlan *node;
	List *columns;
} Builder;

/*
 * A user's inverse function is not relied on, since it may fail, or leave a rounding error behind.
 */
RunningKind
aggregate_running_kind(const Aggref *call)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	RunningKind kind = RUNNING_NONE;
	Form_pg_aggregate form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	if (call->aggfnoid == F_COUNT_ || call->aggfnoid == F_COUNT_ANY)
		kind = RUNNING_COUNT;
	else if (call->aggfnoid == F_SUM_FLOAT4 || call->aggfnoid == F_SUM_FLOAT8 ||
			 call->aggfnoid == F_AVG_FLOAT4 || call->aggfnoid == F_AVG_FLOAT8)
		kind = RUNNING_FLOAT;
	else if (call->aggfnoid < FirstNormalObjectId && OidIsValid(form->aggminvtransfn))
		kind = RUNNING_INVERTIBLE;
	else if (OidIsValid(form->aggsortop) &&
			 exprType((Node *) linitial_node(TargetEntry, call->args)->expr) == call->aggtype)
		kind = RUNNING_EXTREME;
	ReleaseSysCache(tuple);
	return kind;
}

static Expr *
column(Builder *builder, const void *expr)
{
	return expr ? (Expr *) lower_column(&builder->columns, expr) : NULL;
}

static List *
key_columns(Builder *builder, List *keys)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, keys)
		columns = lappend(columns, sort_key_make(column(builder, ((SortKey *) lfirst(cell))->expr),
												 ((SortKey *) lfirst(cell))->clause));
	return columns;
}

/* An argument is not evaluated for a row that FILTER leaves out, where it may raise an error. */
static Expr *
filtered_column(Builder *builder, Expr *value, Expr *filter)
{
	if (IsA(value, Var) || IsA(value, Const))
		return column(builder, value);
	return column(builder, make_only_if(filter, (Node *) value));
}

/* A value that is the same for all rows of a group, and that the executor wants ahead of those. */
static Node *
group_parameter(Builder *builder, Node *value)
{
	if (!value || IsA(value, Const))
		return value;
	builder->node->parameters = lappend(builder->node->parameters, column(builder, value));
	return make_parameter(list_length(builder->node->parameters), exprType(value),
						  exprTypmod(value), exprCollation(value));
}

/*
 * An Aggref or a WindowFunc, with columns for its arguments.  The executor can do with constants.
 */
static Node *
call_on_columns(Builder *builder, const Node *original, bool keeps_constants)
{
	Node *call = copyObjectImpl(original);
	Expr **filter =
		IsA(call, Aggref) ? &((Aggref *) call)->aggfilter : &((WindowFunc *) call)->aggfilter;
	ListCell *cell;

	foreach(cell, IsA(call, Aggref) ? ((Aggref *) call)->args : ((WindowFunc *) call)->args)
	{
		Expr **value =
			IsA(call, Aggref) ? &lfirst_node(TargetEntry, cell)->expr : (Expr **) &lfirst(cell);

		if (!keeps_constants || !IsA(*value, Const))
			*value = filtered_column(builder, *value, *filter);
	}
	foreach(cell, IsA(call, Aggref) ? ((Aggref *) call)->aggdirectargs : NIL)
		lfirst(cell) = group_parameter(builder, lfirst(cell));
	*filter = column(builder, *filter);
	if (IsA(call, WindowFunc))
		((WindowFunc *) call)->winref = ONLY_WINDOW;
	return call;
}

/* A SELECT of these values from a group's rows, which have all the columns asked for so far. */
static Query *
query_of_group(const Builder *builder, List *values)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	ListCell *cell;

	rte->rtekind = RTE_NAMEDTUPLESTORE;
	rte->enrname = GROUP_ROWS;
	rte->enrtuples = 100;
	rte->eref = makeAlias(GROUP_ROWS, NIL);
	foreach(cell, builder->columns)
	{
		rte->eref->colnames = lappend(rte->eref->colnames, makeString("value"));
		rte->coltypes = lappend_oid(rte->coltypes, exprType(lfirst(cell)));
		rte->coltypmods = lappend_int(rte->coltypmods, exprTypmod(lfirst(cell)));
		rte->colcollations = lappend_oid(rte->colcollations, exprCollation(lfirst(cell)));
	}
	return make_select(rte, values);
}

/* The definitions of those of a Rel's attributes that are wanted, and are calls of this kind. */
static List *
wanted_calls(const ShapePlan *plan, const Rel *rel, List *targets, NodeTag kind)
{
	List *calls = NIL;
	ListCell *cell;

	foreach(cell, rel->attributes)
		if (list_member(targets, lfirst(cell)) &&
			nodeTag(attribute_of(plan, lfirst(cell))->definition) == kind)
			calls = lappend(calls, attribute_of(plan, lfirst(cell))->definition);
	return calls;
}

static void
plan_group(Builder *builder, const Rel *rel, List *targets)
{
	GroupedPlan *node = builder->node;
	List *calls = wanted_calls(builder->plan, rel, targets, T_Aggref);
	bool is_running = true;
	ListCell *cell;

	foreach(cell, calls)
		is_running &= aggregate_running_kind(lfirst(cell)) != RUNNING_NONE;
	foreach(cell, calls)
		node->aggregates =
			lappend(node->aggregates, call_on_columns(builder, lfirst(cell), !is_running));
	node->node.kind = is_running ? PLAN_AGGREGATE : PLAN_RECOMPUTE;
	node->node.columns = list_concat(sort_key_exprs(rel->keys), calls);
	if (is_running)
		return;
	node->order = key_columns(builder, rel->order);
	node->query = query_of_group(builder, node->aggregates);
	node->query->hasAggs = true;
}

/* A partition is a group, so the executor's window has none. */
static void
plan_window(Builder *builder, const Rel *rel, List *targets)
{
	GroupedPlan *node = builder->node;
	WindowClause *window = copyObjectImpl(rel->window);
	List *calls = wanted_calls(builder->plan, rel, targets, T_WindowFunc);
	List *order = key_columns(builder, rel->order);
	List *values = NIL;
	ListCell *cell;

	if (!window->orderClause)
	{
		node->order = order;
		order = NIL;
	}
	node->node.kind = PLAN_RECOMPUTE;
	node->node.columns = list_concat(list_difference(targets, rel->attributes), calls);
	foreach(cell, node->node.columns)
		values = lappend(values, IsA(lfirst(cell), WindowFunc)
									 ? call_on_columns(builder, lfirst(cell), true)
									 : (Node *) column(builder, lfirst(cell)));
	window->startOffset = group_parameter(builder, window->startOffset);
	window->endOffset = group_parameter(builder, window->endOffset);
	window->partitionClause = NIL;
	window->winref = ONLY_WINDOW;
	node->query = query_of_group(builder, list_concat_copy(values, sort_key_exprs(order)));
	node->query->hasWindowFuncs = true;
	node->query->windowClause = list_make1(window);
	foreach(cell, window->orderClause)
	{
		TargetEntry *key =
			list_nth(node->query->targetList, list_length(values) + foreach_current_index(cell));

		key->resjunk = true;
		key->ressortgroupref = lfirst_node(SortGroupClause, cell)->tleSortGroupRef = key->resno;
	}
}

/* A bound that is no constant is a key, since it is the same for all rows of a binding. */
static Expr *
plan_bound(Builder *builder, Expr *bound)
{
	if (!bound || IsA(bound, Const))
		return bound;
	builder->node->keys = lappend(builder->node->keys, sort_key_make(column(builder, bound), NULL));
	return column(builder, bound);
}

static void
plan_top(Builder *builder, const Rel *rel, List *targets)
{
	GroupedPlan *node = builder->node;
	ListCell *cell;

	node->node.kind = PLAN_TOP;
	node->order = key_columns(builder, rel->order);
	node->limit = plan_bound(builder, rel->limit);
	node->offset = plan_bound(builder, rel->offset);
	node->with_ties = rel->with_ties;
	foreach(cell, list_difference(targets, rel->attributes))
		(void) column(builder, lfirst(cell));
	node->node.columns = list_copy(builder->columns);
	if (!rel->attributes)
		return;
	node->node.columns = lappend(
		node->node.columns, attribute_of(builder->plan, linitial(rel->attributes))->definition);
	node->numbering = llast_node(WindowFunc, node->node.columns)->winfnoid;
}

PlanNode *
lower_grouped(ShapePlan *plan, const Rel *rel, List *targets, Following following)
{
	GroupedPlan *node = palloc0(sizeof(GroupedPlan));
	Builder builder = {plan, node};
	PlanNode *child;

	node->keys = key_columns(&builder, rel->keys);
	if (rel->kind == REL_GROUP)
		plan_group(&builder, rel, targets);
	else if (rel->kind == REL_WINDOW)
		plan_window(&builder, rel, targets);
	else if (rel->kind == REL_TOP)
		plan_top(&builder, rel, targets);
	else
	{
		node->node.kind = PLAN_DISTINCT;
		node->node.columns = sort_key_exprs(rel->keys);
		node->operation = rel->operation;
		node->all = rel->all;
		node->is_right = column(&builder, rel->is_right);
	}
	plan->defers |= rel->kind != REL_DISTINCT && following != FOLLOW_NONE;
	child = lower_rel(plan, linitial(rel->inputs), builder.columns,
					  following == FOLLOW_NONE ? FOLLOW_NONE : FOLLOW_ALL);
	node->node.children = list_make1(child);
	node->node.arguments = child->arguments;
	node->inputs = builder.columns;
	return &node->node;
}
