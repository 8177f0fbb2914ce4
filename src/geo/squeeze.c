/*
 * squeeze.c
 *	  A rectangle in a third of the bytes that PostGIS takes for it, or in a sixth.
 *
 * Two corners tell the rest.  Coordinates that were written as decimals, as those from a map or a
 * file are, fit in integers of half the size.
 */
#include "postgres.h"

#include "geo/geo.h"
#include "geo/serial.h"

/* The serialised form of a planar polygon with one ring of five points in two dimensions. */
typedef struct Rectangle
{
	int32 vl_len_;
	char header[SERIAL_HEADER_SIZE];
	float box[4];
	uint32 type;
	uint32 nrings;
	uint32 npoints;
	uint32 padding;
	double points[5][2];
} Rectangle;

/* Followed by the first and the third corner, as doubles or as integers. */
typedef struct Squeezed
{
	char header[SERIAL_HEADER_SIZE];
	uint8 starts_upright : 1; /* the second corner is above or below the first */
	uint8 is_decimal : 1;
	uint8 decimals : 4;
} Squeezed;

#define NCOORDINATES 4

static const double powers_of_ten[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};

StaticAssertDecl(sizeof(Rectangle) == GEO_RECTANGLE_SIZE &&
					 sizeof(Squeezed) + NCOORDINATES * sizeof(double) == GEO_SQUEEZED_SIZE,
				 "sizes of a rectangle");

static inline double
coordinate_of(const Squeezed *squeezed, int number)
{
	const char *numbers = (const char *) (squeezed + 1);

	if (!squeezed->is_decimal)
		return serial_double(numbers, number);
	return (int32) serial_uint32(numbers + number * sizeof(int32)) /
		   powers_of_ten[squeezed->decimals];
}

void
geo_unsqueeze(const char *bytes, void *value)
{
	const Squeezed *squeezed = (const Squeezed *) bytes;
	Rectangle *rectangle = value;
	double(*points)[2] = rectangle->points;
	int upright = squeezed->starts_upright ? 1 : 3;

	SET_VARSIZE(rectangle, sizeof(Rectangle));
	memcpy(rectangle->header, squeezed->header, SERIAL_HEADER_SIZE);
	rectangle->type = SERIAL_POLYGON;
	rectangle->nrings = 1;
	rectangle->npoints = lengthof(rectangle->points);
	rectangle->padding = 0;
	for (int i = 0; i < NCOORDINATES; i++)
		points[i / 2 * 2][i % 2] = coordinate_of(squeezed, i);
	points[4][0] = points[upright][0] = points[0][0];
	points[4][1] = points[4 - upright][1] = points[0][1];
	points[4 - upright][0] = points[2][0];
	points[upright][1] = points[2][1];
	for (size_t axis = 0; axis < 2; axis++)
	{
		rectangle->box[2 * axis] = float_below(Min(points[0][axis], points[2][axis]));
		rectangle->box[2 * axis + 1] = float_above(Max(points[0][axis], points[2][axis]));
	}
}

/* With as many decimals as fit.  False unless that gives the same numbers back. */
static bool
put_decimals(Squeezed *squeezed, const double *coordinates)
{
	int32 integers[NCOORDINATES];
	int decimals = lengthof(powers_of_ten) - 1;

	for (int i = 0; i < NCOORDINATES; i++)
		while (decimals >= 0 && !(fabs(coordinates[i]) * powers_of_ten[decimals] < PG_INT32_MAX))
			decimals--;
	for (int i = 0; i < NCOORDINATES; i++)
	{
		if (decimals < 0)
			return false;
		integers[i] = (int32) rint(coordinates[i] * powers_of_ten[decimals]);
		if (integers[i] / powers_of_ten[decimals] != coordinates[i])
			return false;
	}
	squeezed->is_decimal = true;
	squeezed->decimals = decimals;
	memcpy(squeezed + 1, integers, sizeof(integers));
	return true;
}

/* Whatever the value is, it is squeezed only if the very same bytes come back. */
Size
geo_squeeze(const char *bytes, Size length, char *room)
{
	Squeezed *squeezed = memset(room, 0, sizeof(Squeezed));
	double coordinates[NCOORDINATES];
	Rectangle given;
	Rectangle again;

	if (length != sizeof(Rectangle) - VARHDRSZ)
		return 0;
	SET_VARSIZE(&given, sizeof(Rectangle));
	memcpy((char *) &given + VARHDRSZ, bytes, length);
	memcpy(squeezed->header, given.header, SERIAL_HEADER_SIZE);
	squeezed->starts_upright =
		given.points[1][0] == given.points[0][0] && given.points[1][1] == given.points[2][1];
	for (int i = 0; i < NCOORDINATES; i++)
		coordinates[i] = given.points[i / 2 * 2][i % 2];
	if (!put_decimals(squeezed, coordinates))
		memcpy(squeezed + 1, coordinates, sizeof(coordinates));
	geo_unsqueeze(room, &again);
	if (memcmp((char *) &again + VARHDRSZ, bytes, length) != 0)
		return 0;
	return sizeof(Squeezed) +
		   NCOORDINATES * (squeezed->is_decimal ? sizeof(int32) : sizeof(double));
}
