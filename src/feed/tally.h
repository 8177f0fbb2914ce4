/*
 * tally.h
 *	  Sums up the counts of equal rows, in bounded memory.
 */
#ifndef TORNADO_TALLY_H
#define TORNADO_TALLY_H

#include "lib/stringinfo.h"

#include "feed/sorter.h"

/* A row of an answer, so many times.  The node is the one that found the row, or 0. */
typedef struct CountedRow
{
	int32 node;
	const char *data; /* JSON, not terminated */
	int length;
	int64 count;

	/* See json.h.  Rows that differ only in this are the same row. */
	const char *exact;
	int exact_length;
} CountedRow;

typedef void (*RowVisitor)(const CountedRow *row, void *arg);

/* In CurrentMemoryContext.  Start with zeroes. */
typedef struct Tally
{
	Sorter *sorter;
	StringInfoData keys; /* that are not in the sorter yet */
	struct recent_hash *recent;
} Tally;

/* Of the node and the data. */
extern uint32 counted_row_hash(const CountedRow *row);

/* The count may be negative. */
extern void tally_add(Tally *tally, const CountedRow *row);

/*
 * Visit each row whose sum is positive, in parts if its exact values differ.  That uses the tally
 * up.
 */
extern void tally_end(Tally *tally, RowVisitor visitor, void *arg);

#endif
