/*
 * why.c
 *	  tornado.why(): the verdict of each of a query's conditions on rows that the caller picks.
 *
 * The conditions of WHERE and of the inner joins move to the select list, and the caller's
 *condition takes their place.  PostgreSQL's executor runs the result, so the answer does not depend
 *on the strategy of the query.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/arguments.h"
#include "base/compat.h"
#include "base/execute.h"
#include "query/lookup.h"
#include "query/params.h"
#include "query/setting_values.h"

/* The verdicts for the combination of rows that has satisfied the most conditions so far. */
typedef struct Verdicts
{
	int count;
	Datum *values;
	bool *nulls;
	int satisfied;
	int64 combinations;
} Verdicts;

PG_FUNCTION_INFO_V1(tornado_why);

static List *
add_conjuncts(List *conditions, Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(node))
		return node ? lappend(conditions, node) : conditions;
	foreach(cell, ((BoolExpr *) node)->args)
		conditions = add_conjuncts(conditions, lfirst(cell));
	return conditions;
}

/* Take the conditions out of inner joins.  What an outer join may fill with NULLs stays as it is.
 */
static List *
take_join_conditions(List *conditions, Node *node)
{
	JoinExpr *join = IsA(node, JoinExpr) ? (JoinExpr *) node : NULL;

	check_stack_depth();
	if (join && (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT))
		conditions = take_join_conditions(conditions, join->larg);
	if (join && (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT))
		conditions = take_join_conditions(conditions, join->rarg);
	if (join && join->jointype == JOIN_INNER)
	{
		conditions = add_conjuncts(conditions, join->quals);
		join->quals = NULL;
	}
	return conditions;
}

/* A query with the WITH and FROM of another, and this WHERE, which may be NULL. */
static Query *
same_tables(const Query *query, Node *condition)
{
	Query *bare = makeNode(Query);

	bare->commandType = CMD_SELECT;
	bare->cteList = query->cteList;
	bare->hasRecursive = query->hasRecursive;
	bare->hasSubLinks = query->hasSubLinks;
	bare->rtable = query->rtable;
	bare->jointree = makeFromExpr(query->jointree->fromlist, condition);
	return copyObjectImpl(bare);
}

/* PostgreSQL prints only whole queries, so this is what the condition adds to the text of one. */
static char *
condition_text(const Query *query, Node *condition)
{
	size_t without = strlen(pg_get_querydef(same_tables(query, NULL), true));
	char *with = pg_get_querydef(same_tables(query, condition), true);

	return strstr(with + without, "WHERE ") + strlen("WHERE ");
}

/* SELECT <the query's WHERE> FROM <the query's FROM> WHERE <rows>, with the values filled in. */
static Query *
parse_with_rows(const Shape *shape, List *values, const char *rows)
{
	Query *query = same_tables(shape->query, NULL);
	Expr *where = (Expr *) shape->query->jointree->quals;

	if (shape->query->setOperations)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot explain the results of UNION, INTERSECT or EXCEPT"),
				errhint("Register the branch in question as a query of its own."));
	if (where)
		query->targetList = list_make1(makeTargetEntry(where, 1, "verdict", false));
	query =
		parse_numbered(psprintf("%s\n  WHERE %s", pg_get_querydef(query, false), rows), NIL, values)
			.query;
	if (query->setOperations || query->groupClause || query->groupingSets || query->havingQual ||
		query->sortClause || query->limitCount || query->limitOffset || query->rowMarks)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("rows must be one condition"),
				errhint("Write it as in a WHERE clause, as in 'p.id = 5 AND s.id = 7'."));
	return query;
}

/* Make the conditions the select list; returns their texts. */
static List *
select_conditions(Query *query)
{
	const Query *original = copyObjectImpl(query);
	List *conditions = NIL;
	List *texts = NIL;
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
		conditions = take_join_conditions(conditions, lfirst(cell));
	if (query->targetList)
		conditions =
			add_conjuncts(conditions, (Node *) linitial_node(TargetEntry, query->targetList)->expr);
	if (list_length(conditions) > MaxTupleAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("cannot explain more than %d conditions", MaxTupleAttributeNumber));
	query->targetList = NIL;
	foreach(cell, conditions)
	{
		AttrNumber number = (AttrNumber) (foreach_current_index(cell) + 1);

		CHECK_FOR_INTERRUPTS();
		texts = lappend(texts, condition_text(original, lfirst(cell)));
		query->targetList =
			lappend(query->targetList, makeTargetEntry(lfirst(cell), number, "verdict", false));
	}
	return texts;
}

static void
keep_best(const Datum *values, const bool *nulls, void *arg)
{
	Verdicts *best = arg;
	int satisfied = 0;

	for (int i = 0; i < best->count; i++)
		satisfied += !nulls[i] && DatumGetBool(values[i]);
	if (best->combinations++ > 0 && satisfied <= best->satisfied)
		return;
	best->satisfied = satisfied;
	for (int i = 0; i < best->count; i++)
	{
		best->values[i] = values[i];
		best->nulls[i] = nulls[i];
	}
}

static Verdicts
judge(const Shape *shape, const Query *query)
{
	int count = list_length(query->targetList);
	Verdicts best = {count, palloc(count * sizeof(Datum)), palloc(count * sizeof(bool))};
	Caller caller = act_as(shape->owner, shape_identity(shape).settings);

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	execute_select(pg_plan_query(rewrite_for_shape(shape, query), NULL, 0, NULL), NULL, NULL,
				   keep_best, &best);
	PopActiveSnapshot();
	stop_acting(&caller);
	return best;
}

Datum
tornado_why(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const Shape *shape;
	CatalogScan row;
	Caller caller;
	Query *query;
	List *texts;
	Verdicts best;

	require_argument(fcinfo, 0, "name");
	require_argument(fcinfo, 1, "rows");
	InitMaterializedSRF(fcinfo, 0);
	if (!query_open(&row, PG_GETARG_TEXT_PP(0), false))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	shape = query_shape(&row);

	caller = act_as(shape->owner, shape->settings);
	query = parse_with_rows(shape, query_arguments(shape, row.values[QUERY_ARGUMENTS]),
							text_to_cstring(PG_GETARG_TEXT_PP(1)));
	texts = select_conditions(query);
	stop_acting(&caller);
	catalog_end(&row);

	best = judge(shape, query);
	if (best.combinations == 0)
		ereport(NOTICE, errmsg("there are no such rows"),
				errhint("They may have been deleted, or be hidden from the query's owner."));
	else if (best.combinations > 1)
		ereport(
			NOTICE,
			errmsg("the condition picks %lld combinations of rows", (long long) best.combinations),
			errdetail("The verdicts are those of one that satisfies the most conditions."));
	for (int i = 0; best.combinations > 0 && i < best.count; i++)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){CStringGetTextDatum(list_nth(texts, i)), best.values[i]},
							 (bool[]){false, best.nulls[i]});
	return (Datum) 0;
}
