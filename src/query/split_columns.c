/*
 * split_columns.c
 *	  The columns of a split query's partial rows, and the hub's expressions over them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "parser/parse_oper.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/execute.h"
#include "query/split_columns.h"

/* How the hub gets an aggregate's value from the nodes' values. */
typedef enum Combination
{
	COMBINE_NONE,	 /* it needs the rows */
	COMBINE_AGAIN,	 /* by the same aggregate, as for max() */
	COMBINE_SUM,	 /* by adding them */
	COMBINE_COUNT,	 /* likewise, but it is never NULL */
	COMBINE_AVERAGE, /* from sums and counts */
	COMBINE_DISTINCT /* the nodes group by its arguments too, and it runs over those */
} Combination;

static Node *
cast_to(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

/*
 * A domain is sent as its base type, since an outer join may have made it NULL against its rules.
 */
Node *
partial_column(const TargetEntry *sent)
{
	Node *expr = (Node *) sent->expr;
	int32 typmod = exprTypmod(expr);
	Oid type = getBaseTypeAndTypmod(exprType(expr), &typmod);
	Expr *column = (Expr *) makeVar(1, sent->resno, type, typmod, exprCollation(expr), 0);

	if (type == exprType(expr))
		return (Node *) column;
	return (Node *) makeRelabelType(column, exprType(expr), exprTypmod(expr), exprCollation(expr),
									COERCE_IMPLICIT_CAST);
}

/* Have the nodes send the value of an expression. */
static TargetEntry *
send_value(const Splitter *splitter, Node *expr)
{
	List **columns = &splitter->split->nodes->targetList;
	ListCell *cell;

	foreach(cell, *columns)
		if (equal(lfirst_node(TargetEntry, cell)->expr, expr))
			return lfirst(cell);
	*columns =
		lappend(*columns, makeTargetEntry((Expr *) expr, (AttrNumber) (list_length(*columns) + 1),
										  NULL, false));
	return llast(*columns);
}

TargetEntry *
partial_send_key(const Splitter *splitter, Node *expr)
{
	TargetEntry *sent = send_value(splitter, expr);
	Query *nodes = splitter->split->nodes;

	if (splitter->split->form == SPLIT_GROUPS && sent->ressortgroupref == 0)
	{
		SortGroupClause *clause = makeNode(SortGroupClause);

		/* The query is only ever turned into text, for which no operators are needed. */
		clause->tleSortGroupRef = sent->ressortgroupref = sent->resno;
		nodes->groupClause = lappend(nodes->groupClause, clause);
	}
	return sent;
}

bool
is_anonymous_row(Node *expr)
{
	return get_typtype(exprType(expr)) == TYPTYPE_PSEUDO;
}

static Combination
combination_of(const Aggref *call)
{
	const char *name = get_func_namespace(call->aggfnoid) == PG_CATALOG_NAMESPACE
						   ? get_func_name(call->aggfnoid)
						   : "";
	HeapTuple tuple;
	Form_pg_aggregate form;
	bool is_own_combination;
	ListCell *cell;

	foreach(cell, call->args)
		if (is_anonymous_row((Node *) lfirst_node(TargetEntry, cell)->expr))
			return COMBINE_NONE;
	if (call->aggdistinct)
		return COMBINE_DISTINCT;
	if (call->aggorder)
		return COMBINE_NONE;
	if (strcmp(name, "count") == 0)
		return COMBINE_COUNT;
	if (strcmp(name, "sum") == 0)
		return COMBINE_SUM;
	if (strcmp(name, "avg") == 0)
		return COMBINE_AVERAGE;

	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	if (!tuple)
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	form = (Form_pg_aggregate) GETSTRUCT(tuple);
	is_own_combination = form->aggcombinefn == form->aggtransfn && func_strict(form->aggtransfn) &&
						 !OidIsValid(form->aggfinalfn) &&
						 heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL);
	ReleaseSysCache(tuple);
	return is_own_combination ? COMBINE_AGAIN : COMBINE_NONE;
}

bool
partial_can_combine(const Aggref *call)
{
	return combination_of(call) != COMBINE_NONE;
}

static ParseState *
target_list_parser(void)
{
	ParseState *parser = make_parsestate(NULL);

	parser->p_expr_kind = EXPR_KIND_SELECT_TARGET;
	return parser;
}

/* A call of one of PostgreSQL's aggregates. */
static Node *
make_aggregate(const char *name, Node *argument, Expr *filter)
{
	Aggref *call =
		castNode(Aggref, ParseFuncOrColumn(target_list_parser(), SystemFuncName(pstrdup(name)),
										   list_make1(argument), NULL, NULL, false, -1));

	call->aggfilter = filter;
	return (Node *) call;
}

/* The sum of the values that an aggregate has on the nodes. */
static Node *
total_of(const Splitter *splitter, Node *call)
{
	return make_aggregate("sum", partial_column(send_value(splitter, call)), NULL);
}

Node *
make_or_zero(Node *number)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	result->coalescetype = INT8OID;
	result->args = list_make2(number, makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
												Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	result->location = -1;
	return (Node *) result;
}

/* avg() adds reals up in double precision, which sum() does not. */
static Node *
combine_average(const Splitter *splitter, const Aggref *call)
{
	Node *value = (Node *) linitial_node(TargetEntry, call->args)->expr;
	Node *term = call->aggtype == FLOAT8OID ? cast_to(value, FLOAT8OID) : value;
	Node *sum = total_of(splitter, make_aggregate("sum", term, call->aggfilter));
	Node *count = total_of(splitter, make_aggregate("count", value, call->aggfilter));

	return (Node *) make_op(target_list_parser(), SystemFuncName("/"), sum, count, NULL, -1);
}

/* The aggregate runs on the hub, over the values of its arguments. */
static Node *
aggregate_on_hub(Splitter *splitter, const Aggref *original)
{
	Aggref *call = copyObjectImpl(original);
	ListCell *cell;

	foreach(cell, call->args)
	{
		TargetEntry *argument = lfirst(cell);
		Node *value = (Node *) argument->expr;

		if (is_anonymous_row(value))
			argument->expr = (Expr *) partial_expression(value, splitter);
		else if (!IsA(value, Const) && !IsA(value, Param))
			argument->expr = (Expr *) partial_column(
				partial_send_key(splitter, make_only_if(call->aggfilter, value)));
	}
	if (call->aggfilter)
		call->aggfilter =
			(Expr *) partial_column(partial_send_key(splitter, (Node *) call->aggfilter));
	call->aggdirectargs = (List *) partial_expression((Node *) call->aggdirectargs, splitter);
	return (Node *) call;
}

static Node *
split_aggregate(Splitter *splitter, Aggref *call)
{
	Aggref *again;

	switch (splitter->split->form == SPLIT_GROUPS ? combination_of(call) : COMBINE_NONE)
	{
		case COMBINE_AGAIN:
			again = copyObjectImpl(call);
			linitial_node(TargetEntry, again->args)->expr =
				(Expr *) partial_column(send_value(splitter, (Node *) call));
			again->aggfilter = NULL;
			return (Node *) again;
		case COMBINE_SUM:
			return cast_to(total_of(splitter, (Node *) call), call->aggtype);
		case COMBINE_COUNT:
			return make_or_zero(cast_to(total_of(splitter, (Node *) call), INT8OID));
		case COMBINE_AVERAGE:
			return combine_average(splitter, call);
		default:
			return aggregate_on_hub(splitter, call);
	}
}

/* A column that is no key is of a query without groups, or depends on a primary key among the keys.
 */
Node *
partial_expression(Node *node, void *arg)
{
	Splitter *splitter = arg;

	if (!node)
		return NULL;
	if (IsA(node, Var) || list_member(splitter->key_exprs, node))
		return partial_column(send_value(splitter, node));
	if (IsA(node, Aggref))
		return split_aggregate(splitter, (Aggref *) node);
	if (!IsA(node, SubLink))
		return expression_tree_mutator(node, partial_expression, arg);
	splitter->split->obstacle = "It has a subquery after grouping, which is done on the hub.";
	return node;
}
