/*
 * turn.c
 *	  Finds when the passing of time next changes something about a row.
 *
 * Each atom is evaluated at trial times, which is exact whatever its form.  That takes a bisection
 * once.  After that the turn is mostly as far from the row's own time as the last row's was, or is
 * at the very same moment.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "operator/node.h"
#include "operator/turn.h"

/* Trial times stay far enough from the ends of the calendar for any sensible interval. */
#define EARLIEST ((TimestampTz) -3000 * 365 * USECS_PER_DAY)
#define LATEST ((TimestampTz) 100000 * 365 * USECS_PER_DAY)

typedef struct Atom
{
	const TimeAtom *plan;
	ExprState *state;
	int16 length;
	bool by_value;
	TimestampTz last_turn;
	int64 last_offset; /* of that from its row's hint */
} Atom;

struct Turns
{
	ExprContext *context;
	Datum *clock;
	int natoms;
	Atom atoms[FLEXIBLE_ARRAY_MEMBER];
};

/* An atom's value at one time.  An error, such as an overflow, is a value like any other. */
typedef struct Trial
{
	const Turns *turns;
	const Atom *atom;
	NullableDatum value;
	bool raises;
} Trial;

Turns *
turns_create(List *atoms, ExprContext *context, int clock)
{
	Turns *turns = palloc0(offsetof(Turns, atoms) + sizeof(Atom) * list_length(atoms));

	turns->context = context;
	turns->clock = &context->ecxt_scantuple->tts_values[clock];
	for (; turns->natoms < list_length(atoms); turns->natoms++)
	{
		Atom *atom = &turns->atoms[turns->natoms];

		atom->plan = list_nth(atoms, turns->natoms);
		atom->state = ExecInitExpr(atom->plan->expr, NULL);
		get_typlenbyval(exprType((Node *) atom->plan->expr), &atom->length, &atom->by_value);
	}
	return turns;
}

static void
evaluate(void *arg)
{
	Trial *trial = arg;

	trial->value.value =
		ExecEvalExpr(trial->atom->state, trial->turns->context, &trial->value.isnull);
}

static Trial
try_at(const Turns *turns, const Atom *atom, TimestampTz time)
{
	Trial trial = {turns, atom};
	Datum now = *turns->clock;

	*turns->clock = TimestampTzGetDatum(time);
	trial.raises = !guard_run(evaluate, &trial);
	*turns->clock = now;
	if (trial.raises)
		raise_if_fatal();
	return trial;
}

static bool
has_turned(const Trial *present, TimestampTz time)
{
	Trial then = try_at(present->turns, present->atom, time);

	if (then.raises || present->raises)
		return then.raises != present->raises;
	if (then.value.isnull || present->value.isnull)
		return then.value.isnull != present->value.isnull;
	return !datum_image_eq(then.value.value, present->value.value, present->atom->by_value,
						   present->atom->length);
}

static bool
turns_at(const Trial *present, TimestampTz time, TimestampTz before, TimestampTz last)
{
	return time > before && time <= last && has_turned(present, time) &&
		   !has_turned(present, time - 1);
}

/* A condition that has come to where its trend leads stays there. */
static bool
is_final(const Trial *present)
{
	Trend trend = present->atom->plan->trend;

	return !present->raises && !present->value.isnull && trend != MONOTONIC &&
		   exprType((Node *) present->atom->plan->expr) == BOOLOID &&
		   DatumGetBool(present->value.value) == (trend == RISES);
}

/* The first time up to the last at which the atom has another value; else infinity. */
static TimestampTz
find_turn(const Turns *turns, Atom *atom, TimestampTz last)
{
	const TupleTableSlot *row = turns->context->ecxt_scantuple;
	const Expr *column = atom->plan->hint;
	TimestampTz now = DatumGetTimestampTz(*turns->clock);
	TimestampTz before = Max(now, EARLIEST);
	TimestampTz hint = column && !row->tts_isnull[var_place(column)]
						   ? DatumGetTimestampTz(row->tts_values[var_place(column)])
						   : DT_NOEND;
	bool has_hint = hint > EARLIEST && hint < LATEST;
	Trial present = try_at(turns, atom, now);

	if (is_final(&present) || last <= before)
		return DT_NOEND;
	if (has_hint && turns_at(&present, hint + atom->last_offset, before, last))
		return hint + atom->last_offset;
	if (turns_at(&present, atom->last_turn, before, last))
		return atom->last_turn;
	if (!has_turned(&present, last))
		return DT_NOEND;
	while (last - before > 1)
	{
		TimestampTz middle = before + (last - before) / 2;

		*(has_turned(&present, middle) ? &last : &before) = middle;
	}
	if (has_hint)
		atom->last_offset = last - hint;
	return atom->last_turn = last;
}

/*
 * An atom need be monotonic only until an earlier one turns, as the time of day is until midnight.
 */
TimestampTz
turns_next(Turns *turns)
{
	TimestampTz next = DT_NOEND;

	for (int i = 0; i < turns->natoms; i++)
	{
		TimestampTz turn = find_turn(turns, &turns->atoms[i], Min(next - 1, LATEST));

		next = Min(next, turn);
	}
	return next;
}
