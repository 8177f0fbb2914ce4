/*
 * exact.c
 *	  Reads back the GeoJSON that geo_append_json() has written.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "geo/exact.h"
#include "geo/geo.h"
#include "geo/postgis.h"
#include "geo/serial.h"

#define POINT_OPENING "{\"type\":\"Point\","
#define EPSG_OPENING "\"crs\":{\"type\":\"name\",\"properties\":{\"name\":\"EPSG:"
#define EPSG_CLOSING "\"}},"
#define COORDINATES_OPENING "\"coordinates\":["

/* Of extended well-known binary. */
#define WKB_HAS_Z 0x80000000
#define WKB_HAS_SRID 0x20000000

/* Step over a text if it comes next. */
static inline bool
skip(const char **cursor, const char *text)
{
	if (strncmp(*cursor, text, strlen(text)) != 0)
		return false;
	*cursor += strlen(text);
	return true;
}

/*
 * Step over the coordinate system if it comes next, and is named by EPSG.  Returns its code, or 0.
 */
static int32
skip_epsg(const char **cursor)
{
	int32 code = 0;

	if (!skip(cursor, EPSG_OPENING))
		return 0;
	for (; **cursor >= '0' && **cursor <= '9' && code < PG_INT32_MAX / 100; (*cursor)++)
		code = 10 * code + (**cursor - '0');
	return skip(cursor, EPSG_CLOSING) ? code : 0;
}

/* GeoJSON has 15 decimal places.  A number from 10 up needs no more; a smaller one may. */
static inline bool
is_short(double number)
{
	double size = fabs(number);

	if (size >= 10)
		return size < 1e15;
	return size >= 1e-4 ? rint(number * 1e14) / 1e14 == number : size == 0 && !signbit(number);
}

static bool
has_short_coordinates(const Serial *value)
{
	SerialWalk walk;
	bool all = true;

	serial_walk_begin(&walk, value);
	while (all && serial_walk_next(&walk))
		for (Size i = 0; all && i < (Size) walk.npoints * value->stride; i += sizeof(double))
			all = is_short(serial_double(walk.points + i, 0));
	return all && !walk.met_empty && !walk.met_unknown;
}

/* The coordinate system follows the type. */
bool
geo_json_is_exact(Datum value, const char *json)
{
	const char *cursor = strchr(json, ',') + 1;
	Serial serial;
	bool is_exact;

	serial_open(&serial, value);
	is_exact = serial.type <= SERIAL_MULTIPOLYGON && serial.count > 0 &&
			   !(serial.flags & SERIAL_M) && skip_epsg(&cursor) == serial.srid &&
			   has_short_coordinates(&serial);
	serial_close(&serial);
	return is_exact;
}

/* Hexadecimal extended well-known binary, which PostGIS reads fastest; NULL if it is no point. */
static char *
point_to_text(const char *cursor)
{
	char binary[1 + 2 * sizeof(uint32) + 3 * sizeof(double)];
	uint32 head[2] = {SERIAL_POINT | WKB_HAS_SRID};
	char *to = binary + 1 + sizeof(head);
	char *hex;
	int ndims = 0;

	if (!skip(&cursor, POINT_OPENING))
		return NULL;
	head[1] = skip_epsg(&cursor);
	if (!skip(&cursor, COORDINATES_OPENING))
		return NULL;
	do
	{
		char *end;
		double coordinate = strtod(cursor, &end);

		if (end == cursor)
			return NULL;
		memcpy(to, &coordinate, sizeof(double));
		to += sizeof(double);
		cursor = end;
	} while (++ndims < 3 && skip(&cursor, ","));
	if (ndims < 2 || *cursor != ']')
		return NULL;
#ifdef WORDS_BIGENDIAN
	binary[0] = 0;
#else
	binary[0] = 1;
#endif
	head[0] |= ndims == 3 ? WKB_HAS_Z : 0;
	memcpy(binary + 1, head, sizeof(head));
	hex = palloc(2 * sizeof(binary) + 1);
	hex[hex_encode(binary, to - binary, hex)] = '\0';
	return hex;
}

char *
geo_json_to_text(const char *json)
{
	char *text = point_to_text(json);
	bool is_varlena;
	Datum value;
	Oid output;

	if (text)
		return text;
	value =
		OidFunctionCall1(postgis_function("st_geomfromgeojson", "t"), CStringGetTextDatum(json));
	if (!strstr(json, "\"crs\""))
		value = OidFunctionCall2(postgis_function("st_setsrid", "mi"), value, Int32GetDatum(0));
	getTypeOutputInfo(geo_geometry_type(), &output, &is_varlena);
	return OidOutputFunctionCall(output, value);
}
