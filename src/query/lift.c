/*
 * lift.c
 *	  Takes the parameters and constants out of a query, leaving its shape.
 *
 * A lifted constant becomes a column of the "table" of registered queries.  That suits what a row
 * is compared with, and what is only output.  Inside a join condition or a row's own expression,
 * such as title || ' ' || body, it would turn something that can be indexed or computed once for a
 * row into something that depends on the query too; so there it stays.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "geo/geo.h"
#include "query/lift.h"
#include "query/setting_reads.h"
#include "value/pgvector.h"

typedef struct Lifter
{
	Lifted result;
	List *mentions;
} Lifter;

/* What an expression is made of. */
typedef struct Makeup
{
	const Var *var; /* the first one */
	bool several;	/* relations */
	bool foldable;	/* built of constants, by functions that no user can drop or replace */
} Makeup;

static Node *lift_expression(Lifter *lifter, Node *node, bool everywhere);

static Node *
parameter_for(int index, const Const *value)
{
	return parameter_of_type(index + 1, value->consttype);
}

/* All mentions of a name that came to the same type are one argument. */
static Node *
lift_mention(Lifted *lifted, char *name, Const *value)
{
	int count = list_length(lifted->names);

	if (value->consttype == UNKNOWNOID)
		value = (Const *) coerce_type(NULL, (Node *) value, UNKNOWNOID, TEXTOID, -1,
									  COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
	for (int i = 0; i < count; i++)
		if (strcmp(list_nth(lifted->names, i), name) == 0 &&
			list_nth_node(Const, lifted->values, i)->consttype == value->consttype)
			return parameter_for(i, value);
	if (count == FUNC_MAX_ARGS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_ARGUMENTS),
				errmsg("query has more than %d parameters", FUNC_MAX_ARGS),
				errhint("Pass many values as one array, or join a table."));
	lifted->names = lappend(lifted->names, name);
	lifted->values = lappend(lifted->values, value);
	return parameter_for(count, value);
}

/* The parser may have given a parameter's Const another type, but not another location. */
static Node *
lift_mentions(Node *node, void *arg)
{
	Lifter *lifter = arg;
	const Mention *mention =
		node && IsA(node, Const) ? mention_at(lifter->mentions, ((Const *) node)->location) : NULL;

	CHECK_FOR_INTERRUPTS();
	if (node && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, lift_mentions, arg, 0);
	if (mention)
		return lift_mention(&lifter->result, mention->name, (Const *) node);
	return expression_tree_mutator(node, lift_mentions, arg);
}

/* Types whose text means the same after a dump, and depends on no object that could be renamed. */
static bool
is_liftable(const Const *value)
{
	static const Oid types[] = {INT2OID,	 INT4OID,	 INT8OID,	   FLOAT4OID,
								FLOAT8OID,	 NUMERICOID, TEXTOID,	   VARCHAROID,
								DATEOID,	 UUIDOID,	 TIMESTAMPOID, TIMESTAMPTZOID,
								INTERVALOID, JSONBOID,	 TSQUERYOID,   TSVECTOROID};
	Oid type = value->consttype;

	if (value->constcollid != get_typcollation(type))
		return false;
	if (type_is_array(type))
		type = get_element_type(type);
	for (size_t i = 0; i < lengthof(types); i++)
		if (type == types[i])
			return true;
	return type == geo_geometry_type() || type == geo_geography_type() || pgvector_has_type(type);
}

static bool
is_users_function(Oid function, void *arg)
{
	return function >= FirstNormalObjectId && !geo_owns_function(function);
}

static bool
find_makeup(Node *node, void *arg)
{
	Makeup *makeup = arg;

	if (!node)
		return false;
	if (IsA(node, Var))
	{
		const Var *var = (Var *) node;

		makeup->var = makeup->var ? makeup->var : var;
		makeup->several |=
			var->varno != makeup->var->varno || var->varlevelsup != makeup->var->varlevelsup;
	}
	if (IsA(node, Var) || IsA(node, Param) || IsA(node, SubLink) || IsA(node, Aggref) ||
		check_functions_in_node(node, is_users_function, NULL))
		makeup->foldable = false;
	return expression_tree_walker(node, find_makeup, arg);
}

static Makeup
makeup_of(Node *node)
{
	Makeup makeup = {.foldable = true};

	(void) find_makeup(node, &makeup);
	return makeup;
}

/* The operands that may be written as $n and mean the same when the shape is dumped. */
static List *
free_operands(Node *node)
{
	switch (nodeTag(node))
	{
		case T_BoolExpr:
			return ((BoolExpr *) node)->args;
		case T_OpExpr:
			return ((OpExpr *) node)->args;
		case T_ScalarArrayOpExpr:
			return ((ScalarArrayOpExpr *) node)->args;
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims ? NIL : ((ArrayExpr *) node)->elements;
		case T_FuncExpr:
			/* The name of a setting stays, so that the planner can put the value in its place. */
			return ((FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CALL && !is_setting_call(node)
					   ? ((FuncExpr *) node)->args
					   : NIL;
		default:
			return NIL;
	}
}

/* Does it compare its operands: a predicate, a distance or a similarity? */
static bool
is_comparison(Node *node)
{
	List *operands = free_operands(node);
	GeoCall call;

	return exprType(node) == BOOLOID || geo_recognise_distance((Expr *) node, &call) ||
		   (exprType(node) == FLOAT4OID && list_length(operands) >= 2 &&
			exprType(linitial(operands)) == TEXTOID) ||
		   (exprType(node) == FLOAT8OID && list_length(operands) == 2 &&
			pgvector_has_type(exprType(linitial(operands))));
}

/* In "distance / 1000" or "1 - distance", the operand that depends on the row; else NULL. */
static ListCell *
scaled_operand(Node *node)
{
	List *operands = IsA(node, OpExpr) && exprType(node) == FLOAT8OID ? free_operands(node) : NIL;

	for (int i = 0; list_length(operands) == 2 && i < 2; i++)
		if (exprType(list_nth(operands, i)) == FLOAT8OID &&
			makeup_of(list_nth(operands, 1 - i)).foldable)
			return list_nth_cell(operands, i);
	return NULL;
}

static void
lift_operands(Lifter *lifter, Node *node, bool everywhere)
{
	ListCell *cell;

	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CAST)
		linitial(((FuncExpr *) node)->args) =
			lift_expression(lifter, linitial(((FuncExpr *) node)->args), everywhere);
	foreach(cell, free_operands(node))
		lfirst(cell) = lift_expression(lifter, lfirst(cell), everywhere);
}

/* Folding first gives one shape to all spellings of a value, and to arrays of any length. */
static Node *
lift_expression(Lifter *lifter, Node *node, bool everywhere)
{
	List **values = &lifter->result.values;
	Makeup makeup;
	ListCell *scaled;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (list_length(*values) == FUNC_MAX_ARGS)
		return node;
	makeup = makeup_of(node);
	if (IsA(node, NamedArgExpr))
	{
		NamedArgExpr *named = (NamedArgExpr *) node;

		named->arg = (Expr *) lift_expression(lifter, (Node *) named->arg, everywhere);
		return node;
	}
	if (makeup.foldable)
	{
		Node *value = IsA(node, Const) ? node : eval_const_expressions(NULL, node);

		if (IsA(value, Const) && is_liftable((Const *) value))
		{
			*values = lappend(*values, value);
			return parameter_for(list_length(*values) - 1, (Const *) value);
		}
	}
	if (everywhere || !makeup.var || is_comparison(node))
		lift_operands(lifter, node, everywhere);
	else if ((scaled = scaled_operand(node)))
		lfirst(scaled) = lift_expression(lifter, lfirst(scaled), false);
	return node;
}

static Node *
lift_conditions(Lifter *lifter, Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (!node)
		return NULL;
	if (!is_andclause(node))
		return makeup_of(node).several ? node : lift_expression(lifter, node, false);
	foreach(cell, ((BoolExpr *) node)->args)
		lfirst(cell) = lift_conditions(lifter, lfirst(cell));
	return node;
}

static void
lift_joins(Lifter *lifter, Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			lift_joins(lifter, lfirst(cell));
		((FromExpr *) node)->quals = lift_conditions(lifter, ((FromExpr *) node)->quals);
	}
	else if (IsA(node, JoinExpr))
	{
		lift_joins(lifter, ((JoinExpr *) node)->larg);
		lift_joins(lifter, ((JoinExpr *) node)->rarg);
		if (((JoinExpr *) node)->jointype == JOIN_INNER)
			((JoinExpr *) node)->quals = lift_conditions(lifter, ((JoinExpr *) node)->quals);
	}
}

static void lift_query(Lifter *lifter, Query *query, bool is_top);

static bool
lift_sublinks(Node *node, void *lifter)
{
	if (node && IsA(node, Query))
	{
		lift_query(lifter, (Query *) node, false);
		return false;
	}
	return expression_tree_walker(node, lift_sublinks, lifter);
}

/* Where rows are grouped, equal expressions must stay equal, so the target list is left alone. */
static void
lift_query(Lifter *lifter, Query *query, bool is_top)
{
	bool groups = query->hasAggs || query->groupClause || query->groupingSets ||
				  query->havingQual || query->distinctClause || query->hasWindowFuncs ||
				  query->hasTargetSRFs;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			lift_query(lifter, lfirst_node(RangeTblEntry, cell)->subquery, false);
	foreach(cell, query->hasRecursive ? NIL : query->cteList)
		lift_query(lifter, castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery), false);
	lift_joins(lifter, (Node *) query->jointree);
	if (query->hasSubLinks)
		(void) lift_sublinks((Node *) query->jointree, lifter);
	foreach(cell, groups || query->setOperations ? NIL : query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (is_top || target->ressortgroupref)
			target->expr =
				(Expr *) lift_expression(lifter, (Node *) target->expr, !target->ressortgroupref);
	}
	if (query->limitCount && query->limitOption == LIMIT_OPTION_COUNT)
		query->limitCount = lift_expression(lifter, query->limitCount, false);
}

Lifted
lift_constants(const Parsed *parsed)
{
	Lifter lifter = {.result.query = parsed->query, .mentions = parsed->mentions};

	if (lifter.mentions)
		lifter.result.query = (Query *) lift_mentions((Node *) parsed->query, &lifter);
	lift_query(&lifter, lifter.result.query, true);
	return lifter.result;
}

static void
set_temporarily(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* In forms that read back exactly under any settings. */
List *
arguments_to_text(List *values)
{
	bool is_exact =
		DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES && extra_float_digits > 0;
	int level = is_exact ? 0 : NewGUCNestLevel();
	List *texts = NIL;
	ListCell *cell;

	if (!is_exact)
	{
		set_temporarily("DateStyle", "ISO");
		set_temporarily("IntervalStyle", "postgres");
		set_temporarily("extra_float_digits", "1");
	}
	foreach(cell, values)
	{
		const Const *value = lfirst(cell);
		Oid output;
		bool is_varlena;

		getTypeOutputInfo(value->consttype, &output, &is_varlena);
		texts = lappend(
			texts, value->constisnull ? NULL : OidOutputFunctionCall(output, value->constvalue));
	}
	if (!is_exact)
		AtEOXact_GUC(true, level);
	return texts;
}

Const *
argument_from_text(Oid type, const char *text)
{
	Const *value = makeNullConst(type, -1, get_typcollation(type));
	Oid input;
	Oid parameter;

	if (text)
	{
		getTypeInputInfo(type, &input, &parameter);
		value->constvalue = OidInputFunctionCall(input, (char *) text, parameter, -1);
		value->constisnull = false;
	}
	return value;
}

ParamListInfo
arguments_to_params(List *values)
{
	ParamListInfo params = makeParamList(list_length(values));

	for (int i = 0; i < params->numParams; i++)
	{
		const Const *value = list_nth(values, i);

		params->params[i] = (ParamExternData){value->constvalue, value->constisnull,
											  PARAM_FLAG_CONST, value->consttype};
	}
	return params;
}
