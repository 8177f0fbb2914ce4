/*
 * held.h
 *	  The changes that parked shapes miss: keeps them, and has them evaluated in the end.
 */
#ifndef TORNADO_HELD_H
#define TORNADO_HELD_H

#include "engine/dispatch.h"
#include "engine/tracker.h"

/* While shapes are parked, for each record of a round.  True if it concerns nothing but those. */
extern bool held_take(Dispatch *dispatch, const Record *record);

/* A clock has been set otherwise than by a record that is held. */
extern void held_add_clock(Dispatch *dispatch, const Tracked *tracked);

/* At the end of the round. */
extern void held_flush(Dispatch *dispatch);

/* As the only round of evaluators that know no query yet. */
extern void held_replay(Dispatch *dispatch);

#endif
