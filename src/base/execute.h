/*
 * execute.h
 *	  Runs an analysed SELECT, and hands each row to a function.
 */
#ifndef TORNADO_EXECUTE_H
#define TORNADO_EXECUTE_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

/* CurrentMemoryContext is reset after each row. */
typedef void (*RowReceiver)(const Datum *values, const bool *nulls, void *arg);

/* A RowReceiver that adds each row to the setResult of a ReturnSetInfo. */
extern void receive_into_set(const Datum *values, const bool *nulls, void *arg);

/*
 * CASE WHEN filter THEN value END, so that the value raises no error for a row that is left out.
 * Without a filter it is the value itself.
 */
extern Node *make_only_if(Expr *filter, Node *value);

/* A PARAM_EXTERN. */
extern Node *make_parameter(int id, Oid type, int32 typmod, Oid collation);

/* A SELECT of these expressions from one entry, which is no table and so needs no rewriting. */
extern Query *make_select(RangeTblEntry *from, List *values);

/* Locks what the query reads, and applies views and the current role's policies to a copy. */
extern Query *rewrite_select(const Query *query);

/* Under the active snapshot.  Without a receiver, it only checks that the plan could run. */
extern void execute_select(PlannedStmt *plan, ParamListInfo params, QueryEnvironment *environment,
						   RowReceiver receiver, void *arg);

/* What EXPLAIN (COSTS OFF) would print. */
extern char *explain_select(PlannedStmt *plan, ParamListInfo params);

#endif
