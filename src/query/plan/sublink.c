/*
 * sublink.c
 *	  Turns a subquery in an expression into an apply, and the expression into that apply's
 *	  attribute.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "query/plan/translate.h"

Rel *
apply_make(ApplyKind kind, Rel *subquery, char *alias)
{
	return rel_copy(
		&(Rel){.kind = REL_APPLY, .alias = alias, .inputs = list_make1(subquery), .apply = kind});
}

Var *
apply_summary(ShapePlan *plan, Rel *apply)
{
	Var *summary = rel_define(plan, apply, NULL, makeBoolConst(true, false));

	attribute_of(plan, summary)->alias = apply->alias;
	attribute_of(plan, summary)->name = apply->apply == APPLY_EXISTS ? "found" : "several";
	return summary;
}

static Rel *
add_apply(Scope *scope, ApplyKind kind, Rel *subquery)
{
	Rel *apply = apply_make(kind, subquery, psprintf("subquery_%d", ++scope->plan->nsubqueries));

	scope->join->inputs = lappend(scope->join->inputs, apply);
	return apply;
}

static Expr *
exists_where(Scope *scope, Rel *subquery, Expr *condition)
{
	Rel *rel = rel_make_join(list_make1(subquery), condition ? list_make1(condition) : NIL);

	return (Expr *) apply_summary(scope->plan, add_apply(scope, APPLY_EXISTS, rel));
}

static Node *
replace_columns(Node *node, void *columns)
{
	if (node && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return list_nth(columns, ((Param *) node)->paramid - 1);
	return expression_tree_mutator(node, replace_columns, columns);
}

/*
 * Is the test NULL for some row of the subquery?  A hashable or mergeable operator gives NULL only
 * for NULL, so the answer is the same for all outer rows, and is kept once rather than for each.
 */
static Expr *
exists_unknown(Scope *scope, Rel *subquery, Expr *test)
{
	const OpExpr *op = (OpExpr *) (is_notclause(test) ? get_notclausearg(test) : test);
	Oid type = is_opclause(op) ? exprType(linitial(op->args)) : InvalidOid;

	if (!is_opclause(op) || !op_strict(op->opno) ||
		!(op_hashjoinable(op->opno, type) || op_mergejoinable(op->opno, type) ||
		  (get_negator(op->opno) && op_mergejoinable(get_negator(op->opno), type))))
		return exists_where(scope, subquery, make_is_null(test));
	return make_orclause(
		list_make2(exists_where(scope, subquery, make_is_null(lsecond(op->args))),
				   make_andclause(list_make2(make_is_null(linitial(op->args)),
											 exists_where(scope, subquery, NULL)))));
}

/* True if the test is for some row; else NULL if it is NULL for some; else false. */
static Expr *
translate_any(Scope *scope, Rel *subquery, Expr *test, bool is_qual)
{
	Expr *found = exists_where(scope, subquery, test);

	if (is_qual)
		return found;
	return make_orclause(
		list_make2(found, make_andclause(list_make2(exists_unknown(scope, subquery, test),
													makeBoolConst(false, true)))));
}

/* Several rows are an error only where the value is really used, which in a CASE it may not be. */
static List *
only_row(Scope *scope, const Translated *subquery)
{
	static const Oid types[] = {ANYELEMENTOID, BOOLOID};
	ShapePlan *plan = scope->plan;
	Rel *apply = add_apply(scope, APPLY_SCALAR, subquery->rel);
	List *values = NIL;
	ListCell *cell;

	foreach(cell, subquery->outputs)
	{
		Node *output = lfirst(cell);
		Var *value = rel_define(plan, apply, output, output);

		attribute_of(plan, value)->alias = apply->alias;
		attribute_of(plan, value)->name = "value";
		values =
			lappend(values, makeFuncExpr(catalog_function("only_row", 2, types), value->vartype,
										 list_make2(value, apply_summary(plan, apply)),
										 value->varcollid, value->varcollid, COERCE_EXPLICIT_CALL));
		plan->spellings = lappend(plan->spellings, list_make2(llast(values), value));
	}
	return values;
}

/* ARRAY(...) is array_agg() over the subquery, but empty and not NULL for no rows. */
static Node *
translate_array(Scope *scope, const SubLink *link, const Translated *subquery)
{
	Node *element = linitial(subquery->outputs);
	Aggref *call = makeNode(Aggref);
	CoalesceExpr *result = makeNode(CoalesceExpr);
	Translated grouped = {rel_make(REL_GROUP, list_make1(subquery->rel))};

	call->aggfnoid = exprType(element) == exprType((Node *) link) ? F_ARRAY_AGG_ANYARRAY
																  : F_ARRAY_AGG_ANYNONARRAY;
	call->aggtype = exprType((Node *) link);
	call->aggcollid = call->inputcollid = exprCollation(element);
	call->aggargtypes = list_make1_oid(exprType(element));
	call->args = list_make1(makeTargetEntry((Expr *) element, 1, NULL, false));
	call->aggkind = AGGKIND_NORMAL;
	call->aggno = call->aggtransno = call->location = -1;
	grouped.rel->order = subquery->order;
	grouped.outputs =
		list_make1(rel_define(scope->plan, grouped.rel, (Node *) call, (Node *) call));

	result->coalescetype = call->aggtype;
	result->coalescecollid = call->aggcollid;
	result->args =
		lappend(only_row(scope, &grouped),
				makeConst(call->aggtype, -1, call->aggcollid, -1,
						  PointerGetDatum(construct_empty_array(get_element_type(call->aggtype))),
						  false, false));
	result->location = -1;
	return (Node *) result;
}

/* The expression of a subquery that is nothing more, such as (SELECT now()); else NULL. */
static Node *
bare_value(const SubLink *link)
{
	const Query *query = castNode(Query, link->subselect);
	Node *value;

	if (link->subLinkType != EXPR_SUBLINK || query->rtable || query->cteList ||
		query->jointree->quals || query->hasAggs || query->hasWindowFuncs || query->hasTargetSRFs ||
		query->groupingSets || query->havingQual || query->limitCount || query->limitOffset)
		return NULL;
	value = copyObjectImpl(linitial_node(TargetEntry, query->targetList)->expr);
	IncrementVarSublevelsUp(value, -1, 1);
	return value;
}

Node *
sublinks_unwrap(Node *node, void *arg)
{
	Node *value = node && IsA(node, SubLink) ? bare_value((SubLink *) node) : NULL;

	return value ? sublinks_unwrap(value, arg)
				 : expression_tree_mutator(node, sublinks_unwrap, arg);
}

static Node *
translate_subquery(Scope *scope, const SubLink *link, bool is_qual)
{
	Node *test = (Node *) translate_expr(scope, link->testexpr);
	Translated subquery = translate_query(scope->plan, castNode(Query, link->subselect), scope);

	if (scope->plan->general)
		return translate_unsupported(scope->plan, (Node *) link, NULL);
	switch (link->subLinkType)
	{
		case EXISTS_SUBLINK:
			return (Node *) exists_where(scope, subquery.rel, NULL);
		case ANY_SUBLINK:
			return (Node *) translate_any(
				scope, subquery.rel, (Expr *) replace_columns(test, subquery.outputs), is_qual);
		case ALL_SUBLINK:
			test = (Node *) make_notclause((Expr *) replace_columns(test, subquery.outputs));
			return (Node *) make_notclause(
				translate_any(scope, subquery.rel, (Expr *) test, false));
		case ROWCOMPARE_SUBLINK:
			return replace_columns(test, only_row(scope, &subquery));
		case EXPR_SUBLINK:
			return linitial(only_row(scope, &subquery));
		case ARRAY_SUBLINK:
			return translate_array(scope, link, &subquery);
		default:
			return translate_unsupported(scope->plan, (Node *) link, "It has an odd subquery.");
	}
}

Node *
translate_sublink(Scope *scope, const SubLink *link, bool is_qual)
{
	Node *value = bare_value(link);

	return value ? (Node *) translate_expr(scope, value) : translate_subquery(scope, link, is_qual);
}
