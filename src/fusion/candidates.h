/*
 * candidates.h
 *	  The clusters that a row may join, by the time, place and text of their first rows.
 */
#ifndef TORNADO_CANDIDATES_H
#define TORNADO_CANDIDATES_H

#include "fusion/crowd.h"
#include "fusion/members.h"

typedef struct Candidates Candidates;

/* What a row is compared by. */
typedef struct Traits
{
	TrigramSet text; /* made only when it is needed */
	text *body;		 /* until then; NULL afterwards */
	TimestampTz time;
	int64 print; /* with the time, finds the row */
	Datum location;
} Traits;

/* Their memory is under CurrentMemoryContext.  They hold no more than the copy's anchors tell. */
extern Candidates *candidates_create(const Fusion *fusion, const Stream *stream);
extern void candidates_clear(Candidates *candidates);

/* Forget the times that no row has come near lately, if they take much memory. */
extern void candidates_trim(Candidates *candidates);

/* False for a row that can be in no cluster with another. */
extern bool traits_of(const Members *members, const Member *member, Traits *traits);

/* The oldest cluster that the row can join, and its first row; 0 if there is none. */
extern int64 candidates_find(Candidates *candidates, Members *members, Traits *traits,
							 const Traits **first);

/* An anchor has been stored, or is gone. */
extern void candidates_add(Candidates *candidates, int64 cluster, Traits *traits);
extern void candidates_remove(Candidates *candidates, const Member *anchor);

#endif
