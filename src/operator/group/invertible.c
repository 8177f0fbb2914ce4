/*
 * invertible.c
 *	  Runs an aggregate by the transition functions that it has for moving windows.
 *
 * The inverse for numeric gives up when the last value of the greatest scale goes, since it cannot
 * know the next.  So values of each scale have a state of their own, and those are combined in the
 * end.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "operator/group/invertible.h"

struct Transition
{
	Transition *next;
	int32 scale;
	int64 count;
	NullableDatum state;
	MemoryContext context; /* for a state of the type internal, which cannot be freed otherwise */
};

struct Invertible
{
	MemoryContext context;
	FmgrInfo forward;
	FmgrInfo inverse;
	FmgrInfo final;	  /* without a function if the state is the result */
	FmgrInfo combine; /* only for numeric */
	NullableDatum initial;
	int16 state_length;
	bool state_by_value;
	bool is_internal;
	WindowAggState caller; /* for AggCheckCallContext() */
};

NullableDatum
aggregate_initial_state(HeapTuple tuple, AttrNumber column, Oid type)
{
	bool is_null;
	Datum initial = SysCacheGetAttr(AGGFNOID, tuple, column, &is_null);
	Oid input;
	Oid parameter;

	if (is_null)
		return (NullableDatum){.isnull = true};
	getTypeInputInfo(type, &input, &parameter);
	return (NullableDatum){
		OidInputFunctionCall(input, TextDatumGetCString(initial), parameter, -1)};
}

Invertible *
invertible_create(const Aggref *call, MemoryContext context)
{
	Invertible *aggregate = palloc0(sizeof(Invertible));
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);

	aggregate->context = context;
	fmgr_info(form->aggmtransfn, &aggregate->forward);
	fmgr_info(form->aggminvtransfn, &aggregate->inverse);
	if (OidIsValid(form->aggmfinalfn))
		fmgr_info(form->aggmfinalfn, &aggregate->final);
	if (getBaseType(linitial_oid(call->aggargtypes)) == NUMERICOID)
		fmgr_info(form->aggcombinefn, &aggregate->combine);
	aggregate->initial =
		aggregate_initial_state(tuple, Anum_pg_aggregate_aggminitval, form->aggmtranstype);
	get_typlenbyval(form->aggmtranstype, &aggregate->state_length, &aggregate->state_by_value);
	aggregate->is_internal = form->aggmtranstype == INTERNALOID;
	NodeSetTag(&aggregate->caller, T_WindowAggState);
	return aggregate;
}

static NullableDatum
call_support(Invertible *aggregate, FmgrInfo *function, MemoryContext context, NullableDatum state,
			 Datum value)
{
	LOCAL_FCINFO(call, 2);
	NullableDatum result;

	InitFunctionCallInfoData(*call, function, function->fn_nargs, InvalidOid,
							 (Node *) &aggregate->caller, NULL);
	aggregate->caller.curaggcontext = context;
	call->args[0] = state;
	call->args[1] = (NullableDatum){value};
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}

static void
set_state(const Invertible *aggregate, Transition *transition, NullableDatum state)
{
	NullableDatum old = transition->state;

	if (!aggregate->state_by_value && !state.isnull && (old.isnull || old.value != state.value))
	{
		MemoryContext caller = MemoryContextSwitchTo(aggregate->context);

		state.value = datumCopy(state.value, false, aggregate->state_length);
		MemoryContextSwitchTo(caller);
	}
	if (!aggregate->state_by_value && !old.isnull && (state.isnull || old.value != state.value))
		pfree(DatumGetPointer(old.value));
	transition->state = state;
}

static Transition *
start_transition(const Invertible *aggregate, int32 scale)
{
	Transition *transition = MemoryContextAlloc(aggregate->context, sizeof(Transition));

	*transition = (Transition){.scale = scale, .state.isnull = true, .context = aggregate->context};
	if (aggregate->is_internal && OidIsValid(aggregate->combine.fn_oid))
		transition->context =
			AllocSetContextCreate(aggregate->context, "tornado transition", ALLOCSET_SMALL_SIZES);
	set_state(aggregate, transition, aggregate->initial);
	return transition;
}

/* Other than numeric's, a state of the type internal is one piece. */
static void
remove_transition(const Invertible *aggregate, Transition **link)
{
	Transition *transition = *link;

	*link = transition->next;
	if (transition->context != aggregate->context)
		MemoryContextDelete(transition->context);
	else if (aggregate->is_internal && !transition->state.isnull)
		pfree(DatumGetPointer(transition->state.value));
	else
		set_state(aggregate, transition, (NullableDatum){.isnull = true});
	pfree(transition);
}

/* -1 for NaN and infinity. */
static int32
scale_of(Datum value)
{
	LOCAL_FCINFO(call, 1);
	Datum scale;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){value};
	scale = numeric_scale(call);
	return call->isnull ? -1 : DatumGetInt32(scale);
}

void
invertible_add(Invertible *aggregate, Transition **state, Datum value, int64 count)
{
	FmgrInfo *function = count > 0 ? &aggregate->forward : &aggregate->inverse;
	int32 scale = OidIsValid(aggregate->combine.fn_oid) ? scale_of(value) : 0;
	Transition *transition;

	while (*state && (*state)->scale != scale)
		state = &(*state)->next;
	if (!*state)
		*state = start_transition(aggregate, scale);
	transition = *state;
	transition->count += count;
	if (transition->count <= 0)
	{
		remove_transition(aggregate, state);
		return;
	}
	for (int64 i = 0; i < count || i < -count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		set_state(
			aggregate, transition,
			transition->state.isnull && function->fn_strict
				? (NullableDatum){value}
				: call_support(aggregate, function, transition->context, transition->state, value));
		Assert(!transition->state.isnull);
	}
}

void
invertible_free(Invertible *aggregate, Transition **state)
{
	while (*state)
		remove_transition(aggregate, state);
}

NullableDatum
invertible_value(Invertible *aggregate, const Transition *state)
{
	NullableDatum whole = state->next ? (NullableDatum){.isnull = true} : state->state;

	for (const Transition *part = state->next ? state : NULL; part; part = part->next)
		whole = call_support(aggregate, &aggregate->combine, CurrentMemoryContext, whole,
							 part->state.value);
	if (!OidIsValid(aggregate->final.fn_oid))
		return whole;
	return call_support(aggregate, &aggregate->final, CurrentMemoryContext, whole, (Datum) 0);
}
