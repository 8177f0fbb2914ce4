/*
 * options.c
 *	  Reads a source's options.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "source/options.h"

#define MAX_DURATION_MS (SECS_PER_DAY * 1000)

void
option_refuse(const char *name, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\"", name), errhint("%s", hint));
}

JsonbValue *
option_value(const DataSource *source, const char *name)
{
	JsonbValue *value =
		getKeyJsonValueFromContainer(&source->options->root, name, (int) strlen(name), NULL);

	return value && value->type != jbvNull ? value : NULL;
}

char *
option_text(const DataSource *source, const char *name, const char *fallback)
{
	JsonbValue *value = option_value(source, name);

	if (!value)
		return fallback ? pstrdup(fallback) : NULL;
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type == jbvBinary)
		option_refuse(name, "Give one value, not an object or an array.");
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
}

char *
option_required(const DataSource *source, const char *name)
{
	char *text = option_text(source, name, "");

	if (text[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("wrapper \"%s\" needs the option \"%s\"", source->wrapper, name));
	return text;
}

int
option_integer(const DataSource *source, const char *name, int fallback, int least, int most)
{
	const char *text = option_text(source, name, NULL);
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
option_flag(const DataSource *source, const char *name)
{
	bool value = false;

	if (!parse_bool(option_text(source, name, "false"), &value))
		option_refuse(name, "Give true or false.");
	return value;
}

int
option_duration(const DataSource *source, const char *name, int fallback)
{
	char *text = option_text(source, name, NULL);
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
