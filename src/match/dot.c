/*
 * dot.c
 *	  Dot products of embeddings' codes, in the widest instructions that the processor has.
 */
#include "postgres.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define USE_X86_VECTORS
#include <immintrin.h>
#endif

#include "match/dot.h"

/* The inner loop has a fixed length, so that compilers use the baseline's vector instructions. */
static void
dot_portable(const Embedding *one, const Embedding *others, int count, int32 *products)
{
	for (int i = 0; i < count; i++)
	{
		int32 sum = 0;

		for (int at = 0; at < one->dimensions; at += CODE_BLOCK)
		{
			const int8 *a = one->codes + at;
			const int8 *b = others[i].codes + at;

			for (int j = 0; j < CODE_BLOCK; j++)
				sum += a[j] * b[j];
		}
		products[i] = sum;
	}
}

#ifdef USE_X86_VECTORS

#define AVX2 __attribute__((target("avx2")))
#define VNNI __attribute__((target("avx2,avx512f,avx512bw,avx512vnni")))

/* Add up the lanes of each of four sums. */
static inline AVX2 __m128i
add_lanes(__m256i a, __m256i b, __m256i c, __m256i d)
{
	__m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d));

	return _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

/* The instruction takes one factor as unsigned, so that factor's sign goes to the other. */
static inline AVX2 __m256i
multiply_add_avx2(__m256i sum, __m256i a, const int8 *b)
{
	__m256i pairs = _mm256_maddubs_epi16(
		_mm256_abs_epi8(a), _mm256_sign_epi8(_mm256_loadu_si256((const __m256i *) b), a));

	return _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

static AVX2 void
dot_avx2(const Embedding *one, const Embedding *others, int count, int32 *products)
{
	__m256i sums[DOT_GROUP] = {0};

	for (int at = 0; at < one->dimensions; at += sizeof(__m256i))
	{
		__m256i codes = _mm256_loadu_si256((const __m256i *) (one->codes + at));

		sums[0] = multiply_add_avx2(sums[0], codes, others[0].codes + at);
		if (count == 1)
			continue;
		sums[1] = multiply_add_avx2(sums[1], codes, others[1].codes + at);
		sums[2] = multiply_add_avx2(sums[2], codes, others[2].codes + at);
		sums[3] = multiply_add_avx2(sums[3], codes, others[3].codes + at);
	}
	_mm_storeu_si128((__m128i *) products, add_lanes(sums[0], sums[1], sums[2], sums[3]));
}

static inline VNNI __m256i
add_halves(__m512i sum)
{
	return _mm256_add_epi32(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64(sum, 1));
}

/* Here the one's codes are made unsigned by adding 128, which is taken off the products again. */
static VNNI void
dot_vnni(const Embedding *one, const Embedding *others, int count, int32 *products)
{
	__m512i a = _mm512_setzero_si512();
	__m512i b = a;
	__m512i c = a;
	__m512i d = a;

	for (int at = 0; at < one->dimensions; at += sizeof(__m512i))
	{
		__m512i codes =
			_mm512_xor_si512(_mm512_loadu_si512(one->codes + at), _mm512_set1_epi8(-128));

		a = _mm512_dpbusd_epi32(a, codes, _mm512_loadu_si512(others[0].codes + at));
		if (count == 1)
			continue;
		b = _mm512_dpbusd_epi32(b, codes, _mm512_loadu_si512(others[1].codes + at));
		c = _mm512_dpbusd_epi32(c, codes, _mm512_loadu_si512(others[2].codes + at));
		d = _mm512_dpbusd_epi32(d, codes, _mm512_loadu_si512(others[3].codes + at));
	}
	_mm_storeu_si128((__m128i *) products,
					 add_lanes(add_halves(a), add_halves(b), add_halves(c), add_halves(d)));
	for (int i = 0; i < count; i++)
		products[i] -= 128 * others[i].sum;
}

#endif

int
dot_methods(DotProducts *methods)
{
	int count = 0;

	methods[count++] = dot_portable;
#ifdef USE_X86_VECTORS
	if (__builtin_cpu_supports("avx2"))
		methods[count++] = dot_avx2;
	if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni"))
		methods[count++] = dot_vnni;
#endif
	return count;
}

static void
dot_choose(const Embedding *one, const Embedding *others, int count, int32 *products)
{
	DotProducts methods[MAX_DOT_METHODS];

	dot_products = methods[dot_methods(methods) - 1];
	dot_products(one, others, count, products);
}

DotProducts dot_products = dot_choose;
