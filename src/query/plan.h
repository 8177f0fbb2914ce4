/*
 * plan.h
 *	  How a shape is evaluated change by change: a tree of nodes.
 *
 * A node computes its rows for many "bindings" at once.  A binding is one set of values for the
 * arguments that the node depends on: a registered query's constants, or the columns of an outer
 * row that a subquery reads.  src/operator/README tells how the nodes run.
 */
#ifndef TORNADO_PLAN_H
#define TORNADO_PLAN_H

#include "query/shape.h"
#include "query/survey.h"

typedef struct JoinPlan JoinPlan;

/* Which changes a node has to pass on. */
typedef enum Following
{
	FOLLOW_ALL,
	FOLLOW_MASTERS, /* only those that a change of a master stream causes */
	FOLLOW_NONE		/* it gives its rows once for a binding, which is then closed */
} Following;

typedef enum AttributeKind
{
	ATTRIBUTE_ARGUMENT, /* of the shape */
	ATTRIBUTE_CLOCK,
	ATTRIBUTE_COLUMN,	/* of a table or a function */
	ATTRIBUTE_PREVIOUS, /* that column of an object's previous row */
	ATTRIBUTE_COMPUTED
} AttributeKind;

/* A value that the query deals with.  The planner's Vars have an attribute's number, from 1. */
typedef struct Attribute
{
	AttributeKind kind;
	Var *var;
	AttrNumber attnum; /* of a column; of a clock, its place in ShapePlan.clocks */
	Node *definition;  /* of a computed one, over other attributes; see Rel */
	char *alias;	   /* with the name, what the user knows it by; NULL if by its definition */
	char *name;
} Attribute;

typedef enum PlanKind
{
	PLAN_JOIN,
	PLAN_WINDOW,
	PLAN_APPLY,
	PLAN_UNION,
	PLAN_DISTINCT,
	PLAN_AGGREGATE,
	PLAN_TOP,
	PLAN_RECOMPUTE
} PlanKind;

/* Outside a join, a Var stands for a column of the child's rows, from 1. */
typedef struct PlanNode
{
	PlanKind kind;
	List *children;
	List *columns; /* of the rows that it makes, as expressions over attributes */
	List *outputs; /* likewise, of the rows that its parent gets */
	List *picks;   /* for each output, its place among the columns; NIL if they are the same */
	Bitmapset *arguments; /* the attributes that a binding gives values to */
} PlanNode;

/* Without a clause, a key's values are equal only if their bytes are. */
typedef struct SortKey
{
	Expr *expr;
	SortGroupClause *clause;
} SortKey;

/* How an expression moves as the clock goes forward; for a condition, false is below true. */
typedef enum Trend
{
	FALLS = -1,
	STAYS = 0,
	RISES = 1,
	MONOTONIC = 2, /* it rises or falls, depending on the row */
	WANDERS = 3
} Trend;

/* An expression that moves with a clock in steps and never back, so that its next can be found. */
typedef struct TimeAtom
{
	Expr *expr;
	Trend trend;
	Expr *hint; /* a Var with a time that the step is likely a fixed way from, or NULL */
} TimeAtom;

/* Filters and projects by the clock, which is the column after the child's. */
typedef struct WindowPlan
{
	PlanNode node;
	int clock;	  /* its place in ShapePlan.clocks */
	List *inputs; /* what those columns are, over attributes */
	List *conditions;
	List *targets;
	List *atoms; /* neither of those changes for a row unless one of these does */
} WindowPlan;

/* What an outer row is combined with. */
typedef enum ApplyKind
{
	APPLY_INNER,  /* each row of the subquery */
	APPLY_LEFT,	  /* likewise, or NULLs if it has none */
	APPLY_EXISTS, /* whether it has any */
	APPLY_SCALAR  /* its only row, or NULLs; and then whether it has several */
} ApplyKind;

/* Names a row in the report of an error. */
typedef struct RowKey
{
	char *alias;
	List *columns; /* TargetEntries: the primary key */
} RowKey;

/* Runs its second child, a subquery, for each row of its first. */
typedef struct ApplyPlan
{
	PlanNode node;
	ApplyKind kind;
	char *alias;
	List *parameters;  /* for each argument of the subquery in turn, its place in an outer row */
	List *row_keys;	   /* those that an outer row's passed columns have */
	int npassed;	   /* so many columns of an outer row come first in the output */
	bool is_transient; /* an outer row is forgotten as soon as it has been passed on */
	bool keeps_idle;   /* the subquery goes on following a binding that no outer row has */
} ApplyPlan;

/* The nodes that go by groups of rows: distinct, aggregate, top and recompute. */
typedef struct GroupedPlan
{
	PlanNode node;
	List *inputs; /* what the columns of its child are, over attributes */
	List *keys;	  /* SortKeys */
	List *order;

	/* distinct, which gives the keys */
	SetOperation operation;
	bool all;
	Expr *is_right; /* for INTERSECT and EXCEPT: which operand a row is of */

	/* aggregate, which gives the keys and then these Aggrefs */
	List *aggregates;

	/* top, which gives the child's columns, and then their number if there is a numbering */
	Expr *limit; /* a Const, a key or NULL, as is the offset */
	Expr *offset;
	bool with_ties;
	Oid numbering; /* row_number(), rank() or dense_rank() */

	/*
	 * recompute, which gives the keys if it aggregates, and then what this query makes of a group
	 */
	Query *query;
	List *parameters; /* Vars, for the query's Params; they are the same throughout a group */
} GroupedPlan;

/* The name by which a recompute node's query reads a group's rows. */
#define GROUP_ROWS "group_rows"

typedef struct ShapePlan
{
	const Shape *shape;
	Survey *survey;
	const char *general; /* why it cannot be indexed; NULL if it is */
	List *readings;		 /* if so and it emits 'matches', as from masters_replace() */
	PlanNode *root;
	JoinPlan *queries; /* the join that holds the registered queries: the root, but for windows */
	List *attributes;
	List *clocks;	 /* streams, or WALL_CLOCK */
	List *spellings; /* pairs: an expression, and the attribute by which the user knows it */
	List *signature; /* all that the plan was made from, for equal() */
	int nnodes;
	int nlevels;
	int nsubqueries;
	bool has_policies;
	bool defers;		  /* a node may wait until the end of a round to pass changes on */
	bool holds_results;	  /* a node remembers what is known only from having seen every change */
	List *object_streams; /* those that are read through _latest or _moves */
} ShapePlan;

/* As the current role, whose privileges are checked if the plan is indexed. */
extern ShapePlan *plan_shape(const Shape *shape);

/* What evaluators run.  For a sharded shape they only hold the queries, to fail them if need be. */
extern ShapePlan *plan_to_run(const Shape *shape);

/* The reason for the strategy general that only an evaluator can find. */
extern const char *const STATE_TOO_LARGE;

/* With the strategy general, whatever the shape is. */
extern ShapePlan *plan_general(const Shape *shape, const char *reason);

/* Would the two evaluate the same? */
extern bool plan_equal(const ShapePlan *a, const ShapePlan *b);

/* Is it one join, with at most windows above? */
extern bool plan_is_single_join(const ShapePlan *plan);

static inline int
var_place(const Expr *var)
{
	return ((const Var *) var)->varattno - 1;
}

static inline Attribute *
plan_attribute(const ShapePlan *plan, int number)
{
	return list_nth(plan->attributes, number - 1);
}

/* Which aggregates can take a row back, and so need not keep the rows. */
typedef enum RunningKind
{
	RUNNING_NONE,
	RUNNING_COUNT,
	RUNNING_INVERTIBLE, /* by its own inverse transition function */
	RUNNING_FLOAT,		/* a sum or an average of floats */
	RUNNING_EXTREME		/* the first value in the order of its sort operator */
} RunningKind;

extern RunningKind aggregate_running_kind(const Aggref *call);

#endif
