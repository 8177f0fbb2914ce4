/*
 * format.h
 *	  What the index keeps on disk.  The README explains it.
 *
 * A change to anything here, or to the terms or the bounds of a value, needs a new KD_VERSION.
 */
#ifndef TORNADO_INDEX_FORMAT_H
#define TORNADO_INDEX_FORMAT_H

#include "port/pg_crc32c.h"
#include "storage/bufpage.h"
#include "storage/itemptr.h"

#define KD_MAGIC 0x546F726E
#define KD_VERSION 1
#define KD_PAGE_ID 0xFF7D
#define KD_META_BLOCK 0

/* A key has three bits for its column. */
#define KD_MAX_TEXT_COLUMNS 8

typedef enum KdPageKind
{
	KD_PAGE_META = 1,
	KD_PAGE_PENDING = 2,
	KD_PAGE_FILE = 3
} KdPageKind;

/* Follows the header of every page, on the same cache line.  No stamp is ever given twice. */
typedef struct KdStamp
{
	uint64 owner;  /* a file's id, or a pending page's serial number */
	uint32 number; /* within the file */
	uint16 kind;
	uint16 page_id;
} KdStamp;

#define KD_CONTENTS (MAXALIGN(SizeOfPageHeaderData) + sizeof(KdStamp))
#define KD_PAGE_ROOM (BLCKSZ - KD_CONTENTS)

/* Closed, and rounded outward.  That of a NULL or an empty value has xmin > xmax. */
typedef struct KdBox
{
	float xmin;
	float ymin;
	float xmax;
	float ymax;
} KdBox;

/* Stands for the box from here to the next floats; NaN for an empty box. */
typedef struct KdPoint
{
	float x;
	float y;
} KdPoint;

/* Times are timestamps, but for these two. */
#define KD_TIME_NULL PG_INT64_MIN
#define KD_TIME_FIRST (PG_INT64_MIN + 1) /* -infinity */

/*
 * Pending pages.  Rows follow the header, and their keys grow down from the end.
 */
typedef struct KdRow
{
	KdBox box;
	int64 time;
	ItemPointerData tid;
	uint16 nkeys; /* on a pending page only */
} KdRow;

typedef struct KdPendingHeader
{
	uint64 key_sum;
	pg_crc32c row_crc; /* not finalized, so that it can be continued */
	uint32 sealed;	   /* takes no more rows */
} KdPendingHeader;

#define KD_PENDING_PAGE_ROWS 64
#define KD_PENDING_MAX_KEYS                                                                        \
	((KD_PAGE_ROOM - sizeof(KdPendingHeader) - sizeof(KdRow)) / sizeof(uint64))

/*
 * Files.  Each sector has a checksum, so that a small read need not pay for a whole page's.
 */
#define KD_SECTOR 256
#define KD_PAGE_SECTORS (KD_PAGE_ROOM / (KD_SECTOR + sizeof(pg_crc32c)))
#define KD_PAGE_BYTES ((uint32) (KD_PAGE_SECTORS * KD_SECTOR))
#define KD_MAX_FILE_BYTES 0xF0000000

typedef struct KdFilePage
{
	pg_crc32c crcs[KD_PAGE_SECTORS];
	char bytes[KD_PAGE_BYTES];
} KdFilePage;

typedef struct KdFileRef
{
	uint64 id;		  /* 0 for none */
	BlockNumber root; /* its last page */
	uint32 length;	  /* without the map of its pages, which follows */
} KdFileRef;

/*
 * Segments.
 */
#define KD_LEAF_ROWS 32
#define KD_LEAF_BITS 5
#define KD_FANOUT 16
#define KD_FANOUT_BITS 4
#define KD_MAX_LEVELS 5
#define KD_MAX_ROWS (KD_LEAF_ROWS << (KD_MAX_LEVELS * KD_FANOUT_BITS))

#define KD_FENCE_ROWS 16	  /* of the rows in order of time, each 16th has its time stored */
#define KD_BLOCK_POSTINGS 128 /* packed together */
#define KD_INLINE_POSTINGS 16 /* the most that a dictionary entry holds itself */
#define KD_MAX_BUCKET_BITS 22

#define KD_SEGMENT_POINTS 0x01	/* has a KdPoint for each row */
#define KD_SEGMENT_BOXES 0x02	/* has a KdBox for each row */
#define KD_SEGMENT_TIMES 0x04	/* has a time for each row */
#define KD_SEGMENT_SETTLED 0x08 /* belongs to VACUUM; writers leave it alone */

typedef struct KdSegment
{
	KdFileRef file;
	KdBox box;
	int64 earliest;
	int64 latest;
	uint32 rows;
	uint32 dead; /* at least so many */
	uint32 terms;
	uint32 directory; /* where the dictionary's KdBuckets are */
	uint32 bucket_bits;
	uint32 flags;
} KdSegment;

/* Where the entries are of the keys that begin with the same bucket_bits. */
typedef struct KdBucket
{
	uint32 offset;
	uint32 length;
} KdBucket;

/*
 * The metapage.
 */
#define KD_MAX_PENDING Min(128, BLCKSZ / 32)

/* At most one job in each role is at work. */
typedef enum KdRole
{
	KD_ROLE_WRITER,
	KD_ROLE_VACUUM
} KdRole;

#define KD_ROLES 2

/* A job's first id is for its segment, and its second for the archive. */
#define KD_JOB_IDS 2

/* The newest segments follow this, up to pd_lower. */
typedef struct KdMeta
{
	uint32 magic;
	uint32 version;
	pg_crc32c crc; /* of all that follows */
	uint32 npending;
	uint64 first_pending; /* the serial number of pending[0] */
	uint64 next_id;
	uint64 jobs[KD_ROLES]; /* the first id of each role's unfinished job, or 0 */
	KdFileRef archive;	   /* the oldest segments, if the metapage cannot hold all */
	BlockNumber pending[KD_MAX_PENDING];
} KdMeta;

#define KD_META_SEGMENTS ((int) ((KD_PAGE_ROOM - sizeof(KdMeta)) / sizeof(KdSegment)))

StaticAssertDecl(sizeof(KdRow) == 32 && sizeof(KdSegment) == 72, "stored structs have no padding");

#endif
