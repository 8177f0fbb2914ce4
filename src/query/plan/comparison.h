/*
 * comparison.h
 *	  The tests of two operands that a key can be made of.
 */
#ifndef TORNADO_COMPARISON_H
#define TORNADO_COMPARISON_H

#include "query/plan/join_plan.h"

/* A test that cannot hold if an operand is NULL.  Its kind is that of a key of the second one. */
typedef struct Comparison
{
	KeyKind kind;
	Expr *operands[2];
	bool symmetric; /* if not, only the second can be the stored row's */
	Expr *amount;	/* a distance or a threshold, as float8; or NULL */
	Expr *limit;	/* the part of the test that the amount is worked out from */
	bool is_total;	/* it is NULL only if one of its arguments is */
	GeoFrame frame;
	TextCall text;
	Split splits[2];
	Oid hash_functions[2];
	Oid collation;
	Oid types[2]; /* of the operands of a KEY_RANGE, KEY_BELOW or KEY_ABOVE */
	VectorDistance distance;
} Comparison;

#define MAX_READINGS 2

/*
 * The ways to read an expression as a comparison, the sharpest first; returns their number.  A
 * limit on a distance compares two places, and also two numbers.
 */
extern int comparison_readings(Expr *expr, Comparison *readings);

/* The kind of a key of the first operand. */
extern KeyKind comparison_mirror(KeyKind kind);

#endif
