/*
 * clauses.h
 *	  A step's key, worked out for the bound rows, in the matcher's terms.
 */
#ifndef TORNADO_CLAUSES_H
#define TORNADO_CLAUSES_H

#include "operator/join/join.h"

typedef struct Clause
{
	const Rect *rect; /* NULL for anywhere */
	Term *terms;
	int nterms;
} Clause;

/* Alternatives, in CurrentMemoryContext. */
typedef struct Clauses
{
	Clause *items;
	int count;
	int64 written; /* how many the tests had, before they were multiplied out */
	bool loose;	   /* they ask less than the key does */
	Size room;	   /* in bytes, if the items have more than they need */
} Clauses;

/* What the rows at hand have to offer. */
typedef struct Offer
{
	Rect *rects;
	int nrects;
	Term *terms;
	int nterms;
	bool lacks_text; /* a NULL text satisfies a clause without terms, but not its condition */
} Offer;

/* What the bound row of the step's input asks for.  If that cannot be known, nothing. */
extern Clauses clauses_of_row(MatchJoin *join, const Step *step);

/* False if it cannot be known, so that every row of the step's input is a candidate. */
extern bool clauses_offer(MatchJoin *join, const Step *step, Offer *offer);

#endif
