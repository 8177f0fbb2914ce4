/*
 * options.c
 *	  Reads the options of a source or a sink.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "net/options.h"

#define MAX_DURATION_MS (SECS_PER_DAY * 1000)

List *
option_names(const char *const *names)
{
	List *list = NIL;

	for (; *names; names++)
		list = lappend(list, unconstify(char *, *names));
	return list;
}

static void
check_known(const char *wrapper, List *known, const char *name)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, known)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return;
		appendStringInfo(&names, "%s%s", names.len ? ", " : "", (char *) lfirst(cell));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("wrapper \"%s\" has no option \"%s\"", wrapper, name),
			errhint("Its options are: %s.", names.data));
}

/* A string without its quotes; anything else as JSON. */
static char *
value_text(JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
}

void
options_check_names(Jsonb *options, const char *wrapper, List *known)
{
	JsonbIterator *iterator = JsonbIteratorInit(&options->root);
	JsonbIteratorToken token;
	JsonbValue key;

	if (!JB_ROOT_IS_OBJECT(options))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("options must be a JSON object"));
	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
		if (token == WJB_KEY)
			check_known(wrapper, known, value_text(&key));
}

void
options_hide_call(void *unused)
{
	errhidestmt(true);
	errhidecontext(true);
}

void
option_refuse(const char *name, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\"", name), errhint("%s", hint));
}

JsonbValue *
option_value(Jsonb *options, const char *name)
{
	JsonbValue *value =
		getKeyJsonValueFromContainer(&options->root, name, (int) strlen(name), NULL);

	return value && value->type != jbvNull ? value : NULL;
}

char *
option_text(Jsonb *options, const char *name, const char *fallback)
{
	JsonbValue *value = option_value(options, name);

	if (!value)
		return fallback ? pstrdup(fallback) : NULL;
	if (value->type == jbvBinary)
		option_refuse(name, "Give one value, not an object or an array.");
	return value_text(value);
}

char *
option_required(Jsonb *options, const char *wrapper, const char *name)
{
	char *text = option_text(options, name, "");

	if (text[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrapper \"%s\" needs the option \"%s\"", wrapper, name));
	return text;
}

int
option_integer(Jsonb *options, const char *name, int fallback, int least, int most)
{
	const char *text = option_text(options, name, NULL);
	char *end;
	long value;

	if (!text)
		return fallback;
	value = strtol(text, &end, 10);
	if (end == text || *end != '\0' || value < least || value > most)
		option_refuse(name, psprintf("Give a whole number from %d to %d.", least, most));
	return (int) value;
}

bool
option_flag(Jsonb *options, const char *name)
{
	bool value = false;

	if (!parse_bool(option_text(options, name, "false"), &value))
		option_refuse(name, "Give true or false.");
	return value;
}

int
option_duration(Jsonb *options, const char *name, int fallback)
{
	char *text = option_text(options, name, NULL);
	Datum interval;
	int64 duration;

	if (!text)
		return fallback;
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
								   Int32GetDatum(-1));
	duration = duration_argument(DatumGetIntervalP(interval), name) / 1000;
	if (duration < 1 || duration > MAX_DURATION_MS)
		option_refuse(name, "Give a time from \"1 ms\" to \"1 day\".");
	return (int) duration;
}

List *
option_list(Jsonb *options, const char *name, const char *hint)
{
	JsonbValue *value = option_value(options, name);
	JsonbContainer *array = value && value->type == jbvBinary ? value->val.binary.data : NULL;
	List *strings = NIL;

	if (!value)
		return NIL;
	if (array && (!JsonContainerIsArray(array) || JsonContainerSize(array) == 0))
		option_refuse(name, hint);
	for (uint32 i = 0; i < (array ? JsonContainerSize(array) : 1); i++)
	{
		JsonbValue *element = array ? getIthJsonbValueFromContainer(array, i) : value;

		strings = lappend(strings, value_text(element));
		if ((array && element->type != jbvString) || ((char *) llast(strings))[0] == '\0')
			option_refuse(name, hint);
	}
	return strings;
}

List *
option_pairs(Jsonb *options, const char *name, const char *hint)
{
	const JsonbValue *object = option_value(options, name);
	JsonbIterator *iterator;
	JsonbValue key;
	JsonbValue value;
	List *pairs = NIL;

	if (!object)
		return NIL;
	if (object->type != jbvBinary || !JsonContainerIsObject(object->val.binary.data))
		option_refuse(name, hint);
	iterator = JsonbIteratorInit(object->val.binary.data);
	(void) JsonbIteratorNext(&iterator, &key, true);
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		(void) JsonbIteratorNext(&iterator, &value, true);
		if (value.type == jbvBinary || value.type == jbvNull)
			option_refuse(name, hint);
		pairs = lappend(pairs, list_make2(value_text(&key), value_text(&value)));
	}
	return pairs;
}

bool
option_is_same(Jsonb *a, Jsonb *b, const char *name)
{
	JsonbValue *in_a = option_value(a, name);
	JsonbValue *in_b = option_value(b, name);

	return in_a && in_b ? strcmp(value_text(in_a), value_text(in_b)) == 0 : in_a == in_b;
}
