/*
 * file.c
 *	  Runs of bytes that are written once, on pages anywhere in the index.
 *
 * The bytes are followed by the map: the block of each page that they fill.  The blocks of the
 * pages that the map itself is on follow it, all on the last page, which a KdFileRef points to.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "index/storage.h"

/* How many entries of the map are read at once. */
#define MAP_CHUNK 128

#define SECTORS_FOR(bytes) (((bytes) + KD_SECTOR - 1) / KD_SECTOR)

/* Where the list of the map's own pages is, in a file of this length. */
static uint32
tail_offset(uint32 length)
{
	uint32 mapped = length / KD_PAGE_BYTES;
	uint32 end = length + mapped * sizeof(BlockNumber);
	uint32 listed = end / KD_PAGE_BYTES - mapped;

	if (end % KD_PAGE_BYTES + listed * sizeof(BlockNumber) <= KD_PAGE_BYTES)
		return end;
	return (end / KD_PAGE_BYTES + 1) * KD_PAGE_BYTES;
}

uint32
kd_file_pages(const KdFileRef *ref)
{
	return tail_offset(ref->length) / KD_PAGE_BYTES + 1;
}

/* The file allocates in the memory context that is current now. */
void
kd_file_open(KdFile *file, KdReader *reader, const KdFileRef *ref)
{
	file->reader = reader;
	file->ref = *ref;
	file->mapped = ref->length / KD_PAGE_BYTES;
	file->tail = tail_offset(ref->length);
	file->pages = file->tail / KD_PAGE_BYTES + 1;
	file->chunks = palloc0((file->mapped / MAP_CHUNK + 1) * sizeof(BlockNumber *));
}

/* The block of one of a file's pages; InvalidBlockNumber if the reader is lost. */
BlockNumber
kd_file_block(KdFile *file, uint32 number)
{
	BlockNumber **chunk;
	BlockNumber block;

	if (number == file->pages - 1)
		return file->ref.root;
	if (number >= file->mapped)
	{
		uint32 offset = file->tail + (number - file->mapped) * sizeof(block);

		return kd_file_read(file, offset, &block, sizeof(block)) ? block : InvalidBlockNumber;
	}

	chunk = &file->chunks[number / MAP_CHUNK];
	if (*chunk == NULL)
	{
		uint32 first = number - number % MAP_CHUNK;
		uint32 size = Min(MAP_CHUNK, file->mapped - first) * sizeof(block);
		BlockNumber *blocks = MemoryContextAlloc(GetMemoryChunkContext(file->chunks), size);

		if (!kd_file_read(file, file->ref.length + first * sizeof(block), blocks, size))
			return InvalidBlockNumber;
		*chunk = blocks;
	}
	return (*chunk)[number % MAP_CHUNK];
}

/* The contents of a locked page, having checked the sectors that these bytes are in. */
static KdFilePage *
checked_contents(Relation index, Buffer buffer, uint32 offset, uint32 length)
{
	KdFilePage *page = (KdFilePage *) kd_page_contents(BufferGetPage(buffer));

	for (uint32 i = offset / KD_SECTOR; i < SECTORS_FOR(offset + length); i++)
		if (unlikely(kd_crc(page->bytes + i * KD_SECTOR, KD_SECTOR) != page->crcs[i]))
			kd_wrong_checksum(index, BufferGetBlockNumber(buffer));
	return page;
}

/* Check all the sectors that a locked page has. */
void
kd_file_check_page(Relation index, Buffer buffer)
{
	Size used = ((PageHeader) BufferGetPage(buffer))->pd_lower - KD_CONTENTS;

	if (used < offsetof(KdFilePage, bytes) || used > sizeof(KdFilePage))
		kd_wrong_checksum(index, BufferGetBlockNumber(buffer));
	checked_contents(index, buffer, 0, used - offsetof(KdFilePage, bytes));
}

/* Where on their page the first two sectors are that these bytes are in. */
static inline KdByteRange
first_sectors(uint32 offset, uint32 length)
{
	uint32 first = offset / KD_SECTOR;

	return (KdByteRange){KD_CONTENTS + offsetof(KdFilePage, bytes) + first * KD_SECTOR,
						 Min(SECTORS_FOR(offset + length) - first, 2) * KD_SECTOR};
}

/* Copy bytes out of a file.  If the reader is lost, they are zeros and the result is false. */
bool
kd_file_read(KdFile *file, uint32 offset, void *into, uint32 length)
{
	Relation index = file->reader->index;

	if (unlikely((uint64) offset + length > (uint64) file->pages * KD_PAGE_BYTES))
		kd_damaged(index, "Segment " UINT64_FORMAT " points beyond its end.", file->ref.id);

	for (uint32 done = 0; done < length;)
	{
		uint32 number = (offset + done) / KD_PAGE_BYTES;
		uint32 within = (offset + done) % KD_PAGE_BYTES;
		uint32 part = Min(length - done, KD_PAGE_BYTES - within);
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer =
			kd_page_read(file->reader, kd_file_block(file, number),
						 kd_stamp(KD_PAGE_FILE, file->ref.id, number), first_sectors(within, part));
		if (!BufferIsValid(buffer))
		{
			memset(into, 0, length);
			return false;
		}
		memcpy((char *) into + done, checked_contents(index, buffer, within, part)->bytes + within,
			   part);
		UnlockReleaseBuffer(buffer);
		done += part;
	}
	return true;
}

/* Overwrite bytes within one page, and log them from the first to the last that differ. */
static void
overwrite_page(Relation index, Buffer buffer, uint32 offset, const char *from, uint32 length)
{
	KdFilePage *page = checked_contents(index, buffer, offset, length);
	char *base = (char *) BufferGetPage(buffer);
	KdByteRange ranges[2];

	while (length > 0 && page->bytes[offset] == *from)
		offset++, from++, length--;
	while (length > 0 && page->bytes[offset + length - 1] == from[length - 1])
		length--;
	if (length == 0)
		return;
	ranges[0] = (KdByteRange){(char *) page->crcs - base, sizeof(page->crcs)};
	ranges[1] = (KdByteRange){page->bytes + offset - base, length};

	START_CRIT_SECTION();
	memcpy(page->bytes + offset, from, length);
	for (uint32 i = offset / KD_SECTOR; i < SECTORS_FOR(offset + length); i++)
		page->crcs[i] = kd_crc(page->bytes + i * KD_SECTOR, KD_SECTOR);
	kd_page_log(index, buffer, ranges, lengthof(ranges));
	END_CRIT_SECTION();
}

/* Change bytes in place, which is atomic within each page only.  For marking rows dead. */
void
kd_file_overwrite(KdFile *file, uint32 offset, const void *from, uint32 length)
{
	Relation index = file->reader->index;

	for (uint32 done = 0; done < length;)
	{
		uint32 number = (offset + done) / KD_PAGE_BYTES;
		uint32 within = (offset + done) % KD_PAGE_BYTES;
		uint32 part = Min(length - done, KD_PAGE_BYTES - within);
		Buffer buffer = kd_page_pin(index, kd_file_block(file, number));

		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		if (!kd_page_is(BufferGetPage(buffer), kd_stamp(KD_PAGE_FILE, file->ref.id, number)))
			kd_wrong_stamp(index, BufferGetBlockNumber(buffer));
		overwrite_page(index, buffer, within, (const char *) from + done, part);
		UnlockReleaseBuffer(buffer);
		done += part;
	}
}

void
kd_file_create(KdFileWriter *writer, KdSpace *space, uint64 id)
{
	writer->space = space;
	writer->id = id;
	writer->length = 0;
	writer->throttled = false;
	writer->room = 64;
	writer->blocks = palloc(writer->room * sizeof(BlockNumber));
}

/* Put the page that the writer has filled so far on a free block. */
static void
write_page(KdFileWriter *writer, uint32 number, uint32 used)
{
	uint32 sectors = SECTORS_FOR(used);
	Size size = offsetof(KdFilePage, bytes) + sectors * KD_SECTOR;
	Buffer buffer;

	memset(writer->page.bytes + used, 0, sectors * KD_SECTOR - used);
	for (uint32 i = 0; i < KD_PAGE_SECTORS; i++)
		writer->page.crcs[i] =
			i < sectors ? kd_crc(writer->page.bytes + i * KD_SECTOR, KD_SECTOR) : 0;
	if (number == writer->room)
	{
		writer->room *= 2;
		writer->blocks = repalloc(writer->blocks, writer->room * sizeof(BlockNumber));
	}

	CHECK_FOR_INTERRUPTS();
	if (writer->throttled)
		compat_vacuum_delay_point();
	buffer = kd_space_take(writer->space);

	START_CRIT_SECTION();
	kd_page_init(BufferGetPage(buffer), kd_stamp(KD_PAGE_FILE, writer->id, number), size);
	memcpy(kd_page_contents(BufferGetPage(buffer)), &writer->page, size);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(writer->space->index))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();

	writer->blocks[number] = BufferGetBlockNumber(buffer);
	UnlockReleaseBuffer(buffer);
}

void
kd_file_append(KdFileWriter *writer, const void *from, Size length)
{
	const char *bytes = from;

	if (writer->length + (uint64) length > KD_MAX_FILE_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("segment of index \"%s\" is too large",
					   RelationGetRelationName(writer->space->index)));

	while (length > 0)
	{
		uint32 within = writer->length % KD_PAGE_BYTES;
		uint32 part = Min(length, KD_PAGE_BYTES - within);

		memcpy(writer->page.bytes + within, bytes, part);
		if (within + part == KD_PAGE_BYTES)
			write_page(writer, writer->length / KD_PAGE_BYTES, KD_PAGE_BYTES);
		writer->length += part;
		bytes += part;
		length -= part;
	}
}

/* Append zeros up to an offset. */
void
kd_file_pad(KdFileWriter *writer, uint32 offset)
{
	static const char zeros[KD_SECTOR];

	Assert(offset >= writer->length);
	while (writer->length < offset)
		kd_file_append(writer, zeros, Min(offset - writer->length, sizeof(zeros)));
}

/* Append the blocks of some of the file's own pages.  Appending may move the array. */
static void
append_blocks(KdFileWriter *writer, uint32 first, uint32 end)
{
	for (uint32 number = first; number < end; number++)
	{
		BlockNumber block = writer->blocks[number];

		kd_file_append(writer, &block, sizeof(block));
	}
}

KdFileRef
kd_file_finish(KdFileWriter *writer)
{
	uint32 length = TYPEALIGN(sizeof(BlockNumber), writer->length);
	uint32 mapped = length / KD_PAGE_BYTES;
	uint32 tail = tail_offset(length);
	uint32 last = tail / KD_PAGE_BYTES;

	kd_file_pad(writer, length);
	append_blocks(writer, 0, mapped);
	kd_file_pad(writer, tail);
	append_blocks(writer, mapped, last);
	if (writer->length / KD_PAGE_BYTES == last)
		write_page(writer, last, writer->length % KD_PAGE_BYTES);
	return (KdFileRef){writer->id, writer->blocks[last], length};
}

void
kd_ladder_open(KdLadder *ladder, KdFile *file, uint32 offset, uint32 count)
{
	ladder->file = file;
	ladder->offset = offset;
	ladder->count = count;
	ladder->first = 0;
	ladder->held = 0;
}

/* Move the window to where a value belongs; false if the reader is lost. */
static bool
move_window(KdLadder *ladder, int64 value)
{
	uint32 low = 0;
	uint32 high = ladder->count;
	int64 probe;

	while (high - low > KD_LADDER_WINDOW - 2)
	{
		uint32 middle = low + (high - low) / 2;

		if (!kd_file_read(ladder->file, ladder->offset + middle * sizeof(int64), &probe,
						  sizeof(int64)))
			return false;
		if (probe < value)
			low = middle + 1;
		else
			high = middle;
	}
	ladder->first = low > 0 ? low - 1 : 0;
	ladder->held = Min(KD_LADDER_WINDOW, ladder->count - ladder->first);
	return kd_file_read(ladder->file, ladder->offset + ladder->first * sizeof(int64),
						ladder->window, ladder->held * sizeof(int64));
}

/*
 * The position of the first element that is not less than a value, or the count if there is none or
 * the reader is lost.  The window then holds that element and the one before it.
 */
uint32
kd_ladder_find(KdLadder *ladder, int64 value)
{
	uint32 low = 0;
	uint32 high;

	if (ladder->held == 0 || (ladder->first > 0 && value <= ladder->window[0]) ||
		(ladder->first + ladder->held < ladder->count && value > ladder->window[ladder->held - 1]))
	{
		if (!move_window(ladder, value))
		{
			ladder->held = 0;
			return ladder->count;
		}
	}

	for (high = ladder->held; low < high;)
	{
		uint32 middle = (low + high) / 2;

		if (ladder->window[middle] < value)
			low = middle + 1;
		else
			high = middle;
	}
	return ladder->first + low;
}
