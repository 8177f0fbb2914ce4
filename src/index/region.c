/*
 * region.c
 *	  The type tornado.region, and distances from boxes.
 *
 * The planner turns each spatial condition into "location ?& region", which holds wherever the
 * condition does.  The condition itself is then checked on the rows that the index returns.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "index/query.h"

#define WGS84 4326
#define WGS84_MEAN_RADIUS 6371008.7714

/* How much less than ours PostGIS may find a distance, by rounding. */
#define PLANAR_SLACK 1e-12
#define SPHERE_SLACK 1e-7
#define SPHERE_SLACK_RADIANS 1e-9

static const char *const frame_names[] = {[GEO_PLANAR] = "planar",
										  [GEO_SPHERE] = "spherical",
										  [GEO_BY_SRID] = "by_srid",
										  [GEO_PLANAR_OR_EMPTY] = "planar_or_empty",
										  [GEO_SPHERE_BOX] = "geocentric"};

StaticAssertDecl(sizeof(KdRegion) == 72, "the extension's script gives this length");

const char *
kd_frame_name(GeoFrame frame)
{
	return frame_names[frame];
}

/* The frame that has this name, or -1. */
static int
find_frame(const char *name, Size length)
{
	for (int frame = 0; frame < (int) lengthof(frame_names); frame++)
		if (strlen(frame_names[frame]) == length && memcmp(frame_names[frame], name, length) == 0)
			return frame;
	return -1;
}

KdRegion
kd_region_around(Datum value, GeoFrame frame, double distance)
{
	KdRegion region = {0};

	if (frame == GEO_BY_SRID)
		frame = geo_srid(value) == WGS84 ? GEO_SPHERE : GEO_PLANAR;
	if (frame == GEO_PLANAR_OR_EMPTY && geo_bounds(value, GEO_PLANAR, 0, region.rects) > 0)
		frame = GEO_PLANAR;
	region.frame = frame;
	region.count = geo_reach(value, frame, distance, region.rects);
	return region;
}

PG_FUNCTION_INFO_V1(tornado_region_around);
Datum
tornado_region_around(PG_FUNCTION_ARGS)
{
	text *name = PG_GETARG_TEXT_PP(2);
	int frame = find_frame(VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name));
	KdRegion *region = palloc(sizeof(KdRegion));

	if (frame < 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized frame \"%s\"", text_to_cstring(name)),
			errhint("The frames are \"planar\", \"spherical\", \"geocentric\" and \"by_srid\"."));
	*region = kd_region_around(PG_GETARG_DATUM(0), frame, PG_GETARG_FLOAT8(1));
	PG_RETURN_POINTER(region);
}

/* The test that a scan makes. */
static bool
meets(FunctionCallInfo fcinfo, bool geography)
{
	KdBox box = kd_box_of_value(PG_GETARG_DATUM(0), geography);
	KdQuery query = {.columns.geography = geography,
					 .regions = (KdRegion *) PG_GETARG_POINTER(1),
					 .nregions = 1};

	if (kd_region_is_anything(query.regions))
		return true;
	return query.regions->count > 0 && kd_query_meets_row(&query, &box);
}

PG_FUNCTION_INFO_V1(tornado_geometry_meets);
Datum
tornado_geometry_meets(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(meets(fcinfo, false));
}

PG_FUNCTION_INFO_V1(tornado_geography_meets);
Datum
tornado_geography_meets(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(meets(fcinfo, true));
}

/* As in "planar (0,0,1,1)", with up to two rectangles. */
PG_FUNCTION_INFO_V1(tornado_region_out);
Datum
tornado_region_out(PG_FUNCTION_ARGS)
{
	const KdRegion *region = (KdRegion *) PG_GETARG_POINTER(0);
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoString(&out, frame_names[region->frame]);
	for (int i = 0; i < region->count; i++)
	{
		const Rect *rect = &region->rects[i];

		appendStringInfo(&out, " (%s,%s,%s,%s)", float8out_internal(rect->xmin),
						 float8out_internal(rect->ymin), float8out_internal(rect->xmax),
						 float8out_internal(rect->ymax));
	}
	PG_RETURN_CSTRING(out.data);
}

/* Read a rectangle, with the space before it; NULL if there is none. */
static const char *
parse_rect(const char *at, Rect *rect)
{
	double edges[4];

	if (*at++ != ' ')
		return NULL;
	for (int i = 0; i < (int) lengthof(edges); i++)
	{
		char *end;

		if (*at++ != (i == 0 ? '(' : ','))
			return NULL;
		edges[i] = strtod(at, &end);
		if (end == at || isnan(edges[i]))
			return NULL;
		at = end;
	}
	*rect = (Rect){edges[0], edges[1], edges[2], edges[3]};
	return *at == ')' && rect->xmin <= rect->xmax && rect->ymin <= rect->ymax ? at + 1 : NULL;
}

PG_FUNCTION_INFO_V1(tornado_region_in);
Datum
tornado_region_in(PG_FUNCTION_ARGS)
{
	const char *input = PG_GETARG_CSTRING(0);
	const char *at = input + strcspn(input, " ");
	KdRegion *region = palloc0(sizeof(KdRegion));

	region->frame = find_frame(input, at - input);
	while (at != NULL && *at != '\0' && region->count < GEO_MAX_RECTS)
		at = parse_rect(at, &region->rects[region->count++]);
	if (at == NULL || *at != '\0' || region->frame < 0 || region->frame == GEO_BY_SRID)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid input syntax for type %s: \"%s\"", "tornado.region", input));
	PG_RETURN_POINTER(region);
}

/* The radius that an ordering operator measures with, which depends on the SRID. */
static double
sphere_radius(ScanKey key)
{
	int32 srid = geo_srid(key->sk_argument);
	Datum points[2];
	Oid input;
	Oid parameter;

	if (srid == WGS84)
		return WGS84_MEAN_RADIUS;
	getTypeInputInfo(geo_geography_type(), &input, &parameter);
	for (int i = 0; i < 2; i++)
		points[i] =
			OidInputFunctionCall(input, psprintf("SRID=%d;POINT(%d 0)", srid, i), parameter, -1);
	return DatumGetFloat8(FunctionCall2(&key->sk_func, points[0], points[1])) / RADIANS_PER_DEGREE;
}

static double
least_cosine(double south, double north)
{
	return cos(Min(Max(fabs(south), fabs(north)), 90) * RADIANS_PER_DEGREE);
}

void
kd_origin_init(KdOrigin *origin, ScanKey key)
{
	KdRegion *region = &origin->region;

	region->frame = key->sk_strategy == KD_GEOGRAPHY_DISTANCE ? GEO_SPHERE : GEO_PLANAR;
	region->count = key->sk_flags & SK_ISNULL
						? 0
						: geo_bounds(key->sk_argument, region->frame, 0, region->rects);
	if (region->frame == GEO_PLANAR || region->count == 0)
		return;
	origin->radius = sphere_radius(key);
	for (int i = 0; i < region->count; i++)
		origin->cosines[i] = least_cosine(region->rects[i].ymin, region->rects[i].ymax);
}

/* Between two ranges, which may begin at -infinity and end at infinity. */
static inline double
gap(double low, double high, double other_low, double other_high)
{
	double apart = Max(low - other_high, other_low - high);

	return Max(apart, 0);
}

static inline double
to_metres(const KdOrigin *origin, double angle)
{
	return Max(angle * (1 - SPHERE_SLACK) - SPHERE_SLACK_RADIANS, 0) * origin->radius;
}

/* Like kd_distance(), and the same in the plane; on the sphere it goes by latitudes alone. */
double
kd_rough_distance(const KdOrigin *origin, const KdBox *box)
{
	const Rect *rect = &origin->region.rects[0];
	double dx;
	double dy;

	if (origin->region.count == 0 || kd_box_is_empty(box))
		return INFINITY;
	dy = gap(rect->ymin, rect->ymax, box->ymin, box->ymax);
	if (origin->region.frame == GEO_PLANAR)
	{
		dx = gap(rect->xmin, rect->xmax, box->xmin, box->xmax);
		return sqrt(dx * dx + dy * dy) * (1 - PLANAR_SLACK);
	}

	if (origin->region.count > 1)
		dy = fmin(dy, gap(rect[1].ymin, rect[1].ymax, box->ymin, box->ymax));
	return kd_box_is_on_globe(box) ? to_metres(origin, dy * RADIANS_PER_DEGREE) : 0;
}

static inline double
haversine(double degrees)
{
	double sine = sin(degrees * (RADIANS_PER_DEGREE / 2));

	return sine * sine;
}

/*
 * No more than the distance of anything in a box; infinity only where that is NULL.  On the sphere,
 * each factor of the haversine formula is given the least value that it takes.
 */
double
kd_distance(const KdOrigin *origin, const KdBox *box)
{
	double rough = kd_rough_distance(origin, box);
	double least = 1;

	if (origin->region.frame == GEO_PLANAR || isinf(rough) || !kd_box_is_on_globe(box))
		return rough;
	for (int i = 0; i < origin->region.count; i++)
	{
		const Rect *rect = &origin->region.rects[i];
		double around = 360 - (fmax(rect->xmax, box->xmax) - fmin(rect->xmin, box->xmin));
		double dx = fmax(fmin(gap(rect->xmin, rect->xmax, box->xmin, box->xmax), around), 0);
		double dy = gap(rect->ymin, rect->ymax, box->ymin, box->ymax);

		least = fmin(least, haversine(dy) + origin->cosines[i] * haversine(dx) *
												least_cosine(box->ymin, box->ymax));
	}
	return to_metres(origin, 2 * asin(sqrt(least)));
}
