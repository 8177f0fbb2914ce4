/*
 * rank.h
 *	  Rewrites a search for the nearest so that a hub can merge what its nodes find.
 */
#ifndef TORNADO_RANK_H
#define TORNADO_RANK_H

#include "query/plan.h"

/* The values that a node's result has ahead of the query's own columns. */
enum
{
	RANK_SEEKER, /* equal for the rows that compete with each other */
	RANK_LIMIT,
	RANK_DISTANCE,
	RANK_TIES /* the further sort keys */
};

#define MAX_TIES 15

/* A "ties" string has a digit for each of those keys: the sum of these. */
#define TIE_DESCENDING 1
#define TIE_NULLS_FIRST 2
#define TIE_COLLATED 4 /* by the database's collation, and not by bytes */

/* Why that cannot be done, as a sentence; NULL if it can. */
extern const char *rank_obstacle(const ShapePlan *plan);

extern char *rank_query(const ShapePlan *plan);
extern char *rank_ties(const ShapePlan *plan);

#endif
