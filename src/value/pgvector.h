/*
 * pgvector.h
 *	  Knows pgvector's distances and reads its values, without needing pgvector.
 */
#ifndef TORNADO_PGVECTOR_H
#define TORNADO_PGVECTOR_H

#include "match/embedding.h"

/* A function of two values that are both vector or both halfvec. */
typedef struct VectorDistance
{
	Metric metric;
	bool is_half;
	bool is_negated; /* the function returns minus the metric */
} VectorDistance;

/* Is it vector or halfvec? */
extern bool pgvector_has_type(Oid type);

extern bool pgvector_recognise(Oid function, VectorDistance *distance);

/* The embedding's codes are in CurrentMemoryContext. */
extern void pgvector_quantise(const VectorDistance *distance, Datum value, double limit,
							  Embedding *embedding);

#endif
