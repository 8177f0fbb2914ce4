/*
 * axis.h
 *	  Puts numbers, times and ranges of them on a line of doubles.
 *
 * If PostgreSQL finds a <= b, for any two types that it can compare without a time zone, then the
 * position of a is at most that of b.  Different values may have the same position.
 */
#ifndef TORNADO_AXIS_H
#define TORNADO_AXIS_H

/* Closed.  The ends may be infinite, never NaN. */
typedef struct Span
{
	double low;
	double high;
} Span;

/* Is the type one that has positions, or a range or multirange of one?  Domains are not. */
extern bool axis_has_type(Oid type);

/* The type of a range's or multirange's ends; any other type itself. */
extern Oid axis_scalar_type(Oid type);

/* The positions that a value covers.  An empty range is within every range, and so covers all. */
extern Span axis_span(Oid type, Datum value);

#endif
