/*
 * route.c
 *	  Orders the join for a change of each input, and decides which evaluator does what.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "query/planner.h"
#include "stream/stream.h"

static bool
is_read_from_table(const Input *input)
{
	return input->kind == INPUT_STREAM || input->kind == INPUT_MOVES;
}

/* The inputs that routes join. */
static InputSet
joined_inputs(const ShapePlan *plan)
{
	InputSet inputs = 0;

	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind != INPUT_HISTORY && !(plan->nearest && plan->nearest->input == i))
			inputs |= INPUT_BIT(i);
	return inputs;
}

/* Move the conditions on one table alone to its filter; returns the others. */
static List *
split_filters(ShapePlan *plan, List *conditions, InputSet tables)
{
	List *rest = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		Condition *condition = lfirst(cell);

		if (pg_popcount32(condition->inputs) == 1 && (condition->inputs & tables))
		{
			Input *input = &plan->inputs[pg_rightmost_one_pos32(condition->inputs)];

			input->filter = lappend(input->filter, condition);
			continue;
		}
		if (condition->inputs == 0)
			condition->inputs = INPUT_BIT(QUERIES);
		plan_derive(plan, condition);
		rest = lappend(rest, condition);
	}
	return rest;
}

/* The conditions that can be checked once this input is joined, and not before. */
static List *
conditions_at(List *conditions, int input, InputSet bound)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		InputSet inputs = ((Condition *) lfirst(cell))->inputs;

		if ((inputs & INPUT_BIT(input)) && !(inputs & ~(bound | INPUT_BIT(input) | NOW_BIT)))
			found = lappend(found, lfirst(cell));
	}
	return found;
}

/* A row for which a late condition is false for good need not be read. */
static List *
pushable_late(const ShapePlan *plan)
{
	List *found = NIL;
	ListCell *cell;

	if (!plan->shape->changes)
		return plan->late;
	foreach(cell, plan->bounds)
		if (((TimeBound *) lfirst(cell))->expiring)
			found = lappend(found, ((TimeBound *) lfirst(cell))->condition);
	return found;
}

static Step *
make_step(const ShapePlan *plan, int input, InputSet bound, List *conditions)
{
	Step *step = palloc0(sizeof(Step));

	step->input = input;
	step->stored = INPUT_BIT(input);
	step->conditions = conditions;
	step->pushed = list_concat_copy(plan->inputs[input].filter, conditions);
	if (plan->inputs[input].kind != INPUT_MOVES)
		plan_key(plan, step, bound);
	return step;
}

static Step *
keep_step(ShapePlan *plan, Step *step)
{
	step->number = list_length(plan->steps);
	plan->steps = lappend(plan->steps, step);
	plan->inputs[step->input].sought = true;
	return step;
}

/* Does a condition between two other inputs need a query's constants, as a distance may? */
static bool
joins_need_queries(const ShapePlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->joins)
	{
		InputSet inputs = ((Condition *) lfirst(cell))->inputs;

		if ((inputs & INPUT_BIT(QUERIES)) && pg_popcount32(inputs) > 2)
			return true;
	}
	return false;
}

/*
 * Lower is sooner: what narrows most and costs least.  A table is read with all that can be known.
 */
static int
step_rank(const ShapePlan *plan, const Step *step, InputSet bound)
{
	const Input *input = &plan->inputs[step->input];

	/* A whole answer goes through the anchor once, rather than look into it for each joined row. */
	if (bound == INPUT_BIT(QUERIES) && step->input == plan->anchor)
		return 0;
	if (step->input == QUERIES && joins_need_queries(plan))
		return 0;
	if (step->key && !is_read_from_table(input))
		return 1;
	if (step->input == QUERIES)
		return 2;
	return step->conditions ? 3 + !is_read_from_table(input) : 5;
}

static Route *
make_route(ShapePlan *plan, int first)
{
	Route *route = palloc0(sizeof(Route));
	InputSet bound = INPUT_BIT(first);

	route->conditions = conditions_at(plan->joins, first, 0);
	while (bound != joined_inputs(plan))
	{
		Step *best = NULL;

		for (int i = 0; i < plan->ninputs; i++)
		{
			Step *step;

			if (!(joined_inputs(plan) & ~bound & INPUT_BIT(i)))
				continue;
			step = make_step(plan, i, bound, conditions_at(plan->joins, i, bound));
			if (!best || step_rank(plan, step, bound) < step_rank(plan, best, bound))
				best = step;
		}
		Assert(best);
		best->pushed =
			list_concat(best->pushed, conditions_at(pushable_late(plan), best->input, bound));
		route->steps = lappend(route->steps, keep_step(plan, best));
		bound |= INPUT_BIT(best->input);
	}
	return route;
}

static Condition *
compare_with_operand(ShapePlan *plan, Expr *expr, Oid operator, int * place)
{
	Node *node = (Node *) expr;
	Var *operand = plan_add_column(plan, (Column){COLUMN_OPERAND, QUERIES}, exprType(node),
								   exprTypmod(node), exprCollation(node));
	Expr *test = make_opclause(operator, BOOLOID, false, expr, (Expr *) operand, InvalidOid,
							   exprCollation(node));

	set_opfuncid((OpExpr *) test);
	*place = var_place((Expr *) operand);
	return plan_add_condition(plan, test);
}

static List *
reversed(List *order)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, order)
	{
		SortKey *key = memcpy(palloc(sizeof(SortKey)), lfirst(cell), sizeof(SortKey));

		key->clause = copyObjectImpl(key->clause);
		key->clause->sortop = get_commutator(key->clause->sortop);
		key->clause->nulls_first = !key->clause->nulls_first;
		sort_clause_note_reversal(key->clause);
		if (!OidIsValid(key->clause->sortop))
			return NIL;
		keys = lappend(keys, key);
	}
	return keys;
}

/* The rows that do not come before the start in this order. */
static Walk
make_walk(ShapePlan *plan, const Input *input, Condition *same_object, List *order)
{
	const SortKey *time = linitial(order);
	Walk walk = {.order = order};
	Condition *onward =
		compare_with_operand(plan, time->expr, get_negator(time->clause->sortop), &walk.start);

	walk.step = keep_step(
		plan, make_step(plan, input->history, INPUT_BIT(QUERIES), list_make2(same_object, onward)));
	return walk;
}

/* The history has a column for each that its rows pass on, and a step to find an object's rows. */
static void
plan_objects(ShapePlan *plan, Input *input)
{
	Condition *same = compare_with_operand(plan, (Expr *) plan_column(plan, input->object)->var,
										   input->equality, &input->sought_object);
	List *backward = reversed(input->order);
	const Expr *first = backward ? ((SortKey *) linitial(input->order))->expr : NULL;
	ListCell *cell;

	foreach(cell, input->base)
		(void) plan_table_column(plan, input->history, COLUMN_BASE,
								 plan_column(plan, lfirst_int(cell))->attnum);
	input->history_step =
		keep_step(plan, make_step(plan, input->history, INPUT_BIT(QUERIES), list_make1(same)));
	if (!backward || !IsA(first, Var) ||
		(exprType((Node *) first) != TIMESTAMPTZOID && exprType((Node *) first) != TIMESTAMPOID))
		return;
	input->earlier = make_walk(plan, input, same, input->descending ? input->order : backward);
	input->later = make_walk(plan, input, same, input->descending ? backward : input->order);
}

/* Each row of such a table would make a seeker with each row of the others. */
static bool
joins_chosen_rows(const ShapePlan *plan, const Nearest *nearest)
{
	InputSet searching = INPUT_BIT(QUERIES) | INPUT_BIT(nearest->input) | NOW_BIT |
						 plan_inputs_of(plan, (Node *) nearest->focus);
	InputSet afterwards = 0;
	ListCell *cell;

	foreach(cell, nearest->conditions)
		searching |= ((Condition *) lfirst(cell))->inputs;
	foreach(cell, list_concat_copy(nearest->afterwards, plan->late))
		if (((Condition *) lfirst(cell))->inputs & INPUT_BIT(nearest->input))
			afterwards |= ((Condition *) lfirst(cell))->inputs;
	return (afterwards & ~searching) != 0;
}

static void
plan_nearest(ShapePlan *plan, Nearest *nearest)
{
	InputSet bound = joined_inputs(plan);
	SortKey *distance = linitial(nearest->order);
	Oid at_most = LookupOperName(NULL, list_make2(makeString("pg_catalog"), makeString("<=")),
								 FLOAT8OID, FLOAT8OID, false, -1);
	Condition *near = compare_with_operand(plan, distance->expr, at_most, &nearest->radius);
	ListCell *cell;

	nearest->conditions = split_filters(plan, nearest->conditions, INPUT_BIT(nearest->input));
	foreach(cell, plan->joins)
		if (((Condition *) lfirst(cell))->inputs & INPUT_BIT(nearest->input))
		{
			nearest->afterwards = lappend(nearest->afterwards, lfirst(cell));
			plan->joins = foreach_delete_current(plan->joins, cell);
		}

	if (joins_chosen_rows(plan, nearest))
		plan_give_up(plan, "It joins another table to the nearest rows.");

	/* The radius only narrows the search; the operator compares the distances themselves. */
	plan_derive(plan, near);
	nearest->place = plan_derive_operand(plan, nearest->place);
	nearest->anywhere =
		keep_step(plan, make_step(plan, nearest->input, bound, nearest->conditions));
	nearest->within = keep_step(plan, make_step(plan, nearest->input, bound,
												lappend(list_copy(nearest->conditions), near)));
	nearest->within->conditions = nearest->conditions;
	nearest->back = palloc0(sizeof(Step));
	nearest->back->stored = bound;
	nearest->back->conditions = nearest->conditions;
	plan_key(plan, nearest->back, INPUT_BIT(nearest->input));
}

/* A stream if there is one, since that is where the rows are; a master if it can be. */
static int
choose_anchor(const ShapePlan *plan)
{
	int anchor = QUERIES;
	int best = 0;

	for (int i = 1; i < plan->ninputs; i++)
	{
		const Input *input = &plan->inputs[i];
		int merit = 1 + (input->kind != INPUT_TABLE) + 2 * is_read_from_table(input) +
					4 * (input->master && !plan->shape->changes);

		if ((joined_inputs(plan) & INPUT_BIT(i)) && merit > best)
		{
			anchor = i;
			best = merit;
		}
	}
	return anchor;
}

/* The frames in which a step is found by the anchor's bare location; 0 if it uses another place. */
static uint32
frames_of(const ShapePlan *plan, const Step *step)
{
	uint32 frames = 0;
	ListCell *cell;

	foreach(cell, step->sources)
	{
		const Source *source = lfirst(cell);
		const Expr *value;

		if (source->kind != SOURCE_PLACE)
			continue;
		value = geo_strip_cast(plan_expand(plan, source->value, INPUT_BIT(plan->anchor)));
		if (source->distance || !IsA(value, Var) ||
			var_place(value) != plan->inputs[plan->anchor].location)
			return 0;
		frames |= 1U << source->frame;
	}
	return frames;
}

static bool
reads_second_stream(const ShapePlan *plan)
{
	for (int i = 1; i < plan->ninputs; i++)
		if (i != plan->anchor && is_read_from_table(&plan->inputs[i]))
			return true;
	return false;
}

static void
locate_input(ShapePlan *plan, int input, const Stream *stream)
{
	if (stream && stream->location.attnum)
		plan->inputs[input].location = var_place(
			(Expr *) plan_table_column(plan, input, COLUMN_BASE, stream->location.attnum));
}

/*
 * Going by the anchor pays when an evaluator can deal with its own rows by itself.  If a change of
 * a second stream must be looked up in the anchor's table, it is better that only one does so; but
 * then a result may come in one evaluator and go in another, and no window can follow it.
 */
static void
plan_placement(ShapePlan *plan)
{
	const Stream *stream =
		plan->nearest ? stream_find(plan->inputs[plan->nearest->input].relation) : NULL;

	if (!stream || !stream->location.attnum)
		stream = stream_find(plan->inputs[plan->anchor].relation);
	if (!stream || !stream->location.attnum)
		return;
	plan->srid = stream_srid(stream);
	plan->frames = 1U << GEO_PLANAR;
	if (plan->nearest)
		plan->placement = PLACED_BY_FOCUS;
	else if (!reads_second_stream(plan))
	{
		plan->placement = PLACED_BY_ANCHOR;
		locate_input(plan, plan->anchor, stream);
	}
	else if (!plan->bounds)
	{
		plan->placement = PLACED_BY_CHANGE;
		for (int i = 1; i < plan->ninputs; i++)
			if (plan->inputs[i].kind != INPUT_TABLE && plan->inputs[i].kind != INPUT_HISTORY)
				locate_input(plan, i, stream_find(plan->inputs[i].relation));
	}
}

static void
choose_partner(ShapePlan *plan, const Route *route)
{
	ListCell *cell;

	foreach(cell, route->steps)
	{
		uint32 frames = frames_of(plan, lfirst(cell));

		if (!frames)
			continue;
		plan->partner = lfirst(cell);
		plan->frames = frames;
		return;
	}
}

/* Moves are read by going through their whole stream, which cannot be in the midst of changing. */
static void
check_inputs(ShapePlan *plan)
{
	for (int i = 1; i < plan->ninputs; i++)
	{
		const Input *input = &plan->inputs[i];

		for (int other = 1; other < plan->ninputs; other++)
			if (input->kind == INPUT_MOVES && other != i && other != input->history &&
				plan->inputs[other].relation == input->relation)
				plan_give_up(plan, "It joins a stream's moves with the same stream.");
		if (plan->nearest && plan->nearest->keeps_state && !plan->shape->changes &&
			i != plan->nearest->input && is_read_from_table(input))
			plan_give_up(plan,
						 "It would have to remember the nearest rows for every row of a stream.");
	}
}

void
plan_routes(ShapePlan *plan)
{
	check_inputs(plan);
	if (plan->general)
		return;
	if (plan->nearest)
		plan_nearest(plan, plan->nearest);
	plan->joins = split_filters(plan, plan->joins, joined_inputs(plan) & ~INPUT_BIT(QUERIES));
	plan->anchor = choose_anchor(plan);
	plan_placement(plan);

	for (int i = 0; i < plan->ninputs; i++)
	{
		Input *input = &plan->inputs[i];

		if ((joined_inputs(plan) & INPUT_BIT(i)) && (plan_tracks_all(plan) || input->master))
			input->route = make_route(plan, i);
		if (input->kind == INPUT_LATEST || input->kind == INPUT_MOVES)
			plan_objects(plan, input);
	}
	if (plan->placement == PLACED_BY_ANCHOR && plan->inputs[plan->anchor].route)
		choose_partner(plan, plan->inputs[plan->anchor].route);
}
