/*
 * spell.c
 *	  Writes a plan's expressions as SQL, in the user's own names and with a query's values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/ruleutils.h"

#include "base/catalog.h"
#include "query/plan/algebra.h"
#include "query/plan/spell.h"
#include "stream/clock.h"

/* Each name that is used becomes a relation of one column, for ruleutils to find. */
typedef struct Speller
{
	const ShapePlan *plan;
	List *values;
	PlannedStmt *statement;
	List *aliases;
} Speller;

static Node *
make_call(Oid function, const Node *model, List *args)
{
	return (Node *) makeFuncExpr(function, exprType(model), args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Node *
clock_call(Oid clock, const Node *model)
{
	static const Oid regclass = REGCLASSOID;

	if (clock == WALL_CLOCK)
		return make_call(F_NOW, model, NIL);
	return make_call(catalog_function("clock", 1, &regclass), model,
					 list_make1(makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
										  ObjectIdGetDatum(clock), false, true)));
}

static Node *
named(Speller *speller, const Attribute *attribute)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	const Var *var = attribute->var;

	rte->rtekind = RTE_VALUES;
	rte->eref = makeAlias(attribute->alias, list_make1(makeString(attribute->name)));
	speller->statement->rtable = lappend(speller->statement->rtable, rte);
	speller->aliases = lappend(speller->aliases, attribute->alias);
	return (Node *) makeVar(list_length(speller->aliases), 1, var->vartype, var->vartypmod,
							var->varcollid, 0);
}

/* A union's attribute goes by what it is in the first branch. */
static Node *
name_attributes(Node *node, void *arg)
{
	Speller *speller = arg;
	const Attribute *attribute;
	ListCell *cell;

	foreach(cell, node ? speller->plan->spellings : NIL)
		if (equal(linitial((List *) lfirst(cell)), node))
			return named(speller, attribute_of(speller->plan, lsecond((List *) lfirst(cell))));
	if (node && IsA(node, WindowFunc))
		return make_call(((WindowFunc *) node)->winfnoid, node,
						 (List *) name_attributes((Node *) ((WindowFunc *) node)->args, arg));
	if (!node || !IsA(node, Var))
		return expression_tree_mutator(node, name_attributes, arg);
	attribute = attribute_of(speller->plan, node);
	if (attribute->kind == ATTRIBUTE_ARGUMENT)
		return list_nth(speller->values, var_place((Expr *) node));
	if (attribute->kind == ATTRIBUTE_CLOCK)
		return clock_call(list_nth_oid(speller->plan->clocks, attribute->attnum), node);
	if (attribute->kind == ATTRIBUTE_PREVIOUS)
		return make_call(F_LAG_ANYELEMENT, node, list_make1(named(speller, attribute)));
	if (attribute->name)
		return named(speller, attribute);
	return name_attributes(IsA(attribute->definition, List)
							   ? linitial((List *) attribute->definition)
							   : attribute->definition,
						   arg);
}

static Node *
replace_columns(Node *node, void *columns)
{
	if (node && IsA(node, Var))
		return list_nth(columns, var_place((Expr *) node));
	return expression_tree_mutator(node, replace_columns, columns);
}

char *
spell_expr(const ShapePlan *plan, List *values, List *columns, Expr *expr)
{
	Speller speller = {plan, values, makeNode(PlannedStmt)};
	Node *node = name_attributes(columns ? replace_columns((Node *) expr, columns) : (Node *) expr,
								 &speller);

	return deparse_expression(
		node, deparse_context_for_plan_tree(speller.statement, speller.aliases), true, false);
}

char *
spell_join_expr(const ShapePlan *plan, List *values, const JoinPlan *join, Expr *expr)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, join->columns)
	{
		const Column *column = lfirst(cell);

		columns =
			lappend(columns, column->attribute
								 ? (Node *) plan_attribute(plan, column->attribute)->var
								 : (Node *) makeNullConst(column->var->vartype, -1, InvalidOid));
	}
	return spell_expr(plan, values, columns, plan_expand(join, expr, ~0U));
}
