/*
 * explain.c
 *	  explain_query(): which conditions are indexed, and which are checked afterwards.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/arguments.h"
#include "query/define.h"
#include "query/lookup.h"
#include "query/params.h"
#include "query/shard.h"
#include "stream/clock.h"

typedef struct Explainer
{
	ReturnSetInfo *set;
	const ShapePlan *plan;
	List *values;
	List *context; /* for deparsing: an entry for each input, each with all columns */
} Explainer;

PG_FUNCTION_INFO_V1(tornado_explain_query);

static void
put_line(const Explainer *explainer, int depth, const char *line)
{
	Datum value = CStringGetTextDatum(psprintf("%*s%s", 2 * depth, "", line));
	bool is_null = false;

	tuplestore_putvalues(explainer->set->setResult, explainer->set->setDesc, &value, &is_null);
}

static char *
column_name(const ShapePlan *plan, const Column *column)
{
	Oid relation = plan->inputs[column->input].relation;

	if (!OidIsValid(relation) || column->attnum <= 0)
		return NULL;
	return psprintf("%s%s", column->kind == COLUMN_PREVIOUS ? "previous_" : "",
					get_attname(relation, column->attnum, false));
}

static List *
deparse_context(const ShapePlan *plan)
{
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *aliases = NIL;

	for (int i = 0; i < plan->ninputs; i++)
	{
		RangeTblEntry *rte = makeNode(RangeTblEntry);
		ListCell *cell;

		rte->rtekind = RTE_VALUES;
		rte->eref = makeAlias(plan->inputs[i].alias, NIL);
		foreach(cell, plan->columns)
		{
			char *name =
				((Column *) lfirst(cell))->input == i ? column_name(plan, lfirst(cell)) : NULL;

			rte->eref->colnames = lappend(rte->eref->colnames, makeString(name ? name : ""));
		}
		statement->rtable = lappend(statement->rtable, rte);
		aliases = lappend(aliases, plan->inputs[i].alias);
	}
	return deparse_context_for_plan_tree(statement, aliases);
}

static Node *
clock_call(Oid clock)
{
	static const Oid regclass = REGCLASSOID;
	Const *stream =
		makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(clock), false, true);
	bool is_wall = clock == WALL_CLOCK;

	return (Node *) makeFuncExpr(is_wall ? F_NOW : catalog_function("clock", 1, &regclass),
								 TIMESTAMPTZOID, is_wall ? NIL : list_make1(stream), InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

static Node *
name_columns(Node *node, void *plan)
{
	const Column *column;
	Var *var;

	if (!node || !IsA(node, Var))
		return expression_tree_mutator(node, name_columns, plan);
	column = plan_column(plan, var_place((Expr *) node));
	if (column->kind == COLUMN_CLOCK)
		return clock_call(column->clock);
	var = copyObjectImpl(node);
	var->varnosyn = var->varno = column->input + 1;
	return (Node *) var;
}

static void
put_expression(const Explainer *explainer, int depth, const char *label, Expr *expr)
{
	Node *named = name_columns(define_with_values((Node *) expr, explainer->values),
							   unconstify(ShapePlan *, explainer->plan));

	put_line(explainer, depth,
			 psprintf("%s: %s", label, deparse_expression(named, explainer->context, true, false)));
}

static void
put_conditions(const Explainer *explainer, int depth, const char *label, List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
		put_expression(explainer, depth, label, ((Condition *) lfirst(cell))->original);
}

static void
put_step(const Explainer *explainer, const char *verb, const Step *step)
{
	const Input *input = &explainer->plan->inputs[step->input];
	List *keyed =
		list_difference_ptr(step->keyed, list_difference_ptr(step->keyed, step->conditions));

	if (step->input == QUERIES && !step->conditions)
		return;
	if (input->kind == INPUT_STREAM)
	{
		put_line(explainer, 1, psprintf("%s %s, in its table", verb, input->alias));
		put_conditions(explainer, 2, "searched", step->pushed);
		return;
	}
	put_line(explainer, 1,
			 step->input == QUERIES
				 ? "find the query, among those of its shape"
				 : psprintf("%s %s, %s", verb, input->alias,
							input->kind == INPUT_MOVES ? "from its whole stream" : "in memory"));
	put_conditions(explainer, 2, "filtered", input->filter);
	put_conditions(explainer, 2, "indexed", keyed);
	put_conditions(explainer, 2, "checked", list_difference_ptr(step->conditions, keyed));
}

static void
put_route(const Explainer *explainer, int number)
{
	const Input *input = &explainer->plan->inputs[number];
	ListCell *cell;

	put_line(explainer, 0,
			 number == QUERIES ? "for the whole answer:"
							   : psprintf("for a row of %s:", input->alias));
	put_conditions(explainer, 1, "checked", input->filter);
	put_conditions(explainer, 1, "checked", input->route->conditions);
	foreach(cell, input->route->steps)
		put_step(explainer, "join", lfirst(cell));
}

static void
put_plan(Explainer *explainer)
{
	const ShapePlan *plan = explainer->plan;

	put_line(explainer, 0, plan->general ? "strategy: general" : "strategy: indexed");
	put_line(explainer, 0, plan->shape->changes ? "emit: changes" : "emit: matches");
	if (plan->shape->sharded)
		put_line(explainer, 0,
				 shard_is_ranked(plan) ? "on each node; the hub chooses among their nearest"
									   : "on each node; the hub adds their results up");
	if (plan->shape->action.kind != ACTION_NONE)
		put_line(explainer, 0,
				 plan->shape->action.kind == ACTION_ACTIVATE ? "action: activate"
															 : "action: deactivate");
	if (plan->general)
	{
		put_line(explainer, 0, psprintf("reason: %s", plan->general));
		put_line(explainer, 0,
				 !plan->shape->changes &&
						 survey_master_use(plan->survey, plan->shape->masters) != USE_WHOLE
					 ? "each round: the executor runs it over the masters' new rows"
					 : "each round: the executor runs it over whole tables");
		return;
	}
	explainer->context = deparse_context(plan);
	for (int i = 1; i <= plan->ninputs; i++)
		if (plan->inputs[i % plan->ninputs].route)
			put_route(explainer, i % plan->ninputs);
	if (plan->nearest || plan->late)
		put_line(explainer, 0, "then:");
	if (plan->nearest)
	{
		put_step(explainer, "find the nearest of", plan->nearest->within);
		put_expression(explainer, 2, "indexed", ((SortKey *) linitial(plan->nearest->order))->expr);
		put_conditions(explainer, 1, "checked", plan->nearest->afterwards);
	}
	put_conditions(explainer, 1, plan->shape->changes ? "window" : "checked", plan->late);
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
		Request request = {.settings = identity_current_settings()};
		Parsed parsed;

		if (!strpbrk(query, " \t\r\n"))
			query_report_missing(name);
		parsed = parse_select(query, params_argument(fcinfo, 1));
		request.lifted = lift_constants(&parsed);
		explainer.values = request.lifted.values;
		explainer.plan = define_plan(&request);
	}
	put_plan(&explainer);
	return (Datum) 0;
}
