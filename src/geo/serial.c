/*
 * serial.c
 *	  Reading PostGIS's serialised form in place.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "geo/geo.h"
#include "geo/serial.h"

/* In degrees: rounding, or a buffer, may take a sound shape a little past a pole. */
#define GLOBE_MARGIN 0.01

void
serial_walk_begin(SerialWalk *walk, const Serial *value)
{
	*walk = (SerialWalk){.value = value, .next = value->body};
}

/* Step into the next body; returns its number of points, 0 if it has none of its own. */
static uint32
enter_body(SerialWalk *walk)
{
	uint32 count = serial_uint32(walk->next + sizeof(uint32));

	walk->type = serial_uint32(walk->next);
	walk->next += SERIAL_TAG_SIZE;
	walk->is_hole = false;
	walk->met_empty |= count == 0;

	switch (walk->type)
	{
		case SERIAL_POINT:
		case SERIAL_LINE:
		case SERIAL_ARCS:
		case SERIAL_TRIANGLE:
			return count;
		case SERIAL_POLYGON:
			walk->ring_sizes = walk->next;
			walk->nrings = count;
			walk->next_ring = 0;
			walk->next += TYPEALIGN(sizeof(double), count * sizeof(uint32));
			return 0;
		default:
			/* A collection's members follow it, so nesting needs no recursion. */
			walk->met_unknown = walk->type < SERIAL_POINT || walk->type > SERIAL_TIN;
			return 0;
	}
}

/* Step into the polygon's next ring; returns its number of points. */
static uint32
enter_ring(SerialWalk *walk)
{
	uint32 count = serial_uint32(walk->ring_sizes + walk->next_ring * sizeof(uint32));

	walk->is_hole = walk->next_ring++ > 0;
	walk->met_empty |= count == 0;
	return count;
}

bool
serial_walk_next(SerialWalk *walk)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (walk->next_ring < walk->nrings)
			walk->npoints = enter_ring(walk);
		else if (walk->met_unknown || walk->value->end - walk->next < SERIAL_TAG_SIZE)
			return false;
		else
			walk->npoints = enter_body(walk);
	} while (walk->npoints == 0);

	walk->points = walk->next;
	walk->next += (Size) walk->npoints * walk->value->stride;
	return true;
}

bool
serial_ring_is_sound(const SerialWalk *walk)
{
	double first_x, first_y, last_x, last_y;

	serial_walk_point(walk, 0, &first_x, &first_y);
	serial_walk_point(walk, walk->npoints - 1, &last_x, &last_y);
	return walk->npoints >= 4 && first_x == last_x && first_y == last_y;
}

bool
serial_float_box(const Serial *value, Rect *box)
{
	float edges[4];
	double x, y;

	if (value->box != NULL && !(value->flags & SERIAL_GEODETIC))
	{
		memcpy(edges, value->box, sizeof(edges));
		*box = (Rect){edges[0], edges[2], edges[1], edges[3]};
		return box->xmin <= box->xmax && box->ymin <= box->ymax;
	}
	if (!serial_point(value, &x, &y) || !(fabs(x) < FLT_MAX && fabs(y) < FLT_MAX))
		return false;
	*box = (Rect){float_below(x), float_below(y), float_above(x), float_above(y)};
	return true;
}

bool
geo_point(Datum value, double *x, double *y)
{
	Serial serial;
	bool is_point;

	serial_open(&serial, value);
	is_point = serial_point(&serial, x, y);
	serial_close(&serial);
	return is_point;
}

int32
geo_srid(Datum value)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(value);
	struct varlena *header;
	int32 srid;

	if (!VARATT_IS_COMPRESSED(stored) && !VARATT_IS_EXTERNAL(stored))
		return serial_srid(VARDATA_ANY(stored));

	header = pg_detoast_datum_slice(stored, 0, SERIAL_HEADER_SIZE);
	srid = serial_srid(VARDATA(header));
	pfree(header);
	return srid;
}

/* Some sources count longitude from 0 to 360. */
bool
geo_is_off_globe(Datum value)
{
	Serial serial;
	Rect box;
	bool has_box = false;

	serial_open(&serial, value);
	if (serial.srid == SRID_WGS84 && serial_point(&serial, &box.xmin, &box.ymin))
	{
		box.xmax = box.xmin;
		box.ymax = box.ymin;
		has_box = true;
	}
	else if (serial.srid == SRID_WGS84)
		has_box = serial_float_box(&serial, &box);
	serial_close(&serial);
	return has_box && (box.xmin < -180 - GLOBE_MARGIN || box.xmax > 360 + GLOBE_MARGIN ||
					   box.ymin < -90 - GLOBE_MARGIN || box.ymax > 90 + GLOBE_MARGIN);
}
