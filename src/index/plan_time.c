/*
 * plan_time.c
 *	  Paths that return a table's rows in order of time.
 *
 * The planner knows of ordered indexes only where all columns sort as in a B-tree.  So this makes
 * the path itself, and tells the scan of the order by one more index condition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "index/planner.h"

/* The condition that asks an index for the order of this key; NULL if it cannot give that. */
static IndexClause *
order_clause(PlannerInfo *root, const IndexOptInfo *index, const PathKey *key)
{
	for (int column = 0; column < index->nkeycolumns; column++)
	{
		Oid type = index->opcintype[column];
		Expr *time = list_nth_node(TargetEntry, index->indextlist, column)->expr;
		IndexClause *clause;
		Expr *condition;
		Oid operator;

		if ((type != TIMESTAMPTZOID && type != TIMESTAMPOID) ||
			find_ec_member_matching_expr(key->pk_eclass, time, index->rel->relids) == NULL ||
			key->pk_opfamily != lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			continue;
		operator= get_opfamily_member(index->opfamily[column], type, BOOLOID, KD_IN_ORDER);
		if (!OidIsValid(operator))
			continue;

		condition = make_opclause(operator, BOOLOID, false, time,
								  (Expr *) makeBoolConst(!pathkey_ascends(key), false), InvalidOid,
								  InvalidOid);
		clause = makeNode(IndexClause);
		clause->rinfo = make_simple_restrictinfo(root, condition);
		clause->rinfo->norm_selec = clause->rinfo->outer_selec = 1;
		clause->indexquals = list_make1(clause->rinfo);
		clause->indexcol = (AttrNumber) column;
		return clause;
	}
	return NULL;
}

/* The table's own conditions that an index takes.  The planner tells them only by making paths. */
static List *
matching_clauses(PlannerInfo *root, IndexOptInfo *index)
{
	RelOptInfo *rel = index->rel;
	RelOptInfo before = *rel;
	List *clauses = NIL;
	ListCell *cell;

	rel->pathlist = rel->partial_pathlist = NIL;
	rel->indexlist = list_make1(index);
	create_index_paths(root, rel);
	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (IsA(path, BitmapHeapPath))
			path = ((BitmapHeapPath *) path)->bitmapqual;
		if (IsA(path, IndexPath) && path->param_info == NULL)
			clauses = list_copy(((IndexPath *) path)->indexclauses);
	}
	rel->pathlist = before.pathlist;
	rel->partial_pathlist = before.partial_pathlist;
	rel->indexlist = before.indexlist;

	/*
	 * Only a bitmap scan can go through an array.  A "?>" in the query must not change the order.
	 */
	foreach(cell, clauses)
	{
		const IndexClause *clause = lfirst(cell);
		const Expr *qual = linitial_node(RestrictInfo, clause->indexquals)->clause;

		if (!IsA(qual, OpExpr) ||
			get_op_opfamily_strategy(((const OpExpr *) qual)->opno,
									 index->opfamily[clause->indexcol]) == KD_IN_ORDER)
			clauses = foreach_delete_current(clauses, cell);
	}
	return clauses;
}

/* Add a path if the query is ordered by the index's time, and may stop early. */
void
kd_add_time_path(PlannerInfo *root, IndexOptInfo *index)
{
	RelOptInfo *rel = index->rel;
	PathKey *key;
	IndexClause *order;
	List *clauses;
	int position = 0;

	if (root->query_pathkeys == NIL || !rel->consider_startup ||
		!bms_is_empty(rel->lateral_relids) || (index->indpred != NIL && !index->predOK))
		return;
	key = linitial_node(PathKey, root->query_pathkeys);
	if (key->pk_nulls_first == pathkey_ascends(key) ||
		(order = order_clause(root, index, key)) == NULL)
		return;

	clauses = matching_clauses(root, index);
	while (position < list_length(clauses) &&
		   list_nth_node(IndexClause, clauses, position)->indexcol <= order->indexcol)
		position++;
	add_path(rel, (Path *) create_index_path(root, index, list_insert_nth(clauses, position, order),
											 NIL, NIL, list_make1(key), ForwardScanDirection, false,
											 NULL, 1, false));
}
