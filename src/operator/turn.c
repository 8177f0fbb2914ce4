/*
 * turn.c
 *	  Finds when a time bound turns, for the bound rows.
 *
 * The condition itself is evaluated at trial times, which is exact whatever its form.  That takes a
 * binary search once; after that the turn is mostly as far from the row's own time as the last was.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "operator/turn.h"

/* Trial times stay far enough from the ends of the calendar for any sensible interval. */
#define EARLIEST ((TimestampTz) -3000 * 365 * USECS_PER_DAY)
#define LATEST ((TimestampTz) 100000 * 365 * USECS_PER_DAY)

/* Would the bound have turned by then?  An error there, such as an overflow, is no turn. */
static bool
has_turned(Pipeline *pipeline, const TimeBound *bound, TimestampTz time)
{
	Datum *clock = &pipeline->values[pipeline->plan->clock];
	Datum now = *clock;
	bool turned;

	*clock = TimestampTzGetDatum(time);
	turned = frame_check_one(pipeline, bound->condition) != bound->expiring && !pipeline->error;
	pipeline->error = NULL;
	*clock = now;
	return turned;
}

/* The first time at which a bound that has not turned yet will have; infinity for never. */
static TimestampTz
find_turn(Pipeline *pipeline, const TimeBound *bound)
{
	int64 *offset = &pipeline->turn_offsets[bound->condition->number];
	TimestampTz before = Max(turn_clock(pipeline), EARLIEST);
	TimestampTz after = LATEST;
	TimestampTz hint = bound->hint >= 0 && !pipeline->nulls[bound->hint]
						   ? DatumGetTimestampTz(pipeline->values[bound->hint])
						   : DT_NOEND;
	bool has_hint = hint > EARLIEST && hint < LATEST;

	if (has_hint && hint + *offset > before && hint + *offset <= after &&
		has_turned(pipeline, bound, hint + *offset) &&
		!has_turned(pipeline, bound, hint + *offset - 1))
		return hint + *offset;
	if (!has_turned(pipeline, bound, after))
		return DT_NOEND;
	while (after - before > 1)
	{
		TimestampTz middle = before + (after - before) / 2;

		*(has_turned(pipeline, bound, middle) ? &after : &before) = middle;
	}
	if (has_hint)
		*offset = after - hint;
	return after;
}

void
turn_times(Pipeline *pipeline, List *bounds, TimestampTz *from, TimestampTz *until)
{
	ListCell *cell;

	*from = DT_NOBEGIN;
	*until = DT_NOEND;
	foreach(cell, bounds)
	{
		const TimeBound *bound = lfirst(cell);
		TimestampTz turn;

		if (!bound->expiring && has_turned(pipeline, bound, turn_clock(pipeline)))
			continue;
		turn = find_turn(pipeline, bound);
		if (bound->expiring)
			*until = Min(*until, turn);
		else
			*from = Max(*from, turn);
	}
}
