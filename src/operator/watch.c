/*
 * watch.c
 *	  Notices the changes of the system catalogs that may concern a pipeline's plan.
 *
 * An invalidation only says to look: ANALYZE sends them too, and a process that has missed many is
 * told that everything may have changed.  Then the plan is made again and compared.  What the plan
 * names but does not show, such as a function's body, is compared by a digest of who last wrote its
 * rows in the catalogs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_ts_config_map.h"
#include "catalog/pg_ts_dict.h"
#include "common/hashfn.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "operator/watch.h"

struct Watch
{
	bool is_stale;	 /* the catalogs have changed in a way that may concern the plan */
	List *functions; /* hash values of those that it calls */
	uint32 own_hash; /* of the shape's */
	bool watches_all;
	uint64 text_search; /* text_search_changes as of the last look; 0 if it has no use for that */
	uint64 digest;
};

/* Rises with each invalidation of a text search configuration or dictionary. */
static uint64 text_search_changes;

static void
on_text_search_change(Datum arg, int cache, uint32 hash)
{
	text_search_changes++;
}

/* Digests are sums of these, so the order of the rows does not matter. */
static uint64
digest_of_row(HeapTuple row)
{
	return hash_bytes_uint32_extended(HeapTupleHeaderGetRawXmin(row->t_data), 0);
}

static uint64
digest_of_catalog(Oid id)
{
	Relation catalog = table_open(id, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	uint64 digest = 0;
	HeapTuple row;

	while ((row = systable_getnext(scan)))
		digest += digest_of_row(row);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return digest;
}

static uint64
digest_of_text_search(Watch *watch)
{
	static uint64 as_of;
	static uint64 digest;

	if (text_search_changes == 0)
	{
		CacheRegisterSyscacheCallback(TSCONFIGMAP, on_text_search_change, (Datum) 0);
		CacheRegisterSyscacheCallback(TSDICTOID, on_text_search_change, (Datum) 0);
		text_search_changes = 1;
	}
	watch->text_search = text_search_changes;
	if (as_of != watch->text_search)
		digest =
			digest_of_catalog(TSConfigMapRelationId) + digest_of_catalog(TSDictionaryRelationId);
	as_of = watch->text_search;
	return digest;
}

/* Add a row of a system cache, and release it; false if there is none. */
static bool
add_cached(uint64 *digest, HeapTuple row)
{
	if (!row)
		return false;
	*digest += digest_of_row(row);
	ReleaseSysCache(row);
	return true;
}

/*
 * A compiled expression keeps the columns of its row types, and a user's function may search text.
 */
static uint64
take_digest(Watch *watch, const Survey *survey)
{
	uint64 digest = survey->searches_text || watch->watches_all ? digest_of_text_search(watch) : 0;
	ListCell *cell;

	foreach(cell, survey->functions)
		(void) add_cached(&digest, SearchSysCache1(PROCOID, ObjectIdGetDatum(lfirst_oid(cell))));
	foreach(cell, survey->composites)
		for (AttrNumber i = 1;
			 add_cached(&digest, SearchSysCache2(ATTNUM, ObjectIdGetDatum(lfirst_oid(cell)),
												 Int16GetDatum(i)));)
			i++;
	return digest;
}

static uint32
function_hash(Oid function)
{
	return GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function));
}

/* A policy, or a function that is not in C, may call any other. */
Watch *
watch_create(const ShapePlan *plan)
{
	Watch *watch = palloc0(sizeof(Watch));
	ListCell *cell;

	watch->watches_all = plan->has_policies;
	foreach(cell, plan->survey->functions)
	{
		Oid function = lfirst_oid(cell);

		watch->functions = lappend_int(watch->functions, (int) function_hash(function));
		watch->watches_all |=
			!geo_owns_function(function) && get_func_namespace(function) != catalog_namespace();
	}
	watch->own_hash = function_hash(plan->shape->function);
	watch->digest = take_digest(watch, plan->survey);
	return watch;
}

bool
watch_is_stale(const Watch *watch)
{
	return watch->is_stale ||
		   (watch->text_search != 0 && watch->text_search != text_search_changes);
}

void
pipeline_relation_changed(Pipeline *pipeline, Oid relation)
{
	if (pipeline->plan && pipeline->watch)
		pipeline->watch->is_stale |= !OidIsValid(relation) ||
									 list_member_oid(pipeline->plan->survey->relations, relation) ||
									 list_member_oid(pipeline->plan->survey->composites, relation);
}

void
pipeline_function_changed(Pipeline *pipeline, uint32 hash)
{
	Watch *watch = pipeline->watch;
	bool is_called = watch && list_member_int(watch->functions, (int) hash);

	if (!watch)
		return;
	watch->is_stale |= hash == 0 || hash == watch->own_hash || is_called || watch->watches_all;
}

bool
watch_confirm(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	const Shape *shape;
	const ShapePlan *fresh;
	bool is_redefined;

	pipeline->watch->is_stale = false;
	is_redefined = take_digest(pipeline->watch, plan->survey) != pipeline->watch->digest;
	shape = shape_load(pipeline->id);
	if (!shape && !shape_is_retired(pipeline->id))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg(DEFINITION_GONE));
	if (!shape || !OidIsValid(shape->function))
		return true;
	if (shape->owner != pipeline->identity.role ||
		!same_strings(shape_identity(shape).settings, pipeline->identity.settings))
		return false;
	fresh = plan_to_run(shape);
	if (plan->general == STATE_TOO_LARGE)
		fresh = plan_general(shape, plan->general);
	return plan_equal(fresh, plan) && (!is_redefined || plan->general);
}
