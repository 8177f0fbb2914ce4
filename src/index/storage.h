/*
 * storage.h
 *	  Pages, the files that are made of them, and the manifest that says which files count.
 */
#ifndef TORNADO_INDEX_STORAGE_H
#define TORNADO_INDEX_STORAGE_H

#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "index/format.h"

/*
 * page.c
 */

/*
 * Who reads without a lock may find that a page has been reused.  Then that read and all later ones
 * fail, until kd_manifest_recover().  For any other reader a page with the wrong stamp is damaged.
 */
typedef struct KdReader
{
	Relation index;
	bool unlocked;
	bool lost;
	KdStamp lost_stamp;
	BlockNumber lost_block;
} KdReader;

typedef struct KdByteRange
{
	uint16 offset;
	uint16 length;
} KdByteRange;

static inline KdStamp
kd_stamp(KdPageKind kind, uint64 owner, uint32 number)
{
	return (KdStamp){owner, number, kind, KD_PAGE_ID};
}

static inline char *
kd_page_contents(Page page)
{
	return (char *) page + KD_CONTENTS;
}

extern void kd_damaged(Relation index, const char *format, ...) pg_attribute_printf(2, 3)
	__attribute__((noreturn));
extern void kd_wrong_stamp(Relation index, BlockNumber block) __attribute__((noreturn));
extern void kd_wrong_checksum(Relation index, BlockNumber block) __attribute__((noreturn));
extern pg_crc32c kd_crc(const void *bytes, Size length);
extern void kd_page_init(Page page, KdStamp stamp, Size used);
extern const KdStamp *kd_page_stamp(Page page);
extern bool kd_page_is(Page page, KdStamp stamp);
extern Buffer kd_page_pin(Relation index, BlockNumber block);
extern Buffer kd_page_read(KdReader *reader, BlockNumber block, KdStamp stamp, KdByteRange wanted);
extern void kd_page_log(Relation index, Buffer buffer, const KdByteRange *ranges, int count);

/*
 * manifest.c
 */

/* A copy of the metapage and the archive. */
typedef struct KdManifest
{
	KdMeta meta;
	KdSegment *segments; /* oldest first */
	int count;
} KdManifest;

/* Where new pages come from. */
typedef struct KdSpace
{
	Relation index;
	KdManifest manifest; /* may be out of date: what is free in it stays free */
	BlockNumber nblocks; /* at least */
} KdSpace;

/* Writes at most one segment, and changes the manifest at one stroke. */
typedef struct KdJob
{
	KdSpace space;
	KdRole role;
	uint64 id;
} KdJob;

typedef struct KdEdit
{
	const KdSegment *added; /* or NULL; it takes the place of those removed, or the last */
	const KdSegment *removed;
	int nremoved;
	const KdSegment *updated;
	int nupdated;
	int flushed; /* pending pages */
	bool settle; /* all segments */
} KdEdit;

extern void kd_meta_create(Relation index, ForkNumber fork);
extern KdMeta *kd_meta_check(Relation index, Page page);
extern void kd_meta_finish(Page page);
extern void kd_manifest_read(Relation index, KdManifest *manifest);
extern void kd_manifest_recover(KdReader *reader, KdManifest *manifest);
extern bool kd_manifest_owns(const KdManifest *manifest, const KdStamp *stamp);
extern bool kd_lock_writer(Relation index, bool wait);
extern void kd_unlock_writer(Relation index);
extern void kd_job_begin(KdJob *job, Relation index, KdRole role);
extern void kd_job_commit(KdJob *job, const KdEdit *edit);

/*
 * space.c
 */
extern void kd_space_open(KdSpace *space, Relation index);
extern Buffer kd_space_take(KdSpace *space);
extern void kd_space_return(Relation index, const BlockNumber *blocks, uint32 count);
extern BlockNumber kd_space_sweep(Relation index);

/*
 * file.c
 */
typedef struct KdFile
{
	KdReader *reader;
	KdFileRef ref;
	uint32 mapped; /* pages that the map lists */
	uint32 tail;   /* where the rest are listed, but for the root */
	uint32 pages;
	BlockNumber **chunks; /* of the map, read when needed */
} KdFile;

typedef struct KdFileWriter
{
	KdSpace *space;
	uint64 id;
	uint32 length;
	bool throttled; /* by VACUUM's cost limit */
	BlockNumber *blocks;
	uint32 room; /* in blocks */
	KdFilePage page;
} KdFileWriter;

#define KD_LADDER_WINDOW 64

/* A sorted array of int64 in a file, with a window on it. */
typedef struct KdLadder
{
	KdFile *file;
	uint32 offset;
	uint32 count;
	uint32 first; /* in the window */
	uint32 held;
	int64 window[KD_LADDER_WINDOW];
} KdLadder;

extern uint32 kd_file_pages(const KdFileRef *ref);
extern void kd_file_open(KdFile *file, KdReader *reader, const KdFileRef *ref);
extern BlockNumber kd_file_block(KdFile *file, uint32 number);
extern bool kd_file_read(KdFile *file, uint32 offset, void *into, uint32 length);
extern void kd_file_check_page(Relation index, Buffer buffer);
extern void kd_file_overwrite(KdFile *file, uint32 offset, const void *from, uint32 length);
extern void kd_file_create(KdFileWriter *writer, KdSpace *space, uint64 id);
extern void kd_file_append(KdFileWriter *writer, const void *from, Size length);
extern void kd_file_pad(KdFileWriter *writer, uint32 offset);
extern KdFileRef kd_file_finish(KdFileWriter *writer);
extern void kd_ladder_open(KdLadder *ladder, KdFile *file, uint32 offset, uint32 count);
extern uint32 kd_ladder_find(KdLadder *ladder, int64 value);

/*
 * pending.c
 */

/* The checked copy of a pending page. */
typedef struct KdPendingPage
{
	int count;
	bool sealed;
	KdRow rows[KD_PENDING_PAGE_ROWS];
	const uint64 *keys[KD_PENDING_PAGE_ROWS]; /* of each row, if they were asked for */
	uint64 key_room[KD_PENDING_MAX_KEYS];
} KdPendingPage;

/* Rows for the pending list.  The keys of each follow those of the one before. */
typedef struct KdNewRows
{
	const KdRow *rows;
	const uint64 *keys;
	uint32 count;
} KdNewRows;

/* Keys are well mixed, so their sum is a checksum that does not depend on their order. */
static inline uint64
kd_sum_keys(const uint64 *keys, uint32 count)
{
	uint64 sum = 0;

	for (uint32 i = 0; i < count; i++)
		sum += keys[i];
	return sum;
}

extern bool kd_pending_append(Relation index, KdNewRows *rest);
extern int kd_pending_extend(Relation index);
extern void kd_pending_seal(Relation index, const KdMeta *meta);
extern void kd_pending_copy(Relation index, Buffer buffer, bool with_keys, KdPendingPage *copy);
extern bool kd_pending_read(KdReader *reader, const KdMeta *meta, int position, bool with_keys,
							KdPendingPage *copy);

#endif
