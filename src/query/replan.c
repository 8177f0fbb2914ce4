/*
 * replan.c
 *	  Draws anew what the catalog says of the plans of shapes that an earlier version has stored.
 *
 * Such shapes come with ALTER EXTENSION UPDATE, and with a dump.  Planning runs their owners' code,
 * so it is left to a worker.  Until then a shape keeps its strategy, and counts as needing the
 * past.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/catalog.h"
#include "query/define.h"
#include "query/replan.h"
#include "stream/follow.h"
#include "stream/shards.h"

typedef struct Replanning
{
	const Shape *stored;
	const Shape *fresh;
} Replanning;

/* Plan the shape as if its owner registered a query of it now. */
static void
plan_anew(void *arg)
{
	Replanning *replanning = arg;
	const Shape *shape = replanning->stored;
	Request request = request_like(shape, (Lifted){shape->query, shape->names});
	ListCell *cell;

	blame_check((Suspect){SUSPECT_SHAPE, shape->id});
	foreach(cell, shape->types)
		request.lifted.values =
			lappend(request.lifted.values, makeNullConst(lfirst_oid(cell), -1, InvalidOid));
	replanning->fresh = define_plan(&request)->shape;
}

/* Follow the tables that the new plan needs as well; false if the owner may not. */
static bool
follow_tables(const Shape *stored, const Shape *fresh)
{
	List *added = list_difference_oid(fresh->followed, stored->followed);
	ListCell *cell;

	foreach(cell, added)
		if (!follow_is_active(lfirst_oid(cell)) &&
			pg_class_aclcheck(lfirst_oid(cell), stored->owner, ACL_TRIGGER) != ACLCHECK_OK)
			return false;
	foreach(cell, added)
		if (!stream_is_sharded(lfirst_oid(cell)))
			follow_start(lfirst_oid(cell));
	return true;
}

static void
store_conclusions(int64 id, const Shape *fresh)
{
	CatalogScan row;

	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(id)) && catalog_lock(&row))
	{
		row.values[SHAPE_INDEXED] = BoolGetDatum(fresh->indexed);
		row.values[SHAPE_NEEDS_PAST] = BoolGetDatum(fresh->needs_past);
		row.values[SHAPE_FOLLOWED] = catalog_regclass_array(fresh->followed);
		catalog_set_text(&row, SHAPE_PLANNED_BY, TORNADO_VERSION);
		catalog_update(&row);
	}
	catalog_end(&row);
}

/* One that cannot be planned stays as it is, and is tried again by the next coordinator. */
static bool
replan_shape(int64 id)
{
	Replanning replanning = {shape_load(id)};
	const Shape *stored = replanning.stored;
	Identity owner;
	bool is_planned;

	if (!stored || !OidIsValid(stored->function))
		return false;
	shape_lock(stored);
	owner = shape_identity(stored);
	owner.suspect = (Suspect){SUSPECT_SHAPE, id};
	guard_enter(&owner);
	is_planned = guard_run(plan_anew, &replanning);
	guard_leave();
	if (!is_planned || !follow_tables(stored, replanning.fresh))
		return false;
	store_conclusions(id, replanning.fresh);
	return stored->indexed != replanning.fresh->indexed ||
		   !equal(stored->followed, replanning.fresh->followed);
}

bool
replan_shapes(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado replanning", ALLOCSET_DEFAULT_SIZES);
	bool has_changed = false;
	List *outdated = NIL;
	CatalogScan scan;
	ListCell *cell;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
		if (!catalog_shape_is_planned(&scan))
			outdated = lappend(outdated, memcpy(palloc(sizeof(int64)),
												&(int64){DatumGetInt64(scan.values[SHAPE_ID])},
												sizeof(int64)));
	catalog_end(&scan);
	foreach(cell, outdated)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		has_changed |= replan_shape(*(int64 *) lfirst(cell));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	return has_changed;
}
