/*
 * route.c
 *	  Follows a route: joins a row that comes or goes with the rows of the other inputs.
 *
 * A change of a table that a query reads twice is applied to one input after the other.  Each meets
 * the earlier ones as they are after the change and the later ones as before, so no pair is missed
 * and none is counted twice.
 */
#include "postgres.h"

#include "operator/join/child.h"
#include "operator/join/function.h"
#include "operator/join/fused.h"
#include "operator/join/meter.h"
#include "operator/join/nearest.h"
#include "operator/join/objects.h"
#include "operator/join/placement.h"
#include "operator/join/table.h"

typedef struct Search
{
	const Step *step;
	RowCallback callback;
	void *arg;
} Search;

/* The steps that are left, and how many times the rows at hand count. */
typedef struct Progress
{
	List *steps;
	int next;
	int64 count;
} Progress;

/* Check a row that has just been bound; its errors are its own, and end with it. */
static void
check_row(Side *side, List *conditions, List *proven, int64 count, RowCallback callback, void *arg)
{
	MatchJoin *join = side->join;
	const char *outer_error = join->error;

	if (side->number == QUERIES && ((side->flags & ROW_PENDING) != 0) != join->answers)
		return;
	guard_progress();
	join->work++;
	if (!frame_doomed(join, INPUT_BIT(side->number)) &&
		(!(side->flags & ROW_RAISES) || frame_check(join, side->input->filter, NIL)) &&
		frame_check(join, conditions, proven))
		callback(join, count, arg);
	join->error = outer_error;
}

static void
check_found(Side *side, int64 count, bool proved, void *arg)
{
	const Search *search = arg;
	const Step *step = search->step;

	side->join->pipeline->account.candidates +=
		side->number != QUERIES || (step && step->conditions);

	/* What is in memory is this evaluator's already. */
	if (side->store || side->number != side->join->plan->anchor || placement_has_row(side))
		check_row(side, step ? step->conditions : NIL, step && proved ? step->proven : NIL, count,
				  search->callback, search->arg);
}

/* Without a step, all of the side's rows. */
void
join_rows(Side *side, const Step *step, const ScanLimit *limit, RowCallback callback, void *arg)
{
	Search search = {step, callback, arg};

	if (side->objects)
		objects_begin_search(side->objects);
	if (side->store)
		store_search(side->store, step, check_found, &search);
	else if (side->table)
		table_search(side->table, step, limit, check_found, &search);
	else if (side->function)
		function_search(side->function, check_found, &search);
	else if (side->child)
		child_search(side->child, check_found, &search);
	else
		objects_each_move(side->objects, check_found, &search);

	/* The side is not bound any more, and must not keep other searches from using their keys. */
	side_set_flags(side, 0, NO_MEMBER);
}

void
join_spool_row(MatchJoin *join, int64 count, void *arg)
{
	const SideSpool *target = arg;

	for (int64 i = 0; i < count; i++)
		spool_copy(target->spool, side_pack(target->side));
}

static void
take_step(MatchJoin *join, int64 count, void *arg)
{
	const Progress *before = arg;
	Progress after = {before->steps, before->next + 1, before->count * count};

	if (before->next < list_length(before->steps))
	{
		const Step *step = list_nth(before->steps, before->next);

		join_rows(&join->sides[step->input], step, NULL, take_step, &after);
	}
	else if (join->restated && fused_has_matched(join))
		return;
	else if (join->plan->nearest)
		nearest_seeker_changed(join, after.count);
	else if (placement_has_result(join))
		join_finish(join, after.count);
}

void
join_from(Side *side, int64 count)
{
	const Route *route = side->input->route;
	Progress start = {route->steps, 0, 1};
	int64 before = side->join->work;

	if (!placement_has_change(side))
		return;
	check_row(side, route->conditions, NIL, count, take_step, &start);
	meter_row(side, side->join->work - before + WORK_OF_JOINING);
}
