/*
 * catalog.c
 *	  Access to Tornado's own tables.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "commands/sequence.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/version.h"

#define HINTS 1024

/*
 * Where this process has last written the row of a key.  Some rows change in every round, and while
 * an old snapshot keeps their dead versions, the index would lead through all of those.
 */
typedef struct Hint
{
	Oid table;
	ItemPointerData place;
	Datum key;
} Hint;

LOCKMODE catalog_scan_lock = AccessShareLock;

static Hint hints[HINTS];

/*
 * Every commit asks, and pg_extension may have no cache.  It is the same as long as its inbox is.
 */
Oid
catalog_extension(void)
{
	static Oid known_inbox;
	static Oid known;
	Oid inbox = get_relname_relid("inbox", catalog_namespace());

	if (!OidIsValid(inbox) || inbox != known_inbox)
	{
		known = get_extension_oid("tornado", true);
		known_inbox = inbox;
	}
	return known;
}

Oid
catalog_namespace(void)
{
	return get_namespace_oid(TORNADO_SCHEMA, true);
}

Oid
catalog_owner(void)
{
	return relation_owner(catalog_relation("inbox"));
}

Oid
catalog_relation(const char *name)
{
	Oid relation = get_relname_relid(name, catalog_namespace());

	version_check_relation(name);
	if (OidIsValid(relation))
		return relation;
	version_report(ERROR);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("relation \"%s.%s\" does not exist", TORNADO_SCHEMA, name),
			errhint("The extension \"tornado\" was dropped or is damaged."));
}

/* One of the extension's functions, or InvalidOid. */
Oid
catalog_function(const char *name, int nargs, const Oid *types)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(types, nargs)),
						   ObjectIdGetDatum(catalog_namespace()));
}

int64
catalog_next_id(void)
{
	return nextval_internal(catalog_relation("id_seq"), false);
}

void
catalog_scan(CatalogScan *scan, const char *table, const char *index, Snapshot snapshot)
{
	scan->table = table_open(catalog_relation(table), index ? catalog_scan_lock : AccessShareLock);
	scan->index = index ? index_open(catalog_relation(index), AccessShareLock) : NULL;
	scan->snapshot = RegisterSnapshot(snapshot ? snapshot : GetLatestSnapshot());
	scan->direction = ForwardScanDirection;
	scan->nkeys = 0;
	scan->scan = NULL;
	scan->is_by_key = false;
	scan->pinned = InvalidBuffer;
	if (RelationGetNumberOfAttributes(scan->table) > CATALOG_MAX_COLUMNS)
		elog(ERROR, "table \"%s\" has unexpected columns", table);

	/* An outdated table lacks the last columns. */
	memset(scan->values, 0, sizeof(scan->values));
	memset(scan->nulls, true, sizeof(scan->nulls));
}

void
catalog_where(CatalogScan *scan, int column, StrategyNumber strategy, RegProcedure comparison,
			  Datum value)
{
	Assert(scan->nkeys < CATALOG_MAX_KEYS);
	ScanKeyInit(&scan->keys[scan->nkeys++], (AttrNumber) (column + 1), strategy, comparison, value);
}

bool
catalog_next(CatalogScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	if (scan->index)
	{
		if (!scan->scan)
			scan->scan = systable_beginscan_ordered(scan->table, scan->index, scan->snapshot,
													scan->nkeys, scan->keys);
		scan->tuple = systable_getnext_ordered(scan->scan, scan->direction);
	}
	else
	{
		if (!scan->scan)
			scan->scan = systable_beginscan(scan->table, InvalidOid, false, scan->snapshot,
											scan->nkeys, scan->keys);
		scan->tuple = systable_getnext(scan->scan);
	}
	if (!scan->tuple)
		return false;
	heap_deform_tuple(scan->tuple, RelationGetDescr(scan->table), scan->values, scan->nulls);
	return true;
}

void
catalog_end(CatalogScan *scan)
{
	if (scan->scan && scan->index)
		systable_endscan_ordered(scan->scan);
	else if (scan->scan)
		systable_endscan(scan->scan);
	if (BufferIsValid(scan->pinned))
		ReleaseBuffer(scan->pinned);
	if (scan->index)
		index_close(scan->index, NoLock);
	UnregisterSnapshot(scan->snapshot);
	table_close(scan->table, NoLock);
}

static Hint *
hint_for(const CatalogScan *scan, Datum key)
{
	return &hints[hash_combine(RelationGetRelid(scan->table), murmurhash32((uint32) key)) % HINTS];
}

/*
 * The table may have been vacuumed or rewritten since.  But a visible row with the key is the one.
 */
static bool
follow_hint(CatalogScan *scan, Datum key)
{
	const Hint *hint = hint_for(scan, key);
	TupleDesc desc = RelationGetDescr(scan->table);

	if (hint->table != RelationGetRelid(scan->table) || hint->key != key ||
		ItemPointerGetBlockNumber(&hint->place) >= RelationGetNumberOfBlocks(scan->table))
		return false;
	scan->hinted.t_self = hint->place;
	if (!heap_fetch(scan->table, scan->snapshot, &scan->hinted, &scan->pinned, false) ||
		heap_getattr(&scan->hinted, 1, desc, &(bool){false}) != key)
		return false;
	scan->tuple = &scan->hinted;
	heap_deform_tuple(scan->tuple, desc, scan->values, scan->nulls);
	return true;
}

bool
catalog_find(CatalogScan *scan, const char *table, Snapshot snapshot, Datum key)
{
	char index[NAMEDATALEN];
	bool wide;

	snprintf(index, sizeof(index), "%s_pkey", table);
	catalog_scan(scan, table, index, snapshot);
	wide = TupleDescAttr(RelationGetDescr(scan->table), 0)->atttypid == INT8OID;
	catalog_where(scan, 0, BTEqualStrategyNumber, wide ? F_INT8EQ : F_OIDEQ, key);
	scan->is_by_key = IndexRelationGetNumberOfKeyAttributes(scan->index) == 1;
	return follow_hint(scan, key) || catalog_next(scan);
}

/* From the newest, since queries mostly go in the order they came and leave dead rows behind. */
bool
catalog_shape_has_queries(int64 id)
{
	CatalogScan scan;
	bool found;

	catalog_scan(&scan, "query_catalog", "query_catalog_shape", NULL);
	catalog_where(&scan, QUERY_SHAPE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
	scan.direction = BackwardScanDirection;
	found = catalog_next(&scan);
	catalog_end(&scan);
	return found;
}

bool
catalog_shape_is_planned(const CatalogScan *row)
{
	const char *version = catalog_get_text(row, SHAPE_PLANNED_BY);

	return version && strcmp(version, TORNADO_VERSION) == 0;
}

bool
catalog_lock(CatalogScan *scan)
{
	TupleTableSlot *slot = table_slot_create(scan->table, NULL);
	TM_FailureData failure;
	TM_Result result;

	LockRelation(scan->table, RowExclusiveLock);
	result =
		table_tuple_lock(scan->table, &scan->tuple->t_self, scan->snapshot, slot,
						 GetCurrentCommandId(true), LockTupleExclusive, LockWaitBlock, 0, &failure);
	ExecDropSingleTupleTableSlot(slot);
	return result == TM_Ok;
}

void
catalog_insert(const char *table, Datum *values, bool *nulls)
{
	Relation relation = table_open(catalog_relation(table), RowExclusiveLock);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(relation), values, nulls);

	CatalogTupleInsert(relation, tuple);
	heap_freetuple(tuple);
	table_close(relation, NoLock);
	CommandCounterIncrement();
}

/* A key that stays the same needs no check, which would go through the row's dead versions too. */
static void
update_under_key(CatalogScan *scan, HeapTuple tuple)
{
	heap_update_simply(scan->table, &scan->tuple->t_self, tuple);
	if (!HeapTupleIsHeapOnly(tuple))
		(void) index_insert(scan->index, scan->values, scan->nulls, &tuple->t_self, scan->table,
							UNIQUE_CHECK_NO, false, BuildIndexInfo(scan->index));
}

void
catalog_update(CatalogScan *scan)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(scan->table), scan->values, scan->nulls);
	bool keeps_key = scan->is_by_key && scan->values[0] == scan->keys[0].sk_argument;

	LockRelation(scan->table, RowExclusiveLock);
	if (keeps_key && list_length(RelationGetIndexList(scan->table)) == 1)
		update_under_key(scan, tuple);
	else
		CatalogTupleUpdate(scan->table, &scan->tuple->t_self, tuple);
	if (keeps_key)
		*hint_for(scan, scan->values[0]) =
			(Hint){RelationGetRelid(scan->table), tuple->t_self, scan->values[0]};
	heap_freetuple(tuple);
	CommandCounterIncrement();
}

void
catalog_delete(CatalogScan *scan)
{
	LockRelation(scan->table, RowExclusiveLock);
	CatalogTupleDelete(scan->table, &scan->tuple->t_self);
	CommandCounterIncrement();
}

void
catalog_store(CatalogScan *scan)
{
	if (scan->tuple)
		catalog_update(scan);
	else
		catalog_insert(RelationGetRelationName(scan->table), scan->values, scan->nulls);
}

void
catalog_remove(const char *table, Datum key)
{
	CatalogScan row;

	if (catalog_find(&row, table, NULL, key))
		catalog_delete(&row);
	catalog_end(&row);
}

char *
catalog_get_text(const CatalogScan *row, int column)
{
	return row->nulls[column] ? NULL : TextDatumGetCString(row->values[column]);
}

void
catalog_set_text(CatalogScan *row, int column, const char *value)
{
	row->nulls[column] = !value;
	row->values[column] = value ? CStringGetTextDatum(value) : (Datum) 0;
}

Datum
catalog_regclass_array(List *relations)
{
	Datum *items = palloc(sizeof(Datum) * list_length(relations));
	ListCell *cell;

	foreach(cell, relations)
		items[foreach_current_index(cell)] = ObjectIdGetDatum(lfirst_oid(cell));
	return PointerGetDatum(construct_array(items, list_length(relations), REGCLASSOID, sizeof(Oid),
										   true, TYPALIGN_INT));
}

List *
catalog_regclass_list(Datum array)
{
	List *relations = NIL;
	Datum *items;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), REGCLASSOID, sizeof(Oid), true, TYPALIGN_INT,
					  &items, NULL, &count);
	for (int i = 0; i < count; i++)
		relations = lappend_oid(relations, DatumGetObjectId(items[i]));
	return relations;
}

/* The list is of C strings; a null pointer is a NULL element. */
Datum
catalog_text_array(List *strings)
{
	int count = list_length(strings);
	int lower_bound = 1;
	Datum *items = palloc(sizeof(Datum) * count);
	bool *nulls = palloc(sizeof(bool) * count);

	for (int i = 0; i < count; i++)
	{
		nulls[i] = list_nth(strings, i) == NULL;
		items[i] = nulls[i] ? (Datum) 0 : CStringGetTextDatum(list_nth(strings, i));
	}
	return PointerGetDatum(construct_md_array(items, nulls, 1, &count, &lower_bound, TEXTOID, -1,
											  false, TYPALIGN_INT));
}

List *
catalog_text_list(Datum array)
{
	List *strings = NIL;
	Datum *items;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, &nulls,
					  &count);
	for (int i = 0; i < count; i++)
		strings = lappend(strings, nulls[i] ? NULL : TextDatumGetCString(items[i]));
	return strings;
}

void
catalog_execute_as(Oid role, const char *statement)
{
	int level = NewGUCNestLevel();
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE);
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	SPI_connect();
	if (SPI_execute(statement, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
	SPI_finish();
	AtEOXact_GUC(true, level);
	SetUserIdAndSecContext(user, context);
}

char *
catalog_qualified_name(Oid relation)
{
	const char *name = get_rel_name(relation);

	if (!name)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), name);
}

/* InvalidOid if there is no such relation. */
Oid
relation_owner(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}
