/*
 * queries.h
 *	  The registered queries of a pipeline, as they come and go.
 */
#ifndef TORNADO_QUERIES_H
#define TORNADO_QUERIES_H

#include "operator/operator.h"

/* From a row of the query catalog. */
extern QueryRef query_of_row(const Row *row);
extern int64 shape_of_row(const Row *row);

/* False if the query is not this evaluator's.  Else it is bound, and in the store. */
extern bool queries_add(Pipeline *pipeline, const Row *row);

#define ANY_VERSION PG_INT32_MAX

/* Silently, and only if it is there in this version or an earlier one. */
extern void queries_remove(Pipeline *pipeline, int64 id, int32 version);
extern void queries_remove_doomed(Pipeline *pipeline);

/* Work out the answer of the bound query, or of all, from nothing. */
extern void queries_answer_one(Pipeline *pipeline, bool had_answer);
extern void queries_answer_all(Pipeline *pipeline);

/* Say that the adds of this change are their whole answers. */
extern void queries_reset_all(Pipeline *pipeline);

extern void queries_fail_all(Pipeline *pipeline, const char *message);

#endif
