/*
 * join.h
 *	  What the files of the join node share.
 *
 *	  table's change -> [objects] -> side -> route -> [nearest] -> parent
 *
 * Within a join no row is passed as an argument.  A row is "bound" by putting its values in the
 * frame, the plan's one wide row, and is then passed on as a count: how many such rows come, or, if
 * negative, go.
 */
#ifndef TORNADO_JOIN_H
#define TORNADO_JOIN_H

#include "nodes/execnodes.h"

#include "operator/join/compact.h"
#include "operator/node.h"
#include "query/plan/join_plan.h"

typedef struct Store Store;
typedef struct Table Table;
typedef struct Objects Objects;
typedef struct Seekers Seekers;
typedef struct Child Child;
typedef struct Function Function;

/* What may be special about a row. */
#define ROW_BROKEN 0x1	/* a derived column raised an error, and is NULL in its place */
#define ROW_RAISES 0x2	/* its filter raised one */
#define ROW_LOOSE 0x4	/* a key may find it though a proven condition does not hold */
#define ROW_PENDING 0x8 /* a query that has yet to be given its answer, and so meets no change */

/* An input, and the row of it that is bound. */
typedef struct Side
{
	MatchJoin *join;
	const Input *input;
	int number;
	int nbase;
	LayoutColumn *base;
	int nderived;
	LayoutColumn *derived;
	Compactor *base_compactor;
	Compactor *derived_compactor;
	MemoryContext scratch; /* for what lasts as long as a row is bound */
	int flags;
	bool is_filed; /* the sieve may have the clauses of its store's rows */
	int32 stored;  /* the row's id in the store, or -1 */

	/* Columns added after a change that has yet to pass.  They count as NULL until the reload. */
	Bitmapset *absent;

	Store *store; /* if its rows are in memory */
	Table *table; /* if they are read from their table */
	Objects *objects;
	Child *child;
	Function *function;
	uint64 alterations;		/* its share of the join's */
	const Step *prefetched; /* the first of its route, if that can be taken ahead of time */
} Side;

typedef struct Recall Recall;

/*
 * Gathers the outputs for a Recall.  With more of those, memory would cost more than joining does.
 */
typedef struct Recorder
{
	Recall *recall; /* NULL unless it is at work */
	bool has_error;
	uint32 size;
	int64 rows[32];
} Recorder;

/* A sample of the rows that a join holds for its stream's rows to meet. */
typedef struct EntrySurvey
{
	Sample *entries;
	int count;
	bool is_outdated;
	TimestampTz next; /* it is not taken again before */
} EntrySurvey;

struct MatchJoin
{
	OpNode node;
	Pipeline *pipeline;
	const JoinPlan *plan;
	MemoryContext context;

	/* the frame */
	Datum *values;
	bool *nulls;
	ExprContext *expressions;
	struct compiled_hash *compiled;
	struct shortcuts_hash *shortcuts;
	InputSet prepared; /* the inputs that have had any of those */
	List *spatial;	   /* the compiled expressions that may have shortcuts */
	List *clocks;	   /* Columns */
	InputSet broken;   /* the inputs whose bound rows are ROW_BROKEN */
	InputSet unknown;  /* the functions that have raised an error, and have NULLs for a row */
	const char *error; /* raised for the bound rows; it counts if nothing else rules them out */
	Spot home;		   /* of their result, if there is a window; see placement.c */
	int32 binding;	   /* of the bound query */

	/* its rows, on their way to the parent */
	RowBuffer output;
	bool computes_outputs; /* they are not all plain columns */
	Recorder recorder;

	/* its queries */
	PerBinding stored;			/* unless it is the root: for each binding, its id in the store */
	List *pending;				/* the store's ids of those that may be ROW_PENDING */
	bool answers;				/* it is only those that are joined just now */
	List *doomed;				/* ids, as int64 pointers, of those that have failed */
	FmgrInfo *parsers;			/* of the arguments of registered ones */
	struct QueryReader *reader; /* see registered.c */

	Seekers *seekers;
	bool takes_back; /* the row being joined is one that the change replaces, and has no forecast */
	Side *restated;	 /* the side of a fusion whose update is being matched, or NULL */
	EntrySurvey survey;
	uint64 alterations; /* rises with all that may change what a row is joined with */
	int64 work;			/* so far, as partition/load.h counts it */
	Side sides[FLEXIBLE_ARRAY_MEMBER];
};

/* Only the first so many rows in an order are needed. */
typedef struct ScanLimit
{
	List *order; /* SortKeys */
	int64 count;
} ScanLimit;

typedef void (*RowCallback)(MatchJoin *join, int64 count, void *arg);

/* join.c */
extern MatchJoin *join_create(Pipeline *pipeline, const JoinPlan *plan);

/* Work out the bound rows' outputs; else report their error. */
extern bool join_project(MatchJoin *join, int64 count);
extern void join_emit_image(MatchJoin *join, const Image *outputs, int64 count);
extern Image *join_pack_outputs(const MatchJoin *join);

/* Check the late conditions, and then pass the bound rows' outputs on. */
extern void join_finish(MatchJoin *join, int64 count);

/* fault.c: an error of the rows that are bound for these inputs; one that ends the bound query */
extern void join_report(MatchJoin *join, InputSet inputs, const char *message, int64 count);
extern void join_fail(MatchJoin *join, const char *message);
extern void join_doom(MatchJoin *join, int64 query);

/* The primary keys of those rows, as JSON; NULL if there are none. */
extern char *join_row_keys(MatchJoin *join, InputSet inputs);

/* frame.c: evaluation over the bound rows */
extern void frame_init(MatchJoin *join);
extern void frame_layout(const MatchJoin *join, List *places, LayoutColumn **columns, int *count);

/* These may raise errors: call them under frame_try(). */
extern Datum frame_value(MatchJoin *join, Expr *expr, bool *is_null);
extern bool frame_holds(MatchJoin *join, Expr *expr);

/*
 * False if the call raised an error.  One that other rows would meet too fails the bound query if
 * the call depends on it, and else the whole pipeline; frame_doomed() tells the first.
 */
extern bool frame_try(MatchJoin *join, InputSet inputs, void (*call)(void *), void *arg);
extern bool frame_doomed(const MatchJoin *join, InputSet inputs);

/* Make the error of the last frame_try() that of the bound rows. */
extern void frame_note_error(MatchJoin *join);

/* Do the Conditions hold, other than the skipped ones?  One that raises an error counts as true. */
extern bool frame_check(MatchJoin *join, List *conditions, List *skipped);
extern bool frame_check_one(MatchJoin *join, const Condition *condition);

/* A stored row is gone; with -1, all of the side's. */
extern void frame_forget(MatchJoin *join, int input, int32 stored);

/* side.c: one input's rows */
extern void side_init(MatchJoin *join, int number);
extern void side_set_flags(Side *side, int flags, int32 stored);
extern void side_bind_row(Side *side, const Row *row);
extern void side_bind_image(Side *side, const Image *image);
extern Image *side_pack(const Side *side);
extern Image *side_pack_for_store(const Side *side);
extern void side_note_absent(Side *side, const Row *row);

/* Apply the policies and the filter to the bound row, and derive its other columns. */
extern bool side_admit(Side *side);

/* Read the side's rows anew, as of the change at hand. */
extern void side_load(Side *side);

/* If it is read from its table, forget what is known of the changes that wait. */
extern void side_reopen(Side *side);

/* The bound row comes or goes; is it to cause results?  Returns its id in the store, or -1. */
extern int32 side_change(Side *side, int64 count, bool joins);

/* The stored row with this id goes, which saves looking for it. */
extern void side_remove(Side *side, int32 stored, bool joins);

/* Does a row of the side that comes or goes just now cause results? */
extern bool side_is_joined(const Side *side);

/* A change of the side's relation. */
extern void side_apply(Side *side, const Change *change);

/* prefetch.c: searching for several new rows at once */
extern const Step *prefetch_step(const Side *side);
extern void prefetch_ahead(Side *side, const Change *change);

/* route.c */
extern void join_rows(Side *side, const Step *step, const ScanLimit *limit, RowCallback callback,
					  void *arg);
extern void join_from(Side *side, int64 count);

/* A RowCallback that puts the side's rows in a spool, as images; its argument is one of these. */
typedef struct SideSpool
{
	const Side *side;
	Spool *spool;
} SideSpool;

extern void join_spool_row(MatchJoin *join, int64 count, void *arg);

#endif
