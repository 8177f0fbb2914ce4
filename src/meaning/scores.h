/*
 * scores.h
 *	  The scores of a model, as the active snapshot shows it.
 */
#ifndef TORNADO_SCORES_H
#define TORNADO_SCORES_H

#include "base/compat.h"
#include "meaning/lexicon.h"
#include "text/wordmap.h"
#include "text/text.h"

typedef struct Model
{
	text *name;
	int64 id;		  /* under which its corrections are stored */
	Lexicon *lexicon; /* NULL if it has only those */
	WordMap *concepts;
} Model;

/* One word of a concept. */
typedef struct Concept
{
	Model *model;
	Term word;
	WordMap *corrections; /* NULL if it has none */
	WordMap *scores;	  /* those that have been asked for; NULL until then */
} Concept;

/*
 * Call this first.  What the other functions return is good until it gives another number, which
 * it does for another snapshot, and when too much is remembered.
 */
extern uint64 scores_begin(void);

/* Raises an error if there is none. */
extern Model *scores_model(const text *name);
extern void scores_report_missing(const text *name);

extern Concept *scores_concept(Model *model, const Term *word);

/* The concepts that have corrections, as the words of a map in CurrentMemoryContext. */
extern WordMap *scores_corrected_concepts(const Model *model);

extern float concept_score(const Concept *subject, const Term *word);

/* The best score of any of the words; 0 for none. */
extern float concept_best_score(Concept *subject, TermList words);

/* Does that reach the threshold? */
extern bool concept_is_reached(Concept *subject, TermList words, double threshold);

/* Add the words that reach a positive threshold, each once. */
extern void concept_add_words(const Concept *subject, double threshold, ScoredWords *words);

static inline bool
same_text(const text *a, const text *b)
{
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

/* In the database's encoding. */
extern Datum word_to_text(const Term *word);

#endif
