/*
 * pipeline.h
 *	  A shape's plan at work in one evaluator: changes in, results out.
 */
#ifndef TORNADO_PIPELINE_H
#define TORNADO_PIPELINE_H

#include "base/guard.h"
#include "base/watchdog.h"
#include "operator/round.h"
#include "query/plan.h"

typedef struct OpNode OpNode;
typedef struct MatchJoin MatchJoin;
typedef struct Watch Watch;
typedef struct Filing Filing;

/* Since a pipeline was made. */
typedef struct Account
{
	int64 rows;
	int64 candidates; /* rows that a search has found, and that are then checked */
	int64 results;
	int64 usecs;
} Account;

/* Only the operators look inside, and they for little else than where in a round it is. */
typedef struct Pipeline
{
	int64 id;
	MemoryContext context;
	MemoryContext scratch; /* for one change */
	const Shape *shape;
	Identity identity;
	char *failure; /* why there is no plan, unless that is of no interest to anyone */
	Watch *watch;
	Yield
		yield; /* unless YIELD_NONE, it is of no use any more, nor are its results of this round */
	bool is_evicted;
	bool reads_models; /* it has consulted one, so what it holds may depend on that */

	Account account;

	/* see sieve.c */
	Filing *filing;
	bool is_filed;		   /* that is up to date, or there is nothing to file */
	bool is_sieved;		   /* it passes over rows just now */
	Position undone_until; /* the last change that it has undone in reading a table */

	/* the tree */
	MemoryContext tree_context;
	const ShapePlan *plan; /* NULL if there is none */
	OpNode *root;
	MatchJoin *queries; /* the join that holds the registered queries */
	List *nodes;		/* all, parents first */
	List *readers;		/* those that take changes of tables */
	bool is_loaded;		/* the tables have been read */
	bool was_muted;		/* another evaluator has given the results that it remembers */
	bool is_unsettled;	/* a node has put something off */

	/* by attribute: the values of a binding that is being looked up or opened */
	Datum *arguments;
	bool *argument_nulls;

	/* for each of the plan's clocks: what its stream has seen, and what it shows */
	TimestampTz *seen;
	TimestampTz *now;

	/* where it is */
	const Round *round;
	const Change *change;
	TimestampTz wall;
	uint32 number;		/* under which results go out */
	TimestampTz moment; /* likewise; see QueryResult */
	uint64 mark;		/* where those begin that are not complete yet */
	bool announces;		/* what happens just now is news, under 'matches' too */
	bool mutes_errors;	/* they have been reported when their rows came */
} Pipeline;

/* Has no queries yet.  If the shape cannot be planned, each one that it is given fails. */
extern Pipeline *pipeline_create(int64 shape);
extern void pipeline_destroy(Pipeline *pipeline);

/* In a transaction, with the round's snapshot active.  Does the round change its queries? */
extern void pipeline_run(Pipeline *pipeline, const Round *round, bool has_queries);

/*
 * The bytes that it holds.  To get them back, have it evicted in the next round: it then falls back
 * to the strategy general if that holds less, and else its queries fail.
 */
extern int64 pipeline_memory(const Pipeline *pipeline);
extern void pipeline_evict(Pipeline *pipeline);

extern bool pipeline_is_empty(const Pipeline *pipeline);

/* When it has something to do without any change. */
extern TimestampTz pipeline_due(const Pipeline *pipeline);

/* Does its answer depend on the wall clock? */
extern bool pipeline_is_timed(const Pipeline *pipeline);

/* Append its Interests, and its last survey. */
extern void pipeline_add_interests(const Pipeline *pipeline, StringInfo interests);
extern void pipeline_add_entries(const Pipeline *pipeline, SampleSet *entries);

/* From invalidation callbacks: 0 stands for every relation, and for every hash value of PROCOID. */
extern void pipeline_relation_changed(Pipeline *pipeline, Oid relation);
extern void pipeline_function_changed(Pipeline *pipeline, uint32 hash);

/* A muted pipeline joins nothing, unless it has to know the results for later. */
static inline bool
pipeline_is_dormant(const Pipeline *pipeline)
{
	return pipeline->round->muted && !pipeline->plan->holds_results;
}

#endif
