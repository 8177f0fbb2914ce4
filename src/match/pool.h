/*
 * pool.h
 *	  Memory for tree nodes, in whole cache lines.
 */
#ifndef TORNADO_POOL_H
#define TORNADO_POOL_H

#include "base/large.h"

#define POOL_MAX_LINES 64

/* All zeros but for the context is an empty one. */
typedef struct Pool
{
	MemoryContext context;
	struct Gap **gaps; /* a list for each number of lines, the last also for more */
	uint64 has_gaps;   /* a bit for each list that is not empty */
	Size total;		   /* lines in all blocks */
	Size spare;		   /* lines in all gaps */
} Pool;

/* A chunk's first byte stays the pool's. */
extern void *pool_allocate(Pool *pool, int lines);
extern void pool_free(Pool *pool, void *chunk, int lines);

#endif
