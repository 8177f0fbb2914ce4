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

#include "operator/join/join.h"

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
	MatchJoin *join;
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
frame_init(MatchJoin *join)
{
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, join->plan->columns)
	{
		vars = lappend(vars, ((Column *) lfirst(cell))->var);
		if (((Column *) lfirst(cell))->kind == COLUMN_CLOCK)
			join->clocks = lappend(join->clocks, lfirst(cell));
	}
	join->expressions = row_context_create(vars);
	join->values = join->expressions->ecxt_scantuple->tts_values;
	join->nulls = join->expressions->ecxt_scantuple->tts_isnull;
	join->compiled = compiled_create(join->context, 8, NULL);
	join->shortcuts = shortcuts_create(join->context, 2, NULL);
}

void
frame_layout(const MatchJoin *join, List *places, LayoutColumn **columns, int *count)
{
	*count = list_length(places);
	*columns = palloc(sizeof(LayoutColumn) * *count);
	for (int i = 0; i < *count; i++)
		layout_column_init(&(*columns)[i],
						   plan_column(join->plan, list_nth_int(places, i))->var->vartype,
						   list_nth_int(places, i));
}

/* A copy, since compiling another expression may move the entry. */
static Compiled
compile(MatchJoin *join, Expr *expr)
{
	const Compiled *known = compiled_lookup(join->compiled, expr);
	MemoryContext caller;
	Compiled *entry;
	ExprState *state;
	GeoCall call;
	bool is_spatial;
	bool found;

	if (likely(known))
		return *known;
	caller = MemoryContextSwitchTo(join->context);
	state = ExecInitExpr(expr, NULL);
	is_spatial = geo_recognise(expr, &call);
	entry = compiled_insert(join->compiled, expr, &found);
	entry->state = state;
	entry->call = is_spatial ? memcpy(palloc(sizeof(GeoCall)), &call, sizeof(GeoCall)) : NULL;
	if (is_spatial)
		join->spatial = lappend(join->spatial, entry->call);
	MemoryContextSwitchTo(caller);
	return *entry;
}

Datum
frame_value(MatchJoin *join, Expr *expr, bool *is_null)
{
	if (IsA(expr, Var))
	{
		*is_null = join->nulls[var_place(expr)];
		return join->values[var_place(expr)];
	}
	if (IsA(expr, Const))
	{
		*is_null = ((Const *) expr)->constisnull;
		return ((Const *) expr)->constvalue;
	}
	return ExecEvalExpr(compile(join, expr).state, join->expressions, is_null);
}

/* A value that stays in memory is prepared when it is first tested.  Else NULL. */
static GeoPrepared *
shortcut_for(MatchJoin *join, const GeoCall *call, int number, Datum value)
{
	ShortcutKey key = {call};
	const Shortcut *known;
	GeoPrepared *prepared;
	MemoryContext caller;
	int input;
	bool found;

	if (!IsA(call->args[number], Var) || !geo_worth_preparing(call, value))
		return NULL;
	input = plan_column(join->plan, var_place(call->args[number]))->input;
	key.operand = 2 * input + number;
	key.stored = join->sides[input].stored;
	if (key.stored < 0)
		return NULL;
	known = shortcuts_lookup(join->shortcuts, key);
	if (known)
		return known->prepared;
	caller = MemoryContextSwitchTo(join->context);
	join->prepared |= INPUT_BIT(input);
	prepared = geo_prepare(call, value);
	shortcuts_insert(join->shortcuts, key, &found)->prepared = prepared;
	MemoryContextSwitchTo(caller);
	return prepared;
}

static void
drop_shortcut(MatchJoin *join, Shortcut *shortcut)
{
	if (shortcut->prepared)
		pfree(shortcut->prepared);
	shortcuts_delete_item(join->shortcuts, shortcut);
}

void
frame_forget(MatchJoin *join, int input, int32 stored)
{
	shortcuts_iterator iterator;
	Shortcut *shortcut;
	ListCell *cell;

	if (!(join->prepared & INPUT_BIT(input)))
		return;
	if (stored < 0)
	{
		shortcuts_start_iterate(join->shortcuts, &iterator);
		while ((shortcut = shortcuts_iterate(join->shortcuts, &iterator)))
			if (shortcut->key.operand / 2 == input)
				drop_shortcut(join, shortcut);
		return;
	}
	foreach(cell, join->spatial)
		for (int number = 0; number < 2; number++)
		{
			shortcut = shortcuts_lookup(join->shortcuts,
										(ShortcutKey){lfirst(cell), 2 * input + number, stored});
			if (shortcut)
				drop_shortcut(join, shortcut);
		}
}

static GeoVerdict
decide(MatchJoin *join, const GeoCall *call)
{
	Datum values[2];
	GeoPrepared *prepared[2];
	double distance = 0;
	bool is_null = false;

	if (call->distance)
	{
		Datum amount = frame_value(join, call->distance, &is_null);

		distance = is_null ? 0 : DatumGetFloat8(amount);
	}
	for (int i = 0; i < 2; i++)
	{
		if (!is_null)
			values[i] = frame_value(join, call->args[i], &is_null);
		if (is_null)
			return GEO_NO;
		prepared[i] = shortcut_for(join, call, i, values[i]);
	}
	return geo_decide(call, values, prepared, distance);
}

/* NOT is only at the leaves, so NULL can be taken for false. */
bool
frame_holds(MatchJoin *join, Expr *expr)
{
	bool is_null;
	Datum value;
	ListCell *cell;

	if (is_andclause(expr) || is_orclause(expr))
	{
		bool decisive = is_orclause(expr);

		check_stack_depth();
		foreach(cell, ((BoolExpr *) expr)->args)
			if (frame_holds(join, lfirst(cell)) == decisive)
				return decisive;
		return !decisive;
	}
	if (IsA(expr, FuncExpr) || IsA(expr, OpExpr))
	{
		const GeoCall *call = compile(join, expr).call;
		GeoVerdict verdict = call ? decide(join, call) : GEO_UNSURE;

		if (verdict != GEO_UNSURE)
			return verdict == GEO_YES;
	}
	value = frame_value(join, expr, &is_null);
	return !is_null && DatumGetBool(value);
}

bool
frame_try(MatchJoin *join, InputSet inputs, void (*call)(void *), void *arg)
{
	if (likely(guard_run(call, arg)))
		return true;
	if (!(inputs & INPUT_BIT(QUERIES)))
		raise_if_fatal();
	if (guard_error.fatal)
		join_fail(join, guard_error.message);
	return false;
}

bool
frame_doomed(const MatchJoin *join, InputSet inputs)
{
	ListCell *cell;

	foreach(cell, join->doomed)
		if ((inputs & INPUT_BIT(QUERIES)) &&
			*(int64 *) lfirst(cell) == DatumGetInt64(join->values[COLUMN_ID]))
			return true;
	return false;
}

/* The least message stands, so that the order of evaluation does not show. */
void
frame_note_error(MatchJoin *join)
{
	if (!join->error || strcmp(guard_error.message, join->error) < 0)
		join->error = pstrdup(guard_error.message);
}

static void
run_test(void *arg)
{
	Test *test = arg;

	test->holds = frame_holds(test->join, test->expr);
}

bool
frame_check_one(MatchJoin *join, const Condition *condition)
{
	Test test = {join, condition->inputs & join->broken ? condition->original : condition->expr};

	if (frame_doomed(join, condition->inputs))
		return false;
	if (condition->inputs & join->unknown)
		return true;
	if (frame_try(join, condition->inputs, run_test, &test))
		return test.holds;
	frame_note_error(join);
	return !guard_error.fatal;
}

bool
frame_check(MatchJoin *join, List *conditions, List *skipped)
{
	ListCell *cell;

	foreach(cell, conditions)
		if (!(skipped && list_member_ptr(skipped, lfirst(cell))) &&
			!frame_check_one(join, lfirst(cell)))
			return false;
	return true;
}
