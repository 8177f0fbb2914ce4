/*
 * rewrite.h
 *	  From the papers' grammar to SQL's.
 *
 * These functions know only as much of SQL as it takes to find the papers' additions.  All else is
 * copied, for PostgreSQL's parser to judge.  What a name means is settled later, in names.c.
 */
#ifndef TORNADO_REWRITE_H
#define TORNADO_REWRITE_H

#include "dialect/draft.h"

typedef struct Rewriter
{
	Draft draft;
	bool is_continuous;
	List *masters;	/* OIDs; if there are none, every stream of a continuous query is one */
	List *triggers; /* the masters that are read as the triggering row */
	const char *trigger_alias; /* of that row, if the query stands beside it in a LATERAL join */
} Rewriter;

/* A table, a subquery or a function in FROM. */
typedef struct FromItem
{
	Span body;			 /* the name, the call, or what stands in brackets */
	Span alias;			 /* with AS and a list of columns; may be empty */
	const Token *window; /* its opening bracket, or NULL */
	const Token *name;	 /* by which the query knows it; NULL if it has none */
	const Token *end;
	bool is_table;
} FromItem;

/* expression.c: any stretch of a statement, subqueries included. */
extern void rewrite_span(Rewriter *rewriter, Span span);

/* A function or a type of PostGIS, and an operator, with the schema if the search path needs it. */
extern const char *spell_postgis_name(const char *name);
extern const char *spell_postgis_operator(const char *name);

/* select.c: a SELECT up to the end of its WHERE, which is returned. */
extern const Token *rewrite_select_block(Rewriter *rewriter, Span span);
extern bool starts_query(const Token *token);

/* from.c.  searched is the first token of the item in which kNN looks for neighbours, or NULL. */
extern void rewrite_from(Rewriter *rewriter, Span from, const Token *searched);
extern List *from_items(Span from);

/* The item's alias as it is written; or else its name, or a made one, as an alias. */
extern void rewrite_alias(Rewriter *rewriter, const FromItem *item);

/* Returns the token behind it. */
extern const Token *rewrite_ts_join(Rewriter *rewriter, const Token *at);
extern bool starts_ts_join(const Token *token);

/* The end of the name, dots and all, that starts here; and from names to tables and back. */
extern const Token *skip_name(const Token *at);
extern Oid named_relation(Span name, bool missing_ok);
extern char *relation_name(Oid relation);

/* window.c.  A window is known by its opening bracket. */
extern bool window_is_now(const Token *bracket);
extern void rewrite_window_length(Rewriter *rewriter, const Token *bracket);
extern void rewrite_window(Rewriter *rewriter, const FromItem *item, bool is_only_master);

#endif
