/*
 * bitmatrix.c
 *	  A matrix of bits, and the columns that have many of some rows.
 *
 * Rows are added up for a stripe of 256 columns at a time, with a plane of bits for each binary
 * digit of the sums.  The sums start so high that they overflow just when they reach what is asked
 * for.
 */
#include "postgres.h"

#include "base/large.h"
#include "fusion/bitmatrix.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define USE_X86_VECTORS
#endif

#define PLANES 7

StaticAssertDecl(1 << PLANES == BITMATRIX_MAX_LEAST, "the planes count up to what may be asked");

/* A bit for each column of a stripe.  These are passed by address, as not all CPUs can hold one. */
typedef uint64 Bits __attribute__((vector_size(32)));

#define STRIPE_WORDS ((int) (sizeof(Bits) / sizeof(uint64)))
#define STRIPE (64 * STRIPE_WORDS)

#define LINE 64
#define STRIPES_PER_LINE ((int) (LINE / sizeof(Bits)))

/* How many stripes ahead the rows are prefetched. */
#define LOOKAHEAD (2 * STRIPES_PER_LINE)

/* So many rows need no allocation. */
#define FEW_ROWS 128

typedef struct Search
{
	const Bits **rows; /* whole groups */
	int nrows;
	int nstripes;
	int least;
	ColumnVisitor visitor;
	void *arg;
} Search;

/*
 * The width is odd: rows that are a power of two apart would compete for the same lines of cache.
 */
static void
widen(BitMatrix *matrix, MemoryContext context)
{
	BitMatrix old = *matrix;
	Size size;

	matrix->width = (2 * old.width) + STRIPE_WORDS;
	size = sizeof(uint64) * matrix->width * (matrix->rows + 1);
	matrix->allocation = large_allocate(context, size + LINE);
	matrix->words = memset((void *) TYPEALIGN(LINE, matrix->allocation), 0, size);
	if (!old.allocation)
		return;
	for (int row = 0; row < matrix->rows; row++)
		memcpy(matrix->words + row * matrix->width, old.words + row * old.width,
			   sizeof(uint64) * old.width);
	pfree(old.allocation);
}

void
bitmatrix_add_column(BitMatrix *matrix, int rows, MemoryContext context)
{
	Assert(matrix->columns == 0 || matrix->rows == rows);
	matrix->rows = rows;
	if ((Size) matrix->columns == 64 * matrix->width)
		widen(matrix, context);
	matrix->columns++;
}

void
bitmatrix_clear(BitMatrix *matrix)
{
	if (matrix->allocation)
		pfree(matrix->allocation);
	*matrix = (BitMatrix){0};
}

/* Add two bits to a plane. */
static pg_attribute_always_inline void
add_two(Bits *plane, const Bits *a, const Bits *b, Bits *carry)
{
	Bits odd = *a ^ *b;

	*carry = (*a & *b) | (odd & *plane);
	*plane ^= odd;
}

static pg_attribute_always_inline void
add_four(Bits *planes, const Bits **rows, int stripe, Bits *carry)
{
	Bits twos[2];

	add_two(&planes[0], &rows[0][stripe], &rows[1][stripe], &twos[0]);
	add_two(&planes[0], &rows[2][stripe], &rows[3][stripe], &twos[1]);
	add_two(&planes[1], &twos[0], &twos[1], carry);
}

static pg_attribute_always_inline void
add_group(Bits *planes, const Bits **rows, int stripe, Bits *overflow)
{
	Bits fours[2];
	Bits carry;

	add_four(planes, rows, stripe, &fours[0]);
	add_four(planes, rows + 4, stripe, &fours[1]);
	add_two(&planes[2], &fours[0], &fours[1], &carry);
#pragma GCC unroll 8
	for (int plane = 3; plane < PLANES; plane++)
	{
		planes[plane] ^= carry;
		carry &= ~planes[plane];
	}
	*overflow |= carry;
}

static pg_noinline void
visit_stripe(const Search *search, int stripe, const uint64 *words)
{
	for (int i = 0; i < STRIPE_WORDS; i++)
		for (uint64 bits = words[i]; bits != 0; bits &= bits - 1)
			search->visitor(stripe * STRIPE + i * 64 + pg_rightmost_one_pos64(bits), search->arg);
}

static pg_attribute_always_inline void
search_stripes(const Search *search)
{
	const Bits **rows = search->rows;
	int nrows = search->nrows;
	Bits start[PLANES];

	for (int plane = 0; plane < PLANES; plane++)
		start[plane] = (Bits){0} - ((BITMATRIX_MAX_LEAST - search->least) >> plane & 1);
	for (int stripe = 0; stripe < search->nstripes; stripe++)
	{
		Bits planes[PLANES];
		Bits reached = {0};

#pragma GCC unroll 8
		for (int plane = 0; plane < PLANES; plane++)
			planes[plane] = start[plane];
		for (int i = 0; i < nrows; i += BITMATRIX_GROUP)
		{
			if (stripe + LOOKAHEAD < search->nstripes)
#pragma GCC unroll 8
				for (int j = 0; j < BITMATRIX_GROUP; j += STRIPES_PER_LINE)
					__builtin_prefetch(rows[i + j + stripe % STRIPES_PER_LINE] + stripe +
									   LOOKAHEAD);
			add_group(planes, rows + i, stripe, &reached);
		}
		if ((reached[0] | reached[1] | reached[2] | reached[3]) != 0)
			visit_stripe(search, stripe,
						 (uint64[]){reached[0], reached[1], reached[2], reached[3]});
	}
}

#ifdef USE_X86_VECTORS
__attribute__((target("avx2"))) static void
search_with_avx2(const Search *search)
{
	search_stripes(search);
}
#endif

void
bitmatrix_search(const BitMatrix *matrix, const int *rows, int nrows, int least,
				 ColumnVisitor visitor, void *arg)
{
	const Bits *few[FEW_ROWS];
	Search search = {few,
					 (int) TYPEALIGN(BITMATRIX_GROUP, nrows),
					 (matrix->columns + STRIPE - 1) / STRIPE,
					 least,
					 visitor,
					 arg};

	Assert(least >= 1 && least <= BITMATRIX_MAX_LEAST);
	if (search.nrows > FEW_ROWS)
		search.rows = palloc(sizeof(Bits *) * search.nrows);
	for (int i = 0; i < search.nrows; i++)
		search.rows[i] =
			(const Bits *) (matrix->words + (i < nrows ? rows[i] : matrix->rows) * matrix->width);
#ifdef USE_X86_VECTORS
	if (__builtin_cpu_supports("avx2"))
		search_with_avx2(&search);
	else
#endif
		search_stripes(&search);
	if (search.rows != few)
		pfree(search.rows);
}
