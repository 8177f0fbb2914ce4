/*
 * turn.h
 *	  Finds when a time bound turns, for the bound rows.
 */
#ifndef TORNADO_TURN_H
#define TORNADO_TURN_H

#include "operator/operator.h"

/* What the clock of the plan's bounds shows. */
static inline TimestampTz
turn_clock(const Pipeline *pipeline)
{
	return DatumGetTimestampTz(pipeline->values[pipeline->plan->clock]);
}

/* When all of these TimeBounds will be true, -infinity if they are; and when one will be over. */
extern void turn_times(Pipeline *pipeline, List *bounds, TimestampTz *from, TimestampTz *until);

#endif
