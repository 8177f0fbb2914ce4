/*
 * register.h
 *	  Registers, changes and unregisters queries.
 */
#ifndef TORNADO_REGISTER_H
#define TORNADO_REGISTER_H

#include "query/shape.h"

/* The values of a query's arguments, as Consts, from its column in the catalog. */
extern List *query_arguments(const Shape *shape, Datum texts);

/* Unregister the queries of a shape whose function was dropped with what it depended on. */
extern void unregister_shape(int64 id);

#endif
