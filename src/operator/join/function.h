/*
 * function.h
 *	  An input of a join whose rows are computed from those at hand: functions in FROM, or VALUES.
 */
#ifndef TORNADO_FUNCTION_H
#define TORNADO_FUNCTION_H

#include "operator/join/store.h"

extern Function *function_create(Side *side);

/* Bind and admit each of its rows. */
extern void function_search(Function *function, StoreVisitor visitor, void *arg);

#endif
