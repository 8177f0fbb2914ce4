/*
 * lexicon.c
 *	  The vectors of a model, and what a process remembers of them.
 *
 * A model can take hundreds of megabytes, so it stays in its table and in shared buffers.  A
 *process keeps the vectors of the words that it has met, and the neighbours of its concepts.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "meaning/lexicon.h"
#include "meaning/tables.h"
#include "meaning/wordmap.h"

#define CACHE_SIZE ((Size) 128 * 1024 * 1024)

struct Lexicon
{
	int64 number;
	Oid table;			 /* numbers start anew with the extension */
	WordMap *vectors;	 /* NULL for a word that it lacks */
	WordMap *neighbours; /* Neighbourhoods */
	Lexicon *next;
};

typedef struct Neighbourhood
{
	const Vector *centre;
	double threshold;
	ScoredWords words;
} Neighbourhood;

static MemoryContext cache;
static Lexicon *lexicons;

void
scored_words_add(ScoredWords *words, Term word, float score)
{
	if (words->count == words->room)
	{
		words->room = Max(2 * words->room, 8);
		words->items = words->items ? repalloc_huge(words->items, sizeof(ScoredWord) * words->room)
									: palloc(sizeof(ScoredWord) * words->room);
	}
	words->items[words->count++] = (ScoredWord){word, score};
}

static int
compare_scored_words(const void *a, const void *b)
{
	const ScoredWord *x = a;
	const ScoredWord *y = b;

	if (x->score != y->score)
		return x->score > y->score ? -1 : 1;
	return word_compare(&x->word, &y->word);
}

void
scored_words_sort(ScoredWords *words)
{
	if (words->count > 1)
		qsort(words->items, words->count, sizeof(ScoredWord), compare_scored_words);
}

Lexicon *
lexicon_open(int64 number)
{
	Oid table = catalog_relation("model_vector");
	Lexicon *lexicon;

	for (lexicon = lexicons; lexicon; lexicon = lexicon->next)
		if (lexicon->number == number && lexicon->table == table)
			return lexicon;
	if (!cache)
		cache = AllocSetContextCreate(TopMemoryContext, "tornado lexicons", ALLOCSET_DEFAULT_SIZES);
	lexicon = MemoryContextAlloc(cache, sizeof(Lexicon));
	*lexicon = (Lexicon){number, table, wordmap_create(cache, 256, NULL),
						 wordmap_create(cache, 16, NULL), lexicons};
	return lexicons = lexicon;
}

bool
lexicon_trim(void)
{
	if (!cache || MemoryContextMemAllocated(cache, false) <= CACHE_SIZE)
		return false;
	MemoryContextReset(cache);
	lexicons = NULL;
	return true;
}

static Vector
scanned_vector(const CatalogScan *scan)
{
	const bytea *bytes = DatumGetByteaPP(scan->values[VECTOR_BYTES]);
	Vector vector = {
		.format = DatumGetInt16(scan->values[VECTOR_FORMAT]),
		.bytes = (const uint8 *) VARDATA_ANY(bytes),
		.size = (int) VARSIZE_ANY_EXHDR(bytes),
		.square = DatumGetInt64(scan->values[VECTOR_SQUARE]),
		.weight = DatumGetFloat4(scan->values[VECTOR_WEIGHT]),
		.inflected = DatumGetBool(scan->values[VECTOR_INFLECTED]),
	};

	if (vector.format != VECTOR_DENSE && vector.format != VECTOR_SPARSE)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("vector in tornado.model_vector has an unknown format"),
				errhint("It may have been written by a later version of Tornado."));
	return vector;
}

const Vector *
lexicon_vector(Lexicon *lexicon, const Term *word)
{
	const WordSlot *known = wordmap_lookup(lexicon->vectors, *word);
	Vector *vector = NULL;
	CatalogScan scan;

	if (known)
		return known->pointer;
	catalog_scan(&scan, "model_vector", "model_vector_pkey", GetActiveSnapshot());
	where_id(&scan, VECTOR_LEXICON, lexicon->number);
	where_word(&scan, VECTOR_WORD, word);
	if (catalog_next(&scan))
	{
		Vector stored = scanned_vector(&scan);

		vector = MemoryContextAlloc(cache, sizeof(Vector) + stored.size);
		*vector = stored;
		vector->bytes = memcpy(vector + 1, stored.bytes, stored.size);
	}
	catalog_end(&scan);
	return wordmap_add(lexicon->vectors, word)->pointer = vector;
}

/* An index on the number alone gives the rows in the table's order. */
void
lexicon_visit(const Lexicon *lexicon, VectorVisitor visitor, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "tornado vector", ALLOCSET_DEFAULT_SIZES);
	CatalogScan scan;

	catalog_scan(&scan, "model_vector", "model_vector_lexicon", GetActiveSnapshot());
	where_id(&scan, VECTOR_LEXICON, lexicon->number);
	while (catalog_next(&scan))
	{
		Vector vector;
		Term word;

		MemoryContextSwitchTo(scratch);
		vector = scanned_vector(&scan);
		word = word_from_datum(scan.values[VECTOR_WORD]);
		MemoryContextSwitchTo(caller);
		visitor(&word, &vector, arg);
		MemoryContextReset(scratch);
	}
	catalog_end(&scan);
	MemoryContextDelete(scratch);
}

static void
consider_neighbour(const Term *word, const Vector *vector, void *arg)
{
	Neighbourhood *around = arg;
	float score = vector_score(around->centre, vector);

	if (score >= around->threshold)
		scored_words_add(&around->words, word_copy(cache, word), score);
}

static Neighbourhood *
find_neighbours(const Lexicon *lexicon, const Vector *centre, double threshold)
{
	Neighbourhood found = {centre, threshold};
	Neighbourhood *kept;

	lexicon_visit(lexicon, consider_neighbour, &found);
	scored_words_sort(&found.words);
	kept = MemoryContextAllocHuge(cache,
								  sizeof(Neighbourhood) + sizeof(ScoredWord) * found.words.count);
	*kept = found;
	if (found.words.items)
	{
		kept->words.items =
			memcpy(kept + 1, found.words.items, sizeof(ScoredWord) * found.words.count);
		pfree(found.words.items);
	}
	return kept;
}

ScoredWords
lexicon_neighbours(Lexicon *lexicon, const Term *word, double threshold)
{
	const Vector *centre = lexicon_vector(lexicon, word);
	WordSlot *slot = wordmap_lookup(lexicon->neighbours, *word);
	Neighbourhood *around = slot ? slot->pointer : NULL;
	ScoredWords words = {0};

	if (!centre)
		return words;
	if (!around || around->threshold > threshold)
	{
		around = find_neighbours(lexicon, centre, threshold);
		(slot ? slot : wordmap_add(lexicon->neighbours, word))->pointer = around;
	}
	words.items = around->words.items;
	while (words.count < around->words.count && words.items[words.count].score >= threshold)
		words.count++;
	return words;
}
