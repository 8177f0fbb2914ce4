/*
 * elements.c
 *	  Turns a value, an array or a JSON document into terms: a hash for each of its elements.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/jsonb.h"
#include "utils/typcache.h"

#include "text/terms.h"
#include "value/elements.h"

/* Hashes are gathered as bytes, which their terms then point into. */
static void
append_hash(StringInfo hashes, uint32 hash)
{
	appendBinaryStringInfo(hashes, (const char *) &hash, sizeof(hash));
}

static TermList
terms_of_hashes(const char *hashes, int count)
{
	TermList terms = {terms_allocate(count), count};

	for (int i = 0; i < count; i++)
		terms.terms[i] = term_make(hashes + i * sizeof(uint32), sizeof(uint32));
	return terms;
}

int
elements_of_array(Datum array, Datum **values)
{
	ArrayType *plain = DatumGetArrayTypeP(array);
	const TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(plain), 0);
	bool *nulls;
	int count;
	int kept = 0;

	deconstruct_array(plain, type->type_id, type->typlen, type->typbyval, type->typalign, values,
					  &nulls, &count);
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			(*values)[kept++] = (*values)[i];
	return kept;
}

/* A position in an array is no part of a path, since @> ignores it. */
static void
hash_leaves(StringInfo hashes, JsonbContainer *container, uint32 path)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbIteratorToken token;
	JsonbValue value;
	uint32 hash = path;

	check_stack_depth();
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_KEY)
			JsonbHashScalarValue(&value, &hash);
		if (token != WJB_VALUE && token != WJB_ELEM)
			continue;
		if (value.type == jbvBinary)
			hash_leaves(hashes, value.val.binary.data, hash);
		else
		{
			JsonbHashScalarValue(&value, &hash);
			append_hash(hashes, hash);
		}
		hash = path;
	}
}

static void
hash_keys(StringInfo hashes, JsonbContainer *container)
{
	JsonbIterator *iterator = JsonbIteratorInit(container);
	JsonbIteratorToken token;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_KEY || (token == WJB_ELEM && value.type == jbvString))
			append_hash(hashes,
						hash_bytes((unsigned char *) value.val.string.val, value.val.string.len));
}

static TermList
json_terms(Split split, Jsonb *document)
{
	StringInfoData hashes;

	initStringInfo(&hashes);
	if (split == SPLIT_JSON_KEYS)
		hash_keys(&hashes, &document->root);
	else
		hash_leaves(&hashes, &document->root, 0);
	return terms_of_hashes(hashes.data, (int) (hashes.len / sizeof(uint32)));
}

TermList
elements_terms(Split split, Oid hash_function, Oid collation, Datum value)
{
	Datum *values = &value;
	FmgrInfo function;
	uint32 *hashes;
	int count = 1;

	if (split == SPLIT_JSON_LEAVES || split == SPLIT_JSON_KEYS)
		return json_terms(split, DatumGetJsonbP(value));
	if (split == SPLIT_ARRAY)
		count = elements_of_array(value, &values);
	hashes = palloc(count * sizeof(uint32));
	fmgr_info(hash_function, &function);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		hashes[i] = DatumGetUInt32(FunctionCall1Coll(&function, collation, values[i]));
	}
	return terms_of_hashes((const char *) hashes, count);
}
