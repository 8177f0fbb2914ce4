/*
 * split.h
 *	  Splits a query into a part for the nodes, which gives partial rows, and the rest for the hub.
 */
#ifndef TORNADO_SPLIT_H
#define TORNADO_SPLIT_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

/*
 * In place of a shared shape's ties.  The hub splits the query anew for each round, and relies on
 * getting the columns that the nodes were told of.  So raise the number for any change of those.
 */
#define SPLIT_STAMP "split 1"

/* What a node sends. */
typedef enum SplitForm
{
	SPLIT_GROUPS, /* a row for each group, with partial aggregates */
	SPLIT_FIRST,  /* its own distinct rows, or its first */
	SPLIT_ROWS	  /* every row */
} SplitForm;

typedef struct SplitQuery
{
	const char *obstacle; /* a sentence; if there is one, the rest is not set */
	SplitForm form;
	Query *nodes;
	Query *hub;
	EphemeralNamedRelationMetadataData partial_rows; /* how the hub's query reads them */

	/* The split is right only if the nodes' answers to this query add up to the whole stream's. */
	Query *source;

	/*
	 * SortGroupClauses, which refer to columns of the partial rows by number.  Rows that differ in
	 * one of those never come together in a result.
	 */
	List *keys;
	bool always_has_row; /* each node has one, even without rows of the stream */

	/*
	 * For a LIMIT on groups.  The hub's query then gives the first of whichever groups it is run
	 * over, as the partial rows of this second split, whose own chooses the first of all.
	 */
	struct SplitQuery *ranking;
} SplitQuery;

/* NULL unless the sharded stream is in FROM beneath a group, a window, DISTINCT or LIMIT. */
extern SplitQuery *split_query(const Query *query);

/* The nodes' query.  Its one column is a partial row, as the text of a record. */
extern char *split_node_text(const SplitQuery *split);

#endif
