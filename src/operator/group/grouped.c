/*
 * grouped.c
 *	  What the nodes that go by groups have in common.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/group/grouped.h"

#define FIRST_MARGIN 16
#define MARGIN_GROWTH 4

/* Followed by an image. */
typedef struct ShownRow
{
	int64 count;
} ShownRow;

/* What a binding's groups have been read again for. */
typedef struct Margin
{
	int64 rows;
	int64 unpaid; /* how many rows that read, less those that have changed since */
} Margin;

typedef struct Production
{
	GroupedNode *node;
	ShownGroup *group;
} Production;

#define SHOWN_HEADER sizeof(Size)
#define shown_size(shown) ((shown) ? *(const Size *) (shown) : SHOWN_HEADER)
#define shown_image(row) ((const Image *) ((row) + 1))
#define shown_step(row) (sizeof(ShownRow) + shown_image(row)->size)

static void
note_changed(GroupedNode *node, ShownGroup *group)
{
	if (group->changed.next)
		return;
	dlist_push_tail(&node->changed, &group->changed);
	node->node.pipeline->is_unsettled = true;
}

static void
note_unchanged(ShownGroup *group)
{
	if (group->changed.next)
		dlist_delete(&group->changed);
	group->changed = (dlist_node){0};
}

static void
grouped_push(OpNode *base, int child, const Delta *row)
{
	GroupedNode *node = (GroupedNode *) base;
	ShownGroup *group = (ShownGroup *) groups_find(node->groups, row, true);

	groups_count(node->groups, &group->key, row);
	node->methods->take(node, group, row);
	note_changed(node, group);
	if (node->methods->is_starved)
		((Margin *) per_binding(&node->margins, row->binding))->unpaid--;
}

int64
grouped_margin(GroupedNode *node, int32 binding)
{
	return ((Margin *) per_binding(&node->margins, binding))->rows;
}

static void
retake_row(void *arg, const Delta *row)
{
	GroupedNode *node = arg;
	ShownGroup *group = (ShownGroup *) groups_find(node->groups, row, false);

	((Margin *) per_binding(&node->margins, row->binding))->unpaid++;
	if (group)
		node->methods->retake(node, group, row);
}

/*
 * The margin grows unless the last reading has been paid for by as many changes.  So reading again
 * costs a constant for each change in the long run, and rows that only come are never kept.
 */
static void
refill(GroupedNode *node, int32 binding)
{
	Margin *margin = per_binding(&node->margins, binding);
	dlist_iter iterator;

	if (margin->rows == 0 || margin->unpaid >= 0)
		margin->rows = Max(FIRST_MARGIN, Min(margin->rows, PG_INT32_MAX) * MARGIN_GROWTH);
	margin->unpaid = 0;
	dlist_foreach(iterator, groups_of_binding(node->groups, binding))
		node->methods->forget_first(node,
									dlist_container(ShownGroup, key.of_binding, iterator.cur));
	op_scan(op_child(&node->node, 0), binding, retake_row, node);
}

void
grouped_bind_keys(GroupedNode *node, const ShownGroup *group)
{
	groups_unpack(node->groups, group_keys(&group->key), node->output.values, node->output.nulls);
}

void
grouped_put(GroupedNode *node, int64 count)
{
	const Image *image = row_pack(&node->output, node->output.values, node->output.nulls, 0);

	if (count <= 0)
		return;
	appendBinaryStringInfo(&node->produced, (const char *) &(ShownRow){count}, sizeof(ShownRow));
	appendBinaryStringInfo(&node->produced, (const char *) image, (int) image->size);
}

static void
produce(void *arg)
{
	const Production *production = arg;

	production->node->methods->produce(production->node, production->group);
}

static void
emit_row(GroupedNode *node, int32 binding, const ShownRow *row, int64 count)
{
	CHECK_FOR_INTERRUPTS();
	guard_progress();
	row_unpack(&node->output, shown_image(row));
	op_emit(&node->node, &(Delta){binding, count, node->output.values, node->output.nulls});
}

static int
compare_shown(const ListCell *a, const ListCell *b)
{
	return order_images(shown_image((const ShownRow *) lfirst(a)),
						shown_image((const ShownRow *) lfirst(b)));
}

static List *
list_shown(List *rows, char *shown, int sign)
{
	for (Size at = SHOWN_HEADER; at < shown_size(shown);
		 at += shown_step((ShownRow *) (shown + at)))
	{
		((ShownRow *) (shown + at))->count *= sign;
		rows = lappend(rows, shown + at);
	}
	return rows;
}

/* Emit the rows that only the old have, and then those that only the new have.  Spoils both. */
static void
emit_difference(GroupedNode *node, int32 binding, char *old, char *new)
{
	List *rows = list_shown(list_shown(NIL, old, -1), new, 1);
	ListCell *cell;

	list_sort(rows, compare_shown);
	for (int i = 1; i < list_length(rows); i++)
		if (compare_shown(list_nth_cell(rows, i - 1), list_nth_cell(rows, i)) == 0)
		{
			((ShownRow *) list_nth(rows, i))->count += ((ShownRow *) list_nth(rows, i - 1))->count;
			((ShownRow *) list_nth(rows, i - 1))->count = 0;
		}
	for (int sign = -1; sign <= 1; sign += 2)
		foreach(cell, rows)
			if (((ShownRow *) lfirst(cell))->count * sign > 0)
				emit_row(node, binding, lfirst(cell), ((ShownRow *) lfirst(cell))->count);
}

static void
remove_group(GroupedNode *node, ShownGroup *group)
{
	note_unchanged(group);
	if (node->methods->release)
		node->methods->release(node, group);
	if (group->shown)
		pfree(group->shown);
	groups_remove(node->groups, &group->key);
}

static void
settle_group(GroupedNode *node, ShownGroup *group)
{
	StringInfo produced = &node->produced;
	int32 binding = group->key.binding;
	bool exists = group->key.count > 0 || node->has_one_group;
	char *old = group->shown;

	while (exists && node->methods->is_starved && node->methods->is_starved(node, group))
		refill(node, binding);
	produced->len = SHOWN_HEADER;
	if (group->has_error)
		op_fault(&node->node, &(Fault){binding, -1, ""});
	group->has_error =
		exists && !op_try(&node->node, binding, 1, produce, &(Production){node, group});
	if (group->has_error)
		produced->len = SHOWN_HEADER;
	*(Size *) produced->data = produced->len;
	if (shown_size(old) != (Size) produced->len ||
		(old && memcmp(old, produced->data, produced->len) != 0))
	{
		group->shown = exists ? memcpy(MemoryContextAlloc(node->context, produced->len),
									   produced->data, produced->len)
							  : NULL;
		emit_difference(node, binding, old, produced->data);
		if (old)
			pfree(old);
	}
	if (!exists)
		remove_group(node, group);
}

static void
grouped_settle(OpNode *base)
{
	GroupedNode *node = (GroupedNode *) base;
	MemoryContext caller;

	op_settle(op_child(base, 0));
	caller = MemoryContextSwitchTo(node->scratch);
	while (!dlist_is_empty(&node->changed))
	{
		ShownGroup *group = dlist_head_element(ShownGroup, changed, &node->changed);

		CHECK_FOR_INTERRUPTS();
		note_unchanged(group);
		settle_group(node, group);
		MemoryContextReset(node->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
grouped_open(OpNode *base, int32 binding)
{
	GroupedNode *node = (GroupedNode *) base;

	if (node->has_one_group)
		note_changed(node, (ShownGroup *) groups_find(node->groups, &(Delta){binding}, true));
	op_open(op_child(base, 0), binding);
}

static void
grouped_close(OpNode *base, int32 binding)
{
	GroupedNode *node = (GroupedNode *) base;
	dlist_head *groups = groups_of_binding(node->groups, binding);

	while (!dlist_is_empty(groups))
	{
		CHECK_FOR_INTERRUPTS();
		remove_group(node, dlist_head_element(ShownGroup, key.of_binding, groups));
	}
	*(Margin *) per_binding(&node->margins, binding) = (Margin){0};
	op_close(op_child(base, 0), binding);
}

static void
grouped_scan(OpNode *base, int32 binding)
{
	GroupedNode *node = (GroupedNode *) base;
	MemoryContext caller = MemoryContextSwitchTo(node->scratch);
	dlist_iter iterator;

	dlist_foreach(iterator, groups_of_binding(node->groups, binding))
	{
		const char *shown = dlist_container(ShownGroup, key.of_binding, iterator.cur)->shown;

		for (Size at = SHOWN_HEADER; at < shown_size(shown);
			 at += shown_step((const ShownRow *) (shown + at)))
			emit_row(node, binding, (const ShownRow *) (shown + at),
					 ((const ShownRow *) (shown + at))->count);
		MemoryContextReset(node->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
grouped_reload(OpNode *base, Oid relation)
{
	GroupedNode *node = (GroupedNode *) base;
	MemoryContext caller = MemoryContextSwitchTo(node->context);

	MemoryContextReset(node->context);
	node->groups = groups_create(node->plan->keys, node->group_size);
	node->margins = (PerBinding){node->context, sizeof(Margin)};
	dlist_init(&node->changed);
	if (node->methods->start)
		node->methods->start(node);
	MemoryContextSwitchTo(caller);
}

void *
grouped_allocate(Pipeline *pipeline, const GroupedPlan *plan, const GroupMethods *methods,
				 Size size)
{
	static const OpMethods op_methods = {grouped_push, NULL,		   grouped_open,  grouped_close,
										 grouped_scan, grouped_settle, grouped_reload};
	GroupedNode *node = op_allocate(pipeline, &plan->node, &op_methods, size);

	node->plan = plan;
	node->methods = methods;
	node->output = row_buffer_create(plan->node.columns);
	initStringInfo(&node->produced);
	node->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado group", ALLOCSET_START_SMALL_SIZES);
	node->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado groups", ALLOCSET_START_SMALL_SIZES);
	return node;
}

OpNode *
grouped_start(GroupedNode *node)
{
	Assert(node->group_size >= sizeof(ShownGroup));
	grouped_reload(&node->node, QUERY_RELATION);
	return &node->node;
}
