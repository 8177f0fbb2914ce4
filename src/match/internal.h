/*
 * internal.h
 *	  What filing clauses and probing for them share.
 */
#ifndef TORNADO_MATCH_INTERNAL_H
#define TORNADO_MATCH_INTERNAL_H

#include "match/matcher.h"
#include "match/tree.h"

/* A term's heat is halved whenever the clock passes a multiple of 2 to this power. */
#define HALF_LIFE_BITS 14

/* An array that is used anew by each call. */
typedef struct Scratch
{
	void *data;
	Size size;
} Scratch;

struct Matcher
{
	MemoryContext context;
	Dictionary dictionary;
	Pool pool;
	TreeNode *termless; /* the tree of the clauses without terms */
	uint64 nclauses;
	uint32 clock;	/* rises with every probe; 0 is no probe's time */
	int next_check; /* how many more near misses until one is looked into */
	Scratch ids;
	Scratch queue;
	Scratch candidates;
	Scratch finds;
	Scratch entries;
	Scratch seen;
	Scratch misses;
};

/* matcher.c */
extern void matcher_grow_scratch(Matcher *matcher, Scratch *scratch, Size size);
extern void matcher_sort_ids(TermId *data, size_t n);
extern void matcher_reconsider(Matcher *matcher, TermId term, const Clause *key);

/* At least this many bytes, which begin with what was there. */
static inline void *
matcher_scratch(Matcher *matcher, Scratch *scratch, Size size)
{
	if (unlikely(size > scratch->size))
		matcher_grow_scratch(matcher, scratch, size);
	return scratch->data;
}

static inline TermRecord *
matcher_record(const Matcher *matcher, TermId id)
{
	return &matcher->dictionary.records[id];
}

/* A term's heat as of now. */
static inline uint32
matcher_heat(const Matcher *matcher, const TermRecord *record)
{
	uint32 halvings = (matcher->clock >> HALF_LIFE_BITS) - (record->last_seen >> HALF_LIFE_BITS);

	return (uint32) record->heat >> Min(halvings, 16);
}

/* The terms of a clause whose third is a TERM_LIST, in ascending order. */
static inline const TermId *
matcher_term_list(const Matcher *matcher, TermId third, int *count)
{
	const TermRecord *record = matcher_record(matcher, third & ~TERM_LIST);

	*count = (int) (record->length / sizeof(TermId));
	return (const TermId *) record->key.bytes;
}

#endif
