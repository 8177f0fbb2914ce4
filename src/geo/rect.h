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

static inline bool
rect_intersects(const Rect *a, const Rect *b)
{
	return a->xmin <= b->xmax && b->xmin <= a->xmax && a->ymin <= b->ymax && b->ymin <= a->ymax;
}

#endif
