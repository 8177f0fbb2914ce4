/*
 * dictionary.h
 *	  Gives each term that is in use a small number, and a record.
 */
#ifndef TORNADO_DICTIONARY_H
#define TORNADO_DICTIONARY_H

#include "text/term.h"

typedef uint32 TermId;

#define NO_TERM 0

/* Beyond the spaces that a Term can name; for the matcher's own keys. */
#define PRIVATE_SPACE 256

/* Half a cache line.  The dictionary sets the key, length and space, and zeroes the rest. */
typedef struct TermRecord
{
	union
	{
		uint64 chunk; /* if the bytes fit */
		char *bytes;
		TermId next_free;
	} key;
	struct TreeNode *root; /* of the clauses that are filed under the term */
	uint32 length;
	uint32 uses;	  /* by clauses */
	uint32 last_seen; /* the matcher's clock at the last probe that had the term */
	uint16 heat;	  /* how many recent probes had it, as of then */
	uint16 space : 9;
	uint16 root_lines : 7; /* the cache lines of the root that a probe reads */
} TermRecord;

/* A TermId in the bits of the mask, and the term's hash in the others.  0 if empty. */
typedef uint32 DictionarySlot;

/* All zeros but for the context is an empty one. */
typedef struct Dictionary
{
	MemoryContext context;
	DictionarySlot *slots; /* open addressing with linear probing */
	TermRecord *records;   /* by TermId; they move when a term is added */
	void *allocation;	   /* which both are in */
	uint32 mask;		   /* the number of slots, less one */
	uint32 count;
	TermId last; /* the highest ever given */
	TermId free;
} Dictionary;

/* These take the space apart from the term, whose own is ignored. */
extern TermId dictionary_find(const Dictionary *dictionary, const Term *term, int space);
extern TermId dictionary_enter(Dictionary *dictionary, const Term *term, int space);
extern void dictionary_delete(Dictionary *dictionary, TermId id);

/*
 * Finding many terms takes these three stages, each of which prefetches for the next.  The last
 * leaves the ids of the terms that are there, and returns their number.
 */
extern void dictionary_expect(const Dictionary *dictionary, const Term *terms, int nterms);
extern void dictionary_guess(const Dictionary *dictionary, const Term *terms, int nterms,
							 TermId *ids);
extern int dictionary_confirm(const Dictionary *dictionary, const Term *terms, int nterms,
							  TermId *ids);

#endif
