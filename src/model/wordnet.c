/*
 * wordnet.c
 *	  load_wordnet(): a model from WordNet's synonyms, glosses and links.
 *
 * Features are lemmas, weighed by how few synsets have them.  They are gathered in three steps:
 *
 * - A synset has those of its names and its definition.
 * - A lemma has those of its senses, of the synsets that these link to, and of those that mention
 *   it.
 * - In the end it also has its features' features, so that words which share no synset can meet.
 */
#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "model/lines.h"
#include "model/model.h"
#include "model/wordnet_file.h"

/* A lemma that more of the synsets have, as "or" and "be", says nothing of them. */
#define MAX_SHARE 0.01
#define MIN_COMMON 100

/* A name of a synset counts as so many words of its definition. */
#define NAME_WEIGHT 2

typedef struct Builder
{
	ModelWriter writer;
	WordNet net;
	FeatureSum sum;
	Numbers *mentions;	 /* by lemma: the synsets that have it */
	float *weights;		 /* by lemma */
	Features *of_synset; /* after the first step */
	Features *of_lemma;	 /* after the second */
} Builder;

PG_FUNCTION_INFO_V1(tornado_load_wordnet);

static void
note_mentions(Builder *builder, int32 synset, const Numbers *lemmas)
{
	for (int i = 0; i < lemmas->count; i++)
	{
		Numbers *mentions = &builder->mentions[lemmas->items[i]];

		if (mentions->count == 0 || mentions->items[mentions->count - 1] != synset)
			numbers_add(mentions, synset);
	}
}

static void
weigh_lemmas(Builder *builder)
{
	int synsets = list_length(builder->net.synsets);

	for (int i = 0; i < synsets; i++)
	{
		const Synset *synset = list_nth(builder->net.synsets, i);

		note_mentions(builder, i, &synset->names);
		note_mentions(builder, i, &synset->definition);
	}
	for (int i = 0; i < list_length(builder->net.lemmas); i++)
		if (builder->mentions[i].count <= Max(MAX_SHARE * synsets, MIN_COMMON))
			builder->weights[i] = rarity(builder->mentions[i].count, synsets);
}

static void
add_lemmas(Builder *builder, const Numbers *lemmas, float factor)
{
	for (int i = 0; i < lemmas->count; i++)
		feature_sum_add(&builder->sum, lemmas->items[i],
						factor * builder->weights[lemmas->items[i]]);
}

static Features
synset_features(Builder *builder, const Synset *synset)
{
	add_lemmas(builder, &synset->names, NAME_WEIGHT / sqrtf((float) Max(synset->names.count, 1)));
	add_lemmas(builder, &synset->definition, 1);
	return feature_sum_take(&builder->sum);
}

/* If they have nothing in common, they count together as much as one synset with the factor. */
static void
add_synsets(Builder *builder, const Numbers *synsets, float factor)
{
	for (int i = 0; i < synsets->count; i++)
		feature_sum_add_all(&builder->sum, builder->of_synset[synsets->items[i]],
							factor / sqrtf((float) synsets->count));
}

static Features
take_and_add(Builder *builder, Features earlier)
{
	Features later = feature_sum_take(&builder->sum);

	feature_sum_add_all(&builder->sum, earlier, 1);
	feature_sum_add_all(&builder->sum, later, 1);
	pfree(later.items);
	return feature_sum_take(&builder->sum);
}

/* The use of a word's senses falls off about as their rank does. */
static Features
lemma_features(Builder *builder, const Lemma *lemma)
{
	Features senses;
	Features all;

	for (int part = 0; part < PARTS_OF_SPEECH; part++)
		for (int rank = 1; rank <= lemma->senses[part].count; rank++)
		{
			int32 number = lemma->senses[part].items[rank - 1];
			const Synset *synset = list_nth(builder->net.synsets, number);

			feature_sum_add_all(&builder->sum, builder->of_synset[number], 1.0f / rank);
			add_synsets(builder, &synset->links, 1.0f / rank);
		}
	senses = feature_sum_take(&builder->sum);
	add_synsets(builder, &builder->mentions[lemma->number], 1);
	all = take_and_add(builder, senses);
	pfree(senses.items);
	return all;
}

static Features
final_features(Builder *builder, const Lemma *lemma)
{
	Features own = builder->of_lemma[lemma->number];

	for (int i = 0; i < own.count; i++)
		feature_sum_add_all(&builder->sum, builder->of_lemma[own.items[i].number],
							own.items[i].value);
	return feature_sum_take(&builder->sum);
}

static void
write_lemma(Builder *builder, const Lemma *lemma, List *forms)
{
	Features features = final_features(builder, lemma);
	Vector vector;
	ListCell *cell;

	if (!vector_make_sparse(&vector, features.items, features.count))
		return;
	vector.weight = builder->weights[lemma->number];
	model_write_word(&builder->writer, &lemma->spelling, &vector);
	vector.inflected = true;
	foreach(cell, forms)
		model_write_word(&builder->writer, lfirst(cell), &vector);
}

/* By lemma, lists of Terms. */
static List **
forms_of_lemmas(const WordNet *net)
{
	List **forms = palloc0(sizeof(List *) * list_length(net->lemmas));
	wordmap_iterator iterator;
	WordSlot *slot;

	wordmap_start_iterate(net->forms, &iterator);
	while ((slot = wordmap_iterate(net->forms, &iterator)))
	{
		int32 lemma = ((const Lemma *) slot->pointer)->number;

		forms[lemma] = lappend(forms[lemma], &slot->word);
	}
	return forms;
}

static void
write_lemmas(Builder *builder)
{
	int count = list_length(builder->net.lemmas);
	List **forms = forms_of_lemmas(&builder->net);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado word", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < count; i++)
	{
		write_lemma(builder, list_nth(builder->net.lemmas, i), forms[i]);
		model_progress(&builder->writer, "relating words", i, count);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

Datum
tornado_load_wordnet(PG_FUNCTION_ARGS)
{
	const char *folder = lines_path_argument(fcinfo, 1);
	Builder builder;
	int lemmas;
	int synsets;

	model_write_begin(&builder.writer, fcinfo);
	builder.net = wordnet_read(folder);
	lemmas = list_length(builder.net.lemmas);
	synsets = list_length(builder.net.synsets);
	builder.sum = feature_sum_create(lemmas);
	builder.mentions = palloc0(sizeof(Numbers) * lemmas);
	builder.weights = palloc0(sizeof(float) * lemmas);
	builder.of_synset = palloc(sizeof(Features) * synsets);
	builder.of_lemma = palloc(sizeof(Features) * lemmas);

	weigh_lemmas(&builder);
	for (int i = 0; i < synsets; i++)
	{
		builder.of_synset[i] = synset_features(&builder, list_nth(builder.net.synsets, i));
		model_progress(&builder.writer, "reading glosses", i, synsets);
	}
	for (int i = 0; i < lemmas; i++)
	{
		builder.of_lemma[i] = lemma_features(&builder, list_nth(builder.net.lemmas, i));
		model_progress(&builder.writer, "following links", i, lemmas);
	}
	write_lemmas(&builder);
	model_write_end(&builder.writer, "wordnet");
	PG_RETURN_VOID();
}
