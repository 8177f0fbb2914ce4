/*
 * box.h
 *	  Arithmetic on the boxes of rows and nodes.
 */
#ifndef TORNADO_INDEX_BOX_H
#define TORNADO_INDEX_BOX_H

#include <math.h>

#include "index/format.h"

#define KD_EMPTY_BOX ((KdBox){INFINITY, INFINITY, -INFINITY, -INFINITY})

/* The floats that follow 180 and 90, so that the box of any point on the globe is within them. */
#define KD_LONGITUDE_END 0x1.680002p+7f
#define KD_LATITUDE_END 0x1.680002p+6f

/* nextafterf() toward infinity, for a finite value, and without a call. */
static inline float
kd_next_float(float value)
{
	int32 bits;

	value += 0.0f; /* makes a negative zero positive */
	memcpy(&bits, &value, sizeof(bits));
	bits += bits < 0 ? -1 : 1;
	memcpy(&value, &bits, sizeof(bits));
	return value;
}

static inline bool
kd_box_is_empty(const KdBox *box)
{
	return box->xmin > box->xmax;
}

static inline KdBox
kd_box_of_point(KdPoint point)
{
	if (isnan(point.x))
		return KD_EMPTY_BOX;
	return (KdBox){point.x, point.y, kd_next_float(point.x), kd_next_float(point.y)};
}

/* Can a KdPoint stand for this box? */
static inline bool
kd_box_is_point(const KdBox *box)
{
	return kd_box_is_empty(box) || (isfinite(box->xmin) && box->xmax == kd_next_float(box->xmin) &&
									isfinite(box->ymin) && box->ymax == kd_next_float(box->ymin));
}

/* If not, a cast to geography wraps the coordinates, and the box does not say where to. */
static inline bool
kd_box_is_on_globe(const KdBox *box)
{
	return box->xmin >= -180 && box->xmax <= KD_LONGITUDE_END && box->ymin >= -90 &&
		   box->ymax <= KD_LATITUDE_END;
}

static inline bool
kd_box_equals(const KdBox *a, const KdBox *b)
{
	return a->xmin == b->xmin && a->ymin == b->ymin && a->xmax == b->xmax && a->ymax == b->ymax;
}

static inline void
kd_box_extend(KdBox *box, const KdBox *other)
{
	box->xmin = Min(box->xmin, other->xmin);
	box->ymin = Min(box->ymin, other->ymin);
	box->xmax = Max(box->xmax, other->xmax);
	box->ymax = Max(box->ymax, other->ymax);
}

#endif
