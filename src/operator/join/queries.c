/*
 * queries.c
 *	  The first input of a join, as its rows come and go: registered queries, or other bindings.
 *
 * A query that is opened is "pending": it meets no change until the next settle has given it its
 * whole answer.  So many that come together can be answered in one pass over a stream, and one that
 * is closed before that costs nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/join/child.h"
#include "operator/join/nearest.h"
#include "operator/join/placement.h"
#include "operator/join/queries.h"
#include "operator/join/table.h"

/* So few queries are always answered one by one. */
#define FEW_QUERIES 16

/*
 * In the planner's units: what it costs to start a search, and how much dearer a row is to join
 * than to read.
 */
#define SEARCH_COST 20
#define JOINING_FACTOR 5

static Member *
member_of(const MatchJoin *join, int32 stored)
{
	return rowset_member(store_rows(join->sides[QUERIES].store), stored);
}

int32
queries_find(MatchJoin *join, int64 id)
{
	Side *side = &join->sides[QUERIES];

	join->values[COLUMN_ID] = Int64GetDatum(id);
	join->nulls[COLUMN_ID] = false;
	side_set_flags(side, 0, NO_MEMBER);
	return store_find(side->store, side_pack_for_store(side));
}

/* Bind the query of a binding; returns its id in the store. */
static int32
bind_query(MatchJoin *join, int32 binding)
{
	int32 stored = join->plan->is_root ? binding : *(int32 *) per_binding(&join->stored, binding);

	Assert(stored != NO_MEMBER);
	store_bind(join->sides[QUERIES].store, stored);
	return stored;
}

int32
queries_store(MatchJoin *join)
{
	Side *side = &join->sides[QUERIES];
	int32 stored;

	side_set_flags(side, 0, NO_MEMBER);
	for (int i = 1; i < join->plan->ninputs; i++)
		if (join->sides[i].child)
			child_acquire(join->sides[i].child);
	if (!side_admit(side) || !placement_has_row(side))
		return NO_MEMBER;
	join->alterations++;
	stored = store_add(side->store, side_pack_for_store(side));
	store_count(side->store, stored, 1);
	return stored;
}

/* Any join but the root learns of a query only now, from the pipeline's arguments. */
static int32
store_binding(MatchJoin *join, int32 binding)
{
	const Side *side = &join->sides[QUERIES];

	join->values[COLUMN_ID] = Int64GetDatum(binding);
	join->nulls[COLUMN_ID] = false;
	for (int i = 0; i < side->nderived; i++)
	{
		int place = side->derived[i].place;
		int attribute = plan_column(join->plan, place)->attribute;

		if (attribute == 0)
			continue;
		join->values[place] = join->pipeline->arguments[attribute];
		join->nulls[place] = join->pipeline->argument_nulls[attribute];
	}
	return *(int32 *) per_binding(&join->stored, binding) = queries_store(join);
}

void
queries_open(MatchJoin *join, int32 binding)
{
	int32 stored = join->plan->is_root ? bind_query(join, binding) : store_binding(join, binding);
	bool is_pending = join->plan->inputs[QUERIES].route && !pipeline_is_dormant(join->pipeline);
	MemoryContext caller;

	for (int i = 1; i < join->plan->ninputs; i++)
		if (join->sides[i].child && child_open(join->sides[i].child))
			is_pending = false;
	side_set_flags(&join->sides[QUERIES], 0, NO_MEMBER);
	if (!is_pending)
		return;
	member_of(join, stored)->flags |= ROW_PENDING;
	caller = MemoryContextSwitchTo(join->context);
	join->pending = lappend_int(join->pending, stored);
	MemoryContextSwitchTo(caller);
	join->pipeline->is_unsettled = true;
}

void
queries_close(MatchJoin *join, int32 binding)
{
	int32 stored = bind_query(join, binding);
	ListCell *cell;

	for (int i = 1; i < join->plan->ninputs; i++)
		if (join->sides[i].child)
			child_release(join->sides[i].child);
	foreach(cell, join->plan->is_root ? NIL : join->doomed)
		if (*(int64 *) lfirst(cell) == binding)
			join->doomed = foreach_delete_current(join->doomed, cell);
	if (join->seekers)
		nearest_drop_query(join);
	join->alterations++;
	store_count(join->sides[QUERIES].store, stored, -1);

	/*
	 * The rows of a child that is not followed are outdated by the next change, which may not
	 * settle.
	 */
	for (int i = 1; i < join->plan->ninputs && join->plan->following == FOLLOW_NONE; i++)
		if (join->sides[i].child)
			child_sweep(join->sides[i].child);
}

void
queries_forget_all(MatchJoin *join)
{
	Side *side = &join->sides[QUERIES];

	store_destroy(side->store);
	side->store = store_create(side);
	side_set_flags(side, 0, NO_MEMBER);
	list_free(join->pending);
	list_free_deep(join->doomed);
	join->pending = join->doomed = NIL;
}

void
queries_scan(MatchJoin *join, int32 binding)
{
	Side *side = &join->sides[QUERIES];

	(void) bind_query(join, binding);
	if (join->seekers && join->plan->nearest->keeps_state)
		nearest_scan_query(join);
	else
		join_from(side, 1);
	side_set_flags(side, 0, NO_MEMBER);
}

/*
 * Does one pass over the anchor cost less than a search for each pending query?  Placed by change,
 * the two ways share the work differently, and all evaluators must take the same.
 */
static bool
prefers_one_pass(MatchJoin *join)
{
	const JoinPlan *plan = join->plan;
	const Side *anchor = &join->sides[plan->anchor];
	int count = list_length(join->pending);
	ListCell *cell;

	if (count <= FEW_QUERIES || plan->anchor == QUERIES || !anchor->input->route ||
		plan->placement == PLACED_BY_CHANGE || anchor->child)
		return false;
	if (anchor->store)
		return count > rowset_count(store_rows(anchor->store));
	foreach(cell, anchor->table ? plan->inputs[QUERIES].route->steps : NIL)
		if (((Step *) lfirst(cell))->input == plan->anchor)
			return count * (SEARCH_COST + table_cost(anchor->table, lfirst(cell))) >
				   JOINING_FACTOR * table_cost(anchor->table, NULL);
	return true;
}

static void
answer_from_anchor(MatchJoin *join, int64 count, void *arg)
{
	join_from(&join->sides[join->plan->anchor], count);
}

void
queries_answer(MatchJoin *join)
{
	Side *side = &join->sides[QUERIES];
	bool is_done = join->pending && prefers_one_pass(join);
	MemoryContext caller;
	ListCell *cell;

	if (!join->pending)
		return;
	join->answers = true;
	if (is_done)
		join_rows(&join->sides[join->plan->anchor], NULL, NULL, answer_from_anchor, NULL);
	caller = MemoryContextSwitchTo(side->scratch);
	foreach(cell, join->pending)
	{
		Member *member = member_of(join, lfirst_int(cell));

		CHECK_FOR_INTERRUPTS();
		if (!member || !(member->flags & ROW_PENDING))
			continue;
		if (!is_done)
		{
			store_bind(side->store, lfirst_int(cell));
			join_from(side, 1);
			MemoryContextReset(side->scratch);
		}
		member->flags &= ~ROW_PENDING;
	}
	MemoryContextSwitchTo(caller);
	side_set_flags(side, 0, NO_MEMBER);
	list_free(join->pending);
	join->pending = NIL;
	join->answers = false;
	join->alterations++;
}
