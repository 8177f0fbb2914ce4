/*
 * value.c
 *	  A value of a message, before it is converted to a column's type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "source/value.h"

JsonbValue *
json_member(JsonbContainer *object, const char *name)
{
	return object ? getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL) : NULL;
}

bool
json_is_word(const JsonbValue *json, const char *word)
{
	return json && json->type == jbvString && json->val.string.len == (int) strlen(word) &&
		   pg_strncasecmp(json->val.string.val, word, json->val.string.len) == 0;
}

JsonbContainer *
json_array(const JsonbValue *json)
{
	return json && json->type == jbvBinary && JsonContainerIsArray(json->val.binary.data)
			   ? json->val.binary.data
			   : NULL;
}

JsonbContainer *
json_object_of(const JsonbValue *json)
{
	return json && json->type == jbvBinary && JsonContainerIsObject(json->val.binary.data)
			   ? json->val.binary.data
			   : NULL;
}

Value
value_of_json(const JsonbValue *json)
{
	return json && json->type != jbvNull ? (Value){VALUE_JSON, .json = *json} : (Value){VALUE_NULL};
}

Value
value_of_text(const char *text, int length)
{
	return (Value){VALUE_TEXT,
				   .json = {jbvString, .val.string = {length, unconstify(char *, text)}}};
}

static Value
value_of_jsonb(Jsonb *jsonb)
{
	JsonbValue json;

	if (!JsonbExtractScalar(&jsonb->root, &json))
		JsonbToJsonbValue(jsonb, &json);
	return value_of_json(&json);
}

Value
value_of_datum(Datum datum, Oid type)
{
	if (type == JSONBOID)
		return value_of_jsonb(DatumGetJsonbP(datum));
	if (type == JSONOID)
		return value_of_jsonb(DatumGetJsonbP(
			DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(datum)))));
	if (type == TEXTOID || type == VARCHAROID)
	{
		const text *string = DatumGetTextPP(datum);

		return value_of_text(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
	}
	return (Value){VALUE_TYPED, type, .datum = datum};
}

char *
value_text(const Value *value)
{
	JsonbValue json;
	Oid output;
	bool is_varlena;

	Assert(value->form != VALUE_NULL);
	if (value->form == VALUE_TYPED)
	{
		getTypeOutputInfo(value->type, &output, &is_varlena);
		return OidOutputFunctionCall(output, value->datum);
	}
	json = value->json;
	if (json.type == jbvString)
		return pnstrdup(json.val.string.val, json.val.string.len);
	if (json.type == jbvNumeric)
		return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(json.val.numeric)));
	return JsonbToCString(NULL, &JsonbValueToJsonb(&json)->root, 0);
}
