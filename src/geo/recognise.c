/*
 * recognise.c
 *	  The ways in which spatial conditions and distances are spelled.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/extension.h"
#include "geo/geo.h"
#include "geo/postgis.h"

#define SWAPPED 0x01   /* the second argument is args[0] */
#define DISTANCE 0x02  /* it returns the distance, and is no condition */
#define OURS 0x04	   /* it is Tornado's, not PostGIS's */
#define SPHERICAL 0x08 /* it never measures on the spheroid */

typedef struct Spelling
{
	const char *name;
	const char *signature; /* as for postgis_lookup() */
	GeoTest test;
	GeoFrame frame;
	int flags;
} Spelling;

/* An operator is known by its function. */
static const Spelling spellings[] = {
	{"st_intersects", "mm", GEO_INTERSECTS, GEO_PLANAR, 0},
	{"st_intersects", "gg", GEO_INTERSECTS, GEO_SPHERE, 0},
	{"st_intersects", "tt", GEO_INTERSECTS, GEO_PLANAR, 0},
	{"st_covers", "mm", GEO_COVERS, GEO_PLANAR, 0},
	{"st_covers", "gg", GEO_COVERS, GEO_SPHERE, 0},
	{"st_covers", "tt", GEO_COVERS, GEO_PLANAR, 0},
	{"st_coveredby", "mm", GEO_COVERS, GEO_PLANAR, SWAPPED},
	{"st_coveredby", "gg", GEO_COVERS, GEO_SPHERE, SWAPPED},
	{"st_coveredby", "tt", GEO_COVERS, GEO_PLANAR, SWAPPED},
	{"st_contains", "mm", GEO_CONTAINS, GEO_PLANAR, 0},
	{"st_within", "mm", GEO_CONTAINS, GEO_PLANAR, SWAPPED},
	{"st_dwithin", "mmd", GEO_DWITHIN, GEO_PLANAR, 0},
	{"st_dwithin", "ggdb", GEO_DWITHIN, GEO_SPHERE, 0},
	{"st_dwithin", "ttd", GEO_DWITHIN, GEO_PLANAR, 0},
	{"geometry_overlaps", "mm", GEO_BOXES_OVERLAP, GEO_PLANAR, 0},
	{"geography_overlaps", "gg", GEO_BOXES_OVERLAP, GEO_SPHERE_BOX, 0},

	{"inside", "mm", GEO_COVERS, GEO_PLANAR, OURS | SWAPPED},
	{"inside", "gm", GEO_COVERS, GEO_PLANAR, OURS | SWAPPED},
	{"inside", "gg", GEO_COVERS, GEO_SPHERE, OURS | SWAPPED},
	{"inside", "tm", GEO_COVERS, GEO_PLANAR, OURS | SWAPPED},
	{"within_distance", "mmd", GEO_DWITHIN, GEO_BY_SRID, OURS},
	{"within_distance", "ggd", GEO_DWITHIN, GEO_SPHERE, OURS},
	{"within_distance", "ttd", GEO_DWITHIN, GEO_BY_SRID, OURS},

	{"st_touches", "mm", GEO_NEAR, GEO_PLANAR, 0},
	{"st_crosses", "mm", GEO_NEAR, GEO_PLANAR, 0},
	{"st_overlaps", "mm", GEO_NEAR, GEO_PLANAR, 0},
	{"st_containsproperly", "mm", GEO_NEAR, GEO_PLANAR, 0},
	{"st_3dintersects", "mm", GEO_NEAR, GEO_PLANAR, 0},

	/* The last three hold for two empty values; in PostGIS 3.6 the first two do for any. */
	{"geometry_contains", "mm", GEO_NEAR, GEO_PLANAR_OR_EMPTY, 0},
	{"geometry_within", "mm", GEO_NEAR, GEO_PLANAR_OR_EMPTY, 0},
	{"st_equals", "mm", GEO_NEAR, GEO_PLANAR_OR_EMPTY, 0},
	{"st_orderingequals", "mm", GEO_NEAR, GEO_PLANAR_OR_EMPTY, 0},
	{"geometry_same", "mm", GEO_NEAR, GEO_PLANAR_OR_EMPTY, 0},

	{"st_distance", "mm", GEO_DWITHIN, GEO_PLANAR, DISTANCE},
	{"st_distance", "ggb", GEO_DWITHIN, GEO_SPHERE, DISTANCE},
	{"st_distance", "tt", GEO_DWITHIN, GEO_PLANAR, DISTANCE},
	{"geometry_distance_centroid", "mm", GEO_DWITHIN, GEO_PLANAR, DISTANCE},
	{"geography_distance_knn", "gg", GEO_DWITHIN, GEO_SPHERE, DISTANCE | SPHERICAL},
};

/* The spelling that a function is, or NULL. */
static const Spelling *
find_spelling(Oid function)
{
	static Oid functions[lengthof(spellings)];
	static uint64 known_generation;
	uint64 generation = extension_generation();

	if (known_generation != generation)
	{
		Oid theirs = extension_schema("postgis");
		Oid ours = extension_schema("tornado");

		for (int i = 0; i < lengthof(spellings); i++)
			functions[i] = postgis_lookup((spellings[i].flags & OURS) ? ours : theirs,
										  spellings[i].name, spellings[i].signature);
		known_generation = generation;
	}

	for (int i = 0; OidIsValid(function) && i < lengthof(spellings); i++)
		if (functions[i] == function)
			return &spellings[i];
	return NULL;
}

/* The function that an expression calls, and its arguments; InvalidOid if it is no call. */
static Oid
called_function(Expr *expr, List **args)
{
	if (IsA(expr, FuncExpr))
	{
		*args = ((FuncExpr *) expr)->args;
		return ((FuncExpr *) expr)->funcid;
	}
	if (IsA(expr, OpExpr))
	{
		OpExpr *op = (OpExpr *) expr;

		*args = op->args;
		return OidIsValid(op->opfuncid) ? op->opfuncid : get_opcode(op->opno);
	}
	*args = NIL;
	return InvalidOid;
}

/* Put named arguments in their places and add the defaults, which the parser leaves undone. */
static List *
positional_arguments(Oid function, List *args, Oid result_type)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	args = expand_function_arguments(args, false, result_type, tuple);
	ReleaseSysCache(tuple);
	return args;
}

static Expr *
make_cast(Oid function, Oid type, Expr *operand)
{
	return (Expr *) makeFuncExpr(function, type, list_make1(operand), InvalidOid, InvalidOid,
								 COERCE_IMPLICIT_CAST);
}

/* An argument, with the cast that the function applies to it where that makes a difference. */
static Expr *
spatial_argument(Expr *arg, char type, GeoFrame frame)
{
	if (type == 't')
		return make_cast(postgis_function("geometry", "t"), geo_geometry_type(), arg);

	/* A cast to geography may move a value, so in the plane geo_strip_cast() must not reach it. */
	if (type == 'g' && frame == GEO_PLANAR && geo_strip_cast(arg) != arg)
		return make_cast(postgis_to_geometry(), geo_geometry_type(), arg);
	return arg;
}

static GeoSurface
surface_of(const Spelling *spelling, List *args)
{
	Const *use_spheroid = llast(args);

	if (strchr(spelling->signature, 'b') == NULL)
		return (spelling->flags & SPHERICAL) ? GEO_ON_SPHERE : GEO_ON_SPHEROID;
	if (!IsA(use_spheroid, Const) || use_spheroid->constisnull)
		return GEO_EITHER_SURFACE;
	return DatumGetBool(use_spheroid->constvalue) ? GEO_ON_SPHEROID : GEO_ON_SPHERE;
}

/* Recognise a call of one of the spellings: a distance, or else a condition. */
static bool
recognise_call(Expr *expr, bool is_distance, GeoCall *call)
{
	List *args;
	Oid function = called_function(expr, &args);
	const Spelling *spelling = find_spelling(function);

	if (spelling == NULL || ((spelling->flags & DISTANCE) != 0) != is_distance)
		return false;

	args = positional_arguments(function, args, exprType((Node *) expr));
	call->test = spelling->test;
	call->frame = spelling->frame;
	call->surface = surface_of(spelling, args);
	call->distance = spelling->signature[2] == 'd' ? lthird(args) : NULL;
	for (int i = 0; i < 2; i++)
		call->args[(spelling->flags & SWAPPED) ? 1 - i : i] =
			spatial_argument(list_nth(args, i), spelling->signature[i], spelling->frame);
	return true;
}

/* Recognise that a distance is below a limit, of type float8 or float4. */
static bool
recognise_limit(Expr *distance, Expr *limit, GeoCall *call)
{
	if (!geo_recognise_distance(distance, call))
		return false;
	call->distance = limit;
	if (exprType((Node *) limit) == FLOAT4OID)
		call->distance = make_cast(F_FLOAT8_FLOAT4, FLOAT8OID, limit);
	return true;
}

bool
geo_recognise(Expr *condition, GeoCall *call)
{
	List *args;

	switch (called_function(condition, &args))
	{
		case F_FLOAT8LT:
		case F_FLOAT8LE:
		case F_FLOAT84LT:
		case F_FLOAT84LE:
			return recognise_limit(linitial(args), lsecond(args), call);
		case F_FLOAT8GT:
		case F_FLOAT8GE:
		case F_FLOAT48GT:
		case F_FLOAT48GE:
			return recognise_limit(lsecond(args), linitial(args), call);
		default:
			return recognise_call(condition, false, call);
	}
}

bool
geo_recognise_distance(Expr *expr, GeoCall *call)
{
	return recognise_call(expr, true, call);
}

Expr *
geo_strip_cast(Expr *expr)
{
	FuncExpr *cast = (FuncExpr *) expr;

	if (IsA(expr, FuncExpr) &&
		(cast->funcid == postgis_to_geography() || cast->funcid == postgis_to_geometry()))
		return linitial(cast->args);
	return expr;
}
