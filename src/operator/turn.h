/*
 * turn.h
 *	  Finds when the passing of time next changes something about a row.
 */
#ifndef TORNADO_TURN_H
#define TORNADO_TURN_H

#include "datatype/timestamp.h"
#include "nodes/execnodes.h"

typedef struct Turns Turns;

/* For TimeAtoms over the context's row, which has their clock at this place. */
extern Turns *turns_create(List *atoms, ExprContext *context, int clock);

/* When an atom next has another value for that row; infinity for never. */
extern TimestampTz turns_next(Turns *turns);

#endif
