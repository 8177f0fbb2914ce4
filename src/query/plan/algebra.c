/*
 * algebra.c
 *	  Makes and inspects relations, their attributes, and expressions over those.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "query/plan/algebra.h"
#include "query/setting_values.h"
#include "stream/clock.h"

typedef struct Replacement
{
	List *olds;
	List *news;
} Replacement;

void
plan_give_up(ShapePlan *plan, const char *reason)
{
	if (!plan->general)
		plan->general = reason;
}

Rel *
rel_make(RelKind kind, List *inputs)
{
	return rel_copy(&(Rel){.kind = kind, .inputs = inputs});
}

Rel *
rel_make_join(List *inputs, List *conditions)
{
	return rel_copy(&(Rel){.kind = REL_JOIN, .inputs = inputs, .conditions = conditions});
}

Rel *
rel_copy(const Rel *rel)
{
	return memcpy(palloc(sizeof(Rel)), rel, sizeof(Rel));
}

Var *
attribute_add(ShapePlan *plan, Attribute attribute, const Node *model)
{
	int number = list_length(plan->attributes) + 1;

	if (number >= PG_INT16_MAX)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS), errmsg("query reads too many columns"));
	attribute.var = makeVar(1, (AttrNumber) number, exprType(model), exprTypmod(model),
							exprCollation(model), 0);
	plan->attributes =
		lappend(plan->attributes, memcpy(palloc(sizeof(Attribute)), &attribute, sizeof(Attribute)));
	return attribute.var;
}

Var *
rel_define(ShapePlan *plan, Rel *rel, Node *definition, const Node *model)
{
	ListCell *cell;

	foreach(cell, rel->attributes)
		if (equal(attribute_of(plan, lfirst(cell))->definition, definition))
			return lfirst(cell);
	rel->attributes = lappend(
		rel->attributes,
		attribute_add(plan, (Attribute){ATTRIBUTE_COMPUTED, .definition = definition}, model));
	return llast(rel->attributes);
}

Expr *
make_is_null(Expr *value)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

SortKey *
sort_key_make(Expr *expr, SortGroupClause *clause)
{
	return memcpy(palloc(sizeof(SortKey)), &(SortKey){expr, clause}, sizeof(SortKey));
}

List *
sort_key_exprs(List *keys)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, keys)
		exprs = lappend(exprs, ((SortKey *) lfirst(cell))->expr);
	return exprs;
}

static bool
find_attributes(Node *node, void *arg)
{
	Bitmapset **found = arg;

	if (node && IsA(node, Var))
		*found = bms_add_member(*found, ((Var *) node)->varattno);
	return expression_tree_walker(node, find_attributes, arg);
}

Bitmapset *
attributes_in(const void *expr)
{
	Bitmapset *found = NULL;

	(void) find_attributes(unconstify(void *, expr), &found);
	return found;
}

List *
attribute_vars(const ShapePlan *plan, const Bitmapset *attributes)
{
	List *vars = NIL;

	for (int number = -1; (number = bms_next_member(attributes, number)) >= 0;)
		vars = lappend(vars, plan_attribute(plan, number)->var);
	return vars;
}

static Node *
replace_in(Node *node, void *arg)
{
	const Replacement *replacement = arg;
	ListCell *cell;

	foreach(cell, node ? replacement->olds : NIL)
		if (equal(lfirst(cell), node))
			return list_nth(replacement->news, foreach_current_index(cell));
	return expression_tree_mutator(node, replace_in, arg);
}

Node *
replace_exprs(const void *expr, List *olds, List *news)
{
	return replace_in(unconstify(void *, expr), &(Replacement){olds, news});
}

static Node *
clock_attribute(ShapePlan *plan, Oid clock)
{
	ListCell *cell;

	foreach(cell, plan->attributes)
	{
		const Attribute *attribute = lfirst(cell);

		if (attribute->kind == ATTRIBUTE_CLOCK &&
			list_nth_oid(plan->clocks, attribute->attnum) == clock)
			return (Node *) attribute->var;
	}
	plan->clocks = lappend_oid(plan->clocks, clock);
	return (Node *) attribute_add(
		plan, (Attribute){ATTRIBUTE_CLOCK, .attnum = (AttrNumber) (list_length(plan->clocks) - 1)},
		(Node *) makeNullConst(TIMESTAMPTZOID, -1, InvalidOid));
}

/* The time is that of the change at hand, however late it is evaluated. */
static Node *
replace_clocks(Node *node, void *arg)
{
	static const Oid regclass = REGCLASSOID;
	ShapePlan *plan = arg;

	if (node && IsA(node, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) node;
		const Const *stream = call->args ? linitial(call->args) : NULL;

		if (call->funcid == F_NOW || call->funcid == F_TRANSACTION_TIMESTAMP ||
			call->funcid == F_STATEMENT_TIMESTAMP)
			return clock_attribute(plan, WALL_CLOCK);
		if (stream && IsA(stream, Const) && stream->consttype == REGCLASSOID &&
			!stream->constisnull && call->funcid == catalog_function("clock", 1, &regclass) &&
			list_member_oid(plan->shape->streams, DatumGetObjectId(stream->constvalue)))
			return clock_attribute(plan, DatumGetObjectId(stream->constvalue));
	}
	if (node && IsA(node, SQLValueFunction) && node_is_unsteady(node))
		return coerce_to_target_type(NULL, clock_attribute(plan, WALL_CLOCK), TIMESTAMPTZOID,
									 exprType(node), exprTypmod(node), COERCION_EXPLICIT,
									 COERCE_EXPLICIT_CAST, -1);
	return expression_tree_mutator(node, replace_clocks, arg);
}

/* Settings and clocks come second, since a function that is inlined may read one. */
Expr *
expr_simplify(ShapePlan *plan, Node *expr)
{
	Node *folded;

	if (plan->general)
		return (Expr *) expr;
	expr = eval_const_expressions(NULL, expr);
	folded = setting_values_fold(plan->shape, expr);
	expr = replace_clocks(folded == expr ? expr : eval_const_expressions(NULL, folded), plan);
	fix_opfuncids(expr);
	return (Expr *) expr;
}

static List *
rel_children(const Rel *rel)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	return rel->outer ? lcons(rel->outer, list_copy(rel->inputs)) : rel->inputs;
}

List *
rel_exprs(const ShapePlan *plan, const Rel *rel)
{
	List *exprs = list_make5(rel->conditions, sort_key_exprs(rel->keys), sort_key_exprs(rel->order),
							 rel->rows, list_make3(rel->limit, rel->offset, rel->is_right));
	ListCell *cell;

	if (rel->window)
		exprs = lappend(exprs, list_make2(rel->window->startOffset, rel->window->endOffset));
	foreach(cell, rel->attributes)
		exprs = lappend(exprs, attribute_of(plan, lfirst(cell))->definition);
	foreach(cell, rel->calls)
		exprs = lappend(exprs, ((FunctionCall *) lfirst(cell))->expr);
	foreach(cell, rel_children(rel))
		exprs = lappend(exprs, rel_exprs(plan, lfirst(cell)));
	return exprs;
}

Bitmapset *
rels_provide(List *rels)
{
	Bitmapset *provided = NULL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, rels)
	{
		const Rel *rel = lfirst(cell);

		provided = bms_join(provided, attributes_in(rel->attributes));
		if (rel->outer)
			provided = bms_join(provided, rels_provide(list_make1(rel->outer)));
		if (rel->kind == REL_JOIN || rel->kind == REL_TOP || rel->kind == REL_WINDOW ||
			(rel->kind == REL_APPLY && rel->apply == APPLY_INNER))
			provided = bms_join(provided, rels_provide(rel->inputs));
	}
	return provided;
}

static Bitmapset *
defined_within(const Rel *rel)
{
	Bitmapset *defined = attributes_in(rel->attributes);
	ListCell *cell;

	foreach(cell, rel_children(rel))
		defined = bms_join(defined, defined_within(lfirst(cell)));
	return defined;
}

Bitmapset *
rel_needs(const ShapePlan *plan, const Rel *rel)
{
	return bms_difference(attributes_in(rel_exprs(plan, rel)), defined_within(rel));
}

bool
rel_contains(const Rel *rel, RelKind kind)
{
	ListCell *cell;

	foreach(cell, rel_children(rel))
		if (rel_contains(lfirst(cell), kind))
			return true;
	return rel->kind == kind;
}

bool
rel_reads_master(const ShapePlan *plan, const Rel *rel)
{
	ListCell *cell;

	foreach(cell, rel_children(rel))
		if (rel_reads_master(plan, lfirst(cell)))
			return true;
	return rel->kind == REL_TABLE && list_member_oid(plan->shape->masters, rel->relation);
}

bool
rel_is_large(const Rel *rel)
{
	ListCell *cell;

	if (rel->kind == REL_TABLE)
		return rel->reading == INPUT_STREAM || rel->reading == INPUT_MOVES;
	if (rel->outer && rel_is_large(rel->outer))
		return true;
	if (rel->kind == REL_JOIN || rel->kind == REL_UNION || rel->kind == REL_WINDOW ||
		(rel->kind == REL_APPLY && rel->apply <= APPLY_LEFT))
		foreach(cell, rel->inputs)
			if (rel_is_large(lfirst(cell)))
				return true;
	return false;
}

/* Conditions are kept as conjuncts, with NOT pushed down to the leaves. */
void
block_add(ShapePlan *plan, Block *block, Rel *rel)
{
	ListCell *cell;

	if (rel->kind != REL_JOIN)
	{
		block->items = lappend(block->items, rel);
		return;
	}
	foreach(cell, rel_children(rel))
		block_add(plan, block, lfirst(cell));
	foreach(cell, rel->conditions)
		block->conditions = list_concat(
			block->conditions,
			make_ands_implicit(canonicalize_qual(expr_simplify(plan, lfirst(cell)), false)));
}
