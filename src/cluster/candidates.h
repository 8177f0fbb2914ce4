/*
 * candidates.h
 *	  Chooses the k nearest rows of all from each node's k nearest.
 */
#ifndef TORNADO_CANDIDATES_H
#define TORNADO_CANDIDATES_H

#include "base/catalog.h"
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

/* The table of candidates, in which partials.c keeps its rows too. */
enum
{
	CANDIDATE_RUN,
	CANDIDATE_SEEKER,
	CANDIDATE_NODE,
	CANDIDATE_DATA,
	CANDIDATE_COLUMNS
};

/* Start a scan of one seeker's rows, or with NULL of all that the run has. */
extern void candidates_scan(CatalogScan *scan, int64 run, const int64 *seeker);
extern void candidates_insert(int64 run, int64 seeker, int64 node, const char *data);
extern void candidates_forget(int64 run);

#endif
