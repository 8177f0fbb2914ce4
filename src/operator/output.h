/*
 * output.h
 *	  The root of a pipeline, which turns rows and errors into results.
 */
#ifndef TORNADO_OUTPUT_H
#define TORNADO_OUTPUT_H

#include "feed/result.h"
#include "operator/node.h"

/* A change begins, which may have any number of results or only tornado.max_results_per_change. */
extern void output_begin_change(Pipeline *pipeline, bool is_limited);

/* Between these, rows are only counted and errors dropped.  Both settle the tree. */
extern void output_begin_count(Pipeline *pipeline);
extern int64 output_end_count(Pipeline *pipeline);

/* Send a result as it is. */
extern void output_result(Pipeline *pipeline, const QueryRef *query, ResultKind kind,
						  const char *data, int length);

/* For the strategy general: send a row as it is, with this rank.  May raise an error. */
extern void output_row(Pipeline *pipeline, const Delta *row, uint32 rank);

#endif
