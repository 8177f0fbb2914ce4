/*
 * placement.h
 *	  Which rows, results and seekers are this evaluator's.
 */
#ifndef TORNADO_PLACEMENT_H
#define TORNADO_PLACEMENT_H

#include "operator/operator.h"

/* Does this evaluator take any part in the pipeline's work? */
extern bool placement_has_share(const Pipeline *pipeline);

/* Does it deal with the bound row?  Of any side but the anchor, that must have been admitted. */
extern bool placement_has_row(Side *side);

/* Does it join the bound row, which has changed? */
extern bool placement_has_change(const Side *side);

/* Does it have the result of the bound rows?  For a window, this sets pipeline->home. */
extern bool placement_has_result(Pipeline *pipeline);

extern bool placement_has_spot(const Pipeline *pipeline, Spot spot);

/* One spot of the bound row's location, or of any geometry. */
extern Spot placement_spot_of_row(const Side *side);
extern Spot placement_spot_of(NullableDatum value, GeoFrame frame);

/* Which rows of the relation it needs. */
extern Interest placement_interest(const Pipeline *pipeline, Oid relation);

#endif
