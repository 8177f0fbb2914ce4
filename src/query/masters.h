/*
 * masters.h
 *	  Makes a query read its master streams from tuplestores.
 */
#ifndef TORNADO_MASTERS_H
#define TORNADO_MASTERS_H

#include "nodes/parsenodes.h"

/* The name under which the query environment must have a master's rows. */
extern char *masters_name(Oid relation);

/* Changes a rewritten query in place.  Its policies and its privilege checks stay. */
extern void masters_replace(Query *query, List *masters);

#endif
