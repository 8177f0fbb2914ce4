/*
 * dictionary.c
 *	  Gives each term that is in use a small number, and a record.
 *
 * This is no simplehash because numbers must stay while slots move, and because a row's terms are
 * looked up in stages, each of which prefetches for the next.
 */
#include "postgres.h"

#include "base/large.h"
#include "match/dictionary.h"

#define FIRST_SLOTS 8

/* A clause keeps a flag in a number's highest bit. */
#define MAX_TERMS (1U << 30)

/* Equal bytes in different spaces go to different slots. */
static inline uint32
slot_hash(uint32 hash, int space)
{
	return hash + (uint32) space * 0x9E3779B1U;
}

static inline bool
record_matches(const TermRecord *record, const Term *term, int space)
{
	if (record->length != term->length || record->space != space)
		return false;
	if (term->length <= TERM_CHUNK)
		return record->key.chunk == term_last_chunk(term->bytes, term->length);
	return memcmp(record->key.bytes, term->bytes, term->length) == 0;
}

/* The first slot from this position on that is empty or agrees with the hash. */
static inline uint32
seek(const Dictionary *dictionary, uint32 position, uint32 hash)
{
	for (;; position++)
	{
		DictionarySlot slot = dictionary->slots[position & dictionary->mask];

		if (((slot ^ hash) <= dictionary->mask) | (slot == 0))
			return position & dictionary->mask;
	}
}

TermId
dictionary_find(const Dictionary *dictionary, const Term *term, int space)
{
	uint32 hash = slot_hash(term->hash, space);

	if (dictionary->count == 0)
		return NO_TERM;
	for (uint32 position = hash;; position++)
	{
		TermId id;

		position = seek(dictionary, position, hash);
		id = dictionary->slots[position] & dictionary->mask;
		if (id == NO_TERM || record_matches(&dictionary->records[id], term, space))
			return id;
	}
}

void
dictionary_expect(const Dictionary *dictionary, const Term *terms, int nterms)
{
	for (int i = 0; dictionary->count > 0 && i < nterms; i++)
		prefetch(&dictionary->slots[slot_hash(terms[i].hash, terms[i].space) & dictionary->mask]);
}

void
dictionary_guess(const Dictionary *dictionary, const Term *terms, int nterms, TermId *ids)
{
	for (int i = 0; dictionary->count > 0 && i < nterms; i++)
	{
		uint32 hash = slot_hash(terms[i].hash, terms[i].space);

		ids[i] = dictionary->slots[seek(dictionary, hash, hash)] & dictionary->mask;
		prefetch(&dictionary->records[ids[i]]);
	}
}

int
dictionary_confirm(const Dictionary *dictionary, const Term *terms, int nterms, TermId *ids)
{
	int count = 0;

	/* The bytes of a long term, as most are outside ASCII, lie apart from its record. */
	for (int i = 0; dictionary->count > 0 && i < nterms; i++)
	{
		const TermRecord *record = &dictionary->records[ids[i]];

		__builtin_prefetch(record->length > TERM_CHUNK ? record->key.bytes : terms[i].bytes);
	}
	for (int i = 0; dictionary->count > 0 && i < nterms; i++)
	{
		TermId id = ids[i];

		if (id != NO_TERM && !record_matches(&dictionary->records[id], &terms[i], terms[i].space))
			id = dictionary_find(dictionary, &terms[i], terms[i].space);
		ids[count] = id;
		count += id != NO_TERM;
	}
	return count;
}

/* The slot_hash() of a term that is in use. */
static uint32
hash_of(const Dictionary *dictionary, TermId id)
{
	const TermRecord *record = &dictionary->records[id];

	if (record->length > TERM_CHUNK)
		return slot_hash(term_hash(record->key.bytes, record->length), record->space);
	return slot_hash((uint32) term_stir(record->length, record->key.chunk), record->space);
}

/* Put a term in the first empty slot of its run. */
static void
place(Dictionary *dictionary, TermId id)
{
	uint32 hash = hash_of(dictionary, id);
	uint32 position = hash & dictionary->mask;

	while (dictionary->slots[position] != 0)
		position = (position + 1) & dictionary->mask;
	dictionary->slots[position] = (hash & ~dictionary->mask) | id;
}

/* Double the records, all of which are in use, and the slots, which are twice as many. */
static void
grow(Dictionary *dictionary)
{
	Size nslots = Max(FIRST_SLOTS, 2 * ((Size) dictionary->mask + 1));
	Size size = nslots / 2 * sizeof(TermRecord) + nslots * sizeof(DictionarySlot);
	Size alignment = size >= HUGE_PAGE ? HUGE_PAGE : sizeof(TermRecord);
	void *allocation;
	TermRecord *records;

	if (nslots / 2 > MAX_TERMS)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("too many distinct terms in continuous queries"),
						errdetail("The limit is %u.", MAX_TERMS - 1)));
	allocation = large_allocate(dictionary->context, size + alignment);
	records = (TermRecord *) TYPEALIGN(alignment, allocation);
	records[NO_TERM] = (TermRecord){0};
	if (dictionary->allocation != NULL)
	{
		memcpy(records, dictionary->records, ((Size) dictionary->last + 1) * sizeof(TermRecord));
		pfree(dictionary->allocation);
	}
	dictionary->allocation = allocation;
	dictionary->records = records;
	dictionary->slots = memset(records + nslots / 2, 0, nslots * sizeof(DictionarySlot));
	dictionary->mask = nslots - 1;
	for (TermId id = 1; id <= dictionary->last; id++)
		place(dictionary, id);
}

static TermId
unused_id(Dictionary *dictionary)
{
	TermId id = dictionary->free;

	if (id != NO_TERM)
	{
		dictionary->free = dictionary->records[id].key.next_free;
		return id;
	}
	if (dictionary->last == dictionary->mask / 2)
		grow(dictionary);
	return ++dictionary->last;
}

TermId
dictionary_enter(Dictionary *dictionary, const Term *term, int space)
{
	TermId id = dictionary_find(dictionary, term, space);
	TermRecord record = {.length = term->length, .space = space};

	if (id != NO_TERM)
		return id;
	if (term->length <= TERM_CHUNK)
		record.key.chunk = term_last_chunk(term->bytes, term->length);
	else
		record.key.bytes = memcpy(MemoryContextAllocHuge(dictionary->context, term->length),
								  term->bytes, term->length);

	id = unused_id(dictionary);
	dictionary->records[id] = record;
	place(dictionary, id);
	dictionary->count++;
	return id;
}

/* Empty a slot, and move up those that had to pass it. */
static void
vacate(Dictionary *dictionary, uint32 hole)
{
	DictionarySlot *slots = dictionary->slots;
	uint32 mask = dictionary->mask;

	for (uint32 i = (hole + 1) & mask; slots[i] != 0; i = (i + 1) & mask)
	{
		if (((i - hash_of(dictionary, slots[i] & mask)) & mask) >= ((i - hole) & mask))
		{
			slots[hole] = slots[i];
			hole = i;
		}
	}
	slots[hole] = 0;
}

void
dictionary_delete(Dictionary *dictionary, TermId id)
{
	TermRecord *record = &dictionary->records[id];
	uint32 position = hash_of(dictionary, id) & dictionary->mask;

	while ((dictionary->slots[position] & dictionary->mask) != id)
		position = (position + 1) & dictionary->mask;
	vacate(dictionary, position);
	if (record->length > TERM_CHUNK)
		pfree(record->key.bytes);
	record->key.next_free = dictionary->free;
	dictionary->free = id;
	dictionary->count--;
}
