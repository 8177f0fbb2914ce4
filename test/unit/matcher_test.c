/*
 * matcher_test.c
 *	  The matcher against a scan of its clauses, and the shapes that it must keep.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "match/internal.h"
#include "unit.h"

#define MAX_TERMS 7
#define MAX_ROW_TERMS 600
#define VOCABULARY 3000
#define MANY 20000

/* A kind of workload. */
typedef struct World
{
	const char *name;
	int vocabulary;
	int least_terms;
	int most_terms;
	int spots;	   /* where rectangles are, along each axis */
	double unit;   /* between spots; a power of 2, so that floats are exact */
	int most_size; /* a rectangle's sides are up to 2 to this power, in units */
	int entries;
	double no_place;
} World;

typedef struct TestClause
{
	uint32 entry;
	bool has_rect;
	Rect rect;
	int words[MAX_TERMS];
	int nwords;
} TestClause;

static const World worlds[] = {
	{"words and boxes", 300, 1, 3, 1000, 1.0 / 64, 9, 100000, 0.05},
	{"long clauses", 12, 0, MAX_TERMS, 100, 1024, 7, 3000, 0.2},
	{"a large vocabulary", VOCABULARY, 1, 5, 10, 1, 4, 100000, 0.2},
	{"no words", 1, 0, 0, 100000, 0x1p-60, 15, 100000, 0},
	{"no place", 200, 1, 3, 1, 1, 0, 100000, 1},
	{"one word at one spot", 1, 1, 1, 1, 1, 0, 100000, 0},
	{"identical clauses", 2, 0, 2, 2, 1, 0, 2, 0.3},
};

static Term vocabulary[VOCABULARY];
static TestClause clauses[MANY];
static int nclauses;

/* Short and long terms, the empty one among them, each in two spaces. */
static void
make_vocabulary(void)
{
	for (int i = 0; i < VOCABULARY; i++)
	{
		char *bytes = palloc(32);
		int length = i < 2 ? 0 : snprintf(bytes, 32, "%*d", i / 2 % 20, i / 2);

		vocabulary[i] = term_make(bytes, length);
		vocabulary[i].space = i % 2 * 255;
	}
}

static Matcher *
new_matcher(void)
{
	return matcher_create(
		AllocSetContextCreate(CurrentMemoryContext, "matcher", ALLOCSET_DEFAULT_SIZES));
}

static Size
memory_of(const Matcher *matcher)
{
	return MemoryContextMemAllocated(matcher->context, true);
}

/* Skewed towards the favourite. */
static int
random_word(const World *world, int favourite)
{
	return (favourite + random_int(0, random_int(0, world->vocabulary - 1))) % world->vocabulary;
}

static void
random_interval(const World *world, double *low, double *high)
{
	int spot = random_int(0, world->spots - 1) - world->spots / 2;
	int size = random_int(0, (1 << random_int(0, world->most_size)) - 1);
	bool unbounded = world->most_size > 0 && random_chance(0.02);

	*low = unbounded && random_chance(0.7) ? -INFINITY : spot * world->unit;
	*high = unbounded && random_chance(0.7) ? INFINITY : (spot + size) * world->unit;
}

static Rect
random_rect(const World *world)
{
	Rect rect;

	random_interval(world, &rect.xmin, &rect.xmax);
	random_interval(world, &rect.ymin, &rect.ymax);
	return rect;
}

static TestClause
random_clause(const World *world)
{
	TestClause clause = {.entry = random_int(0, world->entries - 1)};

	clause.has_rect = !random_chance(world->no_place);
	clause.rect = random_rect(world);
	clause.nwords = random_int(world->least_terms, world->most_terms);
	for (int i = 0; i < clause.nwords; i++)
		clause.words[i] = random_word(world, 0);
	return clause;
}

/* Add or remove a clause; the terms of the two come in opposite orders. */
static bool
apply(Matcher *matcher, const TestClause *clause, bool add)
{
	const Rect *rect = clause->has_rect ? &clause->rect : NULL;
	Term terms[MAX_TERMS];

	for (int i = 0; i < clause->nwords; i++)
		terms[add ? i : clause->nwords - 1 - i] = vocabulary[clause->words[i]];
	if (!add)
		return matcher_remove(matcher, clause->entry, rect, terms, clause->nwords);
	matcher_add(matcher, clause->entry, rect, terms, clause->nwords);
	return true;
}

static bool
satisfies(const TestClause *clause, const Rect *rects, int nrects, const bool *has_word)
{
	bool meets = !clause->has_rect;

	for (int i = 0; i < nrects; i++)
		meets = meets || rect_intersects(&clause->rect, &rects[i]);
	for (int i = 0; i < clause->nwords; i++)
		meets = meets && has_word[clause->words[i]];
	return meets;
}

typedef struct TestRow
{
	Rect rects[3];
	Term terms[MAX_ROW_TERMS];
	bool has_word[VOCABULARY];
} TestRow;

static MatchRow
random_row(const World *world, int favourite, TestRow *room)
{
	MatchRow row = {room->rects, random_int(0, 3), room->terms,
					random_int(0, random_chance(0.1) ? MAX_ROW_TERMS : 15)};

	for (int i = 0; i < row.nrects; i++)
		room->rects[i] = random_rect(world);
	for (int i = 0; i < row.nterms; i++)
	{
		int word = random_word(world, favourite);

		room->terms[i] = vocabulary[word];
		room->has_word[word] = true;
	}
	return row;
}

static bool
agrees_with_scan(const World *world, const MatchRow *row, const bool *has_word)
{
	bool *expected = palloc0(world->entries);
	int nexpected = 0;

	for (int i = 0; i < nclauses; i++)
	{
		if (!expected[clauses[i].entry] &&
			satisfies(&clauses[i], row->rects, row->nrects, has_word))
		{
			expected[clauses[i].entry] = true;
			nexpected++;
		}
	}
	for (int i = 0; i < row->nentries; i++)
	{
		nexpected -= expected[row->entries[i]] ? 1 : MANY;
		expected[row->entries[i]] = false;
	}
	pfree(expected);
	return nexpected == 0;
}

/* Probe with random rows; returns the number of entries, or -1 if they are not the scan's. */
static int
check_probe(Matcher *matcher, const World *world, int favourite)
{
	int nrows = random_chance(0.9) ? 1 : random_int(2, MATCH_BATCH);
	TestRow *room = palloc0(sizeof(TestRow) * nrows);
	MatchRow rows[MATCH_BATCH];
	bool agrees = true;
	int count = 0;

	for (int i = 0; i < nrows; i++)
		rows[i] = random_row(world, favourite, &room[i]);
	matcher_probe_rows(matcher, rows, nrows);
	for (int i = 0; i < nrows; i++)
	{
		agrees &= agrees_with_scan(world, &rows[i], room[i].has_word);
		count += rows[i].nentries;
	}
	pfree(room);
	return agrees ? count : -1;
}

/* Add a random clause or remove one; false if the matcher went wrong. */
static bool
change(Matcher *matcher, const World *world, bool add)
{
	TestClause clause;
	int index;

	if (add || nclauses == 0)
	{
		clauses[nclauses] = random_clause(world);
		return apply(matcher, &clauses[nclauses++], true);
	}
	index = random_int(0, nclauses - 1);
	clause = clauses[index];
	clauses[index] = clauses[--nclauses];
	if (!apply(matcher, &clause, false))
		return false;
	clause.entry = world->entries;
	return !apply(matcher, &clause, false);
}

/* Grow, churn and shrink to nothing, while the rows' favourite words change and the clock wraps. */
static void
test_world(const World *world)
{
	static const double chance_to_add[] = {0.9, 0.5, 0.1};
	Matcher *matcher = new_matcher();
	int wrong = 0;
	int64 found = 0;

	matcher->clock = PG_UINT32_MAX - MAX_ROW_TERMS * 3;
	for (int step = 0; step < 3 * 8000; step++)
	{
		wrong += !change(matcher, world, random_chance(chance_to_add[step / 8000]));
		if (step % 30 == 0)
		{
			int count = check_probe(matcher, world, step / 3000 * world->vocabulary / 8);

			wrong += count < 0;
			found += count;
		}
	}
	while (nclauses > 0)
		wrong += !change(matcher, world, false);
	ok(wrong == 0 && found > 500, "%s: the same " INT64_FORMAT " entries as a scan", world->name,
	   found);
	ok(matcher->dictionary.count == 0 && matcher->pool.spare == matcher->pool.total,
	   "%s: nothing is left", world->name);
	MemoryContextDelete(matcher->context);
}

/* Rectangles that touch do so after rounding, whatever their magnitude. */
static void
test_rounding(void)
{
	Matcher *matcher = new_matcher();
	int missed = 0;

	for (int i = 0; i < 5000; i++)
	{
		double x = ldexp(random_double(-1, 1), random_int(-200, 200));
		double y = i % 100 == 0 ? -0.0 : ldexp(random_double(-1, 1), random_int(-20, 30));
		Rect rect = {x, y, x + fabs(x) * random_double(0, 1e-7), y + random_double(0, 1e-3)};
		Rect corner = {rect.xmax, rect.ymin, rect.xmax, rect.ymin};
		const uint32 *entries;

		matcher_add(matcher, i, &rect, NULL, 0);
		missed += matcher_probe(matcher, &corner, 1, NULL, 0, &entries) != 1;
		missed += !matcher_remove(matcher, i, &rect, NULL, 0);
	}
	ok(missed == 0, "a corner meets its rectangle");
}

static int
compare_hashes(const void *a, const void *b)
{
	return (((const Term *) a)->hash > ((const Term *) b)->hash) -
		   (((const Term *) a)->hash < ((const Term *) b)->hash);
}

/* Among this many terms of one length, some ten pairs have equal hashes. */
static void
test_equal_hashes(int length)
{
	int count = 300000;
	Term *terms = palloc(count * sizeof(Term));
	char *bytes = palloc0(count * length);
	Matcher *matcher = new_matcher();
	const uint32 *entries;
	int pairs = 0;
	int wrong = 0;

	for (int i = 0; i < count; i++)
		terms[i] = term_make(memcpy(bytes + i * length, &i, sizeof(i)), length);
	qsort(terms, count, sizeof(Term), compare_hashes);
	for (int i = 1; i < count; i++)
	{
		if (terms[i].hash != terms[i - 1].hash)
			continue;
		matcher_add(matcher, i - 1, NULL, &terms[i - 1], 1);
		wrong += matcher_probe(matcher, NULL, 0, &terms[i], 1, &entries) != 0;
		matcher_add(matcher, i, NULL, &terms[i], 1);
		wrong += matcher_probe(matcher, NULL, 0, &terms[i], 1, &entries) != 1 || entries[0] != i;
		pairs++;
	}
	ok(pairs > 0 && wrong == 0, "%d pairs of %d bytes with equal hashes are told apart", pairs,
	   length);
}

static int
clauses_below(const TreeNode *node)
{
	int count = 0;

	if (node == NULL || node->height == 0)
		return node != NULL ? node->count : 0;
	for (int i = 0; i < node->count; i++)
		count += clauses_below(branch_children(node)[i].node);
	return count;
}

static int
clauses_under(const Matcher *matcher, const Term *term)
{
	TermId id = dictionary_find(&matcher->dictionary, term, term->space);

	return clauses_below(matcher_record(matcher, id)->root);
}

/* Clauses that all ask for two terms flee from the one that rows have. */
static void
test_refiling(void)
{
	Matcher *matcher = new_matcher();
	Rect spot = {0, 0, 0, 0};
	const uint32 *entries;

	for (int i = 0; i < 2000; i++)
	{
		Rect rect = {-random_double(0, 1), -random_double(0, 1), 1, 1};
		Term terms[] = {vocabulary[2], vocabulary[3], vocabulary[4 + i % 2]};

		matcher_add(matcher, i, &rect, terms, 3);
	}
	ok(clauses_under(matcher, &vocabulary[4]) + clauses_under(matcher, &vocabulary[5]) > 1990,
	   "clauses are filed under the term that the fewest ask for");

	for (int round = 0; round < 2; round++)
	{
		Term row[] = {vocabulary[4], vocabulary[5], vocabulary[3 - round]};

		for (int i = 0; i < 20000; i++)
			matcher_probe(matcher, &spot, 1, row, 3, &entries);
		ok(clauses_under(matcher, &vocabulary[2 + round]) > 1900,
		   "clauses move to the term that rows lack, round %d", round + 1);
	}
	ok(matcher_probe(matcher, &spot, 1, &vocabulary[2], 4, &entries) == 2000, "none is lost");
}

/* Entry i's key and place of one round. */
static bool
move_key(Matcher *matcher, int i, int round, bool add)
{
	char key[32];
	Term term = term_make(key, snprintf(key, sizeof(key), "key %d %d", i, round));
	double x = (double) (term.hash % 1000) + round * 100;
	Rect rect = {x, i, x, i};

	if (!add)
		return matcher_remove(matcher, i, &rect, &term, i % 2);
	matcher_add(matcher, i, &rect, &term, i % 2);
	return true;
}

static void
test_memory(void)
{
	Matcher *matcher = new_matcher();
	const uint32 *entries;
	Size early = 0;
	int lost = 0;

	ok(matcher_probe(matcher, NULL, 0, vocabulary, 1, &entries) == 0 && memory_of(matcher) < 512,
	   "an empty matcher takes %zu bytes", memory_of(matcher));
	for (int round = 0; round < 30; round++)
	{
		for (int i = 0; i < 4000; i++)
		{
			lost += round > 0 && !move_key(matcher, i, round - 1, false);
			move_key(matcher, i, round, true);
		}
		early = round == 5 ? memory_of(matcher) : early;
	}
	ok(lost == 0 && memory_of(matcher) < early * 1.2, "churn leaves memory flat: %zu, then %zu",
	   early, memory_of(matcher));
}

/* Trees that grow and shrink in step leave no sizes of node behind. */
static void
test_lockstep(void)
{
	Matcher *matcher = new_matcher();
	int count = 60 * 500;
	Size full;

	for (int i = 0; i < count; i++)
		matcher_add(matcher, i, NULL, &vocabulary[i % 500], 1);
	full = memory_of(matcher);
	ok(full < (Size) count * 50, "a clause takes %zu bytes", full / count);
	for (int i = 0; i < count; i++)
		matcher_remove(matcher, i, NULL, &vocabulary[i % 500], 1);
	ok(matcher->pool.spare == matcher->pool.total && memory_of(matcher) < full / 2,
	   "removing them all gives memory back: %zu of %zu bytes stay", memory_of(matcher), full);
}

/* How many leaves a window reaches. */
static int
leaves_met(const TreeNode *node, const MatchWindow *window)
{
	uint64 meeting =
		sketches_meeting(node->sketches, node->count, sketch_of(window->edge, &node->scale));
	int count = node->height == 0;

	for (int i = 0; node->height > 0 && i < node->count; i++)
		count += meeting >> i & 1 ? leaves_met(branch_children(node)[i].node, window) : 0;
	return count;
}

/* Small boxes among a few huge and a few long ones, in any unit and far from the origin. */
static void
test_locality(double unit, double origin)
{
	Matcher *matcher = new_matcher();
	int leaves = 0;

	for (int i = 0; i < MANY; i++)
	{
		double x = origin + random_double(-1000, 1000);
		double y = random_double(-1000, 1000);
		double width = i % 200 < 2 ? 3000 : 2;
		double height = i % 200 == 0 ? 3000 : 2;
		Rect rect = {(x - width) * unit, (y - height) * unit, (x + width) * unit,
					 (y + height) * unit};

		matcher_add(matcher, i, &rect, NULL, 0);
	}
	for (int i = 0; i < 100; i++)
	{
		double x = (origin + random_double(-1000, 1000)) * unit;
		double y = random_double(-1000, 1000) * unit;
		MatchWindow window = window_of_rect(&(Rect){x, y, x, y});

		leaves += leaves_met(matcher->termless, &window);
	}
	ok(leaves < 100 * 40, "in units of %g a point reaches %d leaves, for 100 matches", unit,
	   leaves / 100);
}

void
unit_main(void)
{
	make_vocabulary();
	for (int i = 0; i < (int) lengthof(worlds); i++)
		test_world(&worlds[i]);
	test_rounding();
	test_equal_hashes(6);
	test_equal_hashes(13);
	test_refiling();
	test_memory();
	test_lockstep();
	test_locality(1e-4, 0);
	test_locality(100, 50000);
}
