/*
 * sample.c
 *	  A weighted sample of bounded size.
 *
 * Consecutive things are pooled until they weigh enough, and one of them, drawn by weight, stands
 * for all.  A set that is full pools its own samples in the same way.
 */
#include "postgres.h"

#include <float.h>

#include "partition/sample.h"

void
samples_init(SampleSet *set, int capacity)
{
	Assert(capacity >= 4);
	*set = (SampleSet){.items = palloc(sizeof(Sample) * capacity), .capacity = capacity};
	pg_prng_seed(&set->random, capacity);
}

void
samples_clear(SampleSet *set)
{
	set->count = 0;
	set->least = 0;
}

/* Leaves it half full at most.  Each sample is read before its place is written to. */
static void
thin(SampleSet *set)
{
	int count = set->count;
	double total = 0;

	for (int i = 0; i < count; i++)
		total += set->items[i].weight;
	set->least = Max(2 * total / count, DBL_MIN);
	set->count = 0;
	samples_add(set, set->items, count);
}

Sample *
samples_offer(SampleSet *set, double weight, float rows)
{
	Sample *last;

	if (set->count == 0 || set->items[set->count - 1].weight >= set->least)
	{
		if (set->count == set->capacity)
			thin(set);
		last = &set->items[set->count++];
		last->weight = weight;
		last->rows = rows;
		return last;
	}
	last = &set->items[set->count - 1];
	last->weight += weight;
	last->rows += rows;
	return pg_prng_double(&set->random) * last->weight < weight ? last : NULL;
}

void
samples_add(SampleSet *set, const Sample *samples, int count)
{
	for (int i = 0; i < count; i++)
	{
		Sample sample = samples[i];
		Sample *place = samples_offer(set, sample.weight, sample.rows);

		if (!place)
			continue;
		place->rect = sample.rect;
		place->srid = sample.srid;
	}
}

void
samples_fade(SampleSet *set, double factor)
{
	for (int i = 0; i < set->count; i++)
	{
		set->items[i].weight *= factor;
		set->items[i].rows *= (float) factor;
	}
	set->least *= factor;
}
