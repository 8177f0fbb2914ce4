/*
 * merge.h
 *	  Where the evaluators' results meet: orders them, nets them, and delivers what is left.
 */
#ifndef TORNADO_MERGE_H
#define TORNADO_MERGE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "feed/result.h"

typedef struct Merge Merge;
typedef struct Publisher Publisher;

typedef struct MergeOutcome
{
	bool wrote;				  /* anything that a client may come to rely on */
	TimestampTz first_expiry; /* of the results delivered */
	int64 queries;			  /* that those are of */
	List *failed;			  /* QueryRefs, of which only the id and the version are good */
} MergeOutcome;

/* The query whose results merge_end() is delivering, for whoever catches an error; else 0. */
extern int64 merge_query_at_hand;

extern void merge_outcome_add(MergeOutcome *sum, const MergeOutcome *more);

/* The change of the results that a hub has from its nodes. */
#define RELAYED_CHANGE 0

/* What stands between netting and publishing for some queries.  It is given them group by group. */
typedef struct MergeStage
{
	/* Called for every group, with its first result.  Does the stage take this query's rows? */
	bool (*begin_group)(Publisher *publisher, const QueryResult *first);

	/* The count is negative for removes.  Under 'matches' the rows are not netted. */
	void (*take)(int32 node, const QueryResult *row, int64 count);

	/* Count the holds of an action anew.  False to have those of the announced rows added. */
	bool (*hold_sources)(void);
	void (*end_group)(void);

	/* Called for every query that fails or expires. */
	void (*end_query)(const QueryRef *query);
} MergeStage;

/* For one round, in CurrentMemoryContext.  Items are those of result_write(), in any order. */
extern Merge *merge_begin(const MergeStage *stage);
extern void merge_add(Merge *merge, const void *item);
extern MergeOutcome merge_end(Merge *merge);

#define EVERY_NODE 0

/* For a hub, ahead of what is added: deliver a node's result as it is, or take its rows back. */
extern void merge_deliver(Merge *merge, int32 node, const QueryResult *result);
extern void merge_withdraw(Merge *merge, int32 node, const QueryRef *query);

/* The rows that are delivered from now on are of another change than those before. */
extern void merge_end_change(Merge *merge);

#endif
