/*
 * fused.c
 *	  What is special about the changes of a fusion's copy.
 *
 * Under 'matches' a cluster is announced once.  Nothing is stored for that: an update brings the
 * rows that have stood for the cluster before, and a result is dropped if one of them gives it too,
 * with whatever output.
 */
#include "postgres.h"

#include "operator/join/fused.h"
#include "operator/output.h"

bool
fused_is_unchanged(Side *side, const Change *change)
{
	const Image *old;

	if (!change->old_row || !change->new_row)
		return false;
	side_bind_row(side, change->old_row);
	old = side_pack(side);
	side_bind_row(side, change->new_row);
	return image_equal(old, side_pack(side));
}

/* Conditions on the time are left out, since the row may have met them when it came. */
static bool
row_matches(Side *side, const Row *row)
{
	MatchJoin *join = side->join;
	ListCell *cell;

	join->error = NULL;
	side_bind_row(side, row);
	if (!side_admit(side) || (side->flags & ROW_RAISES))
		return false;
	foreach(cell, join->plan->joins)
		if ((((Condition *) lfirst(cell))->inputs & INPUT_BIT(side->number)) &&
			!frame_check_one(join, lfirst(cell)))
			return false;
	return !join->error;
}

bool
fused_has_matched(MatchJoin *join)
{
	Side *side = join->restated;
	int width = list_length(join->plan->columns);
	Datum *values = memcpy(palloc(sizeof(Datum) * width), join->values, sizeof(Datum) * width);
	bool *nulls = memcpy(palloc(sizeof(bool) * width), join->nulls, sizeof(bool) * width);
	const char *error = join->error;
	int flags = side->flags;
	int32 stored = side->stored;
	bool has_matched = row_matches(side, join->pipeline->change->old_row);
	ListCell *cell;

	foreach(cell, join->pipeline->change->earlier_rows)
		has_matched = has_matched || row_matches(side, lfirst(cell));

	memcpy(join->values, values, sizeof(Datum) * width);
	memcpy(join->nulls, nulls, sizeof(bool) * width);
	side_set_flags(side, flags, stored);
	join->error = error;
	return has_matched;
}

/* All nodes above a join that follows only its masters keep nothing of its rows. */
static int64
count_results(Side *side, const Row *row)
{
	Pipeline *pipeline = side->join->pipeline;

	output_begin_count(pipeline);
	side_bind_row(side, row);
	(void) side_change(side, 1, true);
	return output_end_count(pipeline);
}

bool
fused_gives_more(Side *side, const Change *change)
{
	int64 count = count_results(side, change->new_row);
	ListCell *cell;

	if (count <= count_results(side, change->old_row))
		return false;
	foreach(cell, change->earlier_rows)
		if (count <= count_results(side, lfirst(cell)))
			return false;
	return true;
}
