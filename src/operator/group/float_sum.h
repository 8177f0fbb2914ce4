/*
 * float_sum.h
 *	  A sum of floats without any rounding, so that a term which is taken back leaves no trace.
 */
#ifndef TORNADO_FLOAT_SUM_H
#define TORNADO_FLOAT_SUM_H

/* Start with zeroes. */
typedef struct FloatSum
{
	int64 *digits; /* in base 2^32, lowest first; only the last may be negative */
	int16 lowest;  /* the first one's place, counted from the smallest float there is */
	int16 ndigits;
	int64 specials[4]; /* how many terms are NaN, infinity, its negative, and -0 */
} FloatSum;

/* Add a term so many times, or take it back.  Digits are allocated in the context. */
extern void float_sum_add(FloatSum *sum, double term, int64 count, MemoryContext context);
extern void float_sum_free(FloatSum *sum);

/* Of so many terms, rounded once.  Raises an error if only the rounding makes it infinite. */
extern double float_sum_value(const FloatSum *sum, int64 count);

#endif
