/*
 * survey.c
 *	  What any SELECT reads and calls, through views and subqueries.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/extension.h"
#include "geo/geo.h"
#include "meaning/meaning.h"
#include "query/survey.h"
#include "stream/stream.h"

/* Each further one may triple the executions of a round. */
#define MAX_JOINED_MASTERS 4

/* Where in the query the walk is. */
typedef struct Place
{
	Survey *survey;
	Reading reading; /* what reading a table here amounts to */
	List *queries;	 /* innermost first */
	int *branches;
} Place;

static void survey_select(Query *query, Place place);

/*
 * Most stable functions are so only for depending on settings, which a query keeps, or on
 * dictionaries, which are watched.
 */
static bool
function_is_unsteady(Oid function, void *arg)
{
	static const char *const prefixes[] = {"pg_", "has_", "current_", "to_reg", "txid_"};
	const char *name;

	if (func_volatile(function) == PROVOLATILE_IMMUTABLE || geo_owns_function(function) ||
		meaning_owns_function(function))
		return false;
	if (function >= FirstNormalObjectId)
		return !extension_has_function("pg_trgm", function) &&
			   !extension_has_function("unaccent", function);
	name = get_func_name(function);
	for (size_t i = 0; i < lengthof(prefixes); i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return func_volatile(function) == PROVOLATILE_VOLATILE || strstr(name, "_to_xml") ||
		   get_func_nargs(function) < (strcmp(name, "age") == 0 ? 2 : 1);
}

bool
node_is_unsteady(Node *node)
{
	if (IsA(node, SQLValueFunction))
		return ((SQLValueFunction *) node)->op <= SVFOP_LOCALTIMESTAMP_N;
	return check_functions_in_node(node, function_is_unsteady, NULL);
}

static bool
survey_function(Oid function, void *arg)
{
	Survey *survey = arg;

	if (func_volatile(function) == PROVOLATILE_VOLATILE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("continuous query cannot call the volatile function %s",
					   format_procedure(function)),
				errhint("If its result depends only on its arguments and on tables, declare it "
						"IMMUTABLE or STABLE."));
	if (function >= FirstNormalObjectId)
	{
		survey->functions = list_append_unique_oid(survey->functions, function);
		survey->searches_text |= extension_has_function("unaccent", function);
	}
	else if (!survey->searches_text)
	{
		const char *name = get_func_name(function);

		survey->searches_text = strstr(name, "to_ts") || strncmp(name, "ts_", strlen("ts_")) == 0;
	}
	return false;
}

static void
survey_type(Survey *survey, Oid type)
{
	Oid relation = type >= FirstNormalObjectId ? get_typ_typrelid(type) : InvalidOid;

	if (OidIsValid(relation))
		survey->composites = list_append_unique_oid(survey->composites, relation);
}

static Place
beneath(Place place, const char *what)
{
	place.reading.under = place.reading.under ? place.reading.under : what;
	place.reading.linear = false;
	return place;
}

/*
 * Only AND and OR lie between a condition and EXISTS or IN if more rows can only mean more results.
 */
static bool
survey_expression(Node *node, void *arg)
{
	Place *place = arg;
	Place inner = *place;

	if (!node)
		return false;
	if (IsA(node, Query))
	{
		survey_select((Query *) node, beneath(*place, NULL));
		return false;
	}
	place->survey->unsteady |= node_is_unsteady(node);
	(void) check_functions_in_node(node, survey_function, place->survey);
	if (IsA(node, Var) || IsA(node, RowExpr))
		survey_type(place->survey, exprType(node));
	if (IsA(node, SubLink))
	{
		SubLinkType type = ((SubLink *) node)->subLinkType;

		if (type != EXISTS_SUBLINK && type != ANY_SUBLINK)
			inner = beneath(inner, type == ALL_SUBLINK ? "a negation" : "a subquery's value");
	}
	else if (!is_andclause(node) && !is_orclause(node))
		inner = beneath(inner, is_notclause(node) ? "a negation" : "a subquery's value");
	return expression_tree_walker(node, survey_expression, &inner);
}

static void
add_reading(Oid relation, Place place)
{
	Reading *reading = palloc(sizeof(Reading));

	*reading = place.reading;
	reading->relation = relation;
	place.survey->readings = lappend(place.survey->readings, reading);
}

static void
survey_relation(const RangeTblEntry *rte, Place place)
{
	Survey *survey = place.survey;
	const Stream *stream;
	Relation view;

	if (rte->tablesample)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("continuous query cannot use TABLESAMPLE"));
	survey->relations = list_append_unique_oid(survey->relations, rte->relid);
	if (rte->relkind != RELKIND_VIEW)
	{
		add_reading(rte->relid, place);
		return;
	}
	stream = stream_of_view(rte->relid);
	if (stream)
	{
		survey->reads_latest |= stream->latest_view == rte->relid;
		survey->relations = list_append_unique_oid(survey->relations, stream->relation);
		add_reading(stream->relation, beneath(place, NULL));
		return;
	}
	view = table_open(rte->relid, AccessShareLock);
	place.queries = NIL;
	survey_select(copyObjectImpl(get_view_query(view)), place);
	table_close(view, NoLock);
}

/* Each reference reads what the WITH query does, for the purposes of the survey. */
static void
survey_with(const RangeTblEntry *rte, Place place)
{
	ListCell *cell;

	if (rte->self_reference)
		return;
	place.queries = list_copy_tail(place.queries, (int) rte->ctelevelsup);
	foreach(cell, linitial_node(Query, place.queries)->cteList)
	{
		const CommonTableExpr *with = lfirst(cell);

		if (strcmp(with->ctename, rte->ctename) == 0)
			survey_select((Query *) with->ctequery, with->cterecursive || with->cterefcount > 1
														? beneath(place, NULL)
														: place);
	}
}

static void
survey_entry(int index, Place place)
{
	RangeTblEntry *rte = rt_fetch(index, linitial_node(Query, place.queries)->rtable);

	if (rte->rtekind == RTE_RELATION)
		survey_relation(rte, place);
	else if (rte->rtekind == RTE_SUBQUERY)
		survey_select(rte->subquery, place);
	else if (rte->rtekind == RTE_CTE)
		survey_with(rte, place);
	else
		(void) range_table_entry_walker(rte, survey_expression, &place, 0);
}

/* A join tree, or a tree of set operations. */
static void
survey_tree(Node *node, Place place)
{
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(node, RangeTblRef))
		survey_entry(((RangeTblRef *) node)->rtindex, place);
	else if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			survey_tree(lfirst(cell), place);
		(void) survey_expression(((FromExpr *) node)->quals, &place);
	}
	else if (IsA(node, JoinExpr))
	{
		const JoinExpr *join = (JoinExpr *) node;
		Place nullable = beneath(place, "an outer join's nullable side");

		survey_tree(join->larg,
					join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL ? nullable : place);
		survey_tree(join->rarg,
					join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL ? nullable : place);
		(void) survey_expression(join->quals, join->jointype == JOIN_INNER ? &place : &nullable);
	}
	else
	{
		const SetOperationStmt *operation = castNode(SetOperationStmt, node);

		place.survey->has_set_operation = true;
		if (operation->op != SETOP_UNION || !operation->all)
			place = beneath(place, NULL);
		survey_tree(operation->larg, place);
		if (list_length(place.queries) == 1 && place.branches)
			place.reading.branch = ++*place.branches;
		survey_tree(operation->rarg,
					operation->op == SETOP_EXCEPT ? beneath(place, "a negation") : place);
	}
}

static void
survey_select(Query *query, Place place)
{
	List *rest = list_make5(query->targetList, query->havingQual, query->limitCount,
							query->limitOffset, query->windowClause);

	for (int i = 0; i < list_length(query->rtable); i++)
		rest = lappend(rest, rte_group_expressions(list_nth_node(RangeTblEntry, query->rtable, i)));
	if (query->rowMarks)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("continuous query cannot lock rows"),
				errhint("Leave out the FOR UPDATE or FOR SHARE clause."));
	if (place.queries)
		place.branches = NULL;
	place.queries = lcons(query, list_copy(place.queries));
	if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual ||
		query->hasWindowFuncs)
		place = beneath(place, "an aggregate");
	if (query->distinctClause || query->limitCount || query->limitOffset)
		place = beneath(place, NULL);
	if (!query->setOperations)
		place.branches = NULL;
	survey_tree(query->setOperations ? query->setOperations : (Node *) query->jointree, place);
	(void) survey_expression((Node *) rest, &place);
}

Survey *
survey_query(Query *query)
{
	int branches = 0;
	Place top = {.survey = palloc0(sizeof(Survey)), .reading.linear = true, .branches = &branches};

	survey_select(query, top);
	return top.survey;
}

MasterUse
survey_master_use(const Survey *survey, List *masters)
{
	Bitmapset *branches = NULL;
	int count = 0;
	ListCell *cell;

	foreach(cell, survey->readings)
	{
		const Reading *reading = lfirst(cell);

		if (!list_member_oid(masters, reading->relation))
			continue;
		if (!reading->linear)
			return USE_WHOLE;
		branches = bms_add_member(branches, reading->branch);
		count++;
	}
	if (count == bms_num_members(branches))
		return USE_ALONE;
	return count <= MAX_JOINED_MASTERS && !survey->has_set_operation ? USE_JOINED : USE_WHOLE;
}
