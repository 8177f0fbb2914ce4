/*
 * intake.h
 *	  The transactions that wait in the inbox, in the order in which they apply.
 */
#ifndef TORNADO_INTAKE_H
#define TORNADO_INTAKE_H

#include "engine/dispatch.h"

/* If cautious, rounds begin with a single batch, and grow from there. */
extern void intake_start(bool is_cautious);

/* Take in those that the active snapshot is the first to show. */
extern void intake_discover(void);

/* Whether that found many at once. */
extern bool intake_is_crowded(void);

/* NULL if none waits. */
extern const Pending *intake_first(void);

/* Dispatch as much as a round should have, and delete it. */
extern void intake_dispatch(Dispatch *dispatch);

/* Tell what the batches of that round have given, and to how many queries, which decides the size
 * of the next. */
extern void intake_note_results(int64 bytes, int64 queries);

#endif
