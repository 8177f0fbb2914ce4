/*
 * fit.c
 *	  Makes a geometry that comes from outside fit a geometry or geography column.
 */
#include "postgres.h"

#include "geo/fit.h"
#include "geo/geo.h"
#include "geo/postgis.h"
#include "geo/serial.h"

#define TYPMOD_M 0x01
#define TYPMOD_Z 0x02
#define TYPMOD_KIND(typmod) (((typmod) &0xFC) >> 2)

/* A transformed 180 may be a little more. */
#define ROUNDING_DEGREES 1e-9

bool
geo_column_has_z(int32 typmod)
{
	return typmod >= 0 && (typmod & TYPMOD_Z);
}

bool
geo_column_is_flat(int32 typmod)
{
	return typmod >= 0 && !(typmod & (TYPMOD_Z | TYPMOD_M));
}

void
geo_check_degrees(Datum geometry)
{
	Serial serial;
	SerialWalk walk;

	serial_open(&serial, geometry);
	serial_walk_begin(&walk, &serial);
	while (serial_walk_next(&walk))
		for (uint32 i = 0; i < walk.npoints; i++)
		{
			double x;
			double y;

			serial_walk_point(&walk, i, &x, &y);
			if (!(fabs(x) <= 180 + ROUNDING_DEGREES && fabs(y) <= 90 + ROUNDING_DEGREES))
				ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("longitude %g or latitude %g is out of range", x, y));
		}
	serial_close(&serial);
}

Datum
geo_fit(Datum geometry, int32 typmod, int32 srid)
{
	Serial serial;

	serial_open(&serial, geometry);
	serial_close(&serial);
	if (geo_column_is_flat(typmod) && (serial.flags & (SERIAL_Z | SERIAL_M)))
		geometry = OidFunctionCall1(postgis_function("st_force2d", "m"), geometry);
	if (typmod >= 0 && serial.type <= SERIAL_POLYGON &&
		(uint32) TYPMOD_KIND(typmod) == serial.type + (SERIAL_MULTIPOINT - SERIAL_POINT))
		geometry = OidFunctionCall1(postgis_function("st_multi", "m"), geometry);
	if (srid > 0 && serial.srid > 0 && serial.srid != srid)
		geometry = geo_transform(geometry, srid);
	return geometry;
}
