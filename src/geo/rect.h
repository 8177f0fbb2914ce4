/*
 * rect.h
 *	  Closed, axis-aligned rectangles.  Needs no server.
 */
#ifndef TORNADO_RECT_H
#define TORNADO_RECT_H

#include <math.h>
#include <stdbool.h>

/* Edges may be infinite, never NaN. */
typedef struct Rect
{
	double xmin;
	double ymin;
	double xmax;
	double ymax;
} Rect;

#define RECT_EVERYWHERE ((Rect){-INFINITY, -INFINITY, INFINITY, INFINITY})

/* Where rect_include() starts from. */
#define RECT_NOWHERE ((Rect){INFINITY, INFINITY, -INFINITY, -INFINITY})

static inline bool
rect_intersects(const Rect *a, const Rect *b)
{
	return a->xmin <= b->xmax && b->xmin <= a->xmax && a->ymin <= b->ymax && b->ymin <= a->ymax;
}

/* Grow a rectangle to hold a point. */
static inline void
rect_include(Rect *rect, double x, double y)
{
	rect->xmin = x < rect->xmin ? x : rect->xmin;
	rect->ymin = y < rect->ymin ? y : rect->ymin;
	rect->xmax = x > rect->xmax ? x : rect->xmax;
	rect->ymax = y > rect->ymax ? y : rect->ymax;
}

/* The greatest absolute value of an edge: the scale of rounding errors within the rectangle. */
static inline double
rect_magnitude(const Rect *rect)
{
	double x = -rect->xmin > rect->xmax ? -rect->xmin : rect->xmax;
	double y = -rect->ymin > rect->ymax ? -rect->ymin : rect->ymax;

	return x > y ? x : y;
}

#endif
