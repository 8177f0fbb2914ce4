/*
 * recall.h
 *	  Remembers what a row has added to the answers, to take that back without joining it again.
 */
#ifndef TORNADO_RECALL_H
#define TORNADO_RECALL_H

#include "operator/operator.h"

/* Start with zeroes. */
typedef struct Recall
{
	char *results;
	uint32 size;
	uint64 stamp; /* 0 if it knows nothing */
} Recall;

/* Around the joining of a row of the side that comes. */
extern void recall_begin(const Side *side);
extern void recall_end(const Side *side, Recall *recall, MemoryContext context);

/* For output.c: the bound query has gained this result, so many times. */
extern void recall_note(Pipeline *pipeline, int64 count, const char *data, int length);

/* The row goes.  False, and nothing is done, if it has to be joined after all. */
extern bool recall_take_back(const Side *side, const Recall *recall);

extern void recall_free(Recall *recall);

#endif
