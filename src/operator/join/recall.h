/*
 * recall.h
 *	  Remembers what a row has been passed on as, to take that back without joining it again.
 */
#ifndef TORNADO_RECALL_H
#define TORNADO_RECALL_H

#include "operator/join/join.h"

/* Start with zeroes. */
struct Recall
{
	char *rows;
	uint32 size;
	uint64 stamp; /* 0 if it knows nothing */
};

/* Does it tell what joining its row of the side would give now? */
extern bool recall_is_current(const Side *side, const Recall *recall);

/* Around the joining of the row that replaces that one.  What is recalled of that is taken back. */
extern void recall_begin(const Side *side, Recall *recall);
extern void recall_end(const Side *side, MemoryContext context);

/* For join.c, between those: the join's outputs come so many times. */
extern void recall_note(MatchJoin *join, int64 count);

extern void recall_free(Recall *recall);

#endif
