/*
 * delta.c
 *	  Packs a run of similar items by how each differs from the last.
 *
 * Rows that follow each other share their headers, and the high bytes of their ids and times.  What
 * a writer waits for is the WAL, and this takes half of it away in far less time than LZ4 would.
 *
 * Each word is XORed with the last one at its place, and stored without its high bytes that are
 * zero.  A byte ahead of each pair has their lengths.  A run ends with a word of padding, so that
 * words can be read whole, and then the size of its items.  This is a stored format.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "base/delta.h"

#define LENGTH_BITS 4
#define LENGTH_MASK 0x0F

/* So that the low bytes come first in memory. */
static inline DeltaWord
little_endian(DeltaWord word)
{
#ifdef WORDS_BIGENDIAN
	return sizeof(word) == sizeof(uint64) ? pg_bswap64(word) : pg_bswap32(word);
#else
	return word;
#endif
}

/* Returns its length. */
static inline int
pack_word(DeltaWord *last, DeltaWord word, char **to)
{
	DeltaWord difference = word ^ *last;
	DeltaWord bytes = little_endian(difference);
	int length = pg_leftmost_one_pos64(difference | 1) / BITS_PER_BYTE + (difference != 0);

	*last = word;
	memcpy(*to, &bytes, sizeof(bytes));
	*to += length;
	return length;
}

Size
delta_pack(DeltaState *state, const void *item, char *to)
{
	const DeltaWord *words = item;
	Size size = *(const uint32 *) item;
	Size count = Min(size / sizeof(DeltaWord), DELTA_WORDS);
	Size rest = size - count * sizeof(DeltaWord);
	char *next = to;

	for (Size i = 0; i < count; i += 2)
	{
		char *lengths = next++;
		int both = pack_word(&state->last[i], words[i], &next);

		if (i + 1 < count)
			both |= pack_word(&state->last[i + 1], words[i + 1], &next) << LENGTH_BITS;
		*lengths = (char) both;
	}
	if (rest > 0)
		memcpy(next, words + count, rest);
	state->size += size;
	return next + rest - to;
}

Size
delta_end(const DeltaState *state, char *to)
{
	uint32 size = state->size;

	memset(to, 0, sizeof(DeltaWord));
	memcpy(to + sizeof(DeltaWord), &size, sizeof(size));
	return DELTA_END_SIZE;
}

Size
delta_items_size(const char *run, Size size)
{
	uint32 items = 0;

	if (size >= DELTA_END_SIZE)
		memcpy(&items, run + size - sizeof(items), sizeof(items));
	return items;
}

/* The run's padding makes it safe to read a word at any place up to the end. */
static inline DeltaWord
unpack_word(DeltaWord *last, Size length, const char **from)
{
	DeltaWord bytes;

	length = Min(length, sizeof(bytes));
	memcpy(&bytes, *from, sizeof(bytes));
	*from += length;
	return *last ^=
		   little_endian(bytes) &
		   (((DeltaWord) 1 << length * BITS_PER_BYTE / 2 << length * BITS_PER_BYTE / 2) - 1);
}

/* Returns the item's size, or 0 if it runs past either end. */
static Size
unpack_item(DeltaWord *last, const char **run, const char *end, DeltaWord *words, Size room)
{
	const char *from = *run;
	Size size = 0;
	Size count = 1;
	Size rest;
	uint8 lengths = 0;

	for (Size i = 0; i < count; i++, lengths >>= LENGTH_BITS)
	{
		if (i % 2 == 0)
			lengths = (uint8) *from++;
		if (from > end)
			return 0;
		words[i] = unpack_word(&last[i], lengths & LENGTH_MASK, &from);
		if (i > 0)
			continue;
		size = *(const uint32 *) words;
		if (size == 0 || size > room || size % sizeof(DeltaWord) != 0)
			return 0;
		count = Min(size / sizeof(DeltaWord), DELTA_WORDS);
	}
	rest = size - count * sizeof(DeltaWord);
	if (from > end || rest > (Size) (end - from))
		return 0;
	if (rest > 0)
		memcpy(words + count, from, rest);
	*run = from + rest;
	return size;
}

bool
delta_unpack(const char *run, Size size, char *items)
{
	DeltaWord last[DELTA_WORDS] = {0};
	Size room = delta_items_size(run, size);
	const char *end;

	if (size < DELTA_END_SIZE || room % sizeof(DeltaWord) != 0)
		return false;
	for (end = run + size - DELTA_END_SIZE; room > 0; items += size, room -= size)
	{
		size = unpack_item(last, &run, end, (DeltaWord *) items, room);
		if (size == 0)
			return false;
	}
	return run == end;
}
