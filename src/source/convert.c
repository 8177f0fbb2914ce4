/*
 * convert.c
 *	  Turns a JSON value into a column's, by way of the text that the column's type reads.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "geo/geo.h"
#include "source/convert.h"

#define LON_LAT 4326

/* As seconds since 1970 this is in the year 5138, and as milliseconds in 1973. */
#define LEAST_MILLISECONDS 1e11

void
converter_init(Converter *converter, Form_pg_attribute column, MemoryContext context)
{
	int32 base_typmod = column->atttypmod;
	Oid input;

	converter->typmod = column->atttypmod;
	converter->base_type = getBaseTypeAndTypmod(column->atttypid, &base_typmod);
	converter->srid = geo_declared_srid(converter->base_type, base_typmod);
	getTypeInputInfo(column->atttypid, &input, &converter->parameter);
	fmgr_info_cxt(input, &converter->input, context);
}

Datum
convert_text(Converter *converter, char *text)
{
	return InputFunctionCall(&converter->input, text, converter->parameter, converter->typmod);
}

static char *
json_text(const JsonbValue *value)
{
	return JsonbToCString(NULL, &JsonbValueToJsonb(unconstify(JsonbValue *, value))->root, 0);
}

/* A string without its quotes; anything else as JSON. */
static char *
plain_text(const JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type == jbvNumeric)
		return DatumGetCString(
			DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
	return json_text(value);
}

static double
number_of(const JsonbValue *value)
{
	return DatumGetFloat8(DirectFunctionCall1(float8in, CStringGetDatum(plain_text(value))));
}

static bool
is_array(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

static JsonbValue *
member(JsonbContainer *object, const char *name)
{
	return getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);
}

JsonbContainer *
feature_member(JsonbContainer *object, const char *name)
{
	const JsonbValue *type = member(object, "type");
	const JsonbValue *value =
		type && strcmp(plain_text(type), "Feature") == 0 ? member(object, name) : NULL;

	return value && value->type == jbvBinary && !is_array(value) ? value->val.binary.data : NULL;
}

bool
coordinates_note(Coordinates *coordinates, const char *key, int length, const JsonbValue *value)
{
	static const char *const names[] = {"lat", "latitude", "lon", "lng", "long", "longitude"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		JsonbValue *coordinate =
			names[i][1] == 'a' ? &coordinates->latitude : &coordinates->longitude;

		if (length != (int) strlen(names[i]) || pg_strncasecmp(key, names[i], length) != 0)
			continue;

		/* An empty string is how many programs spell "unknown". */
		if (value->type == jbvNumeric || (value->type == jbvString && value->val.string.len > 0))
			*coordinate = *value;
		return true;
	}
	return false;
}

/* GeoJSON and coordinates are in WGS 84, and are brought to the column's system. */
static char *
text_of_geometry(const Converter *converter, Datum geometry)
{
	Oid output;
	bool is_varlena;

	if (converter->srid != 0 && converter->srid != LON_LAT)
		geometry = geo_transform(geometry, converter->srid);
	getTypeOutputInfo(geo_geometry_type(), &output, &is_varlena);
	return OidOutputFunctionCall(output, geometry);
}

char *
text_of_coordinates(const Converter *converter, const Coordinates *coordinates)
{
	double x;
	double y;

	if (coordinates->longitude.type == jbvNull || coordinates->latitude.type == jbvNull)
		return NULL;
	x = number_of(&coordinates->longitude);
	y = number_of(&coordinates->latitude);
	if (!(fabs(x) <= 180 && fabs(y) <= 90))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("longitude %g or latitude %g is out of range", x, y));
	if (converter->srid == 0 || converter->srid == LON_LAT)
		return psprintf("SRID=%d;POINT(%s %s)", LON_LAT, float8out_internal(x),
						float8out_internal(y));
	return text_of_geometry(
		converter, geo_from_geojson(psprintf("{\"type\":\"Point\",\"coordinates\":[%s,%s]}",
											 float8out_internal(x), float8out_internal(y))));
}

/* From [lon, lat], or from an object with such keys. */
static Coordinates
coordinates_in(JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	Coordinates coordinates = {0};
	JsonbIteratorToken token;
	JsonbValue key = {0};
	JsonbValue value;
	int count = 0;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			key = value;
		else if (token == WJB_VALUE)
			(void) coordinates_note(&coordinates, key.val.string.val, key.val.string.len, &value);
		else if (token == WJB_ELEM && count < 2)
			(void) coordinates_note(&coordinates, count++ == 0 ? "lon" : "lat", 3, &value);
	}
	return coordinates;
}

/* WKT, EWKT and hexadecimal EWKB are what the type reads anyway. */
static char *
text_of_location(const Converter *converter, const JsonbValue *value)
{
	JsonbContainer *geometry;
	Coordinates coordinates;
	char *text;

	if (value->type != jbvBinary)
	{
		text = plain_text(value);
		text += strspn(text, " \t\r\n");
		if (text[0] == '{')
			return text_of_geometry(converter, geo_from_geojson(text));
		return text[0] ? text : NULL;
	}
	coordinates = coordinates_in(value->val.binary.data);
	text = text_of_coordinates(converter, &coordinates);
	if (text)
		return text;
	geometry = is_array(value) ? NULL : feature_member(value->val.binary.data, "geometry");
	return text_of_geometry(converter, geo_from_geojson(JsonbToCString(
										   NULL, geometry ? geometry : value->val.binary.data, 0)));
}

static void
append_array(StringInfo out, JsonbContainer *array)
{
	check_stack_depth();
	appendStringInfoChar(out, '{');
	for (uint32 i = 0; i < JsonContainerSize(array); i++)
	{
		const JsonbValue *element = getIthJsonbValueFromContainer(array, i);

		appendStringInfoString(out, i > 0 ? "," : "");
		if (is_array(element))
			append_array(out, element->val.binary.data);
		else if (element->type == jbvNull)
			appendStringInfoString(out, "NULL");
		else
		{
			appendStringInfoChar(out, '"');
			for (const char *c = plain_text(element); *c; c++)
			{
				if (*c == '"' || *c == '\\')
					appendStringInfoChar(out, '\\');
				appendStringInfoChar(out, *c);
			}
			appendStringInfoChar(out, '"');
		}
	}
	appendStringInfoChar(out, '}');
}

/* In UTC, which is also what a stream takes a time without a zone for. */
static char *
text_of_epoch(double epoch)
{
	Datum time = DirectFunctionCall1(
		float8_timestamptz,
		Float8GetDatum(fabs(epoch) < LEAST_MILLISECONDS ? epoch : epoch / 1000));

	return psprintf("%s +00", DatumGetCString(DirectFunctionCall1(timestamp_out, time)));
}

/* Many programs write 3 as 3.0. */
static char *
without_zero_fraction(char *text)
{
	char *point = strchr(text, '.');

	if (point && point[1 + strspn(point + 1, "0")] == '\0')
		*point = '\0';
	return text;
}

char *
text_of_value(const Converter *converter, const JsonbValue *value, bool is_json)
{
	Oid type = converter->base_type;
	StringInfoData array;

	if (value->type == jbvNull)
		return NULL;
	if (type == geo_geometry_type() || type == geo_geography_type())
		return text_of_location(converter, value);
	if (is_json && (type == JSONOID || type == JSONBOID))
		return json_text(value);
	if (value->type == jbvNumeric && (type == TIMESTAMPTZOID || type == TIMESTAMPOID))
		return text_of_epoch(number_of(value));
	if (type == INT2OID || type == INT4OID || type == INT8OID)
		return without_zero_fraction(plain_text(value));
	if (!is_array(value) || !type_is_array(type))
		return plain_text(value);
	initStringInfo(&array);
	append_array(&array, value->val.binary.data);
	return array.data;
}
