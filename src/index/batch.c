/*
 * batch.c
 *	  Rows that are gathered in memory to become a segment.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "index/segment.h"

typedef struct TermSlot
{
	uint64 key;
	uint32 term;
	char status;
} TermSlot;

#define SH_PREFIX terms
#define SH_ELEMENT_TYPE TermSlot
#define SH_KEY_TYPE uint64
#define SH_KEY key
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define FIRST_ROOM 1024

struct KdBatch
{
	KdRow *rows;
	uint32 *ends; /* of each row's terms in postings */
	uint32 nrows;
	uint32 row_room;

	uint32 *postings; /* terms, numbered as they first came */
	uint32 npostings;
	Size posting_room;

	terms_hash *terms;
};

/* The batch allocates in the memory context that is current now, and is freed with that. */
KdBatch *
kd_batch_create(uint32 expected_terms)
{
	KdBatch *batch = palloc0(sizeof(KdBatch));

	batch->row_room = batch->posting_room = FIRST_ROOM;
	batch->rows = palloc(FIRST_ROOM * sizeof(KdRow));
	batch->ends = palloc(FIRST_ROOM * sizeof(uint32));
	batch->postings = palloc(FIRST_ROOM * sizeof(uint32));
	batch->terms = terms_create(CurrentMemoryContext, expected_terms, NULL);
	return batch;
}

static void
make_room(KdBatch *batch, uint32 nkeys)
{
	if (batch->nrows == batch->row_room)
	{
		batch->row_room += batch->row_room / 2;
		batch->rows = repalloc_huge(batch->rows, batch->row_room * sizeof(KdRow));
		batch->ends = repalloc_huge(batch->ends, batch->row_room * sizeof(uint32));
	}
	if (batch->npostings + (Size) nkeys > batch->posting_room)
	{
		batch->posting_room += batch->posting_room / 2 + nkeys;
		batch->postings = repalloc_huge(batch->postings, batch->posting_room * sizeof(uint32));
	}
}

/* Add a row with its distinct keys. */
void
kd_batch_add(KdBatch *batch, const KdRow *row, const uint64 *keys, uint32 nkeys)
{
	make_room(batch, nkeys);
	for (uint32 i = 0; i < nkeys; i++)
	{
		bool found;
		TermSlot *slot = terms_insert(batch->terms, keys[i], &found);

		CHECK_FOR_INTERRUPTS();
		if (!found)
			slot->term = batch->terms->members - 1;
		batch->postings[batch->npostings++] = slot->term;
	}
	batch->rows[batch->nrows] = *row;
	batch->ends[batch->nrows++] = batch->npostings;
}

/* The most memory that the batch will have taken if it is written now. */
Size
kd_batch_memory(const KdBatch *batch)
{
	Size held = batch->row_room * (sizeof(KdRow) + sizeof(uint32)) +
				batch->posting_room * sizeof(uint32) + batch->terms->size * sizeof(TermSlot);
	Size for_rows = batch->nrows * (KD_WRITE_BYTES_PER_ROW - sizeof(KdRow));
	Size for_terms = batch->npostings * sizeof(uint32) +
					 batch->terms->members * (2 * sizeof(KdPair) + sizeof(uint32));

	/* A table that is nearly full may double with the next row. */
	if (batch->terms->members > batch->terms->size * 0.8)
		held += 2 * batch->terms->size * sizeof(TermSlot);
	return held + Max(for_rows, for_terms + batch->nrows * sizeof(uint32));
}

/* The terms in order of key. */
static KdPair *
sorted_terms(KdBatch *batch)
{
	KdPair *pairs = palloc_extended(batch->terms->members * sizeof(KdPair), MCXT_ALLOC_HUGE);
	terms_iterator iterator;
	TermSlot *slot;
	uint32 count = 0;

	terms_start_iterate(batch->terms, &iterator);
	while ((slot = terms_iterate(batch->terms, &iterator)) != NULL)
		pairs[count++] = (KdPair){slot->key, slot->term};
	return kd_sort_pairs(pairs, count);
}

/* Turn the terms of each row into the rows of each term, and write those. */
static void
write_terms(KdBatch *batch, KdSegmentWriter *writer)
{
	uint32 nterms = batch->terms->members;
	KdPair *terms = sorted_terms(batch);
	uint32 *starts = palloc0((nterms + 1) * sizeof(uint32));
	uint32 *rows = palloc_extended(batch->npostings * sizeof(uint32), MCXT_ALLOC_HUGE);

	for (uint32 i = 0; i < batch->npostings; i++)
		starts[batch->postings[i]]++;
	for (uint32 term = 1; term <= nterms; term++)
		starts[term] += starts[term - 1];
	for (uint32 row = 0, i = 0; row < batch->nrows; row++)
	{
		CHECK_FOR_INTERRUPTS();
		for (; i < batch->ends[row]; i++)
			rows[--starts[batch->postings[i]]] = row;
	}

	for (uint32 i = 0; i < nterms; i++)
	{
		uint32 term = terms[i].value;

		kd_write_term(writer, terms[i].key, rows + starts[term], starts[term + 1] - starts[term]);
	}
}

/* Write the batch as a job's segment; NULL if it is empty. */
const KdSegment *
kd_batch_write(KdBatch *batch, KdJob *job)
{
	KdSegmentWriter *writer = kd_write_rows(job, batch->rows, batch->nrows, batch->terms->members);

	if (writer == NULL)
		return NULL;
	write_terms(batch, writer);
	return kd_write_finish(writer);
}
