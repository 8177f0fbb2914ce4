/*
 * pgvector.c
 *	  Knows pgvector's distances and reads its values, without needing pgvector.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "base/extension.h"
#include "value/pgvector.h"

/* How both types are stored.  That is pgvector's format on disk, and so does not change. */
typedef struct StoredVector
{
	int32 header;
	int16 dimensions;
	int16 unused;
	char values[FLEXIBLE_ARRAY_MEMBER];
} StoredVector;

typedef struct Spelling
{
	const char *name;
	Metric metric;
	bool is_negated;
} Spelling;

/* An operator is known by its function.  The L1 distance is never less than the Euclidean. */
static const Spelling spellings[] = {
	{"cosine_distance", METRIC_COSINE},
	{"l2_distance", METRIC_EUCLIDEAN},
	{"l1_distance", METRIC_EUCLIDEAN},
	{"vector_negative_inner_product", METRIC_NEGATIVE_PRODUCT},
	{"halfvec_negative_inner_product", METRIC_NEGATIVE_PRODUCT},
	{"inner_product", METRIC_NEGATIVE_PRODUCT, true},
};

bool
pgvector_has_type(Oid type)
{
	Oid schema = type >= FirstNormalObjectId ? extension_schema("vector") : InvalidOid;

	return OidIsValid(schema) &&
		   (type == schema_type(schema, "vector") || type == schema_type(schema, "halfvec"));
}

bool
pgvector_recognise(Oid function, VectorDistance *distance)
{
	const char *name = get_func_name(function);

	for (size_t i = 0; name && i < lengthof(spellings); i++)
	{
		Oid schema = get_func_namespace(function);
		Oid *types;
		int count;

		if (strcmp(name, spellings[i].name) != 0 || !extension_has_function("vector", function))
			continue;
		(void) get_func_signature(function, &types, &count);
		*distance = (VectorDistance){spellings[i].metric, .is_negated = spellings[i].is_negated};
		distance->is_half = count == 2 && types[0] == schema_type(schema, "halfvec");
		return distance->is_half || (count == 2 && types[0] == schema_type(schema, "vector"));
	}
	return false;
}

/* An IEEE half has a sign, 5 bits of exponent and 10 of fraction.  pgvector stores finite ones. */
static float
half_to_float(uint16 half)
{
	int exponent = half >> 10 & 0x1F;
	int fraction = half & 0x3FF;
	int64 steps = exponent == 0 ? fraction : (int64) (fraction | 0x400) << (exponent - 1);

	return (float) (half & 0x8000 ? -steps : steps) * 0x1p-24F;
}

void
pgvector_quantise(const VectorDistance *distance, Datum value, double limit, Embedding *embedding)
{
	const StoredVector *vector = (const StoredVector *) PG_DETOAST_DATUM(value);
	const float *values = (const float *) vector->values;

	if (distance->is_half)
	{
		float *widened = palloc(sizeof(float) * vector->dimensions);

		for (int i = 0; i < vector->dimensions; i++)
			widened[i] = half_to_float(((const uint16 *) vector->values)[i]);
		values = widened;
	}
	embedding_quantise(embedding, distance->metric, values, vector->dimensions, limit);
}
