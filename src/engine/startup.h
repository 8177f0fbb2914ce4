/*
 * startup.h
 *	  Brings new evaluators to where the last committed round left off.
 */
#ifndef TORNADO_STARTUP_H
#define TORNADO_STARTUP_H

#include "engine/dispatch.h"

/*
 * As a round of its own, which consumes nothing.  The time is that of the first change that waits.
 */
extern void startup_brief(Dispatch *dispatch, TimestampTz first);

/* Tell the evaluators of some queries, as known_queries() chooses them.  A reload must follow. */
extern void startup_introduce(Dispatch *dispatch, const Pending *part, int32 first_missed);

#endif
