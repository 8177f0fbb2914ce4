/*
 * arrange.c
 *	  Rewrites a block so that its nodes hold less, and gives each apply its outer rows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "query/plan/lower.h"
#include "query/plan/translate.h"

static bool
is_floating(const Rel *item)
{
	return item->kind == REL_APPLY && !item->outer;
}

static List *
other_items(const Block *block, const Rel *item)
{
	return list_delete_ptr(list_copy(block->items), unconstify(Rel *, item));
}

/* The attributes that some items read from outside themselves. */
static Bitmapset *
items_need(const ShapePlan *plan, List *items)
{
	Bitmapset *needs = NULL;
	ListCell *cell;

	foreach(cell, items)
		needs = bms_join(needs, rel_needs(plan, lfirst(cell)));
	return needs;
}

/* The item's own attributes that anything else in the block reads. */
static Bitmapset *
used_attributes(const ShapePlan *plan, const Block *block, const Rel *item)
{
	return bms_intersect(attributes_in(item->attributes),
						 bms_join(attributes_in(list_make2(block->conditions, block->targets)),
								  items_need(plan, other_items(block, item))));
}

static bool
any_is_large(List *items)
{
	return rel_is_large(rel_make_join(items, NIL));
}

/* Drop a subquery or a window whose values nothing reads. */
static bool
drop_unused(ShapePlan *plan, Block *block, Rel *item)
{
	if ((item->kind != REL_WINDOW && !(is_floating(item) && item->apply >= APPLY_EXISTS)) ||
		!bms_is_empty(used_attributes(plan, block, item)))
		return false;
	block->items = other_items(block, item);
	if (item->kind == REL_WINDOW)
		block_add(plan, block, linitial(item->inputs));
	return true;
}

/* A number that the condition does not let the attribute exceed; else NULL. */
static Expr *
upper_bound(const Block *block, const OpExpr *test, const Var *number)
{
	int side;
	Node *bound;
	const char *name;

	if (!IsA(test, OpExpr) || list_length(test->args) != 2 || test->opno >= FirstNormalObjectId)
		return NULL;
	side = equal(linitial(test->args), number) ? 0 : 1;
	bound = list_nth(test->args, 1 - side);
	name = get_opname(test->opno);
	if (!equal(list_nth(test->args, side), number) || !(IsA(bound, Const) || IsA(bound, Var)) ||
		bms_overlap(attributes_in(bound), rels_provide(block->items)) ||
		(name[0] != '=' && name[0] != (side == 0 ? '<' : '>')) || (name[1] && name[1] != '='))
		return NULL;
	return (Expr *) coerce_to_target_type(NULL, bound, exprType(bound), INT8OID, -1,
										  COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
}

/* With row_number() <= k and the like, a partition's other rows need not be kept. */
static bool
limit_window(ShapePlan *plan, Block *block, Rel *item)
{
	const WindowFunc *call;
	ListCell *cell;
	int number;

	if (item->kind != REL_WINDOW ||
		!bms_get_singleton_member(used_attributes(plan, block, item), &number))
		return false;
	call = (WindowFunc *) plan_attribute(plan, number)->definition;
	if (call->winfnoid != F_ROW_NUMBER && call->winfnoid != F_RANK_ &&
		call->winfnoid != F_DENSE_RANK_)
		return false;
	foreach(cell, block->conditions)
	{
		Expr *limit = upper_bound(block, lfirst(cell), plan_attribute(plan, number)->var);
		Rel *top;

		if (!limit)
			continue;
		top = rel_copy(item);
		top->kind = REL_TOP;
		if (!item->window->orderClause && call->winfnoid != F_ROW_NUMBER)
			top->order = NIL;
		top->window = NULL;
		top->attributes = list_make1(plan_attribute(plan, number)->var);
		top->limit = expr_simplify(plan, (Node *) limit);
		block->items = lappend(other_items(block, item), top);
		return true;
	}
	return false;
}

/*
 * Repeat the block in each branch of a union.  Then conditions reach the streams' own joins, and no
 * node has to hold the union's rows.
 */
static bool
distribute_union(ShapePlan *plan, Block *block, Rel *item)
{
	List *others = other_items(block, item);
	Rel *result = rel_make(REL_UNION, NIL);
	List *targets = NIL;
	List *values = NIL;
	ListCell *input;
	ListCell *cell;

	if (item->kind != REL_UNION || item->is_barrier || (others && !rel_is_large(item)) ||
		bms_overlap(rel_needs(plan, item), rels_provide(others)))
		return false;
	foreach(cell, others)
		if (((Rel *) lfirst(cell))->kind != REL_TABLE)
			return false;
	foreach(input, item->inputs)
	{
		List *news = NIL;

		foreach(cell, item->attributes)
			news = lappend(news, list_nth((List *) attribute_of(plan, lfirst(cell))->definition,
										  foreach_current_index(input)));
		result->inputs = lappend(
			result->inputs,
			rel_make_join(lcons(lfirst(input), list_copy(others)),
						  (List *) replace_exprs(block->conditions, item->attributes, news)));
		values = lappend(
			values, expr_simplify(plan, replace_exprs(block->targets, item->attributes, news)));
	}
	foreach(cell, block->targets)
	{
		List *definition = NIL;

		foreach(input, values)
			definition = lappend(definition, list_nth(lfirst(input), foreach_current_index(cell)));
		targets = lappend(targets, rel_define(plan, result, (Node *) definition, lfirst(cell)));
	}
	result->is_barrier = true;
	*block = (Block){list_make1(result), NIL, targets, block->following, block->is_root};
	return true;
}

void
arrange_simplify(ShapePlan *plan, Block *block)
{
	for (int i = 0; i < list_length(block->items); i++)
	{
		Rel *item = list_nth(block->items, i);

		if (drop_unused(plan, block, item) || limit_window(plan, block, item) ||
			distribute_union(plan, block, item))
			i = -1;
	}
}

/* Take some items out of the block, as a join with the conditions on them alone. */
static Rel *
split_off(Block *block, List *items)
{
	const Bitmapset *inside = rels_provide(items);
	const Bitmapset *outside = bms_difference(rels_provide(block->items), inside);
	List *moved = NIL;
	ListCell *cell;

	foreach(cell, block->conditions)
		if (bms_overlap(attributes_in(lfirst(cell)), inside) &&
			!bms_overlap(attributes_in(lfirst(cell)), outside))
			moved = lappend(moved, lfirst(cell));
	block->items = list_difference_ptr(block->items, items);
	block->conditions = list_difference_ptr(block->conditions, moved);
	return rel_make_join(items, moved);
}

/* The items that have one of these attributes, and those that they need in turn. */
static List *
providers_of(const ShapePlan *plan, List *items, Bitmapset *attributes)
{
	List *found = NIL;

	for (int i = 0; i < list_length(items); i++)
	{
		Rel *item = list_nth(items, i);

		if (list_member_ptr(found, item) ||
			!bms_overlap(rels_provide(list_make1(item)), attributes))
			continue;
		found = lappend(found, item);
		attributes = bms_union(attributes, rel_needs(plan, item));
		i = -1;
	}
	return found;
}

static bool
any_is_floating(List *items)
{
	ListCell *cell;

	foreach(cell, items)
		if (is_floating(lfirst(cell)))
			return true;
	return false;
}

/* Add the items that conditions join to these, as far as that needs no apply that floats. */
static List *
add_connected(const ShapePlan *plan, const Block *block, List *items)
{
	for (int i = 0; i < list_length(block->conditions); i++)
	{
		List *joined =
			providers_of(plan, block->items, attributes_in(list_nth(block->conditions, i)));
		List *more = list_difference_ptr(joined, items);

		if (!more || list_length(more) == list_length(joined) || any_is_floating(joined))
			continue;
		items = list_concat(items, more);
		i = -1;
	}
	return items;
}

/*
 * An apply holds its outer rows.  So it goes on a small table by itself if it can, and else comes
 * after the joins, which leave fewer rows of a stream than there are.
 */
static List *
choose_outer(const ShapePlan *plan, const Block *block, const Rel *apply, List *required)
{
	List *ready = NIL;
	ListCell *cell;

	if (block->following == FOLLOW_ALL && list_length(required) <= 1 && !any_is_large(required) &&
		(!required || any_is_large(other_items(block, apply))))
		return required;
	if (required)
		return add_connected(plan, block, required);
	if (block->following == FOLLOW_MASTERS && rel_can_be_followed(plan, apply))
		return NIL;
	foreach(cell, block->items)
		if (!is_floating(lfirst(cell)) &&
			!any_is_floating(providers_of(plan, block->items, rel_needs(plan, lfirst(cell)))))
			ready = lappend(ready, lfirst(cell));
	return ready;
}

/* False if it needs another that still floats. */
static bool
place_apply(const ShapePlan *plan, Block *block, const Rel *apply)
{
	List *required = providers_of(plan, other_items(block, apply), rel_needs(plan, apply));
	Rel *placed = rel_copy(apply);

	if (any_is_floating(required))
		return false;
	placed->outer = split_off(block, choose_outer(plan, block, apply, required));
	block->items = lappend(other_items(block, apply), placed);
	return true;
}

/* The items that are better off in a join of their own, whose rows are held and indexed; or NIL. */
static List *
items_to_hold(const ShapePlan *plan, const Block *block, Rel *item)
{
	List *others = other_items(block, item);
	List *required;
	ListCell *cell;

	/* Moves are found by going through their stream, which a change of it would do each time. */
	foreach(cell, item->kind == REL_TABLE && item->reading == INPUT_MOVES ? others : NIL)
		if (((Rel *) lfirst(cell))->kind == REL_TABLE &&
			((Rel *) lfirst(cell))->relation == item->relation)
			return list_make1(item);
	if (item->kind != REL_FUNCTION || block->following == FOLLOW_NONE)
		return NIL;

	/* A function of constants, or of a small table, need not be called for each row of a stream. */
	required = providers_of(plan, others, rel_needs(plan, item));
	if (list_length(required) > 1 || any_is_floating(required) || any_is_large(required) ||
		!(required ? any_is_large(others) : others != NIL))
		return NIL;
	required = lappend(required, item);
	return rel_can_be_followed(plan, rel_make_join(required, NIL)) ? required : NIL;
}

/* An item that reads the columns of others, as LATERAL lets it, is applied to their rows. */
void
arrange_applies(ShapePlan *plan, Block *block)
{
	ListCell *cell;

	block->items = list_copy(block->items);
	foreach(cell, block->items)
	{
		Rel *item = lfirst(cell);

		if (item->kind != REL_FUNCTION && !is_floating(item) &&
			bms_overlap(rel_needs(plan, item), rels_provide(other_items(block, item))))
			lfirst(cell) = apply_make(APPLY_INNER, item, item->alias ? item->alias : "lateral");
	}
	for (int i = 0; i < list_length(block->items); i++)
		if (is_floating(list_nth(block->items, i)) &&
			place_apply(plan, block, list_nth(block->items, i)))
			i = -1;
	if (any_is_floating(block->items))
		elog(ERROR, "subqueries of a continuous query depend on each other");
	for (int i = 0; i < list_length(block->items); i++)
	{
		List *items = items_to_hold(plan, block, list_nth(block->items, i));
		Rel *held;

		if (!items)
			continue;
		held = split_off(block, items);
		held->alias = ((Rel *) llast(items))->alias;
		block->items = lappend(block->items, held);
		i = -1;
	}
}
