/*
 * large.h
 *	  Memory for structures of many megabytes that are read at random.
 *
 * With small pages most such reads also miss the TLB, which in a virtual machine costs as much
 * again.
 */
#ifndef TORNADO_LARGE_H
#define TORNADO_LARGE_H

#include <sys/mman.h>

#include "port/pg_bitutils.h"

#define CACHE_LINE 64
#define HUGE_PAGE ((Size) 2 * 1024 * 1024)

/* GCC takes a function that only prefetches for one without effect, and drops the calls of it. */
static inline void
prefetch(const void *address)
{
	__builtin_prefetch(address);
	__asm__ volatile("");
}

/* Ask for huge pages where the memory is not touched yet.  Returns it. */
static inline void *
large_advise(void *memory, Size size)
{
#ifdef MADV_HUGEPAGE
	char *start = (char *) TYPEALIGN(HUGE_PAGE, memory);
	char *end = (char *) TYPEALIGN_DOWN(HUGE_PAGE, (char *) memory + size);

	if (start < end)
		(void) madvise(start, end - start, MADV_HUGEPAGE);
#endif
	return memory;
}

static inline void *
large_allocate(MemoryContext context, Size size)
{
	return large_advise(MemoryContextAllocHuge(context, size), size);
}

/*
 * The size of the next block of a structure that has so much already.  A small one stays small; the
 * blocks of a large one are such that little of them lies outside whole huge pages.
 */
static inline Size
large_next_block(Size total, Size least)
{
	return total >= 2 * HUGE_PAGE ? 8 * HUGE_PAGE : pg_nextpower2_size_t(Max(total / 8, least));
}

#endif
