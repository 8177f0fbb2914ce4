/*
 * squeeze.c
 *	  A rectangle in a third of the bytes that PostGIS takes for it.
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

/* Its header, its first and third corner, and whether the second is above or below the first. */
#define FIRST_CORNER SERIAL_HEADER_SIZE
#define THIRD_CORNER (FIRST_CORNER + 2 * sizeof(double))
#define STARTS_UPRIGHT (THIRD_CORNER + 2 * sizeof(double))

StaticAssertDecl(sizeof(Rectangle) == GEO_RECTANGLE_SIZE && STARTS_UPRIGHT + 1 == GEO_SQUEEZED_SIZE,
				 "sizes of a rectangle");

void
geo_unsqueeze(const char *squeezed, void *value)
{
	Rectangle *rectangle = value;
	double(*points)[2] = rectangle->points;
	int upright = squeezed[STARTS_UPRIGHT] ? 1 : 3;

	*rectangle =
		(Rectangle){.type = SERIAL_POLYGON, .nrings = 1, .npoints = lengthof(rectangle->points)};
	SET_VARSIZE(rectangle, sizeof(Rectangle));
	memcpy(rectangle->header, squeezed, SERIAL_HEADER_SIZE);
	memcpy(points[0], squeezed + FIRST_CORNER, sizeof(points[0]));
	memcpy(points[2], squeezed + THIRD_CORNER, sizeof(points[0]));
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

/* Whatever the value is, it is squeezed only if the very same bytes come back. */
bool
geo_squeeze(const char *bytes, Size length, char *squeezed)
{
	Rectangle given;
	Rectangle again;

	if (length != sizeof(Rectangle) - VARHDRSZ)
		return false;
	SET_VARSIZE(&given, sizeof(Rectangle));
	memcpy((char *) &given + VARHDRSZ, bytes, length);
	memcpy(squeezed, given.header, SERIAL_HEADER_SIZE);
	memcpy(squeezed + FIRST_CORNER, given.points[0], sizeof(given.points[0]));
	memcpy(squeezed + THIRD_CORNER, given.points[2], sizeof(given.points[0]));
	squeezed[STARTS_UPRIGHT] = (char) (given.points[1][0] == given.points[0][0] &&
									   given.points[1][1] == given.points[2][1]);
	geo_unsqueeze(squeezed, &again);
	return memcmp((char *) &again + VARHDRSZ, bytes, length) == 0;
}
