/*
 * execution.h
 *	  Has the executor run the bound query, with other rows standing in for its masters.
 */
#ifndef TORNADO_EXECUTION_H
#define TORNADO_EXECUTION_H

#include "operator/join/join.h"

/* For one place where a master is read: some images, some changes, or with neither its table. */
typedef struct StandIn
{
	Side *side;
	Spool *images;
	List *changes;
	int first;
	int count;
	bool old_rows; /* of those changes, and not their new ones */
} StandIn;

/* Starts with no plans.  Plans are kept in the context. */
typedef struct Execution
{
	MatchJoin *join;
	MemoryContext context;
	StandIn *stand_ins; /* in the order of masters_replace() */
	int nstand_ins;
	int sign;	 /* whether its rows are sent as adds or as removes */
	uint32 rank; /* of the next, or 0 if the order does not matter */
	List *plans;
	uint64 epoch; /* of those */
} Execution;

/* For guard_run(). */
extern void execution_run(void *arg);

#endif
