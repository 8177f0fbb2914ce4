/*
 * follow.h
 *	  The triggers that make a table followed: a stream, or a table that a query joins.
 */
#ifndef TORNADO_FOLLOW_H
#define TORNADO_FOLLOW_H

#include "nodes/pg_list.h"

/* Why a relation cannot be followed, as a noun phrase; NULL if it can. */
extern const char *follow_obstacle(Oid relation);

/* Create the triggers that are missing.  The caller has checked privileges. */
extern void follow_start(Oid relation);

/* Likewise, for a table that is followed already; were any missing? */
extern bool follow_repair(Oid relation);

/*
 * Give a new partition, and its own, the trigger that PostgreSQL does not clone; or take it away.
 */
extern void follow_partition(Oid partition);
extern void follow_unpartition(Oid partition);

/* After ALTER TABLE has enabled the triggers. */
extern void follow_fire_always(Oid relation);

/*
 * Drop the triggers if no stream or query needs them; for_past counts the unregistered queries
 * whose changes still wait.  False if the table is in use, since its users must not be made to
 * queue.
 */
extern bool follow_release(Oid relation, bool for_past);

extern bool follow_is_active(Oid relation);

/* The tables that queries read. */
extern List *follow_list(void);

/* The followed table that a trigger captures for: its own, or an ancestor.  Else InvalidOid. */
extern Oid follow_root(Oid trigger);

/*
 * 0 unless the changes of a table are captured for the followed one.  The number is another after
 * each time in which they were not.
 */
extern uint64 follow_capture_version(Oid table, Oid followed);

/* The followed tables that a table's rows belong to. */
extern List *follow_roots(Oid relation);

/* May some query read the table as it was before a later change? */
extern bool follow_needs_past(Oid relation);

#endif
