/*
 * algebra.h
 *	  A query as relational algebra: what translate.h makes, and lower.c turns into a plan.
 *
 * There are no projections.  An expression is written over the attributes that relations define,
 * and is evaluated by whichever join needs its value.  So a column that nothing reads costs
 * nothing.
 */
#ifndef TORNADO_ALGEBRA_H
#define TORNADO_ALGEBRA_H

#include "query/plan/join_plan.h"

/* With each kind, what its attributes are defined by. */
typedef enum RelKind
{
	REL_TABLE,	  /* their column numbers */
	REL_FUNCTION, /* likewise */
	REL_JOIN,	  /* it has none; an inner join of its inputs, which may be none */
	REL_APPLY,	  /* expressions over the subquery; and the one that sums it up by nothing */
	REL_UNION,	  /* a List with an expression for each input */
	REL_DISTINCT, /* its keys */
	REL_GROUP,	  /* its keys, and Aggrefs */
	REL_TOP,	  /* a WindowFunc that numbers the rows.  It passes on those of its input. */
	REL_WINDOW	  /* WindowFuncs.  It also passes on those of its input. */
} RelKind;

/* A Rel does not change once the query is translated, so it may stand in several places. */
typedef struct Rel
{
	RelKind kind;
	char *alias;
	List *inputs;
	List *attributes; /* Vars */
	List *conditions; /* of a join; of a table, its policies */
	List *keys;		  /* SortKeys, which tell groups, partitions or moving objects apart */
	List *order;	  /* SortKeys; of a window without ORDER BY, those by which its rows come */

	/* table */
	InputKind reading;
	Oid relation;
	Oid check_as;
	RowKey *row_key; /* NULL if errors cannot name its rows */

	/* function; as in Input */
	List *calls;
	List *rows;
	bool numbers_rows;

	/*
	 * Apply: the one input is the subquery.  An apply stands among the inputs of a join, and is
	 * "floating" until arrange.c has chosen which of the others make its outer rows.
	 */
	ApplyKind apply;
	struct Rel *outer;

	/* union */
	bool is_barrier; /* no condition from outside may move into it */

	/* distinct and top; as in GroupedPlan */
	SetOperation operation;
	bool all;
	Expr *is_right;
	Expr *limit;
	Expr *offset;
	bool with_ties;

	/* window */
	WindowClause *window;
} Rel;

/* An inner join, with the joins among its inputs dissolved, and what is asked of it. */
typedef struct Block
{
	List *items; /* Rels */
	List *conditions;
	List *targets;
	Following following;
	bool is_root;
	List *late; /* conditions that a window above checks too; once false, they stay so */
	bool has_window;
} Block;

/* The first reason stands. */
extern void plan_give_up(ShapePlan *plan, const char *reason);

extern Rel *rel_make(RelKind kind, List *inputs);
extern Rel *rel_make_join(List *inputs, List *conditions);
extern Rel *rel_copy(const Rel *rel);

/* A new attribute, of the type of an expression. */
extern Var *attribute_add(ShapePlan *plan, Attribute attribute, const Node *model);

/* The attribute of the Rel with this definition, which is added unless it is there. */
extern Var *rel_define(ShapePlan *plan, Rel *rel, Node *definition, const Node *model);

static inline Attribute *
attribute_of(const ShapePlan *plan, const void *var)
{
	return plan_attribute(plan, ((const Var *) var)->varattno);
}

/* IS NULL of the value as a whole, also if that is a row. */
extern Expr *make_is_null(Expr *value);

extern SortKey *sort_key_make(Expr *expr, SortGroupClause *clause);
extern List *sort_key_exprs(List *keys);

/* The numbers of the attributes in an expression or a List of them; and their Vars. */
extern Bitmapset *attributes_in(const void *expr);
extern List *attribute_vars(const ShapePlan *plan, const Bitmapset *attributes);

/* Replace each of a List of expressions by the one at its place in another. */
extern Node *replace_exprs(const void *expr, List *olds, List *news);

/* In the form that the executor takes, with SQL functions inlined and clocks as attributes. */
extern Expr *expr_simplify(ShapePlan *plan, Node *expr);

/* Every expression of a Rel and of those beneath it. */
extern List *rel_exprs(const ShapePlan *plan, const Rel *rel);

/* The attributes that the rows of some Rels have; and those from outside that a Rel reads. */
extern Bitmapset *rels_provide(List *rels);
extern Bitmapset *rel_needs(const ShapePlan *plan, const Rel *rel);

/* Is it, or one beneath it, of this kind? */
extern bool rel_contains(const Rel *rel, RelKind kind);
extern bool rel_reads_master(const ShapePlan *plan, const Rel *rel);

/* May it have as many rows as a stream has? */
extern bool rel_is_large(const Rel *rel);

/* Add a Rel to a block's items and conditions. */
extern void block_add(ShapePlan *plan, Block *block, Rel *rel);

#endif
