/*
 * terms.h
 *	  What each kind of term offers to text.c and to the predicates.
 */
#ifndef TORNADO_TERMS_H
#define TORNADO_TERMS_H

#include "lib/stringinfo.h"
#include "tsearch/ts_type.h"
#include "utils/array.h"

#include "text/text.h"

/* words.c; the results point into memory of their own */
extern TermList words_of_text(const char *bytes, int length);
extern bool words_of_keywords(ArrayType *keywords, TermList *words);

/* lexemes.c */
extern TermList lexemes_of_vector(TSVector vector, bool with_prefixes);
extern TermClauses lexeme_query_clauses(TSQuery query);

/* trigrams.c */
extern TermList trigrams_of_text(text *document);
extern void trigrams_for_similarity(StringInfo trigrams, text *document);
extern TermList trigrams_of_like_pattern(text *pattern);
extern TermClauses trigram_similarity_clauses(text *pattern, double threshold, bool exclusive);
extern double trigram_setting(const char *name);

#define NO_TERMS ((TermList){NULL, 0})
#define NO_CLAUSES ((TermClauses){NULL, 0})

/* Room for terms, which take many times the space of their text. */
static inline Term *
terms_allocate(Size count)
{
	return MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(Term));
}

/* The one clause that asks for all of the terms. */
static inline TermClauses
terms_all(TermList terms)
{
	TermClauses result = {palloc(sizeof(TermList)), 1};

	result.clauses[0] = terms;
	return result;
}

/* A clause for each of the terms. */
static inline TermClauses
terms_any(TermList terms)
{
	TermClauses result = {NULL, terms.count};

	result.clauses = MemoryContextAllocHuge(CurrentMemoryContext, terms.count * sizeof(TermList));
	for (int i = 0; i < terms.count; i++)
		result.clauses[i] = (TermList){&terms.terms[i], 1};
	return result;
}

#endif
