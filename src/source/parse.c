/*
 * parse.c
 *	  Parses the JSON of a message.
 *
 * jsonb_in() copies each string a byte at a time, and would be a third of a source's work.  So the
 * tokens of PostgreSQL's lexer are put together here, where they stand.  jsonb_in() is left the
 * strings with escapes, and the error for whatever is malformed.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "base/compat.h"
#include "source/parse.h"

#define FIRST_ELEMENTS 8
#define MAX_INT64_DIGITS 18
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
static char *
replace_unstorable(char *text)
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

/* In the database's encoding, and terminated. */
static char *
storable_text(const char *text, int length)
{
	int mark = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;

	return replace_unstorable(pg_any_to_server(text + mark, length - mark, PG_UTF8));
}

typedef struct Parser
{
	char *text;
	JsonLexContext *lexer;
	JsonTokenType token;
} Parser;

/* The order of a jsonb's keys: the shorter first. */
static inline int
compare_keys(const JsonbPair *a, const JsonbPair *b)
{
	int length = a->key.val.string.len;

	if (length != b->key.val.string.len)
		return length - b->key.val.string.len;
	return memcmp(a->key.val.string.val, b->key.val.string.val, length);
}

/* Of a key that comes twice, the last is put first. */
static inline int
compare_pairs(const JsonbPair *a, const JsonbPair *b)
{
	int order = compare_keys(a, b);

	return order != 0 ? order : (int) b->order - (int) a->order;
}

#define ST_SORT sort_pairs
#define ST_ELEMENT_TYPE JsonbPair
#define ST_COMPARE(a, b) compare_pairs(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void parse_value(Parser *parser, JsonbValue *value);

static Jsonb *
read_by_server(const char *text)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(text)));
}

/* Only an error's message is kept with a skipped message, so the detail is added to that. */
static void
refuse(const Parser *parser)
{
	MemoryContext context = CurrentMemoryContext;

	PG_TRY();
	{
		(void) read_by_server(parser->text);
	}
	PG_CATCH();
	{
		const ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_INVALID_TEXT_REPRESENTATION || !error->detail)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR, errcode(error->sqlerrcode),
				errmsg_internal("%s: %s", error->message, error->detail));
	}
	PG_END_TRY();
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("it is not a JSON object"));
}

static void
advance(Parser *parser)
{
	if (json_lex(parser->lexer) != JSON_SUCCESS)
		refuse(parser);
	parser->token = parser->lexer->token_type;
}

static Parser
begin(const char *text, int length)
{
	Parser parser = {storable_text(text, length)};

	parser.lexer = json_lexer_create(parser.text, (int) strlen(parser.text));
	advance(&parser);
	return parser;
}

static void
expect(Parser *parser, JsonTokenType token)
{
	if (parser->token != token)
		refuse(parser);
	if (token != JSON_TOKEN_END)
		advance(parser);
}

/*
 * Does an array or an object have another element, after so many?  Goes past the comma or its end.
 */
static bool
has_more(Parser *parser, int count, JsonTokenType end)
{
	bool is_over = parser->token == end;

	CHECK_FOR_INTERRUPTS();
	if (is_over || count > 0)
		expect(parser, is_over ? end : JSON_TOKEN_COMMA);
	return !is_over;
}

static int
token_length(const Parser *parser)
{
	return (int) (parser->lexer->token_terminator - parser->lexer->token_start);
}

static void
parse_string(Parser *parser, JsonbValue *value)
{
	const char *start = parser->lexer->token_start;

	if (parser->token != JSON_TOKEN_STRING)
		refuse(parser);
	if (memchr(start, '\\', token_length(parser)))
		(void) JsonbExtractScalar(&read_by_server(pnstrdup(start, token_length(parser)))->root,
								  value);
	else
		*value = value_of_text(start + 1, token_length(parser) - 2).json;
	advance(parser);
}

static bool
token_consists_of(const Parser *parser, const char *characters)
{
	return (int) strspn(parser->lexer->token_start, characters) == token_length(parser);
}

static Numeric
token_as_number(const Parser *parser)
{
	const char *start = parser->lexer->token_start;

	if (token_length(parser) <= MAX_INT64_DIGITS && token_consists_of(parser, "-0123456789"))
		return int64_to_numeric(strtoi64(start, NULL, 10));
	return DatumGetNumeric(
		DirectFunctionCall3(numeric_in, CStringGetDatum(pnstrdup(start, token_length(parser))),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/* Make room for one more in an array that has so many; its size follows from that. */
static void *
with_room(void *array, int count, Size size)
{
	if (count == 0)
		return palloc(FIRST_ELEMENTS * size);
	return count >= FIRST_ELEMENTS && (count & (count - 1)) == 0 ? repalloc(array, 2 * size * count)
																 : array;
}

static void
parse_array(Parser *parser, JsonbValue *array)
{
	JsonbValue *elements = NULL;
	int count = 0;

	for (advance(parser); has_more(parser, count, JSON_TOKEN_ARRAY_END); count++)
	{
		elements = with_room(elements, count, sizeof(JsonbValue));
		parse_value(parser, &elements[count]);
	}
	*array = (JsonbValue){jbvArray, .val.array = {count, elements}};
}

static void
parse_object(Parser *parser, JsonbValue *object)
{
	JsonbPair *pairs = NULL;
	int count = 0;
	int unique = 0;

	for (advance(parser); has_more(parser, count, JSON_TOKEN_OBJECT_END); count++)
	{
		pairs = with_room(pairs, count, sizeof(JsonbPair));
		pairs[count].order = count;
		parse_string(parser, &pairs[count].key);
		expect(parser, JSON_TOKEN_COLON);
		parse_value(parser, &pairs[count].value);
	}
	if (count > 1)
		sort_pairs(pairs, count);
	for (int i = 0; i < count; i++)
		if (unique == 0 || compare_keys(&pairs[i], &pairs[unique - 1]) != 0)
			pairs[unique++] = pairs[i];
	*object = (JsonbValue){jbvObject, .val.object = {unique, pairs}};
}

static void
parse_value(Parser *parser, JsonbValue *value)
{
	JsonTokenType token = parser->token;

	check_stack_depth();
	if (token == JSON_TOKEN_OBJECT_START)
		parse_object(parser, value);
	else if (token == JSON_TOKEN_ARRAY_START)
		parse_array(parser, value);
	else if (token == JSON_TOKEN_STRING)
		parse_string(parser, value);
	else if (token == JSON_TOKEN_NUMBER)
	{
		*value = (JsonbValue){jbvNumeric, .val.numeric = token_as_number(parser)};
		advance(parser);
	}
	else if (token == JSON_TOKEN_TRUE || token == JSON_TOKEN_FALSE)
	{
		*value = (JsonbValue){jbvBool, .val.boolean = token == JSON_TOKEN_TRUE};
		advance(parser);
	}
	else
	{
		*value = (JsonbValue){jbvNull};
		expect(parser, JSON_TOKEN_NULL);
	}
}

Jsonb *
json_parse(const char *text, int length)
{
	Parser parser = begin(text, length);
	JsonbValue value;

	parse_value(&parser, &value);
	expect(&parser, JSON_TOKEN_END);
	return JsonbValueToJsonb(&value);
}

/* A column's type reads a number from its text anyway. */
static Value
parse_member_value(Parser *parser)
{
	JsonbValue json;

	if (parser->token == JSON_TOKEN_NUMBER && token_consists_of(parser, "-.0123456789"))
	{
		json = value_of_text(parser->lexer->token_start, token_length(parser)).json;
		advance(parser);
		return (Value){VALUE_NUMBER, .json = json};
	}
	parse_value(parser, &json);
	if (json.type == jbvArray || json.type == jbvObject)
		JsonbToJsonbValue(JsonbValueToJsonb(&json), &json);
	return value_of_json(&json);
}

List *
json_parse_members(const char *text, int length)
{
	Parser parser = begin(text, length);
	List *members = NIL;

	expect(&parser, JSON_TOKEN_OBJECT_START);
	while (has_more(&parser, list_length(members), JSON_TOKEN_OBJECT_END))
	{
		Member *member = palloc(sizeof(Member));

		parse_string(&parser, &member->key);
		expect(&parser, JSON_TOKEN_COLON);
		member->value = parse_member_value(&parser);
		members = lappend(members, member);
	}
	expect(&parser, JSON_TOKEN_END);
	return members;
}
