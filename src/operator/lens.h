/*
 * lens.h
 *	  How the sieve looks at a stream's rows: which value it takes, and what that has to offer.
 */
#ifndef TORNADO_LENS_H
#define TORNADO_LENS_H

#include "operator/join/clauses.h"

typedef struct Lens
{
	Source source; /* in its value, Var n stands for the n'th of these columns */
	List *columns; /* Vars, by their numbers in the table */

	/* unless the value is a column; only in a copy */
	ExprState *state;
	ExprContext *expressions;
} Lens;

/* False if the sieve cannot take what a source takes of the side's rows. */
extern bool lens_make(Lens *lens, const Side *side, const Source *source);
extern bool lens_equal(const Lens *a, const Lens *b);

/* In CurrentMemoryContext, and ready to be looked through. */
extern Lens *lens_copy(const Lens *lens);

/* False for NULL.  May raise an error. */
extern bool lens_value(const Lens *lens, const Row *row, Datum *value);

static inline bool
lens_is_column(const Lens *lens)
{
	return IsA(lens->source.value, Var);
}

/* Does it offer rectangles, rather than terms?  A span is one without height. */
static inline bool
lens_is_place(const Lens *lens)
{
	return lens->source.kind == SOURCE_PLACE || lens->source.kind == SOURCE_SPAN;
}

#endif
