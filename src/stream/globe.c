/*
 * globe.c
 *	  Tells users of coordinates in SRID 4326 that cannot be longitude and latitude.
 *
 * PostGIS takes such a geometry without a word, and a query then just finds nothing.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "geo/geo.h"
#include "stream/globe.h"
#include "stream/stream.h"

/* Of each joined table or partition, so many rows are looked at. */
#define MAX_ROWS 100000

/*
 * While queries are registered in bulk, a table is left alone for so many times as long as it took.
 */
#define PAUSE_FACTOR 50

#define PAUSES 64

#define GLOBE_HINT                                                                                 \
	"In SRID 4326 the longitude comes first, and both are degrees. ST_FlipCoordinates() swaps "    \
	"them, and ST_Transform() converts from another SRID."

enum
{
	STATUS_RELATION,
	STATUS_BAD_COORDINATES
};

typedef struct Count
{
	Oid relation;
	int64 rows;
} Count;

static struct
{
	Oid relation;
	TimestampTz until;
} pauses[PAUSES];

/* Of the round, in its transaction's memory. */
static List *counts;

void
globe_check_values(List *values)
{
	ListCell *cell;

	foreach(cell, values)
	{
		const Const *value = lfirst(cell);

		if (value->constisnull || value->consttype != geo_geometry_type() ||
			!geo_is_off_globe(value->constvalue))
			continue;
		ereport(
			NOTICE,
			errmsg("a geometry in the query has coordinates that cannot be longitude and latitude"),
			errhint(GLOBE_HINT));
		return;
	}
}

static bool
has_row_off_globe(Oid relation, const char *column)
{
	Relation table = table_open(relation, NoLock);
	AttrNumber attnum = get_attnum(relation, column);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	TableScanDesc scan = table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, false);
	bool found = false;

	for (int i = 0;
		 !found && i < MAX_ROWS && table_scan_getnextslot(scan, ForwardScanDirection, slot); i++)
	{
		bool is_null;
		Datum value = slot_getattr(slot, attnum, &is_null);

		CHECK_FOR_INTERRUPTS();
		found = !is_null && geo_is_off_globe(value);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, NoLock);
	return found;
}

static void
check_column(Oid relation, const char *column)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relation, AccessShareLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION ||
			!has_row_off_globe(lfirst_oid(cell), column))
			continue;
		ereport(
			NOTICE,
			errmsg("column \"%s\" of \"%s\" has coordinates that cannot be longitude and latitude",
				   column, get_rel_name(relation)),
			errhint(GLOBE_HINT));
		return;
	}
}

/* Only what the role may read in all rows. */
static void
check_table(Oid relation)
{
	Relation table = table_open(relation, AccessShareLock);
	bool reads_all = pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped && getBaseType(column->atttypid) == geo_geometry_type() &&
			check_enable_rls(relation, InvalidOid, true) != RLS_ENABLED &&
			(reads_all || pg_attribute_aclcheck(relation, column->attnum, GetUserId(),
												ACL_SELECT) == ACLCHECK_OK))
			check_column(relation, NameStr(column->attname));
	}
	table_close(table, NoLock);
}

void
globe_check_tables(List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		int slot = (int) (lfirst_oid(cell) % PAUSES);
		TimestampTz start = GetCurrentTimestamp();

		if (pauses[slot].relation == lfirst_oid(cell) && start < pauses[slot].until)
			continue;
		check_table(lfirst_oid(cell));
		pauses[slot].relation = lfirst_oid(cell);
		pauses[slot].until = start + PAUSE_FACTOR * (GetCurrentTimestamp() - start);
	}
}

static Count *
count_of(Oid relation)
{
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, counts)
		if (((Count *) lfirst(cell))->relation == relation)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	counts = lappend(counts, memcpy(palloc(sizeof(Count)), &(Count){relation}, sizeof(Count)));
	MemoryContextSwitchTo(caller);
	return llast(counts);
}

void
globe_start_counts(void)
{
	counts = NIL;
}

void
globe_count(const Record *record)
{
	const Image *image = record_new_image(record);

	if (image && (image->layout & IMAGE_IS_OFF_GLOBE))
		count_of(record->relation)->rows++;
	else if (record->kind == RECORD_STREAM)
		(void) count_of(record->relation);
}

static void
store_count(const Count *count)
{
	CatalogScan row;
	bool found = catalog_find(&row, "stream_status", NULL, ObjectIdGetDatum(count->relation));

	row.values[STATUS_RELATION] = ObjectIdGetDatum(count->relation);
	row.values[STATUS_BAD_COORDINATES] = Int64GetDatum(
		count->rows + (found ? DatumGetInt64(row.values[STATUS_BAD_COORDINATES]) : 0));
	row.nulls[STATUS_RELATION] = row.nulls[STATUS_BAD_COORDINATES] = false;
	catalog_store(&row);
	catalog_end(&row);
}

void
globe_store_counts(void)
{
	ListCell *cell;

	foreach(cell, counts)
	{
		const Count *count = lfirst(cell);

		if (!stream_find(count->relation))
			catalog_remove("stream_status", ObjectIdGetDatum(count->relation));
		else if (count->rows > 0)
			store_count(count);
	}
	counts = NIL;
}
