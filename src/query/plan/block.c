/*
 * block.c
 *	  Makes a join of a block's items: an input for each, and columns for the attributes it reads.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "query/plan/lower.h"
#include "query/plan/planner.h"
#include "query/plan/temporal.h"

typedef struct Builder
{
	ShapePlan *plan;
	const Block *block;
	JoinPlan *join;
	Bitmapset *read;				 /* all attributes that the join needs */
	Bitmapset *of_input[MAX_INPUTS]; /* those that each input has */
} Builder;

static Var *
add_column(JoinPlan *join, Column column, const Var *var)
{
	column.attribute = var->varattno;
	return plan_add_column(join, column, var->vartype, var->vartypmod, var->varcollid);
}

/* An attribute that no input has is an argument, which comes with the binding. */
static Var *
column_for(Builder *builder, const Var *var)
{
	JoinPlan *join = builder->join;
	const Attribute *attribute = attribute_of(builder->plan, var);

	if (attribute->kind == ATTRIBUTE_CLOCK)
		return add_column(join, (Column){COLUMN_CLOCK, QUERIES, attribute->attnum}, var);
	for (int i = 1; i < join->ninputs; i++)
	{
		const Input *input = &join->inputs[i];
		List *outputs = input->child ? input->child->outputs : NIL;

		if (!bms_is_member(var->varattno, builder->of_input[i]))
			continue;
		if (input->kind == INPUT_NODE)
			return add_column(join, (Column){COLUMN_BASE, i, lower_column(&outputs, var)->varattno},
							  var);
		return add_column(
			join,
			(Column){attribute->kind == ATTRIBUTE_PREVIOUS ? COLUMN_PREVIOUS : COLUMN_BASE, i,
					 attribute->attnum},
			var);
	}
	if (!join->is_root)
	{
		join->node.arguments = bms_add_member(join->node.arguments, var->varattno);
		return add_column(join, (Column){COLUMN_BASE, QUERIES}, var);
	}
	if (attribute->kind != ATTRIBUTE_ARGUMENT)
		elog(ERROR, "attribute %d of a continuous query belongs to nothing", var->varattno);
	return copyObjectImpl(plan_column(join, COLUMN_ARGUMENTS + var->varattno - 1)->var);
}

static Node *
localise_in(Node *node, void *builder)
{
	if (node && IsA(node, Var))
		return (Node *) column_for(builder, (Var *) node);
	return expression_tree_mutator(node, localise_in, builder);
}

/* An expression over attributes, or a List of them, as one over the join's columns. */
static void *
localise(Builder *builder, const void *expr)
{
	return localise_in(unconstify(void *, expr), builder);
}

static List *
add_conditions(Builder *builder, List *exprs)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		conditions =
			lappend(conditions, plan_add_condition(builder->join, localise(builder, lfirst(cell))));
	return conditions;
}

static List *
localise_order(Builder *builder, List *order)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, order)
		keys = lappend(keys, sort_key_make(localise(builder, ((SortKey *) lfirst(cell))->expr),
										   ((SortKey *) lfirst(cell))->clause));
	return keys;
}

static int
add_input(Builder *builder, InputKind kind, Rel *item)
{
	int number = plan_add_input(builder->join, kind, item->relation, item->alias);

	builder->join->inputs[number].check_as = item->check_as;
	builder->of_input[number] = rels_provide(list_make1(item));
	return number;
}

/*
 * A policy is checked as a row comes, so one that can change is only good for rows that never go.
 */
static void
add_policies(Builder *builder, int number, const Rel *table)
{
	Input *input = &builder->join->inputs[number];
	Block policies = {0};
	ListCell *cell;

	block_add(builder->plan, &policies, rel_make_join(NIL, table->conditions));
	input->policies = add_conditions(builder, policies.conditions);
	foreach(cell, input->policies)
		if ((((Condition *) lfirst(cell))->inputs & NOW_BIT) &&
			(builder->block->following == FOLLOW_ALL || input->kind != INPUT_STREAM))
			join_plan_give_up(builder->join,
							  "A policy on one of its tables depends on more than the row.");
}

/* A view of objects takes two inputs.  Policies and the order of the rows concern its history. */
static int
add_table(Builder *builder, Rel *table)
{
	bool has_objects = table->reading == INPUT_LATEST || table->reading == INPUT_MOVES;
	int history = add_input(builder, has_objects ? INPUT_HISTORY : table->reading, table);
	const SortKey *object;
	List *order;
	Input *input;

	add_policies(builder, history, table);
	if (!has_objects)
		return history;
	object = linitial(localise_order(builder, table->keys));
	order = localise_order(builder, table->order);
	builder->of_input[history] = NULL;
	input = &builder->join->inputs[add_input(builder, table->reading, table)];
	input->history = history;
	input->object = var_place(object->expr);
	input->equality = object->clause->eqop;
	input->descending = table->reading == INPUT_LATEST;
	input->order = order;
	return builder->join->ninputs - 1;
}

static Following
child_following(const Builder *builder, Rel *item)
{
	const ShapePlan *plan = builder->plan;
	Rel *others = rel_make_join(list_delete_ptr(list_copy(builder->block->items), item), NIL);

	if (builder->block->following == FOLLOW_MASTERS)
		return rel_reads_master(plan, item) && !rel_reads_master(plan, others) ? FOLLOW_MASTERS
																			   : FOLLOW_ALL;
	if (builder->block->following == FOLLOW_NONE &&
		!(rel_can_be_followed(plan, item) &&
		  (rel_contains(item, REL_GROUP) || bms_is_empty(rel_needs(plan, item)))))
		return FOLLOW_NONE;
	return FOLLOW_ALL;
}

/* The child has bindings of its own, one for all the queries that agree in its arguments. */
static void
add_child(Builder *builder, Rel *item)
{
	JoinPlan *join = builder->join;
	int number = add_input(builder, INPUT_NODE, item);
	Input *input = &join->inputs[number];
	Following following = child_following(builder, item);
	List *columns =
		attribute_vars(builder->plan, bms_intersect(builder->read, builder->of_input[number]));
	Var *theirs = plan_add_column(join, (Column){COLUMN_BASE, number}, INT4OID, -1, InvalidOid);
	Var *ours = plan_add_column(join, (Column){COLUMN_BASE, QUERIES, (AttrNumber) -number}, INT4OID,
								-1, InvalidOid);
	Expr *link = make_opclause(Int4EqualOperator, BOOLOID, false, (Expr *) theirs, (Expr *) ours,
							   InvalidOid, InvalidOid);

	input->master = rel_reads_master(builder->plan, item);
	input->child = lower_rel(builder->plan, item, columns, following);
	input->child->outputs = columns;
	input->child_binding = var_place((Expr *) ours);
	input->keeps_idle = join->following == FOLLOW_NONE && following == FOLLOW_ALL;
	join->node.children = lappend(join->node.children, input->child);
	join->node.arguments = bms_add_members(join->node.arguments, input->child->arguments);
	builder->plan->holds_results = true;
	if (bms_is_empty(input->child->arguments))
		return;
	set_opfuncid((OpExpr *) link);
	input->link = plan_add_condition(join, link);
	join->joins = lappend(join->joins, input->link);
}

/* Once all inputs are there, since it may read any. */
static void
describe_function(Builder *builder, Input *input, const Rel *function)
{
	List *exprs = input->rows = localise(builder, function->rows);
	ListCell *cell;

	foreach(cell, function->calls)
	{
		FunctionCall *call =
			memcpy(palloc(sizeof(FunctionCall)), lfirst(cell), sizeof(FunctionCall));

		call->expr = localise(builder, call->expr);
		input->calls = lappend(input->calls, call);
		exprs = lappend(exprs, call->expr);
	}
	input->numbers_rows = function->numbers_rows;
	input->needs = plan_inputs_of(builder->join, (Node *) exprs);
	if ((input->needs & NOW_BIT) && builder->block->following == FOLLOW_ALL)
		join_plan_give_up(builder->join,
						  "A function in its FROM clause is stable, or depends on the time.");
	input->needs &= ~NOW_BIT;
}

/*
 * The keys of the rows that the join has at hand.  The root also has those that come through an
 * apply or a top, where keeping them costs little, since each row that is held may be a result.
 */
List *
find_row_keys(const Rel *rel, bool looks_through)
{
	List *keys = rel->row_key ? list_make1(rel->row_key) : NIL;
	ListCell *cell;

	if (looks_through && rel->outer)
		return find_row_keys(rel->outer, true);
	foreach(cell,
			looks_through && (rel->kind == REL_JOIN || rel->kind == REL_TOP) ? rel->inputs : NIL)
		keys = list_concat(keys, find_row_keys(lfirst(cell), true));
	return keys;
}

static void
add_items(Builder *builder, List *items)
{
	JoinPlan *join = builder->join;
	const Block *block = builder->block;
	List *functions = NIL;
	List *keys = NIL;
	ListCell *cell;

	builder->read = attributes_in(list_make3(block->conditions, block->targets, block->late));
	foreach(cell, items)
	{
		keys = list_concat(keys, find_row_keys(lfirst(cell), block->is_root));
		builder->read = bms_join(builder->read, rel_needs(builder->plan, lfirst(cell)));
	}
	foreach(cell, keys)
		builder->read = bms_join(builder->read, attributes_in(((RowKey *) lfirst(cell))->columns));
	foreach(cell, items)
	{
		Rel *item = lfirst(cell);

		if (item->kind == REL_TABLE)
			(void) add_table(builder, item);
		else if (item->kind != REL_FUNCTION)
			add_child(builder, item);
		else
			functions = lappend(lappend(functions, item),
								&join->inputs[add_input(builder, INPUT_FUNCTION, item)]);
	}
	if (join->obstacle || builder->plan->general)
		return;
	for (int i = 0; i < list_length(functions); i += 2)
		describe_function(builder, list_nth(functions, i + 1), list_nth(functions, i));
	foreach(cell, keys)
	{
		RowKey key = {((RowKey *) lfirst(cell))->alias,
					  localise(builder, ((RowKey *) lfirst(cell))->columns)};

		join->row_keys =
			lappend(join->row_keys, memcpy(palloc(sizeof(RowKey)), &key, sizeof(RowKey)));
	}
}

static Builder
start_join(ShapePlan *plan, const Block *block, List *items)
{
	Builder builder = {plan, block, join_plan_start(plan->shape, block->is_root, block->following)};
	JoinPlan *join = builder.join;
	ListCell *cell;

	join->node.columns = join->node.outputs = block->targets;
	join->has_window = block->has_window;
	add_items(&builder, items);
	if (join->obstacle || plan->general)
		return builder;
	join->targets = localise(&builder, block->targets);
	foreach(cell, add_conditions(&builder, list_concat_copy(block->conditions, block->late)))
		if (((Condition *) lfirst(cell))->inputs & NOW_BIT)
			join->late = lappend(join->late, lfirst(cell));
		else
			join->joins = lappend(join->joins, lfirst(cell));
	return builder;
}

/* What is not in the query's expressions, and could change under a join that is running. */
static PlanNode *
finish_join(ShapePlan *plan, JoinPlan *join)
{
	ListCell *cell;

	plan->signature = lappend(plan->signature, list_make2_int(join->placement, join->srid));
	foreach(cell, join->columns)
		plan->signature =
			lappend(plan->signature, list_make2(((Column *) lfirst(cell))->var,
												makeInteger(((Column *) lfirst(cell))->attnum)));
	for (int i = 1; i < join->ninputs; i++)
		plan->signature = lappend(plan->signature, list_make1_oid(join->inputs[i].check_as));
	if (join->is_root)
		plan->queries = join;
	return &join->node;
}

PlanNode *
block_to_join(ShapePlan *plan, const Block *block)
{
	JoinPlan *join = start_join(plan, block, block->items).join;

	if (!join->obstacle && !plan->general)
		plan_routes(join);
	plan_give_up(plan, join->obstacle);
	return finish_join(plan, join);
}

/* The block that a top reads, if that is one table's rows in the order of a distance; else NULL. */
static Block *
searched_block(ShapePlan *plan, const Rel *top, GeoCall *distance)
{
	const SortKey *first = top->order ? linitial(top->order) : NULL;
	Block *block = palloc0(sizeof(Block));
	const Rel *table;

	if (top->kind != REL_TOP || top->keys || top->attributes || !top->limit || top->offset ||
		top->with_ties || !first || !geo_recognise_distance(first->expr, distance) ||
		get_opcode(first->clause->sortop) != F_FLOAT8LT || first->clause->nulls_first)
		return NULL;
	block_add(plan, block, linitial(top->inputs));
	table = list_length(block->items) == 1 ? linitial(block->items) : NULL;
	return table && table->kind == REL_TABLE && table->reading != INPUT_MOVES ? block : NULL;
}

/*
 * Rows may grow too old to be among the nearest; nothing else about the search may follow the time.
 */
static bool
follow_nearest(Builder *builder, const Rel *top, const Block *searched, Nearest *nearest)
{
	const ShapePlan *plan = builder->plan;
	const Block *block = builder->block;
	List *rest =
		list_make4(block->conditions, block->targets, top->limit, sort_key_exprs(top->order));
	const Bitmapset *clocks = time_clocks_in(plan, searched->conditions);
	ListCell *cell;

	if (block->following != FOLLOW_ALL)
		rest = list_delete_nth_cell(rest, 1);
	if (time_clocks_in(plan, rest) || expr_is_unsteady(list_make2(rest, searched->conditions)) ||
		bms_num_members(clocks) > (block->following == FOLLOW_ALL))
		return false;
	foreach(cell, searched->conditions)
	{
		if (!time_clocks_in(plan, lfirst(cell)))
			continue;
		if (time_trend(plan, lfirst(cell)) != FALLS ||
			!time_add_atoms(plan, lfirst(cell), &nearest->atoms))
			return false;
		nearest->clock = var_place(localise(builder, linitial(attribute_vars(plan, clocks))));
	}
	foreach(cell, nearest->atoms)
	{
		TimeAtom *atom = lfirst(cell);

		atom->expr = localise(builder, atom->expr);
		atom->hint = localise(builder, atom->hint);
	}
	return true;
}

static bool
describe_nearest(Builder *builder, const Rel *top, const Block *searched, GeoCall *distance)
{
	JoinPlan *join = builder->join;
	Nearest *nearest = join->nearest = palloc0(sizeof(Nearest));
	int side;

	nearest->input = join->ninputs - 1;
	nearest->order = localise_order(builder, top->order);
	nearest->limit = localise(builder, top->limit);
	nearest->conditions = add_conditions(builder, searched->conditions);
	nearest->frame = distance->frame;
	side = plan_inputs_of(join, localise(builder, distance->args[0])) == INPUT_BIT(nearest->input)
			   ? 0
			   : 1;
	nearest->place = localise(builder, distance->args[side]);
	nearest->focus = localise(builder, distance->args[1 - side]);
	nearest->keeps_state = join->following == FOLLOW_ALL || (join->following == FOLLOW_MASTERS &&
															 join->inputs[nearest->input].master);
	return plan_inputs_of(join, (Node *) nearest->place) == INPUT_BIT(nearest->input) &&
		   !(plan_inputs_of(join, (Node *) nearest->focus) & INPUT_BIT(nearest->input)) &&
		   (!nearest->keeps_state || follow_nearest(builder, top, searched, nearest));
}

/*
 * The root can search for each joined row of other tables.  Any other join searches for a binding.
 */
PlanNode *
block_to_nearest(ShapePlan *plan, const Block *block)
{
	List *tables = NIL;
	const Block *searched;
	const Rel *top = NULL;
	GeoCall distance;
	Builder builder;
	ListCell *cell;

	foreach(cell, block->items)
		if (((Rel *) lfirst(cell))->kind == REL_TABLE)
			tables = lappend(tables, lfirst(cell));
		else
			top = lfirst(cell);
	if (list_length(tables) != list_length(block->items) - 1 || (tables && !block->is_root))
		return NULL;
	searched = searched_block(plan, top, &distance);
	if (!searched)
		return NULL;
	builder = start_join(plan, block, list_concat(tables, searched->items));
	if (builder.join->obstacle || plan->general ||
		!describe_nearest(&builder, top, searched, &distance))
		return NULL;
	plan_routes(builder.join);
	if (builder.join->obstacle)
		return NULL;
	plan->defers |= builder.join->nearest->keeps_state;
	plan->holds_results |= builder.join->nearest->keeps_state;
	return finish_join(plan, builder.join);
}
