/*
 * join_plan.c
 *	  Keeps the parts of a join's plan: its inputs, columns and conditions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "fusion/fusion.h"
#include "query/plan/planner.h"

typedef struct InputSearch
{
	const JoinPlan *plan;
	InputSet inputs;
} InputSearch;

void
join_plan_give_up(JoinPlan *plan, const char *reason)
{
	if (!plan->obstacle)
		plan->obstacle = reason;
}

int
plan_add_input(JoinPlan *plan, InputKind kind, Oid relation, char *alias)
{
	if (plan->ninputs == MAX_INPUTS)
	{
		join_plan_give_up(plan, "It joins too many tables.");
		return MAX_INPUTS - 1;
	}
	plan->inputs[plan->ninputs] = (Input){
		.kind = kind,
		.relation = relation,
		.alias = alias,
		.master = list_member_oid(plan->shape->masters, relation),
		.fused = OidIsValid(relation) && fusion_is_copy(relation),
	};
	return plan->ninputs++;
}

Var *
plan_add_column(JoinPlan *plan, Column column, Oid type, int32 typmod, Oid collation)
{
	Input *input = &plan->inputs[column.input];
	int place = list_length(plan->columns);
	ListCell *cell;

	foreach(cell, plan->columns)
	{
		const Column *other = lfirst(cell);

		if (column.kind != COLUMN_OPERAND && other->kind == column.kind &&
			other->input == column.input && other->attnum == column.attnum &&
			(column.attnum != 0 || other->attribute == column.attribute) &&
			equal(other->expr, column.expr))
			return copyObjectImpl(other->var);
	}
	if (place >= PG_INT16_MAX - 1)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS), errmsg("query reads too many columns"));
	column.var = makeVar(1, (AttrNumber) (place + 1), type, typmod, collation, 0);
	plan->columns = lappend(plan->columns, memcpy(palloc(sizeof(Column)), &column, sizeof(Column)));

	/* A query is known by its id alone. */
	if (column.kind == COLUMN_DERIVED ||
		(column.kind == COLUMN_BASE && column.input == QUERIES && place != COLUMN_ID))
		input->derived = lappend_int(input->derived, place);
	else if (column.kind == COLUMN_BASE || column.kind == COLUMN_PREVIOUS)
		input->base = lappend_int(input->base, place);
	return copyObjectImpl(column.var);
}

Var *
plan_table_column(JoinPlan *plan, int input, ColumnKind kind, AttrNumber attnum)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(plan->inputs[input].relation, attnum, &type, &typmod, &collation);
	if (!OidIsValid(type))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("a column of the query was dropped"));
	return plan_add_column(plan, (Column){kind, input, attnum}, type, typmod, collation);
}

static bool
find_inputs(Node *node, void *arg)
{
	InputSearch *search = arg;

	if (!node)
		return false;
	if (IsA(node, Var))
	{
		const Column *column = plan_column(search->plan, var_place((Expr *) node));

		search->inputs |= column->kind == COLUMN_CLOCK ? NOW_BIT : INPUT_BIT(column->input);
	}
	if (node_is_unsteady(node))
		search->inputs |= NOW_BIT;
	return expression_tree_walker(node, find_inputs, arg);
}

InputSet
plan_inputs_of(const JoinPlan *plan, Node *expr)
{
	InputSearch search = {plan};

	(void) find_inputs(expr, &search);
	return search.inputs;
}

static Node *
expand_columns(Node *node, void *arg)
{
	const InputSearch *search = arg;

	if (node && IsA(node, Var))
	{
		const Column *column = plan_column(search->plan, var_place((Expr *) node));

		if (column->kind == COLUMN_DERIVED && (search->inputs & INPUT_BIT(column->input)))
			return copyObjectImpl(column->expr);
	}
	return expression_tree_mutator(node, expand_columns, arg);
}

Expr *
plan_expand(const JoinPlan *plan, Expr *expr, InputSet inputs)
{
	InputSearch search = {plan, inputs};

	return (Expr *) expand_columns((Node *) expr, &search);
}

Condition *
plan_add_condition(JoinPlan *plan, Expr *expr)
{
	Condition *condition = palloc(sizeof(Condition));

	*condition =
		(Condition){expr, expr, plan_inputs_of(plan, (Node *) expr), list_length(plan->conditions)};
	plan->conditions = lappend(plan->conditions, condition);
	return condition;
}

static void
add_query_column(JoinPlan *plan, Oid type)
{
	Column column = {COLUMN_BASE, QUERIES, (AttrNumber) (list_length(plan->columns) + 1)};

	(void) plan_add_column(plan, column, type, -1, get_typcollation(type));
}

JoinPlan *
join_plan_start(const Shape *shape, bool is_root, Following following)
{
	static const Oid types[] = {INT8OID, INT4OID, INT8OID, TEXTOID, TEXTOID};
	JoinPlan *plan = palloc0(sizeof(JoinPlan));
	ListCell *cell;

	StaticAssertStmt(lengthof(types) == COLUMN_ARGUMENTS, "a query has other columns");
	plan->node.kind = PLAN_JOIN;
	plan->shape = shape;
	plan->is_root = is_root;
	plan->following = following;
	(void) plan_add_input(plan, INPUT_QUERIES, InvalidOid, "queries");
	for (size_t i = 0; i < (is_root ? lengthof(types) : 1); i++)
		add_query_column(plan, types[i]);
	foreach(cell, is_root ? shape->types : NIL)
	{
		add_query_column(plan, lfirst_oid(cell));
		((Column *) llast(plan->columns))->attribute = foreach_current_index(cell) + 1;
	}
	return plan;
}
