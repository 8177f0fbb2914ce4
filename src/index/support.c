/*
 * support.c
 *	  Planner support for Tornado's own predicates.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "base/extension.h"
#include "index/planner.h"

/* For a spatial condition on something unknown, as PostGIS has it. */
#define DEFAULT_SPATIAL_SELECTIVITY 0.0001
#define DEFAULT_SPATIAL_JOIN_SELECTIVITY 0.001

/* For keywords that are unknown, as for a tsquery. */
#define DEFAULT_KEYWORD_SELECTIVITY 0.005

/* Find an index that can be asked about an expression, and set the key's column. */
static IndexOptInfo *
find_index(PlannerInfo *root, Node *operand, Oid argument_type, ScanKey key)
{
	int relid;
	ListCell *cell;

	if (!bms_get_singleton_member(pull_varnos(root, operand), &relid) ||
		relid >= root->simple_rel_array_size || root->simple_rel_array[relid] == NULL)
		return NULL;
	foreach(cell, root->simple_rel_array[relid]->indexlist)
	{
		IndexOptInfo *index = lfirst_node(IndexOptInfo, cell);

		for (int i = 0; i < index->nkeycolumns && kd_index_is_usable(root, index); i++)
		{
			if (!match_index_to_operand(operand, i, index) ||
				!OidIsValid(get_opfamily_member(index->opfamily[i], index->opcintype[i],
												argument_type, key->sk_strategy)))
				continue;
			key->sk_attno = i + 1;
			return index;
		}
	}
	return NULL;
}

/* Ask an index how many rows pass "operand strategy argument"; negative if none can tell. */
static Selectivity
ask_index(PlannerInfo *root, Node *operand, KdStrategy strategy, Node *argument)
{
	ScanKeyData key = {.sk_strategy = strategy};
	IndexOptInfo *index = find_index(root, operand, exprType(argument), &key);

	return index != NULL ? kd_estimate(root, index, &key, argument) : -1;
}

static Oid
find_operator(Oid schema, const char *name, Oid left, Oid right)
{
	return GetSysCacheOid4(OPERNAMENSP, Anum_pg_operator_oid, CStringGetDatum(name),
						   ObjectIdGetDatum(left), ObjectIdGetDatum(right),
						   ObjectIdGetDatum(schema));
}

/* The operator that is spelled as one of our functions. */
static Oid
keyword_operator(Oid function, KdStrategy strategy)
{
	Oid schema = get_func_namespace(function);

	if (strategy == KD_ANY_LEXEME)
		return find_operator(schema, "@|", TSVECTOROID, TSVECTOROID);
	return find_operator(schema, strategy == KD_ALL_WORDS ? "@&" : "@|", TEXTOID, TEXTARRAYOID);
}

static Selectivity
keyword_selectivity(SupportRequestSelectivity *request, KdStrategy strategy)
{
	Node *document = linitial(request->args);
	Node *keywords = lsecond(request->args);
	Selectivity share;
	Oid opno;

	if (request->is_join)
		return DEFAULT_KEYWORD_SELECTIVITY;
	share = ask_index(request->root, document, strategy, keywords);
	if (share < 0 && strategy == KD_ANY_LEXEME)
		share = ask_index(request->root, keywords, strategy, document);
	if (share >= 0)
		return share;

	/* The operator's estimator tries it on the values that ANALYZE has kept. */
	opno = keyword_operator(request->funcid, strategy);
	if (!OidIsValid(opno))
		return DEFAULT_KEYWORD_SELECTIVITY;
	return generic_restriction_selectivity(request->root, opno, request->inputcollid, request->args,
										   request->varRelid, DEFAULT_KEYWORD_SELECTIVITY);
}

/* "column operator argument" for an index of ours that has such an operator; else NIL. */
List *
kd_index_condition(const SupportRequestIndexCondition *request, KdStrategy strategy, Expr *column,
				   Expr *argument, Oid collation)
{
	IndexOptInfo *index = request->index;
	Oid opno;

	if (!kd_plans_with(index) ||
		!is_pseudo_constant_for_index(request->root, (Node *) argument, index))
		return NIL;
	opno = get_opfamily_member(request->opfamily, index->opcintype[request->indexcol],
							   getBaseType(exprType((Node *) argument)), strategy);
	if (!OidIsValid(opno))
		return NIL;
	return list_make1(make_opclause(opno, BOOLOID, false, column, argument, InvalidOid, collation));
}

static Datum
support_keywords(Node *node, KdStrategy strategy)
{
	if (IsA(node, SupportRequestSelectivity))
	{
		SupportRequestSelectivity *request = (SupportRequestSelectivity *) node;

		request->selectivity = keyword_selectivity(request, strategy);
		return PointerGetDatum(request);
	}
	if (IsA(node, SupportRequestIndexCondition))
	{
		SupportRequestIndexCondition *request = (SupportRequestIndexCondition *) node;
		FuncExpr *call = (FuncExpr *) request->node;
		int column = request->indexarg;

		if (!IsA(call, FuncExpr) || (column != 0 && strategy != KD_ANY_LEXEME))
			return PointerGetDatum(NULL);
		request->lossy = false;
		return PointerGetDatum(kd_index_condition(request, strategy, list_nth(call->args, column),
												  list_nth(call->args, 1 - column),
												  call->inputcollid));
	}
	return PointerGetDatum(NULL);
}

PG_FUNCTION_INFO_V1(tornado_all_words_support);
Datum
tornado_all_words_support(PG_FUNCTION_ARGS)
{
	return support_keywords((Node *) PG_GETARG_POINTER(0), KD_ALL_WORDS);
}

PG_FUNCTION_INFO_V1(tornado_any_word_support);
Datum
tornado_any_word_support(PG_FUNCTION_ARGS)
{
	return support_keywords((Node *) PG_GETARG_POINTER(0), KD_ANY_WORD);
}

PG_FUNCTION_INFO_V1(tornado_any_lexeme_support);
Datum
tornado_any_lexeme_support(PG_FUNCTION_ARGS)
{
	return support_keywords((Node *) PG_GETARG_POINTER(0), KD_ANY_LEXEME);
}

/* related() reaches the index as "text @~ topic", which means just the same. */
PG_FUNCTION_INFO_V1(tornado_related_support);
Datum
tornado_related_support(PG_FUNCTION_ARGS)
{
	Node *node = (Node *) PG_GETARG_POINTER(0);
	TextCall call;

	if (IsA(node, SupportRequestSelectivity))
	{
		SupportRequestSelectivity *request = (SupportRequestSelectivity *) node;
		Expr *condition = (Expr *) makeFuncExpr(request->funcid, BOOLOID, request->args, InvalidOid,
												request->inputcollid, COERCE_EXPLICIT_CALL);
		Selectivity share = -1;

		if (!request->is_join && text_recognise(condition, &call))
			share =
				ask_index(request->root, (Node *) call.document, KD_ABOUT, (Node *) call.pattern);
		request->selectivity = share >= 0 ? share : DEFAULT_KEYWORD_SELECTIVITY;
		PG_RETURN_POINTER(request);
	}
	if (IsA(node, SupportRequestIndexCondition))
	{
		SupportRequestIndexCondition *request = (SupportRequestIndexCondition *) node;

		request->lossy = false;
		if (request->indexarg == 0 && text_recognise((Expr *) request->node, &call))
			PG_RETURN_POINTER(kd_index_condition(request, KD_ABOUT, call.document, call.pattern,
												 DEFAULT_COLLATION_OID));
	}
	PG_RETURN_POINTER(NULL);
}

/* Without an index of ours, PostGIS's statistics tell how many boxes overlap an area's. */
static Selectivity
overlap_selectivity(SupportRequestSelectivity *request)
{
	Oid type = exprType(linitial(request->args));
	Oid opno = find_operator(extension_schema("postgis"), "&&", type, type);

	if (list_length(request->args) != 2 || exprType(lsecond(request->args)) != type ||
		!OidIsValid(opno))
		return DEFAULT_SPATIAL_SELECTIVITY;
	return restriction_selectivity(request->root, opno, request->args, request->inputcollid,
								   request->varRelid);
}

static Selectivity
spatial_selectivity(SupportRequestSelectivity *request)
{
	Expr *condition = (Expr *) makeFuncExpr(request->funcid, BOOLOID, request->args, InvalidOid,
											request->inputcollid, COERCE_EXPLICIT_CALL);
	GeoCall call;

	if (request->is_join)
		return DEFAULT_SPATIAL_JOIN_SELECTIVITY;
	for (int side = 0; side < 2 && geo_recognise(condition, &call); side++)
	{
		Node *region;
		Selectivity share;

		if (!contain_var_clause((Node *) call.args[side]))
			continue;
		region = (Node *) kd_region_expression(&call, 1 - side);
		share = ask_index(request->root, (Node *) call.args[side], KD_MEETS, region);
		if (share < 0)
			share = ask_index(request->root, (Node *) geo_strip_cast(call.args[side]), KD_MEETS,
							  region);
		if (share >= 0)
			return share;
	}
	return overlap_selectivity(request);
}

/* Selectivity alone: like PostGIS's conditions, these reach the index by way of plan.c. */
PG_FUNCTION_INFO_V1(tornado_spatial_support);
Datum
tornado_spatial_support(PG_FUNCTION_ARGS)
{
	SupportRequestSelectivity *request = (SupportRequestSelectivity *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(NULL);
	request->selectivity = spatial_selectivity(request);
	PG_RETURN_POINTER(request);
}
