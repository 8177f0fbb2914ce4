/*
 * frame.c
 *	  Evaluates a plan's expressions over the rows that are bound.
 *
 * The executor does the work, except for what is quicker done here: columns, AND and OR, and the
 * spatial tests that geo_decide() is sure of.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "operator/operator.h"

typedef struct Compiled
{
	Expr *expr;
	ExprState *state;
	GeoCall *call; /* if it is a spatial test */
	char status;
} Compiled;

/* A stored value that is prepared for a spatial test. */
typedef struct ShortcutKey
{
	const GeoCall *call;
	int32 operand; /* twice its input, plus its number in the call */
	int32 stored;
} ShortcutKey;

typedef struct Shortcut
{
	ShortcutKey key;
	GeoPrepared *prepared;
	char status;
} Shortcut;

typedef struct Test
{
	Pipeline *pipeline;
	Expr *expr;
	bool holds;
} Test;

#define hash_pointer(pointer) murmurhash32((uint32) ((uintptr_t) (pointer) >> 3))

#define SH_PREFIX compiled
#define SH_ELEMENT_TYPE Compiled
#define SH_KEY_TYPE Expr *
#define SH_KEY expr
#define SH_HASH_KEY(table, key) hash_pointer(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define SH_PREFIX shortcuts
#define SH_ELEMENT_TYPE Shortcut
#define SH_KEY_TYPE ShortcutKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_combine(hash_pointer((key).call), murmurhash32((key).stored))
#define SH_EQUAL(table, a, b)                                                                      \
	((a).stored == (b).stored && (a).call == (b).call && (a).operand == (b).operand)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
frame_init(Pipeline *pipeline)
{
	List *columns = pipeline->plan->columns;
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns));
	TupleTableSlot *slot;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *var = ((Column *) lfirst(cell))->var;

		TupleDescInitEntry(desc, var->varattno, NULL, var->vartype, var->vartypmod, 0);
	}
	slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	pipeline->values = slot->tts_values;
	pipeline->nulls = slot->tts_isnull;
	pipeline->expressions = CreateStandaloneExprContext();
	pipeline->expressions->ecxt_scantuple = slot;
	pipeline->compiled = compiled_create(pipeline->context, 8, NULL);
	pipeline->shortcuts = shortcuts_create(pipeline->context, 2, NULL);
}

void
frame_layout(const Pipeline *pipeline, List *places, LayoutColumn **columns, int *count)
{
	*count = list_length(places);
	*columns = palloc(sizeof(LayoutColumn) * *count);
	for (int i = 0; i < *count; i++)
		layout_column_init(&(*columns)[i],
						   plan_column(pipeline->plan, list_nth_int(places, i))->var->vartype,
						   list_nth_int(places, i));
}

/* A copy, since compiling another expression may move the entry. */
static Compiled
compile(Pipeline *pipeline, Expr *expr)
{
	const Compiled *known = compiled_lookup(pipeline->compiled, expr);
	MemoryContext caller;
	Compiled *entry;
	ExprState *state;
	GeoCall call;
	bool is_spatial;
	bool found;

	if (likely(known))
		return *known;
	caller = MemoryContextSwitchTo(pipeline->context);
	state = ExecInitExpr(expr, NULL);
	is_spatial = geo_recognise(expr, &call);
	entry = compiled_insert(pipeline->compiled, expr, &found);
	entry->state = state;
	entry->call = is_spatial ? memcpy(palloc(sizeof(GeoCall)), &call, sizeof(GeoCall)) : NULL;
	if (is_spatial)
		pipeline->spatial = lappend(pipeline->spatial, entry->call);
	MemoryContextSwitchTo(caller);
	return *entry;
}

Datum
frame_value(Pipeline *pipeline, Expr *expr, bool *is_null)
{
	if (IsA(expr, Var))
	{
		*is_null = pipeline->nulls[var_place(expr)];
		return pipeline->values[var_place(expr)];
	}
	if (IsA(expr, Const))
	{
		*is_null = ((Const *) expr)->constisnull;
		return ((Const *) expr)->constvalue;
	}
	return ExecEvalExpr(compile(pipeline, expr).state, pipeline->expressions, is_null);
}

/* A value that stays in memory is prepared when it is first tested.  Else NULL. */
static GeoPrepared *
shortcut_for(Pipeline *pipeline, const GeoCall *call, int number, Datum value)
{
	ShortcutKey key = {call};
	const Shortcut *known;
	GeoPrepared *prepared;
	MemoryContext caller;
	int input;
	bool found;

	if (!IsA(call->args[number], Var) || !geo_worth_preparing(call, value))
		return NULL;
	input = plan_column(pipeline->plan, var_place(call->args[number]))->input;
	key.operand = 2 * input + number;
	key.stored = pipeline->sides[input].stored;
	if (key.stored < 0)
		return NULL;
	known = shortcuts_lookup(pipeline->shortcuts, key);
	if (known)
		return known->prepared;
	caller = MemoryContextSwitchTo(pipeline->context);
	prepared = geo_prepare(call, value);
	shortcuts_insert(pipeline->shortcuts, key, &found)->prepared = prepared;
	MemoryContextSwitchTo(caller);
	return prepared;
}

static void
drop_shortcut(Pipeline *pipeline, Shortcut *shortcut)
{
	if (shortcut->prepared)
		pfree(shortcut->prepared);
	shortcuts_delete_item(pipeline->shortcuts, shortcut);
}

void
frame_forget(Pipeline *pipeline, int input, int32 stored)
{
	shortcuts_iterator iterator;
	Shortcut *shortcut;
	ListCell *cell;

	if (pipeline->shortcuts->members == 0)
		return;
	if (stored < 0)
	{
		shortcuts_start_iterate(pipeline->shortcuts, &iterator);
		while ((shortcut = shortcuts_iterate(pipeline->shortcuts, &iterator)))
			if (shortcut->key.operand / 2 == input)
				drop_shortcut(pipeline, shortcut);
		return;
	}
	foreach(cell, pipeline->spatial)
		for (int number = 0; number < 2; number++)
		{
			shortcut = shortcuts_lookup(pipeline->shortcuts,
										(ShortcutKey){lfirst(cell), 2 * input + number, stored});
			if (shortcut)
				drop_shortcut(pipeline, shortcut);
		}
}

static GeoVerdict
decide(Pipeline *pipeline, const GeoCall *call)
{
	Datum values[2];
	GeoPrepared *prepared[2];
	double distance = 0;
	bool is_null = false;

	if (call->distance)
	{
		Datum amount = frame_value(pipeline, call->distance, &is_null);

		distance = is_null ? 0 : DatumGetFloat8(amount);
	}
	for (int i = 0; i < 2; i++)
	{
		if (!is_null)
			values[i] = frame_value(pipeline, call->args[i], &is_null);
		if (is_null)
			return GEO_NO;
		prepared[i] = shortcut_for(pipeline, call, i, values[i]);
	}
	return geo_decide(call, values, prepared, distance);
}

/* NOT is only at the leaves, so NULL can be taken for false. */
bool
frame_holds(Pipeline *pipeline, Expr *expr)
{
	bool is_null;
	Datum value;
	ListCell *cell;

	if (is_andclause(expr) || is_orclause(expr))
	{
		bool decisive = is_orclause(expr);

		check_stack_depth();
		foreach(cell, ((BoolExpr *) expr)->args)
			if (frame_holds(pipeline, lfirst(cell)) == decisive)
				return decisive;
		return !decisive;
	}
	if (IsA(expr, FuncExpr) || IsA(expr, OpExpr))
	{
		const GeoCall *call = compile(pipeline, expr).call;
		GeoVerdict verdict = call ? decide(pipeline, call) : GEO_UNSURE;

		if (verdict != GEO_UNSURE)
			return verdict == GEO_YES;
	}
	value = frame_value(pipeline, expr, &is_null);
	return !is_null && DatumGetBool(value);
}

bool
frame_try(Pipeline *pipeline, InputSet inputs, void (*call)(void *), void *arg)
{
	if (likely(guard_run(call, arg)))
		return true;
	if (guard_error.fatal && !(inputs & INPUT_BIT(QUERIES)))
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg_internal("%s", guard_error.message));
	if (guard_error.fatal)
		output_fail(pipeline, guard_error.message);
	return false;
}

bool
frame_doomed(const Pipeline *pipeline, InputSet inputs)
{
	ListCell *cell;

	foreach(cell, pipeline->output.doomed)
		if ((inputs & INPUT_BIT(QUERIES)) &&
			*(int64 *) lfirst(cell) == DatumGetInt64(pipeline->values[COLUMN_ID]))
			return true;
	return false;
}

/* The least message stands, so that the order of evaluation does not show. */
void
frame_note_error(Pipeline *pipeline)
{
	if (!pipeline->error || strcmp(guard_error.message, pipeline->error) < 0)
		pipeline->error = pstrdup(guard_error.message);
}

static void
run_test(void *arg)
{
	Test *test = arg;

	test->holds = frame_holds(test->pipeline, test->expr);
}

bool
frame_check_one(Pipeline *pipeline, const Condition *condition)
{
	Test test = {pipeline,
				 condition->inputs & pipeline->broken ? condition->original : condition->expr};

	if (frame_doomed(pipeline, condition->inputs))
		return false;
	if (frame_try(pipeline, condition->inputs, run_test, &test))
		return test.holds;
	frame_note_error(pipeline);
	return !guard_error.fatal;
}

bool
frame_check(Pipeline *pipeline, List *conditions, List *skipped)
{
	ListCell *cell;

	foreach(cell, conditions)
		if (!(skipped && list_member_ptr(skipped, lfirst(cell))) &&
			!frame_check_one(pipeline, lfirst(cell)))
			return false;
	return true;
}
