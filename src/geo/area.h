/*
 * area.h
 *	  Where a point lies in a serialised polygon.  Private to this folder.
 */
#ifndef TORNADO_AREA_H
#define TORNADO_AREA_H

#include "geo/outline.h"
#include "geo/serial.h"
#include "geo/sphere.h"

/* Coordinates up to here can be squared and compared as floats without an overflow. */
#define TAME_COORDINATE 1e30

/* Differences down to here can be multiplied without an underflow. */
#define TAME_DIFFERENCE 1e-100

/* A polygon or multipolygon, laid out in a plane. */
typedef struct Area
{
	Outline outline;
	bool spherical;
	Tangent plane; /* if it is spherical */
} Area;

static inline bool
is_polygonal(const Serial *value)
{
	return value->type == SERIAL_POLYGON || value->type == SERIAL_MULTIPOLYGON;
}

/* At least as many as the value has. */
static inline Size
area_max_vertices(const Serial *value)
{
	return (value->end - value->body) / value->stride;
}

/* False if only PostGIS can say what is in the value.  The area points into the vertices. */
extern bool area_load(Area *area, const Serial *value, bool spherical, Vertex *vertices);
extern Location area_locate(const Area *area, double x, double y);

/* Read a polygon that is a rectangle along the axes; false for any other value. */
static inline bool
area_rectangle(const Serial *value, Rect *rect)
{
	const char *sizes = value->body + SERIAL_TAG_SIZE;
	const char *points = sizes + sizeof(double);
	double x[5], y[5];

	if (value->type != SERIAL_POLYGON || value->count != 1 || serial_uint32(sizes) != 5)
		return false;
	for (Size i = 0; i < 5; i++)
	{
		x[i] = serial_double(points + i * value->stride, 0);
		y[i] = serial_double(points + i * value->stride, 1);
	}
	if (x[4] != x[0] || y[4] != y[0] ||
		!((x[1] == x[0] && y[1] == y[2] && x[3] == x[2] && y[3] == y[0]) ||
		  (y[1] == y[0] && x[1] == x[2] && y[3] == y[2] && x[3] == x[0])))
		return false;

	*rect = (Rect){Min(x[0], x[2]), Min(y[0], y[2]), Max(x[0], x[2]), Max(y[0], y[2])};
	return rect->xmax - rect->xmin >= OUTLINE_LEAST_EDGE &&
		   rect->ymax - rect->ymin >= OUTLINE_LEAST_EDGE && rect_magnitude(rect) < TAME_COORDINATE;
}

/* Against edges along the axes PostGIS's arithmetic is exact, so no margin is needed. */
static inline Location
rectangle_locate(const Rect *rect, double x, double y)
{
	double depth_x = Min(x - rect->xmin, rect->xmax - x);
	double depth_y = Min(y - rect->ymin, rect->ymax - y);
	double depth = Min(depth_x, depth_y);

	if (fabs(depth) > TAME_DIFFERENCE)
		return depth > 0 ? LOCATION_INSIDE : LOCATION_OUTSIDE;
	return depth == 0 ? LOCATION_BOUNDARY : LOCATION_UNCLEAR;
}

#endif
