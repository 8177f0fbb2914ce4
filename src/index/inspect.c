/*
 * inspect.c
 *	  The SQL functions that look inside an index.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "index/index.h"
#include "index/segment.h"

/* An index with its table, which is locked first, as everywhere. */
typedef struct Inspected
{
	Relation table;
	Relation index;
} Inspected;

static void
refuse_other(Oid relation)
{
	const char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" is not a tornado index", name));
}

static Inspected
open_index(Oid oid)
{
	Oid table = IndexGetRelation(oid, true);
	Inspected opened;

	if (!OidIsValid(table))
		refuse_other(oid);
	opened.table = table_open(table, AccessShareLock);
	opened.index = index_open(oid, AccessShareLock);
	if (opened.index->rd_index->indrelid != table ||
		opened.index->rd_rel->relam != get_index_am_oid("tornado", false))
		refuse_other(oid);
	if (!has_privs_of_role(GetUserId(), opened.index->rd_rel->relowner))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_INDEX, RelationGetRelationName(opened.index));
	if (RELATION_IS_OTHER_TEMP(opened.index))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary indexes of other sessions"));
	return opened;
}

static void
close_index(Inspected opened)
{
	index_close(opened.index, AccessShareLock);
	table_close(opened.table, AccessShareLock);
}

static bool
has_pages(Relation index)
{
	return index->rd_rel->relkind == RELKIND_INDEX &&
		   !(index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED && RecoveryInProgress());
}

/* The index's expressions are its owner's code, and run as they would for REINDEX. */
static void
verify_as_owner(Inspected opened)
{
	MemoryContext outer = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "tornado verify_index", ALLOCSET_DEFAULT_SIZES));
	int level = NewGUCNestLevel();
	int context;
	Oid user;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(opened.table->rd_rel->relowner, context | SECURITY_RESTRICTED_OPERATION);
	compat_restrict_search_path();
	kd_verify(opened.table, opened.index);
	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, context);
	MemoryContextDelete(MemoryContextSwitchTo(outer));
}

static void
verify_with_partitions(Oid oid)
{
	Inspected opened = open_index(oid);
	ListCell *cell;

	check_stack_depth();
	if (!opened.index->rd_index->indisvalid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("index \"%s\" is not valid", RelationGetRelationName(opened.index)),
				errdetail("It is still being built, or building it has failed."));
	if (has_pages(opened.index))
		verify_as_owner(opened);
	foreach(cell, find_inheritance_children(oid, NoLock))
		verify_with_partitions(lfirst_oid(cell));
	close_index(opened);
}

PG_FUNCTION_INFO_V1(tornado_verify_index);
Datum
tornado_verify_index(PG_FUNCTION_ARGS)
{
	verify_with_partitions(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

static void
return_segment(ReturnSetInfo *result, const KdSegment *segment)
{
	Datum values[] = {Int64GetDatum((int64) segment->file.id),
					  BoolGetDatum(segment->flags & KD_SEGMENT_SETTLED),
					  Int64GetDatum(segment->rows),
					  Int64GetDatum(segment->dead),
					  Int64GetDatum(segment->terms),
					  Int64GetDatum(kd_file_pages(&segment->file))};
	bool nulls[lengthof(values)] = {0};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(tornado_index_segments);
Datum
tornado_index_segments(PG_FUNCTION_ARGS)
{
	Inspected opened = open_index(PG_GETARG_OID(0));
	KdManifest manifest = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (has_pages(opened.index))
		kd_manifest_read(opened.index, &manifest);
	for (int i = 0; i < manifest.count; i++)
		return_segment((ReturnSetInfo *) fcinfo->resultinfo, &manifest.segments[i]);
	close_index(opened);
	PG_RETURN_VOID();
}
