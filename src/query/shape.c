/*
 * shape.c
 *	  What queries that differ only in constants share, and how it is stored.
 *
 * The SELECT is the body of a BEGIN ATOMIC function, which is never called.  It is there because
 * PostgreSQL keeps such a body valid through renames, dumps and upgrades, refuses to drop what it
 * depends on, and gives it an owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/deed.h"
#include "query/setting_values.h"
#include "query/shape.h"
#include "stream/journal.h"

#define NAME_PREFIX "shape_"

/* A retired shape's tree is readable only by the server version that wrote it. */
#define RETIRED_STAMP "1 " PG_MAJORVERSION " "

/* Shapes, with only id and owner, whose functions the transaction of this time has dropped. */
static List *dropped;
static TimestampTz dropped_in;

Identity
shape_identity(const Shape *shape)
{
	return identity_make(shape->owner, setting_values_to_apply(shape->settings));
}

int64
shape_named(const char *name)
{
	return deed_named("shape", name);
}

/* A copy of the function's row of pg_proc, or NULL. */
static HeapTuple
find_function(int64 id)
{
	char name[NAMEDATALEN];
	CatCList *list;
	HeapTuple found = NULL;

	snprintf(name, sizeof(name), NAME_PREFIX INT64_FORMAT, id);
	list = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	for (int i = 0; i < list->n_members; i++)
		if (((Form_pg_proc) GETSTRUCT(&list->members[i]->tuple))->pronamespace ==
			catalog_namespace())
			found = heap_copytuple(&list->members[i]->tuple);
	ReleaseSysCacheList(list);
	return found;
}

Oid
shape_function(int64 id)
{
	HeapTuple function = find_function(id);

	return function ? ((Form_pg_proc) GETSTRUCT(function))->oid : InvalidOid;
}

bool
shape_lock_alone(int64 id)
{
	Oid function = shape_function(id);

	if (OidIsValid(function))
		LockDatabaseObject(ProcedureRelationId, function, 0, AccessExclusiveLock);
	return OidIsValid(function) && shape_function(id) == function;
}

void
shape_drop_function(int64 id)
{
	if (!shape_lock_alone(id))
		return;
	deed_drop(shape_function(id));
	CommandCounterIncrement();
}

Oid
shape_owner(int64 id)
{
	HeapTuple function = find_function(id);
	ListCell *cell;

	if (function)
		return ((Form_pg_proc) GETSTRUCT(function))->proowner;
	foreach(cell, dropped_in == GetCurrentTransactionStartTimestamp() ? dropped : NIL)
		if (((Shape *) lfirst(cell))->id == id)
			return ((Shape *) lfirst(cell))->owner;
	return catalog_owner();
}

void
shape_note_drop(Oid function)
{
	const char *name = get_func_name(function);
	int64 id = name && get_func_namespace(function) == catalog_namespace() ? shape_named(name) : 0;
	MemoryContext caller;
	Shape *shape;

	if (id == 0 || !find_function(id))
		return;
	if (dropped_in != GetCurrentTransactionStartTimestamp())
	{
		list_free_deep(dropped);
		dropped = NIL;
		dropped_in = GetCurrentTransactionStartTimestamp();
	}
	shape = MemoryContextAllocZero(TopMemoryContext, sizeof(Shape));
	shape->id = id;
	shape->owner = shape_owner(id);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	dropped = lcons(shape, dropped);
	MemoryContextSwitchTo(caller);
}

bool
shape_is_retired(int64 id)
{
	CatalogScan row;
	bool is_retired =
		!catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(id)) || !row.nulls[SHAPE_RETIRED];

	catalog_end(&row);
	return is_retired;
}

/* The owner can replace the function by anything, so its body may not be one SELECT. */
static void
read_function(Shape *shape, HeapTuple tuple)
{
	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);
	bool is_null;
	Datum stored = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_null);
	Node *body = is_null ? NULL : stringToNode(TextDatumGetCString(stored));

	while (body && IsA(body, List) && list_length((List *) body) == 1)
		body = linitial((List *) body);
	if (body && IsA(body, Query) && ((Query *) body)->commandType == CMD_SELECT &&
		!((Query *) body)->hasModifyingCTE)
		shape->query = (Query *) body;
	shape->function = function->oid;
	shape->owner = function->proowner;
	for (int i = 0; i < function->pronargs; i++)
		shape->types = lappend_oid(shape->types, function->proargtypes.values[i]);
}

static void
read_retired(Shape *shape, const char *text)
{
	List *parts;

	if (strncmp(text, RETIRED_STAMP, strlen(RETIRED_STAMP)) != 0)
		return;
	parts = stringToNode(text + strlen(RETIRED_STAMP));
	shape->query = linitial(parts);
	shape->types = lsecond(parts);
	shape->owner = linitial_oid(lthird(parts));
}

/* The function is looked up first: if it is gone, the row shows why. */
Shape *
shape_load(int64 id)
{
	HeapTuple function = find_function(id);
	Shape *shape = palloc0(sizeof(Shape));
	CatalogScan row;

	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(id)))
	{
		shape->id = id;
		shape->changes = DatumGetBool(row.values[SHAPE_CHANGES]);
		shape->indexed = DatumGetBool(row.values[SHAPE_INDEXED]);
		shape->needs_past = DatumGetBool(row.values[SHAPE_NEEDS_PAST]);
		shape->sharded = DatumGetBool(row.values[SHAPE_SHARDED]);
		shape->stepwise = DatumGetBool(row.values[SHAPE_STEPWISE]);
		shape->action.kind = (ActionKind) DatumGetChar(row.values[SHAPE_ACTION]);
		shape->names = catalog_text_list(row.values[SHAPE_PARAMETERS]);
		shape->settings = catalog_text_list(row.values[SHAPE_SETTINGS]);
		shape->followed = catalog_regclass_list(row.values[SHAPE_FOLLOWED]);
		shape->streams = catalog_regclass_list(row.values[SHAPE_STREAMS]);
		shape->masters = catalog_regclass_list(row.values[SHAPE_MASTERS]);
		if (!row.nulls[SHAPE_RETIRED])
			read_retired(shape, TextDatumGetCString(row.values[SHAPE_RETIRED]));
		else if (function)
			read_function(shape, function);
	}
	catalog_end(&row);
	if (shape->query && shape->query->targetList)
	{
		const char *first = linitial_node(TargetEntry, shape->query->targetList)->resname;

		shape->action.role = shape->owner;
		namestrcpy(&shape->action.column, first ? first : "");
	}
	return shape->query ? shape : NULL;
}

bool
same_strings(List *a, List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = 0; i < list_length(a); i++)
		if (strcmp(list_nth(a, i), list_nth(b, i)) != 0)
			return false;
	return true;
}

static bool
same_shape(const Shape *a, const Shape *b)
{
	return a->owner == b->owner && a->changes == b->changes && a->indexed == b->indexed &&
		   a->sharded == b->sharded && a->stepwise == b->stepwise &&
		   a->action.kind == b->action.kind && equal(a->query, b->query) &&
		   equal(a->types, b->types) && equal(a->streams, b->streams) &&
		   equal(a->masters, b->masters) && equal(a->followed, b->followed) &&
		   same_strings(a->names, b->names) && same_strings(a->settings, b->settings);
}

void
shape_lock(const Shape *shape)
{
	LockDatabaseObject(ProcedureRelationId, shape->function, 0, AccessShareLock);
}

/* The key only narrows the search.  One that a rename has outdated costs a second shape. */
static bool
adopt_equal(Shape *shape, int64 key)
{
	CatalogScan scan;

	catalog_scan(&scan, "shape_catalog", "shape_catalog_key", NULL);
	catalog_where(&scan, SHAPE_KEY, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(key));
	while (!OidIsValid(shape->function) && catalog_next(&scan))
	{
		const Shape *stored = shape_load(DatumGetInt64(scan.values[SHAPE_ID]));

		if (!stored || !OidIsValid(stored->function) || !same_shape(shape, stored))
			continue;
		shape_lock(stored);
		if (!SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(stored->function)))
			continue;
		shape->id = stored->id;
		shape->function = stored->function;
	}
	catalog_end(&scan);
	return OidIsValid(shape->function);
}

/* Replaces the function if the shape has one. */
static void
create_function(Shape *shape)
{
	oidvector *types = buildoidvector(NULL, list_length(shape->types));
	const Datum none = PointerGetDatum(NULL);
	ObjectAddress function;
	ObjectAddress extension;

	/* A dump of the schema alone has the functions, but starts the ids afresh. */
	if (!OidIsValid(shape->function))
		shape_drop_function(shape->id);
	for (int i = 0; i < types->dim1; i++)
		types->values[i] = list_nth_oid(shape->types, i);
	function = ProcedureCreate(
		psprintf(NAME_PREFIX INT64_FORMAT, shape->id), catalog_namespace(),
		OidIsValid(shape->function), false, VOIDOID, shape->owner, SQLlanguageId, InvalidOid, "",
		NULL, (Node *) list_make1(list_make1(shape->query)), PROKIND_FUNCTION, false, false, false,
		PROVOLATILE_STABLE, PROPARALLEL_UNSAFE, types, none, none, none, NIL,
		PROCEDURE_CREATE_NO_TRANSFORMS, none, InvalidOid, 100, 0);
	ObjectAddressSet(extension, ExtensionRelationId, catalog_extension());
	recordDependencyOn(&function, &extension, DEPENDENCY_AUTO_EXTENSION);
	shape->function = function.objectId;
}

void
shape_redefine(Shape *shape)
{
	Assert(OidIsValid(shape->function));
	create_function(shape);
}

void
shape_store(Shape *shape)
{
	const char *text = pg_get_querydef(copyObjectImpl(shape->query), false);
	int64 key =
		(int64) hash_bytes_extended((const unsigned char *) text, (int) strlen(text), shape->owner);
	Datum values[SHAPE_COLUMNS];
	bool nulls[SHAPE_COLUMNS] = {[SHAPE_RETIRED] = true};

	if (shape->id != 0)
		catalog_remove("shape_catalog", Int64GetDatum(shape->id));
	else if (adopt_equal(shape, key))
		return;
	else
		shape->id = catalog_next_id();
	create_function(shape);
	values[SHAPE_ID] = Int64GetDatum(shape->id);
	values[SHAPE_KEY] = Int64GetDatum(key);
	values[SHAPE_CHANGES] = BoolGetDatum(shape->changes);
	values[SHAPE_INDEXED] = BoolGetDatum(shape->indexed);
	values[SHAPE_PARAMETERS] = catalog_text_array(shape->names);
	values[SHAPE_SETTINGS] = catalog_text_array(shape->settings);
	values[SHAPE_FOLLOWED] = catalog_regclass_array(shape->followed);
	values[SHAPE_STREAMS] = catalog_regclass_array(shape->streams);
	values[SHAPE_MASTERS] = catalog_regclass_array(shape->masters);
	values[SHAPE_NEEDS_PAST] = BoolGetDatum(shape->needs_past);
	values[SHAPE_SHARDED] = BoolGetDatum(shape->sharded);
	values[SHAPE_PLANNED_BY] = CStringGetTextDatum(TORNADO_VERSION);
	values[SHAPE_STEPWISE] = BoolGetDatum(shape->stepwise);
	values[SHAPE_ACTION] = CharGetDatum((char) shape->action.kind);
	catalog_insert("shape_catalog", values, nulls);
}

/* Take the lock that dropping the function takes, if it is free. */
static bool
try_lock_for_drop(Oid function)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ProcedureRelationId, function, 0);
	if (LockAcquire(&tag, AccessExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

/*
 * The function must go now, so that the same transaction can drop the tables.  But rows written
 * earlier may still wait for the shape's last query, so its tree stays until they have passed.
 */
bool
shape_release(int64 id)
{
	const Shape *shape;
	const char *retired = "";
	CatalogScan row;

	if (catalog_shape_has_queries(id))
		return true;
	shape = shape_load(id);
	if (shape && OidIsValid(shape->function))
	{
		ObjectAddress function;

		if (!try_lock_for_drop(shape->function))
			return false;
		if (catalog_shape_has_queries(id) || !find_function(id))
			return true;
		retired = psprintf(
			RETIRED_STAMP "%s",
			nodeToString(list_make3(shape->query, shape->types, list_make1_oid(shape->owner))));
		ObjectAddressSet(function, ProcedureRelationId, shape->function);
		performDeletion(&function, DROP_CASCADE, PERFORM_DELETION_INTERNAL);
	}
	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(id)) && row.nulls[SHAPE_RETIRED])
	{
		row.values[SHAPE_RETIRED] = CStringGetTextDatum(retired);
		row.nulls[SHAPE_RETIRED] = false;
		catalog_update(&row);
		journal_mark(RECORD_RETIRED, QUERY_RELATION, id);
	}
	catalog_end(&row);
	return true;
}

List *
shape_forget(int64 id)
{
	List *followed = NIL;
	CatalogScan row;

	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(id)))
	{
		followed = catalog_regclass_list(row.values[SHAPE_FOLLOWED]);
		if (DatumGetBool(row.values[SHAPE_SHARDED]))
		{
			catalog_remove("shared_shape", Int64GetDatum(id));
			journal_mark(RECORD_NODES, QUERY_RELATION, true);
		}
		catalog_delete(&row);
	}
	catalog_end(&row);
	return followed;
}
