/*
 * verify.c
 *	  Checking an index's invariants, and that it has every row of its table.
 *
 * This reads as a scan does, so it blocks nobody and works on a standby.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/index.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "lib/bloomfilter.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/gather.h"
#include "index/query.h"

/* What a row must be indexed as.  A shape's box is left out: it may differ in the last place. */
typedef struct Fingerprint
{
	uint64 key_sum;
	int64 time;
	KdPoint point;
	ItemPointerData tid;
} Fingerprint;

#define FINGERPRINT_SIZE (offsetof(Fingerprint, tid) + sizeof(ItemPointerData))

typedef struct Check
{
	KdReader reader;
	KdColumns columns;
	MemoryContext work; /* for one segment, or one row of the table */
	bloom_filter *rows;
	KdTidSet *tids; /* of one manifest */
	List *sound;	/* the ids of the segments that have passed, under any manifest */
} Check;

static Fingerprint
fingerprint(const KdRow *row, uint64 key_sum)
{
	Fingerprint print = {.key_sum = key_sum, .time = row->time, .tid = row->tid};

	if (kd_box_is_point(&row->box))
		print.point = (KdPoint){row->box.xmin, row->box.ymin};
	return print;
}

static void
note_row(Check *check, const KdRow *row, uint64 key_sum)
{
	Fingerprint print = fingerprint(row, key_sum);

	if (kd_tidset_has(check->tids, &row->tid))
		kd_damaged(check->reader.index, "It has row (%u,%u) twice.",
				   ItemPointerGetBlockNumberNoCheck(&row->tid), row->tid.ip_posid);
	kd_tidset_add(check->tids, &row->tid);
	bloom_add_element(check->rows, (unsigned char *) &print, FINGERPRINT_SIZE);
}

static bool
is_blank(const char *bytes, Size length)
{
	return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/* A locked page is as it was written, even if it is free now. */
static void
check_page(Relation index, Buffer buffer, KdPendingPage *room)
{
	PageHeader page = (PageHeader) BufferGetPage(buffer);
	const KdStamp *stamp = kd_page_stamp((Page) page);
	BlockNumber block = BufferGetBlockNumber(buffer);

	if (stamp == NULL || !is_blank((char *) page + page->pd_lower, page->pd_upper - page->pd_lower))
		kd_damaged(index, "Block %u is malformed.", block);
	if (stamp->kind == KD_PAGE_FILE)
		kd_file_check_page(index, buffer);
	else if (stamp->kind == KD_PAGE_PENDING)
		kd_pending_copy(index, buffer, true, room);
	else if (block != KD_META_BLOCK)
		kd_wrong_stamp(index, block);
}

static void
check_pages(Relation index)
{
	BlockNumber nblocks = RelationGetNumberOfBlocks(index);
	KdPendingPage *room = palloc(sizeof(KdPendingPage));

	for (BlockNumber block = 0; block < nblocks; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = kd_page_pin(index, block);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		if (!PageIsNew(BufferGetPage(buffer)))
			check_page(index, buffer, room);
		UnlockReleaseBuffer(buffer);
	}
}

static void
check_pending(Check *check, const KdMeta *meta)
{
	KdPendingPage *page = palloc(sizeof(KdPendingPage));

	for (uint32 position = 0; position < meta->npending; position++)
	{
		if (!kd_pending_read(&check->reader, meta, position, true, page))
			return;
		if (!page->sealed && position + 1 < meta->npending)
			kd_damaged(check->reader.index, "Block %u is not sealed.", meta->pending[position]);
		for (int i = 0; i < page->count; i++)
			note_row(check, &page->rows[i], kd_sum_keys(page->keys[i], page->rows[i].nkeys));
	}
}

static void
check_description(KdView *view, const KdColumns *columns, const KdRow *rows)
{
	const KdSegment *segment = &view->segment;
	KdSegment found = {.box = KD_EMPTY_BOX, .earliest = PG_INT64_MAX, .latest = PG_INT64_MIN};

	for (uint32 i = 0; i < segment->rows; i++)
	{
		kd_segment_include(&found, &rows[i]);
		found.dead += kd_is_dead(&rows[i].tid);
	}
	if (!kd_box_equals(&found.box, &segment->box) || found.earliest != segment->earliest ||
		found.latest != segment->latest || found.dead < segment->dead ||
		kd_has_places(segment) != (columns->location >= 0) ||
		((segment->flags & KD_SEGMENT_TIMES) != 0) != (columns->time >= 0))
		kd_view_damaged(view, "description");
}

/* Every node has just the box of its rows.  Here and below, false means that the reader is lost. */
static bool
check_tree(KdView *view, const KdRow *rows)
{
	KdBox boxes[KD_FANOUT];

	for (int level = 0; level < view->at.levels; level++)
	{
		for (uint32 node = 0; node < kd_node_count(view->segment.rows, level); node++)
		{
			uint32 end = Min((node + 1) << KD_NODE_BITS(level), view->segment.rows);
			KdBox box = KD_EMPTY_BOX;

			if (node % KD_FANOUT == 0 && !kd_view_children(view, level, node / KD_FANOUT, boxes))
				return false;
			for (uint32 i = node << KD_NODE_BITS(level); i < end; i++)
				kd_box_extend(&box, &rows[i].box);
			if (!kd_box_equals(&box, &boxes[node % KD_FANOUT]))
				kd_view_damaged(view, "tree");
		}
	}
	return true;
}

/* The order of time has each row once, and the fences agree with it. */
static bool
check_times(KdView *view, const KdRow *rows)
{
	uint32 count = view->segment.rows;
	uint32 *order = palloc(count * sizeof(uint32));
	int64 *fences = palloc(kd_fence_count(count) * sizeof(int64));
	bool *seen = palloc0(count * sizeof(bool));

	if (!kd_file_read(&view->file, view->at.by_time, order, count * sizeof(uint32)) ||
		!kd_file_read(&view->file, view->at.fences, fences, kd_fence_count(count) * sizeof(int64)))
		return false;
	for (uint32 i = 0; i < count; i++)
	{
		if (order[i] >= count || seen[order[i]] ||
			(i > 0 && rows[order[i]].time < rows[order[i - 1]].time) ||
			(i % KD_FENCE_ROWS == 0 && rows[order[i]].time != fences[i / KD_FENCE_ROWS]))
			kd_view_damaged(view, "order of time");
		seen[order[i]] = true;
	}
	return true;
}

/* Reading the terms checks their order and their lists.  This sums up each row's keys. */
static bool
check_terms(KdView *view, uint64 *key_sums)
{
	uint32 *rows = palloc(view->segment.rows * sizeof(uint32));
	uint32 terms = 0;
	KdTermScan scan;

	kd_terms_begin(&scan, view);
	for (; kd_terms_next(&scan) && kd_postings_read(view, &scan.entry, rows); terms++)
		for (uint32 i = 0; i < scan.entry.count; i++)
			key_sums[rows[i]] += scan.entry.key;
	if (view->file.reader->lost)
		return false;
	if (terms != view->segment.terms)
		kd_view_damaged(view, "dictionary");
	return true;
}

static bool
check_segment(Check *check, const KdSegment *segment)
{
	KdView view;
	KdRow *rows;
	uint64 *key_sums;

	kd_view_open(&view, &check->reader, segment);
	rows = palloc_extended(segment->rows * sizeof(KdRow), MCXT_ALLOC_HUGE);
	key_sums = palloc0(segment->rows * sizeof(uint64));
	if (!kd_view_rows(&view, rows))
		return false;
	check_description(&view, &check->columns, rows);
	if (!check_tree(&view, rows) ||
		((segment->flags & KD_SEGMENT_TIMES) && !check_times(&view, rows)) ||
		!check_terms(&view, key_sums))
		return false;

	for (uint32 i = 0; i < segment->rows; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!kd_is_dead(&rows[i].tid))
			note_row(check, &rows[i], key_sums[i]);
	}
	return true;
}

static void
check_manifest(Relation index, const KdManifest *manifest)
{
	for (int i = 0; i < manifest->count; i++)
	{
		const KdSegment *segment = &manifest->segments[i];

		if (segment->file.id == 0 || segment->file.id >= manifest->meta.next_id ||
			segment->dead >= segment->rows ||
			(i > 0 && (segment->flags & ~segment[-1].flags & KD_SEGMENT_SETTLED)))
			kd_damaged(index, "Segment " UINT64_FORMAT " is out of place.", segment->file.id);
	}
}

static bool
has_passed(const Check *check, uint64 id)
{
	ListCell *cell;

	foreach(cell, check->sound)
		if (*(uint64 *) lfirst(cell) == id)
			return true;
	return false;
}

/* Check what a manifest lists, the short-lived first; false if the reader got lost. */
static bool
check_listed(Check *check, const KdManifest *manifest)
{
	check_manifest(check->reader.index, manifest);
	check->tids = kd_tidset_create();
	check_pending(check, &manifest->meta);

	for (int i = manifest->count - 1; i >= 0 && !check->reader.lost; i--)
	{
		uint64 id = manifest->segments[i].file.id;
		MemoryContext outer;
		bool passed;

		if (has_passed(check, id))
			continue;
		outer = MemoryContextSwitchTo(check->work);
		passed = check_segment(check, &manifest->segments[i]);
		MemoryContextReset(MemoryContextSwitchTo(outer));
		if (passed)
			check->sound = lappend(check->sound, memcpy(palloc(sizeof(id)), &id, sizeof(id)));
	}
	return !check->reader.lost;
}

/* Being mixed, keys are their own hashes. */
static uint64
sum_distinct_keys(const KdFormedRow *formed)
{
	Size slots = pg_nextpower2_64(2 * (uint64) formed->nkeys + 1);
	uint64 *seen = palloc_extended(slots * sizeof(uint64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	uint64 sum = 0;

	for (uint32 i = 0; i < formed->nkeys; i++)
	{
		uint64 key = formed->keys[i];
		Size slot = key & (slots - 1);

		CHECK_FOR_INTERRUPTS();
		while (seen[slot] != 0 && seen[slot] != key)
			slot = (slot + 1) & (slots - 1);
		if (seen[slot] == 0)
			sum += seen[slot] = key;
	}
	return sum;
}

static void
check_table_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive,
				void *state)
{
	Check *check = state;
	MemoryContext outer = MemoryContextSwitchTo(check->work);
	KdFormedRow formed = kd_form_row(&check->columns, values, isnull, tid);
	Fingerprint print = fingerprint(&formed.row, sum_distinct_keys(&formed));

	if (bloom_lacks_element(check->rows, (unsigned char *) &print, FINGERPRINT_SIZE))
		kd_damaged(index, "It lacks row (%u,%u) of its table, or has other values for it.",
				   ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid));
	MemoryContextReset(MemoryContextSwitchTo(outer));
}

/* Every row that the snapshot sees was in the index before we read it. */
static void
check_table(Check *check, Relation table, Snapshot snapshot)
{
	Relation index = check->reader.index;
	IndexInfo *info = BuildIndexInfo(index);

	/* An older snapshot than the index sees rows that it need not have. */
	if (IsolationUsesXactSnapshot() && index->rd_index->indcheckxmin &&
		!TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
							   snapshot->xmin))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("index \"%s\" is newer than the transaction's snapshot",
					   RelationGetRelationName(index)));

	/* This makes the scan go by the snapshot.  It ends the scan, too. */
	info->ii_Concurrent = true;
	table_index_build_scan(table, index, info, true, false, check_table_row, check,
						   table_beginscan_strat(table, snapshot, 0, NULL, true, true));
}

/* Raise an error if anything is wrong.  This leaves garbage in the current memory context. */
void
kd_verify(Relation table, Relation index)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	Check check = {.reader = {.index = index, .unlocked = true}, .columns = kd_columns(index)};
	KdManifest manifest;
	int64 rows;

	kd_gather_flush(index);
	kd_manifest_read(index, &manifest);
	rows = KD_MAX_PENDING * KD_PENDING_PAGE_ROWS;
	for (int i = 0; i < manifest.count; i++)
		rows += manifest.segments[i].rows;
	check.rows = bloom_create(rows, maintenance_work_mem, pg_prng_uint64(&pg_global_prng_state));
	check.work =
		AllocSetContextCreate(CurrentMemoryContext, "tornado index check", ALLOCSET_DEFAULT_SIZES);

	while (!check_listed(&check, &manifest))
		kd_manifest_recover(&check.reader, &manifest);
	check_pages(index);
	check_table(&check, table, snapshot);
	UnregisterSnapshot(snapshot);
}
