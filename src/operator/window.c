/*
 * window.c
 *	  Filters and projects rows by a clock, and does so again whenever that changes the outcome.
 *
 * A row is held only while it has such a moment ahead, so memory follows the window and not the
 * stream.  What was passed on for a row is not kept: it is worked out again, for the time at which
 * the row was last looked at.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "operator/join/placement.h"
#include "operator/turn.h"

/* Its image has the child's columns and then its home, and is tagged with its binding. */
typedef struct TimedRow
{
	HeldRow held; /* in its binding's list */
	pairingheap_node heap;
	TimestampTz seen_at;
	TimestampTz due;
} TimedRow;

typedef struct Window
{
	OpNode node;
	const WindowPlan *plan;
	ExprContext *expressions; /* over the child's columns, the clock, and the home */
	RowBuffer row;			  /* those, less the clock */
	int clock;				  /* its place */
	ExprState *condition;
	List *targets; /* ExprStates */
	RowBuffer output;
	Turns *turns;
	TimestampTz now;
	MemoryContext scratch;

	MemoryContext context; /* of the rest */
	RowSet *rows;
	PerBinding rows_of_binding; /* dlist_heads */
	pairingheap *heap;
} Window;

typedef struct Evaluation
{
	Window *window;
	bool holds;
} Evaluation;

static int
compare_due(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return timestamp_cmp_internal(pairingheap_const_container(TimedRow, heap, b)->due,
								  pairingheap_const_container(TimedRow, heap, a)->due);
}

static void
evaluate_row(void *arg)
{
	Evaluation *evaluation = arg;
	Window *window = evaluation->window;
	ListCell *cell;

	evaluation->holds = ExecQual(window->condition, window->expressions);
	foreach(cell, evaluation->holds ? window->targets : NIL)
		window->output.values[foreach_current_index(cell)] = ExecEvalExpr(
			lfirst(cell), window->expressions, &window->output.nulls[foreach_current_index(cell)]);
}

/* Pass the row at hand on, if it is in the window at this time. */
static void
emit_as_of(Window *window, TimestampTz time, int32 binding, int64 count)
{
	Evaluation evaluation = {window};

	window->row.values[window->clock] = TimestampTzGetDatum(time);
	if (op_try(&window->node, binding, count, evaluate_row, &evaluation) && evaluation.holds)
		op_emit(&window->node,
				&(Delta){binding, count, window->output.values, window->output.nulls});
	window->row.values[window->clock] = TimestampTzGetDatum(window->now);
	ResetExprContext(window->expressions);
}

/* A row's home says whose it is, should the evaluators' regions change while it is held. */
static void
bind_row(Window *window, const Delta *row)
{
	Spot home = window->node.pipeline->queries->home;

	memcpy(window->row.values, row->values, sizeof(Datum) * window->clock);
	memcpy(window->row.nulls, row->nulls, sizeof(bool) * window->clock);
	window->row.values[window->clock + 1] = Float8GetDatum(home.x);
	window->row.values[window->clock + 2] = Float8GetDatum(home.y);
}

static void
remove_row(Window *window, TimedRow *row)
{
	pairingheap_remove(window->heap, &row->heap);
	held_row_remove(window->rows, &row->held);
}

/*
 * A row that goes, is not held, and has a turn ahead has left the window already.  That happens
 * where the window's edge steps back, as one of months does.
 */
static void
window_push(OpNode *node, int child, const Delta *delta)
{
	Window *window = (Window *) node;
	const Image *image;
	TimedRow *row = NULL;
	TimestampTz due;
	int32 id;

	bind_row(window, delta);
	image = row_pack(&window->row, window->row.values, window->row.nulls, delta->binding);
	id = rowset_find(window->rows, image);
	if (id != NO_MEMBER)
	{
		row = member_bytes(rowset_member(window->rows, id));
		emit_as_of(window, row->seen_at, delta->binding, delta->count);
		row->held.count += delta->count;
		if (row->held.count <= 0)
			remove_row(window, row);
		return;
	}
	due = turns_next(window->turns);
	if (delta->count > 0 || due == DT_NOEND)
		emit_as_of(window, window->now, delta->binding, delta->count);
	if (delta->count < 0 || due == DT_NOEND)
		return;
	row = held_row_enter(window->rows, per_binding(&window->rows_of_binding, delta->binding), image,
						 sizeof(TimedRow));
	row->held.count = delta->count;
	row->seen_at = window->now;
	row->due = due;
	pairingheap_add(window->heap, &row->heap);
}

static TimestampTz
window_due(const OpNode *node, int clock)
{
	const Window *window = (const Window *) node;

	if (clock != window->plan->clock || pairingheap_is_empty(window->heap))
		return DT_NOEND;
	return pairingheap_container(TimedRow, heap, pairingheap_first(window->heap))->due;
}

/* The row is out of the heap.  One that has become another evaluator's is dropped in silence. */
static void
turn_row(Window *window, TimedRow *row)
{
	const Image *image = held_row_image(window->rows, &row->held);
	MatchJoin *queries = window->node.pipeline->queries;

	row_unpack(&window->row, image);
	queries->home = (Spot){DatumGetFloat8(window->row.values[window->clock + 1]),
						   DatumGetFloat8(window->row.values[window->clock + 2])};
	row->due = DT_NOEND;
	if (placement_has_spot(queries, queries->home))
	{
		emit_as_of(window, row->seen_at, row_tag(image), -row->held.count);
		emit_as_of(window, window->now, row_tag(image), row->held.count);
		row->seen_at = window->now;
		row->due = turns_next(window->turns);
	}
	if (row->due == DT_NOEND)
		held_row_remove(window->rows, &row->held);
	else
		pairingheap_add(window->heap, &row->heap);
}

static void
window_advance(OpNode *node)
{
	Window *window = (Window *) node;
	MemoryContext caller = MemoryContextSwitchTo(window->scratch);

	window->now = node->pipeline->now[window->plan->clock];
	window->row.values[window->clock] = TimestampTzGetDatum(window->now);
	while (window_due(node, window->plan->clock) <= window->now)
	{
		CHECK_FOR_INTERRUPTS();
		turn_row(window,
				 pairingheap_container(TimedRow, heap, pairingheap_remove_first(window->heap)));
		MemoryContextReset(window->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
window_close(OpNode *node, int32 binding)
{
	Window *window = (Window *) node;
	dlist_head *rows = per_binding(&window->rows_of_binding, binding);

	while (!dlist_is_empty(rows))
	{
		CHECK_FOR_INTERRUPTS();
		remove_row(window, dlist_head_element(TimedRow, held.link, rows));
	}
	op_close(op_child(node, 0), binding);
}

static void
emit_scanned(void *arg, const Delta *row)
{
	Window *window = arg;

	bind_row(window, row);
	emit_as_of(window, window->now, row->binding, row->count);
}

static void
window_scan(OpNode *node, int32 binding)
{
	op_scan(op_child(node, 0), binding, emit_scanned, node);
}

static void
window_reload(OpNode *node, Oid relation)
{
	Window *window = (Window *) node;
	MemoryContext caller = MemoryContextSwitchTo(window->context);

	MemoryContextReset(window->context);
	window->rows = rowset_create(window->context);
	window->rows_of_binding = (PerBinding){window->context, sizeof(dlist_head)};
	window->heap = pairingheap_allocate(compare_due, NULL);
	MemoryContextSwitchTo(caller);
}

OpNode *
window_create(Pipeline *pipeline, const WindowPlan *plan)
{
	static const OpMethods methods = {.push = window_push,
									  .close = window_close,
									  .scan = window_scan,
									  .reload = window_reload,
									  .advance = window_advance,
									  .due = window_due};
	Window *window = op_allocate(pipeline, &plan->node, &methods, sizeof(Window));
	List *columns = op_child(&window->node, 0)->plan->outputs;
	Const *coordinate = makeNullConst(FLOAT8OID, -1, InvalidOid);
	TupleTableSlot *slot;

	window->plan = plan;
	window->clock = list_length(columns);
	window->expressions = row_context_create(
		list_concat_copy(columns, list_make3(makeNullConst(TIMESTAMPTZOID, -1, InvalidOid),
											 coordinate, coordinate)));
	slot = window->expressions->ecxt_scantuple;
	memset(slot->tts_isnull, false, sizeof(bool) * (window->clock + 3));
	window->row = row_buffer_create(list_concat_copy(columns, list_make2(coordinate, coordinate)));
	window->row.layout[window->clock].place++;
	window->row.layout[window->clock + 1].place++;
	window->row.values = slot->tts_values;
	window->row.nulls = slot->tts_isnull;
	window->condition = ExecInitQual(plan->conditions, NULL);
	window->targets = ExecInitExprList(plan->targets, NULL);
	window->output = row_buffer_create(plan->targets);
	window->turns = turns_create(plan->atoms, window->expressions, window->clock);
	window->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado row", ALLOCSET_START_SMALL_SIZES);
	window->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado window", ALLOCSET_START_SMALL_SIZES);
	window_reload(&window->node, QUERY_RELATION);
	return &window->node;
}
