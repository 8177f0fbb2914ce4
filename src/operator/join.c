/*
 * join.c
 *	  Follows a route: joins a row that comes or goes with the rows of the other inputs.
 *
 * A change of a table that a query reads twice is applied to one input after the other.  Each meets
 * the earlier ones as they are after the change and the later ones as before, so no pair is missed
 * and none is counted twice.
 */
#include "postgres.h"

#include "operator/meter.h"
#include "operator/fused.h"
#include "operator/nearest.h"
#include "operator/objects.h"
#include "operator/placement.h"
#include "operator/table.h"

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
	Pipeline *pipeline = side->pipeline;
	const char *outer_error = pipeline->error;

	guard_progress();
	pipeline->work++;
	if (!frame_doomed(pipeline, INPUT_BIT(side->number)) &&
		(!(side->flags & ROW_RAISES) || frame_check(pipeline, side->input->filter, NIL)) &&
		frame_check(pipeline, conditions, proven))
		callback(pipeline, count, arg);
	pipeline->error = outer_error;
}

static void
check_found(Side *side, int64 count, bool proved, void *arg)
{
	const Search *search = arg;
	const Step *step = search->step;

	/* What is in memory is this evaluator's already. */
	if (side->store || side->number != side->pipeline->plan->anchor || placement_has_row(side))
		check_row(side, step ? step->conditions : NIL, step && proved ? step->proven : NIL, count,
				  search->callback, search->arg);
}

/* Without a step, all of the side's rows. */
void
join_rows(Side *side, const Step *step, const ScanLimit *limit, RowCallback callback, void *arg)
{
	Search search = {step, callback, arg};

	if (side->store)
		store_search(side->store, step, check_found, &search);
	else if (side->table)
		table_search(side->table, step, limit, check_found, &search);
	else
		objects_each_move(side->objects, check_found, &search);

	/* The side is not bound any more, and must not keep other searches from using their keys. */
	side_set_flags(side, 0, NO_MEMBER);
}

void
join_spool_row(Pipeline *pipeline, int64 count, void *arg)
{
	const SideSpool *target = arg;

	for (int64 i = 0; i < count; i++)
		spool_copy(target->spool, side_pack(target->side));
}

static void
take_step(Pipeline *pipeline, int64 count, void *arg)
{
	const Progress *before = arg;
	Progress after = {before->steps, before->next + 1, before->count * count};

	if (before->next < list_length(before->steps))
	{
		const Step *step = list_nth(before->steps, before->next);

		join_rows(&pipeline->sides[step->input], step, NULL, take_step, &after);
	}
	else if (pipeline->restated && fused_has_matched(pipeline))
		return;
	else if (pipeline->plan->nearest)
		nearest_seeker_changed(pipeline, after.count);
	else if (placement_has_result(pipeline))
		output_finish(pipeline, after.count);
}

void
join_from(Side *side, int64 count)
{
	const Route *route = side->input->route;
	Progress start = {route->steps, 0, 1};
	int64 before = side->pipeline->work;

	if (!placement_has_change(side))
		return;
	check_row(side, route->conditions, NIL, count, take_step, &start);
	meter_row(side, side->pipeline->work - before + WORK_OF_JOINING);
}
