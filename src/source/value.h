/*
 * value.h
 *	  A value of a message, before it is converted to a column's type.
 */
#ifndef TORNADO_SOURCE_VALUE_H
#define TORNADO_SOURCE_VALUE_H

#include "utils/jsonb.h"

typedef enum ValueForm
{
	VALUE_NULL,
	VALUE_JSON,	  /* anything but JSON's null */
	VALUE_NUMBER, /* a JSON number without an exponent, held as a JSON string of its digits */
	VALUE_TEXT,	  /* some type's text, held as a JSON string */
	VALUE_TYPED	  /* of an SQL type that is neither JSON nor a string */
} ValueForm;

/* Zeroed, it is null. */
typedef struct Value
{
	ValueForm form;
	Oid type;
	union
	{
		JsonbValue json;
		Datum datum;
	};
} Value;

/* NULL if there is none, or if it is no object that was asked. */
extern JsonbValue *json_member(JsonbContainer *object, const char *name);

/* Is it this string, in any letter case?  It may be NULL. */
extern bool json_is_word(const JsonbValue *json, const char *word);

/* The array or the object that it is; else NULL.  It may be NULL. */
extern JsonbContainer *json_array(const JsonbValue *json);
extern JsonbContainer *json_object_of(const JsonbValue *json);

/* The JsonbValue may be NULL. */
extern Value value_of_json(const JsonbValue *json);
extern Value value_of_text(const char *text, int length);
extern Value value_of_datum(Datum datum, Oid type);

/* Of one that is not null: a string without its quotes, other JSON as such, a type's output. */
extern char *value_text(const Value *value);

#endif
