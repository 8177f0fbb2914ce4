/*
 * page.c
 *	  Stamping, reading and logging single pages.
 */
#include "postgres.h"

#include "access/rmgr.h"
#include "access/xloginsert.h"
#include "miscadmin.h"

#include "base/large.h"
#include "index/storage.h"

#define REINDEX_HINT "Please REINDEX it."

/* Raise the error for any damage, with the detail given. */
void
kd_damaged(Relation index, const char *format, ...)
{
	char detail[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("index \"%s\" is damaged", RelationGetRelationName(index)),
			errdetail_internal("%s", detail), errhint(REINDEX_HINT));
}

void
kd_wrong_stamp(Relation index, BlockNumber block)
{
	kd_damaged(index, "Block %u is not the page that belongs there.", block);
}

void
kd_wrong_checksum(Relation index, BlockNumber block)
{
	kd_damaged(index, "Block %u has a wrong checksum.", block);
}

pg_crc32c
kd_crc(const void *bytes, Size length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, length);
	FIN_CRC32C(crc);
	return crc;
}

/* Clear and stamp a page, of whose contents so many bytes will be used. */
void
kd_page_init(Page page, KdStamp stamp, Size used)
{
	PageInit(page, BLCKSZ, 0);
	*(KdStamp *) PageGetContents(page) = stamp;
	((PageHeader) page)->pd_lower = KD_CONTENTS + used;
}

/* A page's stamp, or NULL if it has none. */
const KdStamp *
kd_page_stamp(Page page)
{
	PageHeader header = (PageHeader) page;
	const KdStamp *stamp = (KdStamp *) PageGetContents(page);

	if (header->pd_special != BLCKSZ || header->pd_upper > header->pd_special ||
		header->pd_lower > header->pd_upper || header->pd_lower < KD_CONTENTS)
		return NULL;
	return stamp->page_id == KD_PAGE_ID ? stamp : NULL;
}

bool
kd_page_is(Page page, KdStamp stamp)
{
	const KdStamp *found = kd_page_stamp(page);

	return found != NULL && memcmp(found, &stamp, sizeof(KdStamp)) == 0;
}

/* The buffer manager finds some damage before we can, but does not know the cure. */
static void
add_reindex_hint(void *index)
{
	if (geterrcode() != ERRCODE_DATA_CORRUPTED)
		return;
	errhint(REINDEX_HINT);
	errcontext("while reading index \"%s\"", RelationGetRelationName((Relation) index));
}

Buffer
kd_page_pin(Relation index, BlockNumber block)
{
	ErrorContextCallback context = {error_context_stack, add_reindex_hint, index};
	Buffer buffer;

	/* To ReadBuffer(), this would be a request to extend the index. */
	if (block == InvalidBlockNumber)
		kd_wrong_stamp(index, block);
	error_context_stack = &context;
	buffer = ReadBuffer(index, block);
	error_context_stack = context.previous;
	return buffer;
}

/*
 * The page with this stamp, pinned and share-locked; InvalidBuffer if the reader is lost.  A small
 * read mostly waits for memory, so the bytes that are wanted are fetched along with the stamp.
 */
Buffer
kd_page_read(KdReader *reader, BlockNumber block, KdStamp stamp, KdByteRange wanted)
{
	Buffer buffer;
	const char *page;

	if (reader->lost)
		return InvalidBuffer;
	buffer = kd_page_pin(reader->index, block);
	page = BufferGetPage(buffer);
	for (Size at = 0; at < KD_CONTENTS + offsetof(KdFilePage, bytes); at += CACHE_LINE)
		prefetch(page + at);
	for (int at = 0; at < wanted.length; at += CACHE_LINE)
		prefetch(page + wanted.offset + at);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (likely(kd_page_is(BufferGetPage(buffer), stamp)))
		return buffer;

	UnlockReleaseBuffer(buffer);
	if (!reader->unlocked)
		kd_wrong_stamp(reader->index, block);
	reader->lost = true;
	reader->lost_stamp = stamp;
	reader->lost_block = block;
	return InvalidBuffer;
}

/*
 * In a critical section, mark a page dirty and log that these ranges of it have changed.
 *
 * This writes the record that GenericXLogFinish() would: an offset, a length and the bytes, for
 * each range.  But that copies the page twice and compares it to find what we know already, which
 * costs several times as much as all the rest of an insertion.
 */
void
kd_page_log(Relation index, Buffer buffer, const KdByteRange *ranges, int count)
{
	Page page = BufferGetPage(buffer);
	XLogRecPtr end;

	Assert(CritSectionCount > 0);
	MarkBufferDirty(buffer);
	if (!RelationNeedsWAL(index))
		return;

	XLogBeginInsert();
	XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
	for (int i = 0; i < count; i++)
	{
		if (ranges[i].length == 0)
			continue;
		XLogRegisterBufData(0, (char *) &ranges[i], sizeof(KdByteRange));
		XLogRegisterBufData(0, (char *) page + ranges[i].offset, ranges[i].length);
	}
	end = XLogInsert(RM_GENERIC_ID, 0);
	PageSetLSN(page, end);
}
