/*
 * neighbours.c
 *	  Finds the nearest rows of one input for the bound rows of the others.
 *
 * Rows in memory are searched for in ever wider circles.  Those in a table are asked for in order,
 * which an index can do.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/float.h"

#include "operator/join/neighbours.h"
#include "operator/join/store.h"

/* A circle with too few rows is widened by this much, so many times; then all rows are read. */
#define WIDENING 2.0
#define MAX_WIDENINGS 40

/* So few rows are quicker to go through than to search. */
#define FEW_ROWS 32

struct Finder
{
	MatchJoin *join;
	const Nearest *nearest;
	Side *side;
	InputSet inputs;
	double radius; /* that the last search needed */

	/* the sort keys after the distance, and room for those of two rows */
	List *keys;
	SortSupport comparators;
	LayoutColumn *layout;
	Datum *values[2];
	bool *nulls[2];
};

typedef struct Call
{
	Finder *finder;
	void *result;
} Call;

typedef struct Search
{
	Finder *finder;
	MemoryContext context;
	bool reports;
	int64 count;
	double radius;
	List *found;
} Search;

Finder *
finder_create(MatchJoin *join)
{
	const JoinPlan *plan = join->plan;
	Finder *finder = palloc0(sizeof(Finder));
	int nkeys = list_length(plan->nearest->order) - 1;

	finder->join = join;
	finder->nearest = plan->nearest;
	finder->side = &join->sides[plan->nearest->input];
	for (int i = 0; i < plan->ninputs; i++)
		if (i != plan->nearest->input && plan->inputs[i].kind != INPUT_HISTORY)
			finder->inputs |= INPUT_BIT(i);
	finder->keys = list_copy_tail(plan->nearest->order, 1);
	finder->comparators = order_comparators(finder->keys);
	finder->layout = palloc(sizeof(LayoutColumn) * nkeys);
	for (int i = 0; i < nkeys; i++)
		layout_column_init(&finder->layout[i],
						   exprType((Node *) ((SortKey *) list_nth(finder->keys, i))->expr), i);
	for (int i = 0; i < 2; i++)
	{
		finder->values[i] = palloc(sizeof(Datum) * nkeys);
		finder->nulls[i] = palloc(sizeof(bool) * nkeys);
	}
	return finder;
}

InputSet
finder_inputs(const Finder *finder)
{
	return finder->inputs;
}

/* An error that the bound rows have raised already counts too. */
static bool
try_call(Finder *finder, InputSet inputs, bool reports, void (*function)(void *), void *result)
{
	MatchJoin *join = finder->join;
	Call call = {finder, result};

	if (frame_doomed(join, finder->inputs))
		return false;
	if (!join->error && frame_try(join, finder->inputs, function, &call))
		return true;
	if (reports && !frame_doomed(join, finder->inputs))
		join_report(join, inputs, join->error ? join->error : guard_error.message, 1);
	return false;
}

static void
evaluate_wish(void *arg)
{
	const Finder *finder = ((Call *) arg)->finder;
	Wish *wish = ((Call *) arg)->result;
	bool is_null;
	Datum limit = frame_value(finder->join, finder->nearest->limit, &is_null);

	wish->limit = is_null ? PG_INT64_MAX : DatumGetInt64(limit);
	if (wish->limit < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
				errmsg("LIMIT must not be negative"));
	wish->focus.value = frame_value(finder->join, finder->nearest->focus, &wish->focus.isnull);
}

bool
finder_wish(Finder *finder, bool reports, Wish *wish)
{
	return try_call(finder, finder->inputs, reports, evaluate_wish, wish);
}

static void
evaluate_keys(void *arg)
{
	Finder *finder = ((Call *) arg)->finder;
	Neighbour *neighbour = ((Call *) arg)->result;
	int nkeys = list_length(finder->keys);
	bool is_null;
	Datum distance =
		frame_value(finder->join, ((SortKey *) linitial(finder->nearest->order))->expr, &is_null);

	neighbour->distance = is_null || isnan(DatumGetFloat8(distance)) ? get_float8_infinity()
																	 : DatumGetFloat8(distance);
	for (int i = 0; i < nkeys; i++)
		finder->values[0][i] = frame_value(
			finder->join, ((SortKey *) list_nth(finder->keys, i))->expr, &finder->nulls[0][i]);
	neighbour->keys =
		nkeys > 0 ? image_pack(finder->layout, nkeys, finder->values[0], finder->nulls[0]) : NULL;
}

bool
finder_measure(Finder *finder, bool reports, Neighbour *bound_row)
{
	return try_call(finder, ~0U, reports, evaluate_keys, bound_row);
}

int
finder_compare(Finder *finder, const Neighbour *a, const Neighbour *b)
{
	int nkeys = list_length(finder->keys);

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	if (nkeys > 0)
	{
		image_unpack(a->keys, finder->layout, nkeys, finder->values[0], finder->nulls[0]);
		image_unpack(b->keys, finder->layout, nkeys, finder->values[1], finder->nulls[1]);
	}
	for (int i = 0; i < nkeys; i++)
	{
		int order =
			ApplySortComparator(finder->values[0][i], finder->nulls[0][i], finder->values[1][i],
								finder->nulls[1][i], &finder->comparators[i]);

		if (order != 0)
			return order;
	}
	return order_images(a->row, b->row);
}

static int
compare_cells(const void *a, const void *b, void *finder)
{
	CHECK_FOR_INTERRUPTS();
	return finder_compare(finder, lfirst((const ListCell *) a), lfirst((const ListCell *) b));
}

/* Sort what was found, sum up equal rows, and keep as many as are asked for. */
static void
keep_first(Search *search)
{
	List *found = search->found;
	int kept = 0;
	int64 earlier = 0; /* rows before the last one kept */

	if (!found)
		return;
	qsort_arg(found->elements, list_length(found), sizeof(ListCell), compare_cells, search->finder);
	for (int i = 1; i < list_length(found); i++)
	{
		Neighbour *last = list_nth(found, kept);
		Neighbour *next = list_nth(found, i);

		if (image_equal(last->row, next->row))
			last->count += next->count;
		else if (earlier + last->count < search->count)
		{
			earlier += last->count;
			lfirst(list_nth_cell(found, ++kept)) = next;
			continue;
		}
		if (next->keys)
			pfree(next->keys);
		pfree(next->row);
		pfree(next);
	}
	search->found = list_truncate(found, kept + 1);
}

static void
collect(MatchJoin *join, int64 count, void *arg)
{
	Search *search = arg;
	Neighbour neighbour = {.count = count};
	MemoryContext caller;

	if (!finder_measure(search->finder, search->reports, &neighbour) ||
		neighbour.distance > search->radius)
		return;
	caller = MemoryContextSwitchTo(search->context);
	neighbour.row = side_pack(search->finder->side);
	neighbour.keys = image_copy(neighbour.keys);
	search->found =
		lappend(search->found, memcpy(palloc(sizeof(Neighbour)), &neighbour, sizeof(Neighbour)));
	if (list_length(search->found) / 2 - FEW_ROWS > search->count)
		keep_first(search);
	MemoryContextSwitchTo(caller);
}

/* False if no circle holds enough rows. */
static bool
search_circles(Search *search, const Wish *wish, double radius)
{
	Finder *finder = search->finder;
	MatchJoin *join = finder->join;
	const Nearest *nearest = finder->nearest;
	const Store *store = finder->side->store;

	if (!store || wish->focus.isnull || !nearest->within->key ||
		rowset_count(store_rows(store)) <= Max(search->count, FEW_ROWS))
		return false;
	if (radius <= 0)
		radius = nearest->frame == GEO_PLANAR ? 1e-4 : 10;
	for (int i = 0; i < MAX_WIDENINGS && list_length(search->found) < search->count; i++)
	{
		search->found = NIL;
		search->radius = radius;
		join->values[nearest->radius] = Float8GetDatum(radius);
		join->nulls[nearest->radius] = false;
		join_rows(finder->side, nearest->within, NULL, collect, search);

		/*
		 * Once it takes in most rows, as when few pass the conditions, reading all costs no more.
		 */
		if (store_last_found(store) > rowset_count(store_rows(store)) / 4)
			break;
		radius *= WIDENING;
	}
	return list_length(search->found) >= search->count;
}

List *
finder_search(Finder *finder, const Wish *wish, int64 count, double radius, bool reports)
{
	Search search = {finder, CurrentMemoryContext, reports, count};
	ScanLimit limit = {finder->nearest->order, count};

	if (wish->limit == 0)
		return NIL;
	if (!search_circles(&search, wish,
						1.25 * (radius > 0 && !isinf(radius) ? radius : finder->radius)))
	{
		search.found = NIL;
		search.radius = get_float8_infinity();
		join_rows(finder->side, finder->nearest->anywhere, &limit, collect, &search);
	}
	keep_first(&search);
	radius = search.found ? ((Neighbour *) llast(search.found))->distance : 0;
	if (radius > 0 && !isinf(radius))
		finder->radius = radius;
	return search.found;
}

bool
finder_bind(Finder *finder, const Neighbour *neighbour)
{
	finder->join->error = NULL;
	side_bind_image(finder->side, neighbour->row);
	return frame_check(finder->join, finder->nearest->afterwards, NIL);
}
