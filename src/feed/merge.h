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

typedef struct MergeOutcome
{
	bool wrote;				  /* anything that a client may come to rely on */
	TimestampTz first_expiry; /* of the results delivered */
	List *failed;			  /* QueryRefs, of which only the id and the version are good */
} MergeOutcome;

/* The query whose results merge_end() is delivering, for whoever catches an error; else 0. */
extern int64 merge_query_at_hand;

/* For one round, in CurrentMemoryContext.  Items are those of result_write(), in any order. */
extern Merge *merge_begin(void);
extern void merge_add(Merge *merge, const void *item);
extern MergeOutcome merge_end(Merge *merge);

#define EVERY_NODE 0

/* For a hub, ahead of what is added: deliver a node's result as it is, or take its rows back. */
extern void merge_deliver(Merge *merge, int32 node, const QueryResult *result);
extern void merge_withdraw(Merge *merge, int32 node, const QueryRef *query);

#endif
