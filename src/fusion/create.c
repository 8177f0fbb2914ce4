/*
 * create.c
 *	  deduplicate() and drop_fusion().
 *
 * The rows that the stream has already are clustered by the coordinator, when it hears of this.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/blame.h"
#include "base/catalog.h"
#include "base/registry.h"
#include "fusion/copy.h"
#include "stream/create.h"
#include "stream/journal.h"
#include "stream/views.h"

enum
{
	ARG_STREAM,
	ARG_DISTANCE,
	ARG_WITHIN,
	ARG_SIMILARITY,
	ARG_REPLACE
};

PG_FUNCTION_INFO_V1(tornado_deduplicate);
PG_FUNCTION_INFO_V1(tornado_drop_fusion);

static Fusion
read_arguments(FunctionCallInfo fcinfo)
{
	Fusion fusion;

	require_argument(fcinfo, ARG_STREAM, "stream");
	require_argument(fcinfo, ARG_DISTANCE, "distance");
	require_argument(fcinfo, ARG_WITHIN, "within");
	require_argument(fcinfo, ARG_SIMILARITY, "similarity");
	fusion = (Fusion){
		.stream = PG_GETARG_OID(ARG_STREAM),
		.distance = PG_GETARG_FLOAT8(ARG_DISTANCE),
		.within = *PG_GETARG_INTERVAL_P(ARG_WITHIN),
		.similarity = PG_GETARG_FLOAT4(ARG_SIMILARITY),
	};
	(void) duration_argument(&fusion.within, "within");
	if (!isfinite(fusion.distance) || fusion.distance < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"distance\" must be finite and not negative"));
	if (isnan(fusion.similarity) || fusion.similarity < 0 || fusion.similarity > 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"similarity\" must be from 0 to 1"));
	return fusion;
}

/* Why the stream cannot be deduplicated, as a sentence; NULL if it can. */
static const char *
obstacle(const Stream *stream)
{
	Relation relation = table_open(stream->relation, NoLock);
	bool has_security = relation->rd_rel->relrowsecurity;

	table_close(relation, NoLock);
	if (has_security)
		return "It has row-level security, and a cluster would tell of rows that a reader may not see.";
	if (stream->sharded)
		return "Its rows are on other nodes.";
	if (!stream->location.attnum)
		return "It has no location column.";
	if (!stream->time.attnum)
		return "It has no time column.";
	if (!stream->text.attnum || stream->text.base_type == TSVECTOROID)
		return "It has no text column of type text or varchar.";
	return fusion_is_copy(stream->relation) ? "It holds the clusters of another stream." : NULL;
}

static bool
same_arguments(const Fusion *a, const Fusion *b)
{
	return a->distance == b->distance && a->similarity == b->similarity &&
		   DatumGetBool(DirectFunctionCall2(interval_eq, IntervalPGetDatum(&a->within),
											IntervalPGetDatum(&b->within)));
}

Datum
tornado_deduplicate(PG_FUNCTION_ARGS)
{
	Fusion fusion = read_arguments(fcinfo);
	const Stream *stream;
	const Fusion *old;

	PreventCommandIfReadOnly("deduplicate()");
	stream_lock_as_owner(fusion.stream, ShareUpdateExclusiveLock);
	stream = stream_get(fusion.stream);
	if (obstacle(stream))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot deduplicate %s", catalog_qualified_name(fusion.stream)),
				errdetail("%s", obstacle(stream)));
	old = fusion_find(fusion.stream);
	if (!old || PG_GETARG_FLAG(ARG_REPLACE))
		blame_forgive((Suspect){SUSPECT_FUSION, fusion.stream});
	if (old && same_arguments(old, &fusion))
		PG_RETURN_VOID();
	if (old && !PG_GETARG_FLAG(ARG_REPLACE))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("%s is already deduplicated, with other arguments",
					   catalog_qualified_name(fusion.stream)),
				errhint("Pass replace => true to cluster its rows anew."));
	registry_require_workers();

	if (old)
	{
		fusion.copy = old->copy;
		fusion.view = old->view;
	}
	else
	{
		copy_create(&fusion, stream);
		copy_define_view(&fusion);
		copy_depend_on_extension(&fusion);
	}
	fusion_store(&fusion);
	journal_mark(RECORD_STREAM, fusion.stream, 0);
	PG_RETURN_VOID();
}

Datum
tornado_drop_fusion(PG_FUNCTION_ARGS)
{
	Oid table = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	const Fusion *fusion = fusion_find(table);

	if (!fusion && PG_GETARG_FLAG(1))
		PG_RETURN_VOID();
	require_argument(fcinfo, 0, "stream");
	PreventCommandIfReadOnly("drop_fusion()");
	stream_lock_as_owner(table, ShareUpdateExclusiveLock);
	if (!views_drop_fused(table))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("%s is not deduplicated", catalog_qualified_name(table)));
	PG_RETURN_VOID();
}
