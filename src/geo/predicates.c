/*
 * predicates.c
 *	  The SQL functions inside() and within_distance().
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "geo/geo.h"
#include "geo/postgis.h"
#include "geo/serial.h"

/* What a call site keeps about one spatial argument.  Only a constant's is kept between calls. */
typedef struct Argument
{
	bool is_constant;
	Datum converted; /* 0 until it is needed */
} Argument;

/* A call site.  PostGIS hangs its own caches on the FmgrInfos, so they last as long as it does. */
typedef struct Site
{
	GeoCall call;
	MemoryContext memory;
	Argument args[2]; /* in the order of call.args */
	GeoPrepared *prepared[2];
	FmgrInfo planar;
	FmgrInfo spherical;
	FmgrInfo cast;
} Site;

PG_FUNCTION_INFO_V1(tornado_inside_geometry);
PG_FUNCTION_INFO_V1(tornado_inside_geography);
PG_FUNCTION_INFO_V1(tornado_geography_inside_geometry);
PG_FUNCTION_INFO_V1(tornado_within_distance_geometry);
PG_FUNCTION_INFO_V1(tornado_within_distance_geography);

/* A parameter does not count: PL/pgSQL keeps a call site while its variables change. */
static bool
is_constant_argument(const FmgrInfo *function, int position)
{
	FuncExpr *expr = (FuncExpr *) function->fn_expr;

	return expr != NULL && IsA(expr, FuncExpr) && IsA(list_nth(expr->args, position), Const);
}

/* Make the call site, at its first call. */
static Site *
make_site(FmgrInfo *function, GeoTest test, GeoFrame frame, const Datum *values)
{
	MemoryContext outer = MemoryContextSwitchTo(function->fn_mcxt);
	Site *site = palloc0(sizeof(Site));

	site->call = (GeoCall){.test = test, .frame = frame, .surface = GEO_ON_SPHEROID};
	site->memory = function->fn_mcxt;
	for (int i = 0; i < 2; i++)
	{
		site->args[i].is_constant = is_constant_argument(function, test == GEO_COVERS ? 1 - i : i);

		/* On the globe even a triangle is worth the memory here, where there is only one. */
		if (site->args[i].is_constant &&
			(frame == GEO_SPHERE || geo_worth_preparing(&site->call, values[i])))
			site->prepared[i] = geo_prepare(&site->call, values[i]);
	}
	MemoryContextSwitchTo(outer);
	function->fn_extra = site;
	return site;
}

static inline Site *
get_site(FmgrInfo *function, GeoTest test, GeoFrame frame, const Datum *values)
{
	if (likely(function->fn_extra != NULL))
		return function->fn_extra;
	return make_site(function, test, frame, values);
}

/* One of the site's functions, which is looked up when it is first needed. */
static FmgrInfo *
site_function(Site *site, FmgrInfo *function, const char *name, const char *signature)
{
	if (!OidIsValid(function->fn_oid))
		fmgr_info_cxt(postgis_function(name, signature), function, site->memory);
	return function;
}

/* geo_decide(), but not on toasted values, which PostGIS expands only once for many calls. */
static GeoVerdict
decide(const Site *site, const Datum *values, double distance)
{
	for (int i = 0; i < 2; i++)
		if (VARATT_IS_EXTERNAL(DatumGetPointer(values[i])) ||
			VARATT_IS_COMPRESSED(DatumGetPointer(values[i])))
			return GEO_UNSURE;
	return geo_decide(&site->call, values, site->prepared, distance);
}

/* Cast argument i, by the function of that name and signature. */
static Datum
convert(Site *site, int i, Datum value, const char *name, const char *signature)
{
	FmgrInfo *cast = site_function(site, &site->cast, name, signature);
	Argument *arg = &site->args[i];

	if (!arg->is_constant)
		return FunctionCall1(cast, value);
	if (arg->converted == (Datum) 0)
	{
		MemoryContext outer = MemoryContextSwitchTo(site->memory);

		arg->converted = FunctionCall1(cast, value);
		MemoryContextSwitchTo(outer);
	}
	return arg->converted;
}

/* inside(location, area), in the frame of the area's type. */
static Datum
inside(FunctionCallInfo fcinfo, GeoFrame frame, bool cast_location)
{
	Datum values[2] = {PG_GETARG_DATUM(1), PG_GETARG_DATUM(0)};
	Site *site = get_site(fcinfo->flinfo, GEO_COVERS, frame, values);
	GeoVerdict verdict = decide(site, values, 0);
	FmgrInfo *covers;

	if (verdict != GEO_UNSURE)
		PG_RETURN_BOOL(verdict == GEO_YES);

	if (cast_location)
		values[1] = convert(site, 1, values[1], "geometry", "g");
	if (frame == GEO_PLANAR)
		covers = site_function(site, &site->planar, "st_covers", "mm");
	else
		covers = site_function(site, &site->spherical, "st_covers", "gg");
	return FunctionCall2(covers, values[0], values[1]);
}

Datum
tornado_inside_geometry(PG_FUNCTION_ARGS)
{
	return inside(fcinfo, GEO_PLANAR, false);
}

Datum
tornado_inside_geography(PG_FUNCTION_ARGS)
{
	return inside(fcinfo, GEO_SPHERE, false);
}

Datum
tornado_geography_inside_geometry(PG_FUNCTION_ARGS)
{
	return inside(fcinfo, GEO_PLANAR, true);
}

/* within_distance(a, b, distance), on geography or, with GEO_BY_SRID, on geometry. */
static Datum
within_distance(FunctionCallInfo fcinfo, GeoFrame frame)
{
	Datum values[2] = {PG_GETARG_DATUM(0), PG_GETARG_DATUM(1)};
	Datum distance = PG_GETARG_DATUM(2);
	Site *site = get_site(fcinfo->flinfo, GEO_DWITHIN, frame, values);
	GeoVerdict verdict = decide(site, values, DatumGetFloat8(distance));

	if (verdict != GEO_UNSURE)
		PG_RETURN_BOOL(verdict == GEO_YES);

	if (frame == GEO_BY_SRID)
	{
		/* Mixed SRIDs are refused here too; the cast would have taken SRID 0 for 4326. */
		if (geo_srid(values[0]) != SRID_WGS84 || geo_srid(values[1]) != SRID_WGS84)
			return FunctionCall3(site_function(site, &site->planar, "st_dwithin", "mmd"), values[0],
								 values[1], distance);
		for (int i = 0; i < 2; i++)
			values[i] = convert(site, i, values[i], "geography", "m");
	}
	return FunctionCall4(site_function(site, &site->spherical, "st_dwithin", "ggdb"), values[0],
						 values[1], distance, BoolGetDatum(true));
}

Datum
tornado_within_distance_geometry(PG_FUNCTION_ARGS)
{
	return within_distance(fcinfo, GEO_BY_SRID);
}

Datum
tornado_within_distance_geography(PG_FUNCTION_ARGS)
{
	return within_distance(fcinfo, GEO_SPHERE);
}
