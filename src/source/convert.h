/*
 * convert.h
 *	  Turns a JSON value into a column's, by way of the text that the column's type reads.
 */
#ifndef TORNADO_CONVERT_H
#define TORNADO_CONVERT_H

#include "catalog/pg_attribute.h"
#include "fmgr.h"
#include "utils/jsonb.h"

typedef struct Converter
{
	FmgrInfo input;
	Oid parameter;
	int32 typmod;
	Oid base_type;
	int32 srid; /* that the column declares, or 0 */
} Converter;

/* The values of the keys that name a longitude and a latitude.  Zeroed, it has neither. */
typedef struct Coordinates
{
	JsonbValue longitude;
	JsonbValue latitude;
} Coordinates;

extern void converter_init(Converter *converter, Form_pg_attribute column, MemoryContext context);

/*
 * NULL stands for null.  Unless it is JSON, a value is null or a string that is some type's text.
 */
extern char *text_of_value(const Converter *converter, const JsonbValue *value, bool is_json);
extern Datum convert_text(Converter *converter, char *text);

/* False if the key names neither. */
extern bool coordinates_note(Coordinates *coordinates, const char *key, int length,
							 const JsonbValue *value);

/* For a spatial column; NULL unless there are both. */
extern char *text_of_coordinates(const Converter *converter, const Coordinates *coordinates);

/* A member that is an object, of an object that is a GeoJSON feature; else NULL. */
extern JsonbContainer *feature_member(JsonbContainer *object, const char *name);

#endif
