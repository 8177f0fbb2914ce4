/*
 * vector.h
 *	  What a model knows of a word, and how two words score.  Needs no server.
 *
 * The components are integers, so that a score is the same on every machine and by every path.
 */
#ifndef TORNADO_VECTOR_H
#define TORNADO_VECTOR_H

/* These are stored, in little-endian order.  Another layout needs another number. */
typedef enum VectorFormat
{
	VECTOR_DENSE = 1, /* int16s, filled up with zeros to whole strides */
	VECTOR_SPARSE = 2 /* uint32s in rising order, each a feature above its value */
} VectorFormat;

#define MAX_DIMENSIONS 4096

/* In bytes.  A model knows no longer words. */
#define MAX_WORD_LENGTH 255

#define FEATURE_VALUE_BITS 10
#define MAX_FEATURES (1 << (32 - FEATURE_VALUE_BITS))

typedef struct Vector
{
	VectorFormat format;
	const uint8 *bytes; /* not aligned */
	int size;
	int64 square;	/* its product with itself */
	float weight;	/* from 0 to 1: how much the word says of a text */
	bool inflected; /* the word is a form of another, and no concept of its own */
} Vector;

typedef struct Feature
{
	int32 number;
	float value;
} Feature;

/* These set all but weight and inflected, in CurrentMemoryContext; false if all values are 0. */
extern bool vector_make_dense(Vector *vector, const double *values, int count);
extern bool vector_make_sparse(Vector *vector, const Feature *features, int count);

/* From 0 to 1.  The vectors are of one model. */
extern float vector_score(const Vector *a, const Vector *b);

/* A vector that is made ready to be scored with very many. */
typedef struct Probe
{
	const Vector *vector;
	uint16 *values; /* of a sparse one, by feature; the last is 0 */
	uint32 last;
} Probe;

extern Probe probe_make(const Vector *vector);
extern float probe_score(const Probe *probe, const Vector *vector);

#endif
