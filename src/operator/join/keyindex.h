/*
 * keyindex.h
 *	  Holds the clauses of a step's key, and finds the entries that an offer may satisfy.
 *
 * A matcher knows of terms and of one plane.  This adds spans on further axes, and embeddings.
 */
#ifndef TORNADO_KEYINDEX_H
#define TORNADO_KEYINDEX_H

#include "match/matcher.h"
#include "operator/join/clauses.h"

typedef struct KeyIndex KeyIndex;

#define ANY_PLANE (-1)

/* All of its memory is in the context.  Entries are small numbers, as they index arrays. */
extern KeyIndex *keyindex_create(MemoryContext context, const Step *step);

/* Add an entry with all of its clauses.  Those that have bounds in the plane are filed by those. */
extern void keyindex_add(KeyIndex *index, int32 entry, const Clauses *clauses, int plane);

/* False if those are not the clauses that it was added with. */
extern bool keyindex_remove(KeyIndex *index, int32 entry, const Clauses *clauses);

/*
 * Set the entries of a row for each of up to MATCH_BATCH offers.  They are good until the next
 * probe or change, other than the moving of a misfiled entry.
 */
extern void keyindex_probe(KeyIndex *index, const Offer *offers, MatchRow *rows, int count);

/* An entry that should be removed, and added again in this plane; false if no more are known. */
extern bool keyindex_next_misfiled(KeyIndex *index, int32 *entry, int *plane);

#endif
