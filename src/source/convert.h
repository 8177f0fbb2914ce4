/*
 * convert.h
 *	  Turns a message's value into a column's.
 */
#ifndef TORNADO_CONVERT_H
#define TORNADO_CONVERT_H

#include "catalog/pg_attribute.h"

#include "source/location.h"

typedef struct Converter Converter;

extern Converter *converter_create(Form_pg_attribute column, MemoryContext context);

/* "crs" is that of the surrounding GeoJSON, or NULL.  The result may point into the value. */
extern NullableDatum convert_value(Converter *converter, const Value *value, const JsonbValue *crs);

/* For a spatial column; null unless there are both. */
extern NullableDatum convert_coordinates(Converter *converter, const Coordinates *coordinates);

#endif
