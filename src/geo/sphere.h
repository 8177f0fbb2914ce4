/*
 * sphere.h
 *	  Geometry on the globe.  Needs no server; private to this folder.
 *
 * Longitudes and latitudes are degrees, angles between places radians.  A "span" is a Rect of
 * longitudes and latitudes whose longitudes may run past 180 or -180.
 */
#ifndef TORNADO_SPHERE_H
#define TORNADO_SPHERE_H

#include "geo/rect.h"

/* No ellipsoid that has stood for the Earth is anywhere more curved than a sphere of this size. */
#define EARTH_LEAST_RADIUS 6.33e6

typedef struct Vector
{
	double x;
	double y;
	double z;
} Vector;

/* Where some points, and the great-circle arcs between them, lie. */
typedef struct SphereExtent
{
	/* Longitudes counted from -180 and from 0; an arc that crosses that meridian spoils one. */
	Rect spans[2];
	bool spoiled[2];
	bool has_half_circle; /* an arc between antipodes could run anywhere */
	double last_lon;
	Vector last;
} SphereExtent;

/* The plane that touches the globe at a place.  Seen from the centre, arcs are straight on it. */
typedef struct Tangent
{
	Vector up;
	Vector east;
	Vector north;
} Tangent;

static inline bool
sphere_in_range(double lon, double lat)
{
	return fabs(lon) <= 180 && fabs(lat) <= 90;
}

/* Bring finite coordinates into range, as the cast to geography does. */
extern void sphere_coerce(double *lon, double *lat);
extern Vector sphere_vector(double lon, double lat);

extern void sphere_extent_init(SphereExtent *extent);
extern void sphere_extent_add(SphereExtent *extent, double lon, double lat, bool joined);

/* The span of the arcs, and of what they enclose if they are rings; false if that is unknown. */
extern bool sphere_extent_span(const SphereExtent *extent, bool enclosed, Rect *span);

/* Grow a span to hold everything within an angle of it. */
extern void sphere_span_grow(Rect *span, double angle);

/* Grow a span to meet that of anything whose geocentric box of floats meets its own. */
extern void sphere_span_grow_to_box(Rect *span);

/* Cut a span at the antimeridian; returns the number of rectangles, 1 or 2. */
extern int sphere_span_cut(const Rect *span, Rect *rects);

/*
 * Compare the distance of two places on WGS 84, or on its mean sphere, with a number of metres:
 * negative if it is surely less, positive if it is surely more, else 0.
 */
extern int sphere_compare_distance(double lon1, double lat1, double lon2, double lat2,
								   bool on_spheroid, double metres);

extern void tangent_init(Tangent *plane, double lon, double lat);

/* Project a place; false if it is more than 60 degrees from where the plane touches. */
extern bool tangent_project(const Tangent *plane, Vector place, double *x, double *y);

#endif
