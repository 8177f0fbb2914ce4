/*
 * matcher.c
 *	  Files each clause under its rarest term, and again when another has become much rarer.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "match/internal.h"

/* A clause with more terms than this keeps them in a list. */
#define INLINE_TERMS 3

/* Clauses hint at how common a term is in rows.  All of them together count as this many probes. */
#define CLAUSES_AS_PROBES 16.0

/* A clause moves only if that saves half of its cost and this much more, lest chance move it. */
#define MOVE_MARGIN 12.0

/* A clause before it is filed. */
typedef struct LooseClause
{
	MatchBox box;
	uint32 entry;
	const TermId *terms; /* distinct and ascending */
	int nterms;
	TermId list; /* of the terms, or NO_TERM if they are few */
} LooseClause;

#define ST_SORT matcher_sort_ids
#define ST_ELEMENT_TYPE TermId
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE
#define ST_DEFINE
#include "lib/sort_template.h"

Matcher *
matcher_create(MemoryContext context)
{
	Matcher *matcher = MemoryContextAllocZero(context, sizeof(Matcher));

	matcher->context = context;
	matcher->dictionary.context = context;
	matcher->pool.context = context;
	return matcher;
}

void
matcher_grow_scratch(Matcher *matcher, Scratch *scratch, Size size)
{
	size = Max(size, 2 * scratch->size);
	scratch->data = scratch->data != NULL ? repalloc_huge(scratch->data, size)
										  : MemoryContextAllocHuge(matcher->context, size);
	scratch->size = size;
}

/* Stands for how often a clause that is filed under the term is looked at. */
static inline double
term_cost(const Matcher *matcher, TermId id)
{
	const TermRecord *record = matcher_record(matcher, id);

	return matcher_heat(matcher, record) +
		   CLAUSES_AS_PROBES * record->uses / (double) matcher->nclauses;
}

/* Of equals, the newest.  NO_TERM if the clause has none. */
static TermId
rarest_term(const Matcher *matcher, const LooseClause *clause)
{
	TermId rarest = NO_TERM;
	double least = DBL_MAX;

	for (int i = 0; i < clause->nterms; i++)
	{
		double cost = term_cost(matcher, clause->terms[i]);

		rarest = cost <= least ? clause->terms[i] : rarest;
		least = Min(cost, least);
	}
	return rarest;
}

/* What the clause is in the tree of one of its terms. */
static Clause
key_under(const LooseClause *clause, TermId term)
{
	TermId others[2] = {NO_TERM, NO_TERM};
	int count = 0;

	for (int i = clause->nterms - 1; i >= 0 && count < 2; i--)
	{
		if (clause->terms[i] != term)
			others[count++] = clause->terms[i];
	}
	if (clause->list != NO_TERM)
		others[1] = clause->list | TERM_LIST;
	return (Clause){clause->box, others[0], others[1], clause->entry};
}

static void
file_under(Matcher *matcher, const LooseClause *clause, TermId term)
{
	Clause key = key_under(clause, term);
	TermRecord *record;

	if (term == NO_TERM)
	{
		tree_insert(&matcher->pool, &matcher->termless, &key);
		return;
	}
	record = matcher_record(matcher, term);
	tree_insert(&matcher->pool, &record->root, &key);
	record->root_lines = node_lines(record->root);
}

/* False if the clause is not filed there. */
static bool
take_from(Matcher *matcher, const LooseClause *clause, TermId term)
{
	Clause key = key_under(clause, term);
	TermRecord *record;

	if (term == NO_TERM)
		return tree_remove(&matcher->pool, &matcher->termless, &key);
	record = matcher_record(matcher, term);
	if (!tree_remove(&matcher->pool, &record->root, &key))
		return false;
	record->root_lines = record->root != NULL ? node_lines(record->root) : 0;
	return true;
}

static int
compare_ids(const void *a, const void *b)
{
	return (*(const TermId *) a > *(const TermId *) b) -
		   (*(const TermId *) a < *(const TermId *) b);
}

/* Put the caller's clause in numbers.  False if the dictionary lacks one and may not enter it. */
static bool
number_clause(Matcher *matcher, uint32 entry, const Rect *rect, const Term *terms, int nterms,
			  bool enter, LooseClause *clause)
{
	Dictionary *dictionary = &matcher->dictionary;
	TermId *ids = matcher_scratch(matcher, &matcher->ids, nterms * sizeof(TermId));
	Term list;

	dictionary_expect(dictionary, terms, nterms);
	dictionary_guess(dictionary, terms, nterms, ids);
	if (dictionary_confirm(dictionary, terms, nterms, ids) < nterms)
	{
		if (!enter)
			return false;
		for (int i = 0; i < nterms; i++)
			ids[i] = dictionary_enter(dictionary, &terms[i], terms[i].space);
	}
	if (nterms > 1)
	{
		matcher_sort_ids(ids, nterms);
		nterms = (int) qunique(ids, nterms, sizeof(TermId), compare_ids);
	}
	*clause = (LooseClause){rect ? box_of_rect(rect) : BOX_ANY_PLACE, entry, ids, nterms, NO_TERM};
	if (nterms <= INLINE_TERMS)
		return true;

	list = term_make((const char *) ids, nterms * sizeof(TermId));
	clause->list = enter ? dictionary_enter(dictionary, &list, PRIVATE_SPACE)
						 : dictionary_find(dictionary, &list, PRIVATE_SPACE);
	return clause->list != NO_TERM;
}

void
matcher_add(Matcher *matcher, uint32 entry, const Rect *rect, const Term *terms, int nterms)
{
	LooseClause clause;

	number_clause(matcher, entry, rect, terms, nterms, true, &clause);
	for (int i = 0; i < clause.nterms; i++)
		matcher_record(matcher, clause.terms[i])->uses++;
	if (clause.list != NO_TERM)
		matcher_record(matcher, clause.list)->uses++;
	matcher->nclauses++;
	file_under(matcher, &clause, rarest_term(matcher, &clause));
}

static void
release_term(Matcher *matcher, TermId id)
{
	if (--matcher_record(matcher, id)->uses == 0)
		dictionary_delete(&matcher->dictionary, id);
}

/* Nothing says which term a clause is under, so the likeliest is tried and then the rest. */
bool
matcher_remove(Matcher *matcher, uint32 entry, const Rect *rect, const Term *terms, int nterms)
{
	LooseClause clause;
	TermId rarest;
	bool found;

	if (!number_clause(matcher, entry, rect, terms, nterms, false, &clause))
		return false;
	rarest = rarest_term(matcher, &clause);
	found = take_from(matcher, &clause, rarest);
	for (int i = 0; !found && i < clause.nterms; i++)
		found = clause.terms[i] != rarest && take_from(matcher, &clause, clause.terms[i]);
	if (!found)
		return false;

	for (int i = 0; i < clause.nterms; i++)
		release_term(matcher, clause.terms[i]);
	if (clause.list != NO_TERM)
		release_term(matcher, clause.list);
	matcher->nclauses--;
	return true;
}

/* Move a clause that was seen under this term, if it is still there and another is much rarer. */
void
matcher_reconsider(Matcher *matcher, TermId term, const Clause *key)
{
	TermId ids[INLINE_TERMS] = {term, key->second, key->third};
	LooseClause clause = {key->box, key->entry, ids, 0, NO_TERM};
	TermId rarest;

	if (key->third & TERM_LIST)
	{
		clause.list = key->third & ~TERM_LIST;
		clause.terms = matcher_term_list(matcher, key->third, &clause.nterms);
	}
	else
	{
		clause.nterms = key->third != NO_TERM ? 3 : 2;
		matcher_sort_ids(ids, clause.nterms);
	}
	rarest = rarest_term(matcher, &clause);
	if (2 * term_cost(matcher, rarest) + MOVE_MARGIN < term_cost(matcher, term) &&
		take_from(matcher, &clause, term))
		file_under(matcher, &clause, rarest);
}
