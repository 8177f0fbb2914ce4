/*
 * explain.c
 *	  explain_query(): the tree of a plan, what each node holds, and which conditions are indexed.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "base/arguments.h"
#include "base/execute.h"
#include "query/define.h"
#include "query/event_options.h"
#include "query/lookup.h"
#include "query/params.h"
#include "query/plan/spell.h"
#include "query/setting_values.h"
#include "query/shard.h"

typedef struct Explainer
{
	ReturnSetInfo *set;
	const ShapePlan *plan;
	List *values;
	List *options; /* of events, as lines */
} Explainer;

PG_FUNCTION_INFO_V1(tornado_explain_query);

static void put_node(const Explainer *explainer, int depth, const PlanNode *node);

static void
put_line(const Explainer *explainer, int depth, const char *line)
{
	Datum value = CStringGetTextDatum(psprintf("%*s%s", 2 * depth, "", line));
	bool is_null = false;

	tuplestore_putvalues(explainer->set->setResult, explainer->set->setDesc, &value, &is_null);
}

static void
put_conditions(const Explainer *explainer, int depth, const char *label, const JoinPlan *join,
			   List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		bool is_link = false;

		for (int i = 1; i < join->ninputs; i++)
			is_link |= join->inputs[i].link == lfirst(cell);
		if (!is_link)
			put_line(explainer, depth,
					 psprintf("%s: %s", label,
							  spell_join_expr(explainer->plan, explainer->values, join,
											  ((Condition *) lfirst(cell))->original)));
	}
}

/* Expressions over attributes, or over a child's columns if those are given. */
static char *
spell_all(const Explainer *explainer, List *exprs, List *columns)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, exprs)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "",
						 spell_expr(explainer->plan, explainer->values, columns, lfirst(cell)));
	return text.data;
}

static const char *
name_of(const Input *input)
{
	return input->alias ? input->alias : "the node below";
}

static const char *
whereabouts(const Input *input)
{
	if (input->held)
		return "in memory";
	if (input->kind == INPUT_FUNCTION)
		return "computed for each row";
	return input->kind == INPUT_MOVES ? "from its whole stream" : "as it gives them again";
}

static void
put_step(const Explainer *explainer, int depth, const char *verb, const JoinPlan *join,
		 const Step *step)
{
	const Input *input = &join->inputs[step->input];
	List *keyed =
		list_difference_ptr(step->keyed, list_difference_ptr(step->keyed, step->conditions));
	bool has_conditions = step->conditions != NIL;

	for (int i = 1; i < join->ninputs; i++)
		has_conditions &=
			list_length(step->conditions) > list_member_ptr(step->conditions, join->inputs[i].link);
	if (step->input == QUERIES && !has_conditions)
		return;
	if (input->kind == INPUT_STREAM)
	{
		put_line(explainer, depth, psprintf("%s %s, in its table", verb, input->alias));
		put_conditions(explainer, depth + 1, "searched", join, step->pushed);
		return;
	}
	if (step->input != QUERIES)
		put_line(explainer, depth, psprintf("%s %s, %s", verb, name_of(input), whereabouts(input)));
	else
		put_line(explainer, depth,
				 join->is_root ? "find the query, among those of its shape"
							   : "find the queries or outer rows that want it");
	put_conditions(explainer, depth + 1, "filtered", join, input->filter);
	put_conditions(explainer, depth + 1, "indexed", join, keyed);
	put_conditions(explainer, depth + 1, "checked", join,
				   list_difference_ptr(step->conditions, keyed));
}

/* Within a tree, one that says nothing is left out. */
static void
put_route(const Explainer *explainer, int depth, const JoinPlan *join, int number)
{
	const Input *input = &join->inputs[number];
	ListCell *cell;

	if (depth > 0 && !input->filter && !input->route->conditions && !join->nearest &&
		(number == QUERIES ? join->inputs[1].child && join->ninputs == 2
						   : list_length(input->route->steps) == 1 &&
								 !((Step *) linitial(input->route->steps))->conditions))
		return;
	put_line(explainer, depth,
			 number == QUERIES ? "for the whole answer:"
							   : psprintf("for a row of %s:", name_of(input)));
	put_conditions(explainer, depth + 1, "checked", join, input->filter);
	put_conditions(explainer, depth + 1, "checked", join, input->route->conditions);
	foreach(cell, input->route->steps)
		put_step(explainer, depth + 1, "join", join, lfirst(cell));
}

/* What a window above checks too is told there. */
static void
put_routes(const Explainer *explainer, int depth, const JoinPlan *join)
{
	const Nearest *nearest = join->nearest;
	List *late = join->has_window ? NIL : join->late;

	for (int i = 1; i <= join->ninputs; i++)
		if (join->inputs[i % join->ninputs].route)
			put_route(explainer, depth, join, i % join->ninputs);
	if (nearest || late)
		put_line(explainer, depth, "then:");
	if (nearest)
	{
		put_step(explainer, depth + 1, "find the nearest of", join, nearest->within);
		put_line(
			explainer, depth + 2,
			psprintf("indexed: %s", spell_join_expr(explainer->plan, explainer->values, join,
													((SortKey *) linitial(nearest->order))->expr)));
		put_conditions(explainer, depth + 1, "checked", join, nearest->afterwards);
	}
	put_conditions(explainer, depth + 1, "checked", join, late);
}

/* One that only computes output columns from its child's is left out. */
static void
put_join(const Explainer *explainer, int depth, const JoinPlan *join)
{
	const Input *only = join->ninputs == 2 && join->inputs[1].child ? &join->inputs[1] : NULL;
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 1; i < join->ninputs; i++)
		if (join->inputs[i].kind != INPUT_HISTORY)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", name_of(&join->inputs[i]));
	if (only && list_length(join->conditions) == (only->link != NULL))
	{
		put_node(explainer, depth, only->child);
		return;
	}
	put_line(explainer, depth,
			 join->ninputs == 1 ? "one row"
			 : only				? "filter"
								: psprintf("read %s", names.data));
	if (join->ninputs > 1)
		put_routes(explainer, depth + 1, join);
	for (int i = 1; i < join->ninputs; i++)
		if (join->inputs[i].child)
			put_node(explainer, depth + 1, join->inputs[i].child);
}

static void
put_window_conditions(const Explainer *explainer, int depth, const WindowPlan *window)
{
	ListCell *cell;

	foreach(cell, window->conditions)
		put_line(explainer, depth,
				 psprintf("window: %s", spell_expr(explainer->plan, explainer->values,
												   window->inputs, lfirst(cell))));
}

static void
put_apply(const Explainer *explainer, int depth, const ApplyPlan *apply)
{
	static const char *const kinds[] = {[APPLY_INNER] = "lateral join",
										[APPLY_LEFT] = "left join",
										[APPLY_EXISTS] = "exists",
										[APPLY_SCALAR] = "scalar subquery"};

	put_line(explainer, depth,
			 psprintf("%s%s%s", kinds[apply->kind], apply->alias ? ": " : "",
					  apply->alias ? apply->alias : ""));
	put_line(explainer, depth + 1,
			 apply->is_transient ? "holds: no outer row"
			 : apply->kind == APPLY_EXISTS
				 ? "holds: the outer rows, and a count of partners for each"
				 : "holds: the outer rows, and the partners of each while they are few");
}

static char *
spell_keys(const Explainer *explainer, const char *label, const GroupedPlan *node, List *keys)
{
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, keys)
		if (((SortKey *) lfirst(cell))->clause)
			exprs = lappend(exprs, ((SortKey *) lfirst(cell))->expr);
	return exprs ? psprintf(" %s %s", label, spell_all(explainer, exprs, node->inputs)) : "";
}

static void
put_grouped(const Explainer *explainer, int depth, const GroupedPlan *node)
{
	const char *keys = spell_keys(explainer, "for each", node, node->keys);
	const char *heading;
	const char *holds;
	List *calls = NIL;
	ListCell *cell;

	foreach(cell, node->node.columns)
		if (IsA(lfirst(cell), Aggref) || IsA(lfirst(cell), WindowFunc))
			calls = lappend(calls, lfirst(cell));
	if (node->node.kind == PLAN_DISTINCT)
	{
		heading = psprintf("%s%s%s",
						   node->operation == SETOP_UNION	 ? "distinct"
						   : node->operation == SETOP_EXCEPT ? "except"
															 : "intersect",
						   node->all ? " all" : "", spell_keys(explainer, "of", node, node->keys));
		holds = "a count for each row";
	}
	else if (node->node.kind == PLAN_TOP)
	{
		heading = psprintf(
			"first %s%s%s",
			node->limit ? spell_expr(explainer->plan, explainer->values, node->inputs, node->limit)
						: "rows",
			spell_keys(explainer, "by", node, node->order), keys);
		holds = "those and a margin";
	}
	else
	{
		heading =
			psprintf("%s%s%s%s",
					 node->query && node->query->hasWindowFuncs ? "window functions" : "aggregate",
					 keys, calls ? ": " : "", spell_all(explainer, calls, NIL));
		holds = node->query ? "all rows; the executor goes over each group that changes"
							: "a running state for each group";
	}
	put_line(explainer, depth, heading);
	put_line(explainer, depth + 1, psprintf("holds: %s", holds));
}

static void
put_node(const Explainer *explainer, int depth, const PlanNode *node)
{
	ListCell *cell;

	switch (node->kind)
	{
		case PLAN_JOIN:
			put_join(explainer, depth, (const JoinPlan *) node);
			return;
		case PLAN_WINDOW:
			put_line(explainer, depth, "time");
			put_line(explainer, depth + 1, "holds: the rows that time will change");
			put_window_conditions(explainer, depth + 1, (const WindowPlan *) node);
			break;
		case PLAN_APPLY:
			put_apply(explainer, depth, (const ApplyPlan *) node);
			break;
		case PLAN_UNION:
			put_line(explainer, depth, "union all");
			break;
		case PLAN_DISTINCT:
		case PLAN_AGGREGATE:
		case PLAN_TOP:
		case PLAN_RECOMPUTE:
			put_grouped(explainer, depth, (const GroupedPlan *) node);
			break;
	}
	foreach(cell, node->children)
		put_node(explainer, depth + 1, lfirst(cell));
}

static void
put_general(const Explainer *explainer)
{
	const ShapePlan *plan = explainer->plan;
	PlannedStmt *statement = pg_plan_query(rewrite_for_shape(plan->shape, plan->shape->query), NULL,
										   0, arguments_to_params(explainer->values));

	put_line(explainer, 0, psprintf("reason: %s", plan->general));
	put_line(explainer, 0,
			 !plan->shape->changes &&
					 survey_master_use(plan->survey, plan->shape->masters) != USE_WHOLE
				 ? "each round: the executor runs it over the masters' new rows"
				 : "each round: the executor runs it over whole tables");
	for (char *rest = explain_select(statement, arguments_to_params(explainer->values)), *line;
		 (line = strsep(&rest, "\n")) && *line;)
		put_line(explainer, 1, line);
}

static void
put_plan(const Explainer *explainer)
{
	const ShapePlan *plan = explainer->plan;
	ListCell *cell;

	put_line(explainer, 0, plan->general ? "strategy: general" : "strategy: indexed");
	put_line(explainer, 0, plan->shape->changes ? "emit: changes" : "emit: matches");
	foreach(cell, explainer->options)
		put_line(explainer, 0, lfirst(cell));
	if (plan->shape->sharded)
		put_line(explainer, 0, shard_explain(plan));
	if (plan->shape->action.kind != ACTION_NONE)
		put_line(explainer, 0,
				 plan->shape->action.kind == ACTION_ACTIVATE ? "action: activate"
															 : "action: deactivate");
	if (plan->general)
		put_general(explainer);
	else if (!plan_is_single_join(plan))
		put_node(explainer, 0, plan->root);
	else
	{
		put_routes(explainer, 0, plan->queries);
		if (plan->queries->has_window)
			put_line(explainer, 0, "then:");
		for (const PlanNode *node = plan->root; node->kind == PLAN_WINDOW;
			 node = linitial(node->children))
			put_window_conditions(explainer, 1, (const WindowPlan *) node);
	}
}

/* False if there is no such query. */
static bool
plan_registered(Explainer *explainer, const text *name)
{
	CatalogScan row;
	const Shape *shape =
		query_open(&row, name, false) ? shape_load(DatumGetInt64(row.values[QUERY_SHAPE])) : NULL;

	if (shape)
	{
		Caller caller = act_as(shape->owner, shape_identity(shape).settings);
		EventOptions options = event_options_of_row(row.values, row.nulls);

		explainer->options = event_options_explain(&options);
		explainer->values = query_arguments(shape, row.values[QUERY_ARGUMENTS]);
		explainer->plan = plan_shape(shape);
		stop_acting(&caller);
	}
	catalog_end(&row);
	return shape != NULL;
}

Datum
tornado_explain_query(PG_FUNCTION_ARGS)
{
	Explainer explainer = {(ReturnSetInfo *) fcinfo->resultinfo};
	const text *name;

	require_argument(fcinfo, 0, "name_or_query");
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	name = PG_GETARG_TEXT_PP(0);
	if (!plan_registered(&explainer, name))
	{
		const char *query = text_to_cstring(name);
		Request request = {0};
		Parsed parsed;

		if (!strpbrk(query, " \t\r\n"))
			query_report_missing(name);
		parsed = parse_select(query, params_argument(fcinfo, 1));
		request.lifted = lift_constants(&parsed);
		request.settings = define_settings(request.lifted.query);
		explainer.values = request.lifted.values;
		explainer.plan = define_plan(&request);
	}
	put_plan(&explainer);
	return (Datum) 0;
}
