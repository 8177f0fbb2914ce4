/*
 * fused.c
 *	  What is special about the changes of a fusion's copy.
 *
 * Under 'matches' a cluster is announced once.  Nothing is stored for that: an update brings the
 * rows that have stood for the cluster before, and a result is dropped if one of them gives it too,
 * with whatever output.
 */
#include "postgres.h"

#include "operator/fused.h"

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
	Pipeline *pipeline = side->pipeline;
	ListCell *cell;

	pipeline->error = NULL;
	side_bind_row(side, row);
	if (!side_admit(side) || (side->flags & ROW_RAISES))
		return false;
	foreach(cell, pipeline->plan->joins)
		if ((((Condition *) lfirst(cell))->inputs & INPUT_BIT(side->number)) &&
			!frame_check_one(pipeline, lfirst(cell)))
			return false;
	return !pipeline->error;
}

bool
fused_has_matched(Pipeline *pipeline)
{
	Side *side = pipeline->restated;
	int width = list_length(pipeline->plan->columns);
	Datum *values = memcpy(palloc(sizeof(Datum) * width), pipeline->values, sizeof(Datum) * width);
	bool *nulls = memcpy(palloc(sizeof(bool) * width), pipeline->nulls, sizeof(bool) * width);
	const char *error = pipeline->error;
	int flags = side->flags;
	int32 stored = side->stored;
	bool has_matched = row_matches(side, pipeline->change->old_row);
	ListCell *cell;

	foreach(cell, pipeline->change->earlier_rows)
		has_matched = has_matched || row_matches(side, lfirst(cell));

	memcpy(pipeline->values, values, sizeof(Datum) * width);
	memcpy(pipeline->nulls, nulls, sizeof(bool) * width);
	side_set_flags(side, flags, stored);
	pipeline->error = error;
	return has_matched;
}
