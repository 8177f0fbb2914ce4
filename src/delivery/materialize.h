/*
 * materialize.h
 *	  Tables that are kept equal to the answer of a query.
 */
#ifndef TORNADO_MATERIALIZE_H
#define TORNADO_MATERIALIZE_H

#include "delivery/consumer.h"

/* Follow the queries as they are stored. */
extern void materialize_install(void);

/* Its table can no longer be kept.  The caller has shared or stored the sink, and said why. */
extern void materialize_end(const Consumer *sink);

/* For any sink that has been dropped or replaced: drop the index that it needed, if any. */
extern void materialize_undo(const Consumer *sink);

#endif
