/*
 * clock.c
 *	  Streams' clocks, and the other things that follow from what waits in the inbox.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "stream/backlog.h"
#include "stream/clock.h"
#include "stream/floor.h"
#include "stream/journal.h"
#include "stream/valid.h"
#include "stream/views.h"

/* When the server's clock is set back by less, the wall clock waits for it. */
#define TOLERANCE_MS 1000

typedef struct Reading
{
	const Stream *stream;
	TimestampTz seen;
} Reading;

/* A query calls clock() for each row, and a reading goes through the inbox. */
typedef struct CachedClock
{
	Oid relation;
	TimestampTz statement;
	uint64 journal;
	TransactionId xmin;
	TransactionId xmax;
	TimestampTz seen;
} CachedClock;

PG_FUNCTION_INFO_V1(tornado_clock);
PG_FUNCTION_INFO_V1(tornado_advance_clock);
PG_FUNCTION_INFO_V1(tornado_backlog);
PG_FUNCTION_INFO_V1(tornado_backlog_age);

/* The greatest time of the stream's valid rows; -infinity if there is none. */
static TimestampTz
latest_time(const Stream *stream)
{
	bool is_null;
	Datum time;

	SPI_connect();
	if (SPI_execute(psprintf("SELECT pg_catalog.max(%s) FROM %s s%s",
							 quoted_column(stream, &stream->time),
							 catalog_qualified_name(stream->relation), valid_where_clause(stream)),
					false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the times of a stream");
	time = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null);
	SPI_finish();
	return is_null ? DT_NOBEGIN : DatumGetTimestampTz(time);
}

void
clock_start(const Stream *stream)
{
	TimestampTz seen = DT_NOEND;

	if (stream->event_clock)
		seen = stream->time.attnum ? latest_time(stream) : DT_NOBEGIN;
	journal_mark(RECORD_CLOCK_RESET, stream->relation, seen);
}

TimestampTz
clock_after(const Stream *stream, TimestampTz seen, const Record *record, const Row *row)
{
	TimestampTz time;

	if (record->kind == RECORD_CLOCK_RESET)
		return ((const ValueRecord *) record)->value;
	if (record->kind == RECORD_CLOCK)
		return Max(seen, ((const ValueRecord *) record)->value);
	if (row && !row->is_invalid && stream_row_time(stream, row, &time))
		return Max(seen, time);
	return seen;
}

TimestampTz
clock_load(Oid relation, Snapshot snapshot)
{
	CatalogScan scan;
	TimestampTz seen = DT_NOBEGIN;

	if (catalog_find(&scan, "clock_log", snapshot, ObjectIdGetDatum(relation)))
		seen = DatumGetTimestampTz(scan.values[CLOCK_LOG_SEEN]);
	catalog_end(&scan);
	return seen;
}

void
clock_store(Oid relation, TimestampTz seen)
{
	CatalogScan row;

	(void) catalog_find(&row, "clock_log", NULL, ObjectIdGetDatum(relation));
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[CLOCK_LOG_RELATION] = ObjectIdGetDatum(relation);
	row.values[CLOCK_LOG_SEEN] = TimestampTzGetDatum(seen);
	catalog_store(&row);
	catalog_end(&row);
}

bool
clock_was_set_back(TimestampTz reading)
{
	return reading > TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TOLERANCE_MS);
}

void
clock_forget(Oid relation)
{
	catalog_remove("clock_log", ObjectIdGetDatum(relation));
}

static void
read_record(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Reading *reading = arg;

	reading->seen = clock_after(reading->stream, reading->seen, record,
								layout_set_read(layouts, record_new_image(record)));
}

/* Any of these, on the table or on a column. */
static bool
has_privilege(Oid relation, AclMode privileges)
{
	return pg_class_aclcheck(relation, GetUserId(), privileges) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relation, GetUserId(), privileges, ACLMASK_ANY) == ACLCHECK_OK;
}

static void
require_privilege(Oid relation, AclMode privilege)
{
	if (!has_privilege(relation, privilege))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relation));
}

/* What a stream has seen, counting the changes that the coordinator has yet to pass. */
static TimestampTz
seen_by_now(Oid relation, Snapshot snapshot)
{
	Reading reading = {stream_get(relation), DT_NOEND};

	if (reading.stream->event_clock)
	{
		require_privilege(relation, ACL_SELECT);
		reading.seen = clock_load(relation, snapshot);
		floor_visit_inbox(snapshot, relation, read_record, &reading);
		journal_visit(relation, read_record, &reading);
	}
	return reading.seen;
}

Datum
tornado_clock(PG_FUNCTION_ARGS)
{
	Snapshot snapshot = GetActiveSnapshot();
	CachedClock *cached = fcinfo->flinfo->fn_extra;
	CachedClock wanted = {PG_GETARG_OID(0), GetCurrentStatementStartTimestamp(), journal_count,
						  snapshot->xmin, snapshot->xmax};

	if (!cached)
		cached = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(CachedClock));
	if (cached->relation != wanted.relation || cached->statement != wanted.statement ||
		cached->journal != wanted.journal || cached->xmin != wanted.xmin ||
		cached->xmax != wanted.xmax)
	{
		wanted.seen = seen_by_now(wanted.relation, snapshot);
		*cached = wanted;
	}
	PG_RETURN_TIMESTAMPTZ(Min(cached->seen, GetCurrentTransactionStartTimestamp()));
}

/* Whoever may insert a row can move the clock anyway. */
Datum
tornado_advance_clock(PG_FUNCTION_ARGS)
{
	const Stream *stream;

	require_argument(fcinfo, 0, "stream");
	require_argument(fcinfo, 1, "until");
	PreventCommandIfReadOnly("advance_clock()");
	stream = stream_get(PG_GETARG_OID(0));
	require_privilege(stream->relation, ACL_INSERT);
	if (!stream->event_clock)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s is on the wall clock", catalog_qualified_name(stream->relation)),
				errhint("Create the stream with clock => 'event'."));
	journal_mark(RECORD_CLOCK, stream->relation, PG_GETARG_TIMESTAMPTZ(1));
	PG_RETURN_VOID();
}

static void
count_record(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	*(int64 *) arg += record_is_write(record);
}

static bool
may_see_backlog(Oid relation)
{
	return get_rel_name(relation) && (has_privs_of_role(GetUserId(), ROLE_PG_MONITOR) ||
									  has_privilege(relation, ACL_SELECT | ACL_INSERT));
}

Datum
tornado_backlog(PG_FUNCTION_ARGS)
{
	int64 count = 0;

	if (!may_see_backlog(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	pending_visit_from(backlog_start(GetActiveSnapshot()), GetActiveSnapshot(), NULL,
					   PG_GETARG_OID(0), count_record, &count);
	PG_RETURN_INT64(count);
}

Datum
tornado_backlog_age(PG_FUNCTION_ARGS)
{
	TimestampTz oldest;
	TimestampTz now;

	if (!may_see_backlog(PG_GETARG_OID(0)))
		PG_RETURN_NULL();
	oldest = inbox_oldest(GetActiveSnapshot(), PG_GETARG_OID(0));
	now = GetCurrentTimestamp();
	return DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now),
							   TimestampTzGetDatum(Min(oldest, now)));
}
