/*
 * decide.c
 *	  Answering a condition without PostGIS, where the answer is sure to be the same.
 *
 * Whatever is odd goes to PostGIS: empty values and members, mixed SRIDs, coordinates that are out
 * of range or not finite, unclosed rings, negative distances, and points close to an edge.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "geo/area.h"
#include "geo/geo.h"

/* Polygons with more vertices are worth preparing. */
#define FEW_VERTICES 16

/* Polygons with more are left to PostGIS, and to its cache, unless they are prepared. */
#define MAX_UNPREPARED_VERTICES 64

/* Of a planar distance, as a fraction of it and of the coordinates. */
#define PLANAR_ERROR 1e-12

/* Followed in its chunk by the vertices and the bands. */
struct GeoPrepared
{
	bool loaded; /* if not, nothing else is set */
	int32 srid;
	Area area;
};

/* A call whose frame is settled, and one of whose values is a point. */
typedef struct Probe
{
	GeoTest test;
	bool spherical;
	int32 srid;
	double distance;
	double x;
	double y;
} Probe;

static inline GeoVerdict
verdict_of(bool holds)
{
	return holds ? GEO_YES : GEO_NO;
}

static inline bool
is_spherical(const GeoCall *call, const Serial *value)
{
	return call->frame == GEO_SPHERE || (call->frame == GEO_BY_SRID && value->srid == SRID_WGS84);
}

/* The SRID that PostGIS will see, after the cast that the frame implies. */
static inline int32
srid_in_frame(const GeoCall *call, const Serial *value)
{
	return call->frame == GEO_SPHERE ? serial_geodetic_srid(value) : value->srid;
}

/* Does the test depend on where a point is in an area, and on nothing that is unknown here? */
static inline bool
locates_points(const GeoCall *call)
{
	return call->test != GEO_NEAR && call->test != GEO_BOXES_OVERLAP &&
		   !(call->test == GEO_DWITHIN && call->frame == GEO_SPHERE &&
			 call->surface == GEO_EITHER_SURFACE);
}

/* Set up a probe; false unless the value is a point that is safe to calculate with. */
static inline bool
make_probe(Probe *probe, const GeoCall *call, const Serial *value, double distance)
{
	if (!serial_point(value, &probe->x, &probe->y))
		return false;
	probe->test = call->test;
	probe->spherical = is_spherical(call, value);
	probe->srid = srid_in_frame(call, value);
	probe->distance = call->test == GEO_DWITHIN ? distance : 0;

	if (!(probe->distance >= 0 && probe->distance < TAME_COORDINATE))
		return false;
	if (probe->spherical)
		return probe->srid == SRID_WGS84 && sphere_in_range(probe->x, probe->y);
	return fabs(probe->x) < TAME_COORDINATE && fabs(probe->y) < TAME_COORDINATE;
}

/* Compare the planar distance from the probe to a rectangle with its own: -1, 0 if unsure, or 1. */
static int
compare_planar_distance(const Probe *probe, const Rect *rect)
{
	double dx = Max(0, Max(rect->xmin - probe->x, probe->x - rect->xmax));
	double dy = Max(0, Max(rect->ymin - probe->y, probe->y - rect->ymax));
	double distance = sqrt(dx * dx + dy * dy);
	double error = PLANAR_ERROR * (distance + rect_magnitude(rect)) + TAME_DIFFERENCE;

	return (distance - error > probe->distance) - (distance + error < probe->distance);
}

static GeoVerdict
decide_points(const Probe *probe, const Probe *other, GeoSurface surface)
{
	int order;

	if (probe->srid != other->srid)
		return GEO_UNSURE;
	if (probe->spherical)
		order = sphere_compare_distance(probe->x, probe->y, other->x, other->y,
										surface != GEO_ON_SPHERE, probe->distance);
	else
		order = compare_planar_distance(probe, &(Rect){other->x, other->y, other->x, other->y});
	return order == 0 ? GEO_UNSURE : verdict_of(order < 0);
}

/* Decide by where the probe lies in an area, whose planar extent is given. */
static inline GeoVerdict
decide_location(const Probe *probe, Location location, const Rect *extent)
{
	if (location == LOCATION_UNCLEAR)
		return GEO_UNSURE;
	if (probe->test == GEO_CONTAINS)
		return verdict_of(location == LOCATION_INSIDE);
	if (probe->test != GEO_DWITHIN)
		return verdict_of(location != LOCATION_OUTSIDE);

	/* A distance of 0 is within 0, but not less than it. */
	if (location == LOCATION_INSIDE && probe->distance > 0)
		return GEO_YES;
	return !probe->spherical && compare_planar_distance(probe, extent) > 0 ? GEO_NO : GEO_UNSURE;
}

static GeoVerdict
decide_area(const Probe *probe, const Area *area)
{
	return decide_location(probe, area_locate(area, probe->x, probe->y), &area->outline.extent);
}

/* Apart, so that only this path pays for the room on the stack. */
static pg_noinline GeoVerdict
decide_small_polygon(const Probe *probe, const Serial *value)
{
	Vertex vertices[MAX_UNPREPARED_VERTICES];
	Area area;

	if (area_max_vertices(value) > lengthof(vertices) ||
		!area_load(&area, value, probe->spherical, vertices))
		return GEO_UNSURE;
	return decide_area(probe, &area);
}

/* Decide a point against the other value of a call. */
static inline GeoVerdict
decide_probe(const GeoCall *call, const Probe *probe, const Serial *value, bool may_be_area)
{
	Probe other;
	Rect rect;

	if (make_probe(&other, call, value, probe->distance))
		return decide_points(probe, &other, call->surface);
	if (!may_be_area || srid_in_frame(call, value) != probe->srid)
		return GEO_UNSURE;
	if (!probe->spherical && area_rectangle(value, &rect))
		return decide_location(probe, rectangle_locate(&rect, probe->x, probe->y), &rect);
	return decide_small_polygon(probe, value);
}

/* On geometry, && compares boxes of floats, and the exact tests do so before they can fail. */
static GeoVerdict
decide_boxes(const GeoCall *call, const Serial *a, const Serial *b)
{
	Rect box_a, box_b;

	if (call->frame != GEO_PLANAR || call->test == GEO_DWITHIN || call->test == GEO_NEAR ||
		a->srid != b->srid || !serial_float_box(a, &box_a) || !serial_float_box(b, &box_b))
		return GEO_UNSURE;
	if (!rect_intersects(&box_a, &box_b))
		return GEO_NO;
	return call->test == GEO_BOXES_OVERLAP ? GEO_YES : GEO_UNSURE;
}

/* May args[i] be the area?  Whether a point covers a polygon is for PostGIS to say. */
static inline bool
may_be_area(const GeoCall *call, int i)
{
	return i == 0 || call->test == GEO_INTERSECTS || call->test == GEO_DWITHIN;
}

/*
 * The move of an object that stands still is a line of no length.  Whether that intersects what
 * surrounds it depends in PostGIS on the state of a cache; here it is always the point that it is.
 */
static inline void
open_operand(const GeoCall *call, Serial *value, Datum datum)
{
	const char *points;

	serial_open(value, datum);
	points = value->body + SERIAL_TAG_SIZE;
	if (unlikely(value->type == SERIAL_LINE) && value->count == 2 && call->test == GEO_INTERSECTS &&
		call->frame == GEO_PLANAR &&
		memcmp(points, points + value->stride, 2 * sizeof(double)) == 0)
	{
		value->type = SERIAL_POINT;
		value->count = 1;
	}
}

static inline GeoVerdict
decide_values(const GeoCall *call, const Serial *a, const Serial *b, double distance)
{
	GeoVerdict verdict = GEO_UNSURE;
	Probe probe;

	if (locates_points(call))
	{
		bool point_is_first = b->type != SERIAL_POINT;

		if (make_probe(&probe, call, point_is_first ? a : b, distance))
			verdict = decide_probe(call, &probe, point_is_first ? b : a,
								   may_be_area(call, point_is_first));
	}
	return verdict == GEO_UNSURE ? decide_boxes(call, a, b) : verdict;
}

/* Decide without the prepared value itself, which may be toasted. */
static GeoVerdict
decide_prepared(const GeoCall *call, const GeoPrepared *prepared, Datum other, double distance)
{
	GeoVerdict verdict = GEO_UNSURE;
	Serial value;
	Probe probe;

	open_operand(call, &value, other);
	if (make_probe(&probe, call, &value, distance) && probe.srid == prepared->srid &&
		probe.spherical == prepared->area.spherical)
		verdict = decide_area(&probe, &prepared->area);
	serial_close(&value);
	return verdict;
}

GeoVerdict
geo_decide(const GeoCall *call, const Datum *values, GeoPrepared *const *prepared, double distance)
{
	GeoVerdict verdict;
	Serial a, b;

	for (int i = 0; prepared != NULL && i < 2; i++)
		if (prepared[i] != NULL && prepared[i]->loaded && locates_points(call) &&
			may_be_area(call, i))
			return decide_prepared(call, prepared[i], values[1 - i], distance);

	open_operand(call, &a, values[0]);
	open_operand(call, &b, values[1]);
	verdict = decide_values(call, &a, &b, distance);
	serial_close(&a);
	serial_close(&b);
	return verdict;
}

bool
geo_worth_preparing(const GeoCall *call, Datum value)
{
	Serial serial;
	bool worth;

	if (!locates_points(call))
		return false;
	serial_open(&serial, value);
	worth = is_polygonal(&serial) && area_max_vertices(&serial) > FEW_VERTICES;
	serial_close(&serial);
	return worth;
}

/* Move an area into one chunk, and add its bands. */
static GeoPrepared *
pack_area(const Area *area, int32 srid)
{
	Size vertices_size = area->outline.nvertices * sizeof(Vertex);
	Size size = sizeof(GeoPrepared) + vertices_size + outline_bands_size(&area->outline);
	GeoPrepared *prepared = MemoryContextAllocHuge(CurrentMemoryContext, size);
	Vertex *vertices = (Vertex *) (prepared + 1);

	*prepared = (GeoPrepared){.loaded = true, .srid = srid, .area = *area};
	memcpy(vertices, area->outline.vertices, vertices_size);
	prepared->area.outline.vertices = vertices;
	outline_make_bands(&prepared->area.outline, vertices + area->outline.nvertices);
	return prepared;
}

GeoPrepared *
geo_prepare(const GeoCall *call, Datum value)
{
	GeoPrepared *prepared;
	Vertex *vertices;
	Serial serial;
	Area area = {0};

	serial_open(&serial, value);
	vertices =
		MemoryContextAllocHuge(CurrentMemoryContext, area_max_vertices(&serial) * sizeof(Vertex));
	if (area_load(&area, &serial, is_spherical(call, &serial), vertices))
		prepared = pack_area(&area, srid_in_frame(call, &serial));
	else
		prepared = palloc0(sizeof(GeoPrepared));
	pfree(vertices);
	serial_close(&serial);
	return prepared;
}
