/*
 * related.c
 *	  relatedness() and related(), and the words that they come down to.
 *
 * An average is no more than its greatest part.  So a text can reach a threshold only if one of its
 * words reaches it with one of the concept's, and for a concept of one word that is all it takes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/catalog.h"
#include "meaning/meaning.h"
#include "meaning/scores.h"
#include "text/encoding.h"
#include "text/terms.h"

/* With more words than this, nearly any text has one of them, and is better just checked. */
#define MAX_CLAUSES 20000

/* The distinct words of a concept, in a model.  A call site keeps its last. */
typedef struct Topic
{
	MemoryContext context;
	uint64 generation; /* 0 until the rest is good */
	const text *name;
	const Model *model;
	List *concepts;

	/* what related_words() gave */
	Datum words;
	float threshold;
} Topic;

/* The fields of tornado.topic. */
typedef struct TopicValue
{
	const text *subject;
	double threshold;
	const text *model;
} TopicValue;

PG_FUNCTION_INFO_V1(tornado_relatedness);
PG_FUNCTION_INFO_V1(tornado_related);
PG_FUNCTION_INFO_V1(tornado_is_about);
PG_FUNCTION_INFO_V1(tornado_related_words);

static TermList
words_of(const text *value)
{
	return text_document_terms(TERMS_WORDS, PointerGetDatum(value));
}

static List *
concepts_of(Model *model, const text *name)
{
	TermList words = words_of(name);
	WordMap *seen = wordmap_create(CurrentMemoryContext, 4, NULL);
	List *concepts = NIL;

	for (int i = 0; i < words.count; i++)
	{
		bool found;

		CHECK_FOR_INTERRUPTS();
		(void) wordmap_insert(seen, words.terms[i], &found);
		if (!found)
			concepts = lappend(concepts, scores_concept(model, &words.terms[i]));
	}
	return concepts;
}

static Topic *
get_topic(FmgrInfo *site, const text *name, const text *model_name)
{
	uint64 generation = scores_begin();
	Topic *topic = site->fn_extra;
	MemoryContext caller;
	Model *model;

	if (!topic)
		topic = site->fn_extra = MemoryContextAllocZero(site->fn_mcxt, sizeof(Topic));
	if (topic->generation == generation && same_text(topic->name, name) &&
		same_text(topic->model->name, model_name))
		return topic;
	if (!topic->context)
		topic->context =
			AllocSetContextCreate(site->fn_mcxt, "tornado topic", ALLOCSET_SMALL_SIZES);

	*topic = (Topic){topic->context};
	MemoryContextReset(topic->context);
	topic->model = model = scores_model(model_name);
	caller = MemoryContextSwitchTo(topic->context);
	topic->name = DatumGetTextPCopy(PointerGetDatum(name));
	topic->concepts = concepts_of(model, name);
	topic->generation = generation;
	MemoryContextSwitchTo(caller);
	return topic;
}

static float
relatedness(const Topic *topic, TermList words)
{
	double sum = 0;
	ListCell *cell;

	foreach(cell, topic->concepts)
		sum += concept_best_score(lfirst(cell), words);
	return topic->concepts ? (float) (sum / list_length(topic->concepts)) : 0;
}

/* Of the call's first argument. */
static bool
is_related(FunctionCallInfo fcinfo, TopicValue value)
{
	TermList words = words_of(PG_GETARG_TEXT_PP(0));
	const Topic *topic = get_topic(fcinfo->flinfo, value.subject, value.model);

	if (list_length(topic->concepts) == 1)
		return concept_is_reached(linitial(topic->concepts), words, value.threshold);
	return relatedness(topic, words) >= value.threshold;
}

Datum
tornado_relatedness(PG_FUNCTION_ARGS)
{
	TermList words = words_of(PG_GETARG_TEXT_PP(0));

	PG_RETURN_FLOAT4(
		relatedness(get_topic(fcinfo->flinfo, PG_GETARG_TEXT_PP(1), PG_GETARG_TEXT_PP(2)), words));
}

Datum
tornado_related(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(is_related(
		fcinfo, (TopicValue){PG_GETARG_TEXT_PP(1), PG_GETARG_FLOAT4(2), PG_GETARG_TEXT_PP(3)}));
}

/* False if a field is NULL. */
static bool
read_topic(Datum datum, TopicValue *topic)
{
	HeapTupleHeader tuple = DatumGetHeapTupleHeader(datum);
	Datum values[3];

	for (int i = 0; i < (int) lengthof(values); i++)
	{
		bool is_null;

		values[i] = GetAttributeByNum(tuple, (AttrNumber) (i + 1), &is_null);
		if (is_null)
			return false;
	}
	*topic = (TopicValue){DatumGetTextPP(values[0]), DatumGetFloat8(values[1]),
						  DatumGetTextPP(values[2])};
	return true;
}

/* The function of the operator that stands for related() in an index. */
Datum
tornado_is_about(PG_FUNCTION_ARGS)
{
	TopicValue topic;

	if (!read_topic(PG_GETARG_DATUM(1), &topic))
		PG_RETURN_NULL();
	PG_RETURN_BOOL(is_related(fcinfo, topic));
}

/* A word may come once for each of the concepts. */
static ScoredWords
words_reaching(List *concepts, double threshold, int enough)
{
	ScoredWords words = {0};
	ListCell *cell;

	foreach(cell, concepts)
		if (!isnan(threshold) && words.count <= enough)
			concept_add_words(lfirst(cell), threshold, &words);
	return words;
}

TermClauses
meaning_topic_clauses(Datum value)
{
	TopicValue topic;
	List *concepts;
	ScoredWords words;
	TermList terms;
	TermClauses clauses;

	if (!read_topic(value, &topic))
		return NO_CLAUSES;
	(void) scores_begin();
	concepts = concepts_of(scores_model(topic.model), topic.subject);
	if (topic.threshold <= 0)
		return terms_all(NO_TERMS);

	words = words_reaching(concepts, topic.threshold, MAX_CLAUSES);
	if (words.count > MAX_CLAUSES)
		return (TermClauses){terms_all(NO_TERMS).clauses, 1, true};
	terms = (TermList){terms_allocate(words.count), words.count};
	for (int i = 0; i < words.count; i++)
		terms.terms[i] = word_copy(CurrentMemoryContext, &words.items[i].word);
	clauses = terms_any(terms);
	clauses.loose = list_length(concepts) > 1;
	return clauses;
}

Datum
word_to_text(const Term *word)
{
	int length = (int) word->length;
	const char *bytes = encoding_from_utf8(word->bytes, &length);

	return PointerGetDatum(cstring_to_text_with_len(bytes, length));
}

static Datum
distinct_words_array(ScoredWords words, MemoryContext context)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, true);
	WordMap *seen = wordmap_create(CurrentMemoryContext, words.count, NULL);

	for (int i = 0; i < words.count; i++)
	{
		bool found;

		CHECK_FOR_INTERRUPTS();
		(void) wordmap_insert(seen, words.items[i].word, &found);
		if (!found)
			accumArrayResult(array, word_to_text(&words.items[i].word), false, TEXTOID,
							 CurrentMemoryContext);
	}
	return makeArrayResult(array, context);
}

Datum
tornado_related_words(PG_FUNCTION_ARGS)
{
	Topic *topic = get_topic(fcinfo->flinfo, PG_GETARG_TEXT_PP(0), PG_GETARG_TEXT_PP(2));
	float threshold = PG_GETARG_FLOAT4(1);

	if (threshold <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"threshold\" must be above 0"),
				errdetail("Every word reaches a lower one."));
	if (!topic->words || topic->threshold != threshold)
	{
		ScoredWords words = words_reaching(topic->concepts, threshold, PG_INT32_MAX);
		Datum earlier = topic->words;

		scored_words_sort(&words);
		topic->words = distinct_words_array(words, topic->context);
		topic->threshold = threshold;
		if (earlier)
			pfree(DatumGetPointer(earlier));
	}
	PG_RETURN_ARRAYTYPE_P(DatumGetArrayTypePCopy(topic->words));
}

bool
meaning_owns_function(Oid function)
{
	static const char *const names[] = {"related", "relatedness", "related_words", "concepts",
										"is_about"};

	if (get_func_namespace(function) != catalog_namespace())
		return false;
	for (size_t i = 0; i < lengthof(names); i++)
		if (strcmp(get_func_name(function), names[i]) == 0)
			return true;
	return false;
}

static bool
check_function(Oid function, void *arg)
{
	return meaning_owns_function(function);
}

static bool
find_consultation(Node *node, void *arg)
{
	return node && (check_functions_in_node(node, check_function, NULL) ||
					expression_tree_walker(node, find_consultation, arg));
}

bool
meaning_is_consulted(Node *expr)
{
	return find_consultation(expr, NULL);
}
