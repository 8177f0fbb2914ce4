/*
 * stranded.c
 *	  Keeps a migration from stranding rows that wait to be evaluated.
 *
 * A captured row has the columns that its table had when it was written, and is meant for the
 * queries as they were then.  A migration takes those queries away.  So it first lets the workers
 * catch up, and it is refused if what is left, or what it has written itself, would be lost.
 */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/registry.h"
#include "query/stranded.h"
#include "stream/backlog.h"
#include "stream/journal.h"

/* The workers may be waiting for this transaction, where the deadlock detector cannot see it. */
#define STALL_MS 10000

/* A look at the rows of one table that wait. */
typedef struct Census
{
	TupleDesc columns; /* count the rows that cannot be read as these; with NULL, all rows */
	int64 committed;
	int64 own;
} Census;

/* A dropped column matters only if there is a new one, which may have taken its name. */
static bool
is_misread(const Row *row, TupleDesc columns)
{
	for (int i = 0; row && i < row->width && i < columns->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(columns, i);
		Datum value;

		if (!OidIsValid(row->types[i]) || row->nulls[i])
			continue;
		if (column->attisdropped ? row->width < columns->natts
								 : !row_value(row, column->attnum, column->atttypid, &value))
			return true;
	}
	return false;
}

static void
count_record(const Record *record, const Position *position, const LayoutSet *layouts, void *arg)
{
	Census *census = arg;

	CHECK_FOR_INTERRUPTS();
	if (record_is_write(record) &&
		(!census->columns ||
		 is_misread(layout_set_read(layouts, record_old_image(record)), census->columns) ||
		 is_misread(layout_set_read(layouts, record_new_image(record)), census->columns)))
		*(position ? &census->committed : &census->own) += 1;
}

static int64
count_committed(Oid relation, Census *census)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	pending_visit_from(backlog_start(snapshot), snapshot, NULL, relation, count_record, census);
	UnregisterSnapshot(snapshot);
	return census->committed;
}

void
stranded_await(Oid relation)
{
	int64 least = PG_INT64_MAX;
	int64 count;
	TimestampTz deadline = DT_NOEND;
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	if (!registry || lock_is_mine(&tag, AccessExclusiveLock))
		return;
	while ((count = count_committed(relation, &(Census){0})) > 0)
	{
		if (count < least)
			deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STALL_MS);
		least = Min(least, count);
		if (!registry_await_round(deadline))
			break;
	}
	ConditionVariableCancelSleep();
}

static void
refuse_if_waiting(Oid relation, TupleDesc columns, const char *who)
{
	const char *name = get_rel_name(relation);
	Census census = {columns};

	(void) count_committed(relation, &census);
	journal_visit(relation, count_record, &census);
	if (census.committed == 0 && census.own == 0)
		return;
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_IN_USE),
		name ? errmsg("%s would miss rows of \"%s\" that wait to be evaluated", who, name)
			 : errmsg("%s would miss rows of a dropped table that wait to be evaluated", who),
		columns ? errdetail("They were written before a column was changed.")
				: errdetail("They were written for the query as it was before the change."),
		census.own > 0
			? errhint("Write them after tornado.resume_queries(), or in an earlier transaction.")
			: errhint("Call tornado.sync() before the migration, and begin that with "
					  "tornado.suspend_queries() for this table."));
}

/* By a name that it has kept, the shape may now read another table. */
void
stranded_check_columns(const Shape *suspended)
{
	const List *followed = shape_load(suspended->id)->followed;
	ListCell *cell;

	foreach(cell, suspended->followed)
	{
		Relation table = list_member_oid(followed, lfirst_oid(cell))
							 ? relation_open(lfirst_oid(cell), AccessShareLock)
							 : NULL;

		refuse_if_waiting(lfirst_oid(cell), table ? RelationGetDescr(table) : NULL, "queries");
		if (table)
			relation_close(table, NoLock);
	}
}

/*
 * No more rows must come until the commit.  But only a role that could lock a table does so here.
 */
void
stranded_check_rows(const Shape *suspended, const char *query)
{
	ListCell *cell;

	foreach(cell, suspended->changes ? suspended->followed : suspended->masters)
	{
		Oid relation = lfirst_oid(cell);

		if (get_rel_name(relation) &&
			pg_class_aclcheck(relation, GetUserId(), ACL_UPDATE | ACL_DELETE | ACL_TRUNCATE) ==
				ACLCHECK_OK)
			LockRelationOid(relation, ShareLock);
		refuse_if_waiting(relation, NULL, psprintf("query \"%s\"", query));
	}
}
