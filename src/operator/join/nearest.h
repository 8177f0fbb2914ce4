/*
 * nearest.h
 *	  Keeps the k nearest rows of one input for each joined row of the others.
 */
#ifndef TORNADO_NEAREST_H
#define TORNADO_NEAREST_H

#include "operator/join/join.h"

/* Start anew, with no seekers. */
extern void nearest_reset(MatchJoin *join);

/* The bound rows of the other inputs, a "seeker", come or go. */
extern void nearest_seeker_changed(MatchJoin *join, int64 count);

/* The bound row of the searched input comes or goes. */
extern void nearest_candidate_changed(MatchJoin *join, int sign);

/* Forget the bound query's seekers, silently. */
extern void nearest_drop_query(MatchJoin *join);

/* Pass on again what has been passed on for the bound query, or for all. */
extern void nearest_scan_query(MatchJoin *join);
extern void nearest_scan_all(MatchJoin *join);

/* The partition map has changed. */
extern void nearest_regroup(MatchJoin *join);

/* The clock of its time bounds has moved forward; and when on that clock it next has work. */
extern void nearest_advance(MatchJoin *join);
extern TimestampTz nearest_due(const MatchJoin *join);

/* Send what those have done to the answers. */
extern void nearest_settle(MatchJoin *join);

#endif
