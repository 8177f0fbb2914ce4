/*
 * params.h
 *	  The values of a registered query, and what new parameters make of it.
 */
#ifndef TORNADO_PARAMS_H
#define TORNADO_PARAMS_H

#include "base/catalog.h"
#include "query/lift.h"
#include "query/shape.h"

/* That of the query at hand; an error if nothing is left of it. */
extern const Shape *query_shape(const CatalogScan *row);

/* As Consts, from the query's column in the catalog. */
extern List *query_arguments(const Shape *shape, Datum texts);

/* The query of this row with the changed parameters; merged has those and the others. */
extern Lifted params_apply(const Shape *shape, const CatalogScan *row, Jsonb *changed,
						   Jsonb *merged);

#endif
