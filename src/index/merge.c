/*
 * merge.c
 *	  Turning pending pages into segments, and segments into larger ones.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "postmaster/autovacuum.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "index/index.h"
#include "index/segment.h"

#define KILOBYTE 1024.0
#define MEGABYTE (1024 * KILOBYTE)

#define MAX_INPUTS 32

/* A writer makes no more merges than this for one row. */
#define WRITER_MERGES 3

/* How many times its largest input a merge must be, so that a row is not rewritten too often. */
#define WRITER_GROWTH 7
#define WRITER_LAST_GROWTH 3
#define VACUUM_GROWTH 1.5

/* Beginning a search of a segment costs as much as merging so many rows. */
#define ROWS_MERGED_PER_SEARCH 4

/*
 * Scans on a standby are not counted, and autovacuum may be off.  This keeps a scan to about 1 ms.
 */
#define MOST_UNMERGED 256

/*
 * VACUUM merges up to this share of the index.  That bounds the free space that a merge leaves, and
 * lets a stream's oldest rows expire as whole segments.
 */
#define VACUUM_SHARE 0.25
#define VACUUM_LEAST_LIMIT (8 * MEGABYTE)
#define VACUUM_GREATEST_LIMIT (1024 * MEGABYTE)

/* So little that VACUUM merges it whatever the growth. */
#define VACUUM_TRIFLE (256 * KILOBYTE)

typedef struct Policy
{
	KdRole role;
	double max_bytes;
	double max_rows;
} Policy;

/* The segments that one job merges. */
typedef struct Merge
{
	int count;
	KdView views[MAX_INPUTS];
	uint32 bases[MAX_INPUTS]; /* where each one's rows begin, among all */
	uint32 rows;
	uint64 terms;
} Merge;

/* Switch to a memory context for one job. */
static MemoryContext
enter_job_memory(void)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "tornado index job", ALLOCSET_DEFAULT_SIZES));
}

static void
leave_job_memory(MemoryContext outer)
{
	MemoryContextDelete(MemoryContextSwitchTo(outer));
}

static KdBatch *
read_pending(Relation index, const KdMeta *meta, int npages)
{
	KdReader reader = {.index = index};
	KdPendingPage *page = palloc(sizeof(KdPendingPage));
	KdBatch *batch = kd_batch_create();

	for (int position = 0; position < npages; position++)
	{
		kd_pending_read(&reader, meta, position, true, page);
		for (int i = 0; i < page->count; i++)
			kd_batch_add(batch, &page->rows[i], page->keys[i], page->rows[i].nkeys);
	}
	return batch;
}

/*
 * With the writer's lock, make a segment of the pending pages.  A writer leaves the last, and all
 * if the list is short, as it is when another has been quicker.  For VACUUM, take them all and
 * settle every segment.
 */
void
kd_flush_pending(Relation index, bool all)
{
	MemoryContext outer = enter_job_memory();
	KdEdit edit = {.settle = all};
	KdManifest manifest;
	bool needed;

	kd_manifest_read(index, &manifest);
	edit.flushed = (int) manifest.meta.npending - (all ? 0 : 1);
	needed = edit.flushed >= (all ? 1 : kd_pending_page_limit(index));
	if (all)
	{
		kd_pending_seal(index, &manifest.meta);
		for (int i = 0; i < manifest.count; i++)
			needed |= !(manifest.segments[i].flags & KD_SEGMENT_SETTLED);
	}

	if (needed)
	{
		KdBatch *batch = read_pending(index, &manifest.meta, edit.flushed);
		KdJob job;

		kd_job_begin(&job, index, KD_ROLE_WRITER);
		edit.added = kd_batch_write(batch, &job);
		kd_job_commit(&job, &edit);
	}
	leave_job_memory(outer);
}

/* The next key less one, so that the end, as 0 is no key, comes after all. */
static inline uint64
advance(KdTermScan *scan)
{
	return (kd_terms_next(scan) ? scan->entry.key : 0) - 1;
}

/* For each row of the inputs, its number in the new segment; KD_NO_ROW for a dead one. */
static uint32 *
new_numbers(const Merge *merge, const KdSegmentWriter *writer)
{
	uint32 *numbers = palloc(merge->rows * sizeof(uint32));

	memset(numbers, 0xFF, merge->rows * sizeof(uint32));
	for (uint32 row = 0; row < writer->segment.rows; row++)
		numbers[writer->order[row]] = row;
	return numbers;
}

/* Replace an input's rows with the new numbers of the live ones, and count those. */
static inline uint32
renumber(uint32 *rows, uint32 count, const uint32 *numbers)
{
	uint32 live = 0;

	for (uint32 i = 0; i < count; i++)
	{
		uint32 number = numbers[rows[i]];

		rows[live] = number;
		live += number != KD_NO_ROW;
	}
	return live;
}

/* Write the terms of all inputs, in order of key. */
static void
merge_terms(Merge *merge, KdSegmentWriter *writer)
{
	KdTermScan *scans = palloc(merge->count * sizeof(KdTermScan));
	uint32 *rows = palloc(merge->rows * sizeof(uint32));
	uint32 *numbers = new_numbers(merge, writer);
	uint64 keys[MAX_INPUTS] = {0};
	KdRowSorter sorter;

	kd_row_sorter_init(&sorter, writer->segment.rows);
	for (int i = 0; i < merge->count; i++)
	{
		kd_terms_begin(&scans[i], &merge->views[i]);
		keys[i] = advance(&scans[i]);
	}
	for (;;)
	{
		uint64 least = PG_UINT64_MAX;
		uint32 count = 0;
		uint32 having = 0;

		for (int i = 0; i < merge->count; i++)
			least = Min(least, keys[i]);
		if (least == PG_UINT64_MAX)
			return;

		/* As bits, because a branch for each input would be unpredictable. */
		for (int i = 0; i < merge->count; i++)
			having |= (uint32) (keys[i] == least) << i;
		for (; having != 0; having &= having - 1)
		{
			int i = pg_rightmost_one_pos32(having);

			kd_postings_read(&merge->views[i], &scans[i].entry, rows + count);
			count += renumber(rows + count, scans[i].entry.count, numbers + merge->bases[i]);
			keys[i] = advance(&scans[i]);
		}
		kd_row_sorter_sort(&sorter, rows, count);
		if (count > 0)
			kd_dictionary_add(&writer->dictionary, least + 1, rows, count);
	}
}

/* Replace segments with one that has their live rows.  Only these are held in memory, no terms. */
static void
merge_segments(Relation index, KdRole role, const KdSegment *segments, int count)
{
	KdReader reader = {.index = index};
	KdEdit edit = {.removed = segments, .nremoved = count};
	Merge *merge = palloc0(sizeof(Merge));
	KdSegmentWriter *writer;
	KdRow *rows;
	KdJob job;

	for (merge->count = 0; merge->count < count; merge->count++)
	{
		const KdSegment *segment = &segments[merge->count];

		kd_view_open(&merge->views[merge->count], &reader, segment);
		merge->bases[merge->count] = merge->rows;
		merge->rows += segment->rows;
		merge->terms += segment->terms;
	}
	rows = palloc_extended(merge->rows * sizeof(KdRow), MCXT_ALLOC_HUGE);
	for (int i = 0; i < count; i++)
		kd_view_rows(&merge->views[i], rows + merge->bases[i]);

	kd_job_begin(&job, index, role);
	writer = kd_write_rows(&job, rows, merge->rows, merge->terms);
	pfree(rows);
	if (writer != NULL)
	{
		merge_terms(merge, writer);
		edit.added = kd_write_finish(writer);
	}
	kd_job_commit(&job, &edit);
}

/* With a lock on the table that keeps VACUUM out, rid a settled segment of its dead rows. */
void
kd_rewrite_segment(Relation index, const KdSegment *segment)
{
	MemoryContext outer = enter_job_memory();

	merge_segments(index, KD_ROLE_VACUUM, segment, 1);
	leave_job_memory(outer);
}

static double
live_bytes(const KdSegment *segment)
{
	return (double) segment->file.length * (segment->rows - segment->dead) / segment->rows;
}

static bool
merge_pays(const Policy *policy, double bytes, double largest)
{
	if (policy->role == KD_ROLE_VACUUM)
		return bytes >= VACUUM_GROWTH * largest || bytes <= VACUUM_TRIFLE;
	if (bytes >= policy->max_bytes / 2)
		return bytes >= WRITER_LAST_GROWTH * largest;
	return bytes >= WRITER_GROWTH * largest;
}

static bool
belongs_to(const KdSegment *segment, KdRole role)
{
	return ((segment->flags & KD_SEGMENT_SETTLED) != 0) == (role == KD_ROLE_VACUUM);
}

/*
 * How many segments to merge, beginning with the first.  Only neighbors are merged, so that each
 * segment of a stream keeps to a stretch of time.
 */
static int
run_to_merge(const Policy *policy, const KdSegment *segments, int count)
{
	double bytes = 0;
	double largest = 0;
	double rows = 0;
	int best = 0;

	if (!belongs_to(&segments[0], policy->role))
		return 0;

	for (int i = 0; i < Min(count, MAX_INPUTS) && belongs_to(&segments[i], policy->role); i++)
	{
		bytes += live_bytes(&segments[i]);
		largest = Max(largest, live_bytes(&segments[i]));
		rows += segments[i].rows;
		if (bytes > policy->max_bytes || rows > policy->max_rows)
			break;
		if (i > 0 && merge_pays(policy, bytes, largest))
			best = i + 1;
	}
	return best;
}

static Policy
choose_policy(Relation index, KdRole role, const KdManifest *manifest)
{
	Policy policy = {role, kd_merge_limit(index), KD_MAX_ROWS};
	int memory = maintenance_work_mem;
	double total = 0;

	if (role == KD_ROLE_WRITER)
		return policy;

	for (int i = 0; i < manifest->count; i++)
		total += live_bytes(&manifest->segments[i]);
	if (compat_am_autovacuum_worker() && autovacuum_work_mem != -1)
		memory = autovacuum_work_mem;
	policy.max_bytes = Min(Max(total * VACUUM_SHARE, VACUUM_LEAST_LIMIT), VACUUM_GREATEST_LIMIT);
	policy.max_rows = Min(memory * KILOBYTE / KD_WRITE_BYTES_PER_ROW, KD_MAX_ROWS);
	return policy;
}

/* Make the oldest merge that pays; false if none does. */
static bool
merge_once(Relation index, KdRole role)
{
	MemoryContext outer = enter_job_memory();
	KdManifest manifest;
	Policy policy;
	int count = 0;

	kd_manifest_read(index, &manifest);
	policy = choose_policy(index, role, &manifest);
	for (int first = 0; first < manifest.count && count == 0; first++)
	{
		count = run_to_merge(&policy, manifest.segments + first, manifest.count - first);
		if (count > 0)
			merge_segments(index, role, manifest.segments + first, count);
	}
	leave_job_memory(outer);
	return count > 0;
}

/*
 * Should a writer of large segments merge them, or leave that to VACUUM?  It should once the scans
 * that come with each row written spend more on the extra segments than merging the row would cost.
 */
bool
kd_scans_want_merges(Relation index)
{
	const PgStat_StatTabEntry *entry = pgstat_fetch_stat_tabentry(RelationGetRelid(index));
	double scans = entry != NULL ? (double) entry->numscans : 0;
	double written = 1;
	KdManifest manifest;
	int unmerged = 0;

	entry = pgstat_fetch_stat_tabentry(index->rd_index->indrelid);
	if (entry != NULL)
		written += (double) (entry->tuples_inserted + entry->tuples_updated);

	kd_manifest_read(index, &manifest);
	for (int i = 0; i < manifest.count; i++)
		unmerged += belongs_to(&manifest.segments[i], KD_ROLE_WRITER) &&
					manifest.segments[i].file.length < kd_merge_limit(index) / WRITER_LAST_GROWTH;
	pfree(manifest.segments);
	return unmerged > MOST_UNMERGED || scans * unmerged * ROWS_MERGED_PER_SEARCH > written;
}

/* With the writer's lock, make the small merges that are due. */
void
kd_merge_as_writer(Relation index)
{
	for (int i = 0; i < WRITER_MERGES && merge_once(index, KD_ROLE_WRITER); i++)
		CHECK_FOR_INTERRUPTS();
}

/* With a lock on the table that keeps VACUUM out, merge settled segments while that pays. */
void
kd_merge_as_vacuum(Relation index)
{
	while (merge_once(index, KD_ROLE_VACUUM))
		CHECK_FOR_INTERRUPTS();
}
