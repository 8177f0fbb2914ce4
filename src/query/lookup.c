/*
 * lookup.c
 *	  Finds registered queries by name, for those who may have them.
 */
#include "postgres.h"

#include "access/table.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "query/lookup.h"
#include "query/shape.h"

PG_FUNCTION_INFO_V1(tornado_shape_owner);

bool
query_find(CatalogScan *row, const text *name)
{
	catalog_scan(row, "query_catalog", "query_catalog_name_key", NULL);
	catalog_where(row, QUERY_NAME, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
	return catalog_next(row);
}

bool
query_is_mine(const CatalogScan *row)
{
	return has_privs_of_role(GetUserId(), shape_owner(DatumGetInt64(row->values[QUERY_SHAPE])));
}

/* If another session changes the query meanwhile, its shape may be gone, and look like nobody's. */
bool
query_open(CatalogScan *row, const text *name, bool lock)
{
	int64 refused = 0;

	while (query_find(row, name))
	{
		int64 shape = DatumGetInt64(row->values[QUERY_SHAPE]);

		if (query_is_mine(row))
		{
			if (!lock || catalog_lock(row))
				return true;
		}
		else if (shape == refused)
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for query \"%s\"", text_to_cstring(name)),
					errdetail("It belongs to another role."));
		else
			refused = shape;
		catalog_end(row);
	}
	return false;
}

static uint32
hash_name(const text *name)
{
	return hash_bytes((const unsigned char *) VARDATA_ANY(name), (int) VARSIZE_ANY_EXHDR(name));
}

/* Another transaction that has written a row of this name and not ended, or 0. */
static TransactionId
registering(const text *name)
{
	Relation catalog = table_open(catalog_relation("query_catalog"), AccessShareLock);
	TransactionId xid = InvalidTransactionId;
	SnapshotData dirty;
	ScanKeyData key;
	SysScanDesc scan;

	InitDirtySnapshot(dirty);
	ScanKeyInit(&key, QUERY_NAME + 1, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
	scan = systable_beginscan(catalog, catalog_relation("query_catalog_name_key"), true, &dirty, 1,
							  &key);
	while (!TransactionIdIsValid(xid) && systable_getnext(scan))
		xid = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
	systable_endscan(scan);
	table_close(catalog, NoLock);
	return xid;
}

/* A lock held until the commit would not do: one transaction may register a million queries. */
void
query_claim_name(const text *name)
{
	for (;;)
	{
		TransactionId other;

		LockDatabaseObject(catalog_relation("query_catalog"), hash_name(name), 0, ExclusiveLock);
		other = registering(name);
		if (!TransactionIdIsValid(other))
			return;
		query_release_name(name);
		XactLockTableWait(other, NULL, NULL, XLTW_None);
	}
}

void
query_release_name(const text *name)
{
	UnlockDatabaseObject(catalog_relation("query_catalog"), hash_name(name), 0, ExclusiveLock);
}

/* InvalidOid, whose privileges only superusers have, if that role is not there any more. */
static Oid
retired_owner(const CatalogScan *row)
{
	Oid owner = get_role_oid(catalog_get_text(row, RETIRED_OWNER_NAME), true);

	return owner == DatumGetObjectId(row->values[RETIRED_OWNER]) ? owner : InvalidOid;
}

int64
query_find_retired(const text *name)
{
	CatalogScan scan;
	int64 id = 0;

	catalog_scan(&scan, "retired_query", "retired_query_name", NULL);
	catalog_where(&scan, RETIRED_NAME, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
	scan.direction = BackwardScanDirection;
	while (id == 0 && catalog_next(&scan))
		if (has_privs_of_role(GetUserId(), retired_owner(&scan)))
			id = DatumGetInt64(scan.values[RETIRED_ID]);
	catalog_end(&scan);
	return id;
}

void
query_report_missing(const text *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("query \"%s\" does not exist", text_to_cstring(name)),
			errhint("The view tornado.queries lists the registered ones."));
}

Datum
tornado_shape_owner(PG_FUNCTION_ARGS)
{
	PG_RETURN_OID(shape_owner(PG_GETARG_INT64(0)));
}
