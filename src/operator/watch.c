/*
 * watch.c
 *	  Notices the changes of the system catalogs that may concern a pipeline's plan.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "operator/watch.h"

struct Watch
{
	bool is_stale;	   /* the catalogs have changed in a way that may concern the plan */
	bool is_redefined; /* a function that it calls has */
	List *functions;   /* hash values of those */
	uint32 own_hash;   /* of the shape's */
	bool watches_all;
};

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
	return watch;
}

bool
watch_is_stale(const Watch *watch)
{
	return watch->is_stale;
}

void
pipeline_relation_changed(Pipeline *pipeline, Oid relation)
{
	if (pipeline->plan && pipeline->watch)
		pipeline->watch->is_stale |=
			!OidIsValid(relation) || list_member_oid(pipeline->plan->survey->relations, relation);
}

void
pipeline_function_changed(Pipeline *pipeline, uint32 hash)
{
	Watch *watch = pipeline->watch;
	bool is_called = watch && list_member_int(watch->functions, (int) hash);

	if (!watch)
		return;
	watch->is_stale |= hash == 0 || hash == watch->own_hash || is_called || watch->watches_all;
	watch->is_redefined |= is_called;
}

bool
watch_confirm(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	const Shape *shape;
	const ShapePlan *fresh;

	pipeline->watch->is_stale = false;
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
	return plan_equal(fresh, plan) && (!pipeline->watch->is_redefined || plan->general);
}
