/*
 * placement.h
 *	  Which rows, results and seekers are this evaluator's.
 */
#ifndef TORNADO_PLACEMENT_H
#define TORNADO_PLACEMENT_H

#include "operator/join/join.h"

/* Does this evaluator take any part in the join's work? */
extern bool placement_has_share(const MatchJoin *join);

/* Does it deal with the bound row?  Of any side but the anchor, that must have been admitted. */
extern bool placement_has_row(Side *side);

/* As far as that can be told at once, before the row is admitted and without running anything. */
extern bool placement_may_have_row(const Side *side);

/* Does it join the bound row, which has changed? */
extern bool placement_has_change(const Side *side);

/* Does it have the result of the bound rows?  For a window, this sets pipeline->home. */
extern bool placement_has_result(MatchJoin *join);

extern bool placement_has_spot(const MatchJoin *join, Spot spot);

/* One spot of the bound row's location, or of any geometry. */
extern Spot placement_spot_of_row(const Side *side);
extern Spot placement_spot_of(NullableDatum value, GeoFrame frame);

/* Which rows of the relation it needs. */
extern Interest placement_interest(const MatchJoin *join, Oid relation);

#endif
