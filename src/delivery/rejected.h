/*
 * rejected.h
 *	  The results that the receiver of a sink would not take.
 */
#ifndef TORNADO_REJECTED_H
#define TORNADO_REJECTED_H

#include "delivery/reader.h"

/* Keep these Deliveries, with their errors.  Those from before tornado.max_lag make room. */
extern void rejected_add(int64 sink, List *deliveries);

/* The next Deliveries that are to be sent again.  Once they are dealt with, remove each. */
extern List *rejected_peek(const Consumer *sink, Portion portion);
extern void rejected_remove(int64 sink, int64 seq);

/* How many are to be sent again. */
extern int64 rejected_pending(int64 sink);

extern void rejected_clear(int64 sink);

#endif
