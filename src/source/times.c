/*
 * times.c
 *	  Reads a time from a message.
 */
#include "postgres.h"

#include <math.h>

#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "source/times.h"

#define DIGITS "0123456789"

/* As seconds since 1970 this is in the year 5138, and as milliseconds in 1973. */
#define LEAST_OF_NEXT_UNIT 1e11L

/* In 2286.  A count of a smaller unit that comes to more is likelier a date without separators. */
#define MOST_SCALED_SECONDS 1e10L

/* A text of fewer digits is a date to PostgreSQL, as in 20251217. */
#define LEAST_EPOCH_DIGITS 9

/* 202512172221 is as good a minute in 2025 as a millisecond in 1976. */
#define AMBIGUOUS_DIGITS 12

#define POSTGRES_EPOCH_USECS ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

static void
refuse_epoch(const char *text)
{
	ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			errmsg("%.40s is no plausible count of seconds, or of their thousandths, millionths or "
				   "billionths, since 1970",
				   text));
}

/* The size tells the unit. */
static TimestampTz
time_of_epoch(const char *text)
{
	long double seconds = strtold(text, NULL);
	int steps = 0;
	TimestampTz time;

	for (; steps < 3 && fabsl(seconds) >= LEAST_OF_NEXT_UNIT; steps++)
		seconds /= 1000;
	if (!(fabsl(seconds) < (steps > 0 ? MOST_SCALED_SECONDS : LEAST_OF_NEXT_UNIT)))
		refuse_epoch(text);
	time = llroundl(seconds * USECS_PER_SEC) - POSTGRES_EPOCH_USECS;
	Assert(IS_VALID_TIMESTAMP(time));
	return time;
}

static bool
is_number(const Value *value)
{
	Oid type = value->type;

	if (value->form != VALUE_TYPED)
		return value->form == VALUE_NUMBER || value->json.type == jbvNumeric;
	return type == INT4OID || type == INT8OID || type == FLOAT8OID || type == NUMERICOID;
}

/* Some programs send their numbers as strings. */
static bool
is_epoch_text(const char *text)
{
	const char *start = text + strspn(text, " ");
	const char *digits = start + (start[0] == '-');
	size_t count = strspn(digits, DIGITS);
	const char *end = digits + count;

	if (end[0] == '.')
		end += 1 + strspn(end + 1, DIGITS);
	if (count < LEAST_EPOCH_DIGITS || end[strspn(end, " ")] != '\0')
		return false;
	if (count == AMBIGUOUS_DIGITS && (strncmp(start, "19", 2) == 0 || strncmp(start, "20", 2) == 0))
		refuse_epoch(text);
	return true;
}

/* timestamp's own input would drop an offset.  Without one, this gives the same time of day. */
static TimestampTz
read_in_utc(const char *text)
{
	static pg_tz *utc;
	pg_tz *zone = session_timezone;
	volatile Datum time = (Datum) 0;

	utc = utc ? utc : pg_tzset("GMT");
	session_timezone = utc;
	PG_TRY();
	{
		time = DirectFunctionCall3(timestamptz_in, CStringGetDatum(text),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	}
	PG_FINALLY();
	{
		session_timezone = zone;
	}
	PG_END_TRY();
	return DatumGetTimestampTz(time);
}

static Value
value_of_time(TimestampTz time, Oid column_type)
{
	return value_of_datum(TimestampTzGetDatum(time),
						  column_type == TIMESTAMPTZOID ? TIMESTAMPTZOID : TIMESTAMPOID);
}

Value
time_of_value(const Value *value, Oid type)
{
	char *text;

	if (value->form == VALUE_TYPED && value->type == TIMESTAMPTZOID && type == TIMESTAMPOID)
		return value_of_time(DatumGetTimestampTz(value->datum), type);
	if (value->form == VALUE_NULL || (value->form == VALUE_TYPED && !is_number(value)))
		return *value;
	text = value_text(value);
	if (is_number(value) || is_epoch_text(text))
		return value_of_time(time_of_epoch(text), type);
	return type == TIMESTAMPOID ? value_of_time(read_in_utc(text), type) : *value;
}
