/*
 * times.c
 *	  Conditions on time: the window that they leave, and a segment's rows in it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "index/query.h"

/* No time zone is this far from UTC, and so no clock was ever changed by more. */
#define ZONE_SLACK (8 * USECS_PER_DAY)

/* Changes of a clock that are further from a moment than this cannot matter to it. */
#define CHANGE_REACH (2 * USECS_PER_DAY)

/* What a value of the column's type is equal to; "high" is less if that is none. */
typedef struct TimeRange
{
	int64 low;
	int64 high;
} TimeRange;

/* A value that was converted, or that is finite but beyond all timestamps, as overflow tells. */
static TimeRange
converted(int64 timestamp, int overflow)
{
	if (overflow > 0)
		return (TimeRange){END_TIMESTAMP, END_TIMESTAMP - 1};
	if (overflow < 0)
		return (TimeRange){MIN_TIMESTAMP, MIN_TIMESTAMP - 1};
	return (TimeRange){kd_stored_time(timestamp), kd_stored_time(timestamp)};
}

/*
 * The local times that may or may not stand for times before a moment.  Around a change of the
 * clock their order is not that of the moments, so take all offsets from UTC that are in use.
 */
static TimeRange
local_times_around(TimestampTz moment)
{
	long least = LONG_MAX;
	long greatest = LONG_MIN;
	pg_time_t at;
	pg_time_t end;

	if (TIMESTAMP_NOT_FINITE(moment))
		return converted(moment, 0);

	at = timestamptz_to_time_t(moment - CHANGE_REACH);
	end = timestamptz_to_time_t(moment + CHANGE_REACH);
	while (at <= end)
	{
		long before;
		long after;
		int summer[2];
		pg_time_t next;
		int found = pg_next_dst_boundary(&at, &before, &summer[0], &next, &after, &summer[1],
										 session_timezone);

		if (found < 0)
			return (TimeRange){moment - ZONE_SLACK, moment + ZONE_SLACK};
		least = Min(least, before);
		greatest = Max(greatest, before);
		if (found == 0)
			break;
		at = next;
	}
	return (TimeRange){moment + least * USECS_PER_SEC, moment + greatest * USECS_PER_SEC};
}

/* The key's value in terms of the column, converted as the operator would. */
static TimeRange
key_range(const ScanKeyData *key, bool zoned)
{
	int overflow = 0;
	int64 time;

	if (key->sk_subtype == DATEOID)
	{
		DateADT date = DatumGetDateADT(key->sk_argument);

		time = zoned ? date2timestamptz_opt_overflow(date, &overflow)
					 : date2timestamp_opt_overflow(date, &overflow);
	}
	else
	{
		time = DatumGetInt64(key->sk_argument);
		if (zoned && key->sk_subtype == TIMESTAMPOID)
			time = timestamp2timestamptz_opt_overflow(time, &overflow);
	}
	return converted(time, overflow);
}

/* Narrow a query's window by a key. */
void
kd_query_add_time(KdQuery *query, const ScanKeyData *key)
{
	StrategyNumber strategy = key->sk_strategy;
	bool unsure = !query->columns.zoned && key->sk_subtype == TIMESTAMPTZOID;
	TimeRange range = unsure ? local_times_around(DatumGetTimestampTz(key->sk_argument))
							 : key_range(key, query->columns.zoned);

	query->timed = true;
	query->recheck |= unsure;
	if (strategy == BTLessStrategyNumber && !unsure)
		query->latest = Min(query->latest, range.low - 1);
	else if (strategy == BTGreaterStrategyNumber && !unsure)
	{
		if (range.high == PG_INT64_MAX)
			query->impossible = true;
		else
			query->earliest = Max(query->earliest, range.high + 1);
	}
	else
	{
		if (strategy <= BTEqualStrategyNumber)
			query->latest = Min(query->latest, range.high);
		if (strategy >= BTEqualStrategyNumber)
			query->earliest = Max(query->earliest, range.low);
	}
	query->impossible |= query->earliest > query->latest;
}

/*
 * Which of a segment's rows, counted in order of time, may be in a window; a few at either end are
 * not.  False if the reader is lost.
 */
bool
kd_time_span(KdView *view, int64 earliest, int64 latest, uint32 *first, uint32 *end)
{
	uint32 rows = view->segment.rows;
	KdLadder fences;
	uint32 fence;

	kd_ladder_open(&fences, &view->file, view->at.fences, kd_fence_count(rows));
	fence = earliest <= view->segment.earliest ? 0 : kd_ladder_find(&fences, earliest);
	*first = fence == 0 ? 0 : Min((fence - 1) * KD_FENCE_ROWS + 1, rows);
	fence = latest >= view->segment.latest ? fences.count : kd_ladder_find(&fences, latest + 1);
	*end = Max(*first, Min(fence * KD_FENCE_ROWS, rows));
	return !view->file.reader->lost;
}
