/*
 * axis.c
 *	  Puts numbers, times and ranges of them on a line of doubles.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/cash.h"
#include "utils/date.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/timestamp.h"

#include "value/axis.h"

#define WHOLE_AXIS ((Span){-INFINITY, INFINITY})

static bool
is_scalar(Oid type)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
		case MONEYOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case INTERVALOID:
			return true;
		default:
			return false;
	}
}

/* The type cache's entry for a range type, or for the ranges of a multirange type; else NULL. */
static TypeCacheEntry *
range_entry(Oid type)
{
	TypeCacheEntry *entry =
		lookup_type_cache(type, TYPECACHE_RANGE_INFO | TYPECACHE_MULTIRANGE_INFO);

	if (entry->typtype == TYPTYPE_MULTIRANGE)
		return entry->rngtype;
	return entry->typtype == TYPTYPE_RANGE ? entry : NULL;
}

Oid
axis_scalar_type(Oid type)
{
	const TypeCacheEntry *range = range_entry(type);

	return range ? getBaseType(range->rngelemtype->type_id) : type;
}

/* A range type may have been given an order of its own. */
bool
axis_has_type(Oid type)
{
	const TypeCacheEntry *range = range_entry(type);
	Oid scalar = axis_scalar_type(type);

	return is_scalar(scalar) &&
		   (!range || range->rng_cmp_proc_finfo.fn_oid ==
						  lookup_type_cache(scalar, TYPECACHE_CMP_PROC)->cmp_proc);
}

/* In days.  Intervals compare as if a month had 30 days, and a day 24 hours. */
static double
interval_position(const Interval *interval)
{
	int64 rest = (interval->time % USECS_PER_DAY + USECS_PER_DAY) % USECS_PER_DAY;
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day +
				 interval->time / USECS_PER_DAY - (interval->time % USECS_PER_DAY < 0);

	return (double) days + (double) rest / USECS_PER_DAY;
}

static double
timestamp_position(Timestamp time)
{
	if (TIMESTAMP_NOT_FINITE(time))
		return TIMESTAMP_IS_NOBEGIN(time) ? -INFINITY : INFINITY;
	return (double) time;
}

/* PostgreSQL puts NaN after all numbers. */
static double
float_position(double number)
{
	return isnan(number) ? INFINITY : number;
}

static double
position(Oid type, Datum value)
{
	switch (type)
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
		case MONEYOID:
		case TIMEOID:
			return (double) DatumGetInt64(value);
		case FLOAT4OID:
			return float_position(DatumGetFloat4(value));
		case FLOAT8OID:
			return float_position(DatumGetFloat8(value));
		case NUMERICOID:
			return float_position(
				DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value)));
		case DATEOID:
			if (DATE_NOT_FINITE(DatumGetDateADT(value)))
				return DATE_IS_NOBEGIN(DatumGetDateADT(value)) ? -INFINITY : INFINITY;
			return (double) DatumGetDateADT(value) * USECS_PER_DAY;
		case INTERVALOID:
			return interval_position(DatumGetIntervalP(value));
		default:
			Assert(type == TIMESTAMPOID || type == TIMESTAMPTZOID);
			return timestamp_position(DatumGetTimestamp(value));
	}
}

/* The outermost bounds of a range or a multirange; false if it is empty. */
static bool
find_ends(TypeCacheEntry *range, Oid type, Datum value, RangeBound *lower, RangeBound *upper)
{
	const MultirangeType *ranges;
	RangeBound inner;
	bool is_empty;

	if (range->type_id == type)
	{
		range_deserialize(range, DatumGetRangeTypeP(value), lower, upper, &is_empty);
		return !is_empty;
	}
	ranges = DatumGetMultirangeTypeP(value);
	if (MultirangeIsEmpty(ranges))
		return false;
	multirange_get_bounds(range, ranges, 0, lower, &inner);
	multirange_get_bounds(range, ranges, ranges->rangeCount - 1, &inner, upper);
	return true;
}

Span
axis_span(Oid type, Datum value)
{
	TypeCacheEntry *range;
	RangeBound lower;
	RangeBound upper;

	if (is_scalar(type))
	{
		double point = position(type, value);

		return (Span){point, point};
	}
	range = range_entry(type);
	if (!find_ends(range, type, value, &lower, &upper))
		return WHOLE_AXIS;
	type = axis_scalar_type(type);
	return (Span){lower.infinite ? -INFINITY : position(type, lower.val),
				  upper.infinite ? INFINITY : position(type, upper.val)};
}
