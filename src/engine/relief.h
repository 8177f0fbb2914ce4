/*
 * relief.h
 *	  Replaces an evaluator that is lost, while the other workers keep what they hold.
 */
#ifndef TORNADO_RELIEF_H
#define TORNADO_RELIEF_H

#include "engine/dispatch.h"

/* With the round's snapshot active, before anything is dispatched. */
extern void relief_begin_round(Dispatch *dispatch);

/* In place of pool_await(), for the only exchange of such a round. */
extern void relief_await(void);

/* Is a round needed, for an evaluator that has gone or one that has taken over? */
extern bool relief_is_due(void);

#endif
