/*
 * flatten.c
 *	  Turns a query into inputs, conditions and targets, or says why it cannot be indexed.
 *
 * Inner joins and plain subqueries dissolve.  So do the views of objects, of which only what they
 * compute for a row remains; the objects operator takes the place of the rest.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "base/execute.h"
#include "fusion/fusion.h"
#include "query/planner.h"
#include "stream/clock.h"
#include "stream/follow.h"

/* A level of the query: what each entry of its range table has become. */
typedef struct Scope
{
	ShapePlan *plan;
	Query *query;
	struct Scope *outer;
	int *inputs;
	struct Scope **subqueries;
} Scope;

static Node *translate(Node *node, void *arg);
static Scope *flatten_query(ShapePlan *plan, Query *query, Scope *outer);

static Scope *
make_scope(ShapePlan *plan, Query *query, Scope *outer)
{
	Scope *scope = palloc(sizeof(Scope));
	int count = list_length(query->rtable) + 1;

	*scope =
		(Scope){plan, query, outer, palloc0(sizeof(int) * count), palloc0(sizeof(Scope *) * count)};
	return scope;
}

/* A scope for a query that reads one table, as this input. */
static Scope *
scope_of_input(ShapePlan *plan, Query *query, int input)
{
	Scope *scope = make_scope(plan, query, NULL);

	scope->inputs[linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex] = input;
	return scope;
}

/* Stands in for an expression once the plan has been given up. */
static Node *
unsupported(ShapePlan *plan, const Node *node, const char *reason)
{
	plan_give_up(plan, reason);
	return (Node *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
}

static Node *
translate_whole_row(const Var *var, Scope *scope)
{
	const RangeTblEntry *rte = rt_fetch(var->varno, scope->query->rtable);
	RowExpr *row = makeNode(RowExpr);
	Relation relation;

	if (rte->rtekind != RTE_RELATION)
		return unsupported(scope->plan, (Node *) var, "It uses a whole row of a join or subquery.");
	relation = table_open(rte->relid, AccessShareLock);
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);
		Var *field = makeVar(var->varno, attribute->attnum, attribute->atttypid,
							 attribute->atttypmod, attribute->attcollation, 0);

		row->args = lappend(row->args, attribute->attisdropped
										   ? (Node *) makeNullConst(INT4OID, -1, InvalidOid)
										   : translate((Node *) field, scope));
	}
	table_close(relation, NoLock);
	row->row_typeid = var->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	return (Node *) row;
}

/* A captured row has no value for such a column. */
static Node *
translate_virtual(ShapePlan *plan, int input, AttrNumber attnum)
{
	Oid table = plan->inputs[input].relation;
	Relation relation = table_open(table, AccessShareLock);
	Node *expr = generation_expression(relation, attnum);

	table_close(relation, NoLock);
	return translate(expr, scope_of_input(plan, plan_scan_query(table), input));
}

static Node *
translate_var(const Var *var, Scope *scope)
{
	ShapePlan *plan = scope->plan;
	const RangeTblEntry *rte;
	Scope *subquery;
	int input;

	for (Index level = 0; level < var->varlevelsup; level++)
		scope = scope->outer;
	rte = rt_fetch(var->varno, scope->query->rtable);
	subquery = scope->subqueries[var->varno];
	input = scope->inputs[var->varno];

	if (plan->general || var->varattno < 0)
		return unsupported(plan, (Node *) var, "It reads a system column.");
	if (var->varattno == 0)
		return translate_whole_row(var, scope);
	if (rte->rtekind == RTE_JOIN)
		return translate(list_nth(rte->joinaliasvars, var->varattno - 1), scope);
	if (subquery)
		return translate(
			(Node *) get_tle_by_resno(subquery->query->targetList, var->varattno)->expr, subquery);
	if (get_attgenerated(rte->relid, var->varattno) == ATTRIBUTE_GENERATED_VIRTUAL)
		return translate_virtual(plan, input, var->varattno);

	/* Only the tree of a retired shape can have outlived a column's type. */
	if (get_atttype(rte->relid, var->varattno) != var->vartype)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a column of the query was changed or dropped"));
	return (Node *) plan_table_column(plan, input, COLUMN_BASE, var->varattno);
}

/* The only window function here is the lag() of a view of moves. */
static Node *
translate_previous(const WindowFunc *call, Scope *scope)
{
	const Var *var = list_length(call->args) == 1 ? linitial(call->args) : NULL;

	if (call->winfnoid != F_LAG_ANYELEMENT || !var || !IsA(var, Var) || var->varattno <= 0)
		return unsupported(scope->plan, (Node *) call, "It has a window function.");
	return (Node *) plan_table_column(scope->plan, scope->inputs[var->varno], COLUMN_PREVIOUS,
									  var->varattno);
}

static Node *
clock_column(ShapePlan *plan, Oid clock)
{
	return (Node *) plan_add_column(plan, (Column){.kind = COLUMN_CLOCK, .clock = clock},
									TIMESTAMPTZOID, -1, InvalidOid);
}

/* The time is that of the change at hand, however late it is evaluated.  NULL if it is no clock. */
static Node *
translate_clock(Node *node, ShapePlan *plan)
{
	static const Oid regclass = REGCLASSOID;

	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) node;
		const Const *stream = call->args ? linitial(call->args) : NULL;

		if (call->funcid == F_NOW || call->funcid == F_TRANSACTION_TIMESTAMP ||
			call->funcid == F_STATEMENT_TIMESTAMP)
			return clock_column(plan, WALL_CLOCK);
		if (stream && IsA(stream, Const) && !stream->constisnull &&
			call->funcid == catalog_function("clock", 1, &regclass) &&
			list_member_oid(plan->shape->streams, DatumGetObjectId(stream->constvalue)))
			return clock_column(plan, DatumGetObjectId(stream->constvalue));
	}
	if (IsA(node, SQLValueFunction) && node_is_unsteady(node))
		return coerce_to_target_type(NULL, clock_column(plan, WALL_CLOCK), TIMESTAMPTZOID,
									 exprType(node), exprTypmod(node), COERCION_EXPLICIT,
									 COERCE_EXPLICIT_CAST, -1);
	return NULL;
}

static Node *
translate(Node *node, void *arg)
{
	Scope *scope = arg;
	Node *clock;

	if (!node)
		return NULL;
	if (IsA(node, Var))
		return translate_var((Var *) node, scope);
	if (IsA(node, Param))
		return copyObjectImpl(
			plan_column(scope->plan, COLUMN_ARGUMENTS + ((Param *) node)->paramid - 1)->var);
	if (IsA(node, WindowFunc))
		return translate_previous((WindowFunc *) node, scope);
	if (IsA(node, SubLink))
		return unsupported(scope->plan, node, "A policy on one of its tables has a subquery.");
	clock = translate_clock(node, scope->plan);
	return clock ? clock : expression_tree_mutator(node, translate, arg);
}

/* In the form that the executor takes: SQL functions inlined, defaults filled in. */
static Expr *
translate_expr(Node *node, Scope *scope)
{
	Node *expr = translate(node, scope);

	if (scope->plan->general)
		return (Expr *) expr;
	expr = eval_const_expressions(NULL, expr);
	fix_opfuncids(expr);
	return (Expr *) expr;
}

/* The conjuncts of a qualification, with NOT pushed down to the leaves. */
static List *
translate_conditions(Node *qual, Scope *scope)
{
	Expr *expr = translate_expr(qual, scope);
	List *conditions = NIL;
	ListCell *cell;

	if (!expr || scope->plan->general)
		return NIL;
	foreach(cell, make_ands_implicit(canonicalize_qual(expr, false)))
		conditions = lappend(conditions, plan_add_condition(scope->plan, lfirst(cell)));
	return conditions;
}

static List *
translate_order(List *clauses, Scope *scope)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortKey *key = palloc(sizeof(SortKey));

		key->clause = lfirst(cell);
		key->expr =
			translate_expr(get_sortgroupclause_expr(key->clause, scope->query->targetList), scope);
		keys = lappend(keys, key);
	}
	return keys;
}

/* A captured row has passed no policy; the rewriter knows which ones it has to. */
static void
add_policies(ShapePlan *plan, int number)
{
	Input *input = &plan->inputs[number];
	Query *query;
	ListCell *cell;

	if (check_enable_rls(input->relation, InvalidOid, false) != RLS_ENABLED)
		return;
	plan->has_policies = true;
	query = rewrite_select(plan_scan_query(input->relation));
	foreach(cell, linitial_node(RangeTblEntry, query->rtable)->securityQuals)
		input->policies =
			list_concat(input->policies,
						translate_conditions(lfirst(cell), scope_of_input(plan, query, number)));
	foreach(cell, input->policies)
		if ((((Condition *) lfirst(cell))->inputs & NOW_BIT) &&
			(plan->shape->changes || input->kind != INPUT_STREAM))
			plan_give_up(plan, "A policy on one of its tables depends on more than the row.");
}

static int
add_table(ShapePlan *plan, InputKind kind, const RangeTblEntry *rte)
{
	int input = plan_add_input(plan, kind, rte->relid, rte->eref->aliasname);

	if (!list_member_oid(plan->shape->followed, rte->relid) ||
		(!rte->inh && rte->relkind == RELKIND_PARTITIONED_TABLE))
		plan_give_up(
			plan, psprintf("It reads \"%s\", which cannot be followed.", get_rel_name(rte->relid)));
	else
		add_policies(plan, input);
	return input;
}

/* The table of a view that still has the form that views.c gave it; else NULL. */
static const RangeTblEntry *
table_of_view(const Query *query, const Stream *stream)
{
	const WindowClause *window = query->windowClause ? linitial(query->windowClause) : NULL;
	const RangeTblEntry *rte;

	if (list_length(query->jointree->fromlist) != 1 ||
		!IsA(linitial(query->jointree->fromlist), RangeTblRef) || query->jointree->quals ||
		query->hasAggs || query->groupClause || query->havingQual || query->hasSubLinks ||
		query->hasTargetSRFs || query->limitCount || query->limitOffset ||
		list_length(query->windowClause) + list_length(query->distinctClause) != 1 ||
		(window ? list_length(window->partitionClause) != 1 : !query->sortClause))
		return NULL;
	rte = rt_fetch(linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, query->rtable);
	return rte->rtekind == RTE_RELATION && rte->relid == stream->relation ? rte : NULL;
}

/* Take the object and the order of its rows from the view's definition. */
static void
describe_objects(ShapePlan *plan, Input *input, Query *query)
{
	const WindowClause *window = query->windowClause ? linitial(query->windowClause) : NULL;
	Scope *history = scope_of_input(plan, query, input->history);
	const SortKey *object = linitial(
		translate_order(window ? window->partitionClause : query->distinctClause, history));

	if (!IsA(object->expr, Var) || !object->clause->hashable)
	{
		plan_give_up(plan, "It reads a view that was changed.");
		return;
	}
	input->object = var_place(object->expr);
	input->equality = object->clause->eqop;
	input->descending = !window;
	input->order = translate_order(
		window ? window->orderClause : list_copy_tail(query->sortClause, 1), history);
}

static Scope *
flatten_view(ShapePlan *plan, const RangeTblEntry *rte)
{
	const Stream *stream = stream_of_view(rte->relid);
	Relation view = table_open(rte->relid, AccessShareLock);
	Query *query = copyObjectImpl(get_view_query(view));
	const RangeTblEntry *table =
		stream && RelationHasSecurityInvoker(view) ? table_of_view(query, stream) : NULL;
	int history;
	int input;

	table_close(view, NoLock);
	if (!table)
	{
		plan_give_up(plan, psprintf("It reads the view \"%s\".", get_rel_name(rte->relid)));
		return NULL;
	}
	(void) query_check_permissions(query);
	history = add_table(plan, INPUT_HISTORY, table);
	input = plan_add_input(plan, query->windowClause ? INPUT_MOVES : INPUT_LATEST, table->relid,
						   rte->eref->aliasname);
	plan->inputs[input].history = history;
	describe_objects(plan, &plan->inputs[input], query);
	return scope_of_input(plan, query, input);
}

/* That view is a plain one, of a stream of its own. */
static Scope *
flatten_fused(ShapePlan *plan, const RangeTblEntry *rte)
{
	Relation view = table_open(rte->relid, AccessShareLock);
	Query *query = copyObjectImpl(get_view_query(view));
	bool is_plain = RelationHasSecurityInvoker(view) && !RelationIsSecurityView(view);
	int first = plan->ninputs;
	Scope *scope;

	table_close(view, NoLock);
	if (!is_plain)
		plan_give_up(plan, "It reads a view that was changed.");
	scope = flatten_query(plan, query, NULL);
	if (first < plan->ninputs)
		plan->inputs[first].alias = rte->eref->aliasname;
	return scope;
}

static void
flatten_entry(Scope *scope, int index)
{
	ShapePlan *plan = scope->plan;
	const RangeTblEntry *rte = rt_fetch(index, scope->query->rtable);

	if (rte->rtekind == RTE_SUBQUERY)
		scope->subqueries[index] = flatten_query(plan, rte->subquery, scope);
	else if (rte->rtekind != RTE_RELATION)
		plan_give_up(plan, "It has a function or VALUES in FROM.");
	else if (rte->relkind == RELKIND_VIEW)
		scope->subqueries[index] =
			fusion_is_view(rte->relid) ? flatten_fused(plan, rte) : flatten_view(plan, rte);
	else
		scope->inputs[index] = add_table(
			plan, list_member_oid(plan->shape->streams, rte->relid) ? INPUT_STREAM : INPUT_TABLE,
			rte);
}

static void
flatten_tree(Scope *scope, Node *node)
{
	ShapePlan *plan = scope->plan;
	Node *qual = NULL;
	ListCell *cell;

	check_stack_depth();
	if (plan->general)
		return;
	if (IsA(node, RangeTblRef))
		flatten_entry(scope, ((RangeTblRef *) node)->rtindex);
	else if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			flatten_tree(scope, lfirst(cell));
		qual = ((FromExpr *) node)->quals;
	}
	else
	{
		const JoinExpr *join = castNode(JoinExpr, node);

		if (join->jointype != JOIN_INNER)
			plan_give_up(plan, "It has an outer join.");
		flatten_tree(scope, join->larg);
		flatten_tree(scope, join->rarg);
		qual = join->quals;
	}
	plan->joins = list_concat(plan->joins, translate_conditions(qual, scope));
}

/* A LIMIT over the inputs from the first one on, and the conditions from the first one on. */
static void
flatten_nearest(Scope *scope, int first_input, int first_condition)
{
	ShapePlan *plan = scope->plan;
	const Query *query = scope->query;
	Nearest *nearest = palloc0(sizeof(Nearest));
	const SortKey *first;
	GeoCall call;
	int side;

	nearest->input = plan->ninputs - 1;
	nearest->order = translate_order(query->sortClause, scope);
	nearest->limit = translate_expr(query->limitCount, scope);
	first = nearest->order ? linitial(nearest->order) : NULL;
	if (plan->general || !first || !geo_recognise_distance(first->expr, &call) ||
		get_opcode(first->clause->sortop) != F_FLOAT8LT || first->clause->nulls_first ||
		query->limitOffset || query->limitOption != LIMIT_OPTION_COUNT)
	{
		plan_give_up(plan, "It has a LIMIT or OFFSET, and is not a plain search for the nearest.");
		return;
	}
	side = plan_inputs_of(plan, (Node *) call.args[0]) == INPUT_BIT(nearest->input) ? 0 : 1;
	nearest->place = call.args[side];
	nearest->focus = call.args[1 - side];
	nearest->frame = call.frame;
	if (plan->nearest || plan->inputs[nearest->input].kind == INPUT_MOVES ||
		nearest->input - first_input != (plan->inputs[nearest->input].kind == INPUT_LATEST) ||
		plan_inputs_of(plan, (Node *) nearest->place) != INPUT_BIT(nearest->input) ||
		(plan_inputs_of(plan, (Node *) nearest->focus) & INPUT_BIT(nearest->input)))
		plan_give_up(plan, "It looks for the nearest among more than one table's rows.");
	nearest->conditions = list_copy_tail(plan->joins, first_condition);
	plan->joins = list_truncate(plan->joins, first_condition);
	plan->nearest = nearest;
}

static const char *
obstacle(const Query *query)
{
	if (query->hasAggs || query->groupClause || query->groupingSets || query->havingQual)
		return "It has an aggregate.";
	if (query->hasWindowFuncs)
		return "It has a window function.";
	if (query->distinctClause)
		return "It has DISTINCT.";
	if (query->setOperations)
		return "It has UNION, INTERSECT or EXCEPT.";
	if (query->hasSubLinks)
		return "It has a subquery in an expression.";
	if (query->cteList)
		return "It has a WITH clause.";
	if (query->hasTargetSRFs)
		return "It has a set-returning function among its output columns.";
	return NULL;
}

static Scope *
flatten_query(ShapePlan *plan, Query *query, Scope *outer)
{
	Scope *scope = make_scope(plan, query, outer);
	int first_input = plan->ninputs;
	int first_condition = list_length(plan->joins);

	plan_give_up(plan, obstacle(query));
	if (plan->general)
		return scope;
	(void) query_check_permissions(query);
	flatten_tree(scope, (Node *) query->jointree);
	if (query->limitCount || query->limitOffset)
		flatten_nearest(scope, first_input, first_condition);
	return scope;
}

void
plan_flatten(ShapePlan *plan)
{
	Scope *scope = flatten_query(plan, plan->shape->query, NULL);
	ListCell *cell;

	foreach(cell, plan->shape->query->targetList)
	{
		TargetEntry *target = flatCopyTargetEntry(lfirst(cell));

		if (plan->general || target->resjunk)
			continue;
		target->expr = translate_expr((Node *) target->expr, scope);
		plan->targets = lappend(plan->targets, target);
	}
	foreach(cell, plan->joins)
		if (((Condition *) lfirst(cell))->inputs & NOW_BIT)
		{
			plan->late = lappend(plan->late, lfirst(cell));
			plan->joins = foreach_delete_current(plan->joins, cell);
		}
}
