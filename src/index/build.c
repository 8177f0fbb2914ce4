/*
 * build.c
 *	  Building an index: a segment each time that maintenance_work_mem is full.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "index/index.h"
#include "index/segment.h"

typedef struct Build
{
	KdColumns columns;
	Size memory;
	MemoryContext row_memory;
	MemoryContext batch_memory;
	KdBatch *batch; /* NULL if empty */
	int64 rows;
} Build;

static void
write_batch(Relation index, Build *build)
{
	MemoryContext outer = MemoryContextSwitchTo(build->batch_memory);
	KdEdit edit = {0};
	KdJob job;

	kd_job_begin(&job, index, KD_ROLE_VACUUM);
	edit.added = kd_batch_write(build->batch, &job);
	kd_job_commit(&job, &edit);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_DONE, build->rows);

	build->batch = NULL;
	MemoryContextReset(MemoryContextSwitchTo(outer));
}

static void
add_row(Relation index, ItemPointer tid, Datum *values, bool *isnull, bool alive, void *state)
{
	Build *build = state;
	MemoryContext outer = MemoryContextSwitchTo(build->row_memory);
	KdFormedRow formed = kd_form_row(&build->columns, values, isnull, tid);

	MemoryContextSwitchTo(build->batch_memory);
	if (build->batch == NULL)
		build->batch = kd_batch_create();
	kd_batch_add(build->batch, &formed.row, formed.keys, formed.nkeys);
	build->rows++;
	MemoryContextSwitchTo(outer);
	MemoryContextReset(build->row_memory);

	if (kd_batch_memory(build->batch) >= build->memory)
		write_batch(index, build);
}

IndexBuildResult *
kd_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc(sizeof(IndexBuildResult));
	Build build = {.columns = kd_columns(index),
				   .memory = Min((Size) maintenance_work_mem * 1024, KD_MAX_BATCH_MEMORY)};

	build.row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "tornado index row", ALLOCSET_DEFAULT_SIZES);
	build.batch_memory =
		AllocSetContextCreate(CurrentMemoryContext, "tornado index batch", ALLOCSET_DEFAULT_SIZES);
	kd_meta_create(index, MAIN_FORKNUM);

	/* From the first page, not from where another scan is, so that segments follow in time. */
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, KD_PHASE_SCAN);
	result->heap_tuples =
		table_index_build_scan(heap, index, info, false, true, add_row, &build, NULL);
	if (build.batch != NULL)
		write_batch(index, &build);
	MemoryContextDelete(build.row_memory);
	MemoryContextDelete(build.batch_memory);

	pgstat_progress_update_param(PROGRESS_CREATEIDX_TUPLES_TOTAL, build.rows);
	pgstat_progress_update_param(PROGRESS_CREATEIDX_SUBPHASE, KD_PHASE_MERGE);
	kd_merge_as_vacuum(index);

	result->index_tuples = build.rows;
	return result;
}

void
kd_build_empty(Relation index)
{
	kd_meta_create(index, INIT_FORKNUM);
}
