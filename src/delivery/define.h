/*
 * define.h
 *	  What the functions that create and drop consumers and sinks have in common.
 */
#ifndef TORNADO_DELIVERY_DEFINE_H
#define TORNADO_DELIVERY_DEFINE_H

#include "fmgr.h"

#include "delivery/consumer.h"

/* The first argument, for a function of this name that writes. */
extern char *define_name_argument(FunctionCallInfo fcinfo, const char *function);

/* Read the arguments "queries" and "channel", of which the first has this number. */
extern void define_selection(Consumer *consumer, FunctionCallInfo fcinfo, int number);

/*
 * Lock the name, and return the consumer that has it or NULL.  Without "replace" an existing one
 * must be from the same call, and then there is nothing left to do.
 */
extern const Consumer *define_begin(const Consumer *consumer, bool replace);

/* As its owner: store the consumer, in the place of any old one, and give it its position. */
extern void define_store(Consumer *consumer, const Consumer *old);

/* With all that waits for it. */
extern void define_drop(const Consumer *consumer);

#endif
