/*
 * candidates.h
 *	  Chooses the k nearest rows of all from each node's k nearest.
 */
#ifndef TORNADO_CANDIDATES_H
#define TORNADO_CANDIDATES_H

#include "cluster/runs.h"
#include "feed/merge.h"

/* Gathers the changes of one round, in CurrentMemoryContext.  Runs and data must last as long. */
typedef struct Ballot Ballot;

extern Ballot *ballot_begin(void);
extern void ballot_add(Ballot *ballot, const Run *run, int64 node, const char *data, int length,
					   bool adds);

/* Take out the stored candidates that a node has for a run, and those that have been added. */
extern void ballot_withdraw(Ballot *ballot, const Run *run, int64 node);

/* Store the changes, and give the merge what they do to the answers. */
extern void ballot_end(Ballot *ballot, Merge *merge);

extern void candidates_forget(int64 run);

#endif
