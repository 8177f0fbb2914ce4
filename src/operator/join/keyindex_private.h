/*
 * keyindex_private.h
 *	  What filing a key's clauses and probing for them share.
 */
#ifndef TORNADO_KEYINDEX_PRIVATE_H
#define TORNADO_KEYINDEX_PRIVATE_H

#include "common/pg_prng.h"

#include "match/box.h"
#include "operator/join/keyindex.h"

/* An entry's state is the plane that it prefers, and these. */
#define PLANE_MASK 0x0F
#define IS_FILED 0x10		 /* it has a clause in a matcher */
#define IS_SCATTERED 0x20	 /* more than one matcher, or a matcher and the scan, may find it */
#define IS_SCANNED 0x40		 /* a clause asks only for its embedding */
#define NEEDS_EMBEDDING 0x80 /* all of its clauses ask for that */

typedef struct Found
{
	uint32 *entries;
	int count;
	int room;
	bool may_repeat;
} Found;

struct KeyIndex
{
	MemoryContext context;
	int nplanes;
	bool has_embeddings;
	Matcher *matchers[MAX_PLANES]; /* NULL until one is needed */

	/* by entry; unless the key is plain */
	int32 room;
	uint8 *states;
	MatchBox *boxes; /* for each plane, around those of the clauses; only if there are axes */
	Embedding *embeddings;
	int32 nscanned;

	Found *found; /* for each offer of a batch */

	/* from the first near miss on */
	MatchWindow *sample; /* for each plane, SAMPLE_SIZE of them */
	uint64 nsampled;
	pg_prng_state random;
	int next_check;
	Found suspects;
};

StaticAssertDecl(MAX_PLANES <= PLANE_MASK + 1, "a plane's number must fit an entry's state");

static inline bool
is_plain(const KeyIndex *index)
{
	return index->nplanes == 1 && !index->has_embeddings;
}

static inline void *
resize(const KeyIndex *index, void *array, Size size)
{
	return array ? repalloc_huge(array, size) : MemoryContextAllocHuge(index->context, size);
}

#endif
