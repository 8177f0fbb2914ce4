/*
 * join_plan.h
 *	  The plan of a join, which is the node that reads tables and evaluates expressions.
 *
 * The first input of a join is its queries, with a row for each binding.  Every expression is over
 * one wide row that has the columns of all inputs: a Var's attribute number is its place in
 * JoinPlan.columns, from 1.
 */
#ifndef TORNADO_JOIN_PLAN_H
#define TORNADO_JOIN_PLAN_H

#include "access/tupdesc.h"

#include "geo/geo.h"
#include "query/plan.h"
#include "text/text.h"
#include "value/elements.h"
#include "value/pgvector.h"

#define MAX_INPUTS 24
#define QUERIES 0 /* the input */

/* A bit for each input, and one for depending on when it is evaluated. */
typedef uint32 InputSet;

#define INPUT_BIT(input) ((InputSet) 1 << (input))
#define NOW_BIT INPUT_BIT(MAX_INPUTS)

/*
 * The first columns of the join that holds the registered queries; their arguments follow.  Other
 * joins have only COLUMN_ID, for the binding.
 */
enum
{
	COLUMN_ID,
	COLUMN_VERSION,
	COLUMN_KEEP,
	COLUMN_NAME,
	COLUMN_CHANNEL,
	COLUMN_ARGUMENTS
};

typedef enum ColumnKind
{
	COLUMN_BASE,	 /* comes with a row */
	COLUMN_PREVIOUS, /* comes with a move: that column of the object's previous row */
	COLUMN_DERIVED,	 /* computed once for a row */
	COLUMN_CLOCK,
	COLUMN_OPERAND /* set by an operator, for its own search */
} ColumnKind;

typedef struct Column
{
	ColumnKind kind;
	int input;
	AttrNumber attnum; /* in the rows of its table, node or function; or in ShapePlan.clocks */
	Expr *expr;		   /* of a derived column, over base ones */
	int attribute;	   /* of the ShapePlan, that it holds; 0 if none */
	Var *var;
} Column;

/* One conjunct. */
typedef struct Condition
{
	Expr *original; /* over base columns */
	Expr *expr;		/* the same, using derived ones */
	InputSet inputs;
	int number; /* its place in JoinPlan.conditions */
} Condition;

/* What the rows that are already joined offer for finding more. */
typedef enum SourceKind
{
	SOURCE_PLACE,
	SOURCE_TEXT,
	SOURCE_EQUAL, /* the hash of a value; those of its elements, for the next three */
	SOURCE_ARRAY,
	SOURCE_JSON_LEAVES,
	SOURCE_JSON_KEYS,
	SOURCE_SPAN,	  /* a number, a time or a range, on an axis of its own */
	SOURCE_EMBEDDING, /* a step has at most one */
	SOURCE_LANGUAGES  /* a text to parse in each stored row's language, or the other way round */
} SourceKind;

/* Axes go in pairs, each of which is a plane.  The first plane is the place. */
#define MAX_PLANES 9

typedef struct Source
{
	SourceKind kind;
	Expr *value;
	Expr *distance; /* or NULL */
	GeoFrame frame;
	TermKind terms;
	Oid hash_function;
	Oid collation;
	Split split;
	Oid type; /* of a span's value */
	int axis;
	VectorDistance metric;
	Expr *stored_language;	/* a Var of type regconfig that the value depends on, or NULL */
	Expr *offered_language; /* one that the key's value depends on, or NULL */
} Source;

/* What a stored row asks of those sources. */
typedef enum KeyKind
{
	KEY_AND,
	KEY_OR,
	KEY_FLAG, /* nothing if its value is true; else it cannot be satisfied */
	KEY_PLACE,
	KEY_TEXT,
	KEY_ANY_TEXT, /* that, for one of an array of patterns */
	KEY_ALL_TEXT,
	KEY_ANY,   /* the source has one of its value's elements; equality is a case of that */
	KEY_ALL,   /* the source has all of them */
	KEY_COVER, /* the source has no others */
	KEY_RANGE, /* the source's span meets its value's */
	KEY_BELOW, /* the source is at most its value */
	KEY_ABOVE,
	KEY_EMBEDDING /* the source is within the amount of its value */
} KeyKind;

typedef struct Key
{
	KeyKind kind;
	List *children;
	Expr *value;
	Expr *amount; /* a distance or a threshold, or NULL */
	int source;
	int condition; /* the number of the one that it comes from */
	TextCall text;
	Oid hash_function;
	Split split;
	Oid type; /* of a value that is put on an axis */
} Key;

/* Finds the rows of one input that join with those at hand. */
typedef struct Step
{
	int number; /* its place in JoinPlan.steps */
	int input;
	InputSet stored; /* that input; or all of a seeker's */
	Key *key;		 /* NULL to go through all rows */
	List *sources;
	bool has_embedding; /* among those */
	int nplanes;		/* the place, and those that its sources' axes are in */
	List *signature;	/* equal for the steps that can share an index */
	List *conditions;
	List *keyed;  /* those that the key is made of */
	List *proven; /* those that hold for every row that it finds */
	List *pushed; /* those for the executor, if the input is read from its table */
} Step;

typedef struct Route
{
	List *conditions; /* on the first row alone */
	List *steps;
} Route;

/* Reads an object's rows from a time on, in one direction. */
typedef struct Walk
{
	Step *step;
	List *order; /* SortKeys */
	int start;	 /* an operand column */
} Walk;

typedef enum InputKind
{
	INPUT_QUERIES,
	INPUT_TABLE,  /* held in memory */
	INPUT_STREAM, /* read from its table */
	INPUT_LATEST,
	INPUT_MOVES,
	INPUT_HISTORY, /* the stream beneath one of those two; no part of the join */
	INPUT_NODE,	   /* the rows of a child */
	INPUT_FUNCTION /* computed from the rows at hand */
} InputKind;

typedef struct Input
{
	InputKind kind;
	Oid relation;
	Oid check_as; /* the owner of the view through which it is read, if that counts */
	char *alias;
	bool master;
	bool fused;	  /* it is a fusion's copy */
	bool sought;  /* by a step */
	bool held;	  /* its rows are in memory */
	int location; /* the column that says which evaluator a row is for; 0 if none does */
	List *base;	  /* its columns' places; these tell its rows apart */
	List *derived;
	List *policies; /* Conditions of row-level security */
	List *filter;	/* the other Conditions on it alone */
	Route *route;	/* for a change of it; NULL if that causes no results */

	/* latest and moves */
	int history;
	int object;		 /* a column of the history */
	Oid equality;	 /* its operator */
	List *order;	 /* SortKeys over the history */
	bool descending; /* the first in that order is the latest */
	int sought_object;
	Step *history_step;
	Walk earlier; /* without steps if the rows have no time */
	Walk later;

	/* a node */
	PlanNode *child;
	int child_binding; /* the column of the queries that has theirs in the child */
	Condition *link;   /* that compares those two; NULL if the child has no arguments */
	bool keeps_idle;   /* the child goes on following a binding that no query has just now */

	/* a function */
	InputSet needs;
	List *calls;	   /* FunctionCalls, whose rows go side by side */
	List *rows;		   /* or, for VALUES, a List of expressions for each row */
	bool numbers_rows; /* WITH ORDINALITY */
} Input;

/* A function in FROM, and the columns of its rows. */
typedef struct FunctionCall
{
	Expr *expr; /* or a TableFunc */
	TupleDesc desc;
} FunctionCall;

/* ORDER BY a distance with a LIMIT, over one input, for each joined row of the others. */
typedef struct Nearest
{
	int input;
	List *order; /* SortKeys; the distance is the first */
	Expr *limit;
	Expr *place; /* the distance's operands */
	Expr *focus;
	GeoFrame frame;
	List *conditions;
	List *atoms;	  /* TimeAtoms: those of the conditions by which a row grows too old */
	int clock;		  /* the column of their clock */
	List *afterwards; /* the Conditions on the rows that were chosen */
	bool keeps_state;
	int radius; /* an operand column */
	Step *within;
	Step *anywhere;
	Step *back; /* from a row to the seekers that it may suit */
} Nearest;

/* How a shape's work is shared among evaluators. */
typedef enum Placement
{
	PLACED_WHOLE,	  /* one does all */
	PLACED_BY_ANCHOR, /* each has the anchor's rows of its partitions, and what those can meet */
	PLACED_BY_CHANGE, /* all have all rows, and one joins each that changes */
	PLACED_BY_FOCUS	  /* all have all rows, and each the seekers of its partitions */
} Placement;

struct JoinPlan
{
	PlanNode node;
	const Shape *shape;
	const char *obstacle; /* why it cannot be run after all */
	Following following;
	bool is_root; /* it holds the registered queries */
	Input inputs[MAX_INPUTS];
	int ninputs;
	List *columns;
	struct derived_hash *derived; /* those of COLUMN_DERIVED, by their expressions */
	List *conditions;			  /* all there are */
	List *steps;
	List *joins;   /* the Conditions that routes check */
	List *late;	   /* those that depend on when they are evaluated, and come last */
	List *targets; /* expressions */
	List *row_keys;
	Nearest *nearest;
	bool has_window; /* its parent is one */

	int anchor; /* the input that has the most rows */
	Placement placement;
	int32 srid;	   /* of the partitions that it goes by */
	uint32 frames; /* a bit for each GeoFrame that locations are compared in */
	Step *partner; /* its input's rows live only where they can meet the anchor's */
};

/* Does every change matter, and not only a master's new row? */
static inline bool
plan_tracks_all(const JoinPlan *plan)
{
	return plan->following == FOLLOW_ALL || (plan->nearest && plan->nearest->keeps_state);
}

/* Does it have a binding for each outer row, and not only for each set of a query's own values? */
static inline bool
plan_bindings_are_rows(const JoinPlan *plan)
{
	return bms_next_member(plan->node.arguments, list_length(plan->shape->types)) >= 0;
}

static inline Column *
plan_column(const JoinPlan *plan, int place)
{
	return list_nth(plan->columns, place);
}

/* Do two sources of one join offer the same? */
extern bool source_equal(const Source *a, const Source *b);

extern InputSet plan_inputs_of(const JoinPlan *plan, Node *expr);

/* Put expressions back for the derived columns of these inputs. */
extern Expr *plan_expand(const JoinPlan *plan, Expr *expr, InputSet inputs);

/* A SELECT of a relation with nothing in it yet, which asks for no privilege. */
extern Query *plan_scan_query(Oid relation, Oid check_as);

#endif
