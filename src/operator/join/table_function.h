/*
 * table_function.h
 *	  XMLTABLE and JSON_TABLE, for the rows that a join has at hand.
 */
#ifndef TORNADO_TABLE_FUNCTION_H
#define TORNADO_TABLE_FUNCTION_H

#include "utils/tuplestore.h"

#include "operator/join/join.h"

typedef struct TableFunction TableFunction;

/* The call's expression is a TableFunc. */
extern TableFunction *table_function_create(const FunctionCall *call);

/* Its rows, in the present memory context. */
extern Tuplestorestate *table_function_run(const TableFunction *function, MatchJoin *join);

#endif
