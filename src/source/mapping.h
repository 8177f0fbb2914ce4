/*
 * mapping.h
 *	  The option "select": a SELECT that makes any number of rows from a message.
 */
#ifndef TORNADO_SOURCE_MAPPING_H
#define TORNADO_SOURCE_MAPPING_H

#include "access/tupdesc.h"

#include "source/wrapper.h"

typedef struct Mapping Mapping;

/* For create_source(), as the owner: raise an error unless the source's "select" could run. */
extern void mapping_check(const DataSource *source);

/*
 * Plan and start it, in CurrentMemoryContext.  It holds what a running query does, so it is void
 * once its subtransaction has been rolled back, and must be ended before that commits.
 */
extern Mapping *mapping_begin(const DataSource *source);
extern void mapping_end(Mapping *mapping);

/* Of its rows, in memory that outlasts the end. */
extern TupleDesc mapping_desc(const Mapping *mapping);

/* A message's rows, as HeapTuples in CurrentMemoryContext. */
extern List *mapping_run(Mapping *mapping, const Message *message);

#endif
