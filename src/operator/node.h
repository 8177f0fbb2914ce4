/*
 * node.h
 *	  What all nodes of a pipeline have in common.  README tells how they work together.
 */
#ifndef TORNADO_OPERATOR_NODE_H
#define TORNADO_OPERATOR_NODE_H

#include "nodes/execnodes.h"

#include "operator/pipeline.h"
#include "operator/row.h"

/* So many equal rows come, or if the count is negative go.  The values last only for the call. */
typedef struct Delta
{
	int32 binding;
	int64 count;
	const Datum *values;
	const bool *nulls;
	MatchJoin
		*source; /* if it comes straight from a join, which still has the rows it was made of */
} Delta;

/* An error, which takes the place of a row. */
typedef struct Fault
{
	int32 binding;
	int64 count; /* negative if a row that raised it goes */
	const char *message;
	const char *rows;	 /* JSON: the keys of the rows at fault; or NULL */
	bool is_fatal;		 /* nothing more can be said of the binding */
	bool blames_binding; /* its arguments have raised it, whatever the other rows are */
} Fault;

/* Append a member to the JSON object of those keys, which it opens.  May raise an error. */
extern void fault_append_key(StringInfo json, const RowKey *key, const Datum *values,
							 const bool *nulls);

typedef void (*Receiver)(void *arg, const Delta *row);

/* A method that is NULL does nothing, unless its comment says what happens in its place. */
typedef struct OpMethods
{
	/* A row from the child with this number.  Else it is passed on as it is. */
	void (*push)(OpNode *node, int child, const Delta *row);

	/* Likewise an error. */
	void (*fault)(OpNode *node, int child, const Fault *fault);

	/*
	 * Start following a binding, whose arguments are in the pipeline's.  Its rows come like any
	 * others, by the next settle.  Else, as for the next three, the children are asked to.
	 */
	void (*open)(OpNode *node, int32 binding);

	/* Forget a binding, without taking its rows back. */
	void (*close)(OpNode *node, int32 binding);

	/* Emit again the rows that the parent has been given for a binding. */
	void (*scan)(OpNode *node, int32 binding);

	/* Emit all that was put off, after having the children do so. */
	void (*settle)(OpNode *node);

	/* The rest are called for every node, parents first. */

	/* Forget all bindings, and read this relation anew; all, if it is QUERY_RELATION. */
	void (*reload)(OpNode *node, Oid relation);

	/* A row of a table has changed. */
	void (*apply)(OpNode *node, const Change *change);

	/* The pipeline's clocks have moved; and when on one of those it next has something to do. */
	void (*advance)(OpNode *node);
	TimestampTz (*due)(const OpNode *node, int clock);

	/* The partition map has changed. */
	void (*regroup)(OpNode *node);
} OpMethods;

/* The first member of each kind of node. */
struct OpNode
{
	const OpMethods *methods;
	const PlanNode *plan;
	Pipeline *pipeline;
	OpNode *parent;
	int number; /* among its parent's children */
	List *children;

	/* while it is being scanned, its rows go there and not to the parent */
	Receiver receiver;
	void *receiver_arg;

	/* room for the columns that the plan picks */
	Datum *picked;
	bool *picked_nulls;
};

/* The node for a plan, with those beneath it; in CurrentMemoryContext. */
extern OpNode *op_create(Pipeline *pipeline, const PlanNode *plan);

/* For each kind of node: a zeroed one of this size, which is given its children. */
extern void *op_allocate(Pipeline *pipeline, const PlanNode *plan, const OpMethods *methods,
						 Size size);
extern void op_adopt(OpNode *parent, OpNode *child);

/* To the parent.  A row has the plan's columns. */
extern void op_emit(OpNode *node, const Delta *row);
extern void op_fault(OpNode *node, const Fault *fault);

extern void op_open(OpNode *node, int32 binding);
extern void op_close(OpNode *node, int32 binding);
extern void op_settle(OpNode *node);

/* The rows go to the receiver.  Errors do not, since they have been reported when they came. */
extern void op_scan(OpNode *node, int32 binding, Receiver receiver, void *arg);

static inline OpNode *
op_child(const OpNode *node, int number)
{
	return list_nth(node->children, number);
}

/* Run a step that may raise an error for this binding.  False if it did; that has been reported. */
extern bool op_try(OpNode *node, int32 binding, int64 count, void (*call)(void *), void *arg);

/* After a guard has failed: raise its error on if other rows would fare no better. */
extern void raise_if_fatal(void);

/* The constructors that op_create() chooses among. */
extern OpNode *window_create(Pipeline *pipeline, const WindowPlan *plan);
extern OpNode *apply_create(Pipeline *pipeline, const ApplyPlan *plan);
extern OpNode *distinct_create(Pipeline *pipeline, const GroupedPlan *plan);
extern OpNode *aggregate_create(Pipeline *pipeline, const GroupedPlan *plan);
extern OpNode *top_create(Pipeline *pipeline, const GroupedPlan *plan);
extern OpNode *recompute_create(Pipeline *pipeline, const GroupedPlan *plan);

/* The root, over a child; and the child that runs a plan of the strategy general. */
extern OpNode *output_create(Pipeline *pipeline, OpNode *child);
extern OpNode *general_create(Pipeline *pipeline);

/* Have the node of the strategy general work out all its answers again. */
extern void general_outdate(OpNode *node);

#endif
