/*
 * embedding.c
 *	  Tells from a byte for each dimension that two vectors are too far apart.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "match/dot.h"

/* Beyond these lengths, float4 arithmetic on a vector may overflow or lose its precision. */
#define MIN_LENGTH 1e-12
#define MAX_LENGTH 1e12

/* More than the relative error of a sum of so many products in float4, and than all of ours. */
static double
rounding_error(int dimensions)
{
	return 2.0 * (dimensions + 8) * FLT_EPSILON;
}

/* A vector's share of what the metric's limit asks of the product of two. */
static double
need_of(Metric metric, double length, int dimensions, double limit)
{
	if (metric == METRIC_COSINE)
		return 0.5 - limit;
	if (metric == METRIC_NEGATIVE_PRODUCT)
		return -limit;
	limit = Max(limit, 0);
	return (length * length - limit * limit * (1 + rounding_error(dimensions))) / 2;
}

void
embedding_quantise(Embedding *embedding, Metric metric, const float *values, int dimensions,
				   double limit)
{
	double squares = 0;
	double largest = 0;
	double lost = 0;
	double length;
	double codes_per_unit;

	*embedding =
		(Embedding){palloc0(TYPEALIGN(CODE_BLOCK, dimensions)), dimensions, .need = -INFINITY};
	for (int i = 0; i < dimensions; i++)
	{
		squares += (double) values[i] * values[i];
		largest = Max(largest, fabsf(values[i]));
	}
	length = sqrt(squares);
	if (!(length >= MIN_LENGTH && length <= MAX_LENGTH) || isnan(limit))
		return;

	codes_per_unit = MAX_CODE / largest;
	for (int i = 0; i < dimensions; i++)
	{
		double exact = values[i] * codes_per_unit;
		int code = (int) (exact + copysign(0.5, exact));

		embedding->codes[i] = (int8) code;
		embedding->sum += code;
		lost += (exact - code) * (exact - code);
	}
	embedding->step = (float) (1 / (codes_per_unit * length));
	embedding->error = (float) (sqrt(lost) * embedding->step + rounding_error(dimensions));
	embedding->scale = metric == METRIC_COSINE ? 1 : length;
	embedding->need = need_of(metric, length, dimensions, limit);
}

/* The sum of the needs is NaN if one limit cannot be met, but the other vector cannot be judged. */
static inline bool
is_perhaps_near(const Embedding *a, const Embedding *b, int32 product)
{
	double cosine = (double) a->step * b->step * product + (a->error + b->error * (1 + a->error));

	return !(a->scale * b->scale * cosine < a->need + b->need);
}

uint32
embedding_compare(const Embedding *one, const Embedding *others, int count)
{
	int32 products[DOT_GROUP];
	uint32 near = 0;

	Assert(count <= 32);
	for (int first = 0, size; first < count; first += size)
	{
		const Embedding *group = &others[first];

		size = 0;
		while (size < Min(DOT_GROUP, count - first) && group[size].dimensions == one->dimensions)
			size++;
		if (size == 0)
		{
			near |= 1U << first;
			size = 1;
			continue;
		}
		size = size < DOT_GROUP ? 1 : size;
		dot_products(one, group, size, products);
		for (int i = 0; i < size; i++)
			near |= (uint32) is_perhaps_near(one, &group[i], products[i]) << (first + i);
	}
	return near;
}
