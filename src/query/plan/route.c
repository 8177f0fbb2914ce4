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
#include "query/plan/planner.h"
#include "stream/stream.h"

static bool
is_read_from_table(const Input *input)
{
	return input->kind == INPUT_STREAM || input->kind == INPUT_MOVES;
}

/* The inputs that routes join. */
static InputSet
joined_inputs(const JoinPlan *plan)
{
	InputSet inputs = 0;

	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].kind != INPUT_HISTORY && !(plan->nearest && plan->nearest->input == i))
			inputs |= INPUT_BIT(i);
	return inputs;
}

/* Move the conditions on one table alone to its filter; returns the others. */
static List *
split_filters(JoinPlan *plan, List *conditions, InputSet tables)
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

static Step *
make_step(const JoinPlan *plan, int input, InputSet bound, List *conditions)
{
	Step *step = palloc0(sizeof(Step));

	step->input = input;
	step->stored = INPUT_BIT(input);
	step->conditions = conditions;
	step->pushed = list_concat_copy(plan->inputs[input].filter, conditions);
	if (plan->inputs[input].kind != INPUT_MOVES && plan->inputs[input].kind != INPUT_FUNCTION)
		plan_key(plan, step, bound);
	return step;
}

static Step *
keep_step(JoinPlan *plan, Step *step)
{
	step->number = list_length(plan->steps);
	plan->steps = lappend(plan->steps, step);
	plan->inputs[step->input].sought = true;
	return step;
}

/* Does a condition between two other inputs need a query's constants, as a distance may? */
static bool
joins_need_queries(const JoinPlan *plan)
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

/* Does a condition compare the queries with one of these inputs? */
static bool
compares_queries_with(const JoinPlan *plan, InputSet inputs)
{
	ListCell *cell;

	foreach(cell, plan->joins)
		if ((((Condition *) lfirst(cell))->inputs & INPUT_BIT(QUERIES)) &&
			(((Condition *) lfirst(cell))->inputs & inputs & ~INPUT_BIT(QUERIES)))
			return true;
	return false;
}

/*
 * A whole answer goes through the anchor once, rather than look into it for each joined row.  But a
 * subquery runs for many outer rows, and starts from what those narrow down.
 */
static bool
starts_from_anchor(const JoinPlan *plan, const Step *step)
{
	return plan->is_root || step->conditions || !compares_queries_with(plan, ~NOW_BIT);
}

/* An inequality may well leave half of the rows. */
static bool
has_sharp_key(const Step *step)
{
	ListCell *cell;

	foreach(cell, step->sources)
		if (((Source *) lfirst(cell))->kind != SOURCE_SPAN)
			return true;
	return false;
}

/*
 * Lower is sooner: what narrows most and costs least.  A table is read with all that can be known.
 */
static int
step_rank(const JoinPlan *plan, const Step *step, InputSet bound)
{
	const Input *input = &plan->inputs[step->input];

	if (bound == INPUT_BIT(QUERIES) && step->input == plan->anchor &&
		starts_from_anchor(plan, step))
		return 0;
	if (step->input == QUERIES && joins_need_queries(plan))
		return 0;
	if (has_sharp_key(step) && !is_read_from_table(input))
		return 1;
	if (input->kind == INPUT_FUNCTION)
		return compares_queries_with(plan, INPUT_BIT(step->input)) ? 2 : 4;
	if (step->input == QUERIES)
		return 3;
	if (!step->conditions)
		return 8;
	return is_read_from_table(input) ? 5 : step->key ? 6 : 7;
}

static Route *
make_route(JoinPlan *plan, int first)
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

			if (!(joined_inputs(plan) & ~bound & INPUT_BIT(i)) || (plan->inputs[i].needs & ~bound))
				continue;
			step = make_step(plan, i, bound, conditions_at(plan->joins, i, bound));
			if (!best || step_rank(plan, step, bound) < step_rank(plan, best, bound))
				best = step;
		}
		Assert(best);
		best->pushed = list_concat(best->pushed, conditions_at(plan->late, best->input, bound));
		route->steps = lappend(route->steps, keep_step(plan, best));
		plan->inputs[best->input].held |= first != QUERIES;
		bound |= INPUT_BIT(best->input);
	}
	return route;
}

static Condition *
compare_with_operand(JoinPlan *plan, Expr *expr, Oid operator, int * place)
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
make_walk(JoinPlan *plan, const Input *input, Condition *same_object, List *order)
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
plan_objects(JoinPlan *plan, Input *input)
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
joins_chosen_rows(const JoinPlan *plan, const Nearest *nearest)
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
plan_nearest(JoinPlan *plan, Nearest *nearest)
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
		join_plan_give_up(plan, "It joins another table to the nearest rows.");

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
choose_anchor(const JoinPlan *plan)
{
	int anchor = QUERIES;
	int best = 0;

	for (int i = 1; i < plan->ninputs; i++)
	{
		const Input *input = &plan->inputs[i];
		int merit = 1 + (input->kind == INPUT_LATEST) + 3 * is_read_from_table(input) +
					4 * (input->master && plan->following == FOLLOW_MASTERS);

		if ((joined_inputs(plan) & INPUT_BIT(i)) && input->kind != INPUT_FUNCTION && merit > best)
		{
			anchor = i;
			best = merit;
		}
	}
	return anchor;
}

/* The frames in which a step is found by the anchor's bare location; 0 if it uses another place. */
static uint32
frames_of(const JoinPlan *plan, const Step *step)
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
reads_second_stream(const JoinPlan *plan)
{
	for (int i = 1; i < plan->ninputs; i++)
		if (i != plan->anchor && is_read_from_table(&plan->inputs[i]))
			return true;
	return false;
}

static void
locate_input(JoinPlan *plan, int input, const Stream *stream)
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
plan_placement(JoinPlan *plan)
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
	else if (!plan->has_window)
	{
		plan->placement = PLACED_BY_CHANGE;
		for (int i = 1; i < plan->ninputs; i++)
			if (is_read_from_table(&plan->inputs[i]) || plan->inputs[i].kind == INPUT_LATEST)
				locate_input(plan, i, stream_find(plan->inputs[i].relation));
	}
}

static void
choose_partner(JoinPlan *plan, const Route *route)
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
check_inputs(JoinPlan *plan)
{
	for (int i = 1; i < plan->ninputs; i++)
	{
		const Input *input = &plan->inputs[i];

		for (int other = 1; other < plan->ninputs; other++)
			if (input->kind == INPUT_MOVES && other != i && other != input->history &&
				plan->inputs[other].relation == input->relation)
				join_plan_give_up(plan, "It joins a stream's moves with the same stream.");
		if (plan->nearest && plan->nearest->keeps_state && plan->following != FOLLOW_ALL &&
			i != plan->nearest->input && is_read_from_table(input))
			join_plan_give_up(
				plan, "It would have to remember the nearest rows for every row of a stream.");
	}
}

/*
 * A child's rows are held only if they must be searched.  If all that is asked of them is a new
 * query's answer, the child can give that again.
 */
static bool
is_held(const JoinPlan *plan, int number)
{
	const Input *input = &plan->inputs[number];
	ListCell *cell;

	if (!input->sought || input->kind != INPUT_NODE)
		return input->sought && (input->kind == INPUT_TABLE || input->kind == INPUT_LATEST);
	foreach(cell, plan->joins)
	{
		const Condition *condition = lfirst(cell);

		if (condition != input->link && (condition->inputs & INPUT_BIT(number)) &&
			(condition->inputs & INPUT_BIT(QUERIES)))
			return true;
	}
	return input->held || plan->following == FOLLOW_NONE;
}

static bool
needs_route(const JoinPlan *plan, int number)
{
	const Input *input = &plan->inputs[number];

	if (!(joined_inputs(plan) & INPUT_BIT(number)) || input->kind == INPUT_FUNCTION)
		return false;
	return plan_tracks_all(plan) ||
		   (plan->following == FOLLOW_NONE ? number == QUERIES : input->master);
}

void
plan_routes(JoinPlan *plan)
{
	check_inputs(plan);
	if (plan->obstacle)
		return;
	if (plan->nearest)
		plan_nearest(plan, plan->nearest);
	plan->joins = split_filters(plan, plan->joins, joined_inputs(plan) & ~INPUT_BIT(QUERIES));
	plan->anchor = choose_anchor(plan);
	if (plan->is_root && !plan->node.children)
		plan_placement(plan);

	for (int i = 0; i < plan->ninputs; i++)
	{
		Input *input = &plan->inputs[i];

		if (needs_route(plan, i))
			input->route = make_route(plan, i);
		if (input->kind == INPUT_LATEST || input->kind == INPUT_MOVES)
			plan_objects(plan, input);
	}
	for (int i = 0; i < plan->ninputs; i++)
		plan->inputs[i].held = is_held(plan, i);
	if (plan->placement == PLACED_BY_ANCHOR && plan->inputs[plan->anchor].route)
		choose_partner(plan, plan->inputs[plan->anchor].route);
}
