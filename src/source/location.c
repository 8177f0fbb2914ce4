/*
 * location.c
 *	  Reads a location from a message.
 *
 * PostGIS's reader of GeoJSON takes null, or any string, for the number 0, and sees only the "crs"
 * of the geometry itself.  So GeoJSON is checked here, and handed to PostGIS as extended WKB.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "geo/fit.h"
#include "geo/geo.h"
#include "source/location.h"

#define LON_LAT 4326
#define MAX_SRID 998999

#define WKB_BIG_ENDIAN 0
#define WKB_HAS_Z 0x80000000
#define WKB_HAS_SRID 0x20000000

/* WKB's numbers for them. */
typedef enum Kind
{
	KIND_NONE,
	KIND_POINT,
	KIND_LINE,
	KIND_POLYGON,
	KIND_MULTIPOINT,
	KIND_MULTILINE,
	KIND_MULTIPOLYGON,
	KIND_COLLECTION
} Kind;

typedef struct Writer
{
	StringInfoData wkb;
	int32 srid; /* for the first header; then 0 */
	bool writes_z;
	bool lacks_z; /* some position so far */
} Writer;

void
location_reader_init(LocationReader *reader, Oid type, int32 typmod)
{
	Oid function;
	Oid parameter;

	*reader =
		(LocationReader){typmod, geo_declared_srid(type, typmod), type == geo_geography_type()};
	getTypeInputInfo(geo_geometry_type(), &function, &parameter);
	fmgr_info(function, &reader->from_text);
	getTypeBinaryInputInfo(geo_geometry_type(), &function, &parameter);
	fmgr_info(function, &reader->from_binary);
}

Value *
coordinate_named(Coordinates *coordinates, const char *key, int length)
{
	static const char *const names[] = {"lat", "latitude", "lon", "lng", "long", "longitude"};

	for (size_t i = 0; i < lengthof(names) && length > 0 && pg_ascii_tolower(key[0]) == 'l'; i++)
		if (length == (int) strlen(names[i]) && pg_strncasecmp(key, names[i], length) == 0)
			return names[i][1] == 'a' ? &coordinates->latitude : &coordinates->longitude;
	return NULL;
}

static void
refuse(const char *why)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid location: %s", why));
}

/* An empty string is how many programs spell "unknown". */
static bool
is_unknown(const Value *value)
{
	return value->form == VALUE_NULL ||
		   (value->form != VALUE_TYPED && json_is_word(&value->json, ""));
}

bool
coordinate_is_given(const Value *value)
{
	return !is_unknown(value) && (value->form == VALUE_TYPED || value->json.type == jbvNumeric ||
								  value->json.type == jbvString);
}

static Value
element(JsonbContainer *array, uint32 index)
{
	return value_of_json(getIthJsonbValueFromContainer(array, index));
}

static void
write_number(Writer *writer, const Value *value)
{
	double number;

	if (is_unknown(value))
		refuse("a position lacks its longitude or its latitude");
	number = DatumGetFloat8(DirectFunctionCall1(float8in, CStringGetDatum(value_text(value))));
	if (!isfinite(number))
		refuse("a coordinate is not a finite number");
	pq_sendfloat8(&writer->wkb, number);
}

static void
write_header(Writer *writer, Kind kind)
{
	pq_sendbyte(&writer->wkb, WKB_BIG_ENDIAN);
	pq_sendint32(&writer->wkb,
				 kind | (writer->writes_z ? WKB_HAS_Z : 0) | (writer->srid ? WKB_HAS_SRID : 0));
	if (writer->srid)
		pq_sendint32(&writer->wkb, writer->srid);
	writer->srid = 0;
}

static JsonbContainer *
require_array(const JsonbValue *json)
{
	if (!json_array(json))
		refuse("its coordinates are not nested as its type demands");
	return json_array(json);
}

/* At depth 0 a position; else a count, and that many of the next depth. */
static void
write_positions(Writer *writer, JsonbContainer *array, int depth)
{
	CHECK_FOR_INTERRUPTS();
	if (depth == 0)
	{
		Value position[] = {element(array, 0), element(array, 1), element(array, 2)};

		for (int i = 0; i < (writer->writes_z ? 3 : 2); i++)
			write_number(writer, &position[i]);
		writer->lacks_z |= is_unknown(&position[2]);
		return;
	}
	pq_sendint32(&writer->wkb, JsonContainerSize(array));
	for (uint32 i = 0; i < JsonContainerSize(array); i++)
		write_positions(writer, require_array(getIthJsonbValueFromContainer(array, i)), depth - 1);
}

static Kind
find_kind(const JsonbValue *type)
{
	static const char *const names[] = {
		"Point",		   "LineString",   "Polygon",			"MultiPoint",
		"MultiLineString", "MultiPolygon", "GeometryCollection"};

	for (size_t i = 0; type && i < lengthof(names); i++)
		if (json_is_word(type, names[i]))
			return (Kind) (KIND_POINT + i);
	return KIND_NONE;
}

static Kind
kind_of(JsonbContainer *geometry)
{
	Kind kind = find_kind(json_member(geometry, "type"));

	if (kind == KIND_NONE)
		refuse("it is no GeoJSON geometry, and has no longitude and latitude");
	return kind;
}

static JsonbValue *
content_of(JsonbContainer *geometry, Kind kind)
{
	return json_member(geometry, kind == KIND_COLLECTION ? "geometries" : "coordinates");
}

bool
location_names_geometry(const JsonbValue *type)
{
	return find_kind(type) != KIND_NONE;
}

static void
write_geometry(Writer *writer, Kind kind, JsonbContainer *content)
{
	check_stack_depth();
	write_header(writer, kind);
	if (kind <= KIND_POLYGON)
	{
		write_positions(writer, content, (int) kind - KIND_POINT);
		return;
	}
	pq_sendint32(&writer->wkb, JsonContainerSize(content));
	for (uint32 i = 0; i < JsonContainerSize(content); i++)
	{
		const JsonbValue *part = getIthJsonbValueFromContainer(content, i);
		Kind part_kind = (Kind) (kind - KIND_MULTIPOINT + KIND_POINT);

		if (kind == KIND_COLLECTION)
		{
			part_kind = kind_of(json_object_of(part));
			part = content_of(json_object_of(part), part_kind);
		}
		write_geometry(writer, part_kind, require_array(part));
	}
}

/*
 * RFC 7946 has no "crs" any more, but the format of 2008 is still written.  A name is like
 * "EPSG:3857", "urn:ogc:def:crs:EPSG::3857" or "http://www.opengis.net/def/crs/OGC/1.3/CRS84".
 */
static int32
srid_of(const JsonbValue *crs)
{
	JsonbContainer *properties = json_object_of(json_member(json_object_of(crs), "properties"));
	bool has_code = json_is_word(json_member(json_object_of(crs), "type"), "EPSG");
	Value value =
		value_of_json(properties ? json_member(properties, has_code ? "code" : "name") : crs);
	char *name;
	const char *code;
	char *end;
	long srid;

	if (!crs || crs->type == jbvNull)
		return LON_LAT;
	name = value.form == VALUE_NULL ? "" : value_text(&value);
	code = name;
	for (char *c = name; *c; c++)
	{
		*c = (char) pg_ascii_toupper(*c);
		code = *c == ':' || *c == '/' ? c + 1 : code;
	}
	if (strcmp(code, "CRS84") == 0 || strcmp(code, "CRS84H") == 0 || strcmp(name, "CRS:84") == 0)
		return LON_LAT;
	srid = strtol(code, &end, 10);
	if (!(has_code || strstr(name, "EPSG") || strstr(name, "ESRI")) || *end != '\0' || srid < 1 ||
		srid > MAX_SRID)
		refuse("its \"crs\" names no EPSG code");
	return (int32) srid;
}

/* What comes as JSON is brought to WGS 84, unless the column declares another system. */
static Datum
read_wkb(LocationReader *reader, Writer *writer, int32 srid)
{
	Datum geometry = ReceiveFunctionCall(&reader->from_binary, &writer->wkb, InvalidOid, -1);
	int32 wanted = reader->srid > 0 ? reader->srid : LON_LAT;

	if (srid == LON_LAT)
		geo_check_degrees(geometry);
	geometry = geo_fit(geometry, reader->typmod, wanted);
	if (srid != LON_LAT && (wanted == LON_LAT || reader->is_geography))
		geo_check_degrees(geometry);
	return geometry;
}

Datum
location_of_coordinates(LocationReader *reader, const Coordinates *coordinates)
{
	Writer writer = {.srid = LON_LAT};

	if (is_unknown(&coordinates->longitude) || is_unknown(&coordinates->latitude))
		return (Datum) 0;
	initStringInfo(&writer.wkb);
	write_header(&writer, KIND_POINT);
	write_number(&writer, &coordinates->longitude);
	write_number(&writer, &coordinates->latitude);
	return read_wkb(reader, &writer, LON_LAT);
}

/* A tracker without a fix sends a point of nulls, or of nothing. */
static bool
has_no_fix(JsonbContainer *position)
{
	Value longitude = element(position, 0);
	Value latitude = element(position, 1);

	return is_unknown(&longitude) && is_unknown(&latitude);
}

/* Altitudes are kept if they are wanted, and every position has one. */
static Datum
read_geometry(LocationReader *reader, Kind kind, const JsonbValue *content, const JsonbValue *crs,
			  bool wants_z)
{
	int32 srid = srid_of(crs);
	Writer writer = {.srid = srid};

	if ((content && content->type == jbvNull) ||
		(kind == KIND_POINT && has_no_fix(require_array(content))))
		return (Datum) 0;
	initStringInfo(&writer.wkb);
	write_geometry(&writer, kind, require_array(content));
	if (wants_z && !writer.lacks_z && JsonContainerSize(json_array(content)) > 0)
	{
		resetStringInfo(&writer.wkb);
		writer.srid = srid;
		writer.writes_z = true;
		write_geometry(&writer, kind, json_array(content));
	}
	return read_wkb(reader, &writer, srid);
}

/* Returns whether the object has keys for both, be their values null. */
static bool
find_coordinates(JsonbContainer *object, Coordinates *coordinates)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	bool has_longitude = false;
	bool has_latitude = false;
	JsonbValue key;
	JsonbValue json;

	(void) JsonbIteratorNext(&iterator, &key, true);
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		Value *coordinate = coordinate_named(coordinates, key.val.string.val, key.val.string.len);

		(void) JsonbIteratorNext(&iterator, &json, true);
		has_longitude |= coordinate == &coordinates->longitude;
		has_latitude |= coordinate == &coordinates->latitude;
		if (coordinate && is_unknown(coordinate))
			*coordinate = value_of_json(&json);
	}
	return has_longitude && has_latitude;
}

static Datum
read_object(LocationReader *reader, JsonbContainer *object, const JsonbValue *outer_crs)
{
	const JsonbValue *own_crs = json_member(object, "crs");
	const JsonbValue *crs = own_crs && own_crs->type != jbvNull ? own_crs : outer_crs;
	Coordinates coordinates = {0};
	Kind kind;

	check_stack_depth();
	if (json_is_word(json_member(object, "type"), "Feature"))
	{
		Value geometry = value_of_json(json_member(object, "geometry"));

		return location_of_value(reader, &geometry, crs);
	}
	if (find_coordinates(object, &coordinates) &&
		!(is_unknown(&coordinates.longitude) && json_member(object, "coordinates")))
		return location_of_coordinates(reader, &coordinates);
	kind = kind_of(object);
	return read_geometry(reader, kind, content_of(object, kind), crs,
						 !geo_column_is_flat(reader->typmod));
}

/* WKT, WKB and SQL's geometries are in the column's system, unless they name another. */
static Datum
fit_own_form(const LocationReader *reader, Datum geometry)
{
	geometry = geo_fit(geometry, reader->typmod, reader->srid);
	if (reader->is_geography)
		geo_check_degrees(geometry);
	return geometry;
}

Datum
location_of_value(LocationReader *reader, const Value *value, const JsonbValue *crs)
{
	char *text;

	if (value->form == VALUE_NULL)
		return (Datum) 0;
	if (value->form == VALUE_TYPED && value->type == geo_geometry_type())
		return fit_own_form(reader, value->datum);
	if (value->form == VALUE_JSON && json_array(&value->json))
		return read_geometry(reader, KIND_POINT, &value->json, crs,
							 geo_column_has_z(reader->typmod));
	if (value->form == VALUE_JSON && json_object_of(&value->json))
		return read_object(reader, json_object_of(&value->json), crs);
	text = value_text(value);
	text += strspn(text, " \t\r\n");
	if (text[0] == '{' || text[0] == '[')
	{
		Value parsed =
			value_of_datum(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)), JSONBOID);

		return location_of_value(reader, &parsed, crs);
	}
	if (text[0] == '\0')
		return (Datum) 0;
	return fit_own_form(reader, InputFunctionCall(&reader->from_text, text, InvalidOid, -1));
}
