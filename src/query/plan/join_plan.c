/*
 * join_plan.c
 *	  Keeps the parts of a join's plan: its inputs, columns and conditions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "fusion/fusion.h"
#include "query/plan/planner.h"

typedef struct InputSearch
{
	const JoinPlan *plan;
	InputSet inputs;
} InputSearch;

/* A long OR gives a derived column for each of its terms, so those are found by hashing. */
typedef struct Derived
{
	const Column *column;
	uint32 hash;
	char status;
} Derived;

static bool
same_column(const Column *a, const Column *b)
{
	return a->kind == b->kind && a->input == b->input && a->attnum == b->attnum &&
		   (a->attnum != 0 || a->attribute == b->attribute) && equal(a->expr, b->expr);
}

static bool
stir_node(Node *node, void *arg)
{
	uint32 *hash = arg;
	const Const *constant = (const Const *) node;

	if (!node)
		return false;
	*hash = hash_combine(*hash, nodeTag(node));
	if (IsA(node, Var))
		*hash = hash_combine(*hash, ((Var *) node)->varattno);
	else if (IsA(node, Const) && !constant->constisnull)
		*hash = hash_combine(*hash, datum_image_hash(constant->constvalue, constant->constbyval,
													 constant->constlen));
	return expression_tree_walker(node, stir_node, hash);
}

/* Expressions that are equal() have the same. */
static uint32
hash_expression(Expr *expr)
{
	uint32 hash = 0;

	(void) stir_node((Node *) expr, &hash);
	return murmurhash32(hash);
}

#define SH_PREFIX derived
#define SH_ELEMENT_TYPE Derived
#define SH_KEY_TYPE const Column *
#define SH_KEY column
#define SH_HASH_KEY(table, key) hash_expression((key)->expr)
#define SH_EQUAL(table, a, b) same_column(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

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

/* The column that a new one would repeat, or NULL. */
static const Column *
find_column(const JoinPlan *plan, const Column *column)
{
	ListCell *cell;

	if (column->kind == COLUMN_DERIVED)
	{
		const Derived *entry = plan->derived ? derived_lookup(plan->derived, column) : NULL;

		return entry ? entry->column : NULL;
	}
	foreach(cell, column->kind == COLUMN_OPERAND ? NIL : plan->columns)
		if (same_column(lfirst(cell), column))
			return lfirst(cell);
	return NULL;
}

Var *
plan_add_column(JoinPlan *plan, Column column, Oid type, int32 typmod, Oid collation)
{
	Input *input = &plan->inputs[column.input];
	int place = list_length(plan->columns);
	const Column *known = find_column(plan, &column);

	CHECK_FOR_INTERRUPTS();
	if (known)
		return copyObjectImpl(known->var);
	if (place >= PG_INT16_MAX - 1)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS), errmsg("query reads too many columns"));
	column.var = makeVar(1, (AttrNumber) (place + 1), type, typmod, collation, 0);
	plan->columns = lappend(plan->columns, memcpy(palloc(sizeof(Column)), &column, sizeof(Column)));
	if (column.kind == COLUMN_DERIVED)
	{
		if (!plan->derived)
			plan->derived = derived_create(CurrentMemoryContext, 4, NULL);
		(void) derived_insert(plan->derived, llast(plan->columns), &(bool){false});
	}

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
