/*
 * sieve.h
 *	  One matcher for each stream, in front of all pipelines: tells which of them a row concerns.
 */
#ifndef TORNADO_SIEVE_H
#define TORNADO_SIEVE_H

#include "operator/lens.h"

/*
 * The term space of a lens, or for a place the number of its matcher; -1 if there are too many.  It
 * holds for as long as the round, or a clause that uses it.
 */
extern int sieve_lens(Oid relation, const Lens *lens, const Round *round);

/*
 * Have the pipeline woken by the rows that satisfy a clause, which is copied.  The place is the
 * lens of its rectangle, if it has one.
 */
extern void sieve_add(Pipeline *pipeline, Oid relation, int place, const Clause *clause);

/* No other row of the relation has any effect on the pipeline. */
extern void sieve_complete(Pipeline *pipeline, Oid relation);

/* That may no longer hold.  From here on the pipeline is given every row. */
extern void sieve_remove(Pipeline *pipeline);

/* Before any pipeline runs, and outside a guard: find the rows for each. */
extern void sieve_round(Round *round);

/* Before a pipeline runs.  May it pass over the rows that were not found for it? */
extern bool sieve_begin(Pipeline *pipeline, const Round *round);

/* If so: has it none at all; and the change that it must see after the one at hand. */
extern bool sieve_found_none(const Pipeline *pipeline);
extern const Change *sieve_next(Pipeline *pipeline, const Change *change);

#endif
