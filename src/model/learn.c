/*
 * learn.c
 *	  learn_relatedness(): a model from the words that occur together in a stream.
 *
 * A word's features are the words that share its passages more often than chance would have it, by
 * their pointwise mutual information.  It is a feature of its own too.  So two words are related if
 * they occur together, and also if they keep the same company.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/memutils.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "text/wordmap.h"
#include "model/feature_sum.h"
#include "model/model.h"
#include "stream/views.h"
#include "text/text.h"

/* A longer text is cut into passages, since its far ends need have little in common. */
#define PASSAGE_WORDS 48

/* Reading stops here, which takes about a gigabyte. */
#define MAX_OCCURRENCES (64 * 1024 * 1024)
#define MAX_WORDS (MAX_FEATURES / 2)

/* What happened once, or hardly more often than expected, may be chance. */
#define MIN_PASSAGES 2
#define MIN_LIFT 1.1

#define FETCH_ROWS 1000

typedef struct Word
{
	Term spelling;
	int32 number;
	Numbers passages;
} Word;

typedef struct Corpus
{
	ModelWriter writer;
	WordMap *known; /* Words */
	List *words;
	Numbers occurrences; /* the distinct words of each passage, one passage after the other */
	Numbers ends;		 /* of each passage, among those */
	double rows;
} Corpus;

PG_FUNCTION_INFO_V1(tornado_learn_relatedness);

static void
add_occurrence(Corpus *corpus, const Term *spelling)
{
	WordSlot *slot = wordmap_lookup(corpus->known, *spelling);
	int32 passage = corpus->ends.count;
	Word *word;

	if (!slot)
	{
		slot = wordmap_add(corpus->known, spelling);
		word = slot->pointer = palloc(sizeof(Word));
		*word = (Word){slot->word, list_length(corpus->words)};
		corpus->words = lappend(corpus->words, word);
	}
	word = slot->pointer;
	if (word->passages.count > 0 && word->passages.items[word->passages.count - 1] == passage)
		return;
	numbers_add(&word->passages, passage);
	numbers_add(&corpus->occurrences, word->number);
}

static bool
is_full(const Corpus *corpus)
{
	return corpus->occurrences.count + corpus->ends.count >= MAX_OCCURRENCES ||
		   list_length(corpus->words) >= MAX_WORDS;
}

static void
add_text(Corpus *corpus, TermList words)
{
	for (int first = 0; first < words.count && !is_full(corpus); first += PASSAGE_WORDS)
	{
		for (int i = first; i < Min(first + PASSAGE_WORDS, words.count); i++)
			if (words.terms[i].length <= MAX_WORD_LENGTH)
				add_occurrence(corpus, &words.terms[i]);
		numbers_add(&corpus->ends, corpus->occurrences.count);
	}
	corpus->rows++;
}

static void
add_rows(Corpus *corpus, const SPITupleTable *rows, MemoryContext scratch)
{
	for (uint64 i = 0; i < rows->numvals && !is_full(corpus); i++)
	{
		bool is_null;
		Datum value = SPI_getbinval(rows->vals[i], rows->tupdesc, 1, &is_null);
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		TermList words = is_null ? (TermList){0} : text_document_terms(TERMS_WORDS, value);

		MemoryContextSwitchTo(caller);
		add_text(corpus, words);
		MemoryContextReset(scratch);
		model_progress(&corpus->writer, "reading rows", corpus->rows, 0);
	}
}

/* As the caller, so that privileges and row-level security hold. */
static void
read_stream(Corpus *corpus, const Stream *stream)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "tornado text", ALLOCSET_DEFAULT_SIZES);
	const char *column = quoted_column(stream, &stream->text);
	uint64 fetched;
	Portal cursor;

	if (stream->text.base_type == TSVECTOROID)
		column =
			psprintf("pg_catalog.array_to_string(pg_catalog.tsvector_to_array(%s), ' ')", column);
	SPI_connect();
	cursor = SPI_cursor_open_with_args(
		NULL, psprintf("SELECT %s FROM %s", column, catalog_qualified_name(stream->relation)), 0,
		NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	do
	{
		SPI_cursor_fetch(cursor, true, FETCH_ROWS);
		fetched = SPI_processed;
		MemoryContextSwitchTo(caller);
		add_rows(corpus, SPI_tuptable, scratch);
		SPI_freetuptable(SPI_tuptable);
	} while (fetched == FETCH_ROWS && !is_full(corpus));
	SPI_cursor_close(cursor);
	SPI_finish();
	if (is_full(corpus))
		ereport(NOTICE, errmsg("learning from the first %.0f rows only", corpus->rows));
}

/* Mutual information overrates what is rare, so it is scaled down where the evidence is little. */
static Features
company_of(const Corpus *corpus, const Word *word, FeatureSum *counts, FeatureSum *sum)
{
	for (int i = 0; i < word->passages.count; i++)
	{
		int32 passage = word->passages.items[i];

		for (int at = passage > 0 ? corpus->ends.items[passage - 1] : 0;
			 at < corpus->ends.items[passage]; at++)
			feature_sum_add(counts, corpus->occurrences.items[at], 1);
	}
	for (int i = 0; i < counts->count; i++)
	{
		const Word *other = list_nth(corpus->words, counts->numbers[i]);
		double together = counts->values[other->number];
		double expected =
			(double) word->passages.count * other->passages.count / corpus->ends.count;

		counts->values[other->number] = 0;
		if (together >= MIN_PASSAGES && together >= MIN_LIFT * expected)
			feature_sum_add(sum, other->number,
							(float) (log(together / expected) * log1p(together)));
	}
	counts->count = 0;
	return feature_sum_take(sum);
}

static void
write_words(Corpus *corpus)
{
	FeatureSum counts = feature_sum_create(list_length(corpus->words));
	FeatureSum sum = feature_sum_create(list_length(corpus->words));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado word", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	double done = 0;
	ListCell *cell;

	foreach(cell, corpus->words)
	{
		const Word *word = lfirst(cell);
		Features features = company_of(corpus, word, &counts, &sum);
		Vector vector;

		if (vector_make_sparse(&vector, features.items, features.count))
		{
			vector.weight = rarity(word->passages.count, corpus->ends.count);
			model_write_word(&corpus->writer, &word->spelling, &vector);
		}
		model_progress(&corpus->writer, "relating words", done, corpus->occurrences.count);
		done += word->passages.count;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

Datum
tornado_learn_relatedness(PG_FUNCTION_ARGS)
{
	Corpus corpus = {.known = wordmap_create(CurrentMemoryContext, 1024, NULL)};
	const Stream *stream;

	require_argument(fcinfo, 1, "stream");
	stream = stream_get(PG_GETARG_OID(1));
	if (!stream->text.attnum)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s has no text column", catalog_qualified_name(stream->relation)));
	model_write_begin(&corpus.writer, fcinfo);
	read_stream(&corpus, stream);
	write_words(&corpus);
	model_write_end(&corpus.writer, "learned");
	PG_RETURN_VOID();
}
