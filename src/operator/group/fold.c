/*
 * fold.c
 *	  Keeps the transition states of aggregates, for a group whose rows only come.
 *
 * This is what a window function does over a growing frame: it adds a row, asks for the result, and
 * goes on with the same state.  So the support functions are called as nodeWindowAgg.c calls them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/execnodes.h"
#include "parser/parse_agg.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "operator/group/fold.h"
#include "operator/group/invertible.h"

typedef struct Call
{
	const Aggref *plan;
	FmgrInfo transition;
	FmgrInfo final; /* without a function if the state is the result */
	int nfinal_args;
	NullableDatum initial;
	int16 state_length;
	bool state_by_value;
} Call;

struct Folder
{
	WindowAggState caller; /* for AggCheckCallContext() */
	int ncalls;
	Call calls[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct State
{
	NullableDatum datum;
	bool is_unset; /* a strict function is yet to take its first value for the state */
} State;

struct Fold
{
	Folder *folder;
	MemoryContext context;
	State states[FLEXIBLE_ARRAY_MEMBER];
};

/* Some extensions' final functions spoil a state of the type internal, and do not say so. */
static bool
can_go_on(const Aggref *plan, Form_pg_aggregate form)
{
	return !plan->aggorder && !plan->aggdistinct && plan->aggkind == AGGKIND_NORMAL &&
		   form->aggfinalmodify == AGGMODIFY_READ_ONLY &&
		   (form->aggtranstype != INTERNALOID || plan->aggfnoid < FirstNormalObjectId);
}

static bool
set_up_call(Call *call, Aggref *plan)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(plan->aggfnoid));
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid types[FUNC_MAX_ARGS];
	int count = get_aggregate_argtypes(plan, types);
	Oid state = resolve_aggregate_transtype(plan->aggfnoid, form->aggtranstype, types, count);
	Expr *expr;

	if (!can_go_on(plan, form))
		return false;
	call->plan = plan;
	call->initial = aggregate_initial_state(tuple, Anum_pg_aggregate_agginitval, state);
	get_typlenbyval(state, &call->state_length, &call->state_by_value);
	build_aggregate_transfn_expr(types, count, 0, plan->aggvariadic, state, plan->inputcollid,
								 form->aggtransfn, InvalidOid, &expr, NULL);
	fmgr_info(form->aggtransfn, &call->transition);
	fmgr_info_set_expr((Node *) expr, &call->transition);
	if (!OidIsValid(form->aggfinalfn))
		return true;
	call->nfinal_args = form->aggfinalextra ? count + 1 : 1;
	build_aggregate_finalfn_expr(types, call->nfinal_args, state, plan->aggtype, plan->inputcollid,
								 form->aggfinalfn, &expr);
	fmgr_info(form->aggfinalfn, &call->final);
	fmgr_info_set_expr((Node *) expr, &call->final);
	return true;
}

Folder *
folder_create(List *aggregates)
{
	Folder *folder = palloc0(offsetof(Folder, calls) + sizeof(Call) * list_length(aggregates));
	ListCell *cell;

	NodeSetTag(&folder->caller, T_WindowAggState);
	foreach(cell, aggregates)
		if (!set_up_call(&folder->calls[folder->ncalls++], lfirst(cell)))
			return NULL;
	return folder;
}

/* An expanded value that a function has made in the fold's context can be changed in place. */
static void
set_state(Fold *fold, int number, NullableDatum next)
{
	const Call *call = &fold->folder->calls[number];
	NullableDatum old = fold->states[number].datum;

	if (!call->state_by_value && (old.isnull || next.isnull || old.value != next.value))
	{
		MemoryContext caller = MemoryContextSwitchTo(fold->context);

		if (!next.isnull &&
			!(DatumIsReadWriteExpandedObject(next.value, false, call->state_length) &&
			  MemoryContextGetParent(DatumGetEOHP(next.value)->eoh_context) == fold->context))
			next.value = datumCopy(next.value, false, call->state_length);
		if (DatumIsReadWriteExpandedObject(old.value, old.isnull, call->state_length))
			DeleteExpandedObject(old.value);
		else if (!old.isnull)
			pfree(DatumGetPointer(old.value));
		MemoryContextSwitchTo(caller);
	}
	fold->states[number] = (State){next};
}

Fold *
fold_create(Folder *folder)
{
	Fold *fold = palloc(offsetof(Fold, states) + sizeof(State) * folder->ncalls);

	fold->folder = folder;
	fold->context = CurrentMemoryContext;
	for (int i = 0; i < folder->ncalls; i++)
	{
		fold->states[i].datum.isnull = true;
		set_state(fold, i, folder->calls[i].initial);
		fold->states[i].is_unset = folder->calls[i].initial.isnull;
	}
	return fold;
}

static NullableDatum
value_of(const Expr *expr, const RowBuffer *row)
{
	if (IsA(expr, Const))
		return (NullableDatum){((const Const *) expr)->constvalue,
							   ((const Const *) expr)->constisnull};
	return (NullableDatum){row->values[var_place(expr)], row->nulls[var_place(expr)]};
}

/* The arguments are in place. */
static NullableDatum
invoke(const Fold *fold, const Call *call, const FmgrInfo *function, FunctionCallInfo info,
	   int count)
{
	NullableDatum result;

	fold->folder->caller.curaggcontext = fold->context;
	InitFunctionCallInfoData(*info, unconstify(FmgrInfo *, function), count,
							 call->plan->inputcollid, (Node *) &fold->folder->caller, NULL);
	result.value = FunctionCallInvoke(info);
	result.isnull = info->isnull;
	return result;
}

static void
advance(Fold *fold, int number, const RowBuffer *row)
{
	LOCAL_FCINFO(info, FUNC_MAX_ARGS);
	const Call *call = &fold->folder->calls[number];
	const State *state = &fold->states[number];
	bool is_strict = call->transition.fn_strict;
	int count = 1;
	ListCell *cell;

	info->args[0] = state->datum;
	foreach(cell, call->plan->args)
	{
		info->args[count] = value_of(lfirst_node(TargetEntry, cell)->expr, row);
		if (info->args[count++].isnull && is_strict)
			return;
	}
	if (is_strict && state->is_unset)
		set_state(fold, number, info->args[1]);
	else if (!is_strict || !state->datum.isnull)
		set_state(fold, number, invoke(fold, call, &call->transition, info, count));
}

void
fold_add(Fold *fold, const RowBuffer *row)
{
	for (int i = 0; i < fold->folder->ncalls; i++)
	{
		const Expr *filter = fold->folder->calls[i].plan->aggfilter;
		NullableDatum passes = filter ? value_of(filter, row) : (NullableDatum){BoolGetDatum(true)};

		if (!passes.isnull && DatumGetBool(passes.value))
			advance(fold, i, row);
	}
}

static NullableDatum
finalize(const Fold *fold, int number)
{
	LOCAL_FCINFO(info, FUNC_MAX_ARGS);
	const Call *call = &fold->folder->calls[number];
	NullableDatum state = fold->states[number].datum;

	state.value = MakeExpandedObjectReadOnly(state.value, state.isnull, call->state_length);
	if (!OidIsValid(call->final.fn_oid))
		return state;
	if (call->final.fn_strict && (state.isnull || call->nfinal_args > 1))
		return (NullableDatum){.isnull = true};
	for (int i = 0; i < call->nfinal_args; i++)
		info->args[i] = i == 0 ? state : (NullableDatum){.isnull = true};
	return invoke(fold, call, &call->final, info, call->nfinal_args);
}

void
fold_results(const Fold *fold, Datum *values, bool *nulls)
{
	for (int i = 0; i < fold->folder->ncalls; i++)
	{
		NullableDatum result = finalize(fold, i);

		values[i] = result.value;
		nulls[i] = result.isnull;
	}
}
