/*
 * bindings.c
 *	  The bindings of a child that has its own: one for each set of values of its arguments.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/bindings.h"

/* Where idle bindings are kept at all, those that were used last. */
#define KEPT_IDLE 1024

/* A member's own bytes.  Its image has the arguments, and its id is the binding. */
typedef struct Binding
{
	dlist_node idle; /* while it has no users */
	int32 id;
	int32 users;
	bool is_open;
	bool has_failed;
} Binding;

struct Bindings
{
	OpNode *child;
	RowSet *members;
	LayoutColumn *layout; /* of the arguments, with their places in the pipeline's */
	int narguments;
	dlist_head idle; /* the first is closed first */
	int nidle;
	int kept;
	ClosingCallback closing;
	void *arg;
};

Bindings *
bindings_create(OpNode *child, bool keeps_idle, ClosingCallback closing, void *arg)
{
	const Bitmapset *arguments = child->plan->arguments;
	Bindings *bindings = palloc(sizeof(Bindings));

	*bindings = (Bindings){child,
						   rowset_create(CurrentMemoryContext),
						   palloc(sizeof(LayoutColumn) * bms_num_members(arguments)),
						   .kept = keeps_idle ? KEPT_IDLE : 0,
						   .closing = closing,
						   .arg = arg};
	for (int number = -1; (number = bms_next_member(arguments, number)) >= 0;)
		layout_column_init(&bindings->layout[bindings->narguments++],
						   plan_attribute(child->pipeline->plan, number)->var->vartype, number);
	dlist_init(&bindings->idle);
	return bindings;
}

static Binding *
binding_of(const Bindings *bindings, int32 id)
{
	return member_bytes(rowset_member(bindings->members, id));
}

int32
bindings_acquire(Bindings *bindings)
{
	const Pipeline *pipeline = bindings->child->pipeline;
	const Image *image = image_pack(bindings->layout, bindings->narguments, pipeline->arguments,
									pipeline->argument_nulls);
	int32 id = rowset_find(bindings->members, image);

	if (id == NO_MEMBER)
	{
		id = rowset_add(bindings->members, image, NULL, sizeof(Binding));
		binding_of(bindings, id)->id = id;
	}
	else if (binding_of(bindings, id)->users == 0)
	{
		dlist_delete(&binding_of(bindings, id)->idle);
		bindings->nidle--;
	}
	binding_of(bindings, id)->users++;
	return id;
}

void
bindings_release(Bindings *bindings, int32 binding)
{
	Binding *entry = binding_of(bindings, binding);

	Assert(entry->users > 0);
	if (--entry->users > 0)
		return;
	if (entry->has_failed)
		dlist_push_head(&bindings->idle, &entry->idle);
	else
		dlist_push_tail(&bindings->idle, &entry->idle);
	bindings->nidle++;
	bindings->child->pipeline->is_unsettled = true;
}

bool
bindings_open(Bindings *bindings, int32 binding)
{
	Pipeline *pipeline = bindings->child->pipeline;

	if (binding_of(bindings, binding)->is_open)
		return false;
	binding_of(bindings, binding)->is_open = true;
	image_unpack(member_image(rowset_member(bindings->members, binding)), bindings->layout,
				 bindings->narguments, pipeline->arguments, pipeline->argument_nulls);
	op_open(bindings->child, binding);
	return true;
}

void
bindings_note_closed(Bindings *bindings)
{
	for (int32 id = 0; id < rowset_limit(bindings->members); id++)
		if (rowset_member(bindings->members, id))
			binding_of(bindings, id)->is_open = false;
}

void
bindings_note_failed(Bindings *bindings, int32 binding)
{
	Binding *entry = binding_of(bindings, binding);

	entry->has_failed = true;
	if (entry->users == 0)
		dlist_move_head(&bindings->idle, &entry->idle);
}

void
bindings_sweep(Bindings *bindings)
{
	while (bindings->nidle > 0)
	{
		Binding *entry = dlist_head_element(Binding, idle, &bindings->idle);

		if (bindings->nidle <= bindings->kept && !entry->has_failed)
			break;
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		dlist_delete(&entry->idle);
		bindings->nidle--;
		if (entry->is_open)
		{
			bindings->closing(bindings->arg, entry->id);
			op_close(bindings->child, entry->id);
		}
		rowset_remove(bindings->members, entry->id);
	}
}
