/*
 * feature_sum.h
 *	  Sums of sparse vectors, for the models that are worked out here.
 */
#ifndef TORNADO_FEATURE_SUM_H
#define TORNADO_FEATURE_SUM_H

#include "meaning/vector.h"

/* How many features a word keeps. */
#define WORD_FEATURES 96

/* In rising order of their numbers. */
typedef struct Features
{
	Feature *items;
	int count;
} Features;

typedef struct FeatureSum
{
	float *values;	/* by number */
	int32 *numbers; /* of those that are not 0 */
	int count;
} FeatureSum;

/* A growing array of numbers.  Start with zeroes. */
typedef struct Numbers
{
	int32 *items;
	int count;
	int room;
} Numbers;

extern void numbers_add(Numbers *numbers, int32 number);

/* An empty sum, for features below a number. */
extern FeatureSum feature_sum_create(int limit);

/* The value must be positive. */
static inline void
feature_sum_add(FeatureSum *sum, int32 number, float value)
{
	sum->numbers[sum->count] = number;
	sum->count += sum->values[number] == 0 && value > 0;
	sum->values[number] += value;
}

static inline void
feature_sum_add_all(FeatureSum *sum, Features features, float factor)
{
	for (int i = 0; i < features.count; i++)
		feature_sum_add(sum, features.items[i].number, factor * features.items[i].value);
}

/* Its WORD_FEATURES greatest features, scaled to the length 1.  The sum is empty afterwards. */
extern Features feature_sum_take(FeatureSum *sum);

/* From 0 for a word that is in all texts, to 1 for one that is in a single one. */
extern float rarity(double texts_with_word, double texts);

#endif
