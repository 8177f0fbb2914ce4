/*
 * partials.h
 *	  Runs the hub's part of a split query over the partial rows of all nodes.
 */
#ifndef TORNADO_PARTIALS_H
#define TORNADO_PARTIALS_H

#include "cluster/runs.h"
#include "feed/merge.h"
#include "feed/outbox.h"

/* Gathers the changes of one round, in CurrentMemoryContext.  Runs must last as long. */
typedef struct Partials Partials;

extern Partials *partials_begin(void);

/* A node's add or remove. */
extern void partials_add(Partials *partials, const Run *run, int64 node, const NodeResult *result);

/* Take out the rows that a node has for a run, also those that have been added. */
extern void partials_withdraw(Partials *partials, const Run *run, int64 node);

/* Work the whole answer out again: the run has begun, or has other arguments. */
extern void partials_outdate(Partials *partials, const Run *run);

/* Store the changes, and give the merge what they do to the answers. */
extern void partials_end(Partials *partials, Merge *merge);

#endif
