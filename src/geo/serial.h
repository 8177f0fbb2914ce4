/*
 * serial.h
 *	  Reading PostGIS's serialised form in place.  Private to this folder.
 *
 * After the varlena header come three bytes of SRID, a byte of flags, eight more bytes of flags
 * (optional, in version 2 only), an optional box of floats, and the body.  A body is a type and a
 * count, followed by that many points, by that many ring sizes and the rings' points, or by that
 * many bodies.  Nothing here assumes alignment.
 */
#ifndef TORNADO_SERIAL_H
#define TORNADO_SERIAL_H

#include <float.h>

#include "fmgr.h"

#include "base/compat.h"
#include "geo/rect.h"

#define SRID_WGS84 4326

#define SERIAL_Z 0x01
#define SERIAL_M 0x02
#define SERIAL_BOX 0x04
#define SERIAL_GEODETIC 0x08
#define SERIAL_EXTENDED 0x10 /* means something else in version 1 */
#define SERIAL_VERSION_2 0x40

#define SERIAL_HEADER_SIZE 4 /* the SRID and the flags */
#define SERIAL_TAG_SIZE 8	 /* a type and a count */

typedef enum SerialType
{
	SERIAL_POINT = 1,
	SERIAL_LINE,
	SERIAL_POLYGON,
	SERIAL_MULTIPOINT,
	SERIAL_MULTILINE,
	SERIAL_MULTIPOLYGON,
	SERIAL_COLLECTION,
	SERIAL_ARCS,
	SERIAL_COMPOUND_CURVE,
	SERIAL_CURVE_POLYGON,
	SERIAL_MULTICURVE,
	SERIAL_MULTISURFACE,
	SERIAL_POLYHEDRON,
	SERIAL_TRIANGLE,
	SERIAL_TIN
} SerialType;

/* An opened value. */
typedef struct Serial
{
	const char *box; /* NULL if none is cached */
	const char *body;
	const char *end;
	void *copy; /* of a toasted value */
	int32 srid;
	uint32 type;
	uint32 count;
	uint8 stride; /* bytes a point */
	uint8 flags;
} Serial;

/* A walk over the runs of points in a value: its points, lines and rings that are not empty. */
typedef struct SerialWalk
{
	/* The present run. */
	const char *points;
	uint32 npoints;
	uint32 type;
	bool is_hole;

	/* What was met so far. */
	bool met_empty;
	bool met_unknown; /* a type of a later PostGIS, which ends the walk */

	const Serial *value;
	const char *next;
	const char *ring_sizes;
	uint32 nrings;
	uint32 next_ring;
} SerialWalk;

extern void serial_walk_begin(SerialWalk *walk, const Serial *value);
extern bool serial_walk_next(SerialWalk *walk);

/* Is the present run a ring as PostGIS's parser demands it: closed, of four points or more? */
extern bool serial_ring_is_sound(const SerialWalk *walk);

/* The box that && compares on geometry.  False for an empty value, or if it is not at hand. */
extern bool serial_float_box(const Serial *value, Rect *box);

/* The next float away from zero, or towards it.  That is what nextafterf() does, with a call. */
static inline float
float_step(float number, int32 step)
{
	int32 bits;

	memcpy(&bits, &number, sizeof(bits));
	bits += step;
	memcpy(&number, &bits, sizeof(bits));
	return number;
}

/* The floats on either side of a number that is within their range, as in PostGIS's boxes. */
static inline float
float_below(double number)
{
	float nearest = (float) number;

	return float_step(nearest, (nearest > number) * (number < 0 ? 1 : -1));
}

static inline float
float_above(double number)
{
	float nearest = (float) number;

	return float_step(nearest, (nearest < number) * (number < 0 ? -1 : 1));
}

static inline uint32
serial_uint32(const char *bytes)
{
	uint32 result;

	memcpy(&result, bytes, sizeof(result));
	return result;
}

/* Coordinate number i from the start of a point. */
static inline double
serial_double(const char *bytes, int i)
{
	double result;

	memcpy(&result, bytes + i * sizeof(double), sizeof(result));
	return result;
}

/* The SRID has 21 bits and a sign, most significant byte first. */
static inline int32
serial_srid(const char *header)
{
	const uint8 *bytes = (const uint8 *) header;
	int32 field = bytes[0] << 16 | bytes[1] << 8 | bytes[2];

	return (field & 0x0FFFFF) - (field & 0x100000);
}

static inline void
serial_open(Serial *value, Datum datum)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(datum);
	const char *at;
	int ndims;

	value->copy = NULL;
	if (unlikely(VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored)))
		value->copy = stored = pg_detoast_datum_packed(stored);

	at = VARDATA_ANY(stored);
	value->end = at + VARSIZE_ANY_EXHDR(stored);
	value->srid = serial_srid(at);
	value->flags = (uint8) at[SERIAL_HEADER_SIZE - 1];
	ndims = 2 + ((value->flags & SERIAL_Z) != 0) + ((value->flags & SERIAL_M) != 0);
	value->stride = ndims * sizeof(double);

	at += SERIAL_HEADER_SIZE;
	if ((value->flags & SERIAL_VERSION_2) && (value->flags & SERIAL_EXTENDED))
		at += sizeof(uint64);
	value->box = NULL;
	if (value->flags & SERIAL_BOX)
	{
		value->box = at;
		at += 2 * sizeof(float) * ((value->flags & SERIAL_GEODETIC) ? 3 : ndims);
	}
	value->body = at;
	value->type = serial_uint32(at);
	value->count = serial_uint32(at + sizeof(uint32));
}

static inline void
serial_close(Serial *value)
{
	if (unlikely(value->copy != NULL))
		pfree(value->copy);
}

/* Read a point; false for anything else, and for an empty point. */
static inline bool
serial_point(const Serial *value, double *x, double *y)
{
	if (value->type != SERIAL_POINT || value->count == 0)
		return false;
	*x = serial_double(value->body + SERIAL_TAG_SIZE, 0);
	*y = serial_double(value->body + SERIAL_TAG_SIZE, 1);
	return true;
}

/* The first two coordinates of point i of the present run. */
static inline void
serial_walk_point(const SerialWalk *walk, uint32 i, double *x, double *y)
{
	const char *point = walk->points + (Size) i * walk->value->stride;

	*x = serial_double(point, 0);
	*y = serial_double(point, 1);
}

/* The SRID that a value has once it is cast to geography. */
static inline int32
serial_geodetic_srid(const Serial *value)
{
	return value->srid <= 0 ? SRID_WGS84 : value->srid;
}

#endif
