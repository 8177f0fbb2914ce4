/*
 * nearest.h
 *	  Keeps the k nearest rows of one input for each joined row of the others.
 */
#ifndef TORNADO_NEAREST_H
#define TORNADO_NEAREST_H

#include "operator/operator.h"

/* Start anew, with no seekers. */
extern void nearest_reset(Pipeline *pipeline);

/* The bound rows of the other inputs, a "seeker", come or go. */
extern void nearest_seeker_changed(Pipeline *pipeline, int64 count);

/* The bound row of the searched input comes or goes. */
extern void nearest_candidate_changed(Pipeline *pipeline, int sign);

/* Forget the bound query's seekers, silently. */
extern void nearest_drop_query(Pipeline *pipeline, int64 query);

/* The partition map has changed. */
extern void nearest_regroup(Pipeline *pipeline);

/* The clock of its time bounds has moved forward; and when on that clock it next has work. */
extern void nearest_advance(Pipeline *pipeline);
extern TimestampTz nearest_due(const Pipeline *pipeline);

/* Send what those have done to the answers. */
extern void nearest_settle(Pipeline *pipeline);

#endif
