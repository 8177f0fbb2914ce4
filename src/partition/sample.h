/*
 * sample.h
 *	  A weighted sample of bounded size: where work is done, or where entries lie.
 */
#ifndef TORNADO_SAMPLE_H
#define TORNADO_SAMPLE_H

#include "common/pg_prng.h"

#include "partition/map.h"

/* One thing that stands for several, and has the sum of their weights. */
typedef struct Sample
{
	Rect rect; /* work is done at a point */
	double weight;
	float rows;
	int32 srid;
} Sample;

/* The weight that it has in any region is, on average, that of all it was given there. */
typedef struct SampleSet
{
	Sample *items;
	int count;
	int capacity;
	double least; /* the weight that a sample gathers before another is begun */
	pg_prng_state random;
} SampleSet;

/* In CurrentMemoryContext. */
extern void samples_init(SampleSet *set, int capacity);
extern void samples_clear(SampleSet *set);

/* Add a weight above 0.  Most need no place: if a sample is returned, set its rect and srid. */
extern Sample *samples_offer(SampleSet *set, double weight, float rows);
extern void samples_add(SampleSet *set, const Sample *samples, int count);

/* Multiply all weights. */
extern void samples_fade(SampleSet *set, double factor);

static inline Spot
sample_spot(const Sample *sample)
{
	return (Spot){sample->rect.xmin, sample->rect.ymin};
}

#endif
