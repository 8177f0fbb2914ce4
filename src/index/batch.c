/*
 * batch.c
 *	  Rows that are gathered in memory, to become a segment or to go to the pending list.
 *
 * Terms are numbered as they first come, so the common ones lie together and stay in the cache. The
 * hash table has nothing but these numbers, which makes it small enough to be kept mostly empty.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/large.h"
#include "index/segment.h"

#define FIRST_ROOM 16

/* The hash table has so many slots for each term that there is room for. */
#define SLOTS_PER_TERM 2

#define PREFETCHED_KEYS 256
#define PREFETCHED_ROWS 8

/* Up to so many terms, their room grows fourfold, and then twofold. */
#define FEW_TERMS (16 * 1024)

typedef struct BatchTerm
{
	uint64 key;
	uint32 count;	 /* of its rows */
	uint32 last_row; /* to tell a repeat within a row */
} BatchTerm;

struct KdBatch
{
	KdRow *rows;
	uint32 *starts; /* of each row's terms in postings, and the end of the last's */
	uint32 nrows;
	uint32 row_room;
	uint32 most_keys; /* in one row */

	uint32 *postings; /* numbers of terms */
	Size posting_room;

	BatchTerm *terms;
	uint32 nterms;
	Size term_room; /* a power of two */
	uint32 *slots;	/* a term's number plus one, or 0; keys are their own hashes */
};

/* The batch allocates in the memory context that is current now, and is freed with that. */
KdBatch *
kd_batch_create(void)
{
	KdBatch *batch = palloc0(sizeof(KdBatch));

	batch->row_room = batch->posting_room = batch->term_room = FIRST_ROOM;
	batch->rows = palloc(FIRST_ROOM * sizeof(KdRow));
	batch->starts = palloc0((FIRST_ROOM + 1) * sizeof(uint32));
	batch->postings = palloc(FIRST_ROOM * sizeof(uint32));
	batch->terms = palloc(FIRST_ROOM * sizeof(BatchTerm));
	batch->slots = palloc0(FIRST_ROOM * SLOTS_PER_TERM * sizeof(uint32));
	return batch;
}

/* The slot that has a key's term, or the empty one where that belongs. */
static inline uint32 *
find_slot(const KdBatch *batch, uint64 key)
{
	Size mask = batch->term_room * SLOTS_PER_TERM - 1;
	Size at = key & mask;

	while (batch->slots[at] != 0 && batch->terms[batch->slots[at] - 1].key != key)
		at = (at + 1) & mask;
	return &batch->slots[at];
}

static void
grow_terms(KdBatch *batch)
{
	MemoryContext memory = GetMemoryChunkContext(batch);

	batch->term_room *= batch->term_room <= FEW_TERMS ? 4 : 2;
	batch->terms = repalloc_huge(batch->terms, batch->term_room * sizeof(BatchTerm));
	pfree(batch->slots);
	batch->slots =
		MemoryContextAllocExtended(memory, batch->term_room * SLOTS_PER_TERM * sizeof(uint32),
								   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (uint32 term = 0; term < batch->nterms; term++)
		*find_slot(batch, batch->terms[term].key) = term + 1;
}

static void
make_room(KdBatch *batch, uint32 nkeys)
{
	if (batch->nrows == batch->row_room)
	{
		batch->row_room += batch->row_room / 2;
		batch->rows = repalloc_huge(batch->rows, batch->row_room * sizeof(KdRow));
		batch->starts = repalloc_huge(batch->starts, (batch->row_room + 1) * sizeof(uint32));
	}
	if (batch->starts[batch->nrows] + (Size) nkeys > batch->posting_room)
	{
		batch->posting_room += batch->posting_room / 2 + nkeys;
		batch->postings = repalloc_huge(batch->postings, batch->posting_room * sizeof(uint32));
	}
}

/* The number of a key's term. */
static inline uint32
enter_term(KdBatch *batch, uint64 key)
{
	uint32 *slot;

	if (unlikely(batch->nterms == batch->term_room))
		grow_terms(batch);
	slot = find_slot(batch, key);
	if (*slot == 0)
	{
		batch->terms[batch->nterms] = (BatchTerm){key, 0, KD_NO_ROW};
		*slot = ++batch->nterms;
	}
	return *slot - 1;
}

/* Looking a key up mostly waits for memory, so wait for many at once. */
static inline void
prefetch_terms(const KdBatch *batch, const uint64 *keys, uint32 nkeys)
{
	Size mask = batch->term_room * SLOTS_PER_TERM - 1;

	for (uint32 i = 0; i < nkeys; i++)
		prefetch(&batch->terms[batch->slots[keys[i] & mask]] - 1);
}

/* Add a row with its keys, which may repeat.  After an error the batch is of no use. */
void
kd_batch_add(KdBatch *batch, const KdRow *row, const uint64 *keys, uint32 nkeys)
{
	uint32 number = batch->nrows;
	uint32 end = batch->starts[number];

	make_room(batch, nkeys);
	prefetch_terms(batch, keys, Min(nkeys, PREFETCHED_KEYS));
	for (uint32 i = 0; i < nkeys; i++)
	{
		uint32 posting = enter_term(batch, keys[i]);
		BatchTerm *term = &batch->terms[posting];
		bool is_first = term->last_row != number;

		CHECK_FOR_INTERRUPTS();
		term->last_row = number;
		term->count += is_first;
		batch->postings[end] = posting;
		end += is_first;
	}
	batch->most_keys = Max(batch->most_keys, end - batch->starts[number]);
	batch->rows[number] = *row;
	batch->starts[++batch->nrows] = end;
}

/* The most memory that the batch will have taken if it is written now. */
Size
kd_batch_memory(const KdBatch *batch)
{
	Size per_term = sizeof(BatchTerm) + SLOTS_PER_TERM * sizeof(uint32);
	Size held = batch->row_room * (sizeof(KdRow) + sizeof(uint32)) +
				batch->posting_room * sizeof(uint32) + batch->term_room * per_term;
	Size for_rows = batch->nrows * (KD_WRITE_BYTES_PER_ROW - sizeof(KdRow));
	Size for_terms = (batch->starts[batch->nrows] + 2 * (Size) batch->nrows) * sizeof(uint32) +
					 (2 * sizeof(KdPair) + sizeof(uint32)) * batch->nterms;

	return held + Max(for_rows, for_terms);
}

/* How many pending pages the rows would fill; infinitely many if one of them fits on none. */
double
kd_batch_pending_pages(const KdBatch *batch)
{
	double bytes = batch->nrows * sizeof(KdRow) + batch->starts[batch->nrows] * sizeof(uint64);

	if (batch->most_keys > KD_PENDING_MAX_KEYS)
		return INFINITY;
	return Max((double) batch->nrows / KD_PENDING_PAGE_ROWS, bytes / KD_PAGE_ROOM);
}

/* The rows with their distinct keys, of a batch whose rows fit on pending pages. */
KdNewRows
kd_batch_rows(KdBatch *batch)
{
	uint32 nkeys = batch->starts[batch->nrows];
	uint64 *keys = palloc(nkeys * sizeof(uint64));

	for (uint32 i = 0; i < nkeys; i++)
		keys[i] = batch->terms[batch->postings[i]].key;
	for (uint32 i = 0; i < batch->nrows; i++)
		batch->rows[i].nkeys = batch->starts[i + 1] - batch->starts[i];
	return (KdNewRows){batch->rows, keys, batch->nrows};
}

/* The terms in order of key. */
static KdPair *
sorted_terms(const KdBatch *batch)
{
	KdPair *pairs = palloc_extended(batch->nterms * sizeof(KdPair), MCXT_ALLOC_HUGE);

	for (uint32 term = 0; term < batch->nterms; term++)
		pairs[term] = (KdPair){batch->terms[term].key, term};
	return kd_sort_pairs(pairs, batch->nterms);
}

/*
 * Turn the terms of each row into the rows of each term, one list after the other in the order of
 * the pairs, whose values become the lists' lengths.  Going through the rows in the segment's order
 * makes each list rise.
 */
static uint32 *
invert(const KdBatch *batch, const uint32 *order, KdPair *sorted)
{
	uint32 *lists = palloc_extended(batch->starts[batch->nrows] * sizeof(uint32), MCXT_ALLOC_HUGE);
	uint32 *places = palloc(batch->nterms * sizeof(uint32));
	const uint32 *postings = batch->postings;
	uint32 total = 0;

	for (uint32 i = 0; i < batch->nterms; i++)
	{
		places[sorted[i].value] = total;
		sorted[i].value = batch->terms[sorted[i].value].count;
		total += sorted[i].value;
	}
	for (uint32 row = 0; row < batch->nrows; row++)
	{
		uint32 end = batch->starts[order[row] + 1];

		CHECK_FOR_INTERRUPTS();
		if (row + PREFETCHED_ROWS < batch->nrows)
			prefetch(&postings[batch->starts[order[row + PREFETCHED_ROWS]]]);
		for (uint32 i = batch->starts[order[row]]; i < end; i++)
			lists[places[postings[i]]++] = row;
	}
	return lists;
}

/* Write the batch as a job's segment; NULL if it is empty. */
const KdSegment *
kd_batch_write(const KdBatch *batch, KdJob *job)
{
	KdSegmentWriter *writer = kd_write_rows(job, batch->rows, batch->nrows, batch->nterms);
	KdPair *terms;
	const uint32 *list;

	if (writer == NULL)
		return NULL;
	Assert(writer->segment.rows == batch->nrows);
	terms = sorted_terms(batch);
	list = invert(batch, writer->order, terms);
	for (uint32 i = 0; i < batch->nterms; list += terms[i++].value)
		kd_dictionary_add(&writer->dictionary, terms[i].key, list, terms[i].value);
	return kd_write_finish(writer);
}
