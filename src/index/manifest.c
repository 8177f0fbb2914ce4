/*
 * manifest.c
 *	  The list of segments and pending pages, and the jobs that change it.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "index/storage.h"

#define META_STAMP kd_stamp(KD_PAGE_META, 0, 0)

/* The blocks that an edit gives up. */
typedef struct BlockList
{
	BlockNumber *blocks;
	uint32 count;
} BlockList;

static inline Size
meta_size(Page page)
{
	return ((PageHeader) page)->pd_lower - KD_CONTENTS;
}

static pg_crc32c
meta_crc(Page page)
{
	return kd_crc(kd_page_contents(page) + offsetof(KdMeta, npending),
				  meta_size(page) - offsetof(KdMeta, npending));
}

/* Call this after every change to the metapage. */
void
kd_meta_finish(Page page)
{
	((KdMeta *) kd_page_contents(page))->crc = meta_crc(page);
}

/* Give an empty fork its metapage. */
void
kd_meta_create(Relation index, ForkNumber fork)
{
	Buffer buffer = ReadBufferExtended(index, fork, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	Page page = BufferGetPage(buffer);
	KdMeta *meta = (KdMeta *) kd_page_contents(page);

	if (BufferGetBlockNumber(buffer) != KD_META_BLOCK)
		elog(ERROR, "index \"%s\" already contains data", RelationGetRelationName(index));

	START_CRIT_SECTION();
	kd_page_init(page, META_STAMP, sizeof(KdMeta));
	meta->magic = KD_MAGIC;
	meta->version = KD_VERSION;
	meta->next_id = 1;
	kd_meta_finish(page);
	MarkBufferDirty(buffer);
	if (fork == INIT_FORKNUM || RelationNeedsWAL(index))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

/* The contents of the metapage, if it is sound and of our version. */
KdMeta *
kd_meta_check(Relation index, Page page)
{
	KdMeta *meta = (KdMeta *) kd_page_contents(page);

	if (meta->magic == KD_MAGIC && meta->version != KD_VERSION)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("index \"%s\" has an unsupported format", RelationGetRelationName(index)),
			errdetail("Its format has version %u, but this release of Tornado reads version %d.",
					  meta->version, KD_VERSION),
			errhint("Please REINDEX it."));
	if (meta->magic != KD_MAGIC || !kd_page_is(page, META_STAMP))
		kd_wrong_stamp(index, KD_META_BLOCK);
	if (meta_size(page) < sizeof(KdMeta) || meta->crc != meta_crc(page) ||
		meta->npending > KD_MAX_PENDING)
		kd_damaged(index, "The metapage has a wrong checksum.");
	return meta;
}

static inline int
archived_count(const KdMeta *meta)
{
	return meta->archive.length / sizeof(KdSegment);
}

/* Copy the metapage, leaving room for the archive's segments. */
static void
copy_metapage(Relation index, KdManifest *manifest)
{
	Buffer buffer = kd_page_pin(index, KD_META_BLOCK);
	Page page = BufferGetPage(buffer);
	const KdMeta *meta;
	int newest;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	meta = kd_meta_check(index, page);
	newest = (meta_size(page) - sizeof(KdMeta)) / sizeof(KdSegment);
	manifest->meta = *meta;
	manifest->count = archived_count(meta) + newest;
	manifest->segments = palloc(manifest->count * sizeof(KdSegment));
	memcpy(manifest->segments + archived_count(meta), meta + 1, newest * sizeof(KdSegment));
	UnlockReleaseBuffer(buffer);
}

/* Copy the manifest as it is at one moment. */
void
kd_manifest_read(Relation index, KdManifest *manifest)
{
	KdReader reader = {.index = index, .unlocked = true};

	for (;;)
	{
		const KdFileRef *archive = &manifest->meta.archive;
		KdFile file;

		copy_metapage(index, manifest);
		if (archive->id == 0)
			return;
		if (reader.lost && reader.lost_stamp.owner == archive->id)
			kd_wrong_stamp(index, reader.lost_block);
		reader.lost = false;
		kd_file_open(&file, &reader, archive);
		if (kd_file_read(&file, 0, manifest->segments, archive->length))
			return;
		pfree(manifest->segments);
	}
}

/* May a page with this stamp be in use, at the time of the manifest or later? */
bool
kd_manifest_owns(const KdManifest *manifest, const KdStamp *stamp)
{
	const KdMeta *meta = &manifest->meta;

	if (stamp->kind == KD_PAGE_PENDING)
		return stamp->owner >= meta->first_pending;
	if (stamp->kind != KD_PAGE_FILE || stamp->owner >= meta->next_id ||
		stamp->owner == meta->archive.id)
		return true;
	for (int role = 0; role < KD_ROLES; role++)
		if (meta->jobs[role] != 0 && stamp->owner - meta->jobs[role] < KD_JOB_IDS)
			return true;
	for (int i = 0; i < manifest->count; i++)
		if (manifest->segments[i].file.id == stamp->owner)
			return true;
	return false;
}

/* Give a lost reader the present manifest, unless the page that it missed should still be there. */
void
kd_manifest_recover(KdReader *reader, KdManifest *manifest)
{
	pfree(manifest->segments);
	kd_manifest_read(reader->index, manifest);
	if (kd_manifest_owns(manifest, &reader->lost_stamp))
		kd_wrong_stamp(reader->index, reader->lost_block);
	elog(DEBUG1, "a merge has overtaken a reader of index \"%s\"",
		 RelationGetRelationName(reader->index));
	reader->lost = false;
}

/* The lock for a job in the writer's role, and for committing any job. */
bool
kd_lock_writer(Relation index, bool wait)
{
	if (!wait)
		return ConditionalLockPage(index, KD_META_BLOCK, ExclusiveLock);
	LockPage(index, KD_META_BLOCK, ExclusiveLock);
	return true;
}

void
kd_unlock_writer(Relation index)
{
	UnlockPage(index, KD_META_BLOCK, ExclusiveLock);
}

/* A change to the metapage, under way. */
typedef struct MetaChange
{
	Buffer buffer;
	GenericXLogState *record;
	Page page;
} MetaChange;

static KdMeta *
begin_change(Relation index, MetaChange *change)
{
	change->buffer = kd_page_pin(index, KD_META_BLOCK);
	LockBuffer(change->buffer, BUFFER_LOCK_EXCLUSIVE);
	change->record = GenericXLogStart(index);
	change->page = GenericXLogRegisterBuffer(change->record, change->buffer, 0);
	return kd_meta_check(index, change->page);
}

static void
finish_change(MetaChange *change)
{
	kd_meta_finish(change->page);
	GenericXLogFinish(change->record);
	UnlockReleaseBuffer(change->buffer);
}

/*
 * Reserve the ids of a job's files.  The caller holds the role's lock, so an earlier job that is
 * still on record has failed, and its pages are free from now on.
 */
void
kd_job_begin(KdJob *job, Relation index, KdRole role)
{
	MetaChange change;
	KdMeta *meta = begin_change(index, &change);

	job->role = role;
	job->id = meta->jobs[role] = meta->next_id;
	meta->next_id += KD_JOB_IDS;
	finish_change(&change);
	kd_space_open(&job->space, index);
}

static const KdSegment *
find_segment(const KdSegment *segments, int count, uint64 id)
{
	for (int i = 0; i < count; i++)
		if (segments[i].file.id == id)
			return &segments[i];
	return NULL;
}

/* The segments that there are after an edit; returns their number. */
static int
apply_edit(const KdManifest *old, const KdEdit *edit, KdSegment *segments)
{
	const KdSegment *added = edit->added;
	int count = 0;

	for (int i = 0; i < old->count; i++)
	{
		uint64 id = old->segments[i].file.id;
		const KdSegment *updated = find_segment(edit->updated, edit->nupdated, id);

		if (find_segment(edit->removed, edit->nremoved, id) == NULL)
			segments[count++] = updated != NULL ? *updated : old->segments[i];
		else if (added != NULL)
		{
			segments[count++] = *added;
			added = NULL;
		}
	}
	if (added != NULL)
		segments[count++] = *added;
	for (int i = 0; edit->settle && i < count; i++)
		segments[i].flags |= KD_SEGMENT_SETTLED;
	return count;
}

/* The archive for these segments: none, the old one if it still fits, or a new one. */
static KdFileRef
choose_archive(KdJob *job, const KdManifest *old, const KdSegment *segments, int count)
{
	int archived = archived_count(&old->meta);
	KdFileWriter *writer;

	if (count <= KD_META_SEGMENTS)
		return (KdFileRef){0};
	if (archived <= count && count - archived <= KD_META_SEGMENTS &&
		memcmp(segments, old->segments, archived * sizeof(KdSegment)) == 0)
		return old->meta.archive;

	writer = palloc(sizeof(KdFileWriter));
	kd_file_create(writer, &job->space, job->id + 1);
	kd_file_append(writer, segments, (count - KD_META_SEGMENTS / 2) * sizeof(KdSegment));
	return kd_file_finish(writer);
}

static void
add_file_blocks(BlockList *list, Relation index, const KdFileRef *ref)
{
	KdReader reader = {.index = index};
	KdFile file;

	kd_file_open(&file, &reader, ref);
	list->blocks = repalloc_huge(list->blocks, (list->count + file.pages) * sizeof(BlockNumber));
	for (uint32 number = 0; number < file.pages; number++)
		list->blocks[list->count++] = kd_file_block(&file, number);
}

/* What an edit will free.  This must be read while nobody can reuse it yet. */
static BlockList
blocks_given_up(Relation index, const KdMeta *old, const KdEdit *edit, const KdFileRef *archive)
{
	BlockList list = {palloc(edit->flushed * sizeof(BlockNumber)), edit->flushed};

	memcpy(list.blocks, old->pending, edit->flushed * sizeof(BlockNumber));
	for (int i = 0; i < edit->nremoved; i++)
		add_file_blocks(&list, index, &edit->removed[i].file);
	if (old->archive.id != 0 && old->archive.id != archive->id)
		add_file_blocks(&list, index, &old->archive);
	return list;
}

/* End a job by changing the manifest, in one WAL record. */
void
kd_job_commit(KdJob *job, const KdEdit *edit)
{
	Relation index = job->space.index;
	KdManifest old;
	KdSegment *segments;
	KdFileRef archive;
	BlockList freed;
	MetaChange change;
	KdMeta *meta;
	Size size;
	int count;

	kd_lock_writer(index, true);
	kd_manifest_read(index, &old);
	segments = palloc((old.count + 1) * sizeof(KdSegment));
	count = apply_edit(&old, edit, segments);
	archive = choose_archive(job, &old, segments, count);
	freed = blocks_given_up(index, &old.meta, edit, &archive);

	/* Pending pages may have been added since we looked, but nothing else can have changed. */
	meta = begin_change(index, &change);
	meta->jobs[job->role] = 0;
	meta->first_pending += edit->flushed;
	meta->npending -= edit->flushed;
	memmove(meta->pending, meta->pending + edit->flushed, meta->npending * sizeof(BlockNumber));
	meta->archive = archive;
	size = (count - archived_count(meta)) * sizeof(KdSegment);
	memset(meta + 1, 0, KD_META_SEGMENTS * sizeof(KdSegment));
	memcpy(meta + 1, segments + archived_count(meta), size);
	((PageHeader) change.page)->pd_lower = (char *) (meta + 1) + size - (char *) change.page;
	finish_change(&change);
	kd_unlock_writer(index);

	kd_space_return(index, freed.blocks, freed.count);
}
