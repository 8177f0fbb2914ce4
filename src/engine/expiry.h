/*
 * expiry.h
 *	  The queries that have a time to live, as of the change at hand.
 */
#ifndef TORNADO_EXPIRY_H
#define TORNADO_EXPIRY_H

#include "datatype/timestamp.h"

#include "feed/result.h"

/* The query must not have one already. */
extern void expiry_add(const QueryRef *query, TimestampTz at);

/* If it has one. */
extern void expiry_remove(int64 query);

/* When the first expires; infinity if there is none. */
extern TimestampTz expiry_due(void);
extern const QueryRef *expiry_first(void);

#endif
