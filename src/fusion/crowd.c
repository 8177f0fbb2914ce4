/*
 * crowd.c
 *	  Finds the sets of trigrams that are similar to one, among many.
 *
 * The similarity is the shared trigrams over all.  So to reach the threshold t with n trigrams, a
 * set of m must share c (n + m) of them, where c = t / (1 + t); and m is at least t n.
 *
 * A large crowd is a matrix of bits, with a column for each set and a row for each hash of a
 * trigram.  A search passes over the fullest of its rows, fewer than t n, taking every set to be in
 * those, and adds up the others: for 128 sets at a time, with a plane of bits for each binary digit
 * of the sums.  A set's sum starts c m lower, so that one limit holds for all sizes.  What reaches
 * it, and every set of a small crowd, is then judged by its sketch.
 *
 * Lists of sets by trigram would serve as well for prose, but take several times as long where
 * there are few different trigrams, as in numbers.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "fusion/crowd.h"

/* For fewer sets, going through their sketches costs less than keeping the matrix. */
#define LARGE_CROWD 512

#define ROWS 4096

/* Rows are added so many at a time. */
#define GROUP 8

/* Texts that share one word share several trigrams.  So at least so many more rows are added. */
#define EXTRA_ROWS 4

/* A sum starts at MAX_SHARE or lower, and rises by no more than that. */
#define PLANES 12
#define MAX_SHARE ((1 << (PLANES - 1)) - 1)

/* Covers a similarity's rounding to float4. */
#define THRESHOLD_SLACK 1e-6

#define TRIGRAM_BITS 24

/* A bit for each of a stripe of sets.  It is aligned only as palloc() aligns. */
typedef uint64 Bits __attribute__((vector_size(16), aligned(8)));

#define STRIPE ((int) sizeof(Bits) * BITS_PER_BYTE)
#define STRIPES_PER_LINE 4

typedef struct Sums
{
	Bits planes[PLANES];
} Sums;

struct CrowdIndex
{
	int width;			   /* of a row, in stripes */
	Bits *matrix;		   /* with one more row, which is empty */
	Sums *starts;		   /* by stripe */
	uint32 fullness[ROWS]; /* how many bits are set */
};

#define ST_SORT sort_numbers
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/*
 * A bit for each trigram of the set at hand, and else zeroes.  Few of its pages are ever touched.
 */
static uint8 marks[(1 << TRIGRAM_BITS) / BITS_PER_BYTE];

static const TrigramSet *sought;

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

/* c m, and never more. */
static inline int
share_of(const Crowd *crowd, int count)
{
	return (int) Min(crowd->least / (1 + crowd->least) * count, MAX_SHARE);
}

/* By other bits of the hash than the sketch. */
static inline int
row_of(uint32 trigram)
{
	return (int) (murmurhash32(trigram) / (64 * SKETCH_WORDS) % ROWS);
}

static inline Bits *
row_at(const CrowdIndex *index, int row)
{
	return index->matrix + (Size) row * index->width;
}

static void
index_set(Crowd *crowd, int number)
{
	const TrigramSet *set = crowd->sets[number];
	CrowdIndex *index = crowd->index;
	int start = MAX_SHARE - share_of(crowd, set->count);
	int stripe = number / STRIPE;
	Bits bit = {0};

	bit[number % STRIPE / 64] = UINT64CONST(1) << number % 64;
	for (int plane = 0; plane < PLANES; plane++)
		if (start >> plane & 1)
			index->starts[stripe].planes[plane] |= bit;
	for (int i = 0; i < set->count; i++)
	{
		int row = row_of(set->trigrams[i]);

		row_at(index, row)[stripe] |= bit;
		index->fullness[row]++;
	}
}

/* Rows that are a power of two apart would compete for the same lines of the cache. */
static void
widen_index(Crowd *crowd, MemoryContext context)
{
	const int flags = MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO;
	CrowdIndex *index = crowd->index;
	CrowdIndex old = *index;

	index->width = (crowd->count / STRIPE * 3 / 2 + 1) | 1;
	index->matrix =
		MemoryContextAllocExtended(context, sizeof(Bits) * (ROWS + 1) * index->width, flags);
	index->starts = MemoryContextAllocExtended(context, sizeof(Sums) * index->width, flags);
	if (old.width == 0)
		return;
	for (int row = 0; row < ROWS; row++)
		memcpy(row_at(index, row), row_at(&old, row), sizeof(Bits) * old.width);
	memcpy(index->starts, old.starts, sizeof(Sums) * old.width);
	pfree(old.matrix);
	pfree(old.starts);
}

void
crowd_add(Crowd *crowd, TrigramSet *set, MemoryContext context)
{
	int first = crowd->index ? crowd->count : 0;

	if (crowd->count == crowd->room)
	{
		crowd->room = Max(2 * crowd->room, 1);
		crowd->sets = crowd->sets ? repalloc_huge(crowd->sets, sizeof(TrigramSet *) * crowd->room)
								  : MemoryContextAlloc(context, sizeof(TrigramSet *));
	}
	crowd->sets[crowd->count++] = set;
	if (crowd->count < LARGE_CROWD)
		return;
	if (!crowd->index)
		crowd->index = MemoryContextAllocZero(context, sizeof(CrowdIndex));
	if (crowd->count > crowd->index->width * STRIPE)
		widen_index(crowd, context);
	for (int number = first; number < crowd->count; number++)
		index_set(crowd, number);
}

Crowd
crowd_make(float threshold)
{
	return (Crowd){.least = threshold * (1 - THRESHOLD_SLACK)};
}

void
crowd_seek(const TrigramSet *set)
{
	sought = set;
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
offer(const Crowd *crowd, TrigramSet *set, CrowdVisitor visitor, void *arg)
{
	int sum = set->count + sought->count;
	int different = Max(abs(set->count - sought->count), sketch_distance(set, sought));

	if (sum - different >= crowd->least * (sum + different))
		visitor(set, arg);
}

/* The emptiest of the sought trigrams' rows; then the empty one, to make whole groups. */
static const Bits **
choose_rows(const Crowd *crowd, int count)
{
	const CrowdIndex *index = crowd->index;
	uint64 *order = palloc(sizeof(uint64) * sought->count);
	const Bits **rows = palloc(sizeof(Bits *) * TYPEALIGN(GROUP, count));

	for (int i = 0; i < sought->count; i++)
	{
		int row = row_of(sought->trigrams[i]);

		order[i] = (uint64) index->fullness[row] * ROWS + row;
	}
	sort_numbers(order, sought->count);
	for (int i = 0; i < (int) TYPEALIGN(GROUP, count); i++)
		rows[i] = row_at(index, i < count ? (int) (order[i] % ROWS) : ROWS);
	pfree(order);
	return rows;
}

/* Add two bits to a plane; returns the carry. */
static inline Bits
add_two(Bits *plane, Bits a, Bits b)
{
	Bits odd = a ^ b;
	Bits carry = (a & b) | (odd & *plane);

	*plane ^= odd;
	return carry;
}

static inline Bits
add_four(Sums *sums, const Bits **rows, int stripe)
{
	Bits first = add_two(&sums->planes[0], rows[0][stripe], rows[1][stripe]);
	Bits second = add_two(&sums->planes[0], rows[2][stripe], rows[3][stripe]);

	return add_two(&sums->planes[1], first, second);
}

static inline void
add_group(Sums *sums, const Bits **rows, int stripe)
{
	Bits first = add_four(sums, rows, stripe);
	Bits carry = add_two(&sums->planes[2], first, add_four(sums, rows + 4, stripe));

#pragma GCC unroll 16
	for (int plane = 3; plane < PLANES; plane++)
		carry = add_two(&sums->planes[plane], carry, (Bits){0});
}

/* The sets whose sums reach a number that the planes can hold. */
static inline Bits
at_least(const Sums *sums, int limit)
{
	Bits reached = ~(Bits){0};

#pragma GCC unroll 16
	for (int plane = 0; plane < PLANES; plane++)
		reached =
			limit >> plane & 1 ? reached & sums->planes[plane] : reached | sums->planes[plane];
	return reached;
}

static void
offer_stripe(const Crowd *crowd, int stripe, Bits chosen, CrowdVisitor visitor, void *arg)
{
	for (int half = 0; half < STRIPE / 64; half++)
		for (uint64 bits = chosen[half]; bits != 0; bits &= bits - 1)
		{
			int number = stripe * STRIPE + half * 64 + pg_rightmost_one_pos64(bits);

			if (number < crowd->count)
				offer(crowd, crowd->sets[number], visitor, arg);
		}
}

/* A set that is too small to be similar starts too high, and need not be looked at. */
static void
search_index(const Crowd *crowd, CrowdVisitor visitor, void *arg)
{
	int may_lack = sought->count - (int) ceil(crowd->least * sought->count);
	int count = Min((int) TYPEALIGN(GROUP, may_lack + 1 + EXTRA_ROWS), sought->count);
	const Bits **rows = choose_rows(crowd, count);
	int limit = MAX_SHARE + share_of(crowd, sought->count) - (sought->count - count);
	int too_high = MAX_SHARE - share_of(crowd, (int) (crowd->least * sought->count)) + 1;

	for (int stripe = 0; stripe * STRIPE < crowd->count; stripe++)
	{
		const Sums *start = &crowd->index->starts[stripe];
		Sums sums = *start;
		Bits chosen;

		for (int i = stripe % STRIPES_PER_LINE; i < count; i += STRIPES_PER_LINE)
			__builtin_prefetch(rows[i] + Min(stripe + 2 * STRIPES_PER_LINE, crowd->index->width));
		for (int i = 0; i < count; i += GROUP)
			add_group(&sums, rows + i, stripe);
		chosen = at_least(&sums, limit);
		if (chosen[0] | chosen[1])
			offer_stripe(crowd, stripe, chosen & ~at_least(start, too_high), visitor, arg);
	}
	pfree(rows);
}

void
crowd_search(const Crowd *crowd, CrowdVisitor visitor, void *arg)
{
	CHECK_FOR_INTERRUPTS();
	if (crowd->least > 0 && sought->count == 0)
		return;
	if (crowd->index && sought->count > 0 && sought->count <= MAX_SHARE)
		search_index(crowd, visitor, arg);
	else
		for (int i = 0; i < crowd->count; i++)
			offer(crowd, crowd->sets[i], visitor, arg);
}
