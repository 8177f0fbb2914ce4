/*
 * child.c
 *	  An input of a join whose rows come from another node.
 *
 * The node has bindings of its own.  Each of its rows has its binding for a first column, each
 * query has its own in the child for another, and a condition of the plan joins the two.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/bindings.h"
#include "operator/join/child.h"

/* By a row's id in the store: the list of the rows of one binding. */
typedef struct RowLink
{
	dlist_node link;
	int32 id;
} RowLink;

struct Child
{
	Side *side;
	OpNode *node;
	MemoryContext bindings_context;
	Bindings *bindings;
	MemoryContext rows_context;
	PerBinding links;
	PerBinding rows_of_binding; /* dlist_heads */
};

typedef struct ChildScan
{
	Child *child;
	StoreVisitor visitor;
	void *arg;
} ChildScan;

typedef struct Report
{
	const Child *child;
	const Fault *fault;
} Report;

static int32
bound_binding(const Child *child)
{
	return DatumGetInt32(child->side->join->values[child->side->input->child_binding]);
}

/* No query has the binding any more, so its rows go in silence. */
static void
drop_rows(void *arg, int32 binding)
{
	Child *child = arg;
	Store *store = child->side->store;
	dlist_head *rows = per_binding(&child->rows_of_binding, binding);

	while (!dlist_is_empty(rows))
	{
		RowLink *row = dlist_container(RowLink, link, dlist_pop_head_node(rows));

		CHECK_FOR_INTERRUPTS();
		row->link = (dlist_node){0};
		store_count(store, row->id, -rowset_member(store_rows(store), row->id)->count);
	}
}

static void
start_bindings(Child *child)
{
	MemoryContext caller = MemoryContextSwitchTo(child->bindings_context);

	MemoryContextReset(child->bindings_context);
	child->bindings =
		bindings_create(child->node, child->side->input->keeps_idle, drop_rows, child);
	MemoryContextSwitchTo(caller);
}

Child *
child_create(Side *side, OpNode *node)
{
	Child *child = palloc0(sizeof(Child));

	child->side = side;
	child->node = node;
	child->bindings_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado bindings", ALLOCSET_START_SMALL_SIZES);
	child->rows_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado child", ALLOCSET_START_SMALL_SIZES);
	start_bindings(child);
	child_reset(child);
	return child;
}

void
child_reset(Child *child)
{
	if (child->side->join->plan->is_root)
		bindings_note_closed(child->bindings);
	else
		start_bindings(child);
	MemoryContextReset(child->rows_context);
	child->links = (PerBinding){child->rows_context, sizeof(RowLink)};
	child->rows_of_binding = (PerBinding){child->rows_context, sizeof(dlist_head)};
}

void
child_acquire(Child *child)
{
	MatchJoin *join = child->side->join;

	join->values[child->side->input->child_binding] =
		Int32GetDatum(bindings_acquire(child->bindings));
	join->nulls[child->side->input->child_binding] = false;
}

void
child_release(Child *child)
{
	bindings_release(child->bindings, bound_binding(child));
}

void
child_sweep(Child *child)
{
	bindings_sweep(child->bindings);
}

bool
child_open(Child *child)
{
	return bindings_open(child->bindings, bound_binding(child)) && !child->side->input->held;
}

static void
bind_row(Side *side, const Delta *row)
{
	MatchJoin *join = side->join;

	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;
		AttrNumber column = plan_column(join->plan, place)->attnum;

		join->values[place] = column == 0 ? Int32GetDatum(row->binding) : row->values[column - 1];
		join->nulls[place] = column > 0 && row->nulls[column - 1];
	}
	side_set_flags(side, 0, NO_MEMBER);
}

void
child_push(Child *child, const Delta *row)
{
	Side *side = child->side;
	RowLink *link;
	int32 id;

	side->alterations++;
	side->join->alterations++;
	bind_row(side, row);
	id = side_change(side, row->count, side_is_joined(side));
	if (id == NO_MEMBER)
		return;
	link = per_binding(&child->links, id);
	if (!rowset_member(store_rows(side->store), id))
	{
		dlist_delete(&link->link);
		link->link = (dlist_node){0};
	}
	else if (!link->link.next)
	{
		link->id = id;
		dlist_push_tail(per_binding(&child->rows_of_binding, row->binding), &link->link);
	}
}

static void
report_to_query(Side *queries, int64 count, bool proved, void *arg)
{
	const Report *report = arg;
	Fault fault = *report->fault;

	fault.binding = queries->join->binding;
	if (bound_binding(report->child) == report->fault->binding)
		op_fault(&queries->join->node, &fault);
}

/*
 * An error is one of each query that has the binding.  That may be while the join reads the child.
 */
void
child_fault(Child *child, const Fault *fault)
{
	MatchJoin *join = child->side->join;
	Side *queries = &join->sides[QUERIES];
	int32 bound = queries->stored;
	Report report = {child, fault};

	if (fault->is_fatal)
		bindings_note_failed(child->bindings, fault->binding);
	if (!child->node->receiver)
	{
		const Route *route = child->side->input->route;
		const Step *step = route && route->steps ? linitial(route->steps) : NULL;

		/* Where the binding is all that the first step asks for, the matcher finds the queries. */
		join->values[child->side->base[0].place] = Int32GetDatum(fault->binding);
		join->nulls[child->side->base[0].place] = false;
		store_search(queries->store,
					 step && step->input == QUERIES && list_length(step->conditions) == 1 &&
							 linitial(step->conditions) == child->side->input->link
						 ? step
						 : NULL,
					 report_to_query, &report);
		side_set_flags(queries, 0, NO_MEMBER);
		return;
	}
	for (int32 id = 0; id < rowset_limit(store_rows(queries->store)); id++)
		if (rowset_member(store_rows(queries->store), id))
		{
			store_bind(queries->store, id);
			report_to_query(queries, 1, false, &report);
		}
	store_bind(queries->store, bound);
}

static void
visit_scanned(void *arg, const Delta *row)
{
	const ChildScan *scan = arg;
	Side *side = scan->child->side;

	bind_row(side, row);
	if (side_admit(side))
		scan->visitor(side, row->count, false, scan->arg);
}

void
child_search(Child *child, StoreVisitor visitor, void *arg)
{
	op_scan(child->node, bound_binding(child), visit_scanned, &(ChildScan){child, visitor, arg});
}
