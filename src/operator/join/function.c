/*
 * function.c
 *	  An input of a join whose rows are computed from those at hand: functions in FROM, or VALUES.
 *
 * All rows are computed before any is joined, since no executor may be running when a guard fails.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "operator/join/function.h"
#include "operator/join/table_function.h"

/* The values of one column. */
typedef struct ColumnValues
{
	Datum *values;
	bool *nulls;
	int count;
} ColumnValues;

struct Function
{
	Side *side;
	int ncolumns; /* less the ordinality */
	ColumnValues *columns;
	LayoutColumn *types;
	MemoryContext rows_context;
	MemoryContext arguments_context;

	/* made anew after an error, which may leave a call half done */
	MemoryContext calls_context;
	ExprContext *expressions;
	List *states; /* for each call: a SetExprState, a TableFunction, or NULL for unnest() */
};

Function *
function_create(Side *side)
{
	const Input *input = side->input;
	Function *function = palloc0(sizeof(Function));
	List *types = NIL;
	ListCell *cell;

	foreach(cell, input->calls)
	{
		TupleDesc desc = ((FunctionCall *) lfirst(cell))->desc;

		for (int i = 0; i < desc->natts; i++)
			types = lappend_oid(types, TupleDescAttr(desc, i)->attisdropped
										   ? INT4OID
										   : TupleDescAttr(desc, i)->atttypid);
	}
	function->side = side;
	function->ncolumns = input->rows ? list_length(linitial(input->rows)) : list_length(types);
	function->columns = palloc(sizeof(ColumnValues) * function->ncolumns);
	function->types = palloc(sizeof(LayoutColumn) * list_length(types));
	foreach(cell, types)
		layout_column_init(&function->types[foreach_current_index(cell)], lfirst_oid(cell), 0);
	function->rows_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado function", ALLOCSET_START_SMALL_SIZES);
	function->arguments_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado arguments", ALLOCSET_SMALL_SIZES);
	function->calls_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado calls", ALLOCSET_SMALL_SIZES);
	return function;
}

/* That is by far the commonest, and taking an array apart needs no tuplestore. */
static bool
is_plain_unnest(const FunctionCall *call)
{
	return IsA(call->expr, FuncExpr) && ((FuncExpr *) call->expr)->funcid == F_UNNEST_ANYARRAY &&
		   call->desc->natts == 1 &&
		   TupleDescAttr(call->desc, 0)->atttypid == exprType((Node *) call->expr);
}

static void *
prepare_call(const Function *function, const FunctionCall *call)
{
	if (IsA(call->expr, TableFunc))
		return table_function_create(call);
	return is_plain_unnest(call)
			   ? NULL
			   : ExecInitTableFunctionResult(call->expr, function->expressions, NULL);
}

static void
prepare_calls(Function *function)
{
	MemoryContext caller = MemoryContextSwitchTo(function->calls_context);
	List *states = NIL;
	ListCell *cell;

	MemoryContextReset(function->calls_context);
	function->expressions = CreateStandaloneExprContext();
	function->expressions->ecxt_scantuple = function->side->join->expressions->ecxt_scantuple;
	foreach(cell, function->side->input->calls)
		states = lappend(states, prepare_call(function, lfirst(cell)));
	function->states = states;
	MemoryContextSwitchTo(caller);
}

static void
make_columns(ColumnValues *columns, int ncolumns, int64 count)
{
	for (int i = 0; i < ncolumns; i++)
		columns[i] = (ColumnValues){palloc(sizeof(Datum) * count), palloc(sizeof(bool) * count),
									(int) count};
}

static void
unnest(Function *function, const FunctionCall *call, int place)
{
	const LayoutColumn *type = &function->types[place];
	ColumnValues *column = &function->columns[place];
	bool is_null;
	Datum array =
		frame_value(function->side->join, linitial(((FuncExpr *) call->expr)->args), &is_null);

	column->count = 0;
	if (!is_null)
		deconstruct_array(DatumGetArrayTypeP(array), type->type, type->length, type->by_value,
						  type->align, &column->values, &column->nulls, &column->count);
}

static void
call_function(Function *function, const FunctionCall *call, void *state, int place)
{
	ColumnValues *columns = &function->columns[place];
	TupleTableSlot *slot = MakeSingleTupleTableSlot(call->desc, &TTSOpsMinimalTuple);
	Tuplestorestate *rows =
		IsA(call->expr, TableFunc)
			? table_function_run(state, function->side->join)
			: ExecMakeTableFunctionResult(state, function->expressions, function->arguments_context,
										  call->desc, false);

	make_columns(columns, call->desc->natts, tuplestore_tuple_count(rows));
	tuplestore_rescan(rows);
	for (int row = 0; tuplestore_gettupleslot(rows, true, false, slot); row++)
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		for (int i = 0; i < call->desc->natts; i++)
		{
			const LayoutColumn *type = &function->types[place + i];

			columns[i].nulls[row] = slot->tts_isnull[i];
			columns[i].values[row] =
				slot->tts_isnull[i] ? (Datum) 0
									: datumCopy(slot->tts_values[i], type->by_value, type->length);
		}
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(rows);
	ReScanExprContext(function->expressions);
}

static void
compute_rows(void *arg)
{
	Function *function = arg;
	const Input *input = function->side->input;
	int place = 0;
	ListCell *cell;

	if (input->calls && !function->states)
		prepare_calls(function);
	foreach(cell, input->calls)
	{
		void *state = list_nth(function->states, foreach_current_index(cell));

		if (state)
			call_function(function, lfirst(cell), state, place);
		else
			unnest(function, lfirst(cell), place);
		place += ((FunctionCall *) lfirst(cell))->desc->natts;
	}
	if (input->rows)
		make_columns(function->columns, function->ncolumns, list_length(input->rows));
	foreach(cell, input->rows)
		for (int i = 0, row = foreach_current_index(cell); i < function->ncolumns; i++)
			function->columns[i].values[row] = frame_value(
				function->side->join, list_nth(lfirst(cell), i), &function->columns[i].nulls[row]);
}

/* A call that has fewer rows than another has NULLs for the rest. */
static void
bind_row(const Function *function, int row)
{
	Side *side = function->side;
	MatchJoin *join = side->join;

	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;
		int number = plan_column(join->plan, place)->attnum - 1;
		const ColumnValues *column =
			number < function->ncolumns ? &function->columns[number] : NULL;

		join->nulls[place] = column && (row >= column->count || column->nulls[row]);
		if (!join->nulls[place])
			join->values[place] = column ? column->values[row] : Int64GetDatum(row + 1);
	}
	side_set_flags(side, 0, NO_MEMBER);
}

/* The error counts only if nothing else rules the rows at hand out, so they go on with NULLs. */
static void
visit_error(Function *function, StoreVisitor visitor, void *arg)
{
	Side *side = function->side;
	MatchJoin *join = side->join;
	const char *outer_error = join->error;

	function->states = NIL;
	frame_note_error(join);
	for (int i = 0; i < side->nbase + side->nderived; i++)
		join->nulls[i < side->nbase ? side->base[i].place : side->derived[i - side->nbase].place] =
			true;
	side_set_flags(side, ROW_BROKEN, NO_MEMBER);
	join->unknown |= INPUT_BIT(side->number);
	visitor(side, 1, false, arg);
	join->unknown &= ~INPUT_BIT(side->number);
	join->error = outer_error;
}

void
function_search(Function *function, StoreVisitor visitor, void *arg)
{
	Side *side = function->side;
	MemoryContext caller = MemoryContextSwitchTo(function->rows_context);
	int count = 0;

	if (!frame_try(side->join, side->input->needs, compute_rows, function))
		visit_error(function, visitor, arg);
	else
		for (int i = 0; i < function->ncolumns; i++)
			count = Max(count, function->columns[i].count);
	MemoryContextSwitchTo(side->scratch);
	for (int row = 0; row < count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		bind_row(function, row);
		if (side_admit(side))
			visitor(side, 1, false, arg);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(function->rows_context);
}
