/*
 * invertible.h
 *	  Runs an aggregate by the transition functions that it has for moving windows.
 */
#ifndef TORNADO_INVERTIBLE_H
#define TORNADO_INVERTIBLE_H

#include "access/htup.h"
#include "nodes/primnodes.h"

typedef struct Invertible Invertible;

/* A group's state is a pointer to one of these, and starts as NULL. */
typedef struct Transition Transition;

/* In CurrentMemoryContext; the states will be in the other. */
extern Invertible *invertible_create(const Aggref *call, MemoryContext context);

/* A value that is not NULL comes so many times, or goes. */
extern void invertible_add(Invertible *aggregate, Transition **state, Datum value, int64 count);
extern void invertible_free(Invertible *aggregate, Transition **state);

/* In CurrentMemoryContext.  There must be a value. */
extern NullableDatum invertible_value(Invertible *aggregate, const Transition *state);

/* The value of this type that a column of a row of pg_aggregate spells. */
extern NullableDatum aggregate_initial_state(HeapTuple tuple, AttrNumber column, Oid type);

#endif
