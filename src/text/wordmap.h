/*
 * wordmap.h
 *	  A hash table of words.  Needs no server.
 */
#ifndef TORNADO_WORDMAP_H
#define TORNADO_WORDMAP_H

#include "text/term.h"

typedef struct WordSlot
{
	Term word;
	union
	{
		void *pointer;
		float score;
		int32 number;
	};
	char status;
} WordSlot;

#define SH_PREFIX wordmap
#define SH_ELEMENT_TYPE WordSlot
#define SH_KEY_TYPE Term
#define SH_KEY word
#define SH_HASH_KEY(table, key) ((key).hash)
#define SH_EQUAL(table, a, b) term_equal(&(a), &(b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef wordmap_hash WordMap;

static inline Term
word_copy(MemoryContext context, const Term *word)
{
	Term copy = *word;

	copy.bytes = memcpy(MemoryContextAlloc(context, word->length), word->bytes, word->length);
	return copy;
}

/* Add a word that the map lacks.  The map keeps a copy, and the caller sets the value. */
static inline WordSlot *
wordmap_add(WordMap *map, const Term *word)
{
	bool found;

	return wordmap_insert(map, word_copy(map->ctx, word), &found);
}

/* In the order of their code points. */
static inline int
word_compare(const Term *a, const Term *b)
{
	int order = memcmp(a->bytes, b->bytes, Min(a->length, b->length));

	return order != 0 ? order : (a->length > b->length) - (a->length < b->length);
}

#endif
