/*
 * select.c
 *	  Translates the clauses of a SELECT after FROM, in the order in which SQL applies them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"

#include "base/compat.h"
#include "query/plan/translate.h"

/* A WITH query is translated for each mention, and nested ones can multiply those. */
#define MAX_LEVELS 1000
#define MAX_GROUPING_SETS 64

Scope *
scope_make(ShapePlan *plan, Query *query, Scope *outer)
{
	Scope *scope = palloc(sizeof(Scope));

	*scope =
		(Scope){plan, query, outer, palloc0(sizeof(RangeEntry) * (list_length(query->rtable) + 1)),
				rel_make_join(NIL, NIL)};
	return scope;
}

/* What is translated from now on is over the rows of this Rel. */
static void
begin_stage(Scope *scope, Rel *rel)
{
	scope->join = rel_make_join(list_make1(rel), NIL);
	scope->set_functions = NIL;
	scope->set_depth = 0;
}

List *
translate_order(Scope *scope, List *clauses)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
		keys = lappend(
			keys, sort_key_make(translate_expr(scope, get_sortgroupclause_expr(
														  lfirst(cell), scope->query->targetList)),
								lfirst(cell)));
	return keys;
}

/* The executor keeps the order of a lone subquery, and queries count on that. */
static List *
inherited_order(const Scope *scope)
{
	List *from = scope->query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return NIL;
	return scope->entries[linitial_node(RangeTblRef, from)->rtindex].order;
}

static Translated
translate_distinct(ShapePlan *plan, Rel *input, List *keys)
{
	Translated distinct = {rel_make(REL_DISTINCT, list_make1(input))};
	ListCell *cell;

	distinct.rel->keys = keys;
	distinct.rel->operation = SETOP_UNION;
	foreach(cell, sort_key_exprs(keys))
		distinct.outputs =
			lappend(distinct.outputs, rel_define(plan, distinct.rel, lfirst(cell), lfirst(cell)));
	return distinct;
}

/* Both operands go into one union.  INTERSECT and EXCEPT then count each one's rows apart. */
static Translated
translate_set_operation(Scope *scope, Node *tree)
{
	ShapePlan *plan = scope->plan;
	const SetOperationStmt *operation = (SetOperationStmt *) tree;
	Translated operands[2];
	Translated result = {0};
	List *keys = NIL;
	Rel *both;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
	{
		result.rel = translate_from(scope, tree);
		result.outputs = scope->entries[((RangeTblRef *) tree)->rtindex].outputs;
		return result;
	}
	operands[0] = translate_set_operation(scope, operation->larg);
	operands[1] = translate_set_operation(scope, operation->rarg);
	result.rel = both = rel_make(REL_UNION, list_make2(operands[0].rel, operands[1].rel));
	for (int i = 0; !plan->general && i < list_length(operation->colTypes); i++)
	{
		Const *model = makeNullConst(list_nth_oid(operation->colTypes, i),
									 list_nth_int(operation->colTypmods, i),
									 list_nth_oid(operation->colCollations, i));
		List *values = NIL;

		for (size_t side = 0; side < lengthof(operands); side++)
			values = lappend(
				values,
				expr_simplify(plan, coerce_to_common_type(NULL, list_nth(operands[side].outputs, i),
														  model->consttype, "UNION")));
		result.outputs =
			lappend(result.outputs, rel_define(plan, both, (Node *) values, (Node *) model));
		if (operation->groupClauses)
			keys = lappend(
				keys, sort_key_make(llast(result.outputs), list_nth(operation->groupClauses, i)));
	}
	if (operation->op == SETOP_UNION && operation->all)
		return result;
	result = translate_distinct(plan, both, keys);
	result.rel->operation = operation->op;
	result.rel->all = operation->all;
	if (operation->op != SETOP_UNION)
		result.rel->is_right = (Expr *) rel_define(
			plan, both,
			(Node *) list_make2(makeBoolConst(false, false), makeBoolConst(true, false)),
			makeBoolConst(true, false));
	return result;
}

/* Aggregates, and columns that depend on the keys, are added to the group as they are met. */
static void
begin_grouping(Scope *scope, List *order)
{
	Query *query = scope->query;
	Rel *group = rel_make(REL_GROUP, list_make1(scope->join));
	ListCell *cell;

	group->keys = translate_order(scope, query->groupClause);
	group->order = order;
	foreach(cell, query->groupClause)
		scope->grouped =
			lappend(scope->grouped, get_sortgroupclause_tle(lfirst(cell), query->targetList));
	scope->group = group;
	begin_stage(scope, group);
	if (query->havingQual)
		scope->join->conditions = list_make1(translate_qual(scope, query->havingQual));
}

/* The direct arguments of an ordered-set aggregate see a key that is left out as NULL. */
static Node *
aggregate_in_set(const Rel *group, const Rel *branch, const Node *original)
{
	Aggref *call = copyObjectImpl(original);
	List *absent = list_difference(sort_key_exprs(group->keys), sort_key_exprs(branch->keys));
	List *nulls = NIL;
	ListCell *cell;

	foreach(cell, absent)
		nulls = lappend(nulls, makeNullConst(exprType(lfirst(cell)), exprTypmod(lfirst(cell)),
											 exprCollation(lfirst(cell))));
	call->aggdirectargs = (List *) replace_exprs(call->aggdirectargs, absent, nulls);
	return (Node *) call;
}

/*
 * What an attribute of a group is in one of its grouping sets, of which "branch" groups by the
 * keys.
 */
static Node *
value_in_set(ShapePlan *plan, const Rel *group, Rel *branch, List *set, const Var *var)
{
	Node *definition = attribute_of(plan, var)->definition;
	int32 absent = 0;
	ListCell *cell;

	if (IsA(definition, Aggref))
		definition = aggregate_in_set(group, branch, definition);
	if (IsA(definition, Aggref) || list_member(sort_key_exprs(branch->keys), definition))
		return (Node *) rel_define(plan, branch, definition, definition);
	if (!IsA(definition, GroupingFunc))
		return (Node *) makeNullConst(var->vartype, var->vartypmod, var->varcollid);
	foreach(cell, ((GroupingFunc *) definition)->refs)
		absent = absent << 1 | !list_member_int(set, lfirst_int(cell));
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(absent), false,
							  true);
}

/*
 * A key is known by its expression.  That does not tell whether a set has left it out if another
 * key has the same one, or if it is a constant, which stands for itself elsewhere in the query.
 */
static bool
has_ambiguous_key(const Scope *scope)
{
	List *keys = sort_key_exprs(scope->group->keys);
	ListCell *cell;

	foreach(cell, scope->grouped)
		if (IsA(lfirst_node(TargetEntry, cell)->expr, Const) ||
			IsA(lfirst_node(TargetEntry, cell)->expr, Param))
			return true;
	return list_length(list_concat_unique(NIL, keys)) < list_length(keys);
}

/* Make the group the union of one for each grouping set.  GROUPING() alone has one, of all keys. */
static void
expand_sets(ShapePlan *plan, const Query *query, Rel *group)
{
	List *sets = expand_grouping_sets(query->groupingSets, query->groupDistinct, MAX_GROUPING_SETS);
	Rel whole = {.kind = REL_UNION, .attributes = group->attributes};
	List *all = NIL;
	ListCell *cell;
	ListCell *key;

	foreach(cell, query->groupClause)
		all = lappend_int(all, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	if (!query->groupingSets)
		sets = list_make1(all);
	else if (!sets)
		plan_give_up(plan, "It has too many grouping sets.");
	foreach(cell, sets)
	{
		Rel *branch = rel_make(REL_GROUP, group->inputs);

		branch->order = group->order;
		foreach(key, group->keys)
			if (foreach_current_index(key) >= list_length(all) ||
				list_member_int(lfirst(cell), list_nth_int(all, foreach_current_index(key))))
				branch->keys = lappend(branch->keys, lfirst(key));
		whole.inputs = lappend(whole.inputs, branch);
	}
	foreach(key, group->attributes)
	{
		List *values = NIL;

		foreach(cell, sets)
			values =
				lappend(values, value_in_set(plan, group,
											 list_nth(whole.inputs, foreach_current_index(cell)),
											 lfirst(cell), lfirst(key)));
		attribute_of(plan, lfirst(key))->definition = (Node *) values;
	}
	*group = whole;
}

static void
end_grouping(const Scope *scope)
{
	bool has_sets = scope->query->groupingSets != NIL;
	ListCell *cell;

	foreach(cell, scope->group->attributes)
		has_sets |= IsA(attribute_of(scope->plan, lfirst(cell))->definition, GroupingFunc);
	if (scope->query->groupingSets && has_ambiguous_key(scope))
		plan_give_up(scope->plan, "Its grouping sets have a constant, or one value twice.");
	if (has_sets && !scope->plan->general)
		expand_sets(scope->plan, scope->query, scope->group);
}

/* One Rel for each window, each over the last.  Their functions are added as they are met. */
static void
begin_windows(Scope *scope, List *order)
{
	Rel *top = scope->before_windows = scope->join;
	ListCell *cell;

	foreach(cell, scope->query->windowClause)
	{
		top = rel_make(REL_WINDOW, list_make1(top));
		top->window = copyObjectImpl(lfirst(cell));
		top->keys = translate_order(scope, top->window->partitionClause);
		top->order =
			top->window->orderClause ? translate_order(scope, top->window->orderClause) : order;
		top->window->startOffset = (Node *) translate_expr(scope, top->window->startOffset);
		top->window->endOffset = (Node *) translate_expr(scope, top->window->endOffset);
		scope->windows = lappend(scope->windows, top);
	}
	begin_stage(scope, top);
}

/* An entry of the target list is translated once, when it is first needed. */
static Expr *
target_value(Scope *scope, Expr **values, const TargetEntry *target)
{
	if (!values[target->resno])
		values[target->resno] = translate_expr(scope, (Node *) target->expr);
	return values[target->resno];
}

static List *
target_keys(Scope *scope, Expr **values, List *clauses)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
		keys = lappend(
			keys, sort_key_make(
					  target_value(scope, values,
								   get_sortgroupclause_tle(lfirst(cell), scope->query->targetList)),
					  lfirst(cell)));
	return keys;
}

static List *
target_values(Scope *scope, Expr **values)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, scope->query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			outputs = lappend(outputs, target_value(scope, values, lfirst(cell)));
	return outputs;
}

static void
apply_distinct(Scope *scope, Expr **values)
{
	const Query *query = scope->query;
	List *keys = target_keys(scope, values, query->distinctClause);
	Translated distinct;
	ListCell *cell;

	if (query->hasDistinctOn)
	{
		Rel *top = rel_make(REL_TOP, list_make1(scope->join));

		top->keys = keys;
		top->order = target_keys(scope, values, query->sortClause);
		top->limit = (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(1),
										false, FLOAT8PASSBYVAL);
		begin_stage(scope, top);
		return;
	}
	distinct = translate_distinct(scope->plan, scope->join, keys);
	foreach(cell, query->distinctClause)
		values[get_sortgroupclause_tle(lfirst(cell), query->targetList)->resno] =
			list_nth(distinct.outputs, foreach_current_index(cell));
	begin_stage(scope, distinct.rel);
}

/* PostgreSQL expands sets after it sorts, and so after DISTINCT ON, unless a key is one of them. */
static bool
expands_after_distinct(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->targetList)
		if (lfirst_node(TargetEntry, cell)->ressortgroupref != 0 &&
			expression_returns_set((Node *) lfirst_node(TargetEntry, cell)->expr))
			return false;
	return query->sortClause != NIL;
}

/* NULL if it is not given, or is ALL. */
static Expr *
translate_bound(Scope *scope, Node *bound)
{
	Expr *value = translate_expr(scope, bound);

	return value && IsA(value, Const) && ((Const *) value)->constisnull ? NULL : value;
}

static void
apply_limit(Scope *scope, List *order)
{
	const Query *query = scope->query;
	Rel *top = rel_make(REL_TOP, list_make1(scope->join));

	top->order = order;
	top->limit = translate_bound(scope, query->limitCount);
	top->offset = translate_bound(scope, query->limitOffset);
	top->with_ties = query->limitOption == LIMIT_OPTION_WITH_TIES;
	if (top->offset && IsA(top->offset, Const) &&
		DatumGetInt64(((Const *) top->offset)->constvalue) == 0)
		top->offset = NULL;
	if (top->limit || top->offset)
		begin_stage(scope, top);
}

/* Keys are recognised by how they are written, so there must be only one way to write each. */
static Query *
spell_keys_out(const Query *query)
{
	Query *copy = copyObjectImpl(query);

	copy->targetList =
		(List *) query_flatten_joins(copy, query_flatten_groups(copy, (Node *) copy->targetList));
	copy->havingQual = query_flatten_joins(copy, query_flatten_groups(copy, copy->havingQual));
	return copy;
}

/* Other output columns wait until after LIMIT, so that a subquery among them runs for few rows. */
Translated
translate_query(ShapePlan *plan, Query *query, Scope *outer)
{
	bool groups = query->hasAggs || query->groupClause || query->groupingSets || query->havingQual;
	Scope *scope = scope_make(plan, groups ? spell_keys_out(query) : query, outer);
	Expr **values = palloc0(sizeof(Expr *) * (list_length(query->targetList) + 1));
	Translated result = {scope->join};

	if (++plan->nlevels > MAX_LEVELS)
		plan_give_up(plan, "It has too many subqueries.");
	if (plan->general)
		return result;
	(void) query_check_permissions(query);
	if (query->setOperations)
		result = translate_set_operation(scope, query->setOperations);
	else
		result.rel = translate_from(scope, (Node *) scope->query->jointree);
	for (int i = 0; i < list_length(result.outputs); i++)
		values[i + 1] = list_nth(result.outputs, i);
	begin_stage(scope, result.rel);
	if (groups)
		begin_grouping(scope, inherited_order(scope));
	if (query->hasWindowFuncs)
		begin_windows(scope, groups ? NIL : inherited_order(scope));
	if (query->hasTargetSRFs ? !expands_after_distinct(query) : query->hasWindowFuncs)
		(void) target_values(scope, values);
	if (query->distinctClause)
		apply_distinct(scope, values);
	if (query->hasTargetSRFs)
		(void) target_values(scope, values);
	result.order = target_keys(scope, values, query->sortClause);
	if (!result.order && !groups && !query->distinctClause)
		result.order = inherited_order(scope);
	apply_limit(scope, result.order);
	result.outputs = target_values(scope, values);
	result.rel = scope->join;
	if (groups)
		end_grouping(scope);
	return result;
}
