/*
 * nearest.c
 *	  Keeps the k nearest rows of one input for each joined row of the others, a "seeker".
 *
 * A seeker knows all rows up to a frontier, a few more than it needs, and is filed in a matcher
 * under the circle that reaches there.  So a row that comes or goes concerns only the seekers
 * whose circles it is in, and those just add it to what they know, or strike it out.  One searches
 * again only when it knows too few, and draws its frontier in when it knows too many.  What that
 * does to the answers is sent at the end of the round.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "match/matcher.h"
#include "operator/join/clauses.h"
#include "operator/join/meter.h"
#include "operator/join/nearest.h"
#include "operator/join/neighbours.h"
#include "operator/join/placement.h"
#include "operator/rowset.h"
#include "operator/turn.h"

/* A row that a seeker knows, or with the count 0 one whose results it has yet to take back. */
typedef struct Known
{
	Neighbour neighbour;
	uint32 hash;	   /* of the row */
	TimestampTz until; /* when it will be too old */
	int64 shown;	   /* how many times its result has been added */
	bool is_projected;
	Image *result; /* that result, once it has been worked out; NULL if there is none */
} Known;

/* A member's own bytes.  Its image has the columns of all the other inputs. */
typedef struct Seeker
{
	Known *known; /* in order */
	int nknown;
	int capacity;
	Neighbour frontier; /* without a row if it knows all */
	int64 limit;
	Spot home;
	int32 binding;
	bool searched;
	bool waiting; /* to be settled */
	InputSet broken;
	double radius; /* of the circle that it is filed under */
	int nrects;	   /* -1 for anywhere */
	Rect rects[GEO_MAX_RECTS];

	/* in the heap if a row that it knows will grow too old */
	pairingheap_node heap;
	TimestampTz due;
	int32 id;
} Seeker;

struct Seekers
{
	MatchJoin *join;
	Finder *finder;
	Turns *turns; /* NULL unless rows grow too old */
	Side *side;
	MemoryContext context;
	MemoryContext scratch;
	RowSet *members;
	Matcher *circles;
	List *waiting; /* ids */
	pairingheap *aging;
	LayoutColumn *columns;
	int ncolumns;
};

typedef struct Placing
{
	MatchJoin *join;
	Rect rects[GEO_MAX_RECTS];
	int nrects;
} Placing;

static int
compare_due(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return timestamp_cmp_internal(pairingheap_const_container(Seeker, heap, b)->due,
								  pairingheap_const_container(Seeker, heap, a)->due);
}

void
nearest_reset(MatchJoin *join)
{
	const JoinPlan *plan = join->plan;
	MemoryContext context =
		AllocSetContextCreate(join->context, "tornado nearest", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Seekers *seekers = palloc0(sizeof(Seekers));
	List *places = NIL;

	seekers->join = join;
	seekers->finder = finder_create(join);
	if (plan->nearest->atoms)
		seekers->turns =
			turns_create(plan->nearest->atoms, join->expressions, plan->nearest->clock);
	seekers->side = &join->sides[plan->nearest->input];
	seekers->context = context;
	seekers->scratch = AllocSetContextCreate(context, "tornado search", ALLOCSET_DEFAULT_SIZES);
	seekers->members = rowset_create(context);
	seekers->circles = matcher_create(context);
	seekers->aging = pairingheap_allocate(compare_due, NULL);
	for (int i = 0; i < plan->ninputs; i++)
		if (finder_inputs(seekers->finder) & INPUT_BIT(i))
			places =
				list_concat(list_concat(places, plan->inputs[i].base), plan->inputs[i].derived);
	frame_layout(join, places, &seekers->columns, &seekers->ncolumns);
	MemoryContextSwitchTo(caller);
	if (join->seekers)
		MemoryContextDelete(join->seekers->context);
	join->seekers = seekers;
}

/* How many rows a seeker likes to know. */
static int64
stock(int64 limit)
{
	return Min(limit, PG_INT32_MAX) + Max(Min(limit, PG_INT32_MAX) / 2, 3);
}

static Seeker *
seeker_of(const Seekers *seekers, int32 id)
{
	return member_bytes(rowset_member(seekers->members, id));
}

static Image *
pack_seeker(const Seekers *seekers)
{
	return image_pack(seekers->columns, seekers->ncolumns, seekers->join->values,
					  seekers->join->nulls);
}

static void
bind_seeker(Seekers *seekers, int32 id)
{
	MatchJoin *join = seekers->join;
	InputSet broken = seeker_of(seekers, id)->broken;

	image_unpack(member_image(rowset_member(seekers->members, id)), seekers->columns,
				 seekers->ncolumns, join->values, join->nulls);
	for (int i = 0; i < join->plan->ninputs; i++)
		if (finder_inputs(seekers->finder) & INPUT_BIT(i))
			side_set_flags(&join->sides[i], broken & INPUT_BIT(i) ? ROW_BROKEN : 0, NO_MEMBER);
	join->binding = seeker_of(seekers, id)->binding;
}

static void
wait_to_settle(Seekers *seekers, int32 id)
{
	Seeker *seeker = seeker_of(seekers, id);
	MemoryContext caller = MemoryContextSwitchTo(seekers->context);

	if (!seeker->waiting)
		seekers->waiting = lappend_int(seekers->waiting, id);
	seeker->waiting = seekers->join->pipeline->is_unsettled = true;
	MemoryContextSwitchTo(caller);
}

static Neighbour
copy_neighbour(const Seekers *seekers, const Neighbour *neighbour)
{
	MemoryContext caller = MemoryContextSwitchTo(seekers->context);
	Neighbour copy = {neighbour->distance, image_copy(neighbour->keys), image_copy(neighbour->row),
					  neighbour->count};

	MemoryContextSwitchTo(caller);
	return copy;
}

static void
free_neighbour(Neighbour *neighbour)
{
	if (neighbour->keys)
		pfree(neighbour->keys);
	if (neighbour->row)
		pfree(neighbour->row);
	*neighbour = (Neighbour){get_float8_infinity()};
}

static void
set_frontier(Seekers *seekers, Seeker *seeker, const Neighbour *neighbour)
{
	free_neighbour(&seeker->frontier);
	if (neighbour)
		seeker->frontier = copy_neighbour(seekers, neighbour);
}

/* Drop the rows that are gone and have nothing to take back. */
static void
sweep(Seeker *seeker)
{
	int kept = 0;

	for (int i = 0; i < seeker->nknown; i++)
	{
		Known *known = &seeker->known[i];

		if (known->neighbour.count > 0 || known->shown > 0)
		{
			seeker->known[kept++] = *known;
			continue;
		}
		free_neighbour(&known->neighbour);
		if (known->result)
			pfree(known->result);
	}
	seeker->nknown = kept;
}

/* Know no more rows than the stock. */
static void
draw_in(Seekers *seekers, Seeker *seeker)
{
	int64 left = stock(seeker->limit);

	for (int i = 0; i < seeker->nknown; i++)
	{
		Neighbour *neighbour = &seeker->known[i].neighbour;

		if (left == 0)
			neighbour->count = 0;
		else if (neighbour->count > 0 && --left == 0)
			set_frontier(seekers, seeker, neighbour);
	}
	sweep(seeker);
}

static void
set_due(Seekers *seekers, Seeker *seeker, TimestampTz due)
{
	if (seeker->due != DT_NOEND)
		pairingheap_remove(seekers->aging, &seeker->heap);
	seeker->due = due;
	if (due != DT_NOEND)
		pairingheap_add(seekers->aging, &seeker->heap);
}

/* The seeker and the row are bound. */
static void
learn(Seekers *seekers, Seeker *seeker, const Neighbour *neighbour, uint32 hash)
{
	TimestampTz until = seekers->turns ? turns_next(seekers->turns) : DT_NOEND;
	int at = seeker->nknown;
	int order = 1;

	if (until < seeker->due)
		set_due(seekers, seeker, until);
	while (at > 0 && (order = finder_compare(seekers->finder, &seeker->known[at - 1].neighbour,
											 neighbour)) > 0)
		at--;
	if (order == 0)
	{
		seeker->known[at - 1].neighbour.count += neighbour->count;
		return;
	}
	if (seeker->nknown == seeker->capacity)
	{
		Size size = sizeof(Known) * (seeker->capacity = Max(2 * seeker->capacity, 10));

		seeker->known = seeker->known ? repalloc_huge(seeker->known, size)
									  : MemoryContextAlloc(seekers->context, size);
	}
	memmove(&seeker->known[at + 1], &seeker->known[at], sizeof(Known) * (seeker->nknown++ - at));
	seeker->known[at] = (Known){copy_neighbour(seekers, neighbour), hash, until};
}

/* Could the bound row be among the seeker's nearest? */
static bool
offer_row(Seekers *seekers, int32 id, Neighbour *row, uint32 hash)
{
	MatchJoin *join = seekers->join;
	Seeker *seeker = seeker_of(seekers, id);
	bool is_near;

	meter_spot(join, seeker->home, 1);
	bind_seeker(seekers, id);
	is_near =
		(!(seekers->side->flags & ROW_RAISES) ||
		 frame_check(join, seekers->side->input->filter, NIL)) &&
		frame_check(join, join->plan->nearest->conditions, NIL) &&
		finder_measure(seekers->finder, true, row) &&
		(!seeker->frontier.row || finder_compare(seekers->finder, row, &seeker->frontier) <= 0);
	join->error = NULL;
	if (is_near)
		learn(seekers, seeker, row, hash);
	if (seeker->nknown > 2 * stock(seeker->limit) + Min(seeker->limit, PG_INT32_MAX))
		draw_in(seekers, seeker);
	return is_near;
}

static bool
strike_row(Seeker *seeker, const Image *row, uint32 hash)
{
	for (int i = 0; i < seeker->nknown; i++)
	{
		Neighbour *known = &seeker->known[i].neighbour;

		if (seeker->known[i].hash == hash && known->count > 0 && image_equal(known->row, row))
		{
			known->count--;
			return true;
		}
	}
	return false;
}

static void
place_row(void *arg)
{
	Placing *placing = arg;
	const Nearest *nearest = placing->join->plan->nearest;
	bool is_null;
	Datum place = frame_value(placing->join, nearest->place, &is_null);

	placing->nrects = is_null ? 0 : geo_bounds(place, nearest->frame, 0, placing->rects);
}

/* The seekers that the bound row may concern; all, if its terms cannot be known. */
static int
find_seekers(Seekers *seekers, const uint32 **ids)
{
	MatchJoin *join = seekers->join;
	const Step *back = join->plan->nearest->back;
	Placing placing = {join};
	Offer offer = {0};
	uint32 *all;
	int count = 0;

	(void) frame_try(join, 0, place_row, &placing);
	if (!back->key || clauses_offer(join, back, &offer))
		return matcher_probe(seekers->circles, placing.rects, placing.nrects, offer.terms,
							 offer.nterms, ids);
	*ids = all = palloc(sizeof(uint32) * rowset_limit(seekers->members));
	for (int32 id = 0; id < rowset_limit(seekers->members); id++)
		if (rowset_member(seekers->members, id) && seeker_of(seekers, id)->searched)
			all[count++] = id;
	return count;
}

void
nearest_candidate_changed(MatchJoin *join, int sign)
{
	Seekers *seekers = join->seekers;
	Neighbour row = {.count = 1};
	const uint32 *ids;
	uint32 hash;
	int count = rowset_count(seekers->members) > 0 ? find_seekers(seekers, &ids) : 0;

	if (count == 0)
		return;
	row.row = side_pack(seekers->side);
	hash = image_hash(row.row);
	for (int i = 0; i < count; i++)
	{
		int32 id = (int32) ids[i];

		CHECK_FOR_INTERRUPTS();
		if (sign > 0 ? offer_row(seekers, id, &row, hash)
					 : strike_row(seeker_of(seekers, id), row.row, hash))
			wait_to_settle(seekers, id);
	}
}

TimestampTz
nearest_due(const MatchJoin *join)
{
	pairingheap *aging = join->seekers->aging;

	return pairingheap_is_empty(aging)
			   ? DT_NOEND
			   : pairingheap_container(Seeker, heap, pairingheap_first(aging))->due;
}

void
nearest_advance(MatchJoin *join)
{
	Seekers *seekers = join->seekers;
	TimestampTz now = DatumGetTimestampTz(join->values[join->plan->nearest->clock]);

	while (nearest_due(join) <= now)
	{
		Seeker *seeker = pairingheap_container(Seeker, heap, pairingheap_first(seekers->aging));
		TimestampTz due = DT_NOEND;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < seeker->nknown; i++)
			if (seeker->known[i].until <= now)
				seeker->known[i].neighbour.count = 0;
			else
				due = Min(due, seeker->known[i].until);
		set_due(seekers, seeker, due);
		wait_to_settle(seekers, seeker->id);
	}
}

/* Under 'matches', a seeker that no other row can bring news needs no state. */
static void
answer_at_once(Seekers *seekers, int64 count, Spot home)
{
	MatchJoin *join = seekers->join;
	int64 before = join->work++;
	ListCell *cell;
	Wish wish;

	if (!finder_wish(seekers->finder, count > 0, &wish))
		return;
	foreach(cell, finder_search(seekers->finder, &wish, wish.limit, 0, count > 0))
	{
		int64 taken = Min(((Neighbour *) lfirst(cell))->count, wish.limit);

		wish.limit -= taken;
		if (taken > 0 && finder_bind(seekers->finder, lfirst(cell)))
			join_finish(join, count * taken);
	}
	join->error = NULL;
	meter_spot(join, home, join->work - before);
}

/* The bound seeker belongs to the evaluator that owns its focus. */
static Spot
home_of_seeker(Seekers *seekers)
{
	Wish wish;

	if (!finder_wish(seekers->finder, false, &wish))
		return SPOT_CORNER;
	return placement_spot_of(wish.focus, GEO_PLANAR);
}

void
nearest_seeker_changed(MatchJoin *join, int64 count)
{
	Seekers *seekers = join->seekers;
	const Image *image;
	Spot home;
	int32 id;

	if (join->error)
	{
		(void) join_project(join, count);
		return;
	}
	home = home_of_seeker(seekers);
	if (!placement_has_spot(join, home))
		return;
	if (!join->plan->nearest->keeps_state)
	{
		answer_at_once(seekers, count, home);
		return;
	}
	image = pack_seeker(seekers);
	id = rowset_find(seekers->members, image);
	if (id == NO_MEMBER)
		id = rowset_add(seekers->members, image,
						&(Seeker){.home = home, .binding = join->binding, .due = DT_NOEND},
						sizeof(Seeker));
	seeker_of(seekers, id)->id = id;
	rowset_member(seekers->members, id)->count += (int32) count;
	seeker_of(seekers, id)->broken = join->broken & finder_inputs(seekers->finder);
	wait_to_settle(seekers, id);
}

/* The bound seeker's clauses have its circle, and the terms that its conditions ask for. */
static void
file_seeker(Seekers *seekers, int32 id, bool adds)
{
	const Step *back = seekers->join->plan->nearest->back;
	const Seeker *seeker = seeker_of(seekers, id);
	Clauses clauses = {&(Clause){0}, 1};

	if (back->key && seeker->nrects != 0)
		clauses = clauses_of_row(seekers->join, back);
	for (int i = 0; i < abs(seeker->nrects) * clauses.count; i++)
	{
		const Rect *rect = seeker->nrects < 0 ? NULL : &seeker->rects[i / clauses.count];
		const Clause *clause = &clauses.items[i % clauses.count];

		if (adds)
			matcher_add(seekers->circles, id, rect, clause->terms, clause->nterms);
		else
			(void) matcher_remove(seekers->circles, id, rect, clause->terms, clause->nterms);
	}
}

/* File the bound seeker under the circle that reaches its frontier. */
static void
move_circle(Seekers *seekers, int32 id)
{
	Seeker *seeker = seeker_of(seekers, id);
	Wish wish;

	file_seeker(seekers, id, false);
	seeker->radius = seeker->frontier.distance;
	if (seeker->limit == 0 || !finder_wish(seekers->finder, false, &wish))
		seeker->nrects = 0;
	else if (isinf(seeker->radius))
		seeker->nrects = -1;
	else
		seeker->nrects = geo_reach(wish.focus.value, seekers->join->plan->nearest->frame,
								   seeker->radius, seeker->rects);
	file_seeker(seekers, id, true);
}

static void
forget_all(Seeker *seeker)
{
	for (int i = 0; i < seeker->nknown; i++)
		seeker->known[i].neighbour.count = 0;
}

static bool
knows_enough(const Seeker *seeker)
{
	int64 count = 0;

	for (int i = 0; i < seeker->nknown; i++)
		count += seeker->known[i].neighbour.count;
	return seeker->searched && (count >= seeker->limit || !seeker->frontier.row);
}

static void
search_again(Seekers *seekers, Seeker *seeker)
{
	List *found = NIL;
	int64 count = 0;
	ListCell *cell;
	Wish wish = {0};

	forget_all(seeker);
	if (finder_wish(seekers->finder, !seeker->searched, &wish))
		found = finder_search(seekers->finder, &wish, stock(wish.limit), seeker->radius,
							  !seeker->searched);
	else
		wish.limit = 0;
	foreach(cell, found)
	{
		const Neighbour *neighbour = lfirst(cell);

		side_bind_image(seekers->side, neighbour->row);
		learn(seekers, seeker, neighbour, image_hash(neighbour->row));
		count += neighbour->count;
	}
	set_frontier(seekers, seeker, count >= stock(wish.limit) ? llast(found) : NULL);
	seeker->limit = wish.limit;
	seeker->searched = true;
}

static void
project_known(Seekers *seekers, Known *known)
{
	MatchJoin *join = seekers->join;
	bool has_result = finder_bind(seekers->finder, &known->neighbour) && join_project(join, 1);

	join->error = NULL;
	known->is_projected = true;
	if (has_result)
	{
		MemoryContext caller = MemoryContextSwitchTo(seekers->context);

		known->result = join_pack_outputs(join);
		MemoryContextSwitchTo(caller);
	}
}

/* Send the removes, or the adds, that make what the seeker shows its first rows, so many times. */
static void
show(Seekers *seekers, Seeker *seeker, int64 times, bool adds)
{
	int64 left = seeker->limit;

	for (int i = 0; i < seeker->nknown; i++)
	{
		Known *known = &seeker->known[i];
		int64 taken = Min(known->neighbour.count, left);
		int64 change = taken * times - known->shown;

		left -= taken;
		if (change == 0 || (change > 0) != adds)
			continue;
		if (!known->is_projected)
			project_known(seekers, known);
		if (known->result)
			join_emit_image(seekers->join, known->result, change);
		known->shown += change;
	}
}

static void
remove_seeker(Seekers *seekers, int32 id)
{
	Seeker *seeker = seeker_of(seekers, id);

	file_seeker(seekers, id, false);
	set_due(seekers, seeker, DT_NOEND);
	forget_all(seeker);
	for (int i = 0; i < seeker->nknown; i++)
		seeker->known[i].shown = 0;
	sweep(seeker);
	if (seeker->known)
		pfree(seeker->known);
	free_neighbour(&seeker->frontier);
	rowset_remove(seekers->members, id);
}

static void
settle_seeker(Seekers *seekers, int32 id)
{
	Seeker *seeker = seeker_of(seekers, id);
	int64 times = Max(rowset_member(seekers->members, id)->count, 0);
	bool searches = times > 0 && !knows_enough(seeker);

	seeker->waiting = false;
	bind_seeker(seekers, id);
	if (searches)
		search_again(seekers, seeker);
	if (frame_doomed(seekers->join, INPUT_BIT(QUERIES)))
		return;
	show(seekers, seeker, times, false);
	show(seekers, seeker, times, true);
	sweep(seeker);
	if (seeker->nknown > 2 * stock(seeker->limit))
		draw_in(seekers, seeker);
	if (times == 0)
		remove_seeker(seekers, id);
	else if (searches || seeker->radius != seeker->frontier.distance)
		move_circle(seekers, id);
}

void
nearest_settle(MatchJoin *join)
{
	Seekers *seekers = join->seekers;
	MemoryContext caller = MemoryContextSwitchTo(seekers->scratch);
	ListCell *cell;

	foreach(cell, seekers->waiting)
	{
		Spot home = seeker_of(seekers, lfirst_int(cell))->home;
		int64 before = join->work++;

		CHECK_FOR_INTERRUPTS();
		guard_progress();
		settle_seeker(seekers, lfirst_int(cell));
		meter_spot(join, home, join->work - before);
		MemoryContextReset(seekers->scratch);
	}
	MemoryContextSwitchTo(caller);
	list_free(seekers->waiting);
	seekers->waiting = NIL;
}

static void
drop_seeker(Seekers *seekers, int32 id)
{
	if (seeker_of(seekers, id)->waiting)
		seekers->waiting = list_delete_int(seekers->waiting, id);
	remove_seeker(seekers, id);
}

/* Without a join, a query is its own seeker and is found at once; else all are looked at. */
static void
visit_seekers_of_query(Seekers *seekers, void (*visitor)(Seekers *, int32))
{
	int32 binding = seekers->join->binding;
	int32 first = 0;
	int32 end = rowset_limit(seekers->members);

	if (finder_inputs(seekers->finder) == INPUT_BIT(QUERIES))
	{
		first = rowset_find(seekers->members, pack_seeker(seekers));
		end = first == NO_MEMBER ? first : first + 1;
	}
	for (int32 id = first; id < end; id++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!rowset_member(seekers->members, id) || seeker_of(seekers, id)->binding != binding)
			continue;
		bind_seeker(seekers, id);
		visitor(seekers, id);
	}
}

void
nearest_drop_query(MatchJoin *join)
{
	visit_seekers_of_query(join->seekers, drop_seeker);
}

static void
repeat_seeker(Seekers *seekers, int32 id)
{
	const Seeker *seeker = seeker_of(seekers, id);

	for (int i = 0; i < seeker->nknown; i++)
		if (seeker->known[i].shown > 0 && seeker->known[i].result)
			join_emit_image(seekers->join, seeker->known[i].result, seeker->known[i].shown);
}

void
nearest_scan_query(MatchJoin *join)
{
	visit_seekers_of_query(join->seekers, repeat_seeker);
}

/* A seeker's new owner has found its neighbours by itself. */
void
nearest_regroup(MatchJoin *join)
{
	Seekers *seekers = join->seekers;
	MemoryContext caller = MemoryContextSwitchTo(seekers->scratch);

	for (int32 id = 0; id < rowset_limit(seekers->members); id++)
	{
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		if (!rowset_member(seekers->members, id) ||
			placement_has_spot(join, seeker_of(seekers, id)->home))
			continue;
		bind_seeker(seekers, id);
		drop_seeker(seekers, id);
		MemoryContextReset(seekers->scratch);
	}
	MemoryContextSwitchTo(caller);
}

void
nearest_scan_all(MatchJoin *join)
{
	Seekers *seekers = join->seekers;

	for (int32 id = 0; id < rowset_limit(seekers->members); id++)
	{
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		if (!rowset_member(seekers->members, id))
			continue;
		bind_seeker(seekers, id);
		repeat_seeker(seekers, id);
	}
}
