/*
 * draft.h
 *	  A translation in the making.
 *
 * It is a list of pieces, each of which knows the token that it came from.  So an error that
 * PostgreSQL finds in the SQL can be shown in the statement, and the user's layout is kept.
 */
#ifndef TORNADO_DRAFT_H
#define TORNADO_DRAFT_H

#include "nodes/pg_list.h"

#include "dialect/tokens.h"

/* What the place of a piece says about it. */
typedef enum Purpose
{
	PURPOSE_ANY,
	PURPOSE_LOCATION,  /* an argument of a spatial predicate */
	PURPOSE_NEIGHBOUR, /* the location that kNN sorts by */
} Purpose;

typedef struct Piece
{
	const Token *token;
	bool is_copy;	  /* it stands for the token; otherwise it is SQL that the token gave rise to */
	const char *text; /* in place of the token's own; NULL if that stays */
	bool is_dropped;
	bool names_column; /* it begins a reference that is a whole target, without AS */
	Purpose purpose;
	int offset; /* where it was last rendered */
} Piece;

typedef struct Draft
{
	List *pieces;
	List *made_aliases; /* of String: those that the user did not write */
} Draft;

extern Piece *draft_copy(Draft *draft, const Token *token);
extern void draft_copy_span(Draft *draft, Span span);
extern Piece *draft_add(Draft *draft, const Token *cause, const char *format, ...)
	pg_attribute_printf(3, 4);

/* Returns an alias that the statement's own are unlikely to be. */
extern const char *draft_make_alias(Draft *draft, const char *stem);

/* PostgreSQL's parser does not know @name; for it, each parameter is written as $1. */
extern char *draft_render(Draft *draft, bool for_parser);

/* The index of the piece that was last rendered at this offset. */
extern int draft_find(const Draft *draft, int offset);

#endif
