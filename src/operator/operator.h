/*
 * operator.h
 *	  What the operators of a pipeline share.
 *
 *	  table's change -> [objects] -> side -> join -> [nearest] -> [window] -> output
 *
 * No row is passed as an argument.  An operator "binds" a row by putting its values in the frame,
 * the plan's one wide row, and calls the next with a count: how many such rows come, or, if
 * negative, go.
 */
#ifndef TORNADO_OPERATOR_H
#define TORNADO_OPERATOR_H

#include "nodes/execnodes.h"

#include "feed/json.h"
#include "feed/result.h"
#include "operator/pipeline.h"
#include "operator/squeeze.h"
#include "query/plan.h"

typedef struct Store Store;
typedef struct Table Table;
typedef struct Objects Objects;
typedef struct Window Window;
typedef struct Seekers Seekers;
typedef struct General General;

/* What may be special about a row. */
#define ROW_BROKEN 0x1 /* a derived column raised an error, and is NULL in its place */
#define ROW_RAISES 0x2 /* its filter raised one */
#define ROW_LOOSE 0x4  /* a key may find it though a proven condition does not hold */

/* An input, and the row of it that is bound. */
typedef struct Side
{
	Pipeline *pipeline;
	const Input *input;
	int number;
	int nbase;
	LayoutColumn *base;
	int nderived;
	LayoutColumn *derived;
	Squeezer *base_squeezer;
	Squeezer *derived_squeezer;
	MemoryContext scratch; /* for what lasts as long as a row is bound */
	int flags;
	int32 stored; /* the row's id in the store, or -1 */

	/* Columns added after a change that has yet to pass.  They count as NULL until the reload. */
	Bitmapset *absent;

	Store *store; /* if its rows are in memory */
	Table *table; /* if they are read from their table */
	Objects *objects;
	uint64 alterations;	 /* its share of the pipeline's */
	const Step *scouted; /* the first of its route, if that can be taken ahead of time */
} Side;

typedef struct Output
{
	RowWriter *writer;
	Datum *values;
	bool *nulls;
	StringInfoData json;
	bool muted;
	bool mutes_errors;
	int64 allowance; /* how many more results this change may have */
	List *doomed;	 /* ids, as int64 pointers, of the queries that have failed in this change */

	bool recalls; /* results are noted; see recall.c */
	StringInfoData recalled;

	/* the last result, if it is a remove that the next may cancel */
	StringInfoData removed;
	int64 removed_query;
	uint32 removed_change;
	uint64 removed_start;
} Output;

/* A sample of the rows that a pipeline holds for its stream's rows to meet. */
typedef struct EntrySurvey
{
	Sample *entries;
	int count;
	bool is_outdated;
	TimestampTz next; /* it is not taken again before */
} EntrySurvey;

struct Pipeline
{
	int64 id;
	MemoryContext context;
	MemoryContext scratch; /* for one change */
	const Shape *shape;
	const ShapePlan *plan; /* NULL if there is none */
	char *failure;		   /* why, unless that is of no interest to anyone */
	Identity identity;
	bool stale;		 /* the catalogs have changed in a way that may concern the plan */
	bool redefined;	 /* a function that it calls has */
	List *watched;	 /* hash values of those functions */
	uint32 own_hash; /* of the shape's */
	bool watches_all;
	bool is_evicted;
	bool reads_models; /* it has consulted one, so what it holds may depend on that */
	bool prepared;	   /* the sides are loaded */
	FmgrInfo *parsers; /* of the arguments */

	/* the frame */
	Datum *values;
	bool *nulls;
	ExprContext *expressions;
	struct compiled_hash *compiled;
	struct shortcuts_hash *shortcuts;
	List *spatial;	   /* the compiled expressions that may have shortcuts */
	InputSet broken;   /* the inputs whose bound rows are ROW_BROKEN */
	const char *error; /* raised for the bound rows; it counts if nothing else rules them out */
	Spot home;		   /* of their result, if there is a window; see placement.c */

	Side sides[MAX_INPUTS];
	Window *window;
	Seekers *seekers;
	General *general;
	Output output;
	EntrySurvey survey;
	uint64 alterations; /* rises with all that may change what a row is joined with */
	int64 work;			/* so far, as partition/load.h counts it */

	/* where it is */
	const Round *round;
	const Change *change;
	Side *restated; /* the side of a fusion whose update is being matched, or NULL */
	uint32 number;	/* under which results go out */
	uint64 mark;	/* where the change's results begin */
	TimestampTz wall;
	List *clocks; /* Columns */
	TimestampTz *seen;
	int64 *turn_offsets; /* by condition: from its hint to its last turn */
};

/* Only the first so many rows in an order are needed. */
typedef struct ScanLimit
{
	List *order; /* SortKeys */
	int64 count;
} ScanLimit;

typedef void (*RowCallback)(Pipeline *pipeline, int64 count, void *arg);

/* A muted pipeline joins nothing, unless it has to know the results for later. */
static inline bool
pipeline_is_dormant(const Pipeline *pipeline)
{
	return pipeline->round->muted && !plan_holds_results(pipeline->plan);
}

/* frame.c: evaluation over the bound rows */
extern void frame_init(Pipeline *pipeline);
extern void frame_layout(const Pipeline *pipeline, List *places, LayoutColumn **columns,
						 int *count);

/* These may raise errors: call them under frame_try(). */
extern Datum frame_value(Pipeline *pipeline, Expr *expr, bool *is_null);
extern bool frame_holds(Pipeline *pipeline, Expr *expr);

/*
 * False if the call raised an error.  One that other rows would meet too fails the bound query if
 * the call depends on it, and else the whole pipeline; frame_doomed() tells the first.
 */
extern bool frame_try(Pipeline *pipeline, InputSet inputs, void (*call)(void *), void *arg);
extern bool frame_doomed(const Pipeline *pipeline, InputSet inputs);

/* Make the error of the last frame_try() that of the bound rows. */
extern void frame_note_error(Pipeline *pipeline);

/* Do the Conditions hold, other than the skipped ones?  One that raises an error counts as true. */
extern bool frame_check(Pipeline *pipeline, List *conditions, List *skipped);
extern bool frame_check_one(Pipeline *pipeline, const Condition *condition);

/* A stored row is gone; with -1, all of the side's. */
extern void frame_forget(Pipeline *pipeline, int input, int32 stored);

/* side.c: one input's rows */
extern void side_init(Pipeline *pipeline, int number);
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
extern int32 side_change(Side *side, int sign, bool joins);

/* The stored row with this id goes, which saves looking for it. */
extern void side_remove(Side *side, int32 stored, bool joins);

/* A change of the side's relation. */
extern void side_apply(Side *side, const Change *change);

/* scout.c: searching for several new rows at once */
extern const Step *scout_step(const Side *side);
extern void scout_ahead(Side *side, const Change *change);

/* join.c */
extern void join_rows(Side *side, const Step *step, const ScanLimit *limit, RowCallback callback,
					  void *arg);
extern void join_from(Side *side, int64 count);

/* A RowCallback that puts the side's rows in a spool, as images; its argument is one of these. */
typedef struct SideSpool
{
	const Side *side;
	Spool *spool;
} SideSpool;

extern void join_spool_row(Pipeline *pipeline, int64 count, void *arg);

/* output.c */
extern void output_init(Pipeline *pipeline, List *targets);
extern QueryRef output_query(const Pipeline *pipeline);
extern void output_result(Pipeline *pipeline, const QueryRef *query, ResultKind kind,
						  const char *data, int length);
extern void output_rows(Pipeline *pipeline, const QueryRef *query, int64 count, const char *data,
						int length);

/* Write the bound rows' output to output.json; else, if rows come, report their error. */
extern bool output_project(Pipeline *pipeline, int64 count);
extern void output_error(Pipeline *pipeline, const char *message);
extern void output_fail(Pipeline *pipeline, const char *message);

/* Check the late conditions, and then send the result. */
extern void output_finish(Pipeline *pipeline, int64 count);

#endif
