/*
 * pending.c
 *	  The short list of pages that new rows are appended to.
 *
 * At most one page in the whole index is a pending page that is not sealed.  So a writer remembers
 * the block, and needs no other page for as long as that is what it finds there.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"

#include "index/storage.h"

/* The page lock that stands for the right to add a pending page. */
#define EXTEND_LOCK (KD_META_BLOCK + 1)

#define ROWS_OFFSET (KD_CONTENTS + sizeof(KdPendingHeader))

static inline KdPendingHeader *
pending_header(Page page)
{
	return (KdPendingHeader *) kd_page_contents(page);
}

/* Lock a block exclusively if it is the pending page that takes rows. */
static Buffer
lock_if_open(Relation index, BlockNumber block)
{
	Buffer buffer = kd_page_pin(index, block);
	Page page = BufferGetPage(buffer);
	const KdStamp *stamp;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	stamp = kd_page_stamp(page);
	if (stamp != NULL && stamp->kind == KD_PAGE_PENDING && !pending_header(page)->sealed &&
		((PageHeader) page)->pd_lower >= ROWS_OFFSET)
		return buffer;
	UnlockReleaseBuffer(buffer);
	return InvalidBuffer;
}

static Buffer
lock_last_if_open(Relation index, const KdMeta *meta)
{
	if (meta->npending == 0)
		return InvalidBuffer;
	return lock_if_open(index, meta->pending[meta->npending - 1]);
}

/* Lock the page that takes rows, if there is one. */
static Buffer
lock_open_page(Relation index)
{
	BlockNumber block = RelationGetTargetBlock(index);
	Buffer buffer = block != InvalidBlockNumber ? lock_if_open(index, block) : InvalidBuffer;
	KdMeta meta;

	if (BufferIsValid(buffer))
		return buffer;

	buffer = kd_page_pin(index, KD_META_BLOCK);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	meta = *kd_meta_check(index, BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);

	buffer = lock_last_if_open(index, &meta);
	if (BufferIsValid(buffer))
		RelationSetTargetBlock(index, BufferGetBlockNumber(buffer));
	return buffer;
}

static void
seal_page(Relation index, Buffer buffer)
{
	const KdByteRange range = {KD_CONTENTS, sizeof(KdPendingHeader)};

	START_CRIT_SECTION();
	pending_header(BufferGetPage(buffer))->sealed = true;
	kd_page_log(index, buffer, &range, 1);
	END_CRIT_SECTION();
}

static bool
has_room(PageHeader page, const KdRow *row)
{
	return page->pd_lower < ROWS_OFFSET + KD_PENDING_PAGE_ROWS * sizeof(KdRow) &&
		   page->pd_lower + sizeof(KdRow) + row->nkeys * sizeof(uint64) <= page->pd_upper;
}

static void
add_row(Page page, const KdRow *row, const uint64 *keys)
{
	PageHeader bounds = (PageHeader) page;
	KdPendingHeader *header = pending_header(page);

	memcpy((char *) page + bounds->pd_lower, row, sizeof(KdRow));
	bounds->pd_lower += sizeof(KdRow);
	bounds->pd_upper -= row->nkeys * sizeof(uint64);
	memcpy((char *) page + bounds->pd_upper, keys, row->nkeys * sizeof(uint64));
	COMP_CRC32C(header->row_crc, row, sizeof(KdRow));
	header->key_sum += kd_sum_keys(keys, row->nkeys);
}

/*
 * Append as many rows as the open page takes, in one WAL record, and step past them.  Each has at
 * most KD_PENDING_MAX_KEYS.  False if some are left, for which the list must be extended.
 */
bool
kd_pending_append(Relation index, KdNewRows *rest)
{
	Buffer buffer = lock_open_page(index);
	KdByteRange ranges[4] = {{offsetof(PageHeaderData, pd_lower), 2 * sizeof(LocationIndex)},
							 {KD_CONTENTS, sizeof(KdPendingHeader)}};
	PageHeader page;
	PageHeaderData before;

	if (!BufferIsValid(buffer))
		return false;
	page = (PageHeader) BufferGetPage(buffer);
	before = *page;

	START_CRIT_SECTION();
	for (; rest->count > 0 && has_room(page, rest->rows); rest->count--, rest->rows++)
	{
		add_row((Page) page, rest->rows, rest->keys);
		rest->keys += rest->rows->nkeys;
	}
	pending_header((Page) page)->sealed = rest->count > 0;
	ranges[2] = (KdByteRange){before.pd_lower, page->pd_lower - before.pd_lower};
	ranges[3] = (KdByteRange){page->pd_upper, before.pd_upper - page->pd_upper};
	kd_page_log(index, buffer, ranges, lengthof(ranges));
	END_CRIT_SECTION();

	UnlockReleaseBuffer(buffer);
	return rest->count == 0;
}

/* Stamp a free page and enter it in the metapage, in one WAL record. */
static void
add_page(KdSpace *space)
{
	Relation index = space->index;
	Buffer buffer = kd_space_take(space);
	BlockNumber block = BufferGetBlockNumber(buffer);
	Buffer meta_buffer = kd_page_pin(index, KD_META_BLOCK);
	GenericXLogState *record = GenericXLogStart(index);
	Page page = GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE);
	Page meta_page;
	KdMeta *meta;

	LockBuffer(meta_buffer, BUFFER_LOCK_EXCLUSIVE);
	meta_page = GenericXLogRegisterBuffer(record, meta_buffer, 0);
	meta = kd_meta_check(index, meta_page);

	kd_page_init(page, kd_stamp(KD_PAGE_PENDING, meta->first_pending + meta->npending, 0),
				 sizeof(KdPendingHeader));
	INIT_CRC32C(pending_header(page)->row_crc);
	meta->pending[meta->npending++] = block;
	kd_meta_finish(meta_page);

	GenericXLogFinish(record);
	UnlockReleaseBuffer(meta_buffer);
	UnlockReleaseBuffer(buffer);
	RelationSetTargetBlock(index, block);
}

/*
 * Add a page, unless another writer just has.  Returns how many sealed pages there are, as far as
 * it is our business.  If they are KD_MAX_PENDING, nothing was added: they must be flushed first.
 */
int
kd_pending_extend(Relation index)
{
	KdSpace space;
	Buffer open;
	int sealed = 0;

	LockPage(index, EXTEND_LOCK, ExclusiveLock);
	kd_space_open(&space, index);
	open = lock_last_if_open(index, &space.manifest.meta);
	if (BufferIsValid(open))
		UnlockReleaseBuffer(open);
	else
	{
		sealed = space.manifest.meta.npending;
		if (sealed < KD_MAX_PENDING)
			add_page(&space);
	}
	UnlockPage(index, EXTEND_LOCK, ExclusiveLock);
	return sealed;
}

/* See to it that no page of this copy of the metapage takes any more rows. */
void
kd_pending_seal(Relation index, const KdMeta *meta)
{
	Buffer buffer = lock_last_if_open(index, meta);

	if (!BufferIsValid(buffer))
		return;
	seal_page(index, buffer);
	UnlockReleaseBuffer(buffer);
}

/* Copy the rows of a locked page; false if they are damaged. */
static bool
copy_rows(Page page, KdPendingPage *copy)
{
	Size size = ((PageHeader) page)->pd_lower - ROWS_OFFSET;
	pg_crc32c crc;

	if (size > sizeof(copy->rows) || size % sizeof(KdRow) != 0)
		return false;
	memcpy(copy->rows, (char *) page + ROWS_OFFSET, size);
	copy->count = size / sizeof(KdRow);
	copy->sealed = pending_header(page)->sealed;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, copy->rows, size);
	return crc == pending_header(page)->row_crc;
}

/* Likewise for their keys. */
static bool
copy_keys(Page page, KdPendingPage *copy)
{
	uint16 upper = ((PageHeader) page)->pd_upper;
	Size total = 0;

	for (int i = copy->count - 1; i >= 0; i--)
	{
		if (total + copy->rows[i].nkeys > KD_PENDING_MAX_KEYS)
			return false;
		copy->keys[i] = copy->key_room + total;
		total += copy->rows[i].nkeys;
	}
	if (upper + total * sizeof(uint64) != BLCKSZ)
		return false;
	memcpy(copy->key_room, (char *) page + upper, total * sizeof(uint64));
	return kd_sum_keys(copy->key_room, total) == pending_header(page)->key_sum;
}

/* Copy and check a locked page. */
void
kd_pending_copy(Relation index, Buffer buffer, bool with_keys, KdPendingPage *copy)
{
	Page page = BufferGetPage(buffer);

	if (!copy_rows(page, copy) || (with_keys && !copy_keys(page, copy)))
		kd_wrong_checksum(index, BufferGetBlockNumber(buffer));
}

/* Copy one of the pages that a copy of the metapage lists; false if the reader is lost. */
bool
kd_pending_read(KdReader *reader, const KdMeta *meta, int position, bool with_keys,
				KdPendingPage *copy)
{
	KdStamp stamp = kd_stamp(KD_PAGE_PENDING, meta->first_pending + position, 0);
	Buffer buffer;

	CHECK_FOR_INTERRUPTS();
	buffer = kd_page_read(reader, meta->pending[position], stamp, (KdByteRange){0});
	if (!BufferIsValid(buffer))
		return false;
	kd_pending_copy(reader->index, buffer, with_keys, copy);
	UnlockReleaseBuffer(buffer);
	return true;
}
