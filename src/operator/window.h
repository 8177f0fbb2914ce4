/*
 * window.h
 *	  Holds results back until their time comes, and takes them back when it is over.
 */
#ifndef TORNADO_WINDOW_H
#define TORNADO_WINDOW_H

#include "operator/operator.h"

/* Replaces the pipeline's window, if it has one, with an empty one. */
extern void window_reset(Pipeline *pipeline);

/* The bound rows come or go. */
extern void window_row(Window *window, int64 count);

/* The clock has moved forward. */
extern void window_advance(Window *window);

/* The time on its clock at which it next has something to do. */
extern TimestampTz window_due(const Window *window);

/* Forget a query's results, silently. */
extern void window_drop_query(Window *window, int64 query);

#endif
