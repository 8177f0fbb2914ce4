/*
 * clauses.h
 *	  A step's key, worked out for the bound rows, in the matcher's terms.
 */
#ifndef TORNADO_CLAUSES_H
#define TORNADO_CLAUSES_H

#include "operator/join/languages.h"
#include "value/axis.h"

/* A clause's is satisfied by an offer's that is neither wholly below low nor wholly above high. */
typedef struct AxisSpan
{
	int axis;
	Span span;
} AxisSpan;

/* A caller may heed any of the parts, and then finds all that satisfy the whole and some more. */
typedef struct Clause
{
	const Rect *rect; /* NULL for anywhere */
	Term *terms;
	int nterms;
	int nspans;
	AxisSpan *spans;
	const Embedding *embedding; /* or NULL */
} Clause;

static inline bool
clause_asks_nothing(const Clause *clause)
{
	return !clause->rect && clause->nterms == 0 && clause->nspans == 0 && !clause->embedding;
}

/* Alternatives, in CurrentMemoryContext. */
typedef struct Clauses
{
	Clause *items;
	int count;
	int64 written; /* how many the tests had, before they were multiplied out */
	bool loose;	   /* they ask less than the key does */
	int room;	   /* for items, if that is known to be more than the count */
} Clauses;

/* What the rows at hand have to offer. */
typedef struct Offer
{
	Rect *rects;
	int nrects;
	Term *terms;
	int nterms;
	bool lacks_text; /* a NULL text satisfies a clause without terms, but not its condition */
	int nspans;		 /* a NULL has none */
	AxisSpan *spans;
	const Embedding *embedding; /* or NULL */
} Offer;

/* What the bound row of the step's input asks for.  If that cannot be known, nothing. */
extern Clauses clauses_of_row(MatchJoin *join, const Step *step);

/* Only where it asks for, if that needs neither a guard nor the row to be admitted.  Else false. */
extern bool clauses_of_place(MatchJoin *join, const Step *step, Clauses *clauses);

/* Of a source that offers terms; they are in space 0. */
extern TermList clauses_terms_offered(const Source *source, Datum value);

/* False if it cannot be known, so that every row of the step's input is a candidate. */
extern bool clauses_offer(MatchJoin *join, const Step *step, Offer *offer);

/*
 * The two above take a SOURCE_LANGUAGES to ask and offer nothing.  These heed it, and add to the
 * languages.  All rows must be filed before an offer is made, and again if that adds a language.
 */
extern Clauses clauses_in_languages(MatchJoin *join, const Step *step, Languages *languages);
extern bool clauses_offer_in_languages(MatchJoin *join, const Step *step, Languages *languages,
									   Offer *offer);

#endif
