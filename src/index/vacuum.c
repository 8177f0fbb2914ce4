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
} Sweep;

/* Put every row that the index has now in a settled segment. */
static void
settle(Relation index)
{
	kd_lock_writer(index, true);
	kd_flush_pending(index, true);
	kd_unlock_writer(index);
}

/* Ask about each live row, and set the bits of those that have died; returns all that are dead. */
static uint32
find_dead(Sweep *sweep, KdView *view, ItemPointerData *tids, bits8 *died)
{
	uint32 dead = 0;

	for (uint32 first = 0; first < view->segment.rows; first += TIDS_AT_ONCE)
	{
		uint32 count = Min(TIDS_AT_ONCE, view->segment.rows - first);

		compat_vacuum_delay_point();
		kd_view_tids(view, first, count, tids);
		for (uint32 i = 0; i < count; i++)
		{
			if (kd_is_dead(&tids[i]))
				dead++;
			else if (sweep->callback(&tids[i], sweep->state))
			{
				died[(first + i) / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
				sweep->removed++;
				dead++;
			}
		}
	}
	return dead;
}

static void
mark_dead(KdView *view, ItemPointerData *tids, const bits8 *died)
{
	for (uint32 first = 0; first < view->segment.rows; first += TIDS_AT_ONCE)
	{
		uint32 count = Min(TIDS_AT_ONCE, view->segment.rows - first);
		const bits8 *bits = died + first / BITS_PER_BYTE;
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

/* Count a segment's dead rows, and mark them unless the whole segment is to go. */
static uint32
sweep_segment(Sweep *sweep, const KdSegment *segment)
{
	KdReader reader = {.index = sweep->index};
	ItemPointerData *tids = palloc(TIDS_AT_ONCE * sizeof(ItemPointerData));
	bits8 *died = palloc0(segment->rows / BITS_PER_BYTE + 1);
	KdView view;
	uint32 dead;

	kd_view_open(&view, &reader, segment);
	dead = find_dead(sweep, &view, tids, died);
	if (dead < segment->rows)
		mark_dead(&view, tids, died);
	pfree(tids);
	pfree(died);
	return dead;
}

/* Sweep the settled segments, and record the outcome in the manifest. */
static void
sweep_segments(Sweep *sweep)
{
	KdManifest manifest;
	KdSegment *removed;
	KdSegment *updated;
	KdEdit edit = {0};
	KdJob job;

	kd_manifest_read(sweep->index, &manifest);
	edit.removed = removed = palloc(manifest.count * sizeof(KdSegment));
	edit.updated = updated = palloc(manifest.count * sizeof(KdSegment));
	for (int i = 0; i < manifest.count; i++)
	{
		KdSegment segment = manifest.segments[i];

		if (!(segment.flags & KD_SEGMENT_SETTLED))
			continue;
		segment.dead = sweep_segment(sweep, &segment);
		if (segment.dead == segment.rows)
			removed[edit.nremoved++] = segment;
		else if (segment.dead != manifest.segments[i].dead)
			updated[edit.nupdated++] = segment;
	}
	if (edit.nremoved + edit.nupdated == 0)
		return;
	kd_job_begin(&job, sweep->index, KD_ROLE_VACUUM);
	kd_job_commit(&job, &edit);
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
