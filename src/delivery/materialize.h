/*
 * materialize.h
 *	  Tables that are kept equal to the answer of a query.
 */
#ifndef TORNADO_MATERIALIZE_H
#define TORNADO_MATERIALIZE_H

#include "delivery/consumer.h"

/* For any sink that has been dropped or replaced: drop the index that it needed, if any. */
extern void materialize_undo(const Consumer *sink);

#endif
