/*
 * grouped.c
 *	  What the nodes that go by groups have in common.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/large.h"
#include "operator/group/grouped.h"

#define FIRST_MARGIN 16
#define MARGIN_GROWTH 4

/* Fewer are in the processor's caches. */
#define MANY_GROUPS 4096

#define MAX_WAITING 24
#define MAX_WAITING_BYTES 8192

/* A settle fetches the changed groups twice so many ahead, and what they have shown so many. */
#define AHEAD 4

/* Followed by an image that is tagged with its binding. */
typedef struct WaitingRow
{
	int64 count;
	uint32 hash;
} WaitingRow;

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
#define first_row(shown) ((const ShownRow *) ((shown) + SHOWN_HEADER))

static bool
has_one_row(const char *shown)
{
	return shown_size(shown) > SHOWN_HEADER &&
		   shown_size(shown) == SHOWN_HEADER + shown_step(first_row(shown));
}

static void
note_changed(GroupedNode *node, ShownGroup *group)
{
	MemoryContext caller;

	if (group->changed)
		return;
	caller = MemoryContextSwitchTo(node->context);
	node->changed = lappend(node->changed, group);
	MemoryContextSwitchTo(caller);
	group->changed = list_length(node->changed);
	node->node.pipeline->is_unsettled = true;
}

static void
note_unchanged(GroupedNode *node, ShownGroup *group)
{
	if (group->changed)
		lfirst(list_nth_cell(node->changed, group->changed - 1)) = NULL;
	group->changed = 0;
}

static void
take_row(GroupedNode *node, const Delta *row, uint32 hash)
{
	ShownGroup *group = (ShownGroup *) groups_find_hashed(node->groups, row, hash, true);

	groups_count(node->groups, &group->key, row);
	node->methods->take(node, group, row);
	note_changed(node, group);
	if (node->methods->is_starved)
		((Margin *) per_binding(&node->margins, row->binding))->unpaid--;
}

#define foreach_waiting(row, node)                                                                 \
	for (const WaitingRow *(row) = (const WaitingRow *) (node)->waiting.data;                      \
		 (const char *) (row) < (node)->waiting.data + (node)->waiting.len;                        \
		 (row) = (const WaitingRow *) image_after((const Image *) ((row) + 1)))

static void
take_waiting(GroupedNode *node)
{
	foreach_waiting(row, node)
		groups_prefetch(node->groups, row->hash);
	foreach_waiting(row, node)
	{
		const Image *image = (const Image *) (row + 1);

		row_unpack(&node->input, image);
		take_row(node, &(Delta){row_tag(image), row->count, node->input.values, node->input.nulls},
				 row->hash);
	}
	node->waiting.len = node->nwaiting = 0;
}

/* Among many groups, finding one is two waits for memory.  Those of several rows can overlap. */
static void
grouped_push(OpNode *base, int child, const Delta *row)
{
	GroupedNode *node = (GroupedNode *) base;
	WaitingRow head = {row->count, groups_hash(node->groups, row)};
	const Image *image;

	if (groups_total(node->groups) < MANY_GROUPS && node->nwaiting == 0)
	{
		take_row(node, row, head.hash);
		return;
	}
	groups_expect(node->groups, head.hash);
	image = row_pack(&node->input, row->values, row->nulls, row->binding);
	appendBinaryStringInfoNT(&node->waiting, (const char *) &head, sizeof(head));
	appendBinaryStringInfoNT(&node->waiting, (const char *) image, (int) image->size);
	base->pipeline->is_unsettled = true;
	if (++node->nwaiting == MAX_WAITING || node->waiting.len > MAX_WAITING_BYTES)
		take_waiting(node);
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
	List *rows;
	ListCell *cell;

	if (has_one_row(old) && has_one_row(new) &&
		!image_equal(shown_image(first_row(old)), shown_image(first_row(new))))
	{
		emit_row(node, binding, first_row(old), -first_row(old)->count);
		emit_row(node, binding, first_row(new), first_row(new)->count);
		return;
	}
	rows = list_shown(list_shown(NIL, old, -1), new, 1);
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
	note_unchanged(node, group);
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
fetch_ahead(const GroupedNode *node, int place)
{
	const ShownGroup *near;
	const char *far;

	if (place + 2 * AHEAD >= list_length(node->changed))
		return;
	near = list_nth(node->changed, place + AHEAD);
	far = list_nth(node->changed, place + 2 * AHEAD);
	if (near)
		prefetch(near->shown);
	if (far)
		group_prefetch((const KeyGroup *) far);
}

static void
grouped_settle(OpNode *base)
{
	GroupedNode *node = (GroupedNode *) base;
	MemoryContext caller;
	ListCell *cell;

	op_settle(op_child(base, 0));
	caller = MemoryContextSwitchTo(node->scratch);
	take_waiting(node);
	foreach(cell, node->changed)
	{
		ShownGroup *group = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		fetch_ahead(node, foreach_current_index(cell));
		if (!group)
			continue;
		note_unchanged(node, group);
		settle_group(node, group);
		MemoryContextReset(node->scratch);
	}
	list_free(node->changed);
	node->changed = NIL;
	MemoryContextReset(node->scratch);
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

	take_waiting(node);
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
	node->changed = NIL;
	node->waiting.len = node->nwaiting = 0;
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
	node->input = row_buffer_create(plan->inputs);
	initStringInfo(&node->produced);
	initStringInfo(&node->waiting);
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
