/*
 * crowd.c
 *	  Finds the sets of trigrams that are similar to one, among many.
 *
 * The similarity is the shared trigrams over all.  So to reach the threshold t with n trigrams, a
 * set of m must share c (n + m) of them, where c = t / (1 + t); and m is between t n and n / t.
 *
 * A large crowd sorts its sets into classes of about one size, so that all of a class may lack
 * about as many of the sought trigrams.  A class has a matrix of bits, with a column for each set
 * and a row for each hash of a trigram.  A search takes the emptiest of its rows, a few more than a
 * set may lack, and so a similar set must be in those few.  What passes, and every set of a small
 * crowd or class, is then judged by its sketch.
 *
 * The time goes in reading rows, which are mostly zeroes.  So several sets share a column, as if
 * they were one.  Where that lets too many through, as with long texts or a low threshold, the
 * class's matrix is made anew with half as many in a column.
 *
 * Lists of sets by trigram would serve as well for prose, but take several times as long where
 * there are few different trigrams, as in numbers.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "fusion/bitmatrix.h"
#include "fusion/crowd.h"

/* For fewer sets, going through their sketches costs less than keeping classes, or a matrix. */
#define LARGE_CROWD 256
#define LARGE_CLASS 96

/* Each power of two has 2 to this power classes.  All sizes beyond the last class's are in it. */
#define CLASS_BITS 1
#define CLASSES (11 << CLASS_BITS)

#define ROW_BITS 12
#define ROWS (1 << ROW_BITS)

/* Rows are ordered by their fullness to within a factor of 2 to this root. */
#define GRADE_BITS 2
#define GRADES (32 << GRADE_BITS)

/*
 * A column must be in so many more rows than chance would have it in, since texts that share one
 * word share several trigrams; and in so many standard deviations more.
 */
#define MARGIN 6
#define MARGIN_DEVIATIONS 3.0

/* At first 2 to this power sets share a column. */
#define MOST_SHARING 2

/* A column that passes in vain takes as long as reading so many bits of rows. */
#define MISS_COST 30000

/* Covers a similarity's rounding to float4. */
#define THRESHOLD_SLACK 1e-6

#define TRIGRAM_BITS 24
#define SKETCH_BITS 8

StaticAssertDecl(64 * SKETCH_WORDS == 1 << SKETCH_BITS, "a sketch has a bit for each hash");

/* What a set is first judged by, without following the pointer. */
struct Sketched
{
	uint64 sketch[SKETCH_WORDS];
	TrigramSet *set;
	int count;
};

typedef struct SizeClass
{
	SetList sets;
	int smallest; /* the least and the most trigrams that one of them has */
	int largest;
	BitMatrix matrix; /* once they are many */
	int sharing;	  /* 2 to this power sets are in a column */
	int64 waste;	  /* how much more misses have lately cost than reading rows, in bits */
} SizeClass;

struct CrowdIndex
{
	int count;
	SizeClass classes[CLASSES];
	uint32 fullness[ROWS]; /* how many sets have a bit in the row, or would have */
};

typedef struct Search
{
	const Crowd *crowd;
	CrowdVisitor visitor;
	void *arg;
	SizeClass *class; /* the one at hand */
	int *rows;		  /* of the sought trigrams, the emptiest first; NULL until needed */
} Search;

/*
 * A bit for each trigram of the set at hand, and else zeroes.  Few of its pages are ever touched.
 */
static uint8 marks[(1 << TRIGRAM_BITS) / BITS_PER_BYTE];

static const TrigramSet *sought;
static bool sought_is_marked; /* most searches end before they need that */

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
unmark_all(const uint32 *trigrams, int count)
{
	for (int i = 0; i < count; i++)
		marks[trigrams[i] / BITS_PER_BYTE] = 0;
}

/*
 * The first byte also shifts the second, or the marks of letters would share a few sets of the
 * cache.
 */
static inline uint32
number_trigram(const uint8 *bytes)
{
	return (uint32) bytes[0] << 16 | (uint32) (uint8) (bytes[1] + 6 * bytes[0]) << 8 | bytes[2];
}

/* Its highest bits choose the bit of a sketch, and the next the row of a matrix. */
static inline uint64
hash_trigram(uint32 trigram)
{
	return trigram * UINT64CONST(0x9E3779B97F4A7C15);
}

static inline int
row_of(uint32 trigram)
{
	return (int) (hash_trigram(trigram) >> (64 - SKETCH_BITS - ROW_BITS)) % ROWS;
}

TrigramSet
trigram_set_make(const char *bytes, int count)
{
	uint32 *trigrams = palloc(sizeof(uint32) * count);
	TrigramSet set = {.trigrams = trigrams};
	int distinct = 0;

	Assert(!sought);
	for (const uint8 *at = (const uint8 *) bytes; count > 0; count--, at += 3)
	{
		uint32 trigram = number_trigram(at);
		uint64 bit = hash_trigram(trigram) >> (64 - SKETCH_BITS);

		trigrams[distinct] = trigram;
		distinct += !is_marked(trigram);
		set.sketch[bit / 64] |= UINT64CONST(1) << bit % 64;
		mark(trigram);
	}
	unmark_all(trigrams, distinct);
	set.count = distinct;
	return set;
}

/* A logarithm, with so many binary digits after the point; small numbers have one each. */
static inline int
rough_logarithm(uint32 number, int bits)
{
	int shift = Max(pg_leftmost_one_pos32(number | 1) - bits, 0);

	return (shift << bits) + (int) (number >> shift);
}

static inline int
class_of(double count)
{
	return Min(rough_logarithm((uint32) Min(count, PG_INT32_MAX), CLASS_BITS), CLASSES - 1);
}

static void
append_set(SetList *list, TrigramSet *set, MemoryContext context)
{
	Sketched *item;

	if (list->count == list->room)
	{
		list->room = Max(2 * list->room, 1);
		list->items = list->items ? repalloc_huge(list->items, sizeof(Sketched) * list->room)
								  : MemoryContextAlloc(context, sizeof(Sketched));
	}
	item = &list->items[list->count++];
	memcpy(item->sketch, set->sketch, sizeof(item->sketch));
	item->set = set;
	item->count = set->count;
}

/* Enter the class's sets in its matrix, from one of them on. */
static void
fill_matrix(SizeClass *class, int first, MemoryContext context)
{
	for (int number = first; number < class->sets.count; number++)
	{
		const TrigramSet *set = class->sets.items[number].set;
		int column = number >> class->sharing;

		CHECK_FOR_INTERRUPTS();
		if (column == class->matrix.columns)
			bitmatrix_add_column(&class->matrix, ROWS, context);
		for (int i = 0; i < set->count; i++)
			bitmatrix_set(&class->matrix, row_of(set->trigrams[i]), column);
	}
}

static void
index_set(CrowdIndex *index, TrigramSet *set, MemoryContext context)
{
	SizeClass *class = &index->classes[class_of(set->count)];

	if (class->sets.count == 0)
		*class = (SizeClass){.smallest = set->count, .sharing = MOST_SHARING};
	class->smallest = Min(class->smallest, set->count);
	class->largest = Max(class->largest, set->count);
	append_set(&class->sets, set, context);
	index->count++;
	for (int i = 0; i < set->count; i++)
		index->fullness[row_of(set->trigrams[i])]++;

	/* A set takes about as long to enter as a miss does. */
	if (class->sharing > 0 && class->waste > (int64) MISS_COST * class->sets.count)
	{
		bitmatrix_clear(&class->matrix);
		class->sharing--;
		class->waste = 0;
	}
	if (class->sets.count >= LARGE_CLASS)
		fill_matrix(class, class->matrix.columns > 0 ? class->sets.count - 1 : 0, context);
}

void
crowd_add(Crowd *crowd, TrigramSet *set, MemoryContext context)
{
	if (crowd->sets.count == LARGE_CROWD)
	{
		crowd->index = MemoryContextAllocZero(context, sizeof(CrowdIndex));
		for (int i = 0; i < crowd->sets.count; i++)
			index_set(crowd->index, crowd->sets.items[i].set, context);
		pfree(crowd->sets.items);
		crowd->sets = (SetList){0};
	}
	if (crowd->index)
		index_set(crowd->index, set, context);
	else
		append_set(&crowd->sets, set, context);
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
}

void
crowd_seek_end(void)
{
	if (sought_is_marked)
		unmark_all(sought->trigrams, sought->count);
	sought_is_marked = false;
	sought = NULL;
}

float
crowd_similarity(const TrigramSet *set)
{
	int shared = 0;

	for (int i = 0; !sought_is_marked && i < sought->count; i++)
		mark(sought->trigrams[i]);
	sought_is_marked = true;
	for (int i = 0; i < set->count; i++)
		shared += is_marked(set->trigrams[i]);
	return shared == 0 ? 0 : (float) shared / (float) (set->count + sought->count - shared);
}

/* How many bits differ.  A portable build has no instruction for it. */
static inline int
sketch_distance(const uint64 *a, const uint64 *b)
{
	uint64 bytes = 0;

	for (int i = 0; i < SKETCH_WORDS; i++)
	{
		uint64 bits = a[i] ^ b[i];

		bits -= bits >> 1 & UINT64CONST(0x5555555555555555);
		bits = (bits & UINT64CONST(0x3333333333333333)) +
			   (bits >> 2 & UINT64CONST(0x3333333333333333));
		bytes += (bits + (bits >> 4)) & UINT64CONST(0x0F0F0F0F0F0F0F0F);
	}
	bytes = (bytes + (bytes >> 8)) & UINT64CONST(0x00FF00FF00FF00FF);
	return (int) (bytes * UINT64CONST(0x0001000100010001) >> 48);
}

/*
 * Visit a set unless its sketch rules it out; was it visited?  With d trigrams in only one of two
 * sets of s in all, the similarity is (s - d) / (s + d).
 */
static inline bool
offer(const Search *search, const Sketched *item)
{
	int sum = item->count + sought->count;
	int different =
		Max(abs(item->count - sought->count), sketch_distance(item->sketch, sought->sketch));

	if (sum - different < search->crowd->least * (sum + different))
		return false;
	search->visitor(item->set, search->arg);
	return true;
}

static void
offer_all(const Search *search, const SetList *sets)
{
	for (int i = 0; i < sets->count; i++)
		(void) offer(search, &sets->items[i]);
}

static void
offer_column(int column, void *arg)
{
	const Search *search = arg;
	SizeClass *class = search->class;
	int end = Min((column + 1) << class->sharing, class->sets.count);
	int visited = 0;

	for (int number = column << class->sharing; number < end; number++)
		visited += offer(search, &class->sets.items[number]);

	/* Several are seldom all similar; rather, they are too long for their sketches to tell. */
	if (visited != 1)
		class->waste += MISS_COST;
}

/* The sought trigrams' rows, roughly the emptiest first.  Counting is quicker than comparing. */
static int *
order_rows(const CrowdIndex *index)
{
	int *rows = palloc((sizeof(int) + sizeof(uint8)) * sought->count);
	uint8 *grades = (uint8 *) (rows + sought->count);
	int places[GRADES + 1] = {0};

	for (int i = 0; i < sought->count; i++)
	{
		grades[i] = rough_logarithm(index->fullness[row_of(sought->trigrams[i])], GRADE_BITS);
		places[grades[i] + 1]++;
	}
	for (int grade = 1; grade < GRADES; grade++)
		places[grade] += places[grade - 1];
	for (int i = 0; i < sought->count; i++)
		rows[places[grades[i]]++] = row_of(sought->trigrams[i]);
	return rows;
}

/* How many rows it takes to rule out nearly all columns, if a set may lack so many. */
static int
rows_needed(const Search *search, int may_lack)
{
	const CrowdIndex *index = search->crowd->index;
	int most = Min(sought->count, may_lack + BITMATRIX_MAX_LEAST);
	double scale = (double) (1 << search->class->sharing) / index->count;
	double by_chance = 0;
	int count = 0;

	while (count + BITMATRIX_GROUP < most)
	{
		int64 fullness = 0;
		double sets;

		for (int i = 0; i < BITMATRIX_GROUP; i++)
			fullness += index->fullness[search->rows[count++]];

		/* So many of a column's sets have one of these rows, but they make one bit at most. */
		sets = scale * (double) fullness / BITMATRIX_GROUP;
		by_chance += BITMATRIX_GROUP * Min(sets / (1 + sets / 2), 1);
		if (count - may_lack >= MARGIN + by_chance + MARGIN_DEVIATIONS * sqrt(by_chance))
			return count;
	}
	return most;
}

static void
search_class(Search *search, SizeClass *class)
{
	double least = search->crowd->least;
	double smallest = Max(class->smallest, least * sought->count);
	int may_lack = sought->count - (int) ceil(least / (1 + least) * (sought->count + smallest));
	int count;

	if (may_lack < 0 || class->largest < smallest)
		return;
	if (class->matrix.columns == 0 || may_lack == sought->count)
	{
		offer_all(search, &class->sets);
		return;
	}
	if (!search->rows)
		search->rows = order_rows(search->crowd->index);
	search->class = class;
	count = rows_needed(search, may_lack);
	class->waste = Max(class->waste - (int64) count * class->matrix.columns, 0);
	bitmatrix_search(&class->matrix, search->rows, count, count - may_lack, offer_column, search);
}

void
crowd_search(const Crowd *crowd, CrowdVisitor visitor, void *arg)
{
	Search search = {crowd, visitor, arg};
	int last;

	CHECK_FOR_INTERRUPTS();
	if (crowd->least > 0 && sought->count == 0)
		return;
	if (!crowd->index)
	{
		offer_all(&search, &crowd->sets);
		return;
	}
	last = crowd->least > 0 ? class_of(sought->count / crowd->least) : CLASSES - 1;
	for (int class = class_of(sought->count * crowd->least); class <= last; class ++)
		search_class(&search, &crowd->index->classes[class]);
	if (search.rows)
		pfree(search.rows);
}
