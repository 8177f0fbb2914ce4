/*
 * insert.c
 *	  Adding a row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/index.h"
#include "index/segment.h"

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
insert_pending(Relation index, KdFormedRow *formed)
{
	int sealed = 0;

	formed->row.nkeys = formed->nkeys;
	while (!kd_pending_append(index, &formed->row, formed->keys))
	{
		CHECK_FOR_INTERRUPTS();
		sealed = kd_pending_extend(index);
		if (sealed == KD_MAX_PENDING)
			tidy_up(index, true);
	}
	if (sealed >= kd_pending_page_limit(index))
		tidy_up(index, false);
}

/* A row with more keys than a pending page holds becomes a segment by itself. */
static void
insert_segment(Relation index, const KdFormedRow *formed)
{
	KdBatch *batch = kd_batch_create(formed->nkeys);
	KdEdit edit = {0};
	KdJob job;

	kd_batch_add(batch, &formed->row, formed->keys, formed->nkeys);
	kd_lock_writer(index, true);
	kd_job_begin(&job, index, KD_ROLE_WRITER);
	edit.added = kd_batch_write(batch, &job);
	kd_job_commit(&job, &edit);
	kd_merge_as_writer(index);
	kd_unlock_writer(index);
}

bool
kd_insert(Relation index, Datum *values, bool *isnull, ItemPointer tid, Relation heap,
		  IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	KdColumns columns = kd_columns(index);
	KdFormedRow formed;
	MemoryContext outer;

	if (info->ii_AmCache == NULL)
		info->ii_AmCache =
			AllocSetContextCreate(info->ii_Context, "tornado index insert", ALLOCSET_DEFAULT_SIZES);
	outer = MemoryContextSwitchTo(info->ii_AmCache);

	formed = kd_form_row(&columns, values, isnull, tid);
	if (formed.nkeys <= KD_PENDING_MAX_KEYS)
		insert_pending(index, &formed);
	else
		insert_segment(index, &formed);

	MemoryContextReset(MemoryContextSwitchTo(outer));
	return false;
}
