/*
 * lexicon.c
 *	  The vectors of a model, and what a process remembers of them.
 *
 * A model can take hundreds of megabytes, so it stays in its table and in shared buffers.  A
 * process keeps the vectors of the words that it has met, and the neighbours of its concepts.  Only
 * one that goes through a lexicon again and again, as for thousands of subscriptions, takes a copy.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "meaning/lexicon.h"
#include "meaning/tables.h"

#define CACHE_SIZE ((Size) 256 * 1024 * 1024)

/* A lexicon is copied after so many scans, if it is no larger than this. */
#define SCANS_BEFORE_COPY 8
#define MAX_COPY_SIZE (CACHE_SIZE / 4 * 3)

/* In a copy.  The vector's bytes follow, and then the word's. */
typedef struct Entry
{
	Term word;
	Vector vector;
} Entry;

struct Lexicon
{
	int64 number;
	Oid table;			 /* numbers start anew with the extension */
	WordMap *vectors;	 /* NULL for a word that it lacks */
	WordMap *neighbours; /* Neighbourhoods */
	Lexicon *next;
	int scans;
	Size size; /* of a copy; known after a scan */
	char *copy;
};

typedef struct Neighbourhood
{
	double threshold;
	ScoredWords words;
	WordMap *scores; /* the same; NULL until it is needed */
	Probe *centre;	 /* while they are searched for */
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

static Size
entry_size(const Term *word, const Vector *vector)
{
	return MAXALIGN(sizeof(Entry) + vector->size + word->length);
}

/* Returns the size of a copy.  An index on the number alone gives the rows in the table's order. */
static Size
scan_table(const Lexicon *lexicon, VectorVisitor visitor, void *arg)
{
	Size size = 0;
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
		size += entry_size(&word, &vector);
		MemoryContextReset(scratch);
	}
	catalog_end(&scan);
	MemoryContextDelete(scratch);
	return size;
}

static void
copy_entry(const Term *word, const Vector *vector, void *arg)
{
	StringInfo copy = arg;
	Entry *entry = (Entry *) (copy->data + copy->len);

	copy->len += (int) entry_size(word, vector);
	if (copy->len > copy->maxlen)
		elog(ERROR, "a lexicon has changed");
	*entry = (Entry){*word, *vector};
	entry->vector.bytes = memcpy(entry + 1, vector->bytes, vector->size);
	entry->word.bytes = memcpy((char *) (entry + 1) + vector->size, word->bytes, word->length);
}

void
lexicon_visit(Lexicon *lexicon, VectorVisitor visitor, void *arg)
{
	if (!lexicon->copy && lexicon->scans >= SCANS_BEFORE_COPY && lexicon->size <= MAX_COPY_SIZE)
	{
		StringInfoData copy = {MemoryContextAlloc(cache, lexicon->size), 0, (int) lexicon->size};

		lexicon->size = scan_table(lexicon, copy_entry, &copy);
		lexicon->copy = copy.data;
	}
	if (!lexicon->copy)
	{
		lexicon->size = scan_table(lexicon, visitor, arg);
		lexicon->scans++;
		return;
	}
	for (Size offset = 0; offset < lexicon->size;)
	{
		const Entry *entry = (const Entry *) (lexicon->copy + offset);

		CHECK_FOR_INTERRUPTS();
		visitor(&entry->word, &entry->vector, arg);
		offset += entry_size(&entry->word, &entry->vector);
	}
}

static void
consider_neighbour(const Term *word, const Vector *vector, void *arg)
{
	Neighbourhood *around = arg;
	float score = probe_score(around->centre, vector);

	if (score >= around->threshold)
		scored_words_add(&around->words, word_copy(cache, word), score);
}

static Neighbourhood *
find_neighbours(Lexicon *lexicon, const Vector *centre, double threshold)
{
	Probe probe = probe_make(centre);
	Neighbourhood found = {threshold, .centre = &probe};
	Neighbourhood *kept;

	lexicon_visit(lexicon, consider_neighbour, &found);
	scored_words_sort(&found.words);
	kept = MemoryContextAllocHuge(cache,
								  sizeof(Neighbourhood) + sizeof(ScoredWord) * found.words.count);
	*kept = (Neighbourhood){threshold, found.words};
	if (probe.values)
		pfree(probe.values);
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

WordMap *
lexicon_known_neighbours(Lexicon *lexicon, const Term *word, double threshold)
{
	const WordSlot *slot = wordmap_lookup(lexicon->neighbours, *word);
	Neighbourhood *around = slot ? slot->pointer : NULL;
	WordMap *scores;
	bool found;

	if (!around || around->threshold > threshold)
		return NULL;
	if (around->scores)
		return around->scores;
	scores = wordmap_create(cache, 2 * around->words.count, NULL);
	for (int i = 0; i < around->words.count; i++)
		wordmap_insert(scores, around->words.items[i].word, &found)->score =
			around->words.items[i].score;
	return around->scores = scores;
}
