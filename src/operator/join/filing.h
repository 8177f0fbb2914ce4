/*
 * filing.h
 *	  Tells the sieve which rows of its streams can have any effect on a pipeline.
 */
#ifndef TORNADO_FILING_H
#define TORNADO_FILING_H

#include "operator/join/join.h"

/* In the pipeline's guard, between changes. */
extern void filing_renew(Pipeline *pipeline);

/* The side's store has gained a row, or its rows may ask for other terms than before. */
extern void filing_note_change(Side *side);

#endif
