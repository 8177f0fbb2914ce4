/*
 * limits.h
 *	  Refuses queries beyond the limits that settings give.
 */
#ifndef TORNADO_LIMITS_H
#define TORNADO_LIMITS_H

#include "nodes/parsenodes.h"
#include "utils/jsonb.h"

extern void limits_check_length(const char *text, const Jsonb *params);

/* Nesting and keywords. */
extern void limits_check_tree(Query *query);

/* May the current role have one more query?  Transactions that overlap do not see each other's. */
extern void limits_check_count(void);

#endif
