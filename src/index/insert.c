/*
 * insert.c
 *	  Adding rows: few to the pending list, and many as a segment of their own.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/gather.h"
#include "index/index.h"

/* Whoever writes a segment of this size is loading in bulk. */
#define BULK_BYTES (256 * 1024)

/* Flush the pending list and merge, unless another writer is at it and we need not wait. */
static void
tidy_up(Relation index, bool wait)
{
	if (!kd_lock_writer(index, wait))
		return;
	kd_flush_pending(index, false);
	kd_merge_as_writer(index);
	kd_unlock_writer(index);
}

static void
insert_pending(Relation index, KdNewRows rows)
{
	int sealed = 0;

	while (!kd_pending_append(index, &rows))
	{
		CHECK_FOR_INTERRUPTS();
		sealed = kd_pending_extend(index);
		if (sealed == KD_MAX_PENDING)
			tidy_up(index, true);
	}
	if (sealed >= kd_pending_page_limit(index))
		tidy_up(index, false);
}

static void
insert_segment(Relation index, const KdBatch *batch)
{
	KdEdit edit = {0};
	KdJob job;

	kd_lock_writer(index, true);
	kd_job_begin(&job, index, KD_ROLE_WRITER);
	edit.added = kd_batch_write(batch, &job);
	kd_job_commit(&job, &edit);
	if (edit.added->file.length < BULK_BYTES || kd_scans_want_merges(index))
		kd_merge_as_writer(index);
	kd_unlock_writer(index);
}

/* This leaves garbage in the current memory context. */
void
kd_insert_batch(Relation index, KdBatch *batch)
{
	if (kd_batch_pending_pages(batch) < kd_pending_page_limit(index) / 2.0)
		insert_pending(index, kd_batch_rows(batch));
	else
		insert_segment(index, batch);
}

/* What is kept from one row of a statement to the next. */
typedef struct Inserter
{
	KdColumns columns;
	MemoryContext row_memory;
} Inserter;

bool
kd_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
		  IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	Inserter *inserter = info->ii_AmCache;
	KdFormedRow formed;
	MemoryContext outer;

	if (inserter == NULL)
	{
		inserter = MemoryContextAlloc(info->ii_Context, sizeof(Inserter));
		inserter->columns = kd_columns(index);
		inserter->row_memory =
			AllocSetContextCreate(info->ii_Context, "tornado index insert", ALLOCSET_DEFAULT_SIZES);
		info->ii_AmCache = inserter;
	}
	outer = MemoryContextSwitchTo(inserter->row_memory);

	formed = kd_form_row(&inserter->columns, values, isnull, tid);
	if (!kd_gather(index, &formed))
	{
		KdBatch *batch = kd_batch_create();

		kd_batch_add(batch, &formed.row, formed.keys, formed.nkeys);
		kd_insert_batch(index, batch);
	}

	MemoryContextReset(MemoryContextSwitchTo(outer));
	return false;
}
