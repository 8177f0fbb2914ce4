/*
 * apply.c
 *	  Combines each outer row with the rows of a subquery: outer and lateral joins, EXISTS, IN, and
 *	  scalar subqueries.
 *
 * The subquery is a tree of its own, with a binding for each set of values that it reads of the
 * outer rows.  So it meets those as a shape meets its registered queries, through the matcher.
 *
 * The rows of an inner or left join are passed on as they come.  What sums a subquery up (whether
 * it has rows, its only row, or the NULLs that stand for none) waits for the next settle, so that a
 * row which is replaced by another does not count as gone in between.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "operator/bindings.h"

/* A join holds up to so many of a binding's rows.  If it has more, the subquery is asked again. */
#define MAX_HELD_ROWS 64

enum
{
	OUTER,
	SUBQUERY
};

/* The subquery, for one binding. */
typedef struct Instance
{
	dlist_head outer_rows;
	dlist_head rows; /* HeldRows: all of its own, unless it has overflowed */
	int nrows;
	bool has_overflowed;
	bool is_changed; /* since the last settle */
	int64 count;
	int64 errors;	/* that stand where it might have rows */
	Image *summary; /* that the outer rows have been passed on with; or NULL */
} Instance;

/* Its image has the columns that are passed on and its instance, and is tagged with its binding. */
typedef struct OuterRow
{
	HeldRow held; /* in its instance's list */
	dlist_node of_binding;
} OuterRow;

typedef struct Apply
{
	OpNode node;
	const ApplyPlan *plan;
	RowBuffer output; /* the other three point into its values */
	RowBuffer outer;
	RowBuffer inner;
	RowBuffer summary;
	Image *constant_summaries[2]; /* unless it is scalar: for no rows, and for some */
	MemoryContext scratch;

	MemoryContext context; /* of the rest */
	Bindings *bindings;
	PerBinding instances;
	PerBinding rows_of_binding; /* dlist_heads of OuterRows */
	RowSet *outer_rows;
	RowSet *inner_rows;
	List *changed; /* the instances that may be */
} Apply;

static Instance *
instance_of(Apply *apply, int32 id)
{
	return per_binding(&apply->instances, id);
}

static void
note_changed(Apply *apply, int32 id)
{
	MemoryContext caller;

	if (instance_of(apply, id)->is_changed)
		return;
	instance_of(apply, id)->is_changed = apply->node.pipeline->is_unsettled = true;
	caller = MemoryContextSwitchTo(apply->context);
	apply->changed = lappend_int(apply->changed, id);
	MemoryContextSwitchTo(caller);
}

/* Put an outer row's columns in the output.  Returns its instance. */
static int32
bind_outer(Apply *apply, const OuterRow *row)
{
	row_unpack(&apply->outer, held_row_image(apply->outer_rows, &row->held));
	return DatumGetInt32(apply->output.values[apply->output.ncolumns]);
}

static void
emit(Apply *apply, int32 binding, int64 count)
{
	op_emit(&apply->node, &(Delta){binding, count, apply->output.values, apply->output.nulls});
}

/* Pass on the subquery's columns that are in the output, with each outer row of an instance. */
static void
emit_with_outer_rows(Apply *apply, Instance *instance, int64 count)
{
	MemoryContext caller = MemoryContextSwitchTo(apply->scratch);
	dlist_iter iterator;

	dlist_foreach(iterator, &instance->outer_rows)
	{
		const OuterRow *row = dlist_container(OuterRow, held.link, iterator.cur);

		CHECK_FOR_INTERRUPTS();
		guard_progress();
		(void) bind_outer(apply, row);
		if (row->held.count != 0)
			emit(apply, row_tag(held_row_image(apply->outer_rows, &row->held)),
				 row->held.count * count);
		MemoryContextReset(apply->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
bind_inner(Apply *apply, const Delta *row)
{
	memcpy(apply->inner.values, row->values, sizeof(Datum) * apply->inner.ncolumns);
	memcpy(apply->inner.nulls, row->nulls, sizeof(bool) * apply->inner.ncolumns);
}

typedef struct Rescan
{
	Apply *apply;
	int32 binding;
	int64 count;
} Rescan;

static void
emit_scanned(void *arg, const Delta *row)
{
	const Rescan *rescan = arg;

	bind_inner(rescan->apply, row);
	emit(rescan->apply, rescan->binding, rescan->count * row->count);
}

/* Pass on the outer columns that are in the output, with all that the instance has been so with. */
static void
emit_with_instance(Apply *apply, int32 id, int32 binding, int64 count)
{
	Instance *instance = instance_of(apply, id);
	dlist_iter iterator;

	if (instance->summary)
	{
		row_unpack(&apply->summary, instance->summary);
		emit(apply, binding, count);
	}
	if (apply->plan->kind > APPLY_LEFT)
		return;
	if (instance->has_overflowed)
		op_scan(op_child(&apply->node, SUBQUERY), id, emit_scanned,
				&(Rescan){apply, binding, count});
	dlist_foreach(iterator, &instance->rows)
	{
		const HeldRow *row = dlist_container(HeldRow, link, iterator.cur);

		row_unpack(&apply->inner, held_row_image(apply->inner_rows, row));
		emit(apply, binding, count * row->count);
	}
}

static void
remove_outer_row(Apply *apply, OuterRow *row, int32 id)
{
	dlist_delete(&row->of_binding);
	held_row_remove(apply->outer_rows, &row->held);
	bindings_release(apply->bindings, id);
}

/* Count in the outer row that is in the output.  One that is held is a user of its instance. */
static void
hold_outer_row(Apply *apply, int32 id, const Delta *delta)
{
	int place = apply->output.ncolumns;
	OuterRow *row;

	apply->output.values[place] = Int32GetDatum(id);
	apply->output.nulls[place] = false;
	row = held_row_enter(
		apply->outer_rows, &instance_of(apply, id)->outer_rows,
		row_pack(&apply->outer, apply->output.values, apply->output.nulls, delta->binding),
		sizeof(OuterRow));
	if (row->of_binding.next)
		bindings_release(apply->bindings, id);
	else
		dlist_push_tail(per_binding(&apply->rows_of_binding, delta->binding), &row->of_binding);
	row->held.count += delta->count;
	if (row->held.count == 0)
		remove_outer_row(apply, row, id);
}

static void
push_outer(Apply *apply, const Delta *row)
{
	Pipeline *pipeline = apply->node.pipeline;
	const Bitmapset *arguments = op_child(&apply->node, SUBQUERY)->plan->arguments;
	int number = -1;
	ListCell *cell;
	int32 id;

	foreach(cell, apply->plan->parameters)
	{
		number = bms_next_member(arguments, number);
		pipeline->arguments[number] = row->values[lfirst_int(cell)];
		pipeline->argument_nulls[number] = row->nulls[lfirst_int(cell)];
	}
	id = bindings_acquire(apply->bindings);
	memcpy(apply->output.values, row->values, sizeof(Datum) * apply->plan->npassed);
	memcpy(apply->output.nulls, row->nulls, sizeof(bool) * apply->plan->npassed);
	emit_with_instance(apply, id, row->binding, row->count);
	hold_outer_row(apply, id, row);
	if (bindings_open(apply->bindings, id) || apply->plan->is_transient)
		note_changed(apply, id);
}

static void
hold_inner_row(Apply *apply, Instance *instance, const Delta *delta)
{
	HeldRow *row = held_row_enter(
		apply->inner_rows, &instance->rows,
		row_pack(&apply->inner, delta->values, delta->nulls, delta->binding), sizeof(HeldRow));

	instance->nrows += row->count == 0;
	row->count += delta->count;
	if (row->count == 0)
	{
		held_row_remove(apply->inner_rows, row);
		instance->nrows--;
	}

	/* What is not followed cannot be asked for again. */
	if (instance->nrows > MAX_HELD_ROWS && apply->plan->kind != APPLY_SCALAR &&
		(!apply->plan->is_transient || apply->plan->keeps_idle))
	{
		held_rows_remove_all(apply->inner_rows, &instance->rows);
		instance->nrows = 0;
		instance->has_overflowed = true;
	}
}

static void
push_inner(Apply *apply, const Delta *row)
{
	Instance *instance = instance_of(apply, row->binding);
	bool had_rows = instance->count > 0;

	instance->count += row->count;
	if (apply->plan->kind != APPLY_EXISTS && !instance->has_overflowed)
		hold_inner_row(apply, instance, row);
	instance->has_overflowed &= instance->count > 0;
	if (apply->plan->kind == APPLY_SCALAR || had_rows != (instance->count > 0))
		note_changed(apply, row->binding);
	if (apply->plan->kind > APPLY_LEFT)
		return;
	bind_inner(apply, row);
	emit_with_outer_rows(apply, instance, row->count);
}

static void
apply_push(OpNode *node, int child, const Delta *row)
{
	if (child == OUTER)
		push_outer((Apply *) node, row);
	else
		push_inner((Apply *) node, row);
}

typedef struct Naming
{
	Apply *apply;
	const OuterRow *row;
	StringInfoData json;
} Naming;

/* Into a row of its own: the output may be in use. */
static void
name_outer_row(void *arg)
{
	Naming *naming = arg;
	const Apply *apply = naming->apply;
	int width = apply->output.ncolumns + 1;
	Datum *values = palloc(sizeof(Datum) * 2 * width);
	bool *nulls = palloc(sizeof(bool) * 2 * width);
	ListCell *key;
	ListCell *cell;

	image_unpack(held_row_image(apply->outer_rows, &naming->row->held), apply->outer.layout,
				 apply->outer.ncolumns, values, nulls);
	foreach(key, apply->plan->row_keys)
	{
		foreach(cell, ((const RowKey *) lfirst(key))->columns)
		{
			int place = var_place(lfirst_node(TargetEntry, cell)->expr);

			values[width + foreach_current_index(cell)] = values[place];
			nulls[width + foreach_current_index(cell)] = nulls[place];
		}
		fault_append_key(&naming->json, lfirst(key), values + width, nulls + width);
	}
}

/* The keys of an outer row, and then those that the subquery has given. */
static const char *
keys_with_outer_row(Apply *apply, const OuterRow *row, const char *inner)
{
	Naming naming = {apply, row};

	initStringInfo(&naming.json);
	if (!guard_run(name_outer_row, &naming))
		return inner;
	return inner ? psprintf("%s,%s", naming.json.data, inner + 1)
				 : psprintf("%s}", naming.json.data);
}

/*
 * An error in the subquery is one of each query that has an outer row for it, or of each such row
 * if those are to blame and have keys.  A row of the subquery that raises one is left out.  But if
 * the outer row is to blame, or a scalar's only value is lost, the subquery cannot be said to have
 * no rows, and the outer row is left out.
 */
static void
apply_fault(OpNode *node, int child, const Fault *fault)
{
	Apply *apply = (Apply *) node;
	Bitmapset *told = NULL;
	Fault passed = *fault;
	dlist_iter iterator;

	if (child == OUTER)
	{
		op_fault(node, fault);
		return;
	}
	if (fault->is_fatal)
		bindings_note_failed(apply->bindings, fault->binding);
	if (fault->blames_binding || apply->plan->kind == APPLY_SCALAR)
	{
		instance_of(apply, fault->binding)->errors += fault->count;
		note_changed(apply, fault->binding);
	}
	passed.blames_binding = false;
	dlist_foreach(iterator, &instance_of(apply, fault->binding)->outer_rows)
	{
		const OuterRow *row = dlist_container(OuterRow, held.link, iterator.cur);

		CHECK_FOR_INTERRUPTS();
		passed.binding = row_tag(held_row_image(apply->outer_rows, &row->held));
		if (row->held.count < 0 || bms_is_member(passed.binding, told))
			continue;
		if (apply->plan->row_keys && fault->blames_binding && !fault->is_fatal)
			passed.rows = keys_with_outer_row(apply, row, fault->rows);
		else
			told = bms_add_member(told, passed.binding);
		op_fault(node, &passed);
	}
}

/* The subquery's columns as NULLs, and then the flag if there is one. */
static Image *
pack_summary(Apply *apply, const Image *only_row, bool flag)
{
	const RowBuffer *summary = &apply->summary;

	memset(summary->nulls, true, sizeof(bool) * summary->ncolumns);
	if (only_row)
		row_unpack(&apply->inner, only_row);
	if (summary->ncolumns > apply->inner.ncolumns)
	{
		summary->values[apply->inner.ncolumns] = BoolGetDatum(flag);
		summary->nulls[apply->inner.ncolumns] = false;
	}
	return row_pack(summary, summary->values, summary->nulls, 0);
}

static void
free_summary(const Apply *apply, Image *summary)
{
	if (summary && apply->plan->kind == APPLY_SCALAR)
		pfree(summary);
}

static Image *
summarise(Apply *apply, Instance *instance)
{
	const Image *only_row = NULL;
	MemoryContext caller;
	Image *summary;

	if (instance->count == 0 && instance->errors > 0)
		return NULL;
	if (apply->plan->kind != APPLY_SCALAR)
		return apply->constant_summaries[instance->count > 0];
	if (instance->count == 1)
		only_row =
			held_row_image(apply->inner_rows, dlist_head_element(HeldRow, link, &instance->rows));
	caller = MemoryContextSwitchTo(apply->context);
	summary = pack_summary(apply, only_row, instance->count > 1);
	MemoryContextSwitchTo(caller);
	return summary;
}

static void
settle_instance(Apply *apply, int32 id)
{
	Instance *instance = instance_of(apply, id);
	Image *summaries[2] = {instance->summary, summarise(apply, instance)};
	bool is_same = summaries[0] && summaries[1] && image_equal(summaries[0], summaries[1]);

	instance->is_changed = false;
	instance->summary = summaries[1];
	for (int i = 0; i < 2 && !is_same; i++)
		if (summaries[i])
		{
			row_unpack(&apply->summary, summaries[i]);
			emit_with_outer_rows(apply, instance, i == 0 ? -1 : 1);
		}
	free_summary(apply, summaries[0]);
	while (apply->plan->is_transient && !dlist_is_empty(&instance->outer_rows))
		remove_outer_row(apply, dlist_head_element(OuterRow, held.link, &instance->outer_rows), id);
}

/* A binding that has lost its outer rows is closed first, and so is never worked out in vain. */
static void
apply_settle(OpNode *node)
{
	Apply *apply = (Apply *) node;
	ListCell *cell;

	op_settle(op_child(node, OUTER));
	bindings_sweep(apply->bindings);
	op_settle(op_child(node, SUBQUERY));
	foreach(cell, apply->changed)
	{
		CHECK_FOR_INTERRUPTS();
		if (instance_of(apply, lfirst_int(cell))->is_changed)
			settle_instance(apply, lfirst_int(cell));
	}
	list_free(apply->changed);
	apply->changed = NIL;
	bindings_sweep(apply->bindings);
}

static void
forget_instance(void *arg, int32 id)
{
	Apply *apply = arg;
	Instance *instance = instance_of(apply, id);

	Assert(dlist_is_empty(&instance->outer_rows));
	held_rows_remove_all(apply->inner_rows, &instance->rows);
	free_summary(apply, instance->summary);
	*instance = (Instance){0};
}

static void
apply_open(OpNode *node, int32 binding)
{
	op_open(op_child(node, OUTER), binding);
}

static void
apply_close(OpNode *node, int32 binding)
{
	Apply *apply = (Apply *) node;
	dlist_head *rows = per_binding(&apply->rows_of_binding, binding);

	while (!dlist_is_empty(rows))
	{
		OuterRow *row = dlist_head_element(OuterRow, of_binding, rows);

		CHECK_FOR_INTERRUPTS();
		remove_outer_row(apply, row, bind_outer(apply, row));
	}
	op_close(op_child(node, OUTER), binding);
}

static void
apply_scan(OpNode *node, int32 binding)
{
	Apply *apply = (Apply *) node;
	MemoryContext caller = MemoryContextSwitchTo(apply->scratch);
	dlist_head *rows = per_binding(&apply->rows_of_binding, binding);
	dlist_iter iterator;

	Assert(!apply->plan->is_transient);
	dlist_foreach(iterator, rows)
	{
		const OuterRow *row = dlist_container(OuterRow, of_binding, iterator.cur);

		CHECK_FOR_INTERRUPTS();
		guard_progress();
		emit_with_instance(apply, bind_outer(apply, row), binding, row->held.count);
		MemoryContextReset(apply->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
apply_reload(OpNode *node, Oid relation)
{
	Apply *apply = (Apply *) node;
	MemoryContext caller = MemoryContextSwitchTo(apply->context);

	MemoryContextReset(apply->context);
	apply->bindings =
		bindings_create(op_child(node, SUBQUERY), apply->plan->keeps_idle, forget_instance, apply);
	apply->instances = (PerBinding){apply->context, sizeof(Instance)};
	apply->rows_of_binding = (PerBinding){apply->context, sizeof(dlist_head)};
	apply->outer_rows = rowset_create(apply->context);
	apply->inner_rows = rowset_create(apply->context);
	apply->changed = NIL;
	MemoryContextSwitchTo(caller);
}

/* So many columns of the output from one on, as a row by itself. */
static RowBuffer
part_of_output(const Apply *apply, int first, int count)
{
	RowBuffer part =
		row_buffer_create(list_truncate(list_copy_tail(apply->plan->node.columns, first), count));

	part.values = apply->output.values + first;
	part.nulls = apply->output.nulls + first;
	return part;
}

/* After the output's columns there is room for the number of an outer row's instance. */
OpNode *
apply_create(Pipeline *pipeline, const ApplyPlan *plan)
{
	static const OpMethods methods = {apply_push, apply_fault,	apply_open,	 apply_close,
									  apply_scan, apply_settle, apply_reload};
	Apply *apply = op_allocate(pipeline, &plan->node, &methods, sizeof(Apply));
	Const *number = makeNullConst(INT4OID, -1, InvalidOid);
	int width = list_length(plan->node.columns);

	apply->plan = plan;
	apply->output = row_buffer_create(lappend(list_copy(plan->node.columns), number));
	apply->output.ncolumns = width;
	apply->outer = row_buffer_create(
		lappend(list_truncate(list_copy(plan->node.columns), plan->npassed), number));
	apply->outer.layout[plan->npassed].place = (int16) width;
	apply->outer.values = apply->output.values;
	apply->outer.nulls = apply->output.nulls;
	apply->inner = part_of_output(apply, plan->npassed,
								  list_length(op_child(&apply->node, SUBQUERY)->plan->outputs));
	apply->summary = part_of_output(apply, plan->npassed, width - plan->npassed);
	if (plan->kind != APPLY_INNER)
		apply->constant_summaries[false] = pack_summary(apply, NULL, false);
	if (plan->kind == APPLY_EXISTS)
		apply->constant_summaries[true] = pack_summary(apply, NULL, true);
	apply->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado row", ALLOCSET_START_SMALL_SIZES);
	apply->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado apply", ALLOCSET_START_SMALL_SIZES);
	apply_reload(&apply->node, QUERY_RELATION);
	return &apply->node;
}

PG_FUNCTION_INFO_V1(tornado_only_row);

/* The value of a scalar subquery, given whether it has several rows. */
Datum
tornado_only_row(PG_FUNCTION_ARGS)
{
	if (!PG_ARGISNULL(1) && PG_GETARG_BOOL(1))
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("more than one row returned by a subquery used as an expression"));
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}
