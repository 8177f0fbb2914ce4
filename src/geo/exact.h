/*
 * exact.h
 *	  Reads back the GeoJSON that geo_append_json() has written.
 */
#ifndef TORNADO_GEO_EXACT_H
#define TORNADO_GEO_EXACT_H

/* Will geo_json_to_text() give every bit of a geometry or geography?  The JSON is terminated. */
extern bool geo_json_is_exact(Datum value, const char *json);

/* Text for the input function of either type.  Without a coordinate system it has no SRID. */
extern char *geo_json_to_text(const char *json);

#endif
