/*
 * from.c
 *	  Translates a FROM clause: tables with their policies, views, functions and joins.
 *
 * Views, WITH queries and subqueries are translated in place, once for each mention.  Of the views
 * of moving objects only what they compute for a row remains; a join's objects do the rest.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "base/compat.h"
#include "fusion/fusion.h"
#include "query/plan/temporal.h"
#include "query/plan/translate.h"
#include "query/setting_values.h"
#include "stream/views.h"

Query *
plan_scan_query(Oid relation, Oid check_as)
{
	ParseState *state = make_parsestate(NULL);
	Relation table = table_open(relation, AccessShareLock);
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, true, true);
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);

	table_close(table, NoLock);
	reference->rtindex = item->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	query_take_range_table(query, state);
	rte_permissions(query, item->p_rte)->requiredPerms = 0;
	rte_permissions(query, item->p_rte)->checkAsUser = check_as;
	return query;
}

Var *
table_attribute(ShapePlan *plan, Rel *table, AttributeKind kind, AttrNumber attnum)
{
	Var model = {{T_Var}};
	ListCell *cell;

	foreach(cell, table->attributes)
		if (attribute_of(plan, lfirst(cell))->kind == kind &&
			attribute_of(plan, lfirst(cell))->attnum == attnum)
			return lfirst(cell);
	get_atttypetypmodcoll(table->relation, attnum, &model.vartype, &model.vartypmod,
						  &model.varcollid);
	if (!OidIsValid(model.vartype))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("a column of the query was dropped"));
	table->attributes =
		lappend(table->attributes,
				attribute_add(plan,
							  (Attribute){kind, .attnum = attnum, .alias = table->alias,
										  .name = get_attname(table->relation, attnum, false)},
							  (Node *) &model));
	return llast(table->attributes);
}

/* A scope for a query that reads one table, as this Rel. */
static Scope *
scope_of_table(ShapePlan *plan, Query *query, Rel *table)
{
	Scope *scope = scope_make(plan, query, NULL);

	scope->entries[linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex].table = table;
	return scope;
}

/* A captured row has passed no policy; the rewriter knows which ones it has to. */
static void
add_policies(ShapePlan *plan, Rel *table)
{
	Query *query;
	ListCell *cell;

	if (check_enable_rls(table->relation, table->check_as, false) != RLS_ENABLED)
		return;
	plan->has_policies = true;
	query = rewrite_for_shape(plan->shape, plan_scan_query(table->relation, table->check_as));
	foreach(cell, linitial_node(RangeTblEntry, query->rtable)->securityQuals)
	{
		Node *policy = sublinks_unwrap(lfirst(cell), NULL);

		if (checkExprHasSubLink(policy))
			plan_give_up(plan, "A policy on one of its tables has a subquery.");
		else
			table->conditions = lappend(table->conditions,
										translate_qual(scope_of_table(plan, query, table), policy));
	}
}

/* The primary key, if the query's owner could read it in the table. */
static void
add_row_key(ShapePlan *plan, Rel *table)
{
	Oid constraint;
	const Bitmapset *key = get_primary_key_attnos(table->relation, true, &constraint);
	bool reads_all = pg_class_aclcheck(table->relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	RowKey *row_key = palloc0(sizeof(RowKey));

	if (!key || fusion_is_copy(table->relation) ||
		(OidIsValid(table->check_as) && table->check_as != GetUserId() &&
		 check_enable_rls(table->relation, InvalidOid, true) == RLS_ENABLED))
		return;
	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);
		Var *column;

		if (!reads_all &&
			pg_attribute_aclcheck(table->relation, attnum, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
			return;
		column = table_attribute(plan, table, ATTRIBUTE_COLUMN, attnum);
		row_key->columns = lappend(row_key->columns,
								   makeTargetEntry((Expr *) column,
												   (AttrNumber) (list_length(row_key->columns) + 1),
												   attribute_of(plan, column)->name, false));
	}
	row_key->alias = table->alias;
	table->row_key = row_key;
}

static Rel *
translate_table(ShapePlan *plan, Query *query, RangeTblEntry *rte, char *alias)
{
	Rel *table = rel_make(REL_TABLE, NIL);

	table->alias = alias;
	table->relation = rte->relid;
	table->check_as = rte_permissions(query, rte)->checkAsUser;
	table->reading = list_member_oid(plan->shape->streams, rte->relid) ? INPUT_STREAM : INPUT_TABLE;
	if (!list_member_oid(plan->shape->followed, rte->relid) ||
		(!rte->inh && rte->relkind == RELKIND_PARTITIONED_TABLE))
		plan_give_up(
			plan, psprintf("It reads \"%s\", which cannot be followed.", get_rel_name(rte->relid)));
	else
	{
		add_policies(plan, table);
		add_row_key(plan, table);
	}
	return table;
}

/* Take the object and the order of its rows from the definition of _latest or _moves. */
static Translated
translate_objects(ShapePlan *plan, Query *query, RangeTblEntry *rte, char *alias)
{
	const WindowClause *window = query->windowClause ? linitial(query->windowClause) : NULL;
	Translated view = {translate_table(plan, query, rte, alias)};
	Scope *scope = scope_of_table(plan, query, view.rel);
	const SortKey *object;
	ListCell *cell;

	(void) query_check_permissions(query);
	plan->object_streams = list_append_unique_oid(plan->object_streams, rte->relid);
	view.rel->reading = window ? INPUT_MOVES : INPUT_LATEST;
	view.rel->keys =
		translate_order(scope, window ? window->partitionClause : query->distinctClause);
	view.rel->order =
		translate_order(scope, window ? window->orderClause : list_copy_tail(query->sortClause, 1));
	object = linitial(view.rel->keys);

	/* Like a policy, the stream's condition "valid" decides which rows the history has. */
	if (query->jointree->quals)
		view.rel->conditions =
			lappend(view.rel->conditions, translate_qual(scope, query->jointree->quals));
	if (!IsA(object->expr, Var) || !object->clause->hashable)
		plan_give_up(plan, "It reads a view that was changed.");
	foreach(cell, query->targetList)
	{
		const TargetEntry *target = lfirst(cell);
		Node *output = (Node *) translate_expr(scope, (Node *) target->expr);

		view.outputs = lappend(view.outputs, output);
		if (!IsA(target->expr, Var) && !target->resjunk)
			plan->spellings = lappend(
				plan->spellings,
				list_make2(output, attribute_add(plan,
												 (Attribute){ATTRIBUTE_COMPUTED, .alias = alias,
															 .name = target->resname},
												 output)));
	}
	return view;
}

/* Have the outputs computed by a node of their own, out of the reach of other conditions. */
static Translated
make_barrier(ShapePlan *plan, Translated inside)
{
	Translated barrier = {rel_make(REL_UNION, list_make1(inside.rel))};
	ListCell *cell;

	barrier.rel->is_barrier = true;
	foreach(cell, inside.outputs)
		barrier.outputs =
			lappend(barrier.outputs,
					rel_define(plan, barrier.rel, (Node *) list_make1(lfirst(cell)), lfirst(cell)));
	return barrier;
}

static Translated
translate_view(ShapePlan *plan, const RangeTblEntry *rte)
{
	const Stream *stream = stream_of_view(rte->relid);
	Relation view = table_open(rte->relid, AccessShareLock);
	Query *query = copyObjectImpl(get_view_query(view));
	RangeTblEntry *table =
		stream && RelationHasSecurityInvoker(view) ? views_table_of(query, stream) : NULL;
	bool is_barrier = RelationIsSecurityView(view);
	Translated translated;

	table_close(view, NoLock);
	if (table)
		return translate_objects(plan, query, table, rte->eref->aliasname);

	/* The user knows a fusion's copy by its view. */
	if (fusion_is_view(rte->relid))
		llast_node(RangeTblEntry, query->rtable)->eref->aliasname = rte->eref->aliasname;
	translated = translate_query(plan, query, NULL);
	return is_barrier ? make_barrier(plan, translated) : translated;
}

static Translated
translate_with(Scope *scope, const RangeTblEntry *rte)
{
	ListCell *cell;

	for (Index level = 0; level < rte->ctelevelsup; level++)
		scope = scope->outer;
	foreach(cell, scope->query->cteList)
	{
		const CommonTableExpr *with = lfirst(cell);

		if (strcmp(with->ctename, rte->ctename) == 0 && !with->cterecursive)
			return translate_query(scope->plan, castNode(Query, with->ctequery), scope);
	}
	plan_give_up(scope->plan, "It is recursive.");
	return (Translated){rel_make_join(NIL, NIL)};
}

static Var *
function_add_column(ShapePlan *plan, Rel *function, Oid type, int32 typmod, Oid collation)
{
	Attribute column = {ATTRIBUTE_COLUMN,
						.attnum = (AttrNumber) (list_length(function->attributes) + 1)};

	function->attributes =
		lappend(function->attributes,
				attribute_add(plan, column, (Node *) makeNullConst(type, typmod, collation)));
	return llast(function->attributes);
}

List *
function_add_call(ShapePlan *plan, Rel *function, Expr *call, TupleDesc desc)
{
	List *columns = NIL;

	if (!desc)
	{
		desc = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(desc, 1, NULL, exprType((Node *) call), -1, 0);
		TupleDescInitEntryCollation(desc, 1, exprCollation((Node *) call));
	}
	if (!function->alias)
		function->alias =
			IsA(call, FuncExpr) ? get_func_name(((FuncExpr *) call)->funcid) : "function";
	function->calls =
		lappend(function->calls, memcpy(palloc(sizeof(FunctionCall)), &(FunctionCall){call, desc},
										sizeof(FunctionCall)));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		columns =
			lappend(columns, function_add_column(plan, function,
												 column->attisdropped ? INT4OID : column->atttypid,
												 column->atttypmod, column->attcollation));
		attribute_of(plan, llast(columns))->alias = function->alias;
		attribute_of(plan, llast(columns))->name =
			desc->natts > 1 ? NameStr(column->attname) : function->alias;
	}
	return columns;
}

static TupleDesc
result_desc(const RangeTblFunction *function)
{
	TupleDesc desc;

	if (!function->funccolnames)
		return get_expr_result_tupdesc(function->funcexpr, true);
	desc = BuildDescFromLists(function->funccolnames, function->funccoltypes,
							  function->funccoltypmods, function->funccolcollations);
	return BlessTupleDesc(desc);
}

/*
 * A window cannot call a function again.  So arguments that follow the clock, as the ends of a
 * series of hours do, become a row of their own, which is replaced as time passes.
 */
static void
separate_clocks(ShapePlan *plan, Rel *join, const Rel *function)
{
	ListCell *cell;

	foreach(cell, function->calls)
	{
		FuncExpr *call = (FuncExpr *) ((FunctionCall *) lfirst(cell))->expr;
		Translated arguments = {rel_make_join(NIL, NIL)};

		if (!plan->shape->changes || !IsA(call, FuncExpr) || !time_clocks_in(plan, call))
			continue;
		arguments.outputs = call->args;
		arguments = make_barrier(plan, arguments);
		call->args = arguments.outputs;
		join->inputs = lappend(join->inputs, arguments.rel);
	}
}

/* Functions in FROM, XMLTABLE, JSON_TABLE, or VALUES. */
static Translated
translate_function(Scope *scope, const RangeTblEntry *rte)
{
	ShapePlan *plan = scope->plan;
	Rel *function = rel_make(REL_FUNCTION, NIL);
	Rel *outer = scope->join;
	Rel *join = scope->join = rel_make_join(list_make1(function), NIL);
	ListCell *cell;

	function->alias = rte->eref->aliasname;
	function->numbers_rows = rte->funcordinality;
	foreach(cell, rte->functions)
	{
		const RangeTblFunction *call = lfirst(cell);
		TupleDesc desc = result_desc(call);

		if ((desc ? desc->natts : 1) != call->funccolcount)
			plan_give_up(plan, "The result of one of its functions was changed.");
		(void) function_add_call(plan, function, translate_call(scope, call->funcexpr), desc);
	}
	if (rte->tablefunc)
		(void) function_add_call(plan, function, translate_expr(scope, (Node *) rte->tablefunc),
								 BuildDescFromLists(rte->eref->colnames, rte->coltypes,
													rte->coltypmods, rte->colcollations));
	if (rte->funcordinality)
		(void) function_add_column(plan, function, INT8OID, -1, InvalidOid);
	foreach(cell, rte->values_lists)
		function->rows = lappend(function->rows, translate_expr(scope, lfirst(cell)));
	for (int i = 0; rte->values_lists && i < list_length(rte->coltypes); i++)
		(void) function_add_column(plan, function, list_nth_oid(rte->coltypes, i),
								   list_nth_int(rte->coltypmods, i),
								   list_nth_oid(rte->colcollations, i));
	foreach(cell, plan->general ? NIL : function->attributes)
	{
		attribute_of(plan, lfirst(cell))->alias = function->alias;
		attribute_of(plan, lfirst(cell))->name =
			strVal(list_nth(rte->eref->colnames, foreach_current_index(cell)));
	}
	separate_clocks(plan, join, function);
	scope->join = outer;
	return (Translated){join, function->attributes};
}

static Rel *
translate_entry(Scope *scope, int index)
{
	RangeTblEntry *rte = rt_fetch(index, scope->query->rtable);
	RangeEntry *entry = &scope->entries[index];
	Translated translated;

	if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
		return entry->table = translate_table(scope->plan, scope->query, rte, rte->eref->aliasname);
	if (rte->rtekind == RTE_RELATION)
		translated = translate_view(scope->plan, rte);
	else if (rte->rtekind == RTE_SUBQUERY)
		translated = translate_query(scope->plan, rte->subquery, scope);
	else if (rte->rtekind == RTE_CTE)
		translated = translate_with(scope, rte);
	else
		translated = translate_function(scope, rte);
	if (!translated.rel->alias)
		translated.rel->alias = rte->eref->aliasname;
	entry->outputs = translated.outputs;
	entry->order = translated.order;
	return translated.rel;
}

static void
note_outer_join(Scope *scope, const Node *side, OuterJoin join)
{
	RangeEntry *entry;

	if (IsA(side, JoinExpr))
	{
		note_outer_join(scope, ((JoinExpr *) side)->larg, join);
		note_outer_join(scope, ((JoinExpr *) side)->rarg, join);
		return;
	}
	entry = &scope->entries[((const RangeTblRef *) side)->rtindex];
	entry->outer_joins =
		lappend(entry->outer_joins, memcpy(palloc(sizeof(OuterJoin)), &join, sizeof(OuterJoin)));
}

/* A condition as a join, which has the subqueries in it for inputs. */
static Rel *
translate_filter(Scope *scope, Node *qual)
{
	Rel *outer = scope->join;
	Rel *filter = scope->join = rel_make_join(NIL, NIL);

	filter->conditions = list_make1(translate_qual(scope, qual));
	scope->join = outer;
	return filter;
}

/*
 * An outer join applies its nullable side, with the condition, to each row of the other.  A full
 * join adds the rows of the right side that have no partner.
 */
static Rel *
translate_join(Scope *scope, const JoinExpr *join)
{
	bool swaps = join->jointype == JOIN_RIGHT;
	Rel *left = translate_from(scope, join->larg);
	Rel *right = translate_from(scope, join->rarg);
	Rel *filter = translate_filter(scope, join->quals);
	Rel *nullable = swaps ? left : right;
	OuterJoin outer = {
		apply_make(APPLY_LEFT, rel_make_join(list_make2(nullable, filter), NIL), nullable->alias)};
	Rel *result = rel_make_join(list_make2(swaps ? right : left, outer.apply), NIL);

	if (join->jointype == JOIN_INNER)
		return rel_make_join(list_make3(left, right, filter), NIL);
	if (join->jointype == JOIN_FULL)
	{
		Rel *partners = apply_make(APPLY_EXISTS, rel_make_join(list_make2(left, filter), NIL),
								   left->alias ? left->alias : "left_side");
		Expr *has_none = make_notclause((Expr *) apply_summary(scope->plan, partners));

		result = outer.both = rel_make(
			REL_UNION,
			list_make2(result, rel_make_join(list_make2(right, partners), list_make1(has_none))));
		note_outer_join(scope, join->larg, (OuterJoin){NULL, outer.both});
	}
	note_outer_join(scope, swaps ? join->larg : join->rarg, outer);
	return result;
}

Rel *
translate_from(Scope *scope, Node *tree)
{
	Rel *join = rel_make_join(NIL, NIL);
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (scope->plan->general)
		return join;
	if (IsA(tree, RangeTblRef))
		return translate_entry(scope, ((RangeTblRef *) tree)->rtindex);
	if (IsA(tree, JoinExpr))
		return translate_join(scope, (JoinExpr *) tree);
	foreach(cell, castNode(FromExpr, tree)->fromlist)
	{
		Rel *item = translate_from(scope, lfirst(cell));

		join->inputs = lappend(join->inputs, item);
	}
	join->inputs = lappend(join->inputs, translate_filter(scope, ((FromExpr *) tree)->quals));
	return join;
}
