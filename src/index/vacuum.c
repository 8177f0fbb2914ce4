/*
 * vacuum.c
 *	  Removing dead rows, and the merges that are too large for a writer.
 *
 * Whoever calls these has a lock on the table that conflicts with itself.  That is the lock of
 * VACUUM's role, and of all settled segments.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "index/index.h"
#include "index/segment.h"

/* So many TIDs fill whole pages. */
#define TIDS_AT_ONCE (KD_PAGE_BYTES / 2)

typedef struct Sweep
{
	Relation index;
	IndexBulkDeleteCallback callback;
	void *state;
	double removed;
	MemoryContext memory; /* for one segment */
} Sweep;

/* Put every row that the index has now in a settled segment. */
static void
settle(Relation index)
{
	kd_lock_writer(index, true);
	kd_flush_pending(index, true);
	kd_unlock_writer(index);
}

/* Ask about each live row, and set the bits of all that are dead now; returns their number. */
static uint32
find_dead(Sweep *sweep, KdView *view, ItemPointerData *tids, bits8 *dead)
{
	uint32 ndead = 0;

	for (uint32 first = 0; first < view->segment.rows; first += TIDS_AT_ONCE)
	{
		uint32 count = Min(TIDS_AT_ONCE, view->segment.rows - first);

		compat_vacuum_delay_point();
		kd_view_tids(view, first, count, tids);
		for (uint32 i = 0; i < count; i++)
		{
			if (!kd_is_dead(&tids[i]) && !sweep->callback(&tids[i], sweep->state))
				continue;
			dead[(first + i) / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
			sweep->removed += !kd_is_dead(&tids[i]);
			ndead++;
		}
	}
	return ndead;
}

static void
mark_dead(KdView *view, ItemPointerData *tids, const bits8 *dead)
{
	for (uint32 first = 0; first < view->segment.rows; first += TIDS_AT_ONCE)
	{
		uint32 count = Min(TIDS_AT_ONCE, view->segment.rows - first);
		const bits8 *bits = dead + first / BITS_PER_BYTE;
		bool any = false;

		for (uint32 i = 0; i < count; i += BITS_PER_BYTE)
			any |= bits[i / BITS_PER_BYTE] != 0;
		if (!any)
			continue;

		compat_vacuum_delay_point();
		kd_view_tids(view, first, count, tids);
		for (uint32 i = 0; i < count; i++)
			if (bits[i / BITS_PER_BYTE] & (1 << (i % BITS_PER_BYTE)))
				tids[i].ip_posid = InvalidOffsetNumber;
		kd_file_overwrite(&view->file, first * sizeof(ItemPointerData), tids,
						  count * sizeof(ItemPointerData));
	}
}

/*
 * Count a segment's dead rows, and mark them unless the whole segment is to go.  Returns whether
 * more have died, and it should be rewritten now.
 */
static bool
sweep_segment(Sweep *sweep, KdSegment *segment)
{
	MemoryContext outer = MemoryContextSwitchTo(sweep->memory);
	KdReader reader = {.index = sweep->index};
	ItemPointerData *tids = palloc(TIDS_AT_ONCE * sizeof(ItemPointerData));
	bits8 *dead = palloc0(segment->rows / BITS_PER_BYTE + 1);
	bool wasteful = false;
	KdView view;

	kd_view_open(&view, &reader, segment);
	segment->dead = find_dead(sweep, &view, tids, dead);
	if (segment->dead > view.segment.dead && segment->dead < segment->rows)
	{
		mark_dead(&view, tids, dead);
		wasteful = kd_is_wasteful(&view, dead, segment->dead);
	}
	MemoryContextReset(MemoryContextSwitchTo(outer));
	return wasteful;
}

/*
 * Sweep the settled segments, and record the outcome in the manifest.  Rewriting comes last, when
 * it can use the pages of the segments that have gone.  If it is cut short, the old count of the
 * dead is still on record, so the next sweep comes back to it.
 */
static void
sweep_segments(Sweep *sweep)
{
	KdManifest manifest;
	KdSegment *removed;
	KdSegment *updated;
	List *wasteful = NIL;
	KdEdit edit = {0};
	KdJob job;
	ListCell *cell;

	kd_manifest_read(sweep->index, &manifest);
	edit.removed = removed = palloc(manifest.count * sizeof(KdSegment));
	edit.updated = updated = palloc(manifest.count * sizeof(KdSegment));
	for (int i = 0; i < manifest.count; i++)
	{
		KdSegment segment = manifest.segments[i];

		if (!(segment.flags & KD_SEGMENT_SETTLED))
			continue;
		if (sweep_segment(sweep, &segment))
			wasteful = lappend(wasteful, &manifest.segments[i]);
		else if (segment.dead == segment.rows)
			removed[edit.nremoved++] = segment;
		else if (segment.dead != manifest.segments[i].dead)
			updated[edit.nupdated++] = segment;
	}
	if (edit.nremoved + edit.nupdated > 0)
	{
		kd_job_begin(&job, sweep->index, KD_ROLE_VACUUM);
		kd_job_commit(&job, &edit);
	}
	foreach(cell, wasteful)
		kd_rewrite_segment(sweep->index, lfirst(cell));
}

static double
count_live_rows(Relation index)
{
	KdManifest manifest;
	double rows = 0;

	kd_manifest_read(index, &manifest);
	for (int i = 0; i < manifest.count; i++)
		rows += manifest.segments[i].rows - manifest.segments[i].dead;
	pfree(manifest.segments);
	return rows;
}

/* A row that is inserted after this has begun cannot be one that the callback finds dead. */
IndexBulkDeleteResult *
kd_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *stats,
			   IndexBulkDeleteCallback callback, void *state)
{
	Sweep sweep = {info->index, callback, state, 0};
	MemoryContext outer = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "tornado index vacuum", ALLOCSET_DEFAULT_SIZES));

	sweep.memory =
		AllocSetContextCreate(CurrentMemoryContext, "tornado index sweep", ALLOCSET_DEFAULT_SIZES);
	settle(info->index);
	sweep_segments(&sweep);
	MemoryContextDelete(MemoryContextSwitchTo(outer));

	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	stats->tuples_removed += sweep.removed;
	stats->num_index_tuples = count_live_rows(info->index);
	stats->num_pages = RelationGetNumberOfBlocks(info->index);
	return stats;
}

/* ANALYZE merges too: a table that only grows is analyzed more often than it is vacuumed. */
IndexBulkDeleteResult *
kd_vacuum_cleanup(IndexVacuumInfo *info, IndexBulkDeleteResult *stats)
{
	BlockNumber unused;

	/* First, so that the merges use the pages that a crash has lost track of. */
	if (!info->analyze_only)
		kd_space_sweep(info->index);
	settle(info->index);
	kd_merge_as_vacuum(info->index);
	if (info->analyze_only)
		return stats;

	unused = kd_space_sweep(info->index);
	if (stats == NULL)
		stats = palloc0(sizeof(IndexBulkDeleteResult));
	stats->num_index_tuples = count_live_rows(info->index);
	stats->num_pages = RelationGetNumberOfBlocks(info->index);
	stats->pages_deleted = stats->pages_free = unused;
	return stats;
}
