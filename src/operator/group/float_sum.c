/*
 * float_sum.c
 *	  A sum of floats without any rounding, so that a term which is taken back leaves no trace.
 *
 * Every finite double is a whole multiple of 2^-1074.  The sum is that multiple, a long integer, of
 * which only the digits that its terms have reached are stored: four or five for ordinary numbers.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "port/pg_bitutils.h"
#include "utils/float.h"

#include "operator/group/float_sum.h"

#define DIGIT_BITS 32
#define DIGIT_MASK INT64CONST(0xFFFFFFFF)
#define LEAST_EXPONENT (DBL_MIN_EXP - DBL_MANT_DIG)

/* A term has up to three digits, and its count two more. */
#define TERM_DIGITS 5
#define MAX_DIGITS ((DBL_MAX_EXP - LEAST_EXPONENT) / DIGIT_BITS + TERM_DIGITS + 1)

/* So that a digit times a count cannot overflow. */
#define MAX_STEP (INT64CONST(1) << 30)

enum
{
	SPECIAL_NAN,
	SPECIAL_INFINITY,
	SPECIAL_MINUS_INFINITY,
	SPECIAL_MINUS_ZERO
};

static void
carry(int64 *digits, int first, int ndigits)
{
	for (int i = first; i < ndigits - 1; i++)
	{
		digits[i + 1] += digits[i] >> DIGIT_BITS;
		digits[i] &= DIGIT_MASK;
	}
}

/* Have room for a term whose lowest digit is at this place. */
static void
reach(FloatSum *sum, int place, MemoryContext context)
{
	int lowest = sum->digits ? Min(sum->lowest, place) : place;
	int end = Max(sum->digits ? sum->lowest + sum->ndigits : 0, place + TERM_DIGITS);
	int64 *digits;

	if (sum->digits && end - lowest == sum->ndigits)
		return;
	digits = MemoryContextAllocZero(context, sizeof(int64) * (end - lowest));
	if (sum->digits)
	{
		memcpy(digits + (sum->lowest - lowest), sum->digits, sizeof(int64) * sum->ndigits);
		pfree(sum->digits);
	}
	sum->digits = digits;
	sum->lowest = (int16) lowest;
	sum->ndigits = (int16) (end - lowest);
	carry(digits, 0, sum->ndigits);
}

void
float_sum_add(FloatSum *sum, double term, int64 count, MemoryContext context)
{
	int exponent;
	uint64 mantissa;
	int shift;
	int first;

	if (isnan(term) || isinf(term) || term == 0)
	{
		if (term != 0 || signbit(term))
			sum->specials[isnan(term) ? SPECIAL_NAN
						  : term == 0 ? SPECIAL_MINUS_ZERO
						  : term > 0  ? SPECIAL_INFINITY
									  : SPECIAL_MINUS_INFINITY] += count;
		return;
	}
	(void) frexp(term, &exponent);
	exponent = Max(exponent - DBL_MANT_DIG, LEAST_EXPONENT);
	mantissa = (uint64) ldexp(fabs(term), -exponent);
	shift = (exponent - LEAST_EXPONENT) % DIGIT_BITS;
	reach(sum, (exponent - LEAST_EXPONENT) / DIGIT_BITS, context);
	first = (exponent - LEAST_EXPONENT) / DIGIT_BITS - sum->lowest;
	for (int64 left = term < 0 ? -count : count, step; left != 0; left -= step)
	{
		step = Max(Min(left, MAX_STEP), -MAX_STEP);
		sum->digits[first] += step * (int64) ((mantissa << shift) & DIGIT_MASK);
		sum->digits[first + 1] += step * (int64) ((mantissa >> (DIGIT_BITS - shift)) & DIGIT_MASK);
		sum->digits[first + 2] += step * (int64) (mantissa >> (DIGIT_BITS - shift) >> DIGIT_BITS);
		carry(sum->digits, first, sum->ndigits);
	}
}

void
float_sum_free(FloatSum *sum)
{
	if (sum->digits)
		pfree(sum->digits);
	*sum = (FloatSum){0};
}

/*
 * The highest 64 bits are rounded by the processor, with a last bit that tells of any below them.
 */
static double
round_digits(const int64 *digits, int top, int lowest)
{
	int spare = DIGIT_BITS - 1 - pg_leftmost_one_pos32((uint32) digits[top]);
	uint64 second = top >= 1 ? digits[top - 1] : 0;
	uint64 third = top >= 2 ? digits[top - 2] : 0;
	uint64 bits =
		((uint64) digits[top] << DIGIT_BITS | second) << spare | third >> (DIGIT_BITS - spare);

	bits |= ((third << spare) & DIGIT_MASK) != 0;
	for (int i = 0; i < top - 2; i++)
		bits |= digits[i] != 0;
	return ldexp((double) bits, (lowest + top - 1) * DIGIT_BITS - spare + LEAST_EXPONENT);
}

double
float_sum_value(const FloatSum *sum, int64 count)
{
	const int64 *specials = sum->specials;
	int sign = sum->ndigits > 0 && sum->digits[sum->ndigits - 1] < 0 ? -1 : 1;
	int64 digits[MAX_DIGITS + 1] = {0};
	int top = sum->ndigits;
	double value;

	if (specials[SPECIAL_NAN] > 0 ||
		(specials[SPECIAL_INFINITY] > 0 && specials[SPECIAL_MINUS_INFINITY] > 0))
		return get_float8_nan();
	if (specials[SPECIAL_INFINITY] > 0 || specials[SPECIAL_MINUS_INFINITY] > 0)
		return specials[SPECIAL_INFINITY] > 0 ? get_float8_infinity() : -get_float8_infinity();
	for (int i = 0; i < sum->ndigits; i++)
		digits[i] = sign * sum->digits[i];
	carry(digits, 0, sum->ndigits + 1);
	while (top >= 0 && digits[top] == 0)
		top--;
	if (top < 0)
		return specials[SPECIAL_MINUS_ZERO] == count ? -0.0 : 0.0;
	value = round_digits(digits, top, sum->lowest);
	if (isinf(value))
		float_overflow_error();
	return sign * value;
}
