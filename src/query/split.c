/*
 * split.c
 *	  Splits a query into a part for the nodes, which gives partial rows, and the rest for the hub.
 *
 * The cut goes through the innermost SELECT that brings rows of the sharded stream together.  The
 * nodes get its FROM and WHERE, and as much of its grouping as can be finished from their results.
 * The hub gets the whole query, in which that SELECT reads the partial rows instead:
 *
 *	  SELECT kind, avg(size) FROM posts WHERE size > 0 GROUP BY 1 HAVING count(*) > 9
 *
 *	  nodes: SELECT kind, sum(size), count(size), count(*) FROM posts WHERE size > 0 GROUP BY 1
 *	  hub:   SELECT a, sum(b) / sum(c) FROM partial_rows GROUP BY 1 HAVING sum(d) > 9
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "parser/parse_oper.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "feed/json.h"
#include "query/split.h"
#include "query/survey.h"
#include "stream/shards.h"

#define PARTIAL_ROWS "partial_rows"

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

typedef struct Splitter
{
	SplitQuery *split;
	Query *level;	 /* the SELECT that is cut; it becomes the hub's */
	List *key_exprs; /* of its GROUP BY, or that all its windows partition by */
	bool keeps_keys; /* the SELECTs around the level take its rows one by one */
} Splitter;

/* Puts one WITH query in the place of its references. */
typedef struct Inliner
{
	const CommonTableExpr *with;
	int depth; /* beneath the SELECT that has the WITH */
} Inliner;

PG_FUNCTION_INFO_V1(tornado_partial_row);

static Node *for_hub(Node *node, void *arg);

static bool
inline_references(Node *node, void *arg)
{
	Inliner *inliner = arg;
	RangeTblEntry *rte = (RangeTblEntry *) node;

	CHECK_FOR_INTERRUPTS();
	if (node && IsA(node, Query))
	{
		Inliner deeper = {inliner->with, inliner->depth + 1};

		return query_tree_walker((Query *) node, inline_references, &deeper,
								 QTW_EXAMINE_RTES_AFTER);
	}
	if (!node || !IsA(node, RangeTblEntry))
		return expression_tree_walker(node, inline_references, arg);
	if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inliner->depth &&
		strcmp(rte->ctename, inliner->with->ctename) == 0)
	{
		rte->rtekind = RTE_SUBQUERY;
		rte->subquery = copyObjectImpl(inliner->with->ctequery);
		rte->alias = copyObjectImpl(rte->eref);
		IncrementVarSublevelsUp((Node *) rte->subquery, inliner->depth, 1);
	}
	return false;
}

/* Make subqueries of all WITH queries, so that either part has its own.  True if one recurses. */
static bool
inline_withs(Node *node, void *arg)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (!node || !IsA(node, Query))
		return expression_tree_walker(node, inline_withs, arg);
	if (query->hasRecursive)
		return true;
	foreach(cell, query->cteList)
		(void) inline_references(node, &(Inliner){lfirst(cell), -1});
	query->cteList = NIL;
	return query_tree_walker(query, inline_withs, arg, 0);
}

static bool
reads_sharded(Query *query)
{
	ListCell *cell;

	foreach(cell, survey_query(query)->readings)
		if (stream_is_sharded(((Reading *) lfirst(cell))->relation))
			return true;
	return false;
}

static bool
has_groups(const Query *query)
{
	return query->hasAggs || query->groupClause || query->groupingSets || query->havingQual;
}

static bool
has_limit(const Query *query)
{
	return query->limitCount || query->limitOffset;
}

static bool
brings_rows_together(const Query *query)
{
	return has_groups(query) || query->hasWindowFuncs || query->distinctClause || has_limit(query);
}

/* Set the level to the innermost such SELECT, if there is one. */
static void
find_level(Splitter *splitter, Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_SUBQUERY || !reads_sharded(rte->subquery))
			continue;
		find_level(splitter, rte->subquery);
		if (splitter->level && rte->lateral)
			splitter->split->obstacle =
				"It groups or limits the stream's rows in a LATERAL subquery.";
	}
	if (splitter->level)
		splitter->keeps_keys &= !brings_rows_together(query) && list_length(query->rtable) == 1;
	else if (brings_rows_together(query))
		splitter->level = query;
}

static Node *
cast_to(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

/*
 * A domain is sent as its base type, since an outer join may have made it NULL against its rules.
 */
static Node *
column_of(const TargetEntry *sent)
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

/* Likewise, and if they send groups have them group by it. */
static TargetEntry *
send_key(const Splitter *splitter, Node *expr)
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

static bool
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
	return make_aggregate("sum", column_of(send_value(splitter, call)), NULL);
}

static Node *
or_zero(Node *number)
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

/* An argument is not evaluated for a row that the filter rejects, where it might raise an error. */
static Node *
only_if(Expr *filter, Node *value)
{
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	if (!filter)
		return value;
	when->expr = filter;
	when->result = (Expr *) value;
	result->casetype = exprType(value);
	result->casecollid = exprCollation(value);
	result->args = list_make1(when);
	result->defresult = (Expr *) makeNullConst(result->casetype, -1, result->casecollid);
	return (Node *) result;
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
			argument->expr = (Expr *) for_hub(value, splitter);
		else if (!IsA(value, Const) && !IsA(value, Param))
			argument->expr =
				(Expr *) column_of(send_key(splitter, only_if(call->aggfilter, value)));
	}
	if (call->aggfilter)
		call->aggfilter = (Expr *) column_of(send_key(splitter, (Node *) call->aggfilter));
	call->aggdirectargs = (List *) for_hub((Node *) call->aggdirectargs, splitter);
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
				(Expr *) column_of(send_value(splitter, (Node *) call));
			again->aggfilter = NULL;
			return (Node *) again;
		case COMBINE_SUM:
			return cast_to(total_of(splitter, (Node *) call), call->aggtype);
		case COMBINE_COUNT:
			return or_zero(cast_to(total_of(splitter, (Node *) call), INT8OID));
		case COMBINE_AVERAGE:
			return combine_average(splitter, call);
		default:
			return aggregate_on_hub(splitter, call);
	}
}

/*
 * An expression of the level, over partial rows.  A column that is no key is either of a query
 * without groups, or depends on a primary key among the keys.
 */
static Node *
for_hub(Node *node, void *arg)
{
	Splitter *splitter = arg;

	if (!node)
		return NULL;
	if (IsA(node, Var) || list_member(splitter->key_exprs, node))
		return column_of(send_value(splitter, node));
	if (IsA(node, Aggref))
		return split_aggregate(splitter, (Aggref *) node);
	if (!IsA(node, SubLink))
		return expression_tree_mutator(node, for_hub, arg);
	splitter->split->obstacle = "It has a subquery after grouping, which is done on the hub.";
	return node;
}

static bool
collect_aggregates(Node *node, void *arg)
{
	List **calls = arg;

	if (node && IsA(node, Aggref))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, collect_aggregates, arg);
}

/* Does an aggregate pass over the rows in which this entry of FROM is all NULL? */
static bool
ignores_nulls_of(const Aggref *call, int entry)
{
	Aggref plain = *call;
	Node *value = call->args ? (Node *) linitial_node(TargetEntry, call->args)->expr : NULL;

	plain.aggdistinct = NIL;
	return combination_of(&plain) != COMBINE_NONE && rangeTableEntry_used(value, entry, 0) &&
		   !contain_nonstrict_functions(value);
}

/*
 * In "zones LEFT JOIN cars", a node fills in NULLs for a zone whose cars are on other nodes.  If
 * such rows make no other groups and no aggregate counts them, the join is as good as an inner one.
 */
static void
excuse_outer_join(const Splitter *splitter, List *calls)
{
	const FromExpr *from = splitter->split->source->jointree;
	JoinExpr *join = list_length(from->fromlist) == 1 ? linitial(from->fromlist) : NULL;
	Node *others = (Node *) list_make2(from->quals, splitter->key_exprs);
	const RangeTblRef *nullable;
	ListCell *cell;

	if (!join || !IsA(join, JoinExpr) ||
		(join->jointype != JOIN_LEFT && join->jointype != JOIN_RIGHT))
		return;
	nullable = (RangeTblRef *) (join->jointype == JOIN_LEFT ? join->rarg : join->larg);
	if (!IsA(nullable, RangeTblRef) || rangeTableEntry_used(others, nullable->rtindex, 0) ||
		rangeTableEntry_used(others, join->rtindex, 0))
		return;
	foreach(cell, calls)
		if (!ignores_nulls_of(lfirst(cell), nullable->rtindex))
			return;
	join->jointype = JOIN_INNER;
}

static void
add_key(const Splitter *splitter, const SortGroupClause *clause, const TargetEntry *sent)
{
	SortGroupClause *key = copyObjectImpl(clause);

	key->tleSortGroupRef = sent->resno;
	splitter->split->keys = lappend(splitter->split->keys, key);
}

/* What all windows of a SELECT partition by. */
static List *
common_partition(const Query *query)
{
	List *common = linitial_node(WindowClause, query->windowClause)->partitionClause;
	ListCell *cell;

	foreach(cell, query->windowClause)
		common = list_intersection(common, lfirst_node(WindowClause, cell)->partitionClause);
	return common;
}

/* For a level with groups or window functions. */
static void
split_groups(Splitter *splitter)
{
	SplitQuery *split = splitter->split;
	Query *level = splitter->level;
	List *calls = NIL;
	ListCell *cell;

	(void) collect_aggregates((Node *) list_make2(level->targetList, level->havingQual), &calls);
	split->nodes = copyObjectImpl(split->source);
	split->form = has_groups(level) ? SPLIT_GROUPS : SPLIT_ROWS;
	foreach(cell, calls)
		if (combination_of(lfirst(cell)) == COMBINE_NONE)
			split->form = SPLIT_ROWS;
	foreach(cell, has_groups(level) ? level->groupClause : common_partition(level))
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), level->targetList);

		splitter->key_exprs = lappend(splitter->key_exprs, key);
		add_key(splitter, lfirst(cell), send_key(splitter, key));
	}
	if (has_groups(level))
		excuse_outer_join(splitter, calls);
	level->targetList = (List *) for_hub((Node *) level->targetList, splitter);
	level->havingQual = for_hub(level->havingQual, splitter);
	if (level->distinctClause || (has_groups(level) && level->hasWindowFuncs))
		split->keys = NIL;
	split->always_has_row = split->form == SPLIT_GROUPS && calls && !split->nodes->groupClause;
}

/* For a level with only DISTINCT or LIMIT, which the nodes apply and the hub applies again. */
static void
split_first(const Splitter *splitter)
{
	Query *level = splitter->level;
	Query *nodes = copyObjectImpl(level);
	ListCell *cell;
	ListCell *sent;

	if (nodes->limitCount && nodes->limitOffset)
		nodes->limitCount = (Node *) makeFuncExpr(
			F_INT8PL, INT8OID, list_make2(nodes->limitCount, or_zero(nodes->limitOffset)),
			InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	nodes->limitOffset = NULL;
	forboth(cell, level->targetList, sent, nodes->targetList)
		lfirst_node(TargetEntry, cell)->expr = (Expr *) column_of(lfirst(sent));
	foreach(cell, level->distinctClause)
		add_key(splitter, lfirst(cell), get_sortgroupclause_tle(lfirst(cell), nodes->targetList));
	level->hasTargetSRFs = false;
	splitter->split->nodes = nodes;
	splitter->split->form = nodes->limitCount || nodes->distinctClause ? SPLIT_FIRST : SPLIT_ROWS;
}

/* The FROM and WHERE of a SELECT, without any columns. */
static Query *
source_of(const Query *level)
{
	Query *source = copyObjectImpl(level);

	source->targetList = source->groupClause = source->windowClause = NIL;
	source->distinctClause = source->sortClause = NIL;
	source->havingQual = source->limitCount = source->limitOffset = NULL;
	source->hasAggs = source->hasWindowFuncs = source->hasTargetSRFs = false;
	source->hasDistinctOn = false;
	source->limitOption = LIMIT_OPTION_COUNT;
	return source;
}

/* Name the columns of the partial rows, and make those all that the level reads. */
static void
read_partial_rows(const Splitter *splitter)
{
	SplitQuery *split = splitter->split;
	TupleDesc desc = CreateTemplateTupleDesc(list_length(split->nodes->targetList));
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));
	ParseState *parser = make_parsestate(NULL);
	RangeTblRef *reference = makeNode(RangeTblRef);
	ListCell *cell;

	foreach(cell, split->nodes->targetList)
	{
		TargetEntry *sent = lfirst(cell);
		Node *column = strip_implicit_coercions(column_of(sent));

		sent->resjunk = false;
		sent->resname = psprintf("partial %d", sent->resno);
		TupleDescInitEntry(desc, sent->resno, sent->resname, exprType(column), exprTypmod(column),
						   0);
		TupleDescInitEntryCollation(desc, sent->resno, exprCollation(column));
		if (is_anonymous_row(column))
			split->obstacle = "The nodes would have to send the hub a row that has no named type.";
	}
	relation->md = split->partial_rows = (EphemeralNamedRelationMetadataData){
		.name = PARTIAL_ROWS, .tupdesc = desc, .enrtype = ENR_NAMED_TUPLESTORE, .enrtuples = 100};
	parser->p_queryEnv = create_queryEnv();
	register_ENR(parser->p_queryEnv, relation);
	reference->rtindex =
		addRangeTableEntryForENR(parser, makeRangeVar(NULL, PARTIAL_ROWS, -1), true)->p_rtindex;
	query_take_range_table(splitter->level, parser);
	splitter->level->jointree = makeFromExpr(list_make1(reference), NULL);
}

/* The hub runs its part when partial rows change, and at no other time. */
static void
check_rest(SplitQuery *split)
{
	const Survey *rest = survey_query(split->hub);

	if (rest->readings)
		split->obstacle = psprintf("It reads \"%s\" after the nodes' rows have been merged.",
								   get_rel_name(((Reading *) linitial(rest->readings))->relation));
	else if (rest->unsteady)
		split->obstacle =
			"It reads the clock or calls a stable function after the nodes' rows have been merged.";
}

/*
 * Cut the hub's query once more, at the level's LIMIT.  Then a change of one group does not have
 * the hub go over all of them.
 */
static void
split_ranking(SplitQuery *split, Query *level)
{
	Splitter splitter = {.level = level};
	ListCell *cell;

	foreach(cell, level->targetList)
		if (is_anonymous_row((Node *) lfirst_node(TargetEntry, cell)->expr))
			return;
	splitter.split = split->ranking = palloc0(sizeof(SplitQuery));
	split_first(&splitter);
	level->groupClause = level->windowClause = NIL;
	level->havingQual = NULL;
	level->hasAggs = level->hasWindowFuncs = false;
	read_partial_rows(&splitter);
	split->ranking->hub = split->hub;
	split->hub = split->ranking->nodes;
}

SplitQuery *
split_query(const Query *query)
{
	SplitQuery *split = palloc0(sizeof(SplitQuery));
	Splitter splitter = {split, .keeps_keys = true};
	Query *level;

	split->hub = copyObjectImpl(query);
	if (!inline_withs((Node *) split->hub, NULL))
		find_level(&splitter, split->hub);
	level = splitter.level;
	if (!level || level->setOperations)
		return NULL;
	if (level->groupingSets)
		split->obstacle = "It has GROUPING SETS, ROLLUP or CUBE.";
	if (split->obstacle)
		return split;

	query_drop_group_entry(level);
	split->source = source_of(level);
	if (!reads_sharded(split->source))
		return NULL;
	if (has_groups(level) || level->hasWindowFuncs)
		split_groups(&splitter);
	else
		split_first(&splitter);
	read_partial_rows(&splitter);
	if (!split->obstacle)
		check_rest(split);
	if (!split->obstacle && split->keys && level->limitCount && !level->distinctClause)
		split_ranking(split, level);
	if (!split->ranking && (!splitter.keeps_keys || has_limit(level)))
		split->keys = NIL;
	return split;
}

char *
split_node_text(const SplitQuery *split)
{
	return psprintf("SELECT tornado.partial_row(ROW(p.*)) AS r FROM (%s) p",
					pg_get_querydef(copyObjectImpl(split->nodes), false));
}

/* A cast to text would follow the query's settings, under which it might not read back exactly. */
Datum
tornado_partial_row(PG_FUNCTION_ARGS)
{
	TextStyle style = text_style_exact();
	volatile Datum row = 0;

	PG_TRY();
	{
		row = record_out(fcinfo);
	}
	PG_FINALLY();
	{
		text_style_restore(style);
	}
	PG_END_TRY();
	PG_RETURN_TEXT_P(cstring_to_text(DatumGetCString(row)));
}
