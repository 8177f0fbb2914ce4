/*
 * meter.h
 *	  Tells the balancer where a join works, and where its entries lie.
 */
#ifndef TORNADO_METER_H
#define TORNADO_METER_H

#include "operator/join/join.h"

/* What these add to pipeline->work, where a candidate adds 1. */
#define WORK_OF_JOINING 3
#define WORK_OF_READING 20

/* Work that goes with the bound row's location, or with a spot. */
extern void meter_row(const Side *side, int64 work);
extern void meter_spot(const MatchJoin *join, Spot spot, int64 work);

/* A side has gained or lost a row in memory. */
extern void meter_note_change(const Side *side);

/* When the entries are to be surveyed anew; and do so if that has come, or someone waits. */
extern TimestampTz meter_survey_due(const MatchJoin *join);
extern void meter_survey(MatchJoin *join);

#endif
