/*
 * patience.h
 *	  Tells when the pipeline at hand has held up the others for long enough.
 */
#ifndef TORNADO_PATIENCE_H
#define TORNADO_PATIENCE_H

#include "base/watchdog.h"
#include "engine/message.h"

/* Around the pipelines of a briefing.  Are there several, and has it rows for them? */
extern void patience_begin(const Briefing *briefing, bool is_shared, bool has_rows);
extern void patience_end(void);

/* How long a shape has lately held up the others, beyond what is usual.  Start with zeroes. */
typedef struct Debt
{
	double ms;
	TimestampTz as_of;
} Debt;

/* Around a pipeline's run. */
extern void patience_begin_run(Debt *debt);
extern void patience_end_run(Debt *debt, int64 usecs);

extern void patience_note_yield(Yield reason);

#endif
