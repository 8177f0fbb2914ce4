/*
 * value.c
 *	  A value of a message, before it is converted to a column's type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "source/value.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define ESCAPE_LENGTH 6

/* What a \uXXXX at this place stands for; -1 if there is none. */
static int
escaped_unit(const char *text)
{
	char digits[5] = {0};

	if (text[0] != '\\' || text[1] != 'u')
		return -1;
	for (int i = 0; i < 4; i++)
		if (!isxdigit((uint8) (digits[i] = text[2 + i])))
			return -1;
	return (int) strtol(digits, NULL, 16);
}

/* Returns the text itself if it has no such escape.  Other encodings may lack U+FFFD. */
static const char *
replace_unstorable(const char *text)
{
	const char *replacement = GetDatabaseEncoding() == PG_UTF8 ? "\\ufffd" : "\\u003f";
	char *copy = NULL;

	for (const char *at = strchr(text, '\\'); at && at[1]; at = strchr(at + 2, '\\'))
	{
		int unit = escaped_unit(at);

		if (is_utf16_surrogate_first(unit) &&
			is_utf16_surrogate_second(escaped_unit(at + ESCAPE_LENGTH)))
			at += ESCAPE_LENGTH;
		else if (unit == 0 || is_utf16_surrogate_first(unit) || is_utf16_surrogate_second(unit))
		{
			copy = copy ? copy : pstrdup(text);
			memmove(copy + (at - text), replacement, ESCAPE_LENGTH);
		}
	}
	return copy ? copy : text;
}

Jsonb *
json_parse(const char *text, int length)
{
	int mark = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;

	text = replace_unstorable(pg_any_to_server(text + mark, length - mark, PG_UTF8));
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));
}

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
