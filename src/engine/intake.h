/*
 * intake.h
 *	  The transactions that wait in the inbox, in the order in which they apply.
 */
#ifndef TORNADO_INTAKE_H
#define TORNADO_INTAKE_H

#include "engine/dispatch.h"

extern void intake_start(void);

/* Take in those that the active snapshot is the first to show. */
extern void intake_discover(void);

/* Whether that found many at once. */
extern bool intake_is_crowded(void);

/* NULL if none waits. */
extern const Pending *intake_first(void);

/* Dispatch as much as a round should have, and delete it. */
extern void intake_dispatch(Dispatch *dispatch);

#endif
