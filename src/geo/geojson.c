/*
 * geojson.c
 *	  GeoJSON in and out.
 *
 * to_jsonb() writes a geometry through PostGIS's cast to json.  That names the coordinate system,
 * leaves out M, and rounds a number's shortest decimal form to 15 places, half to even.
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/extension.h"
#include "geo/geo.h"
#include "geo/postgis.h"
#include "geo/serial.h"

#define MAX_DECIMALS 15

/* Numbers that PostgreSQL writes without an exponent. */
#define LEAST_PLAIN 1e-4
#define PLAIN_LIMIT 1e15

#define COORDINATES_KEY "\"coordinates\":["

/* How PostGIS begins a point in some SRID, up to its first coordinate. */
typedef struct Opening
{
	struct Opening *next;
	int32 srid;
	int length;
	char text[FLEXIBLE_ARRAY_MEMBER];
} Opening;

/* Naming an SRID costs PostGIS a query, so the cast and its cache are kept. */
typedef struct Writer
{
	MemoryContext memory;
	uint64 generation; /* 0 while PostGIS runs: an error may leave its cache broken */
	FmgrInfo to_geometry;
	FmgrInfo to_json;
	Opening *openings;
} Writer;

static Writer writer;

/* Start afresh if PostGIS may have changed, or has failed. */
static void
refresh_writer(void)
{
	uint64 generation = extension_generation();

	if (likely(writer.generation == generation))
		return;
	if (writer.memory == NULL)
		writer.memory =
			AllocSetContextCreate(TopMemoryContext, "Tornado GeoJSON", ALLOCSET_SMALL_SIZES);
	MemoryContextReset(writer.memory);
	writer.openings = NULL;
	fmgr_info_cxt(postgis_to_geometry(), &writer.to_geometry, writer.memory);
	fmgr_info_cxt(postgis_function("json", "m"), &writer.to_json, writer.memory);
	writer.generation = generation;
}

/* What PostGIS writes.  That is not always JSON (NaN), and then this fails as to_jsonb() does. */
static char *
postgis_json(Datum value, bool is_geography)
{
	uint64 generation = writer.generation;
	char *json;

	writer.generation = 0;
	if (is_geography)
		value = FunctionCall1(&writer.to_geometry, value);
	json = TextDatumGetCString(FunctionCall1(&writer.to_json, value));
	writer.generation = generation;

	DirectFunctionCall1(json_in, CStringGetDatum(json));
	return json;
}

static const Opening *
find_opening(int32 srid)
{
	const Opening *opening = writer.openings;

	while (opening != NULL && opening->srid != srid)
		opening = opening->next;
	return opening;
}

/* Learn from a point that PostGIS wrote, unless its SRID has no name yet. */
static void
remember_opening(int32 srid, const char *json)
{
	const char *key = strstr(json, COORDINATES_KEY);
	Opening *opening;
	int length;

	if (key == NULL || (srid != 0 && strstr(json, "\"crs\"") == NULL))
		return;
	length = (int) (key - json + strlen(COORDINATES_KEY));
	opening = MemoryContextAlloc(writer.memory, offsetof(Opening, text) + length);
	opening->next = writer.openings;
	opening->srid = srid;
	opening->length = length;
	memcpy(opening->text, json, length);
	writer.openings = opening;
}

/* Add one to the last digit; a nine that is carried out of the number must have a digit before. */
static void
round_up(char *last)
{
	for (; *last == '9' || *last == '.'; last--)
		if (*last == '9')
			*last = '0';
	(*last)++;
}

/* Drop the decimals from "cut" on; returns the new end.  The number has no trailing zeroes. */
static char *
round_decimals(char *cut, const char *end)
{
	bool is_half = *cut == '5' && cut + 1 == end;

	if (is_half ? (cut[-1] - '0') % 2 == 1 : *cut >= '5')
		round_up(cut - 1);
	while (cut[-1] == '0')
		cut--;
	return cut[-1] == '.' ? cut - 1 : cut;
}

/* Append a coordinate for which is_plain() holds. */
static void
append_coordinate(StringInfo out, double number)
{
	char buffer[1 + DOUBLE_SHORTEST_DECIMAL_LEN] = "0";
	char *end = buffer + 1 + double_to_shortest_decimal_bufn(fabs(number), buffer + 1);
	char *point = memchr(buffer, '.', end - buffer);
	char *start;

	if (point != NULL && end - point > 1 + MAX_DECIMALS)
		end = round_decimals(point + 1 + MAX_DECIMALS, end);
	start = buffer[0] == '0' ? buffer + 1 : buffer;
	if (number < 0)
		appendStringInfoCharMacro(out, '-');
	appendBinaryStringInfo(out, start, (int) (end - start));
}

static inline bool
is_plain(double number)
{
	return number == 0 || (fabs(number) >= LEAST_PLAIN && fabs(number) < PLAIN_LIMIT);
}

/* Read a point whose coordinates are all plain; returns their number, 0 for any other value. */
static int
read_plain_point(const Serial *value, double *coordinates)
{
	int ndims = (value->flags & SERIAL_Z) ? 3 : 2;

	if (value->type != SERIAL_POINT || value->count == 0)
		return 0;
	for (int i = 0; i < ndims; i++)
	{
		coordinates[i] = serial_double(value->body + SERIAL_TAG_SIZE, i);
		if (!is_plain(coordinates[i]))
			return 0;
	}
	return ndims;
}

void
geo_append_json(StringInfo out, Datum value, Oid type)
{
	const Opening *opening;
	double coordinates[3];
	Serial serial;
	int ndims;

	refresh_writer();
	serial_open(&serial, value);
	ndims = read_plain_point(&serial, coordinates);
	opening = ndims > 0 ? find_opening(serial.srid) : NULL;

	if (opening != NULL)
	{
		appendBinaryStringInfo(out, opening->text, opening->length);
		for (int i = 0; i < ndims; i++)
		{
			append_coordinate(out, coordinates[i]);
			appendStringInfoCharMacro(out, i + 1 < ndims ? ',' : ']');
		}
		appendStringInfoCharMacro(out, '}');
	}
	else
	{
		char *json = postgis_json(serial.copy != NULL ? PointerGetDatum(serial.copy) : value,
								  type != geo_geometry_type() && (serial.flags & SERIAL_GEODETIC));

		appendStringInfoString(out, json);
		if (ndims > 0)
			remember_opening(serial.srid, json);
		pfree(json);
	}
	serial_close(&serial);
}

Datum
geo_transform(Datum value, int32 srid)
{
	return OidFunctionCall2(postgis_function("st_transform", "mi"), value, Int32GetDatum(srid));
}

/* Parse GeoJSON, and bring it to WGS 84 if it names another coordinate system. */
static Datum
parse_geojson(const char *json)
{
	Datum value =
		OidFunctionCall1(postgis_function("st_geomfromgeojson", "t"), CStringGetTextDatum(json));

	return geo_srid(value) == SRID_WGS84 ? value : geo_transform(value, SRID_WGS84);
}

Datum
geo_from_geojson(const char *json)
{
	MemoryContext memory = CurrentMemoryContext;
	volatile Datum value = (Datum) 0;

	PG_TRY();
	{
		value = parse_geojson(json);
	}
	PG_CATCH();
	{
		ErrorData *error;

		/* PostGIS reports bad input as an internal error. */
		if (geterrcode() != ERRCODE_INTERNAL_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid GeoJSON geometry"),
			 errdetail("PostGIS reports: %s.", error->message),
			 errhint(
				 "Give an object with \"type\" and \"coordinates\", such as the \"geometry\" of a Feature.")));
	}
	PG_END_TRY();
	return value;
}
