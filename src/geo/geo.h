/*
 * geo.h
 *	  Spatial conditions: how they are spelled, where they can hold, and when they surely do.
 *
 * Values are geometry or geography datums that are not NULL.  They may have a short header or be
 * unaligned, which costs no copy for a point or a box; toasted ones are expanded.
 */
#ifndef TORNADO_GEO_H
#define TORNADO_GEO_H

#include <float.h>

#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

#include "geo/rect.h"

/* What bounds mean and distances measure. */
typedef enum GeoFrame
{
	GEO_PLANAR,			 /* straight edges, the SRID's units */
	GEO_SPHERE,			 /* longitude and latitude, great circles, metres (sphere or spheroid) */
	GEO_BY_SRID,		 /* GEO_SPHERE for a value in SRID 4326, else GEO_PLANAR */
	GEO_PLANAR_OR_EMPTY, /* for a test that may hold for an empty value, which is everywhere */
	GEO_SPHERE_BOX		 /* what && on geography compares */
} GeoFrame;

typedef enum GeoTest
{
	GEO_INTERSECTS,
	GEO_COVERS,	  /* args[0] covers args[1]; ST_CoveredBy and inside() come swapped */
	GEO_CONTAINS, /* likewise, with ST_Within */
	GEO_DWITHIN,  /* also "a <-> b < d" and "ST_Distance(a, b) <= d" */
	GEO_BOXES_OVERLAP,
	GEO_NEAR /* any other test that can hold only where the bounds meet */
} GeoTest;

/* What a distance in GEO_SPHERE is measured on. */
typedef enum GeoSurface
{
	GEO_EITHER_SURFACE, /* use_spheroid is no constant, so geo_decide() is never sure */
	GEO_ON_SPHERE,
	GEO_ON_SPHEROID
} GeoSurface;

/* A strict condition on two values that cannot hold unless their bounds meet. */
typedef struct GeoCall
{
	GeoTest test;
	GeoFrame frame;
	Expr *args[2];
	Expr *distance; /* float8; NULL except for GEO_DWITHIN */
	GeoSurface surface;
} GeoCall;

/* A region that crosses the antimeridian has a rectangle on each side. */
#define GEO_MAX_RECTS 2

typedef enum GeoVerdict
{
	GEO_NO,
	GEO_YES,
	GEO_UNSURE /* ask PostGIS, which may also raise an error */
} GeoVerdict;

/* What makes many tests against one value quick. */
typedef struct GeoPrepared GeoPrepared;

/* InvalidOid in a database without PostGIS, where nothing is recognised either. */
extern Oid geo_geometry_type(void);
extern Oid geo_geography_type(void);

/* Is this one of PostGIS's functions? */
extern bool geo_owns_function(Oid function);

/* Recognise a condition, as the parser or eval_const_expressions() leaves it. */
extern bool geo_recognise(Expr *condition, GeoCall *call);

/* Recognise a float8 distance, "a <-> b" or ST_Distance(a, b); fills frame and args. */
extern bool geo_recognise_distance(Expr *expr, GeoCall *call);

/* The operand of a cast between geometry and geography, or the expression itself. */
extern Expr *geo_strip_cast(Expr *expr);

/*
 * Bound everything within the distance of a value; returns the number of rectangles, 0 for an
 * empty value.  A geometry in GEO_SPHERE is bounded as its cast to geography would be.  What cannot
 * be bounded is everywhere.  Raises no error for any value or distance, unless PostGIS does not
 * know its SRID as one of longitudes and latitudes.
 *
 * If a call holds for a, b and d (0 where it has no distance), or if their distance is at most d,
 * then geo_bounds(a, 0) meets geo_reach(b, d), and geo_bounds(b, 0) meets geo_reach(a, d).
 *
 * The two functions differ only for a point and the distance 0.  Its bounds are that very point,
 * so that it lies in one partition, while its reach includes the points that PostGIS cannot tell
 * from it: those in the same float4 box for &&, those a micrometre away for geography.
 *
 * On geography PostGIS now and then finds that shapes touch which are kilometres apart, when a
 * repeated vertex or an antipode lies on the great circle of an edge.  Its functions then
 * contradict each other, and the bounds follow the geometry.
 */
extern int geo_bounds(Datum value, GeoFrame frame, double distance, Rect *rects);

static inline int
geo_reach(Datum value, GeoFrame frame, double distance, Rect *rects)
{
	return geo_bounds(value, frame, distance == 0 ? DBL_MIN : distance, rects);
}

/* Read a point; false for anything else, and for an empty point. */
extern bool geo_point(Datum value, double *x, double *y);
extern int32 geo_srid(Datum value);

/* Is a geometry in SRID 4326, with coordinates that cannot be longitude and latitude? */
extern bool geo_is_off_globe(Datum value);

/* The SRID that a column's type declares, 0 if none. */
extern int32 geo_declared_srid(Oid type, int32 typmod);

/*
 * Decide a call where that provably agrees with PostGIS.  prepared[i] is NULL or was made from
 * values[i].  geo_prepare() returns one chunk in CurrentMemoryContext, for pfree(), that does not
 * point into the value; it pays only where geo_worth_preparing().  The array prepared may itself
 * be NULL.  GEO_NO means false, never NULL.
 */
extern GeoVerdict geo_decide(const GeoCall *call, const Datum *values, GeoPrepared *const *prepared,
							 double distance);
extern bool geo_worth_preparing(const GeoCall *call, Datum value);
extern GeoPrepared *geo_prepare(const GeoCall *call, Datum value);

/*
 * A geometry that is a rectangle can be kept in fewer bytes.  The first takes what follows a
 * varlena header, and returns the size, which is at most the first of these, or else 0.  The second
 * writes a whole value, to aligned memory.
 */
#define GEO_SQUEEZED_SIZE 37
#define GEO_RECTANGLE_SIZE 120

extern Size geo_squeeze(const char *bytes, Size length, char *room);
extern void geo_unsqueeze(const char *bytes, void *value);

/* A geometry in SRID 4326 from a GeoJSON object. */
extern Datum geo_from_geojson(const char *json);

/* ST_Transform() of a geometry. */
extern Datum geo_transform(Datum value, int32 srid);

/* Append what to_jsonb() makes of a geometry, or of a geography cast to one.  Needs a snapshot. */
extern void geo_append_json(StringInfo out, Datum value, Oid type);

#endif
