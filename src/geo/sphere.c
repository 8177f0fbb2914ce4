/*
 * sphere.c
 *	  Geometry on the globe.
 */
#include "postgres.h"

#include <float.h>

#include "geo/sphere.h"

#define RADIANS(degrees) ((degrees) * (M_PI / 180))
#define DEGREES(radians) ((radians) * (180 / M_PI))

#define WGS84_MAJOR 6378137.0
#define WGS84_MINOR (WGS84_MAJOR * (1 - 1 / 298.257223563))
#define WGS84_MEAN_RADIUS ((2 * WGS84_MAJOR + WGS84_MINOR) / 3)
#define WGS84_AXIS_RATIO_SQUARED (WGS84_MINOR * WGS84_MINOR / (WGS84_MAJOR * WGS84_MAJOR))

/* The extremes of its radius of curvature. */
#define WGS84_LEAST_RADIUS (WGS84_MINOR * WGS84_MINOR / WGS84_MAJOR)
#define WGS84_GREATEST_RADIUS (WGS84_MAJOR * WGS84_MAJOR / WGS84_MINOR)

/* PostGIS moves a coordinate that is out of range by no more than this to the limit. */
#define NUDGE 1e-10

/* Degrees by which something must clear a great circle to count as being on one side of it. */
#define CLEARANCE 1e-6

/* Arcs this short, or this near to a half circle, have no direction that can be relied on. */
#define LEAST_ARC 1e-7

/* Each of two geocentric boxes is rounded outward by up to one step of a float below 1. */
#define BOX_ROUNDING (2.0 * FLT_EPSILON)

/* What PostGIS's distances and ours may differ by: a fraction, and metres. */
#define DISTANCE_RELATIVE_ERROR 1e-7
#define DISTANCE_ABSOLUTE_ERROR 1e-4

typedef struct Range
{
	double min;
	double max;
} Range;

static inline double
dot(Vector a, Vector b)
{
	return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline Vector
cross(Vector a, Vector b)
{
	return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline Vector
minus(Vector a, Vector b)
{
	return (Vector){a.x - b.x, a.y - b.y, a.z - b.z};
}

void
sphere_coerce(double *lon, double *lat)
{
	if (fabs(*lon) > 180)
		*lon = fabs(*lon) - 180 <= NUDGE ? copysign(180, *lon) : remainder(*lon, 360);
	if (fabs(*lat) > 90)
		*lat = fabs(*lat) - 90 <= NUDGE ? copysign(90, *lat) : remainder(*lat, 360);

	/* Past a pole, PostGIS turns back on the same meridian. */
	if (fabs(*lat) > 90)
		*lat = copysign(180, *lat) - *lat;
}

Vector
sphere_vector(double lon, double lat)
{
	double across = cos(RADIANS(lat));

	return (Vector){across * cos(RADIANS(lon)), across * sin(RADIANS(lon)), sin(RADIANS(lat))};
}

void
sphere_extent_init(SphereExtent *extent)
{
	*extent = (SphereExtent){.spans = {RECT_NOWHERE, RECT_NOWHERE}};
}

/* A longitude as SphereExtent.spans[which] counts it. */
static inline double
counted_lon(double lon, int which)
{
	return which == 1 && lon < 0 ? lon + 360 : lon;
}

/* The latitude at which an arc turns back from a pole, or the given one if it does not. */
static double
turning_latitude(Vector from, Vector to, double otherwise)
{
	Vector normal = cross(from, minus(to, from));
	double first_climb = cross(normal, from).z;
	double last_climb = cross(normal, to).z;

	if (first_climb * last_climb >= 0 || dot(normal, normal) < LEAST_ARC * LEAST_ARC / 4)
		return otherwise;
	return copysign(DEGREES(atan2(hypot(normal.x, normal.y), fabs(normal.z))), first_climb);
}

void
sphere_extent_add(SphereExtent *extent, double lon, double lat, bool joined)
{
	Vector place = sphere_vector(lon, lat);
	double turn = lat;

	if (joined)
	{
		Vector gap = minus((Vector){-place.x, -place.y, -place.z}, extent->last);

		extent->has_half_circle |= dot(gap, gap) < LEAST_ARC * LEAST_ARC;
		turn = turning_latitude(extent->last, place, lat);
	}
	for (int i = 0; i < 2; i++)
	{
		double counted = counted_lon(lon, i);

		rect_include(&extent->spans[i], counted, lat);
		rect_include(&extent->spans[i], counted, turn);
		extent->spoiled[i] |= joined && fabs(counted - counted_lon(extent->last_lon, i)) >= 180;
	}
	extent->last = place;
	extent->last_lon = lon;
}

/* Is a span inside one of the six hemispheres around the ends of the geocentric axes? */
static bool
in_axis_hemisphere(const Rect *span)
{
	double west = 90 * floor((span->xmin - CLEARANCE) / 90);

	if (span->ymin > CLEARANCE || span->ymax < -CLEARANCE)
		return true;
	return span->xmax + CLEARANCE < west + 180 && Max(-span->ymin, span->ymax) < 90 - CLEARANCE;
}

/*
 * A ring has two sides.  PostGIS takes for the outside a place that is outside the value's
 * geocentric box, and guesses if it finds none.  It always finds one for a value within an axis
 * hemisphere, and then the inside is the side within that hemisphere.
 */
bool
sphere_extent_span(const SphereExtent *extent, bool enclosed, Rect *span)
{
	const Rect *spans = extent->spans;
	bool second_is_narrower = spans[1].xmax - spans[1].xmin < spans[0].xmax - spans[0].xmin - NUDGE;
	int which = extent->spoiled[0] || (!extent->spoiled[1] && second_is_narrower);

	*span = spans[which];
	if (extent->spoiled[which])
	{
		span->xmin = -180;
		span->xmax = 180;
	}
	if (extent->has_half_circle || (enclosed && !in_axis_hemisphere(span)))
		return false;

	/* Only a ring that crosses every meridian can go around a pole. */
	if (enclosed && extent->spoiled[which])
		rect_include(span, 0, copysign(90, span->ymin));
	return true;
}

void
sphere_span_grow(Rect *span, double angle)
{
	double steepest = RADIANS(Max(-span->ymin, span->ymax));
	double sideways = 360;

	/* An angle bounds its sine, and the tangent bounds an angle: close enough for small ones. */
	if (steepest + angle < M_PI_2)
	{
		double sine = (angle < 0.01 ? angle : sin(angle)) / cos(steepest);

		if (sine < 1)
			sideways = DEGREES(sine < 0.01 ? sine / sqrt(1 - sine * sine) : asin(sine));
	}
	span->xmin -= sideways;
	span->xmax += sideways;
	span->ymin = Max(span->ymin - DEGREES(angle), -90);
	span->ymax = Min(span->ymax + DEGREES(angle), 90);
}

/* The values of the cosine between two numbers of degrees. */
static Range
cosine_range(double from, double to)
{
	double first = cos(RADIANS(from));
	double last = cos(RADIANS(to));
	bool has_peak = 360 * ceil(from / 360) <= to;
	bool has_trough = 360 * ceil((from - 180) / 360) + 180 <= to;

	return (Range){has_trough ? -1 : Min(first, last), has_peak ? 1 : Max(first, last)};
}

/* The products of a range and one that is not negative, with room for rounding to floats. */
static Range
box_side(Range range, Range factor)
{
	return (Range){range.min * (range.min < 0 ? factor.max : factor.min) - BOX_ROUNDING,
				   range.max * (range.max > 0 ? factor.max : factor.min) + BOX_ROUNDING};
}

static inline bool
holds_zero(Range range)
{
	return range.min <= 0 && range.max >= 0;
}

/* PostGIS stretches a polygon's box to the end of an axis that passes through it. */
static void
stretch_along_axis(Range *along, Range across1, Range across2)
{
	if (!holds_zero(across1) || !holds_zero(across2))
		return;
	*along = (Range){along->min <= 0 ? -1 : along->min, along->max >= 0 ? 1 : along->max};
}

/*
 * Two boxes may meet above or below the surface.  So give every point of the box a longitude, by
 * x and y, and a latitude, by z alone: boxes that share a point then share a place.
 */
void
sphere_span_grow_to_box(Rect *span)
{
	Range across = cosine_range(span->ymin, span->ymax);
	Range x = box_side(cosine_range(span->xmin, span->xmax), across);
	Range y = box_side(cosine_range(span->xmin - 90, span->xmax - 90), across);
	Range z = box_side(cosine_range(span->ymin - 90, span->ymax - 90), (Range){1, 1});
	double south, north, middle;

	stretch_along_axis(&z, x, y);
	stretch_along_axis(&y, x, z);
	stretch_along_axis(&x, y, z);
	south = z.min <= -1 ? -90 : DEGREES(asin(z.min));
	north = z.max >= 1 ? 90 : DEGREES(asin(z.max));
	if (holds_zero(x) && holds_zero(y))
	{
		*span = (Rect){-180, south, 180, north};
		return;
	}

	middle = DEGREES(atan2(y.min + y.max, x.min + x.max));
	*span = (Rect){middle, south, middle, north};
	for (int corner = 0; corner < 4; corner++)
	{
		double lon = DEGREES(atan2(corner & 1 ? y.min : y.max, corner & 2 ? x.min : x.max));

		rect_include(span, middle + remainder(lon - middle, 360), south);
	}
}

int
sphere_span_cut(const Rect *span, Rect *rects)
{
	Rect whole = *span;

	if (whole.xmax - whole.xmin >= 360)
	{
		rects[0] = (Rect){-180, whole.ymin, 180, whole.ymax};
		return 1;
	}
	if (whole.xmin <= -180 || whole.xmin > 180)
	{
		double turn = whole.xmin < 0 ? 360 : -360;

		whole.xmin += turn;
		whole.xmax += turn;
	}
	rects[0] = whole;
	if (whole.xmax < 180)
		return 1;
	rects[0].xmax = 180;
	rects[1] = (Rect){-180, whole.ymin, whole.xmax - 360, whole.ymax};
	return 2;
}

/* From the centre of WGS 84 to the place on it whose vertical is a unit vector. */
static Vector
on_wgs84(Vector up)
{
	double radius = WGS84_MAJOR / sqrt(1 - (1 - WGS84_AXIS_RATIO_SQUARED) * up.z * up.z);

	return (Vector){radius * up.x, radius * up.y, radius * WGS84_AXIS_RATIO_SQUARED * up.z};
}

/* The arc of a circle over a chord. */
static double
arc_length(double chord, double radius)
{
	return 2 * radius * asin(Min(chord / (2 * radius), 1));
}

/* Compare a distance that is known to lie in a range. */
static int
compare_range(double least, double most, double metres)
{
	double error = DISTANCE_RELATIVE_ERROR * most + DISTANCE_ABSOLUTE_ERROR;

	return (least - error > metres) - (most + error < metres);
}

int
sphere_compare_distance(double lon1, double lat1, double lon2, double lat2, bool on_spheroid,
						double metres)
{
	Vector a = sphere_vector(0, lat1);
	Vector b = sphere_vector(lon2 - lon1, lat2);
	Vector gap = minus(a, b);
	double angle = arc_length(sqrt(dot(gap, gap)), 1);
	double chord;
	int order;

	if (!on_spheroid)
		return compare_range(WGS84_MEAN_RADIUS * angle, WGS84_MEAN_RADIUS * angle, metres);

	order = compare_range(WGS84_LEAST_RADIUS * angle, WGS84_GREATEST_RADIUS * angle, metres);
	if (order != 0 || angle > M_PI_2)
		return order;

	/* A geodesic is longer than its chord, and shorter than a more curved arc over it. */
	gap = minus(on_wgs84(a), on_wgs84(b));
	chord = sqrt(dot(gap, gap));
	return compare_range(chord, arc_length(chord, WGS84_LEAST_RADIUS), metres);
}

void
tangent_init(Tangent *plane, double lon, double lat)
{
	plane->up = sphere_vector(lon, lat);
	plane->east = (Vector){-sin(RADIANS(lon)), cos(RADIANS(lon)), 0};
	plane->north = cross(plane->up, plane->east);
}

bool
tangent_project(const Tangent *plane, Vector place, double *x, double *y)
{
	double height = dot(place, plane->up);

	if (height < 0.5)
		return false;
	*x = dot(place, plane->east) / height;
	*y = dot(place, plane->north) / height;
	return true;
}
