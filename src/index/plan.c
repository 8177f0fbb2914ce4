/*
 * plan.c
 *	  Bringing to the index the conditions that the planner cannot match with it.
 *
 * PostGIS derives index conditions for GiST, SP-GiST and BRIN only, and nobody does through a cast
 * or for "similarity(...) >= x".  So once the planner has made a table's paths, each such condition
 * is replaced by a stand-in whose support function is ours, and the index paths are made again.
 * Then the conditions are put back.  The RestrictInfos stay the same throughout, so joins, ORs and
 * security levels need no thought here, and the plan has only the original and what was derived.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/extension.h"
#include "index/planner.h"

/* The arguments of a stand-in.  The planner offers the first that matches an index's column. */
enum
{
	OPERAND,
	UNCAST_OPERAND,
	DERIVED_ARGUMENT,
	ORIGINAL
};

/* What the extension's script has made. */
typedef struct Objects
{
	uint64 generation;
	Oid stand_in;
	Oid region_type;
	Oid around_geometry;
	Oid around_geography;
	Oid likeness_type;
} Objects;

typedef struct Planning
{
	PlannerInfo *root;
	RelOptInfo *rel;
	List *indexes;	/* ours */
	List *replaced; /* RestrictInfos */
} Planning;

static set_rel_pathlist_hook_type previous_hook;

static const Objects *
objects(void)
{
	static Objects known;
	uint64 generation = extension_generation();

	if (known.generation != generation)
	{
		Oid schema = extension_schema("tornado");

		known.stand_in =
			schema_function(schema, "index_stand_in", 4, (Oid[]){ANYOID, ANYOID, ANYOID, BOOLOID});
		known.region_type = schema_type(schema, "region");
		known.around_geometry = schema_function(schema, "region_around", 3,
												(Oid[]){geo_geometry_type(), FLOAT8OID, TEXTOID});
		known.around_geography = schema_function(schema, "region_around", 3,
												 (Oid[]){geo_geography_type(), FLOAT8OID, TEXTOID});
		known.likeness_type = schema_type(schema, "likeness");
		known.generation = generation;
	}
	return &known;
}

static inline bool
has_value(const Expr *expr)
{
	return IsA(expr, Const) && !((const Const *) expr)->constisnull;
}

/* An expression for the region around one argument of a call, which the other must meet. */
Expr *
kd_region_expression(const GeoCall *call, int side)
{
	Expr *value = call->args[side];
	Expr *distance = call->distance;
	Const *frame;

	if (distance == NULL)
		distance = (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(0),
									  false, FLOAT8PASSBYVAL);
	if (has_value(value) && has_value(distance))
	{
		KdRegion *region = palloc(sizeof(KdRegion));

		*region = kd_region_around(((Const *) value)->constvalue, call->frame,
								   DatumGetFloat8(((Const *) distance)->constvalue));
		return (Expr *) makeConst(objects()->region_type, -1, InvalidOid, sizeof(KdRegion),
								  PointerGetDatum(region), false, false);
	}

	frame = makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
					  CStringGetTextDatum(kd_frame_name(call->frame)), false, false);
	return (Expr *) makeFuncExpr(getBaseType(exprType((Node *) value)) == geo_geography_type()
									 ? objects()->around_geography
									 : objects()->around_geometry,
								 objects()->region_type, list_make3(value, distance, frame),
								 InvalidOid, DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

/* An index of ours that has this expression as a column, or NULL. */
static IndexOptInfo *
find_column(const Planning *planning, Expr *operand, int *column)
{
	ListCell *cell;

	foreach(cell, planning->indexes)
	{
		IndexOptInfo *index = lfirst_node(IndexOptInfo, cell);

		for (*column = 0; *column < index->nkeycolumns; ++*column)
			if (match_index_to_operand((Node *) operand, *column, index))
				return index;
	}
	return NULL;
}

static bool
is_indexed(const Planning *planning, Expr *operand)
{
	int column;

	return find_column(planning, operand, &column) != NULL;
}

static Expr *
make_stand_in(Expr *operand, Expr *argument, Expr *original)
{
	return (Expr *) makeFuncExpr(objects()->stand_in, BOOLOID,
								 list_make4(operand, geo_strip_cast(operand), argument, original),
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
spatial_stand_in(const Planning *planning, Expr *condition)
{
	GeoCall call;

	if (!geo_recognise(condition, &call))
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		Expr *operand = call.args[side];

		/* && on the column itself is in the operator class. */
		if (is_indexed(planning, operand)
				? !(call.test == GEO_BOXES_OVERLAP && IsA(condition, OpExpr))
				: is_indexed(planning, geo_strip_cast(operand)))
			return make_stand_in(operand, kd_region_expression(&call, 1 - side), condition);
	}
	return NULL;
}

static Expr *
make_likeness(Expr *pattern, Expr *threshold)
{
	RowExpr *row = makeNode(RowExpr);

	/* The fields of a row must have exactly their types. */
	if (exprType((Node *) pattern) != TEXTOID)
		pattern = (Expr *) makeRelabelType(pattern, TEXTOID, -1, exprCollation((Node *) pattern),
										   COERCE_IMPLICIT_CAST);
	row->args = list_make2(pattern, threshold);
	row->row_typeid = objects()->likeness_type;
	row->row_format = COERCE_EXPLICIT_CAST;
	row->location = -1;
	return (Expr *) row;
}

static bool
returns_real(Node *node)
{
	return node != NULL && IsA(node, FuncExpr) && ((FuncExpr *) node)->funcresulttype == FLOAT4OID;
}

static Expr *
similarity_stand_in(const Planning *planning, Expr *condition)
{
	TextCall call;

	/* Recognising takes catalog scans, which most conditions can be spared. */
	if (!is_opclause(condition) ||
		!(returns_real(get_leftop(condition)) || returns_real(get_rightop(condition))) ||
		!text_recognise(condition, &call))
		return NULL;
	if (call.test == TEXT_RELATED && is_indexed(planning, call.document))
		return make_stand_in(call.document, call.pattern, condition);
	if (call.threshold == NULL)
		return NULL;
	if (is_indexed(planning, call.document))
		return make_stand_in(call.document, make_likeness(call.pattern, call.threshold), condition);
	if (call.symmetric && is_indexed(planning, call.pattern))
		return make_stand_in(call.pattern, make_likeness(call.document, call.threshold), condition);
	return NULL;
}

/* Replace the conditions in a RestrictInfo, in a list, or in the AND or OR of such. */
static void
replace_conditions(Planning *planning, Node *node)
{
	RestrictInfo *rinfo = (RestrictInfo *) node;
	Expr *stand_in;
	QualCost cost;
	ListCell *cell;

	check_stack_depth();
	if (node == NULL || IsA(node, List) || IsA(node, BoolExpr))
	{
		foreach(cell,
				is_andclause(node) || is_orclause(node) ? ((BoolExpr *) node)->args : (List *) node)
			replace_conditions(planning, lfirst(cell));
		return;
	}
	if (restriction_is_or_clause(rinfo))
	{
		replace_conditions(planning, (Node *) rinfo->orclause);
		return;
	}

	stand_in = spatial_stand_in(planning, rinfo->clause);
	if (stand_in == NULL)
		stand_in = similarity_stand_in(planning, rinfo->clause);
	if (stand_in == NULL)
		return;

	/* A RestrictInfo remembers the first cost that is computed for it. */
	cost_qual_eval_node(&cost, node, planning->root);
	rinfo->clause = stand_in;
	planning->replaced = lappend(planning->replaced, rinfo);
}

static void
restore_conditions(const Planning *planning)
{
	ListCell *cell;

	foreach(cell, planning->replaced)
	{
		RestrictInfo *rinfo = lfirst_node(RestrictInfo, cell);

		rinfo->clause = list_nth(castNode(FuncExpr, rinfo->clause)->args, ORIGINAL);
	}
}

/*
 * The index as it would be if it had a cast of its location for a column.  The operator family has
 * the operators of both types, and a scan goes by the operator.
 */
static IndexOptInfo *
index_through_cast(const Planning *planning, Expr *cast)
{
	IndexOptInfo *index;
	IndexOptInfo *copy;
	int column;
	int position = 0;

	if (geo_strip_cast(cast) == cast || is_indexed(planning, cast) ||
		(index = find_column(planning, geo_strip_cast(cast), &column)) == NULL)
		return NULL;

	copy = palloc(sizeof(IndexOptInfo));
	*copy = *index;
	copy->indexkeys = palloc(index->ncolumns * sizeof(int));
	copy->opcintype = palloc(index->ncolumns * sizeof(Oid));
	memcpy(copy->indexkeys, index->indexkeys, index->ncolumns * sizeof(int));
	memcpy(copy->opcintype, index->opcintype, index->ncolumns * sizeof(Oid));
	copy->indexkeys[column] = 0;
	copy->opcintype[column] = exprType((Node *) cast);

	for (int i = 0; i < column; i++)
		position += index->indexkeys[i] == 0;
	copy->indexprs = list_copy(index->indexprs);
	if (index->indexkeys[column] == 0)
		copy->indexprs = list_delete_nth_cell(copy->indexprs, position);
	copy->indexprs = list_insert_nth(copy->indexprs, position, cast);
	return copy;
}

/* The index to offer if the query is ordered by the distance from a cast column, or NULL. */
static IndexOptInfo *
index_for_order(const Planning *planning)
{
	List *pathkeys = planning->root->query_pathkeys;
	EquivalenceMember *member;
	IndexOptInfo *index = NULL;
	GeoCall call;

	if (pathkeys == NIL)
		return NULL;
	member =
		find_computable_ec_member(planning->root, linitial_node(PathKey, pathkeys)->pk_eclass,
								  planning->rel->reltarget->exprs, planning->rel->relids, false);
	if (member == NULL || !is_opclause(member->em_expr) ||
		!geo_recognise_distance(member->em_expr, &call))
		return NULL;
	for (int side = 0; side < 2 && index == NULL; side++)
		index = index_through_cast(planning, call.args[side]);
	return index;
}

/*
 * Drop the paths that use an index of ours without the new conditions.  One that is thought to
 * return a row or two would hold its own against a better one, and be far worse if that is wrong.
 */
static void
drop_superseded_paths(const Planning *planning)
{
	ListCell *cell;

	foreach(cell, planning->rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (IsA(path, BitmapHeapPath))
			path = ((BitmapHeapPath *) path)->bitmapqual;
		if (IsA(path, IndexPath) &&
			list_member_ptr(planning->indexes, ((IndexPath *) path)->indexinfo))
			planning->rel->pathlist = foreach_delete_current(planning->rel->pathlist, cell);
	}
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel)
{
	Planning planning = {root, rel, NIL, NIL};
	List *indexes = rel->indexlist;
	IndexOptInfo *ordered;
	ListCell *cell;

	foreach(cell, indexes)
		if (kd_plans_with(lfirst(cell)))
			planning.indexes = lappend(planning.indexes, lfirst(cell));
	if (planning.indexes == NIL)
		return;

	replace_conditions(&planning, (Node *) rel->baserestrictinfo);
	replace_conditions(&planning, (Node *) rel->joininfo);
	ordered = index_for_order(&planning);
	if (planning.replaced != NIL || ordered != NULL)
	{
		drop_superseded_paths(&planning);
		if (ordered != NULL)
			rel->indexlist = lappend(list_copy(indexes), ordered);
		create_index_paths(root, rel);
		rel->indexlist = indexes;
	}
	foreach(cell, planning.indexes)
		kd_add_time_path(root, lfirst(cell));
	restore_conditions(&planning);
}

static void
after_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	if (rel->indexlist != NIL && !entry->inh && entry->tablesample == NULL && !IS_DUMMY_REL(rel))
		add_paths(root, rel);
	if (previous_hook != NULL)
		previous_hook(root, rel, relid, entry);
}

void
kd_plan_init(void)
{
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = after_paths;
}

PG_FUNCTION_INFO_V1(tornado_stand_in_support);
Datum
tornado_stand_in_support(PG_FUNCTION_ARGS)
{
	Node *node = (Node *) PG_GETARG_POINTER(0);

	if (IsA(node, SupportRequestSelectivity))
	{
		SupportRequestSelectivity *request = (SupportRequestSelectivity *) node;

		request->selectivity =
			clause_selectivity(request->root, list_nth(request->args, ORIGINAL), request->varRelid,
							   request->jointype, request->sjinfo);
		PG_RETURN_POINTER(request);
	}
	if (IsA(node, SupportRequestIndexCondition))
	{
		SupportRequestIndexCondition *request = (SupportRequestIndexCondition *) node;
		List *args = castNode(FuncExpr, request->node)->args;
		Expr *argument = list_nth(args, DERIVED_ARGUMENT);
		bool spatial = exprType((Node *) argument) == objects()->region_type;
		KdStrategy textual =
			exprType((Node *) argument) == objects()->likeness_type ? KD_RESEMBLES : KD_ABOUT;

		if (request->indexarg <= UNCAST_OPERAND)
			PG_RETURN_POINTER(kd_index_condition(request, spatial ? KD_MEETS : textual,
												 list_nth(args, request->indexarg), argument,
												 spatial ? InvalidOid : DEFAULT_COLLATION_OID));
	}
	PG_RETURN_POINTER(NULL);
}

/* No plan has this, but it must exist. */
PG_FUNCTION_INFO_V1(tornado_stand_in);
Datum
tornado_stand_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_DATUM(PG_GETARG_DATUM(ORIGINAL));
}
