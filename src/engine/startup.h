/*
 * startup.h
 *	  Brings new evaluators to where the last committed round left off.
 */
#ifndef TORNADO_STARTUP_H
#define TORNADO_STARTUP_H

#include "engine/dispatch.h"

/* As a round of its own, which consumes nothing, with the wall clock at this time. */
extern void startup_brief(Dispatch *dispatch, TimestampTz wall);

/* Have the evaluators load some queries, as known_queries() chooses them. */
extern void startup_introduce(Dispatch *dispatch, List *members);

#endif
