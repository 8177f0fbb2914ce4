/*
 * feature_sum.c
 *	  Sums of sparse vectors.
 */
#include "postgres.h"

#include <math.h>

#include "model/feature_sum.h"

/* Equal values go by number, so that a model does not depend on the order of adding. */
#define ST_SORT sort_by_value
#define ST_ELEMENT_TYPE Feature
#define ST_COMPARE(a, b)                                                                           \
	((a)->value == (b)->value ? (a)->number - (b)->number : (a)->value < (b)->value ? 1 : -1)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

#define ST_SORT sort_by_number
#define ST_ELEMENT_TYPE Feature
#define ST_COMPARE(a, b) ((a)->number - (b)->number)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
numbers_add(Numbers *numbers, int32 number)
{
	if (numbers->count == numbers->room)
	{
		numbers->room = Max(2 * numbers->room, 2);
		numbers->items = numbers->items
							 ? repalloc_huge(numbers->items, sizeof(int32) * numbers->room)
							 : palloc(sizeof(int32) * numbers->room);
	}
	numbers->items[numbers->count++] = number;
}

FeatureSum
feature_sum_create(int limit)
{
	return (FeatureSum){palloc0(sizeof(float) * limit), palloc(sizeof(int32) * (limit + 1))};
}

/* Empty the sum into room for twice WORD_FEATURES, whose worse half goes whenever it is full. */
static int
take_greatest(FeatureSum *sum, Feature *best)
{
	float least = 0;
	int count = 0;

	for (int i = 0; i < sum->count; i++)
	{
		best[count] = (Feature){sum->numbers[i], sum->values[sum->numbers[i]]};
		sum->values[sum->numbers[i]] = 0;
		count += best[count].value >= least;
		if (count == 2 * WORD_FEATURES || (i == sum->count - 1 && count > WORD_FEATURES))
		{
			sort_by_value(best, count);
			count = WORD_FEATURES;
			least = best[count - 1].value;
		}
	}
	sum->count = 0;
	return count;
}

Features
feature_sum_take(FeatureSum *sum)
{
	Feature best[2 * WORD_FEATURES] = {0};
	int count = take_greatest(sum, best);
	Features features = {palloc(sizeof(Feature) * count), count};
	double square = 0;

	sort_by_number(best, count);
	for (int i = 0; i < count; i++)
		square += (double) best[i].value * best[i].value;
	for (int i = 0; i < count; i++)
		features.items[i] = (Feature){best[i].number, (float) (best[i].value / sqrt(square))};
	return features;
}

float
rarity(double texts_with_word, double texts)
{
	return (float) (log((texts + 1) / Max(texts_with_word, 1)) / log(texts + 1));
}
