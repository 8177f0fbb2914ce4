/*
 * plan.c
 *	  Chooses a shape's strategy, and keeps the parts of its plan.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "base/compat.h"
#include "base/execute.h"
#include "fusion/fusion.h"
#include "query/masters.h"
#include "query/planner.h"
#include "query/shard.h"

typedef struct InputSearch
{
	const ShapePlan *plan;
	InputSet inputs;
} InputSearch;

void
plan_give_up(ShapePlan *plan, const char *reason)
{
	if (!plan->general)
		plan->general = reason;
}

int
plan_add_input(ShapePlan *plan, InputKind kind, Oid relation, char *alias)
{
	if (plan->ninputs == MAX_INPUTS)
	{
		plan_give_up(plan, "It joins too many tables.");
		return MAX_INPUTS - 1;
	}
	plan->inputs[plan->ninputs] = (Input){
		.kind = kind,
		.relation = relation,
		.alias = alias,
		.master = list_member_oid(plan->shape->masters, relation),
		.fused = fusion_is_copy(relation),
	};
	return plan->ninputs++;
}

Var *
plan_add_column(ShapePlan *plan, Column column, Oid type, int32 typmod, Oid collation)
{
	Input *input = &plan->inputs[column.input];
	int place = list_length(plan->columns);
	ListCell *cell;

	foreach(cell, plan->columns)
	{
		const Column *other = lfirst(cell);

		if (column.kind != COLUMN_OPERAND && other->kind == column.kind &&
			other->input == column.input && other->attnum == column.attnum &&
			other->clock == column.clock && equal(other->expr, column.expr))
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
plan_table_column(ShapePlan *plan, int input, ColumnKind kind, AttrNumber attnum)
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
plan_inputs_of(const ShapePlan *plan, Node *expr)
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
plan_expand(const ShapePlan *plan, Expr *expr, InputSet inputs)
{
	InputSearch search = {plan, inputs};

	return (Expr *) expand_columns((Node *) expr, &search);
}

Condition *
plan_add_condition(ShapePlan *plan, Expr *expr)
{
	Condition *condition = palloc(sizeof(Condition));

	*condition =
		(Condition){expr, expr, plan_inputs_of(plan, (Node *) expr), list_length(plan->conditions)};
	plan->conditions = lappend(plan->conditions, condition);
	return condition;
}

Query *
plan_scan_query(Oid relation)
{
	ParseState *state = make_parsestate(NULL);
	Relation table = table_open(relation, AccessShareLock);
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, true, true);
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);

	table_close(table, NoLock);
	reference->rtindex = item->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	query_take_range_table(query, state);
	rte_permissions(query, item->p_rte)->requiredPerms = 0;
	return query;
}

static void
add_query_column(ShapePlan *plan, Oid type)
{
	Column column = {COLUMN_BASE, QUERIES, (AttrNumber) (list_length(plan->columns) + 1)};

	(void) plan_add_column(plan, column, type, -1, get_typcollation(type));
}

static ShapePlan *
start_plan(const Shape *shape, Survey *survey)
{
	static const Oid types[] = {INT8OID, INT4OID, INT8OID, TEXTOID, TEXTOID};
	ShapePlan *plan = palloc0(sizeof(ShapePlan));
	ListCell *cell;

	StaticAssertStmt(lengthof(types) == COLUMN_ARGUMENTS, "a query has other columns");
	plan->shape = shape;
	plan->survey = survey;
	(void) plan_add_input(plan, INPUT_QUERIES, InvalidOid, "queries");
	for (size_t i = 0; i < lengthof(types); i++)
		add_query_column(plan, types[i]);
	foreach(cell, shape->types)
		add_query_column(plan, lfirst_oid(cell));
	return plan;
}

/* Under 'matches' the general strategy reads the masters itself, with all their columns. */
static ShapePlan *
plan_general(const Shape *shape, Survey *survey, const char *reason)
{
	ShapePlan *plan = start_plan(shape, survey);
	ListCell *cell;

	plan->general = reason;
	foreach(cell, survey->readings)
		plan->has_policies |=
			check_enable_rls(((Reading *) lfirst(cell))->relation, InvalidOid, true) == RLS_ENABLED;
	if (shape->changes)
		return plan;
	if (list_length(shape->masters) >= MAX_INPUTS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("query has more than %d master streams", MAX_INPUTS - 1));
	plan->readings = masters_replace(rewrite_select(shape->query), shape->masters, NULL);
	foreach(cell, shape->masters)
	{
		int input = plan_add_input(plan, INPUT_STREAM, lfirst_oid(cell), NULL);
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);

		for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
		{
			Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), i);

			if (!attribute->attisdropped && attribute->attgenerated != ATTRIBUTE_GENERATED_VIRTUAL)
				(void) plan_table_column(plan, input, COLUMN_BASE, attribute->attnum);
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
	Survey *survey = survey_query(shape->query);
	ShapePlan *plan = start_plan(shape, survey);

	check_functions(survey);
	plan_flatten(plan);
	if (!plan->general)
		plan_bounds(plan);
	if (!plan->general)
		plan_routes(plan);
	return plan->general ? plan_general(shape, survey, plan->general) : plan;
}

ShapePlan *
plan_to_run(const Shape *shape)
{
	ShapePlan *plan = plan_shape(shape);

	/* It may have announced what is ahead of the backlog, so only replan.c lets it change over. */
	if (!shape->indexed && !plan->general)
		return plan_general(shape, plan->survey, "An earlier version of Tornado has planned it.");
	if (!shape->sharded)
		return plan;
	shard_check(plan);
	return start_plan(shape, plan->survey);
}

bool
plan_equal(const ShapePlan *a, const ShapePlan *b)
{
	if ((a->general == NULL) != (b->general == NULL) || a->has_policies != b->has_policies ||
		list_length(a->columns) != list_length(b->columns) ||
		list_length(a->conditions) != list_length(b->conditions) ||
		!equal(a->targets, b->targets) || !equal(a->survey->relations, b->survey->relations) ||
		a->placement != b->placement || a->srid != b->srid || !equal(a->readings, b->readings) ||
		survey_master_use(a->survey, a->shape->masters) !=
			survey_master_use(b->survey, b->shape->masters))
		return false;
	for (int i = 0; i < list_length(a->columns); i++)
		if (!equal(plan_column(a, i)->var, plan_column(b, i)->var) ||
			!equal(plan_column(a, i)->expr, plan_column(b, i)->expr))
			return false;
	for (int i = 0; i < list_length(a->conditions); i++)
		if (!equal(((Condition *) list_nth(a->conditions, i))->original,
				   ((Condition *) list_nth(b->conditions, i))->original))
			return false;
	return true;
}
