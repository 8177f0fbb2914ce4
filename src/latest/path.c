/*
 * path.c
 *	  Has the planner read <stream>_latest from its store.
 *
 * The view is planned as the subquery that it is.  Its plan then becomes the child of a custom
 * scan, which is also told what the outer query asks of the location.  The outer query still checks
 * those conditions itself.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/settings.h"
#include "base/version.h"
#include "geo/geo.h"
#include "latest/scan.h"
#include "latest/store.h"
#include "stream/journal.h"
#include "stream/views.h"

/* A view in a query, and what has been found out about it. */
typedef struct Use
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Query *view; /* as it was before planning */
	Index table; /* in its range table */
	const Stream *stream;
	Path *plain;
	PathTarget *target;
	List *columns;
	List *quals;
	List *object;
	List *compare;
	List *places;
	List *frames;
	List *place_clauses; /* the RestrictInfos that those come from */
} Use;

/* The items of a path's custom_private. */
enum
{
	PATH_PRIVATE,
	PATH_EXPRS,
	PATH_QUALS,
	PATH_SCAN_TLIST
};

static set_rel_pathlist_hook_type next_hook;

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = list_nth(path->custom_private, PATH_QUALS);
	scan->custom_plans = children;
	scan->custom_exprs = list_nth(path->custom_private, PATH_EXPRS);
	scan->custom_private = list_nth(path->custom_private, PATH_PRIVATE);
	scan->custom_scan_tlist = list_nth(path->custom_private, PATH_SCAN_TLIST);
	scan->methods = &latest_scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {"TornadoLatest", make_plan};

/* The stream, if this is its view of last rows and no policy hides any. */
static const Stream *
stream_of(const RangeTblEntry *rte)
{
	const Query *view = rte->subquery;
	const RangeTblEntry *table;
	const Stream *stream;

	if (!view->hasDistinctOn || !OidIsValid(rte_expanded_view(rte)) || IsInParallelMode() ||
		!tornado_enable_latest_store || version_state() != VERSION_CURRENT)
		return NULL;
	table = llast(view->rtable);
	if (table->rtekind != RTE_RELATION || table->securityQuals)
		return NULL;
	stream = stream_find(table->relid);
	return stream && !stream->sharded && stream->latest_view == rte_expanded_view(rte) &&
				   views_table_of(view, stream)
			   ? stream
			   : NULL;
}

/* The outputs are columns.  What the view has only to sort by is not needed above it. */
static bool
find_target(Use *use)
{
	ListCell *cell;

	use->target = copy_pathtarget(use->plain->pathtarget);
	if (list_length(use->target->exprs) != list_length(use->view->targetList))
		return false;
	foreach(cell, use->target->exprs)
	{
		Node *expr = lfirst(cell);
		bool is_column = IsA(expr, Var) && ((Var *) expr)->varattno > 0;

		use->columns = lappend_int(use->columns, is_column ? ((Var *) expr)->varattno : 0);
		if (is_column || IsA(expr, Const))
			continue;
		if (!list_nth_node(TargetEntry, use->view->targetList, foreach_current_index(cell))
				 ->resjunk)
			return false;
		lfirst(cell) = makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
	}
	return true;
}

static bool
is_steady(Node *expr)
{
	return !contain_var_clause(expr) && !contain_volatile_functions(expr) &&
		   !contain_subplans(expr);
}

static Node *
without_relabel(Node *expr)
{
	return IsA(expr, RelabelType) ? (Node *) ((RelabelType *) expr)->arg : expr;
}

/* Note it if the condition, which is on the object alone, is an equality with a value. */
static void
find_object(Use *use, OpExpr *qual)
{
	Oid family = lookup_type_cache(use->stream->object.type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	const Var *column;
	Oid types[2];
	Oid compare;
	int side;

	if (use->object || !IsA(qual, OpExpr) || list_length(qual->args) != 2 ||
		get_op_opfamily_strategy(qual->opno, family) != BTEqualStrategyNumber)
		return;
	side = is_steady(linitial(qual->args));
	column = (Var *) without_relabel(list_nth(qual->args, side));
	if (!IsA(column, Var) || column->varcollid != qual->inputcollid ||
		!is_steady(list_nth(qual->args, !side)))
		return;
	op_input_types(qual->opno, &types[0], &types[1]);
	compare = get_opfamily_proc(family, types[side], types[!side], BTORDER_PROC);
	if (!OidIsValid(compare) || IsPolymorphicType(types[side]))
		return;
	use->object = list_make1(list_nth(qual->args, !side));
	use->compare = list_make1_oid(compare);
}

/* Only conditions on the object get pushed into the view.  Any other there is of "valid". */
static void
find_quals(Use *use)
{
	ListCell *cell;

	foreach(cell, (List *) use->rel->subroot->parse->jointree->quals)
	{
		Bitmapset *columns = NULL;

		pull_varattnos(lfirst(cell), use->table, &columns);
		if (!bms_is_empty(bms_del_member(columns, use->stream->object.attnum -
													  FirstLowInvalidHeapAttributeNumber)))
			continue;
		use->quals = lappend(use->quals, copyObjectImpl(lfirst(cell)));
		find_object(use, lfirst(cell));
	}
}

/* The table's column for a Var of the outer query that is the view's location; else NULL. */
static Var *
as_location(const Use *use, Expr *expr)
{
	const Var *var = (Var *) without_relabel((Node *) geo_strip_cast(expr));

	return IsA(var, Var) && var->varno == (int) use->rel->relid && var->varattno > 0 &&
				   use->stream->location.attnum &&
				   list_nth_int(use->columns, var->varattno - 1) == use->stream->location.attnum
			   ? list_nth(use->target->exprs, var->varattno - 1)
			   : NULL;
}

/* The value that a call compares the location with, or NULL. */
static Expr *
other_argument(const Use *use, const GeoCall *call)
{
	for (int i = 0; i < 2; i++)
		if (as_location(use, call->args[i]) && is_steady((Node *) call->args[!i]))
			return call->args[!i];
	return NULL;
}

static void
find_places(Use *use)
{
	ListCell *cell;

	foreach(cell, use->rel->baserestrictinfo)
	{
		GeoCall call;

		if (!geo_recognise(((RestrictInfo *) lfirst(cell))->clause, &call) ||
			!other_argument(use, &call) || (call.distance && !is_steady((Node *) call.distance)))
			continue;
		use->places = lappend(use->places, other_argument(use, &call));
		use->places =
			lappend(use->places,
					call.distance ? call.distance
								  : (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
													   Float8GetDatum(0), false, FLOAT8PASSBYVAL));
		use->frames = lappend_int(use->frames, call.frame);
		use->place_clauses = lappend(use->place_clauses, lfirst(cell));
	}
}

static Node *
read_from_table(Node *node, void *use)
{
	if (node && IsA(node, Var))
		return copyObjectImpl(as_location(use, (Expr *) node));
	return expression_tree_mutator(node, read_from_table, use);
}

/* The expressions for LATEST_NEAREST if the key is a distance from the location; else NIL. */
static List *
find_nearest(Use *use, const PathKey *key, GeoFrame *frame)
{
	ListCell *cell;

	if (!pathkey_ascends(key) || key->pk_nulls_first || key->pk_eclass->ec_has_volatile ||
		key->pk_opfamily != lookup_type_cache(FLOAT8OID, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
		return NIL;
	foreach(cell, key->pk_eclass->ec_members)
	{
		Expr *distance = ((EquivalenceMember *) lfirst(cell))->em_expr;
		GeoCall call;

		if (!geo_recognise_distance(distance, &call) || !other_argument(use, &call) ||
			list_length(pull_var_clause((Node *) distance, PVC_INCLUDE_PLACEHOLDERS)) != 1)
			continue;
		*frame = call.frame;
		return list_make2(other_argument(use, &call), read_from_table((Node *) distance, use));
	}
	return NIL;
}

static List *
all_columns(const Use *use)
{
	Relation table = table_open(use->stream->relation, NoLock);
	List *tlist = NIL;

	for (AttrNumber i = 1; i <= RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i - 1);
		Expr *expr = column->attisdropped
						 ? (Expr *) makeNullConst(INT4OID, -1, InvalidOid)
						 : (Expr *) makeVar((int) use->table, i, column->atttypid,
											column->atttypmod, column->attcollation, 0);

		tlist = lappend(tlist, makeTargetEntry(expr, i, NULL, false));
	}
	table_close(table, NoLock);
	return tlist;
}

static void
add_store_path(const Use *use, List *pathkeys, List *nearest, List *frames)
{
	const Stream *stream = use->stream;
	CustomPath *path = makeNode(CustomPath);
	List *private =
		list_make5(list_make3_oid(stream->relation, stream->latest_view, stream->valid_view),
				   makeInteger(stream->location.attnum), use->columns, use->compare, frames);

	path->path.pathtype = T_CustomScan;
	path->path.parent = use->plain->parent;
	path->path.pathtarget = use->target;
	path->path.rows =
		clamp_row_est(use->plain->rows *
					  clauselist_selectivity(use->root, use->place_clauses, 0, JOIN_INNER, NULL));
	path->path.startup_cost = random_page_cost;
	path->path.total_cost = random_page_cost + path->path.rows * cpu_tuple_cost * (nearest ? 3 : 1);
	path->custom_paths = list_make1(use->plain);
	path->custom_private =
		list_make4(private, copyObjectImpl(list_make3(use->object, use->places, nearest)),
				   use->quals, all_columns(use));
	path->methods = &path_methods;
	add_path(use->rel, subquery_scan_path(use->root, use->rel, &path->path, pathkeys));
}

static void
replace_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *rte)
{
	Use use = {root, rel, rte->subquery};
	List *nearest;
	GeoFrame frame;

	if (next_hook)
		next_hook(root, rel, index, rte);
	if (rte->rtekind != RTE_SUBQUERY || !rel->subroot || IS_DUMMY_REL(rel))
		return;
	use.stream = stream_of(rte);
	if (!use.stream)
		return;
	use.table = linitial_node(RangeTblRef, use.view->jointree->fromlist)->rtindex;
	use.plain = fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL)->cheapest_total_path;
	if (!find_target(&use))
		return;
	find_quals(&use);
	find_places(&use);

	rel->pathlist = rel->partial_pathlist = NIL;
	add_store_path(&use, NIL, NIL, use.frames);
	nearest = root->query_pathkeys && !use.object
				  ? find_nearest(&use, linitial(root->query_pathkeys), &frame)
				  : NIL;
	if (nearest)
		add_store_path(&use, list_make1(linitial(root->query_pathkeys)), nearest,
					   lappend_int(list_copy(use.frames), frame));
}

void
latest_install(void)
{
	journal_unread_hook = latest_store_void_all;
	RegisterCustomScanMethods(&latest_scan_methods);
	next_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = replace_paths;
}
