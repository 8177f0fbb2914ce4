/*
 * known.h
 *	  The queries as they were before the first change that waits.
 */
#ifndef TORNADO_KNOWN_H
#define TORNADO_KNOWN_H

#include "nodes/pg_list.h"

/* Sees a layout and then RECORD_KNOWNs, which it may number. */
typedef void (*KnownVisitor)(char *records, Size size, void *arg);

/*
 * Under the active snapshot, in batches: the queries that this process runs, or of those only the
 * ones of these LaneMembers.  Those that have ended are left out.
 */
extern void known_queries(List *members, KnownVisitor visitor, void *arg);

#endif
