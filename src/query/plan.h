/*
 * plan.h
 *	  How a shape is evaluated change by change.
 *
 * An indexed plan is a join of inputs, the first of which is the shape's registered queries, with
 * a row for each and a column for each lifted constant.  Every expression is over one wide row
 * that has the columns of all inputs: a Var's attribute number is its place in ShapePlan.columns,
 * from 1.
 */
#ifndef TORNADO_PLAN_H
#define TORNADO_PLAN_H

#include "geo/geo.h"
#include "query/shape.h"
#include "query/survey.h"
#include "text/text.h"

#define MAX_INPUTS 24
#define QUERIES 0 /* the input */

/* A bit for each input, and one for depending on when it is evaluated. */
typedef uint32 InputSet;

#define INPUT_BIT(input) ((InputSet) 1 << (input))
#define NOW_BIT INPUT_BIT(MAX_INPUTS)

/* The first columns are those of a query, in this order; its arguments follow. */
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
	AttrNumber attnum;
	Expr *expr; /* of a derived column, over base ones */
	Oid clock;	/* a stream, or WALL_CLOCK */
	Var *var;
} Column;

/* One conjunct. */
typedef struct Condition
{
	Expr *original; /* over base columns */
	Expr *expr;		/* the same, using derived ones */
	InputSet inputs;
	int number; /* its place in ShapePlan.conditions */
} Condition;

/* What the rows that are already joined offer for finding more: places, terms or a key. */
typedef enum SourceKind
{
	SOURCE_PLACE,
	SOURCE_TEXT,
	SOURCE_EQUAL
} SourceKind;

typedef struct Source
{
	SourceKind kind;
	Expr *value;
	Expr *distance; /* or NULL */
	GeoFrame frame;
	TermKind terms;
	Oid hash_function;
	Oid collation;
} Source;

/* What a stored row asks of those sources. */
typedef enum KeyKind
{
	KEY_AND,
	KEY_OR,
	KEY_FLAG, /* nothing if its value is true; else it cannot be satisfied */
	KEY_PLACE,
	KEY_TEXT,
	KEY_EQUAL,
	KEY_ANY /* equal to an element of its value */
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
} Key;

/* Finds the rows of one input that join with those at hand. */
typedef struct Step
{
	int number; /* its place in ShapePlan.steps */
	int input;
	InputSet stored; /* that input; or all of a seeker's */
	Key *key;		 /* NULL to go through all rows */
	List *sources;
	List *signature; /* equal for the steps that can share an index */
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

typedef struct SortKey
{
	Expr *expr;
	SortGroupClause *clause;
} SortKey;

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
	INPUT_HISTORY /* the stream beneath one of those two; no part of the join */
} InputKind;

typedef struct Input
{
	InputKind kind;
	Oid relation;
	char *alias;
	bool master;
	bool fused;	  /* it is a fusion's copy */
	bool sought;  /* by a step */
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
} Input;

/* A condition that time turns true once, or false once. */
typedef struct TimeBound
{
	Condition *condition;
	bool expiring;
	int hint; /* a column with a time that the turn is likely a fixed way from, or -1 */
} TimeBound;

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
	List *bounds;	  /* TimeBounds among those, all expiring */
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

typedef struct ShapePlan
{
	const Shape *shape;
	Survey *survey;
	const char *general; /* why it cannot be indexed; NULL if it is */
	List *readings;		 /* if so and it emits 'matches', as from masters_replace() */
	Input inputs[MAX_INPUTS];
	int ninputs;
	List *columns;
	List *conditions; /* all there are */
	List *steps;
	List *joins;   /* the Conditions that routes check */
	List *late;	   /* those that depend on when they are evaluated, and come last */
	List *targets; /* TargetEntries */
	List *bounds;  /* TimeBounds: under 'changes', the late conditions */
	int clock;	   /* the column of their clock, or of that of the nearest; else 0 */
	Nearest *nearest;
	bool has_policies;

	int anchor; /* the input that has the most rows */
	Placement placement;
	int32 srid;	   /* of the partitions that it goes by */
	uint32 frames; /* a bit for each GeoFrame that locations are compared in */
	Step *partner; /* its input's rows live only where they can meet the anchor's */
} ShapePlan;

/* As the current role, whose privileges are checked if the plan is indexed. */
extern ShapePlan *plan_shape(const Shape *shape);

/* What evaluators run.  For a sharded shape they only hold the queries, to fail them if need be. */
extern ShapePlan *plan_to_run(const Shape *shape);

/* Would the two evaluate the same? */
extern bool plan_equal(const ShapePlan *a, const ShapePlan *b);

/* Does every change matter, and not only a master's new row? */
static inline bool
plan_tracks_all(const ShapePlan *plan)
{
	return (plan->shape->changes && !plan->shape->sharded) ||
		   (plan->nearest && plan->nearest->keeps_state);
}

/* Does it remember results, which are known only from having joined every change? */
static inline bool
plan_holds_results(const ShapePlan *plan)
{
	return plan->bounds || (plan->nearest && plan->nearest->keeps_state);
}

static inline Column *
plan_column(const ShapePlan *plan, int place)
{
	return list_nth(plan->columns, place);
}

static inline int
var_place(const Expr *var)
{
	return ((const Var *) var)->varattno - 1;
}

extern InputSet plan_inputs_of(const ShapePlan *plan, Node *expr);

/* Put expressions back for the derived columns of these inputs. */
extern Expr *plan_expand(const ShapePlan *plan, Expr *expr, InputSet inputs);

/* A SELECT of a relation with nothing in it yet, which asks for no privilege. */
extern Query *plan_scan_query(Oid relation);

#endif
