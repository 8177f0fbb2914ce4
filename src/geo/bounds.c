/*
 * bounds.c
 *	  The rectangles outside which no condition on a value can hold.
 *
 * Vertices are read even where a box is cached: that box leaves out holes that stray from their
 * shell, and forgets every vertex before a NaN.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "geo/geo.h"
#include "geo/postgis.h"
#include "geo/serial.h"
#include "geo/sphere.h"

/* && rounds both its boxes outward, each by up to one step of a float. */
#define FLOAT_ROUNDING (3.0 * FLT_EPSILON)

/* Of a planar distance, as a fraction of it and of the coordinates. */
#define PLANAR_ERROR 1e-12

/* Of a circular arc's centre and radius, as a fraction of the coordinates. */
#define CURVE_ERROR 1e-6

/*
 * Angles within which PostGIS may take things for touching.  For edges it is metres: 3.3 takes two
 * great circles for one if they are within 3e-7 radians of each other.
 */
#define POINT_TOLERANCE 1e-10
#define EDGE_TOLERANCE 1e-6

typedef enum Extent
{
	EXTENT_EMPTY,
	EXTENT_KNOWN,
	EXTENT_UNKNOWN
} Extent;

/* Add the cached box, which alone knows how far circular arcs swing out. */
static Extent
include_curves(const Serial *value, Rect *rect)
{
	Rect box;
	double error;

	if (!serial_float_box(value, &box))
		return EXTENT_UNKNOWN;
	error = CURVE_ERROR * rect_magnitude(&box);
	rect_include(rect, box.xmin - error, box.ymin - error);
	rect_include(rect, box.xmax + error, box.ymax + error);
	return rect_magnitude(rect) < FLT_MAX ? EXTENT_KNOWN : EXTENT_UNKNOWN;
}

/* Where a value lies in the plane.  Beyond the range of floats, PostGIS's boxes say nothing. */
static Extent
planar_extent(const Serial *value, Rect *rect)
{
	SerialWalk walk;
	bool has_curves = false;

	*rect = RECT_NOWHERE;
	for (serial_walk_begin(&walk, value); serial_walk_next(&walk);)
	{
		has_curves |= walk.type == SERIAL_ARCS;
		for (uint32 i = 0; i < walk.npoints; i++)
		{
			double x, y;

			serial_walk_point(&walk, i, &x, &y);
			if (!(fabs(x) < FLT_MAX && fabs(y) < FLT_MAX))
				return EXTENT_UNKNOWN;
			rect_include(rect, x, y);
		}
	}
	if (walk.met_unknown)
		return EXTENT_UNKNOWN;
	if (has_curves)
		return include_curves(value, rect);
	return rect->xmin <= rect->xmax ? EXTENT_KNOWN : EXTENT_EMPTY;
}

/* Grow a planar extent by a distance and by what rounding can add to it. */
static void
planar_grow(Rect *rect, double distance)
{
	double reach = distance + PLANAR_ERROR * (distance + rect_magnitude(rect)) + FLT_MIN;

	rect->xmin -= reach + FLOAT_ROUNDING * fabs(rect->xmin);
	rect->ymin -= reach + FLOAT_ROUNDING * fabs(rect->ymin);
	rect->xmax += reach + FLOAT_ROUNDING * fabs(rect->xmax);
	rect->ymax += reach + FLOAT_ROUNDING * fabs(rect->ymax);
}

/* Add a run of points to an extent; false if there is no telling where it lies. */
static bool
add_run(SphereExtent *extent, const SerialWalk *walk)
{
	if (walk->type == SERIAL_ARCS || walk->type == SERIAL_TRIANGLE ||
		(walk->type == SERIAL_POLYGON && !serial_ring_is_sound(walk)))
		return false;

	for (uint32 i = 0; i < walk->npoints; i++)
	{
		double lon, lat;

		CHECK_FOR_INTERRUPTS();
		serial_walk_point(walk, i, &lon, &lat);
		if (!sphere_in_range(lon, lat))
		{
			if (!isfinite(lon) || !isfinite(lat) || (walk->value->flags & SERIAL_GEODETIC))
				return false;
			sphere_coerce(&lon, &lat);
		}
		sphere_extent_add(extent, lon, lat, i > 0);
	}
	return true;
}

/* Where a value lies on the globe. */
static Extent
spherical_extent(const Serial *value, Rect *span)
{
	SphereExtent extent;
	SerialWalk walk;
	bool is_empty = true;
	bool has_rings = false;

	sphere_extent_init(&extent);
	for (serial_walk_begin(&walk, value); serial_walk_next(&walk);)
	{
		if (!add_run(&extent, &walk))
			return EXTENT_UNKNOWN;
		is_empty = false;
		has_rings |= walk.type == SERIAL_POLYGON;
	}
	if (walk.met_unknown)
		return EXTENT_UNKNOWN;
	if (is_empty)
		return EXTENT_EMPTY;
	return sphere_extent_span(&extent, has_rings, span) ? EXTENT_KNOWN : EXTENT_UNKNOWN;
}

/* Grow a span by a distance and by PostGIS's tolerance, and cut it into rectangles. */
static int
spherical_grow(const Serial *value, GeoFrame frame, double distance, Rect *rects)
{
	Rect span = rects[0];
	double angle = value->type == SERIAL_POINT ? POINT_TOLERANCE : EDGE_TOLERANCE;

	if (distance > DBL_MIN)
		angle += distance / (serial_geodetic_srid(value) == SRID_WGS84
								 ? EARTH_LEAST_RADIUS
								 : postgis_least_radius(value->srid));

	sphere_span_grow(&span, angle);
	if (frame == GEO_SPHERE_BOX)
		sphere_span_grow_to_box(&span);
	return sphere_span_cut(&span, rects);
}

/* Is this a point that has no other coordinates, and no box that rounding could move? */
static inline bool
is_ordinary_point(const Serial *value, GeoFrame frame, Rect *rect)
{
	double x, y;

	if (!serial_point(value, &x, &y))
		return false;
	*rect = (Rect){x, y, x, y};
	if (frame == GEO_PLANAR)
		return fabs(x) < FLT_MAX && fabs(y) < FLT_MAX;
	return fabs(x) < 180 && fabs(y) < 90;
}

/* geo_bounds() of an opened value. */
static inline int
bound(const Serial *value, GeoFrame frame, double distance, Rect *rects)
{
	Extent extent = EXTENT_KNOWN;
	bool takes_empty = frame == GEO_PLANAR_OR_EMPTY;

	if (takes_empty)
		frame = GEO_PLANAR;
	if (frame == GEO_BY_SRID)
		frame = value->srid == SRID_WGS84 ? GEO_SPHERE : GEO_PLANAR;

	if (!is_ordinary_point(value, frame, rects))
		extent = frame == GEO_PLANAR ? planar_extent(value, rects) : spherical_extent(value, rects);
	else if (distance == 0)
		return 1;

	if (extent == EXTENT_EMPTY && !takes_empty)
		return 0;

	/* To PostgreSQL every distance is less than NaN, and PostGIS measures none beyond FLT_MAX. */
	if (extent != EXTENT_KNOWN || !(distance < FLT_MAX))
	{
		rects[0] = RECT_EVERYWHERE;
		return 1;
	}

	distance = Max(distance, 0);
	if (frame != GEO_PLANAR)
		return spherical_grow(value, frame, distance, rects);
	planar_grow(rects, distance);
	return 1;
}

int
geo_bounds(Datum value, GeoFrame frame, double distance, Rect *rects)
{
	Serial serial;
	int nrects;

	serial_open(&serial, value);
	nrects = bound(&serial, frame, distance, rects);
	serial_close(&serial);
	return nrects;
}
