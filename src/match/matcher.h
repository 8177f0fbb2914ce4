/*
 * matcher.h
 *	  Finds the entries that a row may satisfy, among millions.
 *
 * An entry is a number with one or more clauses.  A clause is a rectangle and a set of terms,
 * either of which may be missing.  A row satisfies it if one of the row's rectangles meets the
 * clause's and the row has all of its terms.  Terms are compared exactly.  Rectangles are compared
 * as float4, so they may err towards meeting.  README describes the structure.
 *
 * After an error, which can only be for want of memory, a matcher is good only for deleting.
 */
#ifndef TORNADO_MATCHER_H
#define TORNADO_MATCHER_H

#include "geo/rect.h"
#include "text/term.h"

typedef struct Matcher Matcher;

/* All of the matcher's memory is in the context; deleting that frees it. */
extern Matcher *matcher_create(MemoryContext context);

/*
 * Add a clause to an entry, or remove one that was added with the same arguments.  A NULL rectangle
 * asks nothing of a row's place, not even that it has one.  Terms may repeat, and so may clauses.
 * The terms are copied.  Neither call checks for interrupts.
 */
extern void matcher_add(Matcher *matcher, uint32 entry, const Rect *rect, const Term *terms,
						int nterms);
extern bool matcher_remove(Matcher *matcher, uint32 entry, const Rect *rect, const Term *terms,
						   int nterms);

/*
 * A row, and then the entries with a clause that it satisfies: each once, in no particular order.
 */
typedef struct MatchRow
{
	const Rect *rects;
	int nrects;
	const Term *terms;
	int nterms;

	const uint32 *entries; /* the matcher's, and good until its next call of any kind */
	int nentries;
} MatchRow;

/* Probing for several rows at once is quicker, since they wait for memory together. */
#define MATCH_BATCH 16

extern void matcher_probe_rows(Matcher *matcher, MatchRow *rows, int nrows);

static inline int
matcher_probe(Matcher *matcher, const Rect *rects, int nrects, const Term *terms, int nterms,
			  const uint32 **entries)
{
	MatchRow row = {rects, nrects, terms, nterms};

	matcher_probe_rows(matcher, &row, 1);
	*entries = row.entries;
	return row.nentries;
}

#endif
