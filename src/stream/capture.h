/*
 * capture.h
 *	  Records the rows that are written to followed tables.
 */
#ifndef TORNADO_CAPTURE_H
#define TORNADO_CAPTURE_H

#include "access/htup.h"
#include "utils/relcache.h"

/* Record a change of the query catalog; the tuple that a kind of change lacks is NULL. */
extern void capture_query(Relation catalog, HeapTuple old_tuple, HeapTuple new_tuple);

/* Record that the query of this row is to fail. */
extern void capture_cancel(Relation catalog, HeapTuple tuple);

/* What evaluators need of a row of the query catalog, ready to be made an image. */
extern HeapTuple capture_query_tuple(Relation catalog, HeapTuple tuple);

#endif
