/*
 * why.c
 *	  tornado.why(): the verdict of each of a query's conditions on rows that the caller picks.
 *
 * The conditions of WHERE and of the inner joins move to the select list, and the caller's
 * condition takes their place.  Those of HAVING move there in a second SELECT, of the groups that
 * have such rows.  PostgreSQL's executor runs these, so the answer does not depend on the query's
 * strategy.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "base/arguments.h"
#include "base/attempt.h"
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

/* What the caller asks. */
typedef struct Question
{
	const Shape *shape;
	List *values;
	const char *rows;
} Question;

/* A SELECT whose first columns are conditions. */
typedef struct Trial
{
	Query *query; /* NULL if there is nothing to try */
	List *texts;
} Trial;

/* The query, or one SELECT of its set operation. */
typedef struct Branch
{
	const Question *question;
	const Query *query;
	const char *label; /* goes before each of its conditions */
	Trial of_rows;
	Trial of_groups;
} Branch;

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

/* Take the conditions out of inner joins.  What an outer join may fill with NULLs stays as is. */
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
	char *text = strstr(with + without, "WHERE") + strlen("WHERE");

	return text + strspn(text, " \n");
}

/* The text of a query with a clause after it, parsed with the values filled in. */
static Query *
parse_with_clause(const Question *question, Query *query, const char *clause)
{
	return parse_numbered(psprintf("%s\n  %s", pg_get_querydef(query, false), clause), NIL,
						  question->values)
		.query;
}

/* Put these columns before the query's own, which stay only for GROUP BY to refer to. */
static void
select_instead(Query *query, List *conditions)
{
	List *targets = NIL;
	ListCell *cell;

	if (list_length(conditions) + list_length(query->targetList) > MaxTupleAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("cannot explain more than %d conditions", MaxTupleAttributeNumber));
	foreach(cell, conditions)
		targets = lappend(targets, makeTargetEntry(lfirst(cell), 0, "verdict", false));
	foreach(cell, query->groupClause ? query->targetList : NIL)
		if (get_sortgroupref_clause_noerr(lfirst_node(TargetEntry, cell)->ressortgroupref,
										  query->groupClause))
		{
			lfirst_node(TargetEntry, cell)->resjunk = true;
			targets = lappend(targets, lfirst(cell));
		}
	foreach(cell, targets)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	query->targetList = targets;
}

/* The query selects one condition, or nothing.  Have it select these and the parts of that. */
static Trial
make_trial(Query *query, const Query *tables, List *conditions)
{
	Trial trial = {query};
	ListCell *cell;

	if (query->targetList)
		conditions =
			add_conjuncts(conditions, (Node *) linitial_node(TargetEntry, query->targetList)->expr);
	select_instead(query, conditions);
	foreach(cell, conditions)
	{
		CHECK_FOR_INTERRUPTS();
		trial.texts =
			lappend(trial.texts, condition_text(tables, query_flatten_groups(query, lfirst(cell))));
	}
	return trial;
}

/* SELECT <the conditions of the joins and of WHERE> FROM <the tables> WHERE <rows> */
static Trial
try_rows(const Branch *branch)
{
	Query *query = same_tables(branch->query, NULL);
	const Query *tables;
	List *conditions = NIL;
	ListCell *cell;

	if (branch->query->jointree->quals)
		select_instead(query, list_make1(branch->query->jointree->quals));
	query =
		parse_with_clause(branch->question, query, psprintf("WHERE %s", branch->question->rows));
	if (query->setOperations || query->groupClause || query->groupingSets || query->havingQual ||
		query->sortClause || query->limitCount || query->limitOffset || query->rowMarks)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("rows must be one condition"),
				errhint("Write it as in a WHERE clause, as in 'p.id = 5 AND s.id = 7'."));
	tables = copyObjectImpl(query);
	foreach(cell, query->jointree->fromlist)
		conditions = take_join_conditions(conditions, lfirst(cell));
	return make_trial(query, tables, conditions);
}

/* SELECT <the conditions of HAVING> FROM ... WHERE ... GROUP BY ... HAVING bool_or(<rows>) */
static Trial
try_groups(const Branch *branch)
{
	Query *query = copyObjectImpl(branch->query);
	Query *tables;

	select_instead(query, list_make1(query->havingQual));
	query->havingQual = query->limitCount = query->limitOffset = NULL;
	query->sortClause = query->distinctClause = query->windowClause = NIL;
	query = parse_with_clause(branch->question, query,
							  psprintf("HAVING pg_catalog.bool_or(%s\n)", branch->question->rows));
	tables = copyObjectImpl(query);
	query_drop_group_entry(tables);
	return make_trial(query, tables, NIL);
}

static void
prepare_trials(void *arg)
{
	Branch *branch = arg;

	branch->of_rows = try_rows(branch);
	if (branch->query->havingQual)
		branch->of_groups = try_groups(branch);
}

static List *add_branches(List *branches, const Question *question, Query *query, bool subtracts);

/* A SELECT of the set operation takes the WITH that it may read. */
static List *
add_operands(List *branches, const Question *question, const Query *query, Node *node,
			 bool subtracts)
{
	const SetOperationStmt *set = (SetOperationStmt *) node;
	Query *operand;

	check_stack_depth();
	if (IsA(node, SetOperationStmt))
		return add_operands(add_operands(branches, question, query, set->larg, subtracts), question,
							query, set->rarg, subtracts != (set->op == SETOP_EXCEPT));
	operand = copyObjectImpl(rt_fetch(((RangeTblRef *) node)->rtindex, query->rtable)->subquery);
	IncrementVarSublevelsUp((Node *) operand, -1, 1);
	operand->cteList = list_concat_copy(query->cteList, operand->cteList);
	operand->hasRecursive |= query->hasRecursive;
	return add_branches(branches, question, operand, subtracts);
}

static List *
add_branches(List *branches, const Question *question, Query *query, bool subtracts)
{
	Branch *branch;

	if (query->setOperations)
		return add_operands(branches, question, query, query->setOperations, subtracts);
	branch = palloc(sizeof(Branch));
	*branch = (Branch){question, query, ""};
	if (question->shape->query->setOperations)
		branch->label =
			psprintf("SELECT %d%s: ", list_length(branches) + 1, subtracts ? " (EXCEPT)" : "");
	return lappend(branches, branch);
}

/* The branches that have the aliases and the columns that "rows" names; an error if none has. */
static List *
prepare_branches(const Question *question)
{
	List *branches = add_branches(NIL, question, question->shape->query, false);
	ErrorData *misfit = NULL;
	ListCell *cell;

	if (list_length(branches) == 1)
	{
		prepare_trials(linitial(branches));
		return branches;
	}
	foreach(cell, branches)
	{
		ErrorData *error = attempt(prepare_trials, lfirst(cell));

		if (!error)
			continue;
		if (error->sqlerrcode != ERRCODE_UNDEFINED_TABLE &&
			error->sqlerrcode != ERRCODE_UNDEFINED_COLUMN)
			ReThrowError(error);
		if (!misfit || misfit->sqlerrcode == ERRCODE_UNDEFINED_TABLE)
			misfit = error;
		branches = foreach_delete_current(branches, cell);
	}
	if (!branches)
		ReThrowError(misfit);
	return branches;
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
judge(const Shape *shape, const Trial *trial)
{
	int count = list_length(trial->texts);
	Verdicts best = {count, palloc0(count * sizeof(Datum)), palloc(count * sizeof(bool))};
	Caller caller = act_as(shape->owner, shape_identity(shape).settings);

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	execute_select(pg_plan_query(rewrite_for_shape(shape, trial->query), NULL, 0, NULL), NULL, NULL,
				   keep_best, &best);
	PopActiveSnapshot();
	stop_acting(&caller);
	return best;
}

/* A verdict is NULL if there was nothing to judge. */
static void
put_verdicts(const ReturnSetInfo *result, const char *label, const Trial *trial,
			 const Verdicts *best)
{
	for (int i = 0; i < best->count; i++)
	{
		const char *condition = psprintf("%s%s", label, (char *) list_nth(trial->texts, i));

		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){CStringGetTextDatum(condition), best->values[i]},
							 (bool[]){false, best->combinations == 0 || best->nulls[i]});
	}
}

/* False if "rows" picks nothing in the branch. */
static bool
answer_for(const ReturnSetInfo *result, const Branch *branch)
{
	Verdicts best = judge(branch->question->shape, &branch->of_rows);

	if (best.combinations == 0)
		return false;
	if (best.combinations > 1)
		ereport(NOTICE,
				errmsg("%sthe condition picks %lld combinations of rows", branch->label,
					   (long long) best.combinations),
				errdetail("The verdicts are those of one that satisfies the most conditions."));
	put_verdicts(result, branch->label, &branch->of_rows, &best);
	if (branch->of_groups.query)
	{
		best = judge(branch->question->shape, &branch->of_groups);
		put_verdicts(result, branch->label, &branch->of_groups, &best);
	}
	return true;
}

Datum
tornado_why(PG_FUNCTION_ARGS)
{
	Question question;
	CatalogScan row;
	Caller caller;
	List *branches;
	bool has_rows = false;
	ListCell *cell;

	require_argument(fcinfo, 0, "name");
	require_argument(fcinfo, 1, "rows");
	InitMaterializedSRF(fcinfo, 0);
	if (!query_open(&row, PG_GETARG_TEXT_PP(0), false))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	question.shape = query_shape(&row);
	question.rows = text_to_cstring(PG_GETARG_TEXT_PP(1));

	caller = act_as(question.shape->owner, question.shape->settings);
	question.values = query_arguments(question.shape, row.values[QUERY_ARGUMENTS]);
	branches = prepare_branches(&question);
	stop_acting(&caller);
	catalog_end(&row);

	foreach(cell, branches)
		has_rows |= answer_for((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	if (!has_rows)
		ereport(NOTICE, errmsg("there are no such rows"),
				errhint("They may have been deleted, or be hidden from the query's owner."));
	return (Datum) 0;
}
