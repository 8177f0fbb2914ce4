/*
 * nearest.c
 *	  Keeps the k nearest rows of one input for each joined row of the others.
 *
 * A seeker is filed in a matcher under the circle that reaches its k'th neighbour.  Only a row that
 * comes or goes inside that circle concerns it.  Such seekers search again at the end of the round,
 * however many rows have concerned them, starting from the circle that they had.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/memutils.h"

#include "match/matcher.h"
#include "operator/nearest.h"
#include "operator/order.h"
#include "operator/store.h"

/* A circle with too few rows is widened by this much, so many times; then all rows are read. */
#define WIDENING 3.0
#define MAX_WIDENINGS 24

/* So few rows are quicker to go through than to search. */
#define FEW_ROWS 32

/* A member's own bytes.  Its image has the columns of all the other inputs. */
typedef struct Seeker
{
	InputSet broken;
	bool waiting; /* to search again */
	bool searched;
	double radius; /* infinite if any row would concern it */
	int nrects;	   /* -1 for anywhere */
	Rect rects[GEO_MAX_RECTS];
	int32 shown_count; /* how many times each of its results has been added */
	List *shown;	   /* JSON strings, sorted */
} Seeker;

struct Seekers
{
	Pipeline *pipeline;
	const Nearest *nearest;
	Side *side;
	MemoryContext context;
	MemoryContext scratch;
	SortSupport order;
	InputSet inputs; /* that a search depends on */
	double radius;	 /* of the last search, to start the next seeker's from */

	RowSet *members;
	Matcher *circles;
	List *waiting; /* ids */
	LayoutColumn *columns;
	int ncolumns;
};

typedef struct Candidate
{
	const Image *row;
	NullableDatum keys[FLEXIBLE_ARRAY_MEMBER];
} Candidate;

typedef struct Search
{
	Seekers *seekers;
	MemoryContext context;
	bool reports; /* errors */
	int64 limit;
	NullableDatum focus;
	double radius;
	List *found; /* Candidates */
	Candidate *candidate;
} Search;

void
nearest_reset(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	MemoryContext context =
		AllocSetContextCreate(pipeline->context, "tornado nearest", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Seekers *seekers = palloc0(sizeof(Seekers));
	List *places = NIL;

	seekers->pipeline = pipeline;
	seekers->nearest = plan->nearest;
	seekers->side = &pipeline->sides[plan->nearest->input];
	seekers->context = context;
	seekers->scratch = AllocSetContextCreate(context, "tornado search", ALLOCSET_DEFAULT_SIZES);
	seekers->order = order_comparators(plan->nearest->order);
	seekers->members = rowset_create(context);
	seekers->circles = matcher_create(context);
	for (int i = 0; i < plan->ninputs; i++)
		if (i != plan->nearest->input && plan->inputs[i].kind != INPUT_HISTORY)
		{
			seekers->inputs |= INPUT_BIT(i);
			places =
				list_concat(list_concat(places, plan->inputs[i].base), plan->inputs[i].derived);
		}
	frame_layout(pipeline, places, &seekers->columns, &seekers->ncolumns);
	MemoryContextSwitchTo(caller);
	if (pipeline->seekers)
		MemoryContextDelete(pipeline->seekers->context);
	pipeline->seekers = seekers;
}

static void
evaluate_seeker(void *arg)
{
	Search *search = arg;
	const Nearest *nearest = search->seekers->nearest;
	Pipeline *pipeline = search->seekers->pipeline;
	bool is_null;
	Datum limit = frame_value(pipeline, nearest->limit, &is_null);

	search->limit = is_null ? PG_INT64_MAX : DatumGetInt64(limit);
	if (search->limit < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
				errmsg("LIMIT must not be negative"));
	search->focus.value = frame_value(pipeline, nearest->focus, &search->focus.isnull);
}

/* The keys outlive the row that they come from, so they are computed from a copy of it. */
static void
evaluate_keys(void *arg)
{
	Search *search = arg;
	Seekers *seekers = search->seekers;
	List *order = seekers->nearest->order;
	MemoryContext caller = MemoryContextSwitchTo(search->context);
	Candidate *candidate =
		palloc(offsetof(Candidate, keys) + sizeof(NullableDatum) * list_length(order));

	candidate->row = side_pack(seekers->side);
	image_unpack(candidate->row, seekers->side->base, seekers->side->nbase,
				 seekers->pipeline->values, seekers->pipeline->nulls);
	for (int i = 0; i < list_length(order); i++)
		candidate->keys[i].value = frame_value(
			seekers->pipeline, ((SortKey *) list_nth(order, i))->expr, &candidate->keys[i].isnull);
	search->candidate = candidate;
	MemoryContextSwitchTo(caller);
}

/* NULL and NaN sort after every distance. */
static double
distance_of(const Candidate *candidate)
{
	if (candidate->keys[0].isnull || isnan(DatumGetFloat8(candidate->keys[0].value)))
		return get_float8_infinity();
	return DatumGetFloat8(candidate->keys[0].value);
}

/* Is the bound row within the search's radius?  It becomes search->candidate. */
static bool
is_within(Search *search)
{
	Pipeline *pipeline = search->seekers->pipeline;

	if (!pipeline->error && !frame_try(pipeline, search->seekers->inputs, evaluate_keys, search))
		frame_note_error(pipeline);
	if (!pipeline->error)
		return distance_of(search->candidate) <= search->radius;
	if (search->reports)
		output_error(pipeline, pipeline->error);
	return false;
}

static void
collect(Pipeline *pipeline, int64 count, void *arg)
{
	Search *search = arg;
	MemoryContext caller;

	if (frame_doomed(pipeline, INPUT_BIT(QUERIES)) || !is_within(search))
		return;
	caller = MemoryContextSwitchTo(search->context);
	for (int64 i = 0; i < Min(count, search->limit); i++)
		search->found = lappend(search->found, search->candidate);
	MemoryContextSwitchTo(caller);
}

static int
compare_candidates(const void *a, const void *b, void *arg)
{
	const Candidate *left = lfirst((const ListCell *) a);
	const Candidate *right = lfirst((const ListCell *) b);
	const Seekers *seekers = arg;

	for (int i = 0; i < list_length(seekers->nearest->order); i++)
	{
		int order =
			ApplySortComparator(left->keys[i].value, left->keys[i].isnull, right->keys[i].value,
								right->keys[i].isnull, &seekers->order[i]);

		if (order != 0)
			return order;
	}
	return order_images(left->row, right->row);
}

/* Widen a circle until it holds enough rows; false if none does. */
static bool
search_circles(Search *search, double radius)
{
	Seekers *seekers = search->seekers;
	Pipeline *pipeline = seekers->pipeline;
	const Nearest *nearest = seekers->nearest;
	const Store *store = seekers->side->store;

	if (!store || search->focus.isnull || !nearest->within->key ||
		rowset_count(store_rows(store)) <= Max(search->limit, FEW_ROWS))
		return false;
	if (radius <= 0 || isinf(radius))
		radius = nearest->frame == GEO_PLANAR ? 1e-4 : 10;
	for (int i = 0; i < MAX_WIDENINGS && list_length(search->found) < search->limit; i++)
	{
		search->found = NIL;
		search->radius = radius;
		pipeline->values[nearest->radius] = Float8GetDatum(radius);
		pipeline->nulls[nearest->radius] = false;
		join_rows(seekers->side, nearest->within, NULL, collect, search);
		radius *= WIDENING;
	}
	return list_length(search->found) >= search->limit;
}

/* Find the bound seeker's neighbours, in order, and the radius that reaches the last of them. */
static void
find_neighbours(Search *search, double radius)
{
	Seekers *seekers = search->seekers;
	Pipeline *pipeline = seekers->pipeline;
	ScanLimit limit = {seekers->nearest->order};

	search->radius = -1;
	if (!frame_try(pipeline, seekers->inputs, evaluate_seeker, search))
	{
		if (search->reports && !guard_error.fatal)
			output_error(pipeline, guard_error.message);
		return;
	}
	if (search->limit == 0)
		return;
	if (!search_circles(search, radius > 0 && !isinf(radius) ? radius * 1.25 : seekers->radius))
	{
		search->found = NIL;
		search->radius = get_float8_infinity();
		limit.count = search->limit;
		join_rows(seekers->side, seekers->nearest->anywhere, &limit, collect, search);
	}
	if (search->found)
		qsort_arg(search->found->elements, list_length(search->found), sizeof(ListCell),
				  compare_candidates, seekers);
	if (list_length(search->found) < search->limit)
		return;
	search->found = list_truncate(search->found, (int) search->limit);
	search->radius = distance_of(llast(search->found));
	if (search->radius > 0 && !isinf(search->radius))
		seekers->radius = search->radius;
}

/* Bind a neighbour; does it pass the conditions that come after the choice? */
static bool
bind_neighbour(Seekers *seekers, const Candidate *neighbour)
{
	seekers->pipeline->error = NULL;
	side_bind_image(seekers->side, neighbour->row);
	return frame_check(seekers->pipeline, seekers->nearest->afterwards, NIL);
}

static void
wait_to_search(Seekers *seekers, int32 id)
{
	Seeker *seeker = member_bytes(rowset_member(seekers->members, id));
	MemoryContext caller = MemoryContextSwitchTo(seekers->context);

	if (!seeker->waiting)
		seekers->waiting = lappend_int(seekers->waiting, id);
	seeker->waiting = true;
	MemoryContextSwitchTo(caller);
}

void
nearest_seeker_changed(Pipeline *pipeline, int64 count)
{
	Seekers *seekers = pipeline->seekers;
	Search search = {seekers, CurrentMemoryContext, count > 0};
	const Image *image;
	Seeker *seeker;
	ListCell *cell;
	int32 id;

	if (pipeline->error)
	{
		(void) output_project(pipeline, count);
		return;
	}
	if (!seekers->nearest->keeps_state)
	{
		find_neighbours(&search, 0);
		foreach(cell, search.found)
			if (bind_neighbour(seekers, lfirst(cell)))
				output_finish(pipeline, count);
		pipeline->error = NULL;
		return;
	}

	image = image_pack(seekers->columns, seekers->ncolumns, pipeline->values, pipeline->nulls);
	id = rowset_find(seekers->members, image);
	if (id == NO_MEMBER)
		id = rowset_add(seekers->members, image, NULL, sizeof(Seeker));
	rowset_member(seekers->members, id)->count += (int32) count;
	seeker = member_bytes(rowset_member(seekers->members, id));
	seeker->broken = pipeline->broken & seekers->inputs;
	wait_to_search(seekers, id);
}

static Seeker *
bind_seeker(Seekers *seekers, int32 id)
{
	Pipeline *pipeline = seekers->pipeline;
	Member *member = rowset_member(seekers->members, id);
	Seeker *seeker = member_bytes(member);

	image_unpack(member_image(member), seekers->columns, seekers->ncolumns, pipeline->values,
				 pipeline->nulls);
	for (int i = 0; i < pipeline->plan->ninputs; i++)
		if (seekers->inputs & INPUT_BIT(i))
			side_set_flags(&pipeline->sides[i], seeker->broken & INPUT_BIT(i) ? ROW_BROKEN : 0,
						   NO_MEMBER);
	return seeker;
}

typedef struct Placing
{
	Seekers *seekers;
	Rect rects[GEO_MAX_RECTS];
	int nrects;
} Placing;

static void
place_candidate(void *arg)
{
	Placing *placing = arg;
	const Nearest *nearest = placing->seekers->nearest;
	bool is_null;
	Datum place = frame_value(placing->seekers->pipeline, nearest->place, &is_null);

	placing->nrects = is_null ? 0 : geo_bounds(place, nearest->frame, 0, placing->rects);
}

void
nearest_candidate_changed(Pipeline *pipeline, int sign)
{
	Seekers *seekers = pipeline->seekers;
	Placing placing = {seekers};
	const uint32 *ids;
	int count;

	if (rowset_count(seekers->members) == 0)
		return;
	(void) frame_try(pipeline, 0, place_candidate, &placing);
	count = matcher_probe(seekers->circles, placing.rects, placing.nrects, NULL, 0, &ids);
	for (int i = 0; i < count; i++)
	{
		Seeker *seeker = member_bytes(rowset_member(seekers->members, (int32) ids[i]));
		Search search = {seekers, CurrentMemoryContext, sign > 0, .radius = seeker->radius};

		CHECK_FOR_INTERRUPTS();
		if (seeker->waiting)
			continue;
		(void) bind_seeker(seekers, (int32) ids[i]);
		if ((!(seekers->side->flags & ROW_RAISES) ||
			 frame_check(pipeline, seekers->side->input->filter, NIL)) &&
			frame_check(pipeline, seekers->nearest->conditions, NIL) && is_within(&search))
			wait_to_search(seekers, (int32) ids[i]);
		pipeline->error = NULL;
	}
}

static void
file_seeker(Seekers *seekers, int32 id, const Seeker *seeker, bool adds)
{
	for (int i = 0; i < abs(seeker->nrects); i++)
	{
		const Rect *rect = seeker->nrects < 0 ? NULL : &seeker->rects[i];

		if (adds)
			matcher_add(seekers->circles, id, rect, NULL, 0);
		else
			(void) matcher_remove(seekers->circles, id, rect, NULL, 0);
	}
}

static void
move_circle(Seekers *seekers, int32 id, Seeker *seeker, const Search *search)
{
	if (seeker->searched && seeker->radius == search->radius)
		return;
	file_seeker(seekers, id, seeker, false);
	seeker->radius = search->radius;
	seeker->searched = true;
	if (search->radius < 0)
		seeker->nrects = 0;
	else if (isinf(search->radius))
		seeker->nrects = -1;
	else
		seeker->nrects =
			geo_reach(search->focus.value, seekers->nearest->frame, search->radius, seeker->rects);
	file_seeker(seekers, id, seeker, true);
}

static int
compare_strings(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* Send the difference between what the seeker showed and these results, and keep them. */
static void
show(Seekers *seekers, Seeker *seeker, List *results, int32 count)
{
	Pipeline *pipeline = seekers->pipeline;
	QueryRef query = output_query(pipeline);
	int old = 0;
	int new = 0;

	list_sort(results, compare_strings);
	while (old < list_length(seeker->shown) || new < list_length(results))
	{
		const char *was = old < list_length(seeker->shown) ? list_nth(seeker->shown, old) : NULL;
		const char *is = new < list_length(results) ? list_nth(results, new) : NULL;
		int order = was && is ? strcmp(was, is) : (was ? -1 : 1);
		const char *data = order <= 0 ? was : is;

		output_rows(pipeline, &query,
					(order >= 0 ? count : 0) - (order <= 0 ? seeker->shown_count : 0), data,
					(int) strlen(data));
		old += order <= 0;
		new += order >= 0;
	}
	list_free_deep(seeker->shown);
	seeker->shown = results;
	seeker->shown_count = count;
}

static void
search_again(Seekers *seekers, int32 id)
{
	Pipeline *pipeline = seekers->pipeline;
	Seeker *seeker = bind_seeker(seekers, id);
	int32 count = rowset_member(seekers->members, id)->count;
	Search search = {seekers, CurrentMemoryContext, !seeker->searched, .radius = -1};
	List *results = NIL;
	ListCell *cell;

	if (count > 0 && !frame_doomed(pipeline, INPUT_BIT(QUERIES)))
		find_neighbours(&search, seeker->radius);
	foreach(cell, search.found)
		if (bind_neighbour(seekers, lfirst(cell)) && output_project(pipeline, count))
		{
			MemoryContextSwitchTo(seekers->context);
			results = lappend(results, pstrdup(pipeline->output.json.data));
			MemoryContextSwitchTo(search.context);
		}
	pipeline->error = NULL;
	if (frame_doomed(pipeline, INPUT_BIT(QUERIES)))
		list_free_deep(results);
	else
		show(seekers, seeker, results, count);
	move_circle(seekers, id, seeker, &search);
	seeker->waiting = false;
	if (count <= 0)
	{
		list_free_deep(seeker->shown);
		rowset_remove(seekers->members, id);
	}
}

void
nearest_settle(Pipeline *pipeline)
{
	Seekers *seekers = pipeline->seekers;
	MemoryContext caller = MemoryContextSwitchTo(seekers->scratch);
	ListCell *cell;

	foreach(cell, seekers->waiting)
	{
		CHECK_FOR_INTERRUPTS();
		search_again(seekers, lfirst_int(cell));
		MemoryContextReset(seekers->scratch);
	}
	MemoryContextSwitchTo(caller);
	list_free(seekers->waiting);
	seekers->waiting = NIL;
}

/* Without a join, a query is its own seeker and is found at once; else all are looked at. */
void
nearest_drop_query(Pipeline *pipeline, int64 query)
{
	Seekers *seekers = pipeline->seekers;
	int32 first = 0;
	int32 end = rowset_limit(seekers->members);

	if (seekers->inputs == INPUT_BIT(QUERIES))
	{
		first = rowset_find(seekers->members, image_pack(seekers->columns, seekers->ncolumns,
														 pipeline->values, pipeline->nulls));
		end = first == NO_MEMBER ? first : first + 1;
	}
	for (int32 id = first; id < end; id++)
	{
		Seeker *seeker = rowset_member(seekers->members, id) ? bind_seeker(seekers, id) : NULL;

		if (!seeker || DatumGetInt64(pipeline->values[COLUMN_ID]) != query)
			continue;
		if (seeker->waiting)
			seekers->waiting = list_delete_int(seekers->waiting, id);
		file_seeker(seekers, id, seeker, false);
		list_free_deep(seeker->shown);
		rowset_remove(seekers->members, id);
	}
}
