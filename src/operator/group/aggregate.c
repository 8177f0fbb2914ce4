/*
 * aggregate.c
 *	  Aggregates that can take a row back: counts, sums, averages, deviations, least and greatest.
 *
 * A group has a running state for each, and none of its rows.  Only the least and the greatest need
 * more when the row that had them goes, and keep a margin for that; see grouped.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/syscache.h"

#include "operator/group/float_sum.h"
#include "operator/group/grouped.h"
#include "operator/group/invertible.h"
#include "operator/group/ranking.h"

/* A group has only as much of the union as the aggregate's kind needs. */
typedef struct State
{
	int64 count; /* of the values */
	union
	{
		Transition *transition;
		FloatSum sum;
		Ranking ranking;
	};
} State;

typedef struct Call
{
	const Aggref *plan;
	RunningKind kind;
	int argument; /* its column, as the next is the filter's; -1 if there is none */
	int filter;
	Size offset; /* of its state in a group */
	Invertible *invertible;
	Ranker ranker;
	List *distinct_keys;  /* for DISTINCT: the group's and then the argument */
	GroupTable *distinct; /* by those */
} Call;

typedef struct Aggregate
{
	GroupedNode grouped;
	int ncalls;
	Call *calls;
	RowBuffer distinct_row;
} Aggregate;

static State *
state_of(ShownGroup *group, const Call *call)
{
	return (State *) ((char *) group + call->offset);
}

static bool
takes_row(const Call *call, const Delta *row)
{
	return (call->filter < 0 ||
			(!row->nulls[call->filter] && DatumGetBool(row->values[call->filter]))) &&
		   (call->argument < 0 || !row->nulls[call->argument]);
}

static void
rank_value(Aggregate *aggregate, ShownGroup *group, Call *call, Datum value, int64 count)
{
	ranking_count(&state_of(group, call)->ranking, &call->ranker,
				  &(Delta){0, count, &value, &(bool){false}},
				  1 + grouped_margin(&aggregate->grouped, group->key.binding));
}

static void
add_value(Aggregate *aggregate, ShownGroup *group, Call *call, Datum value, int64 count)
{
	State *state = state_of(group, call);

	state->count += count;
	if (call->kind == RUNNING_INVERTIBLE)
		invertible_add(call->invertible, &state->transition, value, count);
	else if (call->kind == RUNNING_FLOAT)
		float_sum_add(&state->sum,
					  call->plan->aggfnoid == F_SUM_FLOAT4 || call->plan->aggfnoid == F_AVG_FLOAT4
						  ? DatumGetFloat4(value)
						  : DatumGetFloat8(value),
					  count, aggregate->grouped.context);
	else if (call->kind == RUNNING_EXTREME)
		rank_value(aggregate, group, call, value, count);
}

/* The value that stands for all that are equal to it comes or goes. */
static void
add_spelling(Aggregate *aggregate, ShownGroup *group, Call *call, const Image *spelling,
			 int64 count)
{
	const RowBuffer *row = &aggregate->distinct_row;

	groups_unpack(call->distinct, spelling, row->values, row->nulls);
	add_value(aggregate, group, call, row->values[list_length(call->distinct_keys) - 1], count);
}

static void
add_distinct(Aggregate *aggregate, ShownGroup *group, Call *call, const Delta *row)
{
	KeyGroup *equals = groups_find(call->distinct, row, true);
	const Image *before = equals->count > 0 ? image_copy(group_keys(equals)) : NULL;
	const Image *after;

	groups_count(call->distinct, equals, row);
	after = equals->count > 0 ? group_keys(equals) : NULL;
	if (before && after && image_equal(before, after))
		return;
	if (before)
		add_spelling(aggregate, group, call, before, -1);
	if (after)
		add_spelling(aggregate, group, call, after, 1);
	else
		groups_remove(call->distinct, equals);
}

static void
aggregate_take(GroupedNode *node, ShownGroup *group, const Delta *row)
{
	Aggregate *aggregate = (Aggregate *) node;

	for (Call *call = aggregate->calls; call < aggregate->calls + aggregate->ncalls; call++)
	{
		if (!takes_row(call, row))
			continue;
		if (call->distinct)
			add_distinct(aggregate, group, call, row);
		else
			add_value(aggregate, group, call,
					  call->argument < 0 ? (Datum) 0 : row->values[call->argument], row->count);
	}
}

/* An average starts from 0, and so is never -0. */
static Datum
float_result(const Call *call, const State *state)
{
	double sum = float_sum_value(&state->sum, state->count);

	if (call->plan->aggfnoid == F_SUM_FLOAT4)
		return DirectFunctionCall1(dtof, Float8GetDatum(sum));
	return Float8GetDatum(
		call->plan->aggfnoid == F_SUM_FLOAT8 ? sum : (0.0 + sum) / (double) state->count);
}

static NullableDatum
result_of(const Call *call, const State *state)
{
	RBTreeIterator iterator;
	const RowBuffer *first;

	if (call->kind == RUNNING_COUNT)
		return (NullableDatum){Int64GetDatum(state->count)};
	if (state->count <= 0)
		return (NullableDatum){.isnull = true};
	if (call->kind == RUNNING_INVERTIBLE)
		return invertible_value(call->invertible, state->transition);
	if (call->kind == RUNNING_FLOAT)
		return (NullableDatum){float_result(call, state)};
	if (!state->ranking.last)
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("a function of the query gave two results for one row"));
	first = &call->ranker.order->rows[0];
	ranking_begin(&state->ranking, &iterator);
	row_unpack(first, ranked_image(ranking_next(&iterator)));
	return (NullableDatum){first->values[0]};
}

static void
aggregate_produce(GroupedNode *node, ShownGroup *group)
{
	const Aggregate *aggregate = (Aggregate *) node;
	int nkeys = list_length(node->plan->keys);

	grouped_bind_keys(node, group);
	for (int i = 0; i < aggregate->ncalls; i++)
	{
		NullableDatum result =
			result_of(&aggregate->calls[i], state_of(group, &aggregate->calls[i]));

		node->output.values[nkeys + i] = result.value;
		node->output.nulls[nkeys + i] = result.isnull;
	}
	grouped_put(node, 1);
}

static bool
aggregate_is_starved(GroupedNode *node, ShownGroup *group)
{
	const Aggregate *aggregate = (Aggregate *) node;

	for (const Call *call = aggregate->calls; call < aggregate->calls + aggregate->ncalls; call++)
		if (call->kind == RUNNING_EXTREME && !state_of(group, call)->ranking.last &&
			state_of(group, call)->ranking.beyond > 0)
			return true;
	return false;
}

static void
aggregate_forget_extremes(GroupedNode *node, ShownGroup *group)
{
	const Aggregate *aggregate = (Aggregate *) node;

	for (const Call *call = aggregate->calls; call < aggregate->calls + aggregate->ncalls; call++)
		if (call->kind == RUNNING_EXTREME)
			ranking_clear(&state_of(group, call)->ranking);
}

static void
aggregate_retake(GroupedNode *node, ShownGroup *group, const Delta *row)
{
	Aggregate *aggregate = (Aggregate *) node;

	for (Call *call = aggregate->calls; call < aggregate->calls + aggregate->ncalls; call++)
		if (call->kind == RUNNING_EXTREME && takes_row(call, row))
			rank_value(aggregate, group, call, row->values[call->argument], row->count);
}

/*
 * A group that goes with rows in it does so with its binding, and so do all distinct values of
 * that.
 */
static void
aggregate_release(GroupedNode *node, ShownGroup *group)
{
	const Aggregate *aggregate = (Aggregate *) node;

	aggregate_forget_extremes(node, group);
	for (const Call *call = aggregate->calls; call < aggregate->calls + aggregate->ncalls; call++)
	{
		dlist_head *values = call->distinct && group->key.count > 0
								 ? groups_of_binding(call->distinct, group->key.binding)
								 : NULL;

		while (values && !dlist_is_empty(values))
			groups_remove(call->distinct, dlist_head_element(KeyGroup, of_binding, values));
		if (call->kind == RUNNING_INVERTIBLE)
			invertible_free(call->invertible, &state_of(group, call)->transition);
		else if (call->kind == RUNNING_FLOAT)
			float_sum_free(&state_of(group, call)->sum);
	}
}

static void
aggregate_start(GroupedNode *node)
{
	Aggregate *aggregate = (Aggregate *) node;

	for (Call *call = aggregate->calls; call < aggregate->calls + aggregate->ncalls; call++)
		call->distinct =
			call->distinct_keys ? groups_create(call->distinct_keys, sizeof(KeyGroup)) : NULL;
}

/* Over rows that have only the aggregate's argument. */
static RowOrder *
order_of_extreme(const Aggref *call, const Var *argument)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	SortGroupClause clause = {.sortop = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop};
	SortKey key = {(Expr *) makeVar(1, 1, argument->vartype, -1, call->inputcollid, 0), &clause};

	return row_order_create(list_make1(&key), list_make1(key.expr));
}

static Size
set_up_call(Aggregate *aggregate, Call *call, const Aggref *plan)
{
	Expr *argument = plan->args ? linitial_node(TargetEntry, plan->args)->expr : NULL;
	MemoryContext context = aggregate->grouped.context;

	call->plan = plan;
	call->kind = aggregate_running_kind(plan);
	call->argument = argument ? var_place(argument) : -1;
	call->filter = plan->aggfilter ? var_place(plan->aggfilter) : -1;
	if (plan->aggdistinct && call->kind != RUNNING_EXTREME)
		call->distinct_keys =
			lappend(list_copy(aggregate->grouped.plan->keys),
					memcpy(palloc(sizeof(SortKey)),
						   &(SortKey){argument, linitial(plan->aggdistinct)}, sizeof(SortKey)));
	switch (call->kind)
	{
		case RUNNING_INVERTIBLE:
			call->invertible = invertible_create(plan, context);
			return offsetof(State, transition) + sizeof(Transition *);
		case RUNNING_FLOAT:
			return offsetof(State, sum) + sizeof(FloatSum);
		case RUNNING_EXTREME:
			call->ranker = (Ranker){order_of_extreme(plan, castNode(Var, argument)), context};
			return offsetof(State, ranking) + sizeof(Ranking);
		default:
			return offsetof(State, transition);
	}
}

OpNode *
aggregate_create(Pipeline *pipeline, const GroupedPlan *plan)
{
	static const GroupMethods methods = {
		aggregate_take,		  aggregate_produce,		 aggregate_release, aggregate_start,
		aggregate_is_starved, aggregate_forget_extremes, aggregate_retake};
	Aggregate *aggregate = grouped_allocate(pipeline, plan, &methods, sizeof(Aggregate));
	GroupedNode *node = &aggregate->grouped;

	node->has_one_group = plan->keys == NIL;
	node->group_size = sizeof(ShownGroup);
	aggregate->ncalls = list_length(plan->aggregates);
	aggregate->calls = palloc0(sizeof(Call) * aggregate->ncalls);
	aggregate->distinct_row = row_buffer_create(plan->node.columns);
	for (int i = 0; i < aggregate->ncalls; i++)
	{
		aggregate->calls[i].offset = node->group_size;
		node->group_size +=
			set_up_call(aggregate, &aggregate->calls[i], list_nth(plan->aggregates, i));
	}
	return grouped_start(node);
}
