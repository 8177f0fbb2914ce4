/*
 * pool.c
 *	  Memory for tree nodes, in whole cache lines.
 *
 * Nodes keep changing their size by a little.  A memory context would round each up to a power of
 * two, and keep what one size has freed from all the others.  Here a chunk is cut from the smallest
 * gap that fits, and a freed one is joined with the gaps beside it.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "base/large.h"
#include "match/pool.h"

#define MIN_BLOCK 512

/* Flags in the first byte of a chunk, a gap or a block's end. */
#define IS_GAP 0x01
#define AFTER_GAP 0x02
#define IS_END 0x04

/* Free lines, whose last four bytes repeat their number.  No two gaps touch. */
typedef struct Gap
{
	uint8 flags;
	uint32 lines;
	struct Gap *next;
	struct Gap *previous;
} Gap;

/* A block's last line. */
typedef struct BlockEnd
{
	uint8 flags;
	uint32 lines; /* before this one */
	void *allocation;
} BlockEnd;

static inline uint8 *
lines_after(void *start, int64 lines)
{
	return (uint8 *) start + lines * CACHE_LINE;
}

static inline int
list_for(uint32 lines)
{
	return (int) Min(lines, POOL_MAX_LINES) - 1;
}

static void
make_gap(Pool *pool, void *start, uint32 lines)
{
	int list = list_for(lines);
	uint8 *end = lines_after(start, lines);
	Gap *gap = start;

	*gap = (Gap){IS_GAP, lines, pool->gaps[list], NULL};
	if (gap->next != NULL)
		gap->next->previous = gap;
	pool->gaps[list] = gap;
	pool->has_gaps |= UINT64CONST(1) << list;
	pool->spare += lines;
	((uint32 *) end)[-1] = lines;
	*end |= AFTER_GAP;
}

/* Take a gap off its list, and return its lines. */
static uint32
take_gap(Pool *pool, const Gap *gap)
{
	int list = list_for(gap->lines);

	if (gap->next != NULL)
		gap->next->previous = gap->previous;
	if (gap->previous != NULL)
		gap->previous->next = gap->next;
	else
		pool->gaps[list] = gap->next;
	if (pool->gaps[list] == NULL)
		pool->has_gaps &= ~(UINT64CONST(1) << list);
	pool->spare -= gap->lines;
	return gap->lines;
}

/* Alignment and the end take a line each. */
static void
add_block(Pool *pool, int least_lines)
{
	Size size = large_next_block((Size) pool->total * CACHE_LINE,
								 Max(MIN_BLOCK, ((Size) least_lines + 2) * CACHE_LINE));
	uint32 lines = size / CACHE_LINE - 2;
	void *allocation = large_allocate(pool->context, size);
	void *start = (void *) TYPEALIGN(CACHE_LINE, allocation);

	if (pool->gaps == NULL)
		pool->gaps = MemoryContextAllocZero(pool->context, POOL_MAX_LINES * sizeof(Gap *));
	*(BlockEnd *) lines_after(start, lines) = (BlockEnd){IS_END, lines, allocation};
	make_gap(pool, start, lines);
	pool->total += lines;
}

void *
pool_allocate(Pool *pool, int lines)
{
	int list = list_for(lines);
	Gap *gap;
	uint32 rest;

	Assert(lines >= 1 && lines <= POOL_MAX_LINES);
	if (pool->has_gaps >> list == 0)
		add_block(pool, lines);
	gap = pool->gaps[list + pg_rightmost_one_pos64(pool->has_gaps >> list)];
	rest = take_gap(pool, gap) - lines;
	if (rest > 0)
		make_gap(pool, lines_after(gap, lines), rest);
	else
		*lines_after(gap, lines) &= ~AFTER_GAP;
	gap->flags = 0;
	return gap;
}

void
pool_free(Pool *pool, void *chunk, int lines)
{
	uint8 *start = chunk;
	uint8 *next = lines_after(chunk, lines);
	uint32 joined = lines;
	BlockEnd *end;

	if (*next & IS_GAP)
		joined += take_gap(pool, (Gap *) next);
	if (*start & AFTER_GAP)
	{
		start = lines_after(start, -(int64) ((uint32 *) start)[-1]);
		joined += take_gap(pool, (Gap *) start);
	}

	/* An empty block goes back, unless it would soon be needed again. */
	end = (BlockEnd *) lines_after(start, joined);
	if ((end->flags & IS_END) && end->lines == joined && pool->spare >= joined / 2)
	{
		pool->total -= joined;
		pfree(end->allocation);
	}
	else
		make_gap(pool, start, joined);
}
