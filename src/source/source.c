/*
 * source.c
 *	  What the catalog says of sources.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/deed.h"
#include "source/source.h"

enum
{
	SOURCE_STATUS_SOURCE,
	SOURCE_STATUS_ROWS,
	SOURCE_STATUS_BYTES,
	SOURCE_STATUS_ERRORS,
	SOURCE_STATUS_STATE,
	SOURCE_STATUS_POSITION,
	SOURCE_STATUS_LAST_ERROR
};

void
source_find_owner(DataSource *source)
{
	source->function = deed_find("source", source->id);
	source->owner = deed_owner(source->function);
}

static DataSource *
read_source(const CatalogScan *row)
{
	DataSource *source = palloc0(sizeof(DataSource));

	source->id = DatumGetInt64(row->values[SOURCE_ID]);
	source->version = DatumGetInt32(row->values[SOURCE_VERSION]);
	source->target = DatumGetObjectId(row->values[SOURCE_TARGET]);
	if (!row->nulls[SOURCE_RELATION])
		source->relation = DatumGetObjectId(row->values[SOURCE_RELATION]);
	source->name = TextDatumGetCString(row->values[SOURCE_NAME]);
	source->wrapper = TextDatumGetCString(row->values[SOURCE_WRAPPER]);
	source->options = DatumGetJsonbPCopy(row->values[SOURCE_OPTIONS]);
	source->settings = catalog_text_list(row->values[SOURCE_SETTINGS]);
	source_find_owner(source);
	return source;
}

DataSource *
source_named(const char *name)
{
	CatalogScan row;
	DataSource *source;

	catalog_scan(&row, "source_catalog", "source_catalog_name_key", NULL);
	catalog_where(&row, SOURCE_NAME, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
	source = catalog_next(&row) ? read_source(&row) : NULL;
	catalog_end(&row);
	return source;
}

DataSource *
source_load(int64 id)
{
	CatalogScan row;
	DataSource *source =
		catalog_find(&row, "source_catalog", NULL, Int64GetDatum(id)) ? read_source(&row) : NULL;

	catalog_end(&row);
	return source;
}

List *
source_list(void)
{
	CatalogScan scan;
	List *sources = NIL;

	catalog_scan(&scan, "source_catalog", "source_catalog_name_key", NULL);
	while (catalog_next(&scan))
		sources = lappend(sources, read_source(&scan));
	catalog_end(&scan);
	return sources;
}

DataSource *
source_copy(const DataSource *source)
{
	DataSource *copy = memcpy(palloc(sizeof(DataSource)), source, sizeof(DataSource));
	ListCell *cell;

	copy->name = pstrdup(source->name);
	copy->wrapper = pstrdup(source->wrapper);
	copy->options = DatumGetJsonbPCopy(JsonbPGetDatum(source->options));
	copy->settings = list_copy(source->settings);
	foreach(cell, copy->settings)
		lfirst(cell) = pstrdup(lfirst(cell));
	return copy;
}

DataSource *
source_open(const char *name, bool missing_ok)
{
	DataSource *source = source_named(name);

	if (!source && !missing_ok)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("source \"%s\" does not exist", name),
				errhint("The view tornado.sources lists the sources."));
	if (source && !has_privs_of_role(GetUserId(), source->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for source \"%s\"", name),
				errdetail("It belongs to another role."));
	return source;
}

void
source_lock_catalog(void)
{
	LockDatabaseObject(catalog_relation("source_catalog"), InvalidOid, 0, ExclusiveLock);
}

void
source_store(DataSource *source)
{
	CatalogScan row;

	if (source->id == 0)
	{
		source->id = catalog_next_id();
		deed_create("source", source->id);
		source_find_owner(source);
	}
	else
		LockDatabaseObject(ProcedureRelationId, source->function, 0, AccessExclusiveLock);
	(void) catalog_find(&row, "source_catalog", NULL, Int64GetDatum(source->id));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[SOURCE_ID] = Int64GetDatum(source->id);
	row.values[SOURCE_VERSION] = Int32GetDatum(++source->version);
	row.values[SOURCE_TARGET] = ObjectIdGetDatum(source->target);
	row.values[SOURCE_RELATION] = ObjectIdGetDatum(source->relation);
	row.nulls[SOURCE_RELATION] = !OidIsValid(source->relation);
	row.values[SOURCE_NAME] = CStringGetTextDatum(source->name);
	row.values[SOURCE_WRAPPER] = CStringGetTextDatum(source->wrapper);
	row.values[SOURCE_OPTIONS] = JsonbPGetDatum(source->options);
	row.values[SOURCE_SETTINGS] = catalog_text_array(source->settings);
	catalog_store(&row);
	catalog_end(&row);
}

void
source_remove(const DataSource *source)
{
	deed_drop(source->function);
	catalog_remove("source_catalog", Int64GetDatum(source->id));
	catalog_remove("source_status", Int64GetDatum(source->id));
}

bool
source_try_share(const DataSource *source)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ProcedureRelationId, source->function, 0);
	return LockAcquire(&tag, AccessShareLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

SourceStatus
source_status_read(int64 source)
{
	SourceStatus status = {source, .state = SOURCE_CONNECTING};
	CatalogScan row;

	if (catalog_find(&row, "source_status", NULL, Int64GetDatum(source)))
	{
		status.rows = DatumGetInt64(row.values[SOURCE_STATUS_ROWS]);
		status.bytes = DatumGetInt64(row.values[SOURCE_STATUS_BYTES]);
		status.errors = DatumGetInt64(row.values[SOURCE_STATUS_ERRORS]);
		status.state = (SourceState) DatumGetChar(row.values[SOURCE_STATUS_STATE]);
		status.position = catalog_get_text(&row, SOURCE_STATUS_POSITION);
		status.last_error = catalog_get_text(&row, SOURCE_STATUS_LAST_ERROR);
	}
	catalog_end(&row);
	return status;
}

void
source_status_write(const SourceStatus *status)
{
	CatalogScan row;

	(void) catalog_find(&row, "source_status", NULL, Int64GetDatum(status->source));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[SOURCE_STATUS_SOURCE] = Int64GetDatum(status->source);
	row.values[SOURCE_STATUS_ROWS] = Int64GetDatum(status->rows);
	row.values[SOURCE_STATUS_BYTES] = Int64GetDatum(status->bytes);
	row.values[SOURCE_STATUS_ERRORS] = Int64GetDatum(status->errors);
	row.values[SOURCE_STATUS_STATE] = CharGetDatum((char) status->state);
	catalog_set_text(&row, SOURCE_STATUS_POSITION, status->position);
	catalog_set_text(&row, SOURCE_STATUS_LAST_ERROR, status->last_error);
	catalog_store(&row);
	catalog_end(&row);
}
