/*
 * crowd.c
 *	  Finds the sets of trigrams that are similar to one, among many.
 *
 * The similarity is the shared trigrams over all.  So a set that reaches the threshold t has at
 *least t n of the n that are sought, and may lack only the other m.  Of any m + k of them it has k.
 *
 * A large crowd has a list of sets for each trigram.  A search counts through the shortest m + k
 * lists.  Texts that share one word share several trigrams, so k is raised as far as that is cheap.
 * What passes, and every set of a small crowd, is then judged by its size and its sketch.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "fusion/crowd.h"

/* For fewer sets, going through their sketches costs less than keeping lists. */
#define LARGE_CROWD 256

#define MAX_WANTED 12

/* Covers a similarity's rounding to float4. */
#define THRESHOLD_SLACK 1e-6

#define TRIGRAM_BITS 24

typedef struct Postings
{
	char status;
	uint32 trigram;
	int32 count; /* there is room up to the next power of two */
	int32 *sets;
} Postings;

#define SH_PREFIX postings
#define SH_ELEMENT_TYPE Postings
#define SH_KEY_TYPE uint32
#define SH_KEY trigram
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define ST_SORT sort_by_length
#define ST_ELEMENT_TYPE Postings
#define ST_COMPARE(a, b) ((a)->count - (b)->count)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* A bit for each trigram of the set at hand, and else zeroes.  Few of its pages are ever touched.
 */
static uint8 marks[(1 << TRIGRAM_BITS) / BITS_PER_BYTE];

static const TrigramSet *sought;
static double least;

static inline bool
is_marked(uint32 trigram)
{
	return (marks[trigram / BITS_PER_BYTE] >> trigram % BITS_PER_BYTE & 1) != 0;
}

static inline void
mark(uint32 trigram)
{
	marks[trigram / BITS_PER_BYTE] |= 1 << trigram % BITS_PER_BYTE;
}

static void
unmark_all(const TrigramSet *set)
{
	for (int i = 0; i < set->count; i++)
		marks[set->trigrams[i] / BITS_PER_BYTE] = 0;
}

TrigramSet
trigram_set_make(const char *bytes, int count)
{
	TrigramSet set = {.trigrams = palloc(sizeof(uint32) * count)};

	Assert(!sought);
	for (const uint8 *at = (const uint8 *) bytes; count > 0; count--, at += 3)
	{
		uint32 trigram = (uint32) at[0] << 16 | (uint32) at[1] << 8 | at[2];
		uint32 bit = murmurhash32(trigram) % (64 * SKETCH_WORDS);

		set.trigrams[set.count] = trigram;
		set.count += !is_marked(trigram);
		set.sketch[bit / 64] |= UINT64CONST(1) << bit % 64;
		mark(trigram);
	}
	unmark_all(&set);
	return set;
}

static void
post(Crowd *crowd, int32 number)
{
	const TrigramSet *set = crowd->sets[number];

	for (int i = 0; i < set->count; i++)
	{
		bool found;
		Postings *list = postings_insert(crowd->postings, set->trigrams[i], &found);

		if (!found)
		{
			list->count = 0;
			list->sets = MemoryContextAlloc(crowd->postings->ctx, sizeof(int32) * 2);
		}
		else if (list->count > 1 && (list->count & (list->count - 1)) == 0)
			list->sets = repalloc_huge(list->sets, sizeof(int32) * 2 * list->count);
		list->sets[list->count++] = number;
	}
}

void
crowd_add(Crowd *crowd, TrigramSet *set, MemoryContext context)
{
	if (crowd->count == crowd->room)
	{
		crowd->room = Max(2 * crowd->room, 1);
		crowd->sets = crowd->sets ? repalloc_huge(crowd->sets, sizeof(TrigramSet *) * crowd->room)
								  : MemoryContextAlloc(context, sizeof(TrigramSet *));
	}
	crowd->sets[crowd->count++] = set;
	if (crowd->postings)
		post(crowd, crowd->count - 1);
	else if (crowd->count == LARGE_CROWD)
	{
		crowd->postings = postings_create(context, 1024, NULL);
		for (int i = 0; i < crowd->count; i++)
			post(crowd, i);
	}
}

void
crowd_seek(const TrigramSet *set, float threshold)
{
	sought = set;
	least = threshold * (1 - THRESHOLD_SLACK);
	for (int i = 0; i < set->count; i++)
		mark(set->trigrams[i]);
}

void
crowd_seek_end(void)
{
	unmark_all(sought);
	sought = NULL;
}

float
crowd_similarity(const TrigramSet *set)
{
	int shared = 0;

	for (int i = 0; i < set->count; i++)
		shared += is_marked(set->trigrams[i]);
	return shared == 0 ? 0 : (float) shared / (float) (set->count + sought->count - shared);
}

/* How many bits differ.  A portable build has no instruction for it. */
static inline int
sketch_distance(const TrigramSet *a, const TrigramSet *b)
{
	uint64 bytes = 0;

	for (int i = 0; i < SKETCH_WORDS; i++)
	{
		uint64 bits = a->sketch[i] ^ b->sketch[i];

		bits -= bits >> 1 & UINT64CONST(0x5555555555555555);
		bits = (bits & UINT64CONST(0x3333333333333333)) +
			   (bits >> 2 & UINT64CONST(0x3333333333333333));
		bytes += (bits + (bits >> 4)) & UINT64CONST(0x0F0F0F0F0F0F0F0F);
	}
	bytes = (bytes + (bytes >> 8)) & UINT64CONST(0x00FF00FF00FF00FF);
	return (int) (bytes * UINT64CONST(0x0001000100010001) >> 48);
}

/* With d trigrams in only one of two sets of s in all, the similarity is (s - d) / (s + d). */
static inline void
offer(TrigramSet *set, CrowdVisitor visitor, void *arg)
{
	int sum = set->count + sought->count;
	int different = Max(abs(set->count - sought->count), sketch_distance(set, sought));

	if (sum - different >= least * (sum + different))
		visitor(set, arg);
}

/* The lists to count through, shortest first.  Returns on how many a similar set must be. */
static int
choose_lists(const Crowd *crowd, Postings *lists, int *count)
{
	int needed = (int) ceil(least * sought->count);
	int64 budget = 0;
	int wanted = 1;

	for (int i = 0; i < sought->count; i++)
	{
		const Postings *list = postings_lookup(crowd->postings, sought->trigrams[i]);

		lists[i] = list ? *list : (Postings){0};
	}
	sort_by_length(lists, sought->count);
	*count = sought->count - needed + 1;
	for (int i = 0; i < *count; i++)
		budget += lists[i].count;
	for (; wanted < Min(needed, MAX_WANTED) && lists[*count].count <= budget; wanted++)
		budget -= lists[(*count)++].count;
	return wanted;
}

/* A zero for each set.  The caller leaves them so. */
static uint8 *
empty_tally(const Crowd *crowd)
{
	static uint8 *tally;
	static int room;

	if (room < crowd->count)
	{
		if (tally)
			pfree(tally);
		tally = MemoryContextAllocZero(TopMemoryContext, room = crowd->room);
	}
	return tally;
}

static void
clear_tally(uint8 *tally, int size, const Postings *lists, int nlists)
{
	if ((int64) lists[nlists - 1].count * nlists * PG_CACHE_LINE_SIZE > size)
		memset(tally, 0, size);
	else
		for (int i = 0; i < nlists; i++)
			for (int at = 0; at < lists[i].count; at++)
				tally[lists[i].sets[at]] = 0;
}

/* A tally that wraps around only has its set visited once more. */
static void
search_lists(const Crowd *crowd, CrowdVisitor visitor, void *arg)
{
	Postings *lists = palloc(sizeof(Postings) * sought->count);
	int nlists;
	int wanted = choose_lists(crowd, lists, &nlists);
	uint8 *tally = empty_tally(crowd);

	for (int i = 0; i < nlists; i++)
	{
		const int32 *sets = lists[i].sets;

		CHECK_FOR_INTERRUPTS();
		for (int at = lists[i].count - 1; at >= 0; at--)
			if (unlikely(++tally[sets[at]] == wanted))
				offer(crowd->sets[sets[at]], visitor, arg);
	}
	clear_tally(tally, crowd->count, lists, nlists);
	pfree(lists);
}

void
crowd_search(const Crowd *crowd, CrowdVisitor visitor, void *arg)
{
	if (least > 0 && sought->count == 0)
		return;
	if (crowd->postings && least > 0)
		search_lists(crowd, visitor, arg);
	else
		for (int i = 0; i < crowd->count; i++)
			offer(crowd->sets[i], visitor, arg);
}
