/*
 * retention.c
 *	  Deletes the rows that a stream no longer keeps.
 *
 * The deletions are captured like any other, so they come after the rows' own arrival in the inbox,
 * and 'changes' queries hear of them.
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
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "base/guard.h"
#include "stream/clock.h"
#include "stream/retention.h"
#include "stream/views.h"

#define BATCH_ROWS 5000

typedef struct Step
{
	const Stream *stream;
	TimestampTz cutoff;
	TimestampTz oldest;
	bool more;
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

/* The tuple ids find the rows; with the table's, they tell partitions apart. */
static uint64
delete_rows(const Step *step)
{
	const char *table = catalog_qualified_name(step->stream->relation);
	Oid type = step->stream->time.base_type;
	Datum cutoff = TimestampTzGetDatum(step->cutoff);
	uint64 deleted;

	SPI_connect();
	if (SPI_execute_with_args(
			psprintf("WITH due AS (SELECT tableoid AS part, ctid AS place FROM %s WHERE %s < $1 "
					 "LIMIT %d FOR UPDATE SKIP LOCKED) "
					 "DELETE FROM %s s WHERE s.ctid = ANY (ARRAY(SELECT place FROM due)) "
					 "AND ((s.tableoid, s.ctid) IN (SELECT part, place FROM due)) IS TRUE",
					 table, quoted_column(step->stream, &step->stream->time), BATCH_ROWS, table),
			1, &type, &cutoff, NULL, false, 0) != SPI_OK_DELETE)
		elog(ERROR, "could not delete from %s", table);
	deleted = SPI_processed;
	SPI_finish();
	return deleted;
}

static void
take_step(void *arg)
{
	Step *step = arg;
	uint64 deleted;

	if (!ConditionalLockRelationOid(step->stream->relation, RowExclusiveLock) ||
		!get_rel_name(step->stream->relation))
		return;
	if (truncate_partition(step))
	{
		step->more = true;
		return;
	}
	deleted = delete_rows(step);
	step->more = deleted == BATCH_ROWS;

	/* While rows keep falling due, looking again is cheaper than finding the oldest. */
	if (deleted == 0 && !clock_extreme(step->stream, "min", &step->oldest))
		step->oldest = DT_NOEND;
}

bool
retention_step(const Stream *stream, TimestampTz cutoff, TimestampTz *oldest)
{
	Step step = {stream, cutoff, *oldest};
	Identity owner = {
		.role = relation_owner(stream->relation),
		.settings = list_make2("search_path=pg_catalog, pg_temp", "lock_timeout=1s"),
		.writes = true,
	};
	bool succeeded;

	if (!OidIsValid(owner.role))
		return false;
	guard_enter(&owner);
	succeeded = guard_run(take_step, &step);
	guard_leave();
	if (!succeeded)
	{
		ereport(LOG, errmsg("tornado could not apply the retention of stream \"%s\": %s",
							get_rel_name(stream->relation), guard_error.message));
		return false;
	}
	*oldest = step.oldest;
	return step.more;
}
