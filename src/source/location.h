/*
 * location.h
 *	  Reads a location from a message: GeoJSON, a longitude and a latitude, or PostGIS's own forms.
 */
#ifndef TORNADO_SOURCE_LOCATION_H
#define TORNADO_SOURCE_LOCATION_H

#include "fmgr.h"

#include "source/value.h"

/* For one spatial column. */
typedef struct LocationReader
{
	int32 typmod;
	int32 srid; /* that the column declares, or 0 */
	bool is_geography;
	FmgrInfo from_text;
	FmgrInfo from_binary;
} LocationReader;

/* The values of the keys that name a longitude and a latitude.  Zeroed, it has neither. */
typedef struct Coordinates
{
	Value longitude;
	Value latitude;
} Coordinates;

/* The type is geometry or geography, and no domain. */
extern void location_reader_init(LocationReader *reader, Oid type, int32 typmod);

/* Where the value of a key of this name belongs; NULL if it names neither. */
extern Value *coordinate_named(Coordinates *coordinates, const char *key, int length);

/* Is it a number, or a string that is not empty? */
extern bool coordinate_is_given(const Value *value);

/* Is this "type", which may be NULL, that of a GeoJSON geometry? */
extern bool location_names_geometry(const JsonbValue *type);

/*
 * These return a geometry that fits the column, or 0 for a location that is unknown.  They raise an
 * error rather than return another place.  "crs" is that of the surrounding GeoJSON, or NULL.
 */
extern Datum location_of_coordinates(LocationReader *reader, const Coordinates *coordinates);
extern Datum location_of_value(LocationReader *reader, const Value *value, const JsonbValue *crs);

#endif
