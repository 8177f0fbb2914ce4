/*
 * scores.c
 *	  The scores of a model, as the active snapshot shows it.
 *
 * A word scores 1 with itself; else what a correction says; else what the two vectors give.
 *
 * An evaluator's snapshot also shows the changes of models that it has yet to come to.  Each has
 * left a row in model_past with what it replaced, so the first such row of a model, or of a
 * correction, tells how that is at the change at hand.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "meaning/meaning.h"
#include "meaning/scores.h"
#include "meaning/tables.h"

#define CACHE_SIZE ((Size) 32 * 1024 * 1024)

/* What a correction was before it was first set. */
#define UNCORRECTED (-1.0f)

/* Under equal ones, the same rows are visible.  With one xmax, running transactions only end. */
typedef struct Viewpoint
{
	LocalTransactionId transaction;
	SubTransactionId subtransaction;
	CommandId command;
	TransactionId xmax;
	uint32 running;
} Viewpoint;

static struct
{
	MemoryContext context;
	Viewpoint viewpoint;
	uint64 generation;
	List *models;
} cache;

/* In an evaluator, the changes that have been passed; else NULL. */
static HTAB *passed;
static bool consulted;

static void
forget_models(void)
{
	if (cache.context)
		MemoryContextReset(cache.context);
	cache.models = NIL;
	cache.generation++;
}

void
meaning_rewind(void)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(int64)};

	consulted = false;
	if (passed && hash_get_num_entries(passed) == 0)
		return;
	hash_destroy(passed);
	passed = hash_create("tornado passed models", 16, &control, HASH_ELEM | HASH_BLOBS);
	forget_models();
}

void
meaning_pass(int64 change)
{
	(void) hash_search(passed, &change, HASH_ENTER, NULL);
	forget_models();
}

bool
meaning_was_consulted(void)
{
	return consulted;
}

uint64
scores_begin(void)
{
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL;
	VirtualTransactionId transaction;
	Viewpoint viewpoint;

	if (!snapshot)
		elog(ERROR, "cannot read a model without an active snapshot");
	GET_VXID_FROM_PGPROC(transaction, *MyProc);
	viewpoint = (Viewpoint){transaction.localTransactionId, GetCurrentSubTransactionId(),
							snapshot->curcid, snapshot->xmax, snapshot->xcnt + snapshot->subxcnt};
	if (!cache.context)
		cache.context =
			AllocSetContextCreate(TopMemoryContext, "tornado models", ALLOCSET_DEFAULT_SIZES);
	if (lexicon_trim() || MemoryContextMemAllocated(cache.context, false) > CACHE_SIZE ||
		memcmp(&viewpoint, &cache.viewpoint, sizeof(Viewpoint)) != 0)
		forget_models();
	cache.viewpoint = viewpoint;
	consulted = true;
	return cache.generation;
}

/* In the order of their changes.  The model as a whole is under the empty word. */
static void
scan_past(CatalogScan *scan, const text *name, const Term *subject)
{
	catalog_scan(scan, "model_past", "model_past_concept", GetActiveSnapshot());
	where_name(scan, PAST_NAME, name);
	if (subject)
		where_word(scan, PAST_CONCEPT, subject);
}

static bool
next_waiting(CatalogScan *scan)
{
	while (passed && catalog_next(scan))
	{
		int64 change = DatumGetInt64(scan->values[PAST_CHANGE]);

		if (!hash_search(passed, &change, HASH_FIND, NULL))
			return true;
	}
	return false;
}

void
scores_report_missing(const text *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("model \"%s\" does not exist", text_to_cstring(name)),
			errhint("Load one with tornado.load_wordnet(%s, '/usr/share/wordnet'), "
					"tornado.load_vectors() or tornado.learn_relatedness(), or start one with "
					"tornado.set_relatedness().",
					quote_literal_cstr(text_to_cstring(name))));
}

/* From a row of model_catalog or model_past. */
static void
read_model(Model *model, const CatalogScan *scan, int id, int lexicon)
{
	if (!scan->nulls[id])
		model->id = DatumGetInt64(scan->values[id]);
	if (!scan->nulls[lexicon])
		model->lexicon = lexicon_open(DatumGetInt64(scan->values[lexicon]));
}

static Model
find_model(const text *name)
{
	Model model = {0};
	CatalogScan scan;

	scan_past(&scan, name, &(Term){""});
	if (next_waiting(&scan))
		read_model(&model, &scan, PAST_MODEL, PAST_LEXICON);
	else
	{
		catalog_end(&scan);
		catalog_scan(&scan, "model_catalog", "model_catalog_pkey", GetActiveSnapshot());
		where_name(&scan, MODEL_NAME, name);
		if (catalog_next(&scan))
			read_model(&model, &scan, MODEL_ID, MODEL_LEXICON);
	}
	catalog_end(&scan);
	if (model.id == 0)
		scores_report_missing(name);
	return model;
}

Model *
scores_model(const text *name)
{
	MemoryContext caller;
	Model found;
	Model *model;
	ListCell *cell;

	foreach(cell, cache.models)
		if (same_text(((Model *) lfirst(cell))->name, name))
			return lfirst(cell);
	found = find_model(name);

	caller = MemoryContextSwitchTo(cache.context);
	model = palloc(sizeof(Model));
	*model = found;
	model->name = DatumGetTextPCopy(PointerGetDatum(name));
	model->concepts = wordmap_create(cache.context, 8, NULL);
	cache.models = lappend(cache.models, model);
	MemoryContextSwitchTo(caller);
	return model;
}

/* The first that is said of a word stands. */
static void
note_correction(Concept *subject, const CatalogScan *scan, int word_column, int score_column)
{
	Term word = word_from_datum(scan->values[word_column]);

	if (!subject->corrections)
		subject->corrections = wordmap_create(cache.context, 8, NULL);
	if (!wordmap_lookup(subject->corrections, word))
		wordmap_add(subject->corrections, &word)->score =
			scan->nulls[score_column] ? UNCORRECTED : DatumGetFloat4(scan->values[score_column]);
}

static void
read_corrections(Concept *subject)
{
	CatalogScan scan;

	scan_past(&scan, subject->model->name, &subject->word);
	while (next_waiting(&scan))
		if (DatumGetInt64(scan.values[PAST_MODEL]) == subject->model->id)
			note_correction(subject, &scan, PAST_WORD, PAST_SCORE);
	catalog_end(&scan);

	catalog_scan(&scan, "model_score", "model_score_pkey", GetActiveSnapshot());
	where_id(&scan, SCORE_MODEL, subject->model->id);
	where_word(&scan, SCORE_CONCEPT, &subject->word);
	while (catalog_next(&scan))
		note_correction(subject, &scan, SCORE_WORD, SCORE_VALUE);
	catalog_end(&scan);
}

Concept *
scores_concept(Model *model, const Term *word)
{
	const WordSlot *known = wordmap_lookup(model->concepts, *word);
	Concept *subject;

	if (known)
		return known->pointer;
	subject = MemoryContextAlloc(cache.context, sizeof(Concept));
	*subject = (Concept){model, word_copy(cache.context, word)};
	read_corrections(subject);
	return wordmap_add(model->concepts, word)->pointer = subject;
}

static void
note_concept(WordMap *concepts, Datum value)
{
	Term word = word_from_datum(value);

	if (word.length > 0 && !wordmap_lookup(concepts, word))
		(void) wordmap_add(concepts, &word);
}

WordMap *
scores_corrected_concepts(const Model *model)
{
	WordMap *concepts = wordmap_create(CurrentMemoryContext, 16, NULL);
	CatalogScan scan;

	scan_past(&scan, model->name, NULL);
	while (next_waiting(&scan))
		note_concept(concepts, scan.values[PAST_CONCEPT]);
	catalog_end(&scan);

	catalog_scan(&scan, "model_score", "model_score_pkey", GetActiveSnapshot());
	where_id(&scan, SCORE_MODEL, model->id);
	while (catalog_next(&scan))
		note_concept(concepts, scan.values[SCORE_CONCEPT]);
	catalog_end(&scan);
	return concepts;
}

/* What does not come from the vectors. */
static float
concept_own_score(const Concept *subject, const Term *word)
{
	const WordSlot *slot =
		subject->corrections ? wordmap_lookup(subject->corrections, *word) : NULL;

	if (term_equal(&subject->word, word))
		return 1;
	return slot ? slot->score : UNCORRECTED;
}

float
concept_score(const Concept *subject, const Term *word)
{
	Lexicon *lexicon = subject->model->lexicon;
	float score = concept_own_score(subject, word);
	const Vector *centre;
	const Vector *vector;

	if (score != UNCORRECTED)
		return score;
	centre = lexicon ? lexicon_vector(lexicon, &subject->word) : NULL;
	vector = centre ? lexicon_vector(lexicon, word) : NULL;
	return vector ? vector_score(centre, vector) : 0;
}

float
concept_best_score(Concept *subject, TermList words)
{
	float best = 0;

	if (!subject->scores)
		subject->scores = wordmap_create(cache.context, 16, NULL);
	for (int i = 0; i < words.count; i++)
	{
		const WordSlot *known = wordmap_lookup(subject->scores, words.terms[i]);
		float score = known ? known->score : concept_score(subject, &words.terms[i]);

		CHECK_FOR_INTERRUPTS();
		if (!known)
			wordmap_add(subject->scores, &words.terms[i])->score = score;
		best = Max(best, score);
	}
	return best;
}

/* After an index scan the neighbours are known, which saves looking up each word's vector. */
bool
concept_is_reached(Concept *subject, TermList words, double threshold)
{
	Lexicon *lexicon = subject->model->lexicon;
	WordMap *near = lexicon ? lexicon_known_neighbours(lexicon, &subject->word, threshold) : NULL;

	if (!near)
		return concept_best_score(subject, words) >= threshold;
	for (int i = 0; i < words.count; i++)
	{
		float score = concept_own_score(subject, &words.terms[i]);
		const WordSlot *slot = score == UNCORRECTED ? wordmap_lookup(near, words.terms[i]) : NULL;

		CHECK_FOR_INTERRUPTS();
		if ((slot ? slot->score : score) >= threshold)
			return true;
	}
	return false;
}

void
concept_add_words(const Concept *subject, double threshold, ScoredWords *words)
{
	ScoredWords neighbours = {0};
	wordmap_iterator iterator;
	const WordSlot *slot;

	if (threshold > 1)
		return;
	scored_words_add(words, subject->word, 1);
	if (subject->model->lexicon)
		neighbours = lexicon_neighbours(subject->model->lexicon, &subject->word, threshold);
	for (int i = 0; i < neighbours.count; i++)
		if (concept_own_score(subject, &neighbours.items[i].word) == UNCORRECTED)
			scored_words_add(words, neighbours.items[i].word, neighbours.items[i].score);
	if (!subject->corrections)
		return;
	wordmap_start_iterate(subject->corrections, &iterator);
	while ((slot = wordmap_iterate(subject->corrections, &iterator)))
		if (slot->score >= threshold)
			scored_words_add(words, slot->word, slot->score);
}
