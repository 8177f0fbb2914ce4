/*
 * members.h
 *	  The rows of a copy, and reading them.
 *
 * Scans see this transaction's own changes, but for the rows that wait (writing.h).  Members are
 * allocated in CurrentMemoryContext.
 */
#ifndef TORNADO_MEMBERS_H
#define TORNADO_MEMBERS_H

#include "access/genam.h"
#include "nodes/execnodes.h"

#include "fusion/copy.h"

/* A copy that is open. */
typedef struct Members
{
	Relation table;
	TupleDesc desc;
	EState *estate;
	ResultRelInfo *target;
	TupleTableSlot *slot;
	int indexes[COPY_INDEXES]; /* their places among the target's */
	StreamColumn *sources;	   /* of each column, in the stream */
	List *waiting;			   /* the Members that are yet to be written */
	MemoryContext batch;	   /* for that list, and for writing them */

	/* the columns that rows are compared by, from 0; -1 if the stream has lost one */
	int location;
	int text;
	int time;
} Members;

typedef struct Member
{
	ItemPointerData tid;
	Datum *values;
	bool *nulls;
} Member;

typedef struct MemberScan
{
	const Members *members;
	SysScanDesc scan;
	ScanDirection direction;
	MemoryContext context; /* of the scan, so that members can be in one that is reset */
} MemberScan;

/* Values of an index's first columns, and limits on the next, both included. */
typedef struct MemberRange
{
	int nequal;
	int64 equal[MAX_INDEX_COLUMNS - 1];
	int64 low;
	int64 high;
} MemberRange;

#define RANGE_IN_CLUSTER(cluster, low) ((MemberRange){1, {cluster}, low, PG_INT64_MAX})
#define RANGE_OF_ROW(time, print, low, high) ((MemberRange){2, {time, print}, low, high})

static inline int64
member_get(const Member *member, int column)
{
	return column == MEMBER_DUPLICATES ? DatumGetInt32(member->values[column])
									   : DatumGetInt64(member->values[column]);
}

static inline void
member_set(Member *member, int column, int64 value)
{
	if (column == MEMBER_SHOWN || column == MEMBER_ANCHOR)
		member->values[column] = BoolGetDatum(value != 0);
	else if (column == MEMBER_DUPLICATES)
		member->values[column] = Int32GetDatum((int32) value);
	else
		member->values[column] = Int64GetDatum(value);
	member->nulls[column] = false;
}

static inline int64
member_cluster(const Member *member)
{
	return member_get(member, member->nulls[MEMBER_CLUSTER] ? MEMBER_ARRIVAL : MEMBER_CLUSTER);
}

static inline bool
member_is(const Member *member, int column)
{
	return !member->nulls[column] && DatumGetBool(member->values[column]);
}

/* NULL if the copy is gone, or lacks an index. */
extern Members *members_open(const Fusion *fusion, const Stream *stream);
extern void members_close(Members *members);

/*
 * Of a row of the stream, into which it points.  Its own columns are NULL but for time and print.
 */
extern Member *member_of_row(const Members *members, const Row *row);
extern Member *member_of_tuple(const Members *members, HeapTuple tuple);
extern Member *member_copy(const Members *members, const Member *member);
extern HeapTuple member_tuple(const Members *members, const Member *member);

/* Set the time and the print, by which the row is found; were they other? */
extern bool member_identify(const Members *members, Member *member);

/* These look at the stream's columns alone. */
extern bool member_same_column(const Members *members, const Member *a, const Member *b,
							   int column);
extern bool member_same_row(const Members *members, const Member *a, const Member *b);

/* Would a page hold it, if all that can be were moved out of line? */
extern bool member_fits(const Members *members, const Member *member);

extern void members_scan(MemberScan *scan, const Members *members, CopyIndex index,
						 MemberRange range, ScanDirection direction);
extern Member *members_next(MemberScan *scan);
extern void members_end(MemberScan *scan);

/* NULL if there is none. */
extern Member *members_first(const Members *members, CopyIndex index, MemberRange range);

#endif
