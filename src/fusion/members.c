/*
 * members.c
 *	  The rows of a copy, and reading them.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "datatype/timestamp.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "fusion/members.h"

/* What a value that is moved out of line leaves in its row, with its alignment. */
#define TOASTED_SIZE 32

static int
place_of(const Members *members, const StreamColumn *column)
{
	for (int i = MEMBER_COLUMNS; column->attnum && i < members->desc->natts; i++)
		if (members->sources[i].attnum == column->attnum)
			return i;
	return -1;
}

static bool
is_index(Relation index, CopyIndex which)
{
	bool fits = index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indisvalid &&
				!index->rd_index->indisunique &&
				(RelationGetIndexPredicate(index) == NIL) == (which == BY_TIME);

	for (int i = 0; i < MAX_INDEX_COLUMNS; i++)
		fits &= (i < index->rd_index->indnatts ? index->rd_index->indkey.values[i] : 0) ==
				copy_index_columns[which][i] + 1;
	return fits;
}

/* False if one is missing, as it is until a restore ends. */
static bool
find_indexes(Members *members)
{
	const ResultRelInfo *target = members->target;

	for (CopyIndex which = 0; which < COPY_INDEXES; which++)
	{
		int i = 0;

		while (i < target->ri_NumIndices && !is_index(target->ri_IndexRelationDescs[i], which))
			i++;
		if (i == target->ri_NumIndices)
			return false;
		members->indexes[which] = i;

		/* The executor is to pass over it, since writing.c fills it. */
		target->ri_IndexRelationInfo[i]->ii_ReadyForInserts = false;
	}
	return true;
}

/* The stream need not be locked: what changes its columns changes the copy's too. */
Members *
members_open(const Fusion *fusion, const Stream *stream)
{
	Relation table = try_table_open(fusion->copy, RowExclusiveLock);
	Members *members;

	if (!table)
		return NULL;
	members = palloc(sizeof(Members));
	*members =
		(Members){table, RelationGetDescr(table), CreateExecutorState(), makeNode(ResultRelInfo)};
	InitResultRelInfo(members->target, table, 0, NULL, 0);
	ExecOpenIndices(members->target, false);
	members->slot = MakeSingleTupleTableSlot(members->desc, &TTSOpsHeapTuple);
	members->batch = AllocSetContextCreate(members->estate->es_query_cxt, "tornado waiting rows",
										   ALLOCSET_DEFAULT_SIZES);
	if (!find_indexes(members))
	{
		members_close(members);
		return NULL;
	}

	members->sources = palloc0(sizeof(StreamColumn) * members->desc->natts);
	for (int i = MEMBER_COLUMNS; i < members->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(members->desc, i);
		StreamColumn source =
			stream_column(fusion->stream, get_attnum(fusion->stream, NameStr(attribute->attname)));

		if (source.base_type == attribute->atttypid)
			members->sources[i] = source;
	}
	members->location = place_of(members, &stream->location);
	members->text = place_of(members, &stream->text);
	members->time = place_of(members, &stream->time);
	return members;
}

void
members_close(Members *members)
{
	Assert(members->waiting == NIL);
	ExecDropSingleTupleTableSlot(members->slot);
	ExecCloseIndices(members->target);
	FreeExecutorState(members->estate);
	table_close(members->table, NoLock);
}

static Member *
allocate_member(const Members *members)
{
	int natts = members->desc->natts;
	Member *member = palloc0(sizeof(Member) + (sizeof(Datum) + sizeof(bool)) * natts);

	member->values = (Datum *) (member + 1);
	member->nulls = (bool *) (member->values + natts);
	return member;
}

Member *
member_of_row(const Members *members, const Row *row)
{
	Member *member = allocate_member(members);

	for (int i = 0; i < members->desc->natts; i++)
		member->nulls[i] = !row_value(row, members->sources[i].attnum, members->sources[i].type,
									  &member->values[i]);
	(void) member_identify(members, member);
	return member;
}

/* An update or a deletion takes away the values that are out of line. */
Member *
member_of_tuple(const Members *members, HeapTuple tuple)
{
	Member *member = allocate_member(members);

	member->tid = tuple->t_self;
	tuple = HeapTupleHasExternal(tuple) ? toast_flatten_tuple(tuple, members->desc)
										: heap_copytuple(tuple);
	heap_deform_tuple(tuple, members->desc, member->values, member->nulls);
	for (int i = MEMBER_COLUMNS; i < members->desc->natts; i++)
		member->nulls[i] |= TupleDescAttr(members->desc, i)->attisdropped;
	return member;
}

HeapTuple
member_tuple(const Members *members, const Member *member)
{
	return heap_form_tuple(members->desc, member->values, member->nulls);
}

Member *
member_copy(const Members *members, const Member *member)
{
	Member *copy = allocate_member(members);

	copy->tid = member->tid;
	for (int i = 0; i < members->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(members->desc, i);

		copy->nulls[i] = member->nulls[i];
		copy->values[i] = member->nulls[i] || attribute->attbyval
							  ? member->values[i]
							  : datumCopy(member->values[i], false, attribute->attlen);
	}
	return copy;
}

/* A NULL adds nothing, so that neither does a new column. */
static int64
member_print(const Members *members, const Member *member)
{
	uint64 hash = 0;

	for (int i = MEMBER_COLUMNS; i < members->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(members->desc, i);
		const char *bytes = attribute->attbyval ? (const char *) &member->values[i]
												: DatumGetPointer(member->values[i]);
		int size = attribute->attbyval ? (int) sizeof(Datum) : attribute->attlen;

		if (member->nulls[i])
			continue;
		if (size == -1)
		{
			bytes = (const char *) PG_DETOAST_DATUM_PACKED(member->values[i]);
			size = (int) VARSIZE_ANY_EXHDR(bytes);
			bytes = VARDATA_ANY(bytes);
		}
		hash = hash_bytes_extended((const unsigned char *) bytes, size, hash + i);
	}
	return (int64) hash;
}

bool
member_identify(const Members *members, Member *member)
{
	bool has_time = members->time >= 0 && !member->nulls[members->time];
	int64 time = has_time ? DatumGetInt64(member->values[members->time]) : DT_NOBEGIN;
	int64 print = member_print(members, member);
	bool is_new = member->nulls[MEMBER_TIME] || member_get(member, MEMBER_TIME) != time ||
				  member_get(member, MEMBER_PRINT) != print;

	member_set(member, MEMBER_TIME, time);
	member_set(member, MEMBER_PRINT, print);
	return is_new;
}

bool
member_same_column(const Members *members, const Member *a, const Member *b, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(members->desc, column);

	if (a->nulls[column] || b->nulls[column])
		return a->nulls[column] && b->nulls[column];
	return datum_image_eq(a->values[column], b->values[column], attribute->attbyval,
						  attribute->attlen);
}

bool
member_same_row(const Members *members, const Member *a, const Member *b)
{
	for (int i = MEMBER_COLUMNS; i < members->desc->natts; i++)
		if (!member_same_column(members, a, b, i))
			return false;
	return true;
}

bool
member_fits(const Members *members, const Member *member)
{
	Size size = MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(members->desc->natts)) +
				MEMBER_COLUMNS * sizeof(int64);

	for (int i = MEMBER_COLUMNS; i < members->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(members->desc, i);
		Size end;

		if (member->nulls[i])
			continue;
		end = att_align_datum(size, attribute->attalign, attribute->attlen, member->values[i]);
		end = att_addlength_datum(end, attribute->attlen, member->values[i]);
		size = attribute->attstorage == TYPSTORAGE_PLAIN ? end : Min(end, size + TOASTED_SIZE);
	}
	return size <= MaxHeapTupleSize;
}

/* The second column of BY_STANDING is an integer, and has no limits. */
void
members_scan(MemberScan *scan, const Members *members, CopyIndex index, MemberRange range,
			 ScanDirection direction)
{
	const int *columns = copy_index_columns[index];
	AttrNumber limited = (AttrNumber) (columns[range.nequal] + 1);
	ScanKeyData keys[MAX_INDEX_COLUMNS + 1];
	int nkeys = 0;

	for (; nkeys < range.nequal; nkeys++)
		ScanKeyInit(&keys[nkeys], (AttrNumber) (columns[nkeys] + 1), BTEqualStrategyNumber,
					F_INT8EQ, Int64GetDatum(range.equal[nkeys]));
	if (index != BY_STANDING)
	{
		ScanKeyInit(&keys[nkeys++], limited, BTGreaterEqualStrategyNumber, F_INT8GE,
					Int64GetDatum(range.low));
		ScanKeyInit(&keys[nkeys++], limited, BTLessEqualStrategyNumber, F_INT8LE,
					Int64GetDatum(range.high));
	}
	*scan = (MemberScan){members, NULL, direction, CurrentMemoryContext};
	scan->scan = systable_beginscan_ordered(
		members->table, members->target->ri_IndexRelationDescs[members->indexes[index]],
		SnapshotSelf, nkeys, keys);
}

Member *
members_next(MemberScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	HeapTuple tuple = systable_getnext_ordered(scan->scan, scan->direction);

	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return tuple ? member_of_tuple(scan->members, tuple) : NULL;
}

void
members_end(MemberScan *scan)
{
	systable_endscan_ordered(scan->scan);
}

Member *
members_first(const Members *members, CopyIndex index, MemberRange range)
{
	MemberScan scan;
	Member *member;

	members_scan(&scan, members, index, range, ForwardScanDirection);
	member = members_next(&scan);
	members_end(&scan);
	return member;
}
