/*
 * scan.c
 *	  Index scans, bitmap scans and ordered scans.
 *
 * A scan works from a copy of the manifest, and holds neither lock nor pin between two reads.  If a
 * merge takes a page from under it, it starts over with a new copy, and leaves out the segments
 * that it has finished and the rows that it has returned.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "index/gather.h"
#include "index/query.h"

typedef struct KdScan
{
	MemoryContext query_memory;	 /* until the next rescan */
	MemoryContext search_memory; /* for one segment, or one attempt of an ordered scan */
	bool begun;
	KdReader reader;
	KdQuery query;
	KdManifest manifest;
	KdTidSet *returned;
	bool repeating; /* it has started over */

	/* An unordered scan takes the pending rows, and then the segments, the short-lived first. */
	KdRow *pending;
	int npending;	  /* yet to be returned */
	int position;	  /* the segments from here on are finished */
	KdSearch *search; /* of the one before these, or NULL */
	uint64 *finished; /* their ids, from earlier attempts */
	int nfinished;
	ItemPointerData tids[KD_LEAF_ROWS];
	int ntids; /* yet to be returned */

	KdOrigin origin;
	KdNearest *nearest;
	KdTimeline *timeline;
} KdScan;

IndexScanDesc
kd_begin_scan(Relation index, int nkeys, int norderbys)
{
	IndexScanDesc descriptor = RelationGetIndexScan(index, nkeys, norderbys);
	KdScan *scan = palloc0(sizeof(KdScan));

	scan->query_memory =
		AllocSetContextCreate(CurrentMemoryContext, "tornado index query", ALLOCSET_DEFAULT_SIZES);
	scan->search_memory =
		AllocSetContextCreate(CurrentMemoryContext, "tornado index search", ALLOCSET_DEFAULT_SIZES);
	descriptor->opaque = scan;
	descriptor->xs_orderbyvals = palloc0(norderbys * sizeof(Datum));
	descriptor->xs_orderbynulls = palloc0(norderbys * sizeof(bool));
	return descriptor;
}

void
kd_rescan(IndexScanDesc descriptor, ScanKey keys, int nkeys, ScanKey orderbys, int norderbys)
{
	KdScan *scan = descriptor->opaque;

	if (keys != NULL && descriptor->numberOfKeys > 0)
		memmove(descriptor->keyData, keys, descriptor->numberOfKeys * sizeof(ScanKeyData));
	if (orderbys != NULL && descriptor->numberOfOrderBys > 0)
		memmove(descriptor->orderByData, orderbys,
				descriptor->numberOfOrderBys * sizeof(ScanKeyData));
	scan->begun = false;
}

void
kd_end_scan(IndexScanDesc descriptor)
{
	KdScan *scan = descriptor->opaque;

	MemoryContextDelete(scan->query_memory);
	MemoryContextDelete(scan->search_memory);
	pfree(scan);
}

/* Start on the manifest that the scan has.  Leaves search_memory current. */
static void
begin_attempt(KdScan *scan, bool ordered)
{
	MemoryContextReset(scan->search_memory);
	MemoryContextSwitchTo(scan->search_memory);
	scan->search = NULL;
	scan->ntids = 0;
	scan->position = scan->manifest.count;
	if (ordered)
		scan->nearest =
			kd_nearest_begin(&scan->reader, &scan->manifest, &scan->query, &scan->origin);
	else if (scan->query.in_order)
		scan->timeline = kd_timeline_begin(&scan->reader, &scan->manifest, &scan->query);
	else
		scan->pending =
			kd_query_pending(&scan->query, &scan->reader, &scan->manifest.meta, &scan->npending);
}

static void
begin(IndexScanDesc descriptor)
{
	KdScan *scan = descriptor->opaque;
	Relation index = descriptor->indexRelation;
	KdColumns columns = kd_columns(index);
	bool ordered = descriptor->numberOfOrderBys > 0;

	compat_count_index_search(descriptor);
	kd_gather_flush(index);
	MemoryContextReset(scan->query_memory);
	MemoryContextSwitchTo(scan->query_memory);
	kd_query_init(&scan->query, &columns, descriptor->keyData, descriptor->numberOfKeys);
	scan->begun = true;
	if (scan->query.impossible)
		return;

	if (ordered)
		kd_origin_init(&scan->origin, &descriptor->orderByData[0]);
	scan->reader = (KdReader){.index = index, .unlocked = true};
	scan->returned = kd_tidset_create();
	scan->repeating = false;
	scan->finished = palloc(0);
	scan->nfinished = 0;
	kd_manifest_read(index, &scan->manifest);
	begin_attempt(scan, ordered);
}

static bool
is_finished(const KdScan *scan, const KdSegment *segment)
{
	for (int i = 0; i < scan->nfinished; i++)
		if (scan->finished[i] == segment->file.id)
			return true;
	return false;
}

/* Go on with the present manifest, after the reader got lost. */
static void
start_over(KdScan *scan, bool ordered)
{
	MemoryContextSwitchTo(scan->query_memory);
	scan->finished =
		repalloc(scan->finished, (scan->nfinished + scan->manifest.count) * sizeof(uint64));
	for (int i = scan->position; i < scan->manifest.count; i++)
		if (!is_finished(scan, &scan->manifest.segments[i]))
			scan->finished[scan->nfinished++] = scan->manifest.segments[i].file.id;

	kd_manifest_recover(&scan->reader, &scan->manifest);
	scan->repeating = true;
	begin_attempt(scan, ordered);
}

/* Fill scan->tids from the segments; false at the end, or if the reader is lost. */
static bool
search_segments(KdScan *scan)
{
	while (scan->position > 0 && !scan->reader.lost)
	{
		const KdSegment *segment = &scan->manifest.segments[scan->position - 1];

		CHECK_FOR_INTERRUPTS();
		if (scan->search == NULL && !is_finished(scan, segment))
		{
			MemoryContextReset(scan->search_memory);
			scan->search = kd_search_open(&scan->reader, segment, &scan->query);
		}
		if (scan->search != NULL && (scan->ntids = kd_search_next(scan->search, scan->tids)) > 0)
			return true;
		if (!scan->reader.lost)
			scan->position--;
		scan->search = NULL;
	}
	return false;
}

static bool
next_unordered(KdScan *scan, ItemPointer tid)
{
	if (scan->npending > 0)
		*tid = scan->pending[--scan->npending].tid;
	else if (scan->ntids > 0 || search_segments(scan))
		*tid = scan->tids[--scan->ntids];
	else
		return false;
	return true;
}

/* The next match, which after starting over may have been found before. */
static bool
next_match(IndexScanDesc descriptor, ItemPointer tid, double *distance)
{
	KdScan *scan = descriptor->opaque;
	bool ordered = descriptor->numberOfOrderBys > 0;
	MemoryContext outer = MemoryContextSwitchTo(scan->search_memory);
	bool found = false;

	if (!scan->begun)
		begin(descriptor);
	while (!scan->query.impossible)
	{
		if (ordered)
			found = kd_nearest_next(scan->nearest, tid, distance);
		else if (scan->query.in_order)
			found = kd_timeline_next(scan->timeline, tid);
		else
			found = next_unordered(scan, tid);
		if (found || !scan->reader.lost)
			break;
		CHECK_FOR_INTERRUPTS();
		start_over(scan, ordered);
	}
	MemoryContextSwitchTo(outer);
	return found;
}

/*
 * The executor computes the true distances, and holds rows back until ours show that none can be
 * nearer.  Of any further ORDER BY expression we know only that it is not negative.
 */
static void
report_distance(IndexScanDesc descriptor, double distance)
{
	for (int i = 0; i < descriptor->numberOfOrderBys; i++)
	{
		if (!FLOAT8PASSBYVAL && descriptor->xs_orderbyvals[i] != 0)
			pfree(DatumGetPointer(descriptor->xs_orderbyvals[i]));
		descriptor->xs_orderbyvals[i] = Float8GetDatum(i == 0 ? distance : 0);
		descriptor->xs_orderbynulls[i] = i == 0 && isinf(distance);
	}
	descriptor->xs_recheckorderby = true;
}

bool
kd_get_tuple(IndexScanDesc descriptor, ScanDirection direction)
{
	KdScan *scan = descriptor->opaque;
	ItemPointer tid = &descriptor->xs_heaptid;
	double distance = 0;

	do
	{
		if (!next_match(descriptor, tid, &distance))
			return false;
	} while (scan->repeating && kd_tidset_has(scan->returned, tid));

	kd_tidset_add(scan->returned, tid);

	/* Only to an MVCC snapshot is a row invisible that took a dead one's place since we began. */
	descriptor->xs_recheck = scan->query.recheck || !IsMVCCSnapshot(descriptor->xs_snapshot);
	report_distance(descriptor, distance);
	return true;
}

/* A bitmap does not mind a row that comes twice. */
int64
kd_get_bitmap(IndexScanDesc descriptor, TIDBitmap *bitmap)
{
	KdScan *scan = descriptor->opaque;
	ItemPointerData tid;
	int64 count = 0;

	for (; next_match(descriptor, &tid, NULL); count++)
	{
		tbm_add_tuples(bitmap, &tid, 1, scan->query.recheck);
		tbm_add_tuples(bitmap, scan->tids, scan->ntids, scan->query.recheck);
		count += scan->ntids;
		scan->ntids = 0;
	}
	return count;
}
