/*
 * consumer.c
 *	  What the catalog says of consumers and sinks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/deed.h"
#include "base/registry.h"
#include "delivery/consumer.h"
#include "delivery/dirty.h"

enum
{
	CONSUMER_ID,
	CONSUMER_VERSION,
	CONSUMER_NAME,
	CONSUMER_IS_SINK,
	CONSUMER_QUERIES,
	CONSUMER_CHANNEL,
	CONSUMER_ORDERED,
	CONSUMER_FROM_START,
	CONSUMER_WRAPPER,
	CONSUMER_OPTIONS,
	CONSUMER_SETTINGS,
	CONSUMER_TOKEN,
	CONSUMER_RELATION,
	CONSUMER_MATERIALIZED,
	CONSUMER_IDENTITY,
	CONSUMER_PRIMARY_KEY,
	CONSUMER_FIRST_OWNER
};

enum
{
	SINK_STATUS_SINK,
	SINK_STATUS_DELIVERED,
	SINK_STATUS_ERRORS,
	SINK_STATUS_FAILED_AT,
	SINK_STATUS_STATE,
	SINK_STATUS_LAST_ERROR
};

void
consumer_find_owner(Consumer *consumer)
{
	consumer->deed = deed_find(CONSUMER_DEED, consumer->id);
	consumer->owner = deed_owner(consumer->deed);
}

static Consumer *
read_consumer(const CatalogScan *row)
{
	Consumer *consumer = palloc(sizeof(Consumer));
	const Datum *values = row->values;

	*consumer = (Consumer){
		.id = DatumGetInt64(values[CONSUMER_ID]),
		.version = DatumGetInt32(values[CONSUMER_VERSION]),
		.name = catalog_get_text(row, CONSUMER_NAME),
		.queries = catalog_text_list(values[CONSUMER_QUERIES]),
		.channel = catalog_get_text(row, CONSUMER_CHANNEL),
		.ordered = DatumGetBool(values[CONSUMER_ORDERED]),
		.from_start = DatumGetBool(values[CONSUMER_FROM_START]),
		.wrapper = catalog_get_text(row, CONSUMER_WRAPPER),
		.settings = catalog_text_list(values[CONSUMER_SETTINGS]),
		.token = catalog_get_text(row, CONSUMER_TOKEN),
		.materialized = DatumGetInt64(values[CONSUMER_MATERIALIZED]),
		.identity = catalog_text_list(values[CONSUMER_IDENTITY]),
		.primary_key = catalog_text_list(values[CONSUMER_PRIMARY_KEY]),
		.is_uncommitted =
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->tuple->t_data)),
	};
	if (!row->nulls[CONSUMER_OPTIONS])
		consumer->options = DatumGetJsonbPCopy(values[CONSUMER_OPTIONS]);
	if (!row->nulls[CONSUMER_RELATION])
		consumer->relation = DatumGetObjectId(values[CONSUMER_RELATION]);
	consumer_find_owner(consumer);
	return consumer;
}

/* Ends the scan. */
static List *
read_all(CatalogScan *scan)
{
	List *consumers = NIL;

	while (catalog_next(scan))
		consumers = lappend(consumers, read_consumer(scan));
	catalog_end(scan);
	return consumers;
}

Consumer *
consumer_load(int64 id)
{
	CatalogScan row;
	Consumer *consumer = catalog_find(&row, "consumer_catalog", NULL, Int64GetDatum(id))
							 ? read_consumer(&row)
							 : NULL;

	catalog_end(&row);
	return consumer;
}

List *
consumer_list(void)
{
	CatalogScan scan;

	catalog_scan(&scan, "consumer_catalog", "consumer_catalog_name", NULL);
	return read_all(&scan);
}

List *
consumer_list_writing(void)
{
	CatalogScan scan;

	catalog_scan(&scan, "consumer_catalog", "consumer_catalog_relation", NULL);
	catalog_where(&scan, CONSUMER_RELATION, BTGreaterStrategyNumber, F_OIDGT,
				  ObjectIdGetDatum(InvalidOid));
	return read_all(&scan);
}

List *
consumer_list_materializing(int64 query)
{
	CatalogScan scan;

	catalog_scan(&scan, "consumer_catalog", "consumer_catalog_materialized", NULL);
	catalog_where(&scan, CONSUMER_MATERIALIZED, BTEqualStrategyNumber, F_INT8EQ,
				  Int64GetDatum(query));
	return read_all(&scan);
}

bool
consumer_writes_to(Oid relation)
{
	CatalogScan scan;
	bool found;

	catalog_scan(&scan, "consumer_catalog", "consumer_catalog_relation", NULL);
	catalog_where(&scan, CONSUMER_RELATION, BTEqualStrategyNumber, F_OIDEQ,
				  ObjectIdGetDatum(relation));
	found = catalog_next(&scan);
	catalog_end(&scan);
	return found;
}

Consumer *
consumer_open(const char *name, bool is_sink, bool missing_ok)
{
	const char *kind = consumer_kind(is_sink);
	CatalogScan scan;
	List *found;

	catalog_scan(&scan, "consumer_catalog", "consumer_catalog_name", NULL);
	catalog_where(&scan, CONSUMER_NAME, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
	catalog_where(&scan, CONSUMER_IS_SINK, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(is_sink));
	found = read_all(&scan);
	if (!found && !missing_ok)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("%s \"%s\" does not exist", kind, name),
				errhint("The view tornado.%ss lists them.", kind));
	if (found && !has_privs_of_role(GetUserId(), ((Consumer *) linitial(found))->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for %s \"%s\"", kind, name),
				errdetail("It belongs to another role."));
	return found ? linitial(found) : NULL;
}

/* The transaction in progress that is inserting or deleting the scan's row, if any. */
static TransactionId
changer_of(const DirtyScan *scan)
{
	return scan->is_coming ? scan->snapshot.xmin : scan->snapshot.xmax;
}

/* Has the table a row with this key, if only in a transaction in progress? */
static bool
find_dirty(const char *table, int64 id, TransactionId *changer)
{
	DirtyScan scan;
	bool found;

	dirty_scan(&scan, table, psprintf("%s_pkey", table));
	catalog_where(&scan.row, 0, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(id));
	found = dirty_next(&scan);
	*changer = found ? changer_of(&scan) : InvalidTransactionId;
	dirty_end(&scan);
	return found;
}

/* Not if a transaction in progress is starting it anew, or may yet be rolled back. */
static bool
has_surely_lapsed(int64 id, TransactionId *changer)
{
	return find_dirty("consumer_lapse", id, changer) && !TransactionIdIsValid(*changer);
}

bool
consumer_is_alive(int64 id)
{
	TransactionId changer;

	return find_dirty("consumer_catalog", id, &changer) && !has_surely_lapsed(id, &changer);
}

static List *
note_changer(List *unsettled, TransactionId changer)
{
	return TransactionIdIsValid(changer) ? list_append_unique_int(unsettled, (int) changer)
										 : unsettled;
}

List *
consumer_list_dirty(List **unsettled)
{
	List *consumers = NIL;
	DirtyScan scan;

	*unsettled = NIL;
	dirty_scan(&scan, "consumer_catalog", "consumer_catalog_pkey");
	while (dirty_next(&scan))
	{
		Consumer *consumer = read_consumer(&scan.row);
		TransactionId changer;

		if (!OidIsValid(consumer->deed))
			consumer->owner = DatumGetObjectId(scan.row.values[CONSUMER_FIRST_OWNER]);
		if (!has_surely_lapsed(consumer->id, &changer))
			consumers = lappend(consumers, consumer);
		*unsettled = note_changer(note_changer(*unsettled, changer), changer_of(&scan));
	}
	dirty_end(&scan);
	return consumers;
}

uint64
consumer_generation(void)
{
	uint64 generation;

	LWLockAcquire(registry->lock, LW_SHARED);
	generation = registry->consumer_generation;
	LWLockRelease(registry->lock);
	return generation;
}

/* After the row is written and before the commit, since it is read with a dirty snapshot. */
static void
advance_generation(void)
{
	if (!registry)
		return;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	registry->consumer_generation++;
	LWLockRelease(registry->lock);
}

void
consumer_lock_name(const char *name)
{
	LockDatabaseObject(catalog_relation("consumer_catalog"),
					   hash_bytes((const unsigned char *) name, (int) strlen(name)), 0,
					   ExclusiveLock);
}

void
consumer_store(Consumer *consumer)
{
	CatalogScan row;

	if (consumer->id == 0)
	{
		consumer->id = catalog_next_id();
		deed_create(CONSUMER_DEED, consumer->id);
	}
	consumer_find_owner(consumer);
	if (consumer->version > 0)
		LockDatabaseObject(ProcedureRelationId, consumer->deed, 0, AccessExclusiveLock);
	(void) catalog_find(&row, "consumer_catalog", NULL, Int64GetDatum(consumer->id));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[CONSUMER_ID] = Int64GetDatum(consumer->id);
	row.values[CONSUMER_VERSION] = Int32GetDatum(++consumer->version);
	catalog_set_text(&row, CONSUMER_NAME, consumer->name);
	row.values[CONSUMER_IS_SINK] = BoolGetDatum(consumer->wrapper != NULL);
	row.values[CONSUMER_QUERIES] = catalog_text_array(consumer->queries);
	catalog_set_text(&row, CONSUMER_CHANNEL, consumer->channel);
	row.values[CONSUMER_ORDERED] = BoolGetDatum(consumer->ordered);
	row.values[CONSUMER_FROM_START] = BoolGetDatum(consumer->from_start);
	catalog_set_text(&row, CONSUMER_WRAPPER, consumer->wrapper);
	row.values[CONSUMER_OPTIONS] = JsonbPGetDatum(consumer->options);
	row.nulls[CONSUMER_OPTIONS] = !consumer->options;
	row.values[CONSUMER_SETTINGS] = catalog_text_array(consumer->settings);
	catalog_set_text(&row, CONSUMER_TOKEN, consumer->token);
	row.values[CONSUMER_RELATION] = ObjectIdGetDatum(consumer->relation);
	row.nulls[CONSUMER_RELATION] = !OidIsValid(consumer->relation);
	row.values[CONSUMER_MATERIALIZED] = Int64GetDatum(consumer->materialized);
	row.values[CONSUMER_IDENTITY] = catalog_text_array(consumer->identity);
	row.values[CONSUMER_PRIMARY_KEY] = catalog_text_array(consumer->primary_key);
	row.values[CONSUMER_FIRST_OWNER] = ObjectIdGetDatum(consumer->owner);
	catalog_store(&row);
	catalog_end(&row);
	advance_generation();
	if (consumer->wrapper)
		roster_note_change();
}

void
consumer_remove(const Consumer *consumer)
{
	deed_drop(consumer->deed);
	catalog_remove("consumer_catalog", Int64GetDatum(consumer->id));
	catalog_remove("consumer_lapse", Int64GetDatum(consumer->id));
	catalog_remove("sink_status", Int64GetDatum(consumer->id));
	advance_generation();
	if (consumer->wrapper)
		roster_note_change();
}

bool
consumer_share(const Consumer *consumer, bool wait)
{
	CatalogScan row;
	LOCKTAG tag;
	bool is_same;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ProcedureRelationId, consumer->deed, 0);
	if (LockAcquire(&tag, AccessShareLock, false, !wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	is_same = catalog_find(&row, "consumer_catalog", NULL, Int64GetDatum(consumer->id)) &&
			  DatumGetInt32(row.values[CONSUMER_VERSION]) == consumer->version;
	catalog_end(&row);
	return is_same;
}

void
consumer_unshare(const Consumer *consumer)
{
	UnlockDatabaseObject(ProcedureRelationId, consumer->deed, 0, AccessShareLock);
}

bool
consumer_has_lapsed(int64 id, Snapshot snapshot)
{
	CatalogScan row;
	bool found = catalog_find(&row, "consumer_lapse", snapshot, Int64GetDatum(id));

	catalog_end(&row);
	return found;
}

void
consumer_set_lapsed(int64 id, bool has_lapsed)
{
	TransactionId changer;

	if (!has_lapsed)
		catalog_remove("consumer_lapse", Int64GetDatum(id));
	else if (!find_dirty("consumer_lapse", id, &changer))
		catalog_insert("consumer_lapse", &(Datum){Int64GetDatum(id)}, &(bool){false});
	advance_generation();
}

SinkStatus
sink_status_read(int64 sink)
{
	SinkStatus status = {sink, .state = SINK_RUNNING};
	CatalogScan row;

	if (catalog_find(&row, "sink_status", NULL, Int64GetDatum(sink)))
	{
		status.delivered = DatumGetInt64(row.values[SINK_STATUS_DELIVERED]);
		status.errors = DatumGetInt64(row.values[SINK_STATUS_ERRORS]);
		status.failed_at = DatumGetTimestampTz(row.values[SINK_STATUS_FAILED_AT]);
		status.state = (SinkState) DatumGetChar(row.values[SINK_STATUS_STATE]);
		status.last_error = catalog_get_text(&row, SINK_STATUS_LAST_ERROR);
	}
	catalog_end(&row);
	return status;
}

void
sink_status_write(const SinkStatus *status)
{
	CatalogScan row;

	(void) catalog_find(&row, "sink_status", NULL, Int64GetDatum(status->sink));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[SINK_STATUS_SINK] = Int64GetDatum(status->sink);
	row.values[SINK_STATUS_DELIVERED] = Int64GetDatum(status->delivered);
	row.values[SINK_STATUS_ERRORS] = Int64GetDatum(status->errors);
	row.values[SINK_STATUS_FAILED_AT] = TimestampTzGetDatum(status->failed_at);
	row.values[SINK_STATUS_STATE] = CharGetDatum((char) status->state);
	catalog_set_text(&row, SINK_STATUS_LAST_ERROR, status->last_error);
	catalog_store(&row);
	catalog_end(&row);
}
