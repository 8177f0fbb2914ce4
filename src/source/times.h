/*
 * times.h
 *	  Reads a time from a message: a count since 1970, or what PostgreSQL reads.
 */
#ifndef TORNADO_SOURCE_TIMES_H
#define TORNADO_SOURCE_TIMES_H

#include "catalog/pg_type.h"

#include "source/value.h"

static inline bool
is_time_type(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID;
}

/*
 * For a column of such a type, the value with its unit or its offset applied; where that is none of
 * our business, the value itself.  A timestamp without a zone is in UTC, as a stream takes it to
 * be.
 */
extern Value time_of_value(const Value *value, Oid type);

#endif
