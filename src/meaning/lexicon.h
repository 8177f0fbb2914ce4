/*
 * lexicon.h
 *	  The vectors of a model, and what a process remembers of them.
 *
 * A lexicon is written once, and its number is never used again.  So what is remembered of one
 * stays true, whatever commits or is rolled back.  It is read under the active snapshot.
 */
#ifndef TORNADO_LEXICON_H
#define TORNADO_LEXICON_H

#include "meaning/vector.h"
#include "text/wordmap.h"

typedef struct Lexicon Lexicon;

typedef struct ScoredWord
{
	Term word;
	float score;
} ScoredWord;

/* Start with zeroes. */
typedef struct ScoredWords
{
	ScoredWord *items;
	int count;
	int room;
} ScoredWords;

/* Its arguments last only for the call. */
typedef void (*VectorVisitor)(const Term *word, const Vector *vector, void *arg);

/* The word's bytes are not copied. */
extern void scored_words_add(ScoredWords *words, Term word, float score);

/* The best first, and equals by their spelling. */
extern void scored_words_sort(ScoredWords *words);

/* What the functions below return is good until lexicon_trim() returns true. */
extern Lexicon *lexicon_open(int64 number);

/* Forget everything if that has grown too much. */
extern bool lexicon_trim(void);

/* NULL for a word that it lacks. */
extern const Vector *lexicon_vector(Lexicon *lexicon, const Term *word);

/* The words that reach a positive threshold with this one, sorted. */
extern ScoredWords lexicon_neighbours(Lexicon *lexicon, const Term *word, double threshold);

/* If those have been found already: a map of them, and maybe more, to their scores.  Else NULL. */
extern WordMap *lexicon_known_neighbours(Lexicon *lexicon, const Term *word, double threshold);

extern void lexicon_visit(Lexicon *lexicon, VectorVisitor visitor, void *arg);

#endif
