/*
 * translate.h
 *	  Turns a Query into a Rel.  What cannot be indexed gives the plan up, and is stood in for.
 */
#ifndef TORNADO_TRANSLATE_H
#define TORNADO_TRANSLATE_H

#include "query/plan/algebra.h"

typedef struct Translated
{
	Rel *rel;
	List *outputs; /* expressions */
	List *order;   /* SortKeys, if its rows come in an order */
} Translated;

/* An outer join, for a relation on one of its sides. */
typedef struct OuterJoin
{
	Rel *apply; /* that gives NULLs for the relation; NULL if that is on the left of a full join */
	Rel *both;	/* of a full join: the union of the left join with the right side's other rows */
} OuterJoin;

/* What an entry of the range table has become. */
typedef struct RangeEntry
{
	Rel *table;	   /* whose attributes are added as they are read; or else */
	List *outputs; /* an expression for each column */
	List *order;
	List *outer_joins; /* innermost first */
} RangeEntry;

/* A level of the query. */
typedef struct Scope
{
	ShapePlan *plan;
	Query *query;
	struct Scope *outer;
	RangeEntry *entries;
	Rel *join; /* which subqueries and set-returning functions are added to as they are met */

	/* once the rows are grouped */
	Rel *group;
	List *grouped; /* TargetEntries, one for each of the group's first keys */

	/* once window functions have been applied */
	List *windows; /* Rels */
	Rel *before_windows;

	/* the functions of the join's set-returning calls, by how deeply those are nested */
	List *set_functions;
	int set_depth; /* of the deepest in the expression at hand */
} Scope;

/* select.c */
extern Scope *scope_make(ShapePlan *plan, Query *query, Scope *outer);
extern Translated translate_query(ShapePlan *plan, Query *query, Scope *outer);
extern List *translate_order(Scope *scope, List *clauses);

/* from.c */
extern Rel *translate_from(Scope *scope, Node *tree);
extern Var *table_attribute(ShapePlan *plan, Rel *table, AttributeKind kind, AttrNumber attnum);

/* Add a call to a function Rel; returns the Vars of its columns. */
extern List *function_add_call(ShapePlan *plan, Rel *function, Expr *call, TupleDesc desc);

/* expression.c */
extern Expr *translate_expr(Scope *scope, Node *node);
extern Expr *translate_call(Scope *scope, Node *call);
extern Node *translate_unsupported(ShapePlan *plan, const Node *node, const char *reason);

/* Where only true counts, and NULL is as good as false. */
extern Expr *translate_qual(Scope *scope, Node *node);

/* sublink.c */
extern Node *translate_sublink(Scope *scope, const SubLink *link, bool is_qual);
extern Rel *apply_make(ApplyKind kind, Rel *subquery, char *alias);

/* A mutator that puts x in place of (SELECT x), as policies have it so that x is evaluated once. */
extern Node *sublinks_unwrap(Node *node, void *arg);

/* The attribute that sums up the subquery of an APPLY_EXISTS or APPLY_SCALAR. */
extern Var *apply_summary(ShapePlan *plan, Rel *apply);

#endif
