/*
 * lower.c
 *	  Chooses the node for each Rel, and plans windows, applies and unions.
 *
 * Only joins and windows evaluate expressions.  Any other node works on the columns that its
 * children give it, and has a join above it if more is to be made of its rows than a choice of
 * columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "query/plan/lower.h"
#include "query/plan/temporal.h"

/* Full joins and grouping sets each repeat what is beneath them. */
#define MAX_NODES 1000

Var *
lower_column(List **columns, const void *expr)
{
	int place = 0;
	ListCell *cell;

	foreach(cell, *columns)
	{
		if (equal(lfirst(cell), expr))
			break;
		place++;
	}
	if (place == list_length(*columns))
		*columns = lappend(*columns, unconstify(void *, expr));
	return makeVar(1, (AttrNumber) (place + 1), exprType(expr), exprTypmod(expr),
				   exprCollation(expr), 0);
}

bool
rel_can_be_followed(const ShapePlan *plan, const Rel *rel)
{
	List *exprs = rel_exprs(plan, rel);

	return !expr_is_unsteady(exprs) && time_add_atoms(plan, (Node *) exprs, &(List *){NIL});
}

/* What an attribute is in the node of the Rel that has it. */
static Node *
definition_in(const ShapePlan *plan, const Rel *rel, Node *var)
{
	Node *definition = attribute_of(plan, var)->definition;

	return definition && list_member(rel->attributes, var) ? definition : var;
}

static PlanNode *
lower_union(ShapePlan *plan, const Rel *rel, List *targets, Following following)
{
	PlanNode *node = palloc0(sizeof(PlanNode));
	ListCell *input;
	ListCell *cell;

	node->kind = PLAN_UNION;
	node->columns = targets;
	foreach(input, rel->inputs)
	{
		List *values = NIL;

		foreach(cell, targets)
			values = lappend(values, list_nth((List *) definition_in(plan, rel, lfirst(cell)),
											  foreach_current_index(input)));
		node->children = lappend(node->children, lower_rel(plan, lfirst(input), values, following));
		node->arguments =
			bms_add_members(node->arguments, ((PlanNode *) llast(node->children))->arguments);
	}
	return list_length(node->children) == 1 ? linitial(node->children) : node;
}

/* The keys of an outer row that are among these columns, over their places. */
static List *
keys_among(const Rel *outer, List *columns)
{
	List *keys = NIL;
	ListCell *cell;
	ListCell *column;

	foreach(cell, find_row_keys(outer, true))
	{
		RowKey *key = memcpy(palloc(sizeof(RowKey)), lfirst(cell), sizeof(RowKey));
		List *with_key = list_copy(columns);

		key->columns = copyObjectImpl(key->columns);
		foreach(column, key->columns)
			lfirst_node(TargetEntry, column)->expr =
				(Expr *) lower_column(&with_key, lfirst_node(TargetEntry, column)->expr);
		if (list_length(with_key) == list_length(columns))
			keys = lappend(keys, key);
	}
	return keys;
}

/*
 * Where nothing in the subquery can cause a result, an outer row is joined with it as it is now,
 * and forgotten.  An aggregate is still followed, since the next row may well ask for the same.
 */
static PlanNode *
lower_apply(ShapePlan *plan, const Rel *rel, List *targets, Following following)
{
	ApplyPlan *apply = palloc0(sizeof(ApplyPlan));
	Rel *subquery = linitial(rel->inputs);
	const Bitmapset *of_outer = rels_provide(list_make1(rel->outer));
	List *passed = NIL;
	List *inner = NIL;
	List *values = NIL;
	List *summary = NIL;
	PlanNode *child;
	ListCell *cell;

	foreach(cell, targets)
		if (bms_is_member(lfirst_node(Var, cell)->varattno, of_outer))
			passed = list_append_unique(passed, lfirst(cell));
		else if (rel->apply == APPLY_INNER || attribute_of(plan, lfirst(cell))->definition)
			inner = list_append_unique(inner, lfirst(cell));
	foreach(cell, inner)
		values = lappend(values, definition_in(plan, rel, lfirst(cell)));
	foreach(cell, rel->attributes)
		if (!attribute_of(plan, lfirst(cell))->definition)
			summary = list_make1(lfirst(cell));

	apply->node.kind = PLAN_APPLY;
	apply->node.columns = list_concat(list_concat_copy(passed, inner), summary);
	apply->kind = rel->apply;
	apply->alias = rel->alias;
	apply->npassed = list_length(passed);
	apply->row_keys = keys_among(rel->outer, passed);
	apply->is_transient = following == FOLLOW_NONE ||
						  (following == FOLLOW_MASTERS && !rel_reads_master(plan, subquery));
	apply->keeps_idle = apply->is_transient && rel_contains(subquery, REL_GROUP) &&
						rel_can_be_followed(plan, subquery);
	child = lower_rel(plan, subquery, values,
					  apply->is_transient && !apply->keeps_idle ? FOLLOW_NONE : FOLLOW_ALL);
	foreach(cell, attribute_vars(plan, child->arguments))
		apply->parameters =
			lappend_int(apply->parameters, var_place((Expr *) lower_column(&passed, lfirst(cell))));
	apply->node.children = list_make2(
		lower_rel(plan, rel->outer, passed, apply->is_transient ? following : FOLLOW_ALL), child);
	apply->node.arguments = ((PlanNode *) linitial(apply->node.children))->arguments;
	return &apply->node;
}

/* The node of a Rel that is no table, function or join.  The targets are attributes that it has. */
static PlanNode *
lower_operator(ShapePlan *plan, const Rel *rel, List *targets, Following following)
{
	PlanNode *node;
	List *picks = NIL;
	bool is_whole;
	ListCell *cell;

	plan->holds_results = true;
	if (rel->kind == REL_UNION)
	{
		node = lower_union(plan, rel, targets, following);
		node->outputs = targets;
		return node;
	}
	node = rel->kind == REL_APPLY ? lower_apply(plan, rel, targets, following)
								  : lower_grouped(plan, rel, targets, following);
	is_whole = list_length(targets) == list_length(node->columns);
	foreach(cell, plan->general ? NIL : targets)
	{
		Node *column =
			rel->kind == REL_APPLY ? lfirst(cell) : definition_in(plan, rel, lfirst(cell));

		Assert(list_member(node->columns, column));
		picks = lappend_int(picks, var_place((Expr *) lower_column(&node->columns, column)));
		is_whole &= llast_int(picks) == foreach_current_index(cell);
	}
	node->outputs = targets;
	node->picks = is_whole ? NIL : picks;
	return node;
}

/* Is it only a choice of the columns of one Rel that has a node of its own? */
static bool
is_projection(const Block *block)
{
	const Rel *item = list_length(block->items) == 1 ? linitial(block->items) : NULL;
	const Bitmapset *provided = rels_provide(block->items);
	ListCell *cell;

	if (block->is_root || block->conditions || !item || item->kind == REL_TABLE ||
		item->kind == REL_FUNCTION || item->kind == REL_JOIN)
		return false;
	foreach(cell, block->targets)
		if (!IsA(lfirst(cell), Var) || !bms_is_member(lfirst_node(Var, cell)->varattno, provided))
			return false;
	return true;
}

/* A window's expressions are over its child's columns, and then its clock. */
static Node *
over_columns(const void *expr, List *columns)
{
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, columns)
		vars = lappend(vars, lower_column(&columns, lfirst(cell)));
	return replace_exprs(expr, columns, vars);
}

/* Have a window evaluate an expression that reads its clock, over columns that its child passes. */
static void
add_timed(ShapePlan *plan, WindowPlan *window, Node *expr, const Var *clock, List **columns)
{
	ListCell *cell;

	if (bms_num_members(time_clocks_in(plan, expr)) > 1)
		plan_give_up(plan, "One of its expressions reads two clocks.");
	if (!time_add_atoms(plan, expr, &window->atoms))
		plan_give_up(plan, "It uses the time in a way that has no next moment of change.");
	foreach(cell, attribute_vars(plan, attributes_in(expr)))
		if (lfirst(cell) != clock)
			(void) lower_column(columns, lfirst(cell));
}

static PlanNode *lower_arranged(ShapePlan *plan, Block block);

/* Put what reads this clock in a window, over the rest of the block. */
static PlanNode *
lower_window(ShapePlan *plan, Block block, Var *clock)
{
	WindowPlan *window = palloc0(sizeof(WindowPlan));
	List *conditions = block.conditions;
	List *columns = NIL;
	ListCell *cell;

	window->node = (PlanNode){PLAN_WINDOW, .columns = block.targets, .outputs = block.targets};
	window->clock = attribute_of(plan, clock)->attnum;
	block.conditions = NIL;
	foreach(cell, conditions)
		if (!bms_is_member(clock->varattno, attributes_in(lfirst(cell))))
			block.conditions = lappend(block.conditions, lfirst(cell));
		else
		{
			add_timed(plan, window, lfirst(cell), clock, &columns);
			window->conditions = lappend(window->conditions, lfirst(cell));
			if (time_trend(plan, lfirst(cell)) == FALLS)
				block.late = lappend(list_copy(block.late), lfirst(cell));
		}
	foreach(cell, block.targets)
		if (bms_is_member(clock->varattno, attributes_in(lfirst(cell))))
			add_timed(plan, window, lfirst(cell), clock, &columns);
		else
			(void) lower_column(&columns, lfirst(cell));
	block.targets = columns;
	block.has_window = plan->holds_results = true;
	window->node.children = list_make1(lower_arranged(plan, block));
	window->node.arguments = ((PlanNode *) linitial(window->node.children))->arguments;

	columns = window->inputs = lappend(list_copy(columns), clock);
	window->conditions = (List *) over_columns(window->conditions, columns);
	window->targets = (List *) over_columns(window->node.columns, columns);
	foreach(cell, window->atoms)
	{
		TimeAtom *atom = lfirst(cell);

		atom->expr = (Expr *) over_columns(atom->expr, columns);
		atom->hint = (Expr *) over_columns(atom->hint, columns);
	}
	return &window->node;
}

static PlanNode *
lower_arranged(ShapePlan *plan, Block block)
{
	List *exprs = list_make2(block.conditions, block.targets);
	int clock = bms_next_member(time_clocks_in(plan, exprs), -1);

	if (block.following == FOLLOW_ALL && expr_is_unsteady(exprs))
		plan_give_up(plan, "It calls a stable function, whose result can change unseen.");
	if (block.following == FOLLOW_ALL && clock >= 0)
		return lower_window(plan, block, plan_attribute(plan, clock)->var);
	if (is_projection(&block))
		return lower_operator(plan, linitial(block.items), block.targets, block.following);
	return block_to_join(plan, &block);
}

PlanNode *
lower_block(ShapePlan *plan, Block block)
{
	PlanNode *nearest;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (++plan->nnodes > MAX_NODES)
		plan_give_up(plan, "It has too many parts.");
	if (plan->general)
		return palloc0(sizeof(PlanNode));
	arrange_simplify(plan, &block);
	nearest = block_to_nearest(plan, &block);
	if (nearest)
		return nearest;
	arrange_applies(plan, &block);
	return lower_arranged(plan, block);
}

PlanNode *
lower_rel(ShapePlan *plan, Rel *rel, List *targets, Following following)
{
	Block block = {.targets = targets, .following = following};

	block_add(plan, &block, rel);
	return lower_block(plan, block);
}
