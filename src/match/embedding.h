/*
 * embedding.h
 *	  Tells from a byte for each dimension that two vectors are too far apart.  Needs no server.
 *
 * The verdict "too far" is certain, even for a distance that is computed in float4 and summed in
 * any order.  "Perhaps near" is not.  README derives the bound.
 */
#ifndef TORNADO_EMBEDDING_H
#define TORNADO_EMBEDDING_H

typedef enum Metric
{
	METRIC_COSINE,
	METRIC_EUCLIDEAN,
	METRIC_NEGATIVE_PRODUCT
} Metric;

/* Codes are padded with zeros to a multiple of this. */
#define CODE_BLOCK 64

/* A vector's direction in bytes, with the greatest distance that is asked for. */
typedef struct Embedding
{
	int8 *codes;
	int32 dimensions;
	int32 sum;	  /* of the codes */
	float step;	  /* a code times this is near the unit vector's coordinate */
	float error;  /* at least the length of what that leaves out */
	double scale; /* two vectors are near only if scale * scale * cosine >= need + need */
	double need;  /* -INFINITY if nothing can be ruled out */
} Embedding;

/*
 * Of two that are compared, one has the limit of their distance, and the other the limit 0.  The
 * codes are in CurrentMemoryContext.
 */
extern void embedding_quantise(Embedding *embedding, Metric metric, const float *values,
							   int dimensions, double limit);

/* A bit for each of up to 32 others that is perhaps near, or has another number of dimensions. */
extern uint32 embedding_compare(const Embedding *one, const Embedding *others, int count);

#endif
