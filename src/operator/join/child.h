/*
 * child.h
 *	  An input of a join whose rows come from another node.
 */
#ifndef TORNADO_CHILD_H
#define TORNADO_CHILD_H

#include "operator/join/store.h"

extern Child *child_create(Side *side, OpNode *node);

/* The node has forgotten its bindings, and the side its rows. */
extern void child_reset(Child *child);

/* For the bound query, whose arguments are in the pipeline's: set its binding in the child. */
extern void child_acquire(Child *child);
extern void child_release(Child *child);
extern void child_sweep(Child *child);

/*
 * Have the node follow the bound query's binding.  True if all its rows are yet to come by
 * themselves.
 */
extern bool child_open(Child *child);

extern void child_push(Child *child, const Delta *row);
extern void child_fault(Child *child, const Fault *fault);

/* If the rows are not held: bind and admit each that the node has for the bound query. */
extern void child_search(Child *child, StoreVisitor visitor, void *arg);

#endif
