/*
 * predicates.c
 *	  The SQL functions words, contains and overlaps.
 *
 * A scan repeats the keywords and a join repeats one side or the other, so each call site keeps the
 * words of its last two arguments.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tsearch/ts_utils.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "text/encoding.h"
#include "text/terms.h"

/* Hashing an argument's words pays only if they are many, and searched often. */
#define FEW_WORDS 32
#define FEW_SEARCHES 8

typedef struct WordSetEntry
{
	const Term *word;
	uint32 hash;
	char status;
} WordSetEntry;

#define SH_PREFIX wordset
#define SH_ELEMENT_TYPE WordSetEntry
#define SH_KEY_TYPE const Term *
#define SH_KEY word
#define SH_HASH_KEY(table, key) ((key)->hash)
#define SH_EQUAL(table, a, b) term_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* The words of an argument. */
typedef struct Argument
{
	MemoryContext context; /* holds all that follows */
	struct varlena *value; /* a copy; NULL until the rest is good */
	bool has_null;
	TermList words;
	int searches;
	wordset_hash *set; /* or NULL */
} Argument;

PG_FUNCTION_INFO_V1(tornado_words);
PG_FUNCTION_INFO_V1(tornado_contains);
PG_FUNCTION_INFO_V1(tornado_overlaps);
PG_FUNCTION_INFO_V1(tornado_overlaps_tsvector);

/* Find the words of a text or of an array of keywords, in place of those that were kept. */
static void
parse_argument(Argument *argument, struct varlena *value, bool is_array)
{
	MemoryContext caller = MemoryContextSwitchTo(argument->context);

	*argument = (Argument){.context = argument->context};
	MemoryContextReset(argument->context);
	if (is_array)
		argument->has_null =
			!words_of_keywords(DatumGetArrayTypeP(PointerGetDatum(value)), &argument->words);
	else
		argument->words = words_of_text(VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
	argument->value = memcpy(palloc(VARSIZE_ANY(value)), value, VARSIZE_ANY(value));
	MemoryContextSwitchTo(caller);
}

/* Argument 0, the text, or argument 1, the keywords. */
static Argument *
get_argument(FunctionCallInfo fcinfo, int number)
{
	FmgrInfo *site = fcinfo->flinfo;
	struct varlena *value = PG_GETARG_VARLENA_PP(number);
	Argument *argument;

	if (site->fn_extra == NULL)
		site->fn_extra = MemoryContextAllocZero(site->fn_mcxt, 2 * sizeof(Argument));
	argument = (Argument *) site->fn_extra + number;
	if (argument->context == NULL)
		argument->context =
			AllocSetContextCreate(site->fn_mcxt, "tornado words", ALLOCSET_DEFAULT_SIZES);

	if (argument->value == NULL || VARSIZE_ANY(argument->value) != VARSIZE_ANY(value) ||
		memcmp(argument->value, value, VARSIZE_ANY(value)) != 0)
		parse_argument(argument, value, number == 1);
	PG_FREE_IF_COPY(value, number);
	return argument;
}

static wordset_hash *
hash_words(MemoryContext context, TermList words)
{
	wordset_hash *set = wordset_create(context, FEW_WORDS, NULL);
	bool found;

	for (int i = 0; i < words.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		wordset_insert(set, &words.terms[i], &found);
	}
	return set;
}

static bool
has_word(Argument *argument, const Term *word)
{
	CHECK_FOR_INTERRUPTS();
	if (argument->set == NULL && argument->words.count > FEW_WORDS &&
		++argument->searches > FEW_SEARCHES)
		argument->set = hash_words(argument->context, argument->words);
	if (argument->set != NULL)
		return wordset_lookup(argument->set, word) != NULL;

	for (int i = 0; i < argument->words.count; i++)
	{
		if (term_equal(&argument->words.terms[i], word))
			return true;
	}
	return false;
}

Datum
tornado_words(PG_FUNCTION_ARGS)
{
	TermList words = text_document_terms(TERMS_WORDS, PG_GETARG_DATUM(0));
	wordset_hash *seen = wordset_create(CurrentMemoryContext, FEW_WORDS, NULL);
	ArrayBuildState *result = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	for (int i = 0; i < words.count; i++)
	{
		int length = (int) words.terms[i].length;
		const char *word;
		bool found;

		CHECK_FOR_INTERRUPTS();
		wordset_insert(seen, &words.terms[i], &found);
		if (found)
			continue;
		word = encoding_from_utf8(words.terms[i].bytes, &length);
		accumArrayResult(result, PointerGetDatum(cstring_to_text_with_len(word, length)), false,
						 TEXTOID, CurrentMemoryContext);
		if (word != words.terms[i].bytes)
			pfree(unconstify(char *, word));
	}
	return makeArrayResult(result, CurrentMemoryContext);
}

Datum
tornado_contains(PG_FUNCTION_ARGS)
{
	Argument *keywords = get_argument(fcinfo, 1);
	Argument *document;

	if (keywords->has_null)
		PG_RETURN_NULL();
	document = get_argument(fcinfo, 0);
	for (int i = 0; i < keywords->words.count; i++)
	{
		if (!has_word(document, &keywords->words.terms[i]))
			PG_RETURN_BOOL(false);
	}
	PG_RETURN_BOOL(true);
}

Datum
tornado_overlaps(PG_FUNCTION_ARGS)
{
	Argument *keywords = get_argument(fcinfo, 1);
	Argument *document;
	Argument *shorter;
	Argument *longer;

	if (keywords->has_null)
		PG_RETURN_NULL();
	document = get_argument(fcinfo, 0);
	shorter = keywords->words.count <= document->words.count ? keywords : document;
	longer = shorter == keywords ? document : keywords;
	for (int i = 0; i < shorter->words.count; i++)
	{
		if (has_word(longer, &shorter->words.terms[i]))
			PG_RETURN_BOOL(true);
	}
	PG_RETURN_BOOL(false);
}

/* Merges the lexemes, which a tsvector keeps in order. */
Datum
tornado_overlaps_tsvector(PG_FUNCTION_ARGS)
{
	TSVector a = PG_GETARG_TSVECTOR(0);
	TSVector b = PG_GETARG_TSVECTOR(1);
	int order = 1;

	for (int i = 0, j = 0; order != 0 && i < a->size && j < b->size;)
	{
		const WordEntry *x = &ARRPTR(a)[i];
		const WordEntry *y = &ARRPTR(b)[j];

		order = tsCompareString(STRPTR(a) + x->pos, x->len, STRPTR(b) + y->pos, y->len, false);
		i += order < 0;
		j += order > 0;
	}
	PG_FREE_IF_COPY(a, 0);
	PG_FREE_IF_COPY(b, 1);
	PG_RETURN_BOOL(order == 0);
}
