/*
 * queries.h
 *	  The first input of a join, as its rows come and go: registered queries, or other bindings.
 */
#ifndef TORNADO_QUERIES_H
#define TORNADO_QUERIES_H

#include "feed/result.h"
#include "operator/join/join.h"

/* queries.c: the methods of that name.  In the root a binding is a query's id in the store. */
extern void queries_open(MatchJoin *join, int32 binding);
extern void queries_close(MatchJoin *join, int32 binding);
extern void queries_scan(MatchJoin *join, int32 binding);

/* Join the queries that have been opened since the last call. */
extern void queries_answer(MatchJoin *join);
extern void queries_forget_all(MatchJoin *join);

/* Add the bound query to the store; -1 if it is not this evaluator's. */
extern int32 queries_store(MatchJoin *join);

/* The id in the store of the query with this COLUMN_ID, or -1. */
extern int32 queries_find(MatchJoin *join, int64 id);

/* registered.c: the rest are for the root. */

/* Returns its binding, which is not open yet; -1 if the query is not this evaluator's. */
extern int32 queries_add(MatchJoin *join, const Row *row);

/* Add those of the root of another plan for the same shape. */
extern void queries_take_over(MatchJoin *join, MatchJoin *other);

#define ANY_VERSION PG_INT32_MAX

/* Silently, and only if it is there in this version or an earlier one. */
extern void queries_remove(MatchJoin *join, int64 id, int32 version);
extern void queries_remove_doomed(MatchJoin *join);
extern bool queries_is_doomed(MatchJoin *join, int32 binding);

extern int32 queries_count(const MatchJoin *join);

/* Good until the next call, or until another query is bound. */
extern QueryRef queries_ref(MatchJoin *join, int32 binding);
extern QueryRef queries_bound_ref(const MatchJoin *join);

/* Send a result that has no row, with a message or NULL. */
extern void queries_tell(MatchJoin *join, int32 binding, ResultKind kind, const char *message);
extern void queries_tell_all(MatchJoin *join, ResultKind kind, const char *message);

/* After a reload. */
extern void queries_open_all(MatchJoin *join);

/* Might its answers be others than the feed has, after a migration?  Then send them again. */
extern bool queries_may_differ(const MatchJoin *join);
extern void queries_repeat_all(MatchJoin *join);

/* Forget how they are filed, if their clauses may no longer be the same. */
extern void queries_unindex(MatchJoin *join);

#endif
