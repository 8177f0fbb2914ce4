/*
 * status.c
 *	  What the coordinator knows of a query.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "base/catalog.h"
#include "feed/status.h"

Status
status_read(int64 query, Snapshot snapshot)
{
	Status status = {query};
	CatalogScan row;

	if (catalog_find(&row, "query_status", snapshot, Int64GetDatum(query)))
	{
		status.ended_version = DatumGetInt32(row.values[STATUS_ENDED_VERSION]);
		status.errors = DatumGetInt64(row.values[STATUS_ERRORS]);
		status.trimmed_seq = DatumGetInt64(row.values[STATUS_TRIMMED_SEQ]);
		status.trimmed_results = DatumGetInt64(row.values[STATUS_TRIMMED_RESULTS]);
		status.reason = catalog_get_text(&row, STATUS_REASON);
		status.last_error = catalog_get_text(&row, STATUS_LAST_ERROR);
	}
	catalog_end(&row);
	return status;
}

void
status_write(const Status *status)
{
	CatalogScan row;

	(void) catalog_find(&row, "query_status", NULL, Int64GetDatum(status->query));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[STATUS_QUERY] = Int64GetDatum(status->query);
	row.values[STATUS_ENDED_VERSION] = Int32GetDatum(status->ended_version);
	row.values[STATUS_ERRORS] = Int64GetDatum(status->errors);
	row.values[STATUS_TRIMMED_SEQ] = Int64GetDatum(status->trimmed_seq);
	row.values[STATUS_TRIMMED_RESULTS] = Int64GetDatum(status->trimmed_results);
	catalog_set_text(&row, STATUS_REASON, status->reason);
	catalog_set_text(&row, STATUS_LAST_ERROR, status->last_error);
	catalog_store(&row);
	catalog_end(&row);
}

void
status_delete(int64 query)
{
	catalog_remove("query_status", Int64GetDatum(query));
}

void
status_lock_some(void)
{
	LockDatabaseObject(RelationRelationId, catalog_relation("query_status"), 0, ShareLock);
}

bool
status_try_lock_all(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, catalog_relation("query_status"), 0);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}
