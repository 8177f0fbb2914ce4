/*
 * scan.h
 *	  Reads an input's rows from its table with the executor, under the round's snapshot.
 */
#ifndef TORNADO_SCAN_H
#define TORNADO_SCAN_H

#include "operator/join/join.h"

typedef struct Scanner Scanner;

typedef struct ScanEstimate
{
	Cost cost;
	double rows;
	int width;
} ScanEstimate;

typedef struct ScanEffort
{
	double usecs; /* without planning */
	int64 rows;
} ScanEffort;

/* In CurrentMemoryContext. */
extern Scanner *scanner_create(Side *side);

/*
 * Images of at least the rows that pass the step's pushed conditions; of all without a step, but
 * for those of a joined table that are for other evaluators.  Good until the next call, or the end
 * of the round.
 */
extern Spool *scanner_read(Scanner *scanner, const Step *step, const ScanLimit *limit);

/* What that has taken. */
extern ScanEffort scanner_last_effort(const Scanner *scanner);

/* What the planner expects of such a read, without a limit. */
extern ScanEstimate scanner_estimate(Scanner *scanner, const Step *step);

#endif
