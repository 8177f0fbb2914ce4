/*
 * fused.h
 *	  What is special about the changes of a fusion's copy.
 */
#ifndef TORNADO_FUSED_H
#define TORNADO_FUSED_H

#include "operator/join/join.h"

/* Does the change leave all that the side reads of its row as it was? */
extern bool fused_is_unchanged(Side *side, const Change *change);

/* For pipeline->restated: has the cluster matched the other bound rows before? */
extern bool fused_has_matched(MatchJoin *join);

/*
 * Where other nodes have a say: does an update give the cluster more results than it has ever had?
 */
extern bool fused_gives_more(Side *side, const Change *change);

#endif
