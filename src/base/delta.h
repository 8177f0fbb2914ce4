/*
 * delta.h
 *	  Packs a run of similar items by how each differs from the last.  Needs no server.
 *
 * An item is maximally aligned, as is its size, and begins with that size as a uint32.
 */
#ifndef TORNADO_DELTA_H
#define TORNADO_DELTA_H

#if MAXIMUM_ALIGNOF == 8
typedef uint64 DeltaWord;
#else
typedef uint32 DeltaWord;
#endif

/* So many words of an item are compared with those before.  The rest is copied. */
#define DELTA_WORDS 32

/* All zeroes at the start of a run. */
typedef struct DeltaState
{
	DeltaWord last[DELTA_WORDS];
	Size size; /* of the items so far */
} DeltaState;

/* The room that packing an item may need, and that the end of a run does. */
#define DELTA_BOUND(size) ((size) + DELTA_WORDS / 2 + sizeof(DeltaWord))
#define DELTA_END_SIZE (sizeof(DeltaWord) + sizeof(uint32))

/* Each returns the number of bytes that it has added to the run. */
extern Size delta_pack(DeltaState *state, const void *item, char *to);
extern Size delta_end(const DeltaState *state, char *to);

/* The size of all items of a run; then the items, to aligned memory.  False if it is damaged. */
extern Size delta_items_size(const char *run, Size size);
extern bool delta_unpack(const char *run, Size size, char *items);

#endif
