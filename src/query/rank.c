/*
 * rank.c
 *	  Rewrites a search for the nearest so that a hub can merge what its nodes find.
 *
 * The k nearest rows of all are among each node's k nearest.  The nodes run an ordinary query, with
 * some more columns that tell the hub where a row ranks.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "query/plan/join_plan.h"
#include "query/rank.h"
#include "stream/stream.h"

/* A result has its shortest and lowest names first, and the query has none as low as these. */
#define FIRST_NAME '\x0e'

static char *
column_name(int place)
{
	return psprintf("%c", FIRST_NAME + place);
}

/* The level that has the LIMIT: the top, or one directly beneath it.  Else NULL. */
static Query *
limited_level(Query *query)
{
	ListCell *cell;

	if (query->limitCount)
		return query;
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && rte->subquery->limitCount)
			return rte->subquery;
	}
	return NULL;
}

/* The numbers of the columns that tell a relation's rows apart; NIL if there are none. */
static List *
key_columns(Oid relation)
{
	const Stream *stream = stream_of_view(relation);
	List *columns = NIL;
	Bitmapset *key;
	Oid constraint;

	if (stream && stream->latest_view == relation)
		return list_make1_int(
			get_attnum(relation, get_attname(stream->relation, stream->object.attnum, false)));
	key = get_primary_key_attnos(relation, false, &constraint);
	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
		columns = lappend_int(columns, member + FirstLowInvalidHeapAttributeNumber);
	return columns;
}

/* Collect the keys of the rows that a search is made for.  False if one has none. */
static bool
find_seeker(Query *query, List **keys)
{
	const Query *limited = limited_level(query);
	ListCell *cell;
	ListCell *column;

	foreach(cell, limited == query ? NIL : query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);
		List *columns = rte->rtekind == RTE_RELATION ? key_columns(rte->relid) : NIL;

		if (!columns && rte->rtekind != RTE_JOIN && rte->subquery != limited)
			return false;
		foreach(column, columns)
		{
			Var *key = makeVar(foreach_current_index(cell) + 1, (AttrNumber) lfirst_int(column),
							   InvalidOid, -1, InvalidOid, 0);

			get_atttypetypmodcoll(rte->relid, key->varattno, &key->vartype, &key->vartypmod,
								  &key->varcollid);
			*keys = lappend(*keys, key);
		}
	}
	return true;
}

/* The flags of a sort key; -1 unless its values sort as their JSON can be sorted. */
static int
tie_flags(const SortKey *key)
{
	static const Oid types[] = {BOOLOID,   INT2OID,	   INT4OID,		 INT8OID,		FLOAT4OID,
								FLOAT8OID, NUMERICOID, TEXTOID,		 VARCHAROID,	UUIDOID,
								DATEOID,   TIMEOID,	   TIMESTAMPOID, TIMESTAMPTZOID};
	Oid type = getBaseType(exprType((Node *) key->expr));
	Oid collation = exprCollation((Node *) key->expr);
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	bool fits = false;

	for (size_t i = 0; i < lengthof(types); i++)
		fits |= type == types[i];
	if (!fits || (key->clause->sortop != entry->lt_opr && key->clause->sortop != entry->gt_opr) ||
		(OidIsValid(collation) && collation != DEFAULT_COLLATION_OID &&
		 collation != C_COLLATION_OID))
		return -1;
	return (key->clause->sortop == entry->gt_opr ? TIE_DESCENDING : 0) +
		   (key->clause->nulls_first ? TIE_NULLS_FIRST : 0) +
		   (collation == DEFAULT_COLLATION_OID ? TIE_COLLATED : 0);
}

/* NULL if a key has no flags. */
char *
rank_ties(const ShapePlan *plan)
{
	List *order = plan->queries->nearest->order;
	char *ties = palloc0(list_length(order));

	for (int i = 1; i < list_length(order); i++)
	{
		int flags = tie_flags(list_nth(order, i));

		if (flags < 0 || i > MAX_TIES)
			return NULL;
		ties[i - 1] = (char) ('0' + flags);
	}
	return ties;
}

static bool
filters_afterwards(const ShapePlan *plan)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(plan->queries->joins, plan->queries->late))
		if (((Condition *) lfirst(cell))->inputs & INPUT_BIT(plan->queries->nearest->input))
			return true;
	return plan->queries->nearest->afterwards != NIL;
}

const char *
rank_obstacle(const ShapePlan *plan)
{
	Query *query = plan->shape->query;
	List *keys = NIL;
	ListCell *cell;

	if (!plan->shape->changes)
		return "It emits 'matches', and a node cannot tell whether its new row is among the nearest of all.";
	if (filters_afterwards(plan))
		return "It has a condition on the nearest rows outside the subquery that chooses them.";
	if (!limited_level(query))
		return "Its LIMIT is more than one subquery deep.";
	if (!find_seeker(query, &keys))
		return "It finds the nearest for rows that are neither a _latest view's nor have a primary key.";
	if (!rank_ties(plan))
		return "After the distance, the hub sorts only by numbers, booleans, UUIDs, times, and text in the default or C collation.";
	foreach(cell, query->targetList)
	{
		const char *name = lfirst_node(TargetEntry, cell)->resname;

		if (name && (unsigned char) name[0] < ' ')
			return "The name of one of its columns begins with a control character.";
	}
	return NULL;
}

/* After the other columns, which keep their numbers, but ahead of the junk. */
static void
add_column(Query *query, Node *value, int place)
{
	int at = 0;
	ListCell *cell;

	foreach(cell, query->targetList)
		at += !lfirst_node(TargetEntry, cell)->resjunk;
	query->targetList =
		list_insert_nth(query->targetList, at,
						makeTargetEntry(copyObjectImpl(value), 0, column_name(place), false));
	foreach(cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
}

static Node *
seeker_text(Query *query)
{
	RowExpr *row = makeNode(RowExpr);

	(void) find_seeker(query, &row->args);
	if (!row->args)
		return makeBoolConst(true, false);
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_EXPLICIT_CALL;
	row->location = -1;
	return coerce_to_target_type(NULL, (Node *) row, RECORDOID, TEXTOID, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

/* A subquery's new columns are passed up in the text: the joins above it do not know them. */
char *
rank_query(const ShapePlan *plan)
{
	Query *query = copyObjectImpl(plan->shape->query);
	Query *limited = limited_level(query);
	int place = RANK_DISTANCE;
	StringInfoData text;
	ListCell *cell;

	add_column(query, seeker_text(query), RANK_SEEKER);
	add_column(limited, limited->limitCount, RANK_LIMIT);
	foreach(cell, limited->sortClause)
		add_column(limited, get_sortgroupclause_expr(lfirst(cell), limited->targetList), place++);

	initStringInfo(&text);
	appendStringInfoString(&text, "SELECT");
	for (int i = RANK_LIMIT; limited != query && i < place; i++)
		appendStringInfo(&text, " \"%s\",", column_name(i));
	appendStringInfoString(&text,
						   strstr(pg_get_querydef(query, false), "SELECT") + strlen("SELECT"));
	return text.data;
}
