/*
 * concepts.c
 *	  concepts(): what a text is about.
 *
 * By relatedness alone the winners would be the neighbours of "the".  So concepts are chosen by
 * their support, to which every word of the text adds, the more the rarer it is.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "meaning/scores.h"

/* Each is compared with every word of the model, so of more only the weightiest count. */
#define MAX_WITNESSES 64

typedef struct Search
{
	Model *model;
	TermList words;
	WordMap *distinct;
	WordMap *corrected;	   /* the concepts that have corrections */
	ScoredWords witnesses; /* the text's words, with their weights */
	const Vector *vectors[MAX_WITNESSES];
	int wanted;
	ScoredWords best; /* concepts, with their support */
	float least;	  /* that may still be among the wanted */
} Search;

PG_FUNCTION_INFO_V1(tornado_concepts);

/* A word without a vector can score only by a correction, which someone thought worth making. */
static float
word_weight(const Model *model, const Term *word)
{
	const Vector *vector = model->lexicon ? lexicon_vector(model->lexicon, word) : NULL;

	return vector ? vector->weight : 1;
}

static void
choose_witnesses(Search *search)
{
	Lexicon *lexicon = search->model->lexicon;

	search->distinct = wordmap_create(CurrentMemoryContext, 16, NULL);
	for (int i = 0; i < search->words.count; i++)
	{
		const Term *word = &search->words.terms[i];
		bool found;

		CHECK_FOR_INTERRUPTS();
		(void) wordmap_insert(search->distinct, *word, &found);
		if (!found && lexicon && lexicon_vector(lexicon, word))
			scored_words_add(&search->witnesses, *word, word_weight(search->model, word));
	}
	scored_words_sort(&search->witnesses);
	search->witnesses.count = Min(search->witnesses.count, MAX_WITNESSES);
	for (int i = 0; i < search->witnesses.count; i++)
		search->vectors[i] = lexicon_vector(lexicon, &search->witnesses.items[i].word);
}

static void
keep_wanted(Search *search)
{
	scored_words_sort(&search->best);
	if (search->best.count < search->wanted)
		return;
	search->best.count = search->wanted;
	search->least = search->best.items[search->wanted - 1].score;
}

static void
offer_concept(Search *search, const Term *word, float support)
{
	if (support == 0 || support < search->least)
		return;
	scored_words_add(&search->best, word_copy(CurrentMemoryContext, word), support);
	if (search->best.count / 2 >= search->wanted)
		keep_wanted(search);
}

/* Squaring lets a few close words outweigh many distant ones. */
static inline float
support_of(float weight, float score)
{
	return weight * score * score;
}

/* The text's own words are no news. */
static void
consider_vector(const Term *word, const Vector *vector, void *arg)
{
	Search *search = arg;
	float support = 0;

	if (vector->inflected || wordmap_lookup(search->distinct, *word) ||
		wordmap_lookup(search->corrected, *word))
		return;
	for (int i = 0; i < search->witnesses.count; i++)
		support +=
			support_of(search->witnesses.items[i].score, vector_score(vector, search->vectors[i]));
	offer_concept(search, word, vector->weight * support);
}

static void
consider_corrected(Search *search, const Term *word)
{
	const Concept *subject = scores_concept(search->model, word);
	wordmap_iterator iterator;
	const WordSlot *slot;
	float support = 0;

	wordmap_start_iterate(search->distinct, &iterator);
	while ((slot = wordmap_iterate(search->distinct, &iterator)))
	{
		CHECK_FOR_INTERRUPTS();
		support += support_of(word_weight(search->model, &slot->word),
							  concept_score(subject, &slot->word));
	}
	offer_concept(search, word, support);
}

static void
search_concepts(Search *search)
{
	wordmap_iterator iterator;
	const WordSlot *slot;

	choose_witnesses(search);
	search->corrected = scores_corrected_concepts(search->model);
	wordmap_start_iterate(search->corrected, &iterator);
	while ((slot = wordmap_iterate(search->corrected, &iterator)))
		consider_corrected(search, &slot->word);
	if (search->witnesses.count > 0)
		lexicon_visit(search->model->lexicon, consider_vector, search);
	keep_wanted(search);

	for (int i = 0; i < search->best.count; i++)
		search->best.items[i].score = concept_best_score(
			scores_concept(search->model, &search->best.items[i].word), search->words);
	scored_words_sort(&search->best);
}

Datum
tornado_concepts(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Search search = {.words = text_document_terms(TERMS_WORDS, PG_GETARG_DATUM(0)),
					 .wanted = PG_GETARG_INT32(1)};

	if (search.wanted < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"max_rows\" must not be negative"));
	InitMaterializedSRF(fcinfo, 0);
	(void) scores_begin();
	search.model = scores_model(PG_GETARG_TEXT_PP(2));
	if (search.wanted > 0)
		search_concepts(&search);
	for (int i = 0; i < search.best.count; i++)
	{
		Datum values[] = {word_to_text(&search.best.items[i].word),
						  Float4GetDatum(search.best.items[i].score)};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	return (Datum) 0;
}
