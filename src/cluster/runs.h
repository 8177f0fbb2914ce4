/*
 * runs.h
 *	  The hub's table of the sharded queries that its nodes are to run.
 */
#ifndef TORNADO_RUNS_H
#define TORNADO_RUNS_H

#include "feed/result.h"
#include "stream/record.h"

enum
{
	RUN_QUERY,
	RUN_ID,
	RUN_LAYOUT,
	RUN_SHAPE,
	RUN_KEEP,
	RUN_VERSION,
	RUN_CHANGES,
	RUN_NAME,
	RUN_CHANNEL,
	RUN_ARGUMENTS,
	RUN_TIES,
	RUN_COLUMNS
};

/* A stretch of a query's life in which the hub has taken every result that the nodes sent. */
typedef struct Run
{
	int64 id;
	bool is_over;
	QueryRef query;
	const char *ties; /* NULL unless the nodes' results are candidates for the nearest */
	bool is_split;	  /* they are partial rows */
	int64 shape;
	Datum arguments; /* if it is split */
} Run;

/*
 * Pass on a sharded query's row of the catalog; if it is known, only if that has not been done.
 * Has a new run begun, so that whatever the query has announced must be taken back?  If the query
 * is split, a pointer to the run's id is appended to the outdated.
 */
extern bool run_follow(const Row *query, bool is_known, List **outdated);

/* The query has ended, or is no longer sharded.  It may have no run. */
extern void run_end(int64 query);

/* In CurrentMemoryContext. */
extern Run run_load(int64 id);

#endif
