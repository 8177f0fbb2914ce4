/*
 * dot.h
 *	  Dot products of embeddings' codes, in the widest instructions that the processor has.
 */
#ifndef TORNADO_DOT_H
#define TORNADO_DOT_H

#include "match/embedding.h"

/* Codes are from minus this to this, so that two products always fit 16 bits. */
#define MAX_CODE 127

#define DOT_GROUP 4

/*
 * Of one with each of the others, which have as many dimensions.  The count is 1 or DOT_GROUP;
 * there is room for DOT_GROUP products either way.
 */
typedef void (*DotProducts)(const Embedding *one, const Embedding *others, int count,
							int32 *products);

/* The first call chooses the best of dot_methods(). */
extern DotProducts dot_products;

#define MAX_DOT_METHODS 3

/* Those that this processor can run, the best last; returns their number. */
extern int dot_methods(DotProducts *methods);

#endif
