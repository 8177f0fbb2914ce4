/*
 * order.c
 *	  Putting rows in k-d order, and the other sorts that writing a segment takes.
 */
#include "postgres.h"

#include <float.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "index/segment.h"

/* Up to so many elements are sorted by insertion. */
#define FEW 12

#define MAX_SORT_BUCKET_BITS 16

#define AXIS_SAMPLE 32

#define ST_SORT sort_pairs
#define ST_ELEMENT_TYPE KdPair
#define ST_COMPARE(a, b) (((a)->key > (b)->key) - ((a)->key < (b)->key))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define ST_SORT sort_rows
#define ST_ELEMENT_TYPE uint32
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct Center
{
	float at[2];
	uint32 row;
} Center;

/* Finite, even for an endless box. */
static inline float
middle(float low, float high)
{
	return Max(low, -FLT_MAX) / 2 + Min(high, FLT_MAX) / 2;
}

/* The axis along which a sample of these centers lies furthest apart. */
static int
widest_axis(const Center *centers, uint32 count)
{
	KdBox box = KD_EMPTY_BOX;

	for (uint32 i = 0; i < count; i += count / AXIS_SAMPLE + 1)
	{
		const float *at = centers[i].at;

		kd_box_extend(&box, &(KdBox){at[0], at[1], at[0], at[1]});
	}
	return (double) box.ymax - box.ymin > (double) box.xmax - box.xmin;
}

/* Move the centers below a bound to the front, and count them.  A branch would be unpredictable. */
static uint32
partition(Center *centers, uint32 count, int axis, float bound)
{
	uint32 below = 0;

	for (uint32 i = 0; i < count; i++)
	{
		Center center = centers[i];

		centers[i] = centers[below];
		centers[below] = center;
		below += center.at[axis] < bound;
	}
	return below;
}

/* Of three centers drawn at random, the one that is likely to be nearest the split. */
static float
choose_pivot(const Center *centers, uint32 count, uint32 first, int axis, pg_prng_state *random)
{
	float drawn[3];
	float low;
	float high;

	for (int i = 0; i < (int) lengthof(drawn); i++)
		drawn[i] = centers[(uint64) pg_prng_uint32(random) * count >> 32].at[axis];
	low = Min(drawn[0], drawn[1]);
	high = Max(drawn[0], drawn[1]);
	if (first < count / 4)
		return Min(low, drawn[2]);
	if (count - first < count / 4)
		return Max(high, drawn[2]);
	return Max(low, Min(high, drawn[2]));
}

/* Arrange that none of the first so many centers is beyond any of the others. */
static void
split_at(Center *centers, uint32 count, uint32 first, int axis, pg_prng_state *random)
{
	while (first > 0 && first < count)
	{
		float pivot = choose_pivot(centers, count, first, axis, random);
		uint32 below = partition(centers, count, axis, pivot);

		CHECK_FOR_INTERRUPTS();
		if (below == 0)
		{
			/* The pivot is the least, and there may be any number like it. */
			below = partition(centers, count, axis, kd_next_float(pivot));
			if (below >= first || below == 0)
				return;
		}
		if (below >= first)
			count = below;
		else
		{
			centers += below;
			count -= below;
			first -= below;
		}
	}
}

/* Splitting at powers of two makes every aligned run of such a length a node of the k-d tree. */
static void
order_centers(Center *centers, uint32 count, pg_prng_state *random)
{
	while (count > KD_LEAF_ROWS)
	{
		uint32 first = pg_prevpower2_32(count - 1);

		split_at(centers, count, first, widest_axis(centers, count), random);
		order_centers(centers + first, count - first, random);
		count = first;
	}
}

/*
 * The positions of the rows that are not dead, in k-d order; those without a place come last.  The
 * array ends with KD_NO_ROW.
 */
uint32 *
kd_order_rows(const KdRow *rows, uint32 count)
{
	uint32 *order = palloc((count + 1) * sizeof(uint32));
	Center *centers = palloc(count * sizeof(Center));
	pg_prng_state random;
	uint32 live = 0;

	for (uint32 i = 0; i < count; i++)
	{
		const KdBox *box = &rows[i].box;

		if (!kd_is_dead(&rows[i].tid) && !kd_box_is_empty(box))
			centers[live++] =
				(Center){{middle(box->xmin, box->xmax), middle(box->ymin, box->ymax)}, i};
	}
	pg_prng_seed(&random, count);
	order_centers(centers, live, &random);
	for (uint32 i = 0; i < live; i++)
		order[i] = centers[i].row;
	pfree(centers);

	for (uint32 i = 0; i < count; i++)
		if (!kd_is_dead(&rows[i].tid) && kd_box_is_empty(&rows[i].box))
			order[live++] = i;
	order[live] = KD_NO_ROW;
	return order;
}

/* Sort pairs of which none is far from its place. */
static void
finish_by_insertion(KdPair *pairs, uint32 count)
{
	for (uint32 i = 1; i < count; i++)
	{
		KdPair pair = pairs[i];
		uint32 to = i;

		for (; to > 0 && pairs[to - 1].key > pair.key; to--)
			pairs[to] = pairs[to - 1];
		pairs[to] = pair;
	}
}

/*
 * Sort pairs by key, into a new array; the old one is freed.  Keys and times are mostly spread
 * evenly, so dealing them into buckets leaves little to compare.
 */
KdPair *
kd_sort_pairs(KdPair *pairs, uint32 count)
{
	KdPair *sorted = palloc_extended(count * sizeof(KdPair), MCXT_ALLOC_HUGE);
	uint32 buckets = Min(pg_nextpower2_32(count + 2), 1 << MAX_SORT_BUCKET_BITS);
	uint32 *starts = palloc0((buckets + 1) * sizeof(uint32));
	uint64 least = PG_UINT64_MAX;
	uint64 greatest = 0;
	int shift = 0;

	for (uint32 i = 0; i < count; i++)
	{
		least = Min(least, pairs[i].key);
		greatest = Max(greatest, pairs[i].key);
	}
	while ((greatest - least) >> shift >= buckets)
		shift++;

	for (uint32 i = 0; i < count; i++)
		starts[(pairs[i].key - least) >> shift]++;
	for (uint32 i = 1; i <= buckets; i++)
		starts[i] += starts[i - 1];
	for (uint32 i = count; i-- > 0;)
		sorted[--starts[(pairs[i].key - least) >> shift]] = pairs[i];
	for (uint32 i = 0; i < buckets; i++)
		if (unlikely(starts[i + 1] - starts[i] > FEW))
			sort_pairs(sorted + starts[i], starts[i + 1] - starts[i]);
	finish_by_insertion(sorted, count);

	pfree(starts);
	pfree(pairs);
	return sorted;
}

void
kd_sort_rows(uint32 *rows, Size count)
{
	sort_rows(rows, count);
}

void
kd_row_sorter_init(KdRowSorter *sorter, uint32 rows)
{
	sorter->summary_words = rows / (64 * 64) + 1;
	sorter->summary = palloc0(sorter->summary_words * sizeof(uint64));
	sorter->bits = palloc0((rows / 64 + 1) * sizeof(uint64));
}

static void
sort_by_insertion(uint32 *rows, uint32 count)
{
	for (uint32 i = 1; i < count; i++)
	{
		uint32 row = rows[i];
		uint32 to = i;

		for (; to > 0 && rows[to - 1] > row; to--)
			rows[to] = rows[to - 1];
		rows[to] = row;
	}
}

/* Sort distinct rows by setting their bits, and clearing them again in order. */
void
kd_row_sorter_sort(KdRowSorter *sorter, uint32 *rows, uint32 count)
{
	if (count <= FEW)
	{
		sort_by_insertion(rows, count);
		return;
	}

	for (uint32 i = 0; i < count; i++)
	{
		sorter->bits[rows[i] / 64] |= UINT64CONST(1) << rows[i] % 64;
		sorter->summary[rows[i] / (64 * 64)] |= UINT64CONST(1) << rows[i] / 64 % 64;
	}
	for (uint32 i = 0; i < sorter->summary_words; i++)
	{
		for (uint64 words = sorter->summary[i]; words != 0; words &= words - 1)
		{
			uint32 word = i * 64 + pg_rightmost_one_pos64(words);

			for (uint64 bits = sorter->bits[word]; bits != 0; bits &= bits - 1)
				*rows++ = word * 64 + pg_rightmost_one_pos64(bits);
			sorter->bits[word] = 0;
		}
		sorter->summary[i] = 0;
	}
}
