/*
 * clusters.h
 *	  Rows joining and leaving their clusters.
 */
#ifndef TORNADO_CLUSTERS_H
#define TORNADO_CLUSTERS_H

#include "utils/hsearch.h"

#include "fusion/candidates.h"

/* What a cluster showed before a change, and shows after it; NULL for nothing. */
typedef struct Showing
{
	HeapTuple before;
	HeapTuple after;
	List *earlier; /* the rows that it has shown before those, as tuples */
} Showing;

/*
 * A fusion's clusters, for one transaction.  Set the first three fields, and call clusters_begin().
 */
typedef struct Clusters
{
	Members *members;
	Candidates *candidates;
	int64 next_arrival;

	MemoryContext context; /* of those that have been read */
	HTAB *known;
	HTAB *taken;
} Clusters;

extern void clusters_begin(Clusters *clusters);

/* Write what has been put off, and forget what has been read. */
extern void clusters_flush(Clusters *clusters);

/* These allocate in CurrentMemoryContext, which may be reset afterwards. */
extern Showing clusters_add(Clusters *clusters, Member *row);
extern Showing clusters_remove(Clusters *clusters, Member *member);

/* A change of the stream, either row of which may be NULL.  It concerns up to two clusters. */
extern void clusters_change(Clusters *clusters, const Row *old_row, const Row *new_row,
							Showing showings[2]);

#endif
