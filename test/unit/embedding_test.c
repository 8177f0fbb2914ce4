/*
 * embedding_test.c
 *	  Quantised embeddings rule out no pair that is near, and nearly all that are far.
 */
#include "postgres.h"

#include <math.h>

#include "match/dot.h"
#include "unit.h"

#define MAX_DIMENSIONS 2000
#define NOTHERS 7

/* As pgvector works it out, in float4. */
static double
distance_of(Metric metric, const float *a, const float *b, int dimensions)
{
	float product = 0;
	float a_squares = 0;
	float b_squares = 0;
	float differences = 0;

	for (int i = 0; i < dimensions; i++)
	{
		product += a[i] * b[i];
		a_squares += a[i] * a[i];
		b_squares += b[i] * b[i];
		differences += (a[i] - b[i]) * (a[i] - b[i]);
	}
	if (metric == METRIC_COSINE)
		return 1 - Max(-1, Min(product / sqrt((double) a_squares * b_squares), 1));
	return metric == METRIC_EUCLIDEAN ? sqrt((double) differences) : -product;
}

/* Some are whole numbers, which quantising does not blur, and some have one large coordinate. */
static void
fill(float *values, int dimensions, double size)
{
	bool is_whole = random_chance(0.3);

	for (int i = 0; i < dimensions; i++)
		values[i] = (float) (size * (is_whole ? random_int(-1, 1) : random_double(-1, 1)));
	if (random_chance(0.2))
		values[0] = (float) (size * random_double(-300, 300));
}

static void
test_none_is_lost(Metric metric)
{
	int lost = 0;

	for (int trial = 0; trial < 3000; trial++)
	{
		int dimensions = random_int(1, random_chance(0.9) ? 70 : MAX_DIMENSIONS);
		double size = pow(10, random_chance(0.7) ? 0 : random_int(-25, 25));
		bool limits_first = random_chance(0.5);
		float a[MAX_DIMENSIONS];
		float b[MAX_DIMENSIONS];
		Embedding first;
		Embedding second;
		double distance;

		fill(a, dimensions, size);
		fill(b, dimensions, size * pow(10, random_chance(0.7) ? 0 : random_int(-8, 8)));
		if (random_chance(0.2))
			memcpy(b, a, sizeof(float) * dimensions);
		distance = distance_of(metric, a, b, dimensions);
		embedding_quantise(&first, metric, a, dimensions, limits_first ? distance : 0);
		embedding_quantise(&second, metric, b, dimensions, limits_first ? 0 : distance);
		lost += embedding_compare(&first, &second, 1) != 1;
	}
	ok(lost == 0, "metric %d: a pair exactly at its limit is perhaps near", (int) metric);
}

static void
test_band_is_thin(Metric metric)
{
	int kept = 0;

	for (int trial = 0; trial < 200; trial++)
	{
		float vectors[2][384];
		Embedding embeddings[2];

		for (int i = 0; i < 2 * 384; i++)
			vectors[i / 384][i % 384] = (float) (random_double(-1, 1) * sqrt(3.0 / 384));
		embedding_quantise(&embeddings[0], metric, vectors[0], 384,
						   distance_of(metric, vectors[0], vectors[1], 384) - 0.02);
		embedding_quantise(&embeddings[1], metric, vectors[1], 384, 0);
		kept += embedding_compare(&embeddings[0], &embeddings[1], 1) != 0;
	}
	ok(kept == 0, "metric %d: unit vectors 0.02 beyond their limit are ruled out", (int) metric);
}

/* The first is compared with the others.  Codes at both extremes would show an overflow. */
static bool
products_are_right(DotProducts method, int dimensions, int count, bool is_extreme)
{
	Embedding embeddings[DOT_GROUP + 1];
	int32 products[DOT_GROUP];
	bool right = true;

	for (int e = 0; e <= count; e++)
	{
		float values[MAX_DIMENSIONS];

		fill(values, dimensions, 1);
		for (int i = 0; is_extreme && i < dimensions; i++)
			values[i] = e % 2 == 0 ? 1 : -1;
		embedding_quantise(&embeddings[e], METRIC_COSINE, values, dimensions, 0);
	}
	method(embeddings, embeddings + 1, count, products);
	for (int e = 0; e < count; e++)
	{
		for (int i = 0; i < dimensions; i++)
			products[e] -= embeddings[0].codes[i] * embeddings[e + 1].codes[i];
		right &= products[e] == 0;
	}
	return right;
}

static void
test_methods(void)
{
	DotProducts methods[MAX_DOT_METHODS];
	int nmethods = dot_methods(methods);

	for (int m = 0; m < nmethods; m++)
	{
		bool right = true;

		for (int trial = 0; trial < 200; trial++)
			right &= products_are_right(methods[m], random_int(1, MAX_DIMENSIONS),
										trial % 2 == 0 ? 1 : DOT_GROUP, trial < 10);
		ok(right, "method %d of %d gives exact products", m + 1, nmethods);
	}
}

static void
test_batch(void)
{
	int wrong = 0;

	for (int trial = 0; trial < 500; trial++)
	{
		Embedding embeddings[NOTHERS + 1];
		uint32 expected = 0;

		for (int e = 0; e <= NOTHERS; e++)
		{
			int dimensions = e > 0 && random_chance(0.1) ? 100 : 5;
			float values[100];

			fill(values, dimensions, 1);
			embedding_quantise(&embeddings[e], METRIC_COSINE, values, dimensions, e == 0 ? 1 : 0);
			if (e > 0 && (dimensions != 5 || embedding_compare(embeddings, &embeddings[e], 1)))
				expected |= 1U << (e - 1);
		}
		wrong += embedding_compare(embeddings, embeddings + 1, NOTHERS) != expected;
	}
	ok(wrong == 0, "a batch is judged as its members are, and other dimensions are let through");
}

void
unit_main(void)
{
	for (Metric metric = METRIC_COSINE; metric <= METRIC_NEGATIVE_PRODUCT; metric++)
	{
		test_none_is_lost(metric);
		test_band_is_thin(metric);
	}
	test_methods();
	test_batch();
}
