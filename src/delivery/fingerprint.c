/*
 * fingerprint.c
 *	  A hash of values as a feed shows them.
 *
 * Indexes hold these hashes, so a change of the JSON of any value needs a function of another name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/cryptohash.h"
#include "common/sha2.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/typcache.h"

#include "base/catalog.h"
#include "delivery/fingerprint.h"

/* For the records of one type. */
typedef struct RecordCache
{
	Oid type;
	int32 typmod;
	TupleDesc desc;
	Fingerprinter fingerprinter;
} RecordCache;

PG_FUNCTION_INFO_V1(tornado_fingerprint);

/* The names of the columns play no part. */
Fingerprinter
fingerprinter_create(TupleDesc desc, List *columns)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		int number = foreach_current_index(cell) + 1;
		Const *value =
			makeNullConst(TupleDescAttr(desc, lfirst_int(cell))->atttypid, -1, InvalidOid);

		targets = lappend(targets, makeTargetEntry((Expr *) value, (AttrNumber) number,
												   psprintf("%d", number), false));
	}
	return (Fingerprinter){columns, row_writer_create(targets)};
}

static void
write_in_one_style(RowWriter *writer, StringInfo json, const Datum *values, const bool *nulls)
{
	TextStyle style = text_style_exact();
	int bytes_style = bytea_output;

	bytea_output = BYTEA_OUTPUT_HEX;
	PG_TRY();
	{
		row_writer_write_json(writer, json, values, nulls);
	}
	PG_FINALLY();
	{
		bytea_output = bytes_style;
		text_style_restore(style);
	}
	PG_END_TRY();
}

/* A cryptographic hash, since a collision that a user could contrive would delete the wrong row. */
pg_uuid_t
fingerprint(const Fingerprinter *fingerprinter, const Datum *values, const bool *nulls)
{
	int count = list_length(fingerprinter->columns);
	Datum *chosen = palloc(sizeof(Datum) * count);
	bool *chosen_nulls = palloc(sizeof(bool) * count);
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	pg_cryptohash_ctx *hash;
	StringInfoData json;
	pg_uuid_t result;

	for (int i = 0; i < count; i++)
	{
		chosen[i] = values[list_nth_int(fingerprinter->columns, i)];
		chosen_nulls[i] = nulls[list_nth_int(fingerprinter->columns, i)];
	}
	initStringInfo(&json);
	write_in_one_style(fingerprinter->writer, &json, chosen, chosen_nulls);
	hash = pg_cryptohash_create(PG_SHA256);
	if (pg_cryptohash_init(hash) < 0 ||
		pg_cryptohash_update(hash, (const uint8 *) json.data, json.len) < 0 ||
		pg_cryptohash_final(hash, digest, sizeof(digest)) < 0)
		elog(ERROR, "could not compute a fingerprint: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
	memcpy(result.data, digest, UUID_LEN);
	return result;
}

char *
fingerprint_expression(const char *alias, List *names)
{
	StringInfoData call;
	ListCell *cell;

	initStringInfo(&call);
	appendStringInfoString(&call, TORNADO_SCHEMA ".fingerprint(ROW(");
	foreach(cell, names)
		appendStringInfo(&call, "%s%s", foreach_current_index(cell) > 0 ? ", " : "",
						 quote_qualified_identifier(alias, lfirst(cell)));
	appendStringInfoString(&call, "))");
	return call.data;
}

static const RecordCache *
cache_for(FmgrInfo *function, HeapTupleHeader record)
{
	RecordCache *cache = function->fn_extra;
	List *columns = NIL;
	MemoryContext caller;

	if (cache && cache->type == HeapTupleHeaderGetTypeId(record) &&
		cache->typmod == HeapTupleHeaderGetTypMod(record))
		return cache;
	caller = MemoryContextSwitchTo(function->fn_mcxt);
	cache = palloc(sizeof(RecordCache));
	cache->type = HeapTupleHeaderGetTypeId(record);
	cache->typmod = HeapTupleHeaderGetTypMod(record);
	cache->desc = lookup_rowtype_tupdesc_copy(cache->type, cache->typmod);
	for (int i = 0; i < cache->desc->natts; i++)
		if (!TupleDescAttr(cache->desc, i)->attisdropped)
			columns = lappend_int(columns, i);
	cache->fingerprinter = fingerprinter_create(cache->desc, columns);
	MemoryContextSwitchTo(caller);
	return function->fn_extra = cache;
}

Datum
tornado_fingerprint(PG_FUNCTION_ARGS)
{
	HeapTupleHeader record = PG_GETARG_HEAPTUPLEHEADER(0);
	const RecordCache *cache = cache_for(fcinfo->flinfo, record);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(record), .t_data = record};
	Datum *values = palloc(sizeof(Datum) * cache->desc->natts);
	bool *nulls = palloc(sizeof(bool) * cache->desc->natts);
	pg_uuid_t *result = palloc(sizeof(pg_uuid_t));

	heap_deform_tuple(&tuple, cache->desc, values, nulls);
	*result = fingerprint(&cache->fingerprinter, values, nulls);
	PG_RETURN_UUID_P(result);
}
