/*
 * objects.h
 *	  Turns the changes of a stream into those of its _latest or _moves view.
 */
#ifndef TORNADO_OBJECTS_H
#define TORNADO_OBJECTS_H

#include "operator/join/store.h"

/* Find the objects anew, and put the latest rows in the side's store.  Its history is loaded. */
extern void objects_load(Side *side);

extern void objects_apply(Objects *objects, const Change *change, bool joins);

/* The side's store is about to be searched, if the plan gives it one. */
extern void objects_begin_search(Objects *objects);

/* Bind and admit every move that there is now. */
extern void objects_each_move(Objects *objects, StoreVisitor visitor, void *arg);

#endif
