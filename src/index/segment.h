/*
 * segment.h
 *	  Reading and writing a segment: rows in k-d order, the tree over them, and their terms.
 */
#ifndef TORNADO_INDEX_SEGMENT_H
#define TORNADO_INDEX_SEGMENT_H

#include "lib/stringinfo.h"

#include "index/box.h"
#include "index/storage.h"

/* Beyond every row. */
#define KD_NO_ROW PG_UINT32_MAX

/*
 * segment.c
 */

/* Where the parts of a segment begin, which follows from its flags and its number of rows. */
typedef struct KdSections
{
	uint32 places;
	uint32 times;
	uint32 by_time;
	uint32 fences;
	uint32 nodes[KD_MAX_LEVELS]; /* the leaves are level 0 */
	uint32 postings;
	int levels; /* the highest has at most KD_FANOUT nodes */
} KdSections;

/* A segment that is open for reading. */
typedef struct KdView
{
	KdSegment segment;
	KdSections at;
	KdFile file;
} KdView;

/* A node at this level has 1 << KD_NODE_BITS(level) rows, unless it is the last. */
#define KD_NODE_BITS(level) (KD_LEAF_BITS + KD_FANOUT_BITS * (level))

static inline uint32
kd_node_count(uint32 rows, int level)
{
	return ((rows - 1) >> KD_NODE_BITS(level)) + 1;
}

static inline uint32
kd_fence_count(uint32 rows)
{
	return (rows - 1) / KD_FENCE_ROWS + 1;
}

static inline bool
kd_has_places(const KdSegment *segment)
{
	return (segment->flags & (KD_SEGMENT_POINTS | KD_SEGMENT_BOXES)) != 0;
}

/* Make a segment's description cover a row. */
static inline void
kd_segment_include(KdSegment *segment, const KdRow *row)
{
	kd_box_extend(&segment->box, &row->box);
	segment->earliest = Min(segment->earliest, row->time);
	segment->latest = Max(segment->latest, row->time);
}

/* VACUUM marks a row dead by clearing the offset in its TID. */
static inline bool
kd_is_dead(const ItemPointerData *tid)
{
	return tid->ip_posid == InvalidOffsetNumber;
}

extern void kd_sections(const KdSegment *segment, KdSections *at);
extern void kd_view_open(KdView *view, KdReader *reader, const KdSegment *segment);
extern void kd_view_damaged(const KdView *view, const char *part) __attribute__((noreturn));
extern bool kd_view_tids(KdView *view, uint32 first, uint32 count, ItemPointerData *tids);
extern bool kd_view_boxes(KdView *view, uint32 first, uint32 count, KdBox *boxes);
extern bool kd_view_times(KdView *view, uint32 first, uint32 count, int64 *times);
extern bool kd_view_rows(KdView *view, KdRow *rows);
extern int kd_view_children(KdView *view, int level, uint32 parent, KdBox *boxes);

/*
 * postings.c
 */

/* A packed block, and what the unpacker may read beyond it. */
#define KD_MAX_PACKED (1 + KD_BLOCK_POSTINGS * sizeof(uint32) + sizeof(uint64))

/* What the dictionary says of a term. */
typedef struct KdEntry
{
	uint64 key;
	uint32 count;
	uint32 offset;					 /* of its list, if that is too long to be in the entry */
	uint32 rows[KD_INLINE_POSTINGS]; /* otherwise */
} KdEntry;

#define KD_READ_AHEAD 2048

/* A list in a file, with a copy of the bytes that were read last. */
typedef struct KdStoredList
{
	KdLadder skips;
	uint32 offset;
	uint32 length;
	char bytes[KD_READ_AHEAD + sizeof(uint64)];
} KdStoredList;

/* A place in a posting list. */
typedef struct KdPostings
{
	KdView *view;
	uint32 total;
	KdStoredList *stored; /* NULL if all rows are held */
	uint32 from; /* the rows held are all that the list has from here to the last of them */
	uint32 held;
	uint32 position;
	uint32 *rows;
} KdPostings;

extern Size kd_packed_size(uint8 width, uint32 count);
extern void kd_pack_block(StringInfo out, const uint32 *rows, uint32 count, uint32 from);
extern bool kd_unpack_block(const char *packed, uint32 count, uint32 from, uint32 end,
							uint32 *rows);
extern void kd_pack_list(StringInfo out, const uint32 *rows, uint32 count);
extern void kd_postings_open(KdPostings *postings, KdView *view, const KdEntry *entry);
extern void kd_postings_of_array(KdPostings *postings, uint32 *rows, uint32 count);
extern uint32 kd_postings_seek(KdPostings *postings, uint32 row);
extern bool kd_postings_read(KdView *view, const KdEntry *entry, uint32 *rows);

/*
 * dictionary.c
 */
typedef struct KdTermScan
{
	KdView *view;
	uint32 next_bucket;
	StringInfoData bucket;
	KdEntry entry;
} KdTermScan;

typedef struct KdDictionaryWriter
{
	KdFileWriter *file;
	KdSegment *segment;
	KdBucket *directory;
	uint32 current;
	StringInfoData bucket;
	StringInfoData list;
} KdDictionaryWriter;

extern bool kd_dictionary_find(KdView *view, uint64 key, KdEntry *entry);
extern void kd_terms_begin(KdTermScan *scan, KdView *view);
extern bool kd_terms_next(KdTermScan *scan);
extern void kd_dictionary_begin(KdDictionaryWriter *writer, KdFileWriter *file, KdSegment *segment,
								uint64 most_terms);
extern void kd_dictionary_add(KdDictionaryWriter *writer, uint64 key, const uint32 *rows,
							  uint32 count);
extern void kd_dictionary_finish(KdDictionaryWriter *writer);

/*
 * order.c
 */
typedef struct KdPair
{
	uint64 key;
	uint32 value;
} KdPair;

/* Sorts sets of rows quickly, one after the other. */
typedef struct KdRowSorter
{
	uint64 *bits;
	uint64 *summary; /* a bit for each word of bits that is not zero */
	uint32 summary_words;
} KdRowSorter;

extern uint32 *kd_order_rows(const KdRow *rows, uint32 count);
extern KdPair *kd_sort_pairs(KdPair *pairs, uint32 count);
extern void kd_sort_rows(uint32 *rows, Size count);
extern void kd_row_sorter_init(KdRowSorter *sorter, uint32 rows);
extern void kd_row_sorter_sort(KdRowSorter *sorter, uint32 *rows, uint32 count);

/*
 * write.c
 */

/* The most memory that writing a segment takes for a row, with the KdRow itself. */
#define KD_WRITE_BYTES_PER_ROW 88

typedef struct KdSegmentWriter
{
	KdSegment segment;
	uint32 *order; /* for each of its rows, the position among those given */
	KdDictionaryWriter dictionary;
	KdFileWriter file;
} KdSegmentWriter;

extern KdSegmentWriter *kd_write_rows(KdJob *job, const KdRow *rows, uint32 count,
									  uint64 most_terms);
extern const KdSegment *kd_write_finish(KdSegmentWriter *writer);

/*
 * batch.c
 */
typedef struct KdBatch KdBatch;

/* Keeps a segment within the limits of the format, and an array within those of palloc(). */
#define KD_MAX_BATCH_MEMORY MaxAllocSize

extern KdBatch *kd_batch_create(void);
extern void kd_batch_add(KdBatch *batch, const KdRow *row, const uint64 *keys, uint32 nkeys);
extern Size kd_batch_memory(const KdBatch *batch);
extern double kd_batch_pending_pages(const KdBatch *batch);
extern KdNewRows kd_batch_rows(KdBatch *batch);
extern const KdSegment *kd_batch_write(const KdBatch *batch, KdJob *job);

/*
 * waste.c
 */
extern bool kd_is_wasteful(KdView *view, const bits8 *dead, uint32 ndead);

/*
 * merge.c
 */
extern void kd_flush_pending(Relation index, bool all);
extern void kd_rewrite_segment(Relation index, const KdSegment *segment);
extern bool kd_scans_want_merges(Relation index);
extern void kd_merge_as_writer(Relation index);
extern void kd_merge_as_vacuum(Relation index);

#endif
