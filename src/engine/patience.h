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

extern void patience_note_yield(Yield reason);

#endif
