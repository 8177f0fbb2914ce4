/*
 * bindings.h
 *	  The bindings of a child that has its own: one for each set of values of its arguments.
 *
 * So queries, or outer rows, that agree in those values share the child's work and its memory.
 */
#ifndef TORNADO_BINDINGS_H
#define TORNADO_BINDINGS_H

#include "operator/node.h"

typedef struct Bindings Bindings;

/* Is told of a binding just before it is closed. */
typedef void (*ClosingCallback)(void *arg, int32 binding);

/* In CurrentMemoryContext. */
extern Bindings *bindings_create(OpNode *child, bool keeps_idle, ClosingCallback closing,
								 void *arg);

/* The binding for the values that the pipeline's arguments have. */
extern int32 bindings_acquire(Bindings *bindings);
extern void bindings_release(Bindings *bindings, int32 binding);

/* Have the child follow it.  False if it does so already. */
extern bool bindings_open(Bindings *bindings, int32 binding);

/* The child has forgotten all of them. */
extern void bindings_note_closed(Bindings *bindings);

/* It has failed, and is not to be kept once it is idle. */
extern void bindings_note_failed(Bindings *bindings, int32 binding);

/* Close the idle ones.  Until then a row that is updated finds its binding still there. */
extern void bindings_sweep(Bindings *bindings);

#endif
