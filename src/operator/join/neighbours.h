/*
 * neighbours.h
 *	  Finds the nearest rows of one input for the bound rows of the others.
 */
#ifndef TORNADO_NEIGHBOURS_H
#define TORNADO_NEIGHBOURS_H

#include "operator/join/join.h"

/* A row of the searched input, with its place in the order. */
typedef struct Neighbour
{
	double distance; /* infinite for NULL and NaN, which sort last */
	Image *keys;	 /* the sort keys after the distance; NULL if there are none */
	Image *row;
	int64 count; /* of equal rows */
} Neighbour;

typedef struct Finder Finder;

/* What the bound rows ask for. */
typedef struct Wish
{
	int64 limit;
	NullableDatum focus;
} Wish;

/* In CurrentMemoryContext. */
extern Finder *finder_create(MatchJoin *join);

/* The inputs other than the searched one. */
extern InputSet finder_inputs(const Finder *finder);

/* These return false after an error, which they report if asked to. */
extern bool finder_wish(Finder *finder, bool reports, Wish *wish);
extern bool finder_measure(Finder *finder, bool reports, Neighbour *bound_row);

/* A total order: rows that the sort keys leave tied go by their bytes. */
extern int finder_compare(Finder *finder, const Neighbour *a, const Neighbour *b);

/*
 * The first so many rows as Neighbours, in order and in CurrentMemoryContext.  If there are fewer,
 * those are all.  The radius is a guess at how far they reach, or 0.
 */
extern List *finder_search(Finder *finder, const Wish *wish, int64 count, double radius,
						   bool reports);

/* Bind a neighbour; does it pass the conditions that come after the choice? */
extern bool finder_bind(Finder *finder, const Neighbour *neighbour);

#endif
