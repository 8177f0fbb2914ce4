/*
 * follow.c
 *	  The triggers that make a table followed.
 *
 * Rows are captured by a row trigger that always fires, because a statement trigger sees neither a
 * write straight to a partition nor one by logical replication.  The triggers are ordinary ones, so
 * that a dump has them and restores them after the rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "base/catalog.h"
#include "stream/follow.h"
#include "stream/shards.h"

typedef struct CaptureTrigger
{
	Oid oid;
	Oid relation;
	Oid parent;
	bool for_rows;
	char enabled;
	NameData name;
	TransactionId version; /* of its row in the catalog */
} CaptureTrigger;

const char *
follow_obstacle(Oid relation)
{
	char kind = get_rel_relkind(relation);

	if (kind == RELKIND_FOREIGN_TABLE)
		return "a foreign table";
	if (kind == RELKIND_MATVIEW)
		return "a materialized view";
	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		return "not a table";
	/* Of ours, only a fusion's copy can be. */
	if (IsCatalogRelationOid(relation) ||
		(get_rel_namespace(relation) == catalog_namespace() && !follow_is_active(relation)))
		return "a system table";
	if (get_rel_persistence(relation) == RELPERSISTENCE_TEMP)
		return "a temporary table";
	if (kind == RELKIND_RELATION && find_inheritance_children(relation, NoLock) != NIL)
		return "a table that others inherit from";
	return NULL;
}

/* Our triggers with this value in a column of pg_trigger.  Takes no lock on their tables. */
static List *
find_triggers(Oid index, AttrNumber column, Oid value)
{
	Oid function = catalog_function("capture", 0, NULL);
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	List *found = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan(catalog, index, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)))
	{
		Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
		CaptureTrigger *trigger;

		if (form->tgfoid != function)
			continue;
		trigger = palloc(sizeof(CaptureTrigger));
		*trigger = (CaptureTrigger){form->oid,
									form->tgrelid,
									form->tgparentid,
									TRIGGER_FOR_ROW(form->tgtype) != 0,
									form->tgenabled,
									form->tgname,
									HeapTupleHeaderGetRawXmin(tuple->t_data)};
		found = lappend(found, trigger);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

static List *
triggers_of(Oid relation)
{
	return find_triggers(TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, relation);
}

/* The table's own trigger of a kind, not a clone; or InvalidOid. */
static Oid
own_trigger(Oid relation, bool for_rows)
{
	ListCell *cell;

	foreach(cell, triggers_of(relation))
	{
		const CaptureTrigger *trigger = lfirst(cell);

		if (trigger->for_rows == for_rows && !OidIsValid(trigger->parent))
			return trigger->oid;
	}
	return InvalidOid;
}

bool
follow_is_active(Oid relation)
{
	return OidIsValid(own_trigger(relation, true));
}

Oid
follow_root(Oid trigger)
{
	for (;;)
	{
		List *found = find_triggers(TriggerOidIndexId, Anum_pg_trigger_oid, trigger);
		const CaptureTrigger *link = found ? linitial(found) : NULL;

		if (!link || !link->for_rows)
			return InvalidOid;
		if (!OidIsValid(link->parent))
			return link->relation;
		trigger = link->parent;
	}
}

uint64
follow_capture_version(Oid table, Oid followed)
{
	ListCell *cell;

	foreach(cell, triggers_of(table))
	{
		const CaptureTrigger *trigger = lfirst(cell);

		if (trigger->for_rows && trigger->enabled == TRIGGER_FIRES_ALWAYS &&
			(OidIsValid(trigger->parent) ? follow_root(trigger->parent) : table) == followed)
			return (uint64) trigger->oid << 32 | trigger->version;
	}
	return 0;
}

List *
follow_roots(Oid relation)
{
	List *roots = NIL;
	ListCell *cell;

	foreach(cell, triggers_of(relation))
	{
		Oid root = follow_root(((CaptureTrigger *) lfirst(cell))->oid);

		if (OidIsValid(root))
			roots = list_append_unique_oid(roots, root);
	}
	return roots;
}

/* As the extension's owner, since the partitions may belong to others. */
static void
create_trigger(Oid relation, bool for_rows)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	Oid user;
	int context;

	/* A partition that is followed itself has the clone of its parent's trigger, too. */
	statement->trigname =
		for_rows ? makeObjectName("tornado", get_rel_name(relation), "rows") : "tornado_truncate";
	statement->relation = makeRangeVar(NULL, get_rel_name(relation), -1);
	statement->row = for_rows;
	statement->timing = for_rows ? TRIGGER_TYPE_AFTER : TRIGGER_TYPE_BEFORE;
	statement->events = for_rows ? TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE
								 : TRIGGER_TYPE_TRUNCATE;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(catalog_owner(), context | SECURITY_LOCAL_USERID_CHANGE);
	CreateTriggerFiringOn(statement, NULL, relation, InvalidOid, InvalidOid, InvalidOid,
						  catalog_function("capture", 0, NULL), InvalidOid, NULL, false, false,
						  TRIGGER_FIRES_ALWAYS);
	SetUserIdAndSecContext(user, context);
	CommandCounterIncrement();
}

void
follow_partition(Oid partition)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(partition, ShareRowExclusiveLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE &&
			!OidIsValid(own_trigger(lfirst_oid(cell), false)))
			create_trigger(lfirst_oid(cell), false);
}

void
follow_start(Oid relation)
{
	if (follow_is_active(relation))
		return;

	/* This waits for every writer that would go uncaptured, and for others who do the same. */
	LockRelationOid(relation, ShareRowExclusiveLock);
	if (!follow_is_active(relation))
		create_trigger(relation, true);
	follow_partition(relation);
}

bool
follow_repair(Oid relation)
{
	bool is_whole = follow_is_active(relation);
	ListCell *cell;

	foreach(cell, find_all_inheritors(relation, NoLock, NULL))
		is_whole &= get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE ||
					OidIsValid(own_trigger(lfirst_oid(cell), false));
	if (is_whole || stream_is_sharded(relation))
		return false;
	follow_start(relation);
	follow_partition(relation);
	return true;
}

/* ENABLE TRIGGER leaves a trigger that does not fire for replication. */
void
follow_fire_always(Oid relation)
{
	ListCell *cell;

	foreach(cell, triggers_of(relation))
	{
		const CaptureTrigger *trigger = lfirst(cell);

		if (trigger->enabled == TRIGGER_FIRES_ON_ORIGIN)
			catalog_execute_as(GetUserId(), psprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s",
													 catalog_qualified_name(relation),
													 quote_identifier(NameStr(trigger->name))));
	}
}

/* The tables of the live shapes, if asked for, and of all that need their past, if asked for. */
static List *
tables_of_shapes(bool live, bool needing_past)
{
	CatalogScan scan;
	List *tables = NIL;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
		if ((live && scan.nulls[SHAPE_RETIRED]) ||
			(needing_past &&
			 (DatumGetBool(scan.values[SHAPE_NEEDS_PAST]) || !catalog_shape_is_planned(&scan))))
			tables =
				list_concat_unique_oid(tables, catalog_regclass_list(scan.values[SHAPE_FOLLOWED]));
	catalog_end(&scan);
	return tables;
}

List *
follow_list(void)
{
	return tables_of_shapes(true, false);
}

bool
follow_needs_past(Oid relation)
{
	return list_member_oid(tables_of_shapes(false, true), relation);
}

static bool
is_needed(Oid relation, bool for_past)
{
	CatalogScan scan;
	bool is_stream = catalog_find(&scan, "stream_catalog", NULL, ObjectIdGetDatum(relation));

	catalog_end(&scan);
	return is_stream ? !stream_is_sharded(relation)
					 : list_member_oid(tables_of_shapes(true, for_past), relation);
}

static void
drop_trigger(Oid trigger)
{
	ObjectAddress address;

	if (!OidIsValid(trigger))
		return;
	ObjectAddressSet(address, TriggerRelationId, trigger);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

void
follow_unpartition(Oid partition)
{
	ListCell *cell;

	foreach(cell, OidIsValid(partition) ? find_all_inheritors(partition, NoLock, NULL) : NIL)
		if (follow_roots(lfirst_oid(cell)) == NIL)
			drop_trigger(own_trigger(lfirst_oid(cell), false));
}

bool
follow_release(Oid relation, bool for_past)
{
	ListCell *cell;

	if (!follow_is_active(relation) || is_needed(relation, for_past))
		return true;
	foreach(cell, find_all_inheritors(relation, NoLock, NULL))
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessExclusiveLock))
			return false;
	if (is_needed(relation, for_past))
		return true;
	drop_trigger(own_trigger(relation, true));
	follow_unpartition(relation);
	return true;
}
