/*
 * wordnet_file.h
 *	  Reads a WordNet dict folder into memory.
 */
#ifndef TORNADO_WORDNET_FILE_H
#define TORNADO_WORDNET_FILE_H

#include "nodes/pg_list.h"

#include "text/wordmap.h"
#include "model/feature_sum.h"

typedef enum PartOfSpeech
{
	NOUN,
	VERB,
	ADJECTIVE,
	ADVERB,
	PARTS_OF_SPEECH
} PartOfSpeech;

/* A word in its base form.  Numbers are places in the two lists of WordNet. */
typedef struct Lemma
{
	Term spelling;
	int32 number;
	Numbers senses[PARTS_OF_SPEECH]; /* synsets, the most used first */
} Lemma;

/* A set of synonyms. */
typedef struct Synset
{
	Numbers names;		/* the lemmas that they consist of */
	Numbers definition; /* the lemmas in its gloss, without the examples */
	Numbers links;		/* synsets */
} Synset;

typedef struct WordNet
{
	List *lemmas;
	List *synsets;
	WordMap *by_spelling; /* Lemmas */
	WordMap *forms;		  /* inflected ones that are no lemmas; their Lemmas */
} WordNet;

extern WordNet wordnet_read(const char *folder);

#endif
