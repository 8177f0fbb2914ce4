/*
 * recompute.c
 *	  Any other aggregate, and window functions: the executor runs them over a group that changes.
 *
 * So a group keeps its rows, and a change costs as much as the group has of those.  They are given
 * to the executor in the order in which they came, as a scan of a table that only grows would.
 * While a large group loses no row, its aggregates go on from where they were instead (fold.c).
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "operator/group/fold.h"
#include "operator/group/grouped.h"

/* A smaller group is not worth the memory of a fold. */
#define MIN_FOLDED_ROWS 32

/* A member's own bytes.  Its image is tagged with its binding, and has its group's keys. */
typedef struct GroupRow
{
	int64 count;
	int64 arrivals; /* how often its group lists it; the first ones of those may have gone */
} GroupRow;

typedef struct RecomputedGroup
{
	ShownGroup group;
	List *arrivals; /* the ids of its rows, one for each time that one came */
	bool has_lost;	/* a row, since that list was swept */
	int nfolded;	/* how many of those are in the fold; 0 if it is of no use */
	MemoryContext fold_context;
	Fold *fold;
} RecomputedGroup;

typedef struct Recompute
{
	GroupedNode grouped;
	RowBuffer input;
	RowOrder *order; /* NULL unless the rows come from a subquery that sorts them */
	Folder *folder;	 /* or NULL */
	TupleDesc desc;
	PlannedStmt *statement;
	ParamListInfo parameters;
	RowSet *rows;

	/* The executor holds nothing between groups, and is thrown away with its subtransaction. */
	MemoryContext executor_context;
	uint64 epoch;
	Tuplestorestate *group_rows;
	PlanState *executor;
} Recompute;

static GroupRow *
row_of(const Recompute *node, int32 id)
{
	return member_bytes(rowset_member(node->rows, id));
}

static void
drop_fold(RecomputedGroup *group)
{
	if (group->fold_context)
		MemoryContextDelete(group->fold_context);
	group->fold_context = NULL;
	group->nfolded = 0;
}

/* Take the rows that have gone off a group's list; or all. */
static void
sweep(Recompute *node, RecomputedGroup *group, bool all)
{
	int kept = 0;
	ListCell *cell;

	drop_fold(group);
	group->has_lost = false;
	foreach(cell, group->arrivals)
	{
		GroupRow *row = row_of(node, lfirst_int(cell));

		CHECK_FOR_INTERRUPTS();
		if (!all && row->arrivals <= row->count)
			lfirst_int(list_nth_cell(group->arrivals, kept++)) = lfirst_int(cell);
		else if (--row->arrivals == 0)
			rowset_remove(node->rows, lfirst_int(cell));
	}
	if (kept == 0)
		list_free(group->arrivals);
	group->arrivals = kept == 0 ? NIL : list_truncate(group->arrivals, kept);
}

static void
recompute_take(GroupedNode *grouped, ShownGroup *shown, const Delta *delta)
{
	Recompute *node = (Recompute *) grouped;
	RecomputedGroup *group = (RecomputedGroup *) shown;
	const Image *image = row_pack(&node->input, delta->values, delta->nulls, delta->binding);
	int32 id = rowset_find(node->rows, image);
	MemoryContext caller;

	if (id == NO_MEMBER && delta->count < 0)
		return;
	if (id == NO_MEMBER)
		id = rowset_add(node->rows, image, NULL, sizeof(GroupRow));
	group->has_lost |= delta->count < 0;
	row_of(node, id)->count += delta->count;
	row_of(node, id)->arrivals += Max(delta->count, 0);
	caller = MemoryContextSwitchTo(grouped->context);
	for (int64 i = 0; i < delta->count; i++)
		group->arrivals = lappend_int(group->arrivals, id);
	MemoryContextSwitchTo(caller);
}

static void
start_executor(Recompute *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->executor_context);
	EphemeralNamedRelation relation;
	EState *state;

	node->epoch = 0;
	MemoryContextReset(node->executor_context);
	node->group_rows = tuplestore_begin_heap(false, false, work_mem);
	relation = palloc0(sizeof(EphemeralNamedRelationData));
	relation->md = (EphemeralNamedRelationMetadataData){GROUP_ROWS, InvalidOid, node->desc};
	relation->reldata = node->group_rows;
	state = CreateExecutorState();
	state->es_plannedstmt = node->statement;
	state->es_param_list_info = node->parameters;
	state->es_snapshot = GetActiveSnapshot();
	state->es_queryEnv = create_queryEnv();
	register_ENR(state->es_queryEnv, relation);
	MemoryContextSwitchTo(state->es_query_cxt);
	node->executor = ExecInitNode(node->statement->planTree, state, 0);
	node->epoch = guard_epoch;
	MemoryContextSwitchTo(caller);
}

static int
compare_rows(const void *a, const void *b, void *arg)
{
	const Recompute *node = arg;

	CHECK_FOR_INTERRUPTS();
	return row_order_compare(
		node->order, member_image(rowset_member(node->rows, lfirst_int((const ListCell *) a))),
		member_image(rowset_member(node->rows, lfirst_int((const ListCell *) b))));
}

static void
give_rows(Recompute *node, List *ids)
{
	ListCell *cell;

	if (node->order && ids)
		qsort_arg(ids->elements, list_length(ids), sizeof(ListCell), compare_rows, node);
	memset(node->input.nulls, true, sizeof(bool) * node->input.ncolumns);
	foreach(cell, ids)
	{
		CHECK_FOR_INTERRUPTS();
		row_unpack(&node->input, member_image(rowset_member(node->rows, lfirst_int(cell))));
		tuplestore_putvalues(node->group_rows, node->desc, node->input.values, node->input.nulls);
	}
	foreach(cell, node->grouped.plan->parameters)
	{
		int place = var_place(lfirst(cell));

		node->parameters->params[foreach_current_index(cell)] = (ParamExternData){
			node->input.values[place], node->input.nulls[place], 0, exprType(lfirst(cell))};
	}
}

/* Add the rows that have come to the group's fold, and put its results in the output. */
static void
fold_rows(Recompute *node, RecomputedGroup *group, int first_column)
{
	GroupedNode *grouped = &node->grouped;
	int next = group->nfolded;
	MemoryContext caller = CurrentMemoryContext;

	if (next == 0)
	{
		drop_fold(group);
		group->fold_context =
			AllocSetContextCreate(grouped->context, "tornado fold", ALLOCSET_SMALL_SIZES);
		MemoryContextSwitchTo(group->fold_context);
		group->fold = fold_create(node->folder);
	}

	/* An error leaves it so. */
	group->nfolded = 0;
	MemoryContextSwitchTo(GetPerTupleMemoryContext(node->executor->state));
	for (; next < list_length(group->arrivals); next++)
	{
		CHECK_FOR_INTERRUPTS();
		row_unpack(&node->input,
				   member_image(rowset_member(node->rows, list_nth_int(group->arrivals, next))));
		fold_add(group->fold, &node->input);
		ResetPerTupleExprContext(node->executor->state);
	}
	MemoryContextSwitchTo(caller);
	fold_results(group->fold, grouped->output.values + first_column,
				 grouped->output.nulls + first_column);
	group->nfolded = next;
}

static void
recompute_produce(GroupedNode *grouped, ShownGroup *shown)
{
	Recompute *node = (Recompute *) grouped;
	RecomputedGroup *group = (RecomputedGroup *) shown;
	int first = grouped->plan->query->hasAggs ? list_length(grouped->plan->keys) : 0;
	int count = grouped->output.ncolumns - first;
	MemoryContext caller = CurrentMemoryContext;

	if (node->epoch != guard_epoch)
		start_executor(node);
	if (first > 0)
		grouped_bind_keys(grouped, shown);
	if (node->folder && !group->has_lost && list_length(group->arrivals) >= MIN_FOLDED_ROWS)
	{
		fold_rows(node, group, first);
		grouped_put(grouped, 1);
		return;
	}
	sweep(node, group, false);
	give_rows(node, group->arrivals);
	for (;;)
	{
		TupleTableSlot *slot;

		MemoryContextSwitchTo(node->executor->state->es_query_cxt);
		slot = ExecProcNode(node->executor);
		if (TupIsNull(slot))
			break;
		slot_getsomeattrs(slot, count);
		memcpy(grouped->output.values + first, slot->tts_values, sizeof(Datum) * count);
		memcpy(grouped->output.nulls + first, slot->tts_isnull, sizeof(bool) * count);
		MemoryContextSwitchTo(caller);
		grouped_put(grouped, 1);
	}
	tuplestore_clear(node->group_rows);
	ExecReScan(node->executor);
	MemoryContextSwitchTo(caller);
}

static void
recompute_release(GroupedNode *grouped, ShownGroup *group)
{
	sweep((Recompute *) grouped, (RecomputedGroup *) group, true);
}

static void
recompute_start(GroupedNode *grouped)
{
	((Recompute *) grouped)->rows = rowset_create(grouped->context);
}

OpNode *
recompute_create(Pipeline *pipeline, const GroupedPlan *plan)
{
	static const GroupMethods methods = {recompute_take, recompute_produce, recompute_release,
										 recompute_start};
	Recompute *node = grouped_allocate(pipeline, plan, &methods, sizeof(Recompute));

	node->grouped.group_size = sizeof(RecomputedGroup);
	node->grouped.has_one_group = plan->query->hasAggs && !plan->keys;
	node->input = row_buffer_create(plan->inputs);
	node->order = plan->order ? row_order_create(plan->order, plan->inputs) : NULL;
	node->folder = plan->query->hasAggs && !plan->order ? folder_create(plan->aggregates) : NULL;
	node->desc = ExecTypeFromExprList(plan->inputs);
	node->statement = pg_plan_query(copyObjectImpl(plan->query), NULL, 0, NULL);
	node->parameters = makeParamList(list_length(plan->parameters));
	node->executor_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado executor", ALLOCSET_START_SMALL_SIZES);
	return grouped_start(&node->grouped);
}
