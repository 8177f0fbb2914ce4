/*
 * prefetch.c
 *	  Searches a large store for the next few rows of a stream at once.
 *
 * A search is a chain of cache misses, and those of different rows can overlap.  It is done before
 * the rows' turn, so it may depend on nothing but their own columns, and must run no user's code.
 */
#include "postgres.h"

#include "match/matcher.h"
#include "operator/join/store.h"

/* A store with fewer rows is in the caches anyway. */
#define MIN_ROWS 1000

/* Where rows find more than this, the search is the least of it, and a forecast would be large. */
#define MAX_FOUND 1000

/* Of the rows, at least this share must come to search for their embeddings. */
#define MIN_SEARCHING 0.25

/* How far to look, past the changes of other tables. */
#define MAX_DISTANCE (4 * MATCH_BATCH)

/* A column of the input's table, or whether that is NULL. */
static bool
is_own_column(const Input *input, Expr *expr)
{
	if (IsA(expr, NullTest))
		expr = ((NullTest *) expr)->arg;
	if (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return IsA(expr, Var) && list_member_int(input->base, var_place(expr));
}

static bool
depends_on_row_alone(const Input *input, const Step *step)
{
	ListCell *cell;

	foreach(cell, step->sources)
	{
		const Source *source = lfirst(cell);

		if (source->distance || source->kind == SOURCE_LANGUAGES ||
			!is_own_column(input, source->value))
			return false;
	}
	return step->key != NULL;
}

/* Embeddings gain so much from a batch that it pays even if only some of its rows get that far. */
const Step *
prefetch_step(const Side *side)
{
	const Input *input = side->input;
	ListCell *cell;

	if ((input->kind != INPUT_STREAM && input->kind != INPUT_LATEST) || input->policies ||
		!input->route || !input->route->steps)
		return NULL;
	if (input->kind == INPUT_LATEST &&
		(side->join->plan->inputs[input->history].policies || side->join->plan->nearest))
		return NULL;
	foreach(cell, input->route->steps)
		if (((Step *) lfirst(cell))->has_embedding && depends_on_row_alone(input, lfirst(cell)))
			return lfirst(cell);
	return !input->filter && depends_on_row_alone(input, linitial(input->route->steps))
			   ? linitial(input->route->steps)
			   : NULL;
}

/* Might the change alter the store, or search it? */
static bool
interferes(const MatchJoin *join, const Change *change)
{
	if (change->kind == RECORD_PART || change->kind == RECORD_CLOCK)
		return false;
	return change->relation == QUERY_RELATION ||
		   list_member_oid(join->plan->shape->followed, change->relation);
}

void
prefetch_ahead(Side *side, const Change *change)
{
	MatchJoin *join = side->join;
	const Round *round = join->pipeline->round;
	Store *store = join->sides[side->prefetched->input].store;
	int distance = (int) Min(round->changes + round->nchanges - change, MAX_DISTANCE);
	const Change *changes[MATCH_BATCH];
	Offer offers[MATCH_BATCH];
	int count = 0;

	if (store && side->prefetched->has_embedding && store_note_row(store) < MIN_SEARCHING)
		return;
	if (!store || !store_wants_forecast(store, side->prefetched) ||
		rowset_count(store_rows(store)) < MIN_ROWS || store_last_found(store) > MAX_FOUND)
		return;
	for (const Change *next = change; next < change + distance && count < MATCH_BATCH; next++)
	{
		if (next->kind == RECORD_INSERT && next->relation == change->relation)
		{
			side_bind_row(side, next->new_row);
			if (!clauses_offer(join, side->prefetched, &offers[count]))
				break;
			changes[count++] = next;
		}
		else if (interferes(join, next))
			break;
	}
	if (count > 0)
		store_forecast(store, side->prefetched, changes, offers, count);
}
