/*
 * text.h
 *	  Text conditions: how they are spelled, and which terms a document needs to satisfy one.
 *
 * Results are allocated in CurrentMemoryContext and may point into the datums given.  Their terms
 * have space 0.  Datums are not NULL, and may be toasted or have a short header.
 */
#ifndef TORNADO_TEXT_H
#define TORNADO_TEXT_H

#include "nodes/primnodes.h"

#include "text/term.h"

typedef enum TermKind
{
	TERMS_WORDS,	/* of a text, as words() finds them, in UTF-8 */
	TERMS_LEXEMES,	/* of a tsvector, and some prefixes of them, which end in a zero byte */
	TERMS_TRIGRAMS, /* of a text, as pg_trgm finds them and as LIKE needs them; any bytes */
} TermKind;

typedef enum TextTest
{
	TEXT_CONTAINS,		/* contains(text, text[]) */
	TEXT_OVERLAPS,		/* overlaps(text, text[]) */
	TEXT_SHARES_LEXEME, /* overlaps(tsvector, tsvector) */
	TEXT_TSQUERY,		/* @@ */
	TEXT_LIKE,			/* LIKE, ILIKE */
	TEXT_SIMILAR,		/* %, similarity() >= */
	TEXT_WORD_SIMILAR,	/* <%, <<%, their commutators and their functions */
	TEXT_RELATED		/* related(), relatedness() >=; the pattern is a tornado.topic */
} TextTest;

/* A strict condition on a document and a pattern. */
typedef struct TextCall
{
	TextTest test;
	TermKind kind;
	Expr *document;
	Expr *pattern;
	Expr *threshold;	 /* float8, or NULL */
	const char *setting; /* the setting that holds the threshold instead, or NULL */
	bool symmetric;		 /* document and pattern may change places */
	bool exact;			 /* it holds if and only if the document has all terms of some clause */
	bool exclusive;		 /* the threshold must be passed, not just reached */
} TextCall;

typedef struct TermList
{
	Term *terms;
	int count;
} TermList;

/* Alternatives.  None: the condition cannot hold.  One without terms: any document may do. */
typedef struct TermClauses
{
	TermList *clauses;
	int count;
	bool loose; /* they ask less than the call does, though that is exact for other patterns */
} TermClauses;

/* Recognise a condition, as the parser or eval_const_expressions() leaves it. */
extern bool text_recognise(Expr *condition, TextCall *call);

/* A document's terms.  A term may occur more than once. */
extern TermList text_document_terms(TermKind kind, Datum document);

/*
 * If the call holds, the document has every term of at least one of these clauses.  The threshold
 * is the value of call->threshold, and ignored without one; call->setting is read here and now.
 * The call's expressions are not looked at.  For TEXT_RELATED, see meaning/meaning.h instead.
 */
extern TermClauses text_pattern_clauses(const TextCall *call, Datum pattern, double threshold);

#endif
