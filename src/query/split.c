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

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/compat.h"
#include "feed/json.h"
#include "query/split_columns.h"
#include "query/survey.h"
#include "stream/shards.h"

#define PARTIAL_ROWS "partial_rows"

/* Puts one WITH query in the place of its references. */
typedef struct Inliner
{
	const CommonTableExpr *with;
	int depth; /* beneath the SELECT that has the WITH */
} Inliner;

PG_FUNCTION_INFO_V1(tornado_partial_row);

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
	return partial_can_combine(&plain) && rangeTableEntry_used(value, entry, 0) &&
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
		if (!partial_can_combine(lfirst(cell)))
			split->form = SPLIT_ROWS;
	foreach(cell, has_groups(level) ? level->groupClause : common_partition(level))
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), level->targetList);

		splitter->key_exprs = lappend(splitter->key_exprs, key);
		add_key(splitter, lfirst(cell), partial_send_key(splitter, key));
	}
	if (has_groups(level))
		excuse_outer_join(splitter, calls);
	level->targetList = (List *) partial_expression((Node *) level->targetList, splitter);
	level->havingQual = partial_expression(level->havingQual, splitter);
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
			F_INT8PL, INT8OID, list_make2(nodes->limitCount, make_or_zero(nodes->limitOffset)),
			InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	nodes->limitOffset = NULL;
	forboth(cell, level->targetList, sent, nodes->targetList)
		lfirst_node(TargetEntry, cell)->expr = (Expr *) partial_column(lfirst(sent));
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
		Node *column = strip_implicit_coercions(partial_column(sent));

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

/* Does it read only a subquery whose rows are sorted, as they will not be on the hub? */
static bool
reads_in_order(const Query *query)
{
	List *from = query->jointree->fromlist;
	const Query *subquery =
		list_length(from) == 1 && IsA(linitial(from), RangeTblRef)
			? rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable)->subquery
			: NULL;

	return subquery && (subquery->sortClause || reads_in_order(subquery));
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
	if (level->hasDistinctOn && level->hasTargetSRFs)
		split->obstacle = "It has DISTINCT ON beside a function that returns a set.";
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
	if (reads_in_order(split->source) &&
		(split->form == SPLIT_ROWS || (split->form == SPLIT_FIRST && !level->sortClause &&
									   (level->hasDistinctOn || has_limit(level)))))
		split->obstacle =
			"It counts on the order of a subquery.  Move that ORDER BY to where it matters.";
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
