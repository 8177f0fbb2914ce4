/*
 * bounds_test.c
 *	  Reading serialised values in every form, and bounding them.
 */
#include "postgres.h"

#include "geo/geo.h"
#include "geo/postgis.h"
#include "geo/serial.h"
#include "geo/sphere.h"
#include "unit.h"

#define TRIALS 20000
#define DEGREES_PER_RADIAN (180 / M_PI)
#define MEAN_RADIUS 6371008.8

/* Nothing here is toasted. */
struct varlena *
pg_detoast_datum_packed(struct varlena *datum)
{
	abort();
}

/* Nor in another SRID. */
double
postgis_least_radius(int32 srid)
{
	abort();
}

static char *
put(char *at, const void *bytes, Size size)
{
	memcpy(at, bytes, size);
	return at + size;
}

/* A point, line or one-ring polygon in SRID 4326, with a short header if it fits. */
static Datum
serialise(uint8 flags, SerialType type, uint32 npoints, const double *xy)
{
	int ndims = 2 + ((flags & SERIAL_Z) != 0) + ((flags & SERIAL_M) != 0);
	uint32 polygon_tag[] = {type, 1, npoints, 0};
	char bytes[1024] = {0, SRID_WGS84 >> 8, (char) SRID_WGS84, (char) flags};
	char *at = bytes + SERIAL_HEADER_SIZE;
	char *value;
	Size size;

	if ((flags & SERIAL_VERSION_2) && (flags & SERIAL_EXTENDED))
		at += sizeof(uint64);
	if (flags & SERIAL_BOX)
		at += sizeof(float) * 2 * ((flags & SERIAL_GEODETIC) ? 3 : ndims);
	if (type == SERIAL_POLYGON)
		at = put(at, polygon_tag, sizeof(polygon_tag));
	else
		at = put(at, (uint32[]){type, npoints}, SERIAL_TAG_SIZE);
	for (Size i = 0; i < npoints; i++)
		at = put(at, (double[]){xy[2 * i], xy[2 * i + 1], 1e9, -1e9}, ndims * sizeof(double));

	size = at - bytes;
	value = palloc(size + (size < VARATT_SHORT_MAX ? VARHDRSZ_SHORT : VARHDRSZ));
	if (size < VARATT_SHORT_MAX)
		SET_VARSIZE_SHORT(value, size + VARHDRSZ_SHORT);
	else
		SET_VARSIZE(value, size + VARHDRSZ);
	memcpy(VARDATA_ANY(value), bytes, size);
	return PointerGetDatum(value);
}

static Datum
point(double x, double y)
{
	return serialise(SERIAL_VERSION_2, SERIAL_POINT, 1, (double[]){x, y});
}

/* Does the reach of a value meet the bounds of a point? */
static bool
reaches(Datum value, GeoFrame frame, double distance, double x, double y)
{
	Rect reach[GEO_MAX_RECTS], bounds[GEO_MAX_RECTS];
	int nreach = geo_reach(value, frame, distance, reach);
	int nbounds = geo_bounds(point(x, y), frame, 0, bounds);
	bool meet = false;

	for (int i = 0; i < nreach * nbounds; i++)
		meet |= rect_intersects(&reach[i / nbounds], &bounds[i % nbounds]);
	return meet;
}

static bool
reaches_vector(Datum value, GeoFrame frame, double distance, Vector place)
{
	return reaches(value, frame, distance, atan2(place.y, place.x) * DEGREES_PER_RADIAN,
				   atan2(place.z, hypot(place.x, place.y)) * DEGREES_PER_RADIAN);
}

static Vector
mix(Vector a, double of_a, Vector b, double of_b)
{
	return (Vector){a.x * of_a + b.x * of_b, a.y * of_a + b.y * of_b, a.z * of_a + b.z * of_b};
}

/* Often on a limit or an axis, or near one. */
static double
random_degrees(int limit)
{
	double degrees = 90 * random_int(-limit / 90, limit / 90);

	if (random_chance(0.6))
		return random_double(-limit, limit);
	return random_chance(0.5) ? degrees : degrees * (1 - pow(10, random_double(-14, -1)));
}

static bool
form_is_read(uint8 flags)
{
	static const double box[] = {1, 2, 1, 4, 3, 4, 3, 2, 1, 2};
	GeoCall covers = {.test = GEO_COVERS, .frame = GEO_PLANAR};
	Datum values[] = {serialise(flags, SERIAL_POLYGON, 5, box),
					  serialise(flags, SERIAL_POINT, 1, (double[]){3, 2.5})};
	Rect rects[GEO_MAX_RECTS];
	double x, y;

	return geo_point(values[1], &x, &y) && x == 3 && y == 2.5 && !geo_point(values[0], &x, &y) &&
		   geo_decide(&covers, values, NULL, 0) == GEO_YES &&
		   reaches(values[0], GEO_PLANAR, 0, 3, 4) &&
		   !reaches(values[0], GEO_PLANAR, 0, 3.001, 4) &&
		   geo_bounds(serialise(flags, SERIAL_POINT, 0, NULL), GEO_SPHERE, 9, rects) == 0;
}

static void
test_forms(void)
{
	bool right = true;

	for (int flags = 0; flags < 2 * SERIAL_VERSION_2; flags++)
		right &= form_is_read(flags);
	ok(right, "both versions, with any flags");
}

static void
test_points(void)
{
	Rect rects[GEO_MAX_RECTS];
	Datum place = point(10.1, 50);

	for (GeoFrame frame = GEO_PLANAR; frame <= GEO_SPHERE_BOX; frame++)
	{
		ok(geo_bounds(place, frame, 0, rects) == 1 && rects[0].xmin == 10.1 &&
			   rects[0].xmax == 10.1 && rects[0].ymin == 50 && rects[0].ymax == 50,
		   "frame %d: a point's bounds are the point", frame);
		ok(reaches(place, frame, 0, 10.1 + 1e-12, 50) && !reaches(place, frame, 0, 10.101, 50),
		   "frame %d: its reach is a little more", frame);
		ok(reaches(place, frame, NAN, -99, -9) && reaches(place, frame, INFINITY, -99, -9) &&
			   reaches(point(NAN, 0), frame, 0, 5, 5) &&
			   reaches(point(0, INFINITY), frame, 0, 5, 5),
		   "frame %d: what is not finite is everywhere", frame);
		ok(reaches(place, frame, -1, 10.1, 50), "frame %d: a negative distance counts as 0", frame);
	}
	ok(reaches(place, GEO_PLANAR, 0, nextafter(nextafterf(10.1F, 99), 0), 50),
	   "points whose boxes of floats touch");
	ok(reaches(point(180, 5), GEO_SPHERE, 0, -180, 5), "180 and -180 are one line");
	ok(reaches(point(10, 90), GEO_SPHERE, 0, -70, 90), "a pole has every longitude");
	ok(reaches(point(190, 100), GEO_SPHERE, 0, -170, 80), "coordinates are coerced");
	ok(geo_bounds(point(179.999, 0), GEO_SPHERE, 500, rects) == 2, "a circle is cut in two");
	ok(!reaches(place, GEO_SPHERE, 1000, 10.1, 50.0091) &&
		   !reaches(place, GEO_SPHERE, 1000, 10.1142, 50),
	   "a circle's bounds are within about a hundredth");
}

static bool
circle_is_bounded(void)
{
	double lon = random_degrees(180);
	double lat = random_degrees(90);
	double angle = M_PI * pow(10, random_double(-9, 0));
	double bearing = random_double(0, 2 * M_PI);
	Tangent plane;
	Vector heading;

	tangent_init(&plane, lon, lat);
	heading = mix(plane.north, cos(bearing), plane.east, sin(bearing));
	return reaches_vector(point(lon, lat), GEO_SPHERE, angle * MEAN_RADIUS,
						  mix(plane.up, cos(angle), heading, sin(angle)));
}

/* A place on a random line, or in a random triangle, must be in its bounds. */
static bool
figure_is_bounded(SerialType type, GeoFrame frame)
{
	double size = pow(10, random_double(-5, 2.3));
	double xy[8] = {random_degrees(180), random_degrees(90)};
	int ncorners = type == SERIAL_LINE ? 2 : 3;
	Vector place = sphere_vector(xy[0], xy[1]);

	for (Size i = 1; i < ncorners; i++)
	{
		xy[2 * i] = random_chance(0.2) ? random_degrees(180) : xy[0] + random_double(-size, size);
		xy[2 * i + 1] = xy[1] + random_double(-size, size);
		sphere_coerce(&xy[2 * i], &xy[2 * i + 1]);
		place = mix(place, random_double(0, 1), sphere_vector(xy[2 * i], xy[2 * i + 1]),
					random_double(0, 1));
	}
	xy[6] = xy[0];
	xy[7] = xy[1];
	return reaches_vector(serialise(SERIAL_VERSION_2, type, type == SERIAL_LINE ? 2 : 4, xy), frame,
						  0, place);
}

static void
test_globe(void)
{
	static const double dateline[] = {178, 39, -179, 39, -179, 42, 178, 42, 178, 39};
	static const double cap[] = {0, 80, 120, 80, -120, 80, 0, 80};
	Datum value;
	bool circles = true, lines = true, triangles = true;

	for (int i = 0; i < TRIALS; i++)
	{
		GeoFrame frame = i % 2 ? GEO_SPHERE : GEO_SPHERE_BOX;

		circles &= circle_is_bounded();
		lines &= figure_is_bounded(SERIAL_LINE, frame);
		triangles &= figure_is_bounded(SERIAL_POLYGON, frame);
	}
	ok(circles, "circles are within their bounds");
	ok(lines, "great-circle arcs are within their bounds");
	ok(triangles, "triangles are within their bounds");

	value = serialise(SERIAL_VERSION_2, SERIAL_POLYGON, 5, dateline);
	ok(reaches(value, GEO_SPHERE, 0, -179.5, 42.005) &&
		   !reaches(value, GEO_SPHERE, 0, 177.99, 40) && !reaches(value, GEO_SPHERE, 0, 179, 42.02),
	   "a polygon across the antimeridian is bounded tightly");
	value = serialise(SERIAL_VERSION_2, SERIAL_POLYGON, 4, cap);
	ok(reaches(value, GEO_SPHERE, 0, 33, 89.9) && !reaches(value, GEO_SPHERE, 0, 0, 79.9),
	   "so is one around a pole");
}

void
unit_main(void)
{
	test_forms();
	test_points();
	test_globe();
}
