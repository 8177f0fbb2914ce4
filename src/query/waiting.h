/*
 * waiting.h
 *	  Tells whoever registers a 'matches' query that it waits in vain for time to pass.
 */
#ifndef TORNADO_WAITING_H
#define TORNADO_WAITING_H

#include "query/shape.h"

/* Raises a NOTICE if a condition, such as t < now() - '1 hour', turns true as the clock runs. */
extern void advise_of_waiting(const char *name, const Shape *shape);

#endif
