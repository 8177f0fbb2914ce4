/*
 * arguments.c
 *	  Checks that the SQL functions share.
 */
#include "postgres.h"

#include "common/int.h"

#include "base/arguments.h"
#include "base/compat.h"

void
require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
}

void
require_name_length(const text *value, const char *what, int limit)
{
	int length = (int) VARSIZE_ANY_EXHDR(value);

	if (length == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("%s cannot be empty", what));
	if (length > limit)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG), errmsg("%s is too long", what),
				errdetail("It has %d bytes, and may have %d.", length, limit));
}

int64
duration_argument(const Interval *interval, const char *name)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;
	int64 duration;

	if (pg_mul_s64_overflow(days, USECS_PER_DAY, &duration) ||
		pg_add_s64_overflow(duration, interval->time, &duration))
		duration = days > 0 ? PG_INT64_MAX : -1;
	if (duration < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" must not be negative", name));
	return duration;
}

TimestampTz
time_after(TimestampTz start, int64 duration)
{
	TimestampTz end;

	if (pg_add_s64_overflow(start, duration, &end) || !IS_VALID_TIMESTAMP(end))
		return DT_NOEND;
	return end;
}
