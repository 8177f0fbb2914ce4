/*
 * lexemes.c
 *	  The terms of a tsvector, and the clauses of a tsquery.
 *
 * A vector offers each lexeme, and its first bytes at a few fixed lengths.  A query's prefix asks
 * for the longest of those that it covers.  Weights, distances and what must be absent are left to
 * the operator.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"

#include "base/compat.h"
#include "text/terms.h"

/*
 * In bytes, which suits characters of one, two and three alike.  Indexes store these terms, so the
 * lengths are part of their format.
 */
#define SHORT_PREFIX 3
#define LONG_PREFIX 6

/* A conjunction is weakened rather than multiplied out beyond these. */
#define MAX_PRODUCT 64
#define MAX_CLAUSE_TERMS 16

/* The term for a prefix, copied to the room given.  No lexeme has the zero byte that ends it. */
static inline Term
prefix_term(const char *lexeme, int length, char *room)
{
	memcpy(room, lexeme, length);
	room[length] = '\0';
	return term_make(room, length + 1);
}

TermList
lexemes_of_vector(TSVector vector, bool with_prefixes)
{
	const WordEntry *entries = ARRPTR(vector);
	TermList list = {terms_allocate((Size) vector->size * (with_prefixes ? 3 : 1)), 0};
	char *room;

	for (int i = 0; i < vector->size; i++)
		list.terms[list.count++] = term_make(STRPTR(vector) + entries[i].pos, entries[i].len);
	if (!with_prefixes)
		return list;

	room = palloc((Size) vector->size * (SHORT_PREFIX + 1 + LONG_PREFIX + 1));
	for (int i = 0; i < vector->size; i++)
	{
		const Term *lexeme = &list.terms[i];

		if (lexeme->length >= SHORT_PREFIX)
			list.terms[list.count++] = prefix_term(lexeme->bytes, SHORT_PREFIX, room);
		room += SHORT_PREFIX + 1;
		if (lexeme->length >= LONG_PREFIX)
			list.terms[list.count++] = prefix_term(lexeme->bytes, LONG_PREFIX, room);
		room += LONG_PREFIX + 1;
	}
	return list;
}

/*
 * Below, what a part of a query needs is a List of alternatives, each a List of Terms.  NIL stands
 * for a part that any document may satisfy.
 */

/* What a lexeme or a prefix needs. */
static List *
operand_needs(TSQuery query, const QueryOperand *operand)
{
	const char *lexeme = GETOPERAND(query) + operand->distance;
	int prefix = operand->length >= LONG_PREFIX ? LONG_PREFIX : SHORT_PREFIX;
	Term *term;

	if (operand->prefix && operand->length < SHORT_PREFIX)
		return NIL;
	term = palloc(sizeof(Term));
	*term = operand->prefix ? prefix_term(lexeme, prefix, palloc(prefix + 1))
							: term_make(lexeme, operand->length);
	return list_make1(list_make1(term));
}

/* What it takes to satisfy either of two parts. */
static List *
need_either(List *a, List *b)
{
	if (a == NIL || b == NIL)
		return NIL;
	return list_length(a) >= list_length(b) ? list_concat(a, b) : list_concat(b, a);
}

/* What it takes to satisfy both of two parts, or the simpler of them if that is too much to say. */
static List *
need_both(List *a, List *b)
{
	List *product = NIL;
	ListCell *i;
	ListCell *j;

	if (a == NIL || b == NIL)
		return a == NIL ? b : a;
	if ((int64) list_length(a) * list_length(b) > MAX_PRODUCT)
		return list_length(a) <= list_length(b) ? a : b;

	foreach(i, a)
	{
		foreach(j, b)
		{
			List *terms = list_concat_copy(lfirst(i), lfirst(j));

			product = lappend(product, list_truncate(terms, MAX_CLAUSE_TERMS));
		}
		list_free(lfirst(i));
	}
	list_free(a);
	return product;
}

/* What a document needs for an item to be true, or for it to be false if negated. */
static List *
item_needs(TSQuery query, const QueryItem *item, bool negated, bool in_phrase)
{
	List *left;
	List *right;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();

	if (item->type == QI_VAL)
		return negated ? NIL : operand_needs(query, &item->qoperand);

	/* In a phrase, NOT speaks of one position, where De Morgan's laws are no help. */
	if (item->qoperator.oper == OP_NOT)
		return in_phrase ? NIL : item_needs(query, item + 1, !negated, false);
	if (item->qoperator.oper == OP_PHRASE)
	{
		if (negated)
			return NIL;
		in_phrase = true;
	}

	left = item_needs(query, item + item->qoperator.left, negated, in_phrase);
	right = item_needs(query, item + 1, negated, in_phrase);
	if ((item->qoperator.oper == OP_OR) != negated)
		return need_either(left, right);
	return need_both(left, right);
}

TermClauses
lexeme_query_clauses(TSQuery query)
{
	TermClauses result = NO_CLAUSES;
	List *alternatives;
	ListCell *i;
	ListCell *j;

	if (query->size == 0)
		return NO_CLAUSES;
	alternatives = item_needs(query, GETQUERY(query), false, false);
	if (alternatives == NIL)
		return terms_all(NO_TERMS);

	result.clauses = palloc(list_length(alternatives) * sizeof(TermList));
	foreach(i, alternatives)
	{
		List *terms = lfirst(i);
		TermList clause = {terms_allocate(list_length(terms)), 0};

		foreach(j, terms)
			clause.terms[clause.count++] = *(Term *) lfirst(j);
		result.clauses[result.count++] = clause;
	}
	return result;
}
