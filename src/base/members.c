/*
 * members.c
 *	  Walks over the members of a row's JSON, as feed/json.c has written it.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/jsonb.h"

#include "base/members.h"

/* Just past the string that begins here: its first quote after an even number of backslashes. */
static inline const char *
pass_string(const char *at, const char *end)
{
	for (at++; at < end;)
	{
		const char *quote = memchr(at, '"', end - at);
		const char *escapes = quote;

		if (!quote)
			break;
		while (escapes > at && escapes[-1] == '\\')
			escapes--;
		at = quote + 1;
		if ((quote - escapes) % 2 == 0)
			return at;
	}
	return end;
}

/* The comma or brace after the value that begins here. */
static inline const char *
pass_value(const char *at, const char *end)
{
	int depth = 0;

	while (at < end && (depth > 0 || (*at != ',' && *at != '}')))
	{
		depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
		at = *at == '"' ? pass_string(at, end) : at + 1;
	}
	return at;
}

bool
json_next_member(JsonMember *member)
{
	if (member->end - member->value <= member->length + 2)
		return false;
	member->name = member->value + member->length + 1;
	member->value = pass_string(member->name, member->end) + 1;
	Assert(member->name[0] == '"' && member->value[-1] == ':');
	member->name_length = (int) (member->value - 1 - member->name);
	member->length = (int) (pass_value(member->value, member->end) - member->value);
	return true;
}

/* A name ends with its closing quote, so none is the beginning of another. */
bool
json_find_member(JsonMember *member, const char *name)
{
	while (json_next_member(member))
		if (strncmp(name, member->name, member->name_length) == 0)
			return true;
	return false;
}

char *
json_member_name(const char *name)
{
	StringInfoData quoted;

	initStringInfo(&quoted);
	escape_json(&quoted, name);
	return quoted.data;
}

char *
json_value_text(const char *value, int length)
{
	JsonbValue string;
	Datum parsed;

	if (value[0] != '"')
		return value[0] == 'n' ? NULL : pnstrdup(value, length);
	if (!memchr(value, '\\', length))
		return pnstrdup(value + 1, length - 2);
	parsed = DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(value, length)));
	(void) JsonbExtractScalar(&DatumGetJsonbP(parsed)->root, &string);
	return pnstrdup(string.val.string.val, string.val.string.len);
}
