/*
 * arguments.h
 *	  Checks that the SQL functions share.
 */
#ifndef TORNADO_ARGUMENTS_H
#define TORNADO_ARGUMENTS_H

#include "datatype/timestamp.h"
#include "fmgr.h"

/* The functions take NULL for "not given", so they cannot be strict. */
extern void require_argument(FunctionCallInfo fcinfo, int number, const char *name);

/* From one byte to the limit. */
extern void require_name_length(const text *value, const char *what, int limit);

/* An argument that is neither NULL nor false. */
#define PG_GETARG_FLAG(n) (!PG_ARGISNULL(n) && PG_GETARG_BOOL(n))

/* A length of time in microseconds, a month as 30 days, at most PG_INT64_MAX; not negative. */
extern int64 duration_argument(const Interval *interval, const char *name);

/* A time plus such a length, or infinity. */
extern TimestampTz time_after(TimestampTz start, int64 duration);

#endif
