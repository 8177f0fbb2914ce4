/*
 * postings.c
 *	  The ascending numbers of the rows that have a term.
 *
 * A block is a byte with a width, and then for each row how many were skipped before it, in so
 * many bits, the lowest first.  A list is an int64 for each block and then the blocks.  The upper
 * half of the int64 is the block's last row; the lower is where the block ends, from where the
 * first begins.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "index/segment.h"

#define SKIP(last, end) ((int64) (last) << 32 | (end))
#define SKIP_LAST(skip) ((uint32) ((skip) >> 32))
#define SKIP_END(skip) ((uint32) (skip))

#define BLOCKS_FOR(count) (((count) + KD_BLOCK_POSTINGS - 1) / KD_BLOCK_POSTINGS)

/* In bytes of a list, and in its rows. */
#define SMALL_STEP 256
#define NEAR_ROWS 16

#ifdef WORDS_BIGENDIAN
#define LITTLE_ENDIAN_64(word) pg_bswap64(word)
#else
#define LITTLE_ENDIAN_64(word) (word)
#endif

Size
kd_packed_size(uint8 width, uint32 count)
{
	return 1 + (width * count + BITS_PER_BYTE - 1) / BITS_PER_BYTE;
}

/* Append a block of rows, none of which is less than "from". */
void
kd_pack_block(StringInfo out, const uint32 *rows, uint32 count, uint32 from)
{
	uint32 widest = rows[0] - from;
	uint64 bits = 0;
	uint32 filled = 0;
	uint8 width;
	char *at;

	for (uint32 i = 1; i < count; i++)
		widest |= rows[i] - rows[i - 1] - 1;
	width = widest == 0 ? 0 : pg_leftmost_one_pos32(widest) + 1;

	if (out->maxlen - out->len <= (int) KD_MAX_PACKED)
		enlargeStringInfo(out, KD_MAX_PACKED);
	at = out->data + out->len;
	*at++ = (char) width;
	for (uint32 i = 0; i < count; i++)
	{
		uint64 word;

		bits |= (uint64) (rows[i] - from) << filled;
		filled += width;
		from = rows[i] + 1;

		word = LITTLE_ENDIAN_64(bits);
		memcpy(at, &word, sizeof(word));
		at += filled / BITS_PER_BYTE;
		bits >>= filled - filled % BITS_PER_BYTE;
		filled %= BITS_PER_BYTE;
	}
	out->len += kd_packed_size(width, count);
}

/* Unpack a block, reading up to 8 bytes beyond it; false unless its rows are less than "end". */
bool
kd_unpack_block(const char *packed, uint32 count, uint32 from, uint32 end, uint32 *rows)
{
	uint32 width = (uint8) *packed++;
	uint64 next = from;
	uint64 mask;

	if (width > 32)
		return false;
	mask = (UINT64CONST(1) << width) - 1;
	for (uint32 i = 0, bit = 0; i < count; i++, bit += width)
	{
		uint64 word;

		memcpy(&word, packed + bit / BITS_PER_BYTE, sizeof(word));
		next += (LITTLE_ENDIAN_64(word) >> (bit % BITS_PER_BYTE) & mask) + 1;
		rows[i] = (uint32) next - 1;
	}
	return next <= end;
}

/* Replace what a buffer holds with a whole list. */
void
kd_pack_list(StringInfo out, const uint32 *rows, uint32 count)
{
	int skips = BLOCKS_FOR(count) * sizeof(int64);

	resetStringInfo(out);
	enlargeStringInfo(out, skips);
	out->len = skips;
	for (uint32 first = 0; first < count; first += KD_BLOCK_POSTINGS)
	{
		uint32 held = Min(KD_BLOCK_POSTINGS, count - first);

		kd_pack_block(out, rows + first, held, first == 0 ? 0 : rows[first - 1] + 1);
		((int64 *) out->data)[first / KD_BLOCK_POSTINGS] =
			SKIP(rows[first + held - 1], out->len - skips);
	}
}

/* Use an ascending array as a list. */
void
kd_postings_of_array(KdPostings *postings, uint32 *rows, uint32 count)
{
	*postings = (KdPostings){.total = count, .held = count, .rows = rows};
}

static void
open_stored(KdStoredList *stored, KdView *view, const KdEntry *entry)
{
	kd_ladder_open(&stored->skips, &view->file, entry->offset, BLOCKS_FOR(entry->count));
	stored->offset = stored->length = 0;
}

void
kd_postings_open(KdPostings *postings, KdView *view, const KdEntry *entry)
{
	uint32 *rows = palloc(Min(entry->count, KD_BLOCK_POSTINGS) * sizeof(uint32));

	if (entry->count <= KD_INLINE_POSTINGS)
	{
		memcpy(rows, entry->rows, entry->count * sizeof(uint32));
		kd_postings_of_array(postings, rows, entry->count);
		return;
	}
	*postings = (KdPostings){.view = view, .total = entry->count, .rows = rows};
	postings->stored = palloc(sizeof(KdStoredList));
	open_stored(postings->stored, view, entry);
}

/*
 * The bytes of a block; NULL if the reader is lost.  Who moves on through a list in small steps is
 * likely to go on so, and gets the following blocks by the same read.
 */
static const char *
read_block(KdStoredList *stored, uint32 offset, uint32 size, uint32 blocks_left)
{
	KdFile *file = stored->skips.file;
	uint32 within = offset - stored->offset;
	uint32 length = size;

	if (within <= stored->length && size <= stored->length - within)
		return stored->bytes + within;
	if (stored->length > 0 && within < stored->length + SMALL_STEP && offset < file->ref.length)
		length = Max(size, Min(Min(size * blocks_left, KD_READ_AHEAD), file->ref.length - offset));
	stored->length = 0;
	if (!kd_file_read(file, offset, stored->bytes, length))
		return NULL;
	memset(stored->bytes + length, 0, sizeof(uint64));
	stored->offset = offset;
	stored->length = length;
	return stored->bytes;
}

/* Unpack the first block that reaches a row; false if there is none, or the reader is lost. */
static bool
load_block(KdPostings *postings, uint32 row)
{
	KdLadder *skips = &postings->stored->skips;
	uint32 block = kd_ladder_find(skips, SKIP(row, 0));
	const char *packed;
	int64 skip;
	int64 before;
	uint32 size;
	uint32 held;

	if (block == skips->count)
		return false;
	skip = skips->window[block - skips->first];
	before = block > 0 ? skips->window[block - 1 - skips->first] : 0;
	size = SKIP_END(skip) - SKIP_END(before);
	held = Min(KD_BLOCK_POSTINGS, postings->total - block * KD_BLOCK_POSTINGS);
	if (size == 0 || size > KD_MAX_PACKED - sizeof(uint64))
		kd_view_damaged(postings->view, "posting list");

	packed = read_block(postings->stored,
						skips->offset + skips->count * sizeof(int64) + SKIP_END(before), size,
						skips->count - block);
	if (packed == NULL)
		return false;
	postings->from = block > 0 ? SKIP_LAST(before) + 1 : 0;
	postings->held = held;
	postings->position = 0;
	if (size != kd_packed_size(packed[0], held) ||
		!kd_unpack_block(packed, held, postings->from, postings->view->segment.rows,
						 postings->rows) ||
		postings->rows[held - 1] != SKIP_LAST(skip))
		kd_view_damaged(postings->view, "posting list");
	return true;
}

/* The first of the list's rows that is not less than this one, or KD_NO_ROW.  It may go back. */
uint32
kd_postings_seek(KdPostings *postings, uint32 row)
{
	const uint32 *rows = postings->rows;
	uint32 low;
	uint32 count;

	if (postings->held == 0 || row < postings->from || row > rows[postings->held - 1])
	{
		if (postings->stored == NULL || !load_block(postings, row))
			return KD_NO_ROW;
	}

	/*
	 * Most seeks go a little way forward.  Counting needs no branch, which would be unpredictable.
	 */
	low = postings->position;
	if (low + NEAR_ROWS < postings->held)
	{
		uint32 passed = 0;

		for (int i = 0; i < NEAR_ROWS; i++)
			passed += (rows + low)[i] < row;
		low += passed;
	}
	if (rows[low] < row || (low > 0 && rows[low - 1] >= row))
	{
		low = 0;
		for (count = postings->held; count > 1; count -= count / 2)
			low += rows[low + count / 2 - 1] < row ? count / 2 : 0;
	}
	postings->position = low;
	return rows[low];
}

/* Unpack a whole list; false if the reader is lost. */
bool
kd_postings_read(KdView *view, const KdEntry *entry, uint32 *rows)
{
	KdStoredList stored;
	KdPostings postings = {.view = view, .total = entry->count, .stored = &stored, .rows = rows};

	if (entry->count <= KD_INLINE_POSTINGS)
	{
		memcpy(rows, entry->rows, entry->count * sizeof(uint32));
		return true;
	}

	open_stored(&stored, view, entry);
	while (postings.rows < rows + entry->count)
	{
		uint32 row = postings.rows == rows ? 0 : postings.rows[-1] + 1;

		if (!load_block(&postings, row) && view->file.reader->lost)
			return false;
		if (postings.from != row || postings.held == 0)
			kd_view_damaged(view, "posting list");
		postings.rows += postings.held;
	}
	return true;
}
