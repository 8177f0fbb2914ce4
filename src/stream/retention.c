/*
 * retention.c
 *	  Deletes the rows that a stream no longer keeps.
 *
 * The deletions are captured like any other, so they come after the rows' own arrival in the inbox,
 * and 'changes' queries hear of them.
 *
 * When a batch fails, as for a foreign key, it is halved until the row at fault is found.  That is
 * left out of the batches for a while.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "base/identity.h"
#include "base/watchdog.h"
#include "stream/journal.h"
#include "stream/retention.h"
#include "stream/views.h"

#define BATCH_ROWS 4096
#define MAX_STUCK_ROWS 10000

/* Stuck rows are left alone for so many times as long as it took to find them. */
#define RETRY_FACTOR 20

#define LOG_PERIOD_MS 60000

typedef struct Step
{
	const Stream *stream;
	TimestampTz cutoff;
	Retention *retention;
	bool more;
	int64 rows;				 /* in the batch */
	char first[NAMEDATALEN]; /* the key of one of them */
} Step;

/* In UTC, so that a day is 24 hours and the cutoff never goes back. */
TimestampTz
retention_cutoff(const Stream *stream, TimestampTz clock)
{
	int64 length = duration_argument(&stream->retention, "retention");

	/* Months may be longer than they are counted here. */
	if (TIMESTAMP_NOT_FINITE(clock) || length / 4 > (clock - MIN_TIMESTAMP) / 5)
		return DT_NOBEGIN;
	return DatumGetTimestamp(DirectFunctionCall2(timestamp_mi_interval, TimestampGetDatum(clock),
												 IntervalPGetDatum(&stream->retention)));
}

/* The partitions whose range of time ends at the cutoff or before. */
static List *
due_partitions(const Stream *stream, TimestampTz cutoff)
{
	Relation relation = table_open(stream->relation, AccessShareLock);
	PartitionKey key = RelationGetPartitionKey(relation);
	List *due = NIL;

	if (key && key->strategy == PARTITION_STRATEGY_RANGE && key->partnatts == 1 &&
		key->partattrs[0] == stream->time.attnum)
	{
		PartitionDesc partitions = RelationGetPartitionDesc(relation, true);
		PartitionBoundInfo bounds = partitions->boundinfo;

		/* indexes[i] is the partition that has the i'th bound as its upper one. */
		for (int i = 0; bounds && i < bounds->ndatums; i++)
			if (bounds->indexes[i] >= 0 && bounds->kind[i][0] == PARTITION_RANGE_DATUM_VALUE &&
				DatumGetTimestampTz(bounds->datums[i][0]) <= cutoff)
				due = lappend_oid(due, partitions->oids[bounds->indexes[i]]);
	}
	table_close(relation, NoLock);
	return due;
}

/* Can the partition be emptied at once, and is there anything in it? */
static bool
worth_truncating(Oid partition)
{
	Relation relation;
	bool worth;

	if (get_rel_relkind(partition) != RELKIND_RELATION ||
		pg_class_aclcheck(partition, GetUserId(), ACL_TRUNCATE) != ACLCHECK_OK ||
		!ConditionalLockRelationOid(partition, AccessShareLock))
		return false;
	relation = table_open(partition, NoLock);
	worth = RelationGetNumberOfBlocks(relation) > 0;
	table_close(relation, NoLock);
	return worth && heap_truncate_find_FKs(list_make1_oid(partition)) == NIL &&
		   ConditionalLockRelationOid(partition, AccessExclusiveLock);
}

/* The partition stays, since it is the user's, and a late row needs a place to arrive. */
static bool
truncate_partition(const Step *step)
{
	ListCell *cell;

	foreach(cell, due_partitions(step->stream, step->cutoff))
	{
		if (!worth_truncating(lfirst_oid(cell)))
			continue;
		catalog_execute_as(relation_owner(step->stream->relation),
						   psprintf("TRUNCATE %s", catalog_qualified_name(lfirst_oid(cell))));
		return true;
	}
	return false;
}

static void
execute(const char *statement, int count, Oid *types, Datum *arguments)
{
	if (SPI_execute_with_args(statement, count, types, arguments, NULL, false, 0) < 0)
		elog(ERROR, "could not execute %s", statement);
}

/*
 * Lock a batch, and get its rows' tables and tuple ids as two arrays.  The lower bound keeps the
 * scan off the rows that were deleted before, which an old snapshot may keep around.
 */
static void
choose_rows(Step *step, const char *table, Datum *arrays)
{
	const char *time = quoted_column(step->stream, &step->stream->time);
	Oid type = step->stream->time.base_type;
	bool is_null;
	HeapTuple row;

	execute(
		psprintf("SELECT array_agg(tableoid), array_agg(ctid), count(*), "
				 "min(concat(tableoid, ctid) COLLATE \"C\") FROM (SELECT tableoid, ctid FROM %s "
				 "WHERE %s >= $1 AND %s < $2 AND concat(tableoid, ctid) <> ALL ($3) "
				 "LIMIT %d FOR UPDATE SKIP LOCKED) due",
				 table, time, time, BATCH_ROWS >> step->retention->halvings),
		3, (Oid[]){type, type, TEXTARRAYOID},
		(Datum[]){TimestampTzGetDatum(step->retention->oldest), TimestampTzGetDatum(step->cutoff),
				  catalog_text_array(step->retention->stuck)});
	row = SPI_tuptable->vals[0];
	arrays[0] = SPI_getbinval(row, SPI_tuptable->tupdesc, 1, &is_null);
	arrays[1] = SPI_getbinval(row, SPI_tuptable->tupdesc, 2, &is_null);
	step->rows = DatumGetInt64(SPI_getbinval(row, SPI_tuptable->tupdesc, 3, &is_null));
	if (step->rows > 0)
		strlcpy(step->first, SPI_getvalue(row, SPI_tuptable->tupdesc, 4), sizeof(step->first));
}

/*
 * The tuple ids find the rows; with the table's, they tell partitions apart.  No constraint may be
 * deferred, since the commit is not the owner's.
 */
static bool
delete_rows(Step *step)
{
	const char *table = catalog_qualified_name(step->stream->relation);
	Datum arrays[2];
	bool deleted = false;

	SPI_connect();
	choose_rows(step, table, arrays);
	if (step->rows > 0)
	{
		execute("SET CONSTRAINTS ALL IMMEDIATE", 0, NULL, NULL);
		execute(psprintf("DELETE FROM %s s WHERE s.ctid = ANY ($2) "
						 "AND ((s.tableoid, s.ctid) IN (SELECT * FROM unnest($1, $2))) IS TRUE",
						 table),
				2, (Oid[]){OIDARRAYOID, TIDARRAYOID}, arrays);
		deleted = SPI_processed > 0;
	}
	SPI_finish();
	return deleted;
}

/*
 * Raise the lower bound to the time of the oldest row that is left, but no further than the limit.
 */
static void
raise_oldest(const Step *step, TimestampTz limit)
{
	const char *time = quoted_column(step->stream, &step->stream->time);
	Oid type = step->stream->time.base_type;
	bool is_null;
	Datum oldest;

	SPI_connect();
	execute(psprintf("SELECT min(%s) FROM %s WHERE %s >= $1 AND %s < $2", time,
					 catalog_qualified_name(step->stream->relation), time, time),
			2, (Oid[]){type, type},
			(Datum[]){TimestampTzGetDatum(step->retention->oldest), TimestampTzGetDatum(limit)});
	oldest = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &is_null);
	step->retention->oldest = is_null ? limit : DatumGetTimestampTz(oldest);
	SPI_finish();
}

static void
take_step(void *arg)
{
	Step *step = arg;
	bool deleted;

	blame_check((Suspect){SUSPECT_RETENTION, step->stream->relation});
	if (truncate_partition(step))
	{
		step->more = true;
		return;
	}

	/* While rows keep falling due, looking again is cheaper than finding the oldest. */
	deleted = delete_rows(step);
	step->more = deleted && step->rows == BATCH_ROWS >> step->retention->halvings;
	if (!step->more)
		raise_oldest(step, deleted ? step->cutoff : DT_NOEND);
}

/* After a step that failed; false if smaller batches would fare no better. */
static bool
narrow_down(const Step *step)
{
	Retention *retention = step->retention;
	MemoryContext caller;

	if (step->rows == 0 || guard_error.fatal || guard_error.code == ERRCODE_LOCK_NOT_AVAILABLE ||
		ERRCODE_TO_CATEGORY(guard_error.code) == ERRCODE_INSUFFICIENT_RESOURCES ||
		list_length(retention->stuck) == MAX_STUCK_ROWS)
		return false;
	while (step->rows > 1 && BATCH_ROWS >> retention->halvings >= step->rows)
		retention->halvings++;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	if (step->rows == 1)
		retention->stuck = lappend(retention->stuck, pstrdup(step->first));
	MemoryContextSwitchTo(caller);
	return true;
}

static void
log_failure(const Step *step, TimestampTz now)
{
	if (!TimestampDifferenceExceeds(step->retention->logged, now, LOG_PERIOD_MS))
		return;
	step->retention->logged = now;
	ereport(LOG, errmsg("tornado could not apply the retention of stream \"%s\": %s",
						get_rel_name(step->stream->relation), guard_error.message));
}

/* The table's triggers find what is in its schema or in "public", unless strangers write there. */
static Identity
owner_identity(Oid relation)
{
	const char *schema = quote_identifier(get_namespace_name(get_rel_namespace(relation)));
	Identity owner = identity_make(
		relation_owner(relation),
		list_make2(psprintf("search_path=pg_catalog,%s,public", schema), "lock_timeout=1s"));

	owner.writes = true;
	owner.suspect = (Suspect){SUSPECT_RETENTION, relation};
	return owner;
}

void
retention_forget(Retention *retention)
{
	list_free_deep(retention->stuck);
	*retention = (Retention){retention->oldest, .logged = retention->logged};
}

/* The stream may have been changed or dropped by a transaction that has yet to pass. */
static const Stream *
stream_of_order(RetentionOrder order)
{
	const Stream *stream = stream_find(order.relation);

	if (!stream || !stream->has_retention || stream->sharded || !stream->time.attnum ||
		stream->event_clock != order.event_clock)
		return NULL;
	return stream;
}

RetentionOutcome
retention_step(RetentionOrder order, Retention *retention)
{
	TimestampTz start = GetCurrentTimestamp();
	Step step = {stream_of_order(order), .retention = retention};
	Identity owner;
	bool succeeded;
	bool has_yielded;

	if (!step.stream || !ConditionalLockRelationOid(order.relation, RowExclusiveLock) ||
		!get_rel_name(order.relation))
		return RETENTION_IS_DONE;
	step.cutoff = retention_cutoff(step.stream, order.clock);
	owner = owner_identity(order.relation);
	if (retention->retry != 0 && retention->retry <= start)
		retention_forget(retention);
	journal_begin_retention();
	guard_enter(&owner);
	succeeded = guard_run(take_step, &step);
	has_yielded = !succeeded && watchdog.yield != YIELD_NONE;
	guard_leave();
	if (has_yielded)
		return RETENTION_HAS_YIELDED;
	if (!succeeded)
	{
		log_failure(&step, start);
		step.more = narrow_down(&step);
	}
	if (!succeeded || retention->halvings > 0)
		retention->search_time += GetCurrentTimestamp() - start;
	if (succeeded && retention->halvings > 0)
		retention->halvings--;
	if (!step.more && retention->stuck && retention->retry == 0)
		retention->retry = start + RETRY_FACTOR * retention->search_time;
	return step.more ? RETENTION_HAS_MORE : RETENTION_IS_DONE;
}
