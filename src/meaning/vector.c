/*
 * vector.c
 *	  What a model knows of a word, and how two words score.
 */
#include "postgres.h"

#include <math.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "meaning/vector.h"

/* In bytes. */
#define STRIDE 16

/* A dense vector has this length, so no sum of products in a dot product overflows an int32. */
#define DENSE_LENGTH PG_INT16_MAX

#define MAX_FEATURE_VALUE ((1 << FEATURE_VALUE_BITS) - 1)

static inline uint32
read_uint32(const uint8 *bytes)
{
	return bytes[0] | (uint32) bytes[1] << 8 | (uint32) bytes[2] << 16 | (uint32) bytes[3] << 24;
}

static void
write_integer(uint8 *bytes, uint32 value, int size)
{
	for (int i = 0; i < size; i++)
		bytes[i] = (uint8) (value >> 8 * i);
}

static int64
dense_product(const Vector *a, const Vector *b)
{
	int size = Min(a->size, b->size) / STRIDE * STRIDE;
#ifdef __SSE2__
	__m128i sums = _mm_setzero_si128();

	for (int i = 0; i < size; i += STRIDE)
		sums =
			_mm_add_epi32(sums, _mm_madd_epi16(_mm_loadu_si128((const __m128i *) (a->bytes + i)),
											   _mm_loadu_si128((const __m128i *) (b->bytes + i))));
	sums = _mm_add_epi32(sums, _mm_srli_si128(sums, 8));
	return _mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_srli_si128(sums, 4)));
#else
	int32 sum = 0;

	for (int i = 0; i < size; i += sizeof(int16))
		sum += (int16) (a->bytes[i] | a->bytes[i + 1] << 8) *
			   (int16) (b->bytes[i] | b->bytes[i + 1] << 8);
	return sum;
#endif
}

static int64
sparse_product(const Vector *a, const Vector *b)
{
	int64 sum = 0;

	for (int i = 0, j = 0; i < a->size / 4 && j < b->size / 4;)
	{
		uint32 x = read_uint32(a->bytes + 4 * i);
		uint32 y = read_uint32(b->bytes + 4 * j);

		if (x >> FEATURE_VALUE_BITS == y >> FEATURE_VALUE_BITS)
			sum += (x & MAX_FEATURE_VALUE) * (y & MAX_FEATURE_VALUE);
		i += x >> FEATURE_VALUE_BITS <= y >> FEATURE_VALUE_BITS;
		j += x >> FEATURE_VALUE_BITS >= y >> FEATURE_VALUE_BITS;
	}
	return sum;
}

/* Dividing by the largest value first keeps the squares in range. */
bool
vector_make_dense(Vector *vector, const double *values, int count)
{
	int size = TYPEALIGN(STRIDE, count * sizeof(int16));
	double largest = 0;
	double square = 0;
	double scale;
	uint8 *bytes;

	for (int i = 0; i < count; i++)
		largest = Max(largest, fabs(values[i]));
	if (largest == 0)
		return false;
	for (int i = 0; i < count; i++)
		square += (values[i] / largest) * (values[i] / largest);
	scale = DENSE_LENGTH / sqrt(square);

	bytes = palloc0(size);
	for (int i = 0; i < count; i++)
		write_integer(bytes + i * sizeof(int16), (int32) rint(values[i] / largest * scale),
					  sizeof(int16));
	*vector = (Vector){VECTOR_DENSE, bytes, size};
	vector->square = dense_product(vector, vector);
	return true;
}

/* The features are in rising order, and no value is negative. */
bool
vector_make_sparse(Vector *vector, const Feature *features, int count)
{
	float largest = 0;
	uint8 *bytes;

	for (int i = 0; i < count; i++)
		largest = Max(largest, features[i].value);
	if (largest == 0)
		return false;

	bytes = palloc(count * sizeof(uint32));
	for (int i = 0; i < count; i++)
		write_integer(bytes + i * sizeof(uint32),
					  (uint32) features[i].number << FEATURE_VALUE_BITS |
						  (uint32) rintf(features[i].value / largest * MAX_FEATURE_VALUE),
					  sizeof(uint32));
	*vector = (Vector){VECTOR_SPARSE, bytes, count * (int) sizeof(uint32)};
	vector->square = sparse_product(vector, vector);
	return true;
}

/*
 * The cosine.  Even close words share few of their sparse features, so there it is its root: a
 * threshold then means about the same for either format.
 */
static inline float
score_of_product(int64 product, const Vector *a, const Vector *b)
{
	double cosine;

	if (product <= 0)
		return 0;
	cosine = Min((double) product / sqrt((double) a->square * (double) b->square), 1);
	return (float) (a->format == VECTOR_DENSE ? cosine : sqrt(cosine));
}

float
vector_score(const Vector *a, const Vector *b)
{
	return score_of_product(a->format == VECTOR_DENSE ? dense_product(a, b) : sparse_product(a, b),
							a, b);
}

Probe
probe_make(const Vector *vector)
{
	Probe probe = {vector};

	if (vector->format == VECTOR_DENSE)
		return probe;
	for (int i = 0; i + 4 <= vector->size; i += 4)
		probe.last = Max(probe.last, (read_uint32(vector->bytes + i) >> FEATURE_VALUE_BITS) + 1);
	probe.values = palloc0(sizeof(uint16) * (probe.last + 1));
	for (int i = 0; i + 4 <= vector->size; i += 4)
	{
		uint32 item = read_uint32(vector->bytes + i);

		probe.values[item >> FEATURE_VALUE_BITS] = item & MAX_FEATURE_VALUE;
	}
	return probe;
}

float
probe_score(const Probe *probe, const Vector *vector)
{
	int64 product = 0;

	if (!probe->values)
		return vector_score(probe->vector, vector);
	for (int i = 0; i + 4 <= vector->size; i += 4)
	{
		uint32 item = read_uint32(vector->bytes + i);

		product += probe->values[Min(item >> FEATURE_VALUE_BITS, probe->last)] *
				   (item & MAX_FEATURE_VALUE);
	}
	return score_of_product(product, probe->vector, vector);
}
