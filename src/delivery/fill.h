/*
 * fill.h
 *	  Gives a materialized answer its first rows.
 */
#ifndef TORNADO_FILL_H
#define TORNADO_FILL_H

#include "delivery/reader.h"
#include "query/shape.h"

/* For a sink that was just stored.  Its queue then has exactly the results that come after them. */
extern void fill_table(const Consumer *sink, const Origin *query, const Shape *shape);

#endif
