/*
 * temporal.c
 *	  Recognises the conditions that the passing of time turns true once, or false once.
 *
 * Under 'changes' a result is then in the answer for one stretch of time, which the window operator
 * works out when the result is found.  Whatever else depends on the time needs the executor.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "query/planner.h"

/* How an expression moves as the clock goes forward; for a condition, false is below true. */
typedef enum Trend
{
	FALLS = -1,
	STAYS = 0,
	RISES = 1,
	WANDERS = 2
} Trend;

/* How a built-in function moves with each of its arguments. */
static const struct
{
	const char *name;
	Trend with[2];
} functions[] = {
	{"timestamptz_pl_interval", {RISES, RISES}},
	{"timestamptz_mi_interval", {RISES, FALLS}},
	{"timestamptz_mi", {RISES, FALLS}},
	{"timestamp_pl_interval", {RISES, RISES}},
	{"timestamp_mi_interval", {RISES, FALLS}},
	{"timestamp_mi", {RISES, FALLS}},
	{"date_pl_interval", {RISES, RISES}},
	{"date_mi_interval", {RISES, FALLS}},
	{"date_pli", {RISES, RISES}},
	{"date_mii", {RISES, FALLS}},
	{"date_mi", {RISES, FALLS}},
	{"timestamptz", {RISES, WANDERS}},
	{"timestamp", {RISES, WANDERS}},
	{"date", {RISES, WANDERS}},
	{"float8", {RISES, WANDERS}},
	{"timezone", {WANDERS, RISES}},
	{"date_trunc", {WANDERS, RISES}},
};

static bool
is_epoch(Node *field)
{
	return IsA(field, Const) && !((Const *) field)->constisnull &&
		   pg_strcasecmp(TextDatumGetCString(((Const *) field)->constvalue), "epoch") == 0;
}

/* How a call moves with one of its arguments. */
static Trend
trend_with(Node *node, List *args, int number)
{
	Oid function = IsA(node, OpExpr) ? ((OpExpr *) node)->opfuncid : ((FuncExpr *) node)->funcid;
	const char *name = get_func_name(function);

	if (function >= FirstNormalObjectId || number > 1)
		return WANDERS;
	if (IsA(node, OpExpr))
	{
		const char *symbol = get_opname(((OpExpr *) node)->opno);
		char category;
		bool is_preferred;

		get_type_category_preferred(exprType(list_nth(args, number)), &category, &is_preferred);
		if ((symbol[0] == '<' || symbol[0] == '>') &&
			(!symbol[1] || strcmp(symbol + 1, "=") == 0) && category != TYPCATEGORY_STRING)
			return (symbol[0] == '>') == (number == 0) ? RISES : FALLS;
	}
	if (strcmp(name, "extract") == 0 || strcmp(name, "date_part") == 0)
		return number == 1 && is_epoch(linitial(args)) ? RISES : WANDERS;
	for (size_t i = 0; i < lengthof(functions); i++)
		if (strcmp(name, functions[i].name) == 0)
			return functions[i].with[number];
	return WANDERS;
}

/* Notes the clock in the plan; a second one wanders. */
static Trend
trend_of(ShapePlan *plan, Node *node)
{
	Trend trend = STAYS;
	List *args;
	ListCell *cell;

	check_stack_depth();
	if (!(plan_inputs_of(plan, node) & NOW_BIT))
		return STAYS;
	if (IsA(node, Var))
	{
		plan->clock = plan->clock ? plan->clock : var_place((Expr *) node);
		return plan->clock == var_place((Expr *) node) ? RISES : WANDERS;
	}
	if (is_andclause(node) || is_orclause(node))
		args = ((BoolExpr *) node)->args;
	else if (is_opclause(node) || is_funcclause(node))
		args = is_opclause(node) ? ((OpExpr *) node)->args : ((FuncExpr *) node)->args;
	else
		return WANDERS;
	if (node_is_unsteady(node))
		return WANDERS;

	foreach(cell, args)
	{
		Trend inner = trend_of(plan, lfirst(cell));
		Trend outer;

		if (inner == STAYS)
			continue;
		outer = IsA(node, BoolExpr) ? RISES : trend_with(node, args, foreach_current_index(cell));
		if (inner == WANDERS || outer == WANDERS || trend == -(inner * outer))
			return WANDERS;
		trend = inner * outer;
	}
	return trend;
}

static int
time_column(const ShapePlan *plan, const Condition *condition)
{
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) condition->original, 0))
	{
		Oid type = exprType(lfirst(cell));

		if ((type == TIMESTAMPTZOID || type == TIMESTAMPOID) &&
			var_place(lfirst(cell)) != plan->clock)
			return var_place(lfirst(cell));
	}
	return -1;
}

/* NULL if the condition is no time bound. */
static TimeBound *
make_bound(ShapePlan *plan, Condition *condition)
{
	Trend trend = trend_of(plan, (Node *) condition->original);
	TimeBound *bound;

	if (trend != RISES && trend != FALLS)
		return NULL;
	bound = palloc(sizeof(TimeBound));
	*bound = (TimeBound){condition, trend == FALLS, time_column(plan, condition)};
	return bound;
}

/*
 * Rows may grow too old to be among the nearest; nothing else about the search may follow the time.
 */
static void
bound_nearest(ShapePlan *plan, Nearest *nearest)
{
	InputSet inputs = plan_inputs_of(plan, (Node *) nearest->limit);
	bool is_followed = !plan->late;
	ListCell *cell;

	foreach(cell, nearest->order)
		inputs |= plan_inputs_of(plan, (Node *) ((SortKey *) lfirst(cell))->expr);
	foreach(cell, nearest->conditions)
	{
		TimeBound *bound;

		if (!(((Condition *) lfirst(cell))->inputs & NOW_BIT))
			continue;
		bound = make_bound(plan, lfirst(cell));
		is_followed &= bound && bound->expiring && plan->shape->changes;
		nearest->bounds = lappend(nearest->bounds, bound);
	}
	if (!is_followed || (inputs & NOW_BIT))
		plan_give_up(plan, "Its search for the nearest depends on the time in another way than by "
						   "leaving out old rows.");
}

void
plan_bounds(ShapePlan *plan)
{
	Nearest *nearest = plan->nearest;
	ListCell *cell;

	if (nearest)
		nearest->keeps_state = plan->shape->changes || plan->inputs[nearest->input].master;
	if (nearest && nearest->keeps_state)
		bound_nearest(plan, nearest);
	if (!plan->shape->changes)
		return;
	if (plan_inputs_of(plan, (Node *) plan->targets) & NOW_BIT)
		plan_give_up(plan, "An output column depends on the time or on a stable function.");
	foreach(cell, plan->late)
	{
		plan->bounds = lappend(plan->bounds, make_bound(plan, lfirst(cell)));
		if (!llast(plan->bounds))
			plan_give_up(plan, "A condition depends on a stable function, or on the time in "
							   "another way than a window does.");
	}
}
