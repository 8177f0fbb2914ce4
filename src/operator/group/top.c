/*
 * top.c
 *	  The first rows of each group: LIMIT, DISTINCT ON, and row_number() <= k with its kin.
 *
 * A group holds twice the rows that it shows, and counts the rest.  If too many of those held go,
 * the child is read again; see grouped.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "operator/group/grouped.h"
#include "operator/group/ranking.h"

/* Far beyond any number of rows, and safe to add up. */
#define UNLIMITED (PG_INT64_MAX / 8)

typedef struct TopGroup
{
	ShownGroup group;
	Ranking ranking;
	int64 limit;
	int64 offset;
} TopGroup;

typedef struct Top
{
	GroupedNode grouped;
	Ranker ranker;
} Top;

static int64
bound_of(const Expr *bound, const Delta *row, int64 otherwise)
{
	NullableDatum value = {.isnull = true};

	if (bound && IsA(bound, Const))
		value = (NullableDatum){((const Const *) bound)->constvalue,
								((const Const *) bound)->constisnull};
	else if (bound)
		value = (NullableDatum){row->values[var_place(bound)], row->nulls[var_place(bound)]};
	return value.isnull ? otherwise : Max(Min(DatumGetInt64(value.value), UNLIMITED), -1);
}

static void
top_take(GroupedNode *node, ShownGroup *shown, const Delta *row)
{
	TopGroup *group = (TopGroup *) shown;

	group->limit = bound_of(node->plan->limit, row, node->plan->numbering ? 0 : UNLIMITED);
	group->offset = bound_of(node->plan->offset, row, 0);
	ranking_count(&group->ranking, &((Top *) node)->ranker, row,
				  2 * Max(group->limit + group->offset, 1) + grouped_margin(node, row->binding));
}

/* Put a row so many times, each with a number of its own if that is what the numbering does. */
static void
put_row(GroupedNode *node, const RankedRow *row, int64 count, int64 number)
{
	RowBuffer columns = ((Top *) node)->ranker.order->rows[0];
	bool counts_each = node->plan->numbering == F_ROW_NUMBER;

	image_unpack(ranked_image(row), columns.layout, columns.ncolumns, node->output.values,
				 node->output.nulls);
	for (int64 i = 0; i < (counts_each ? count : 1); i++)
	{
		if (node->plan->numbering)
			node->output.values[columns.ncolumns] = Int64GetDatum(number + i);
		grouped_put(node, counts_each ? 1 : count);
	}
}

/* Go through the rows that a group shows, and put them if asked to.  False if it holds too few. */
static bool
walk_rows(GroupedNode *node, const TopGroup *group, bool puts)
{
	const GroupedPlan *plan = node->plan;
	bool takes_peers =
		plan->with_ties || plan->numbering == F_RANK_ || plan->numbering == F_DENSE_RANK_;
	int64 end = group->offset + group->limit;
	const RankedRow *previous = NULL;
	RBTreeIterator iterator;
	int64 position = 0;
	int64 number = 0;

	ranking_begin(&group->ranking, &iterator);
	for (const RankedRow *row; (row = ranking_next(&iterator)); previous = row)
	{
		bool is_peer = takes_peers && previous &&
					   row_order_compare(((Top *) node)->ranker.order, ranked_image(previous),
										 ranked_image(row)) == 0;
		int64 last = takes_peers ? position + row->count : Min(position + row->count, end);

		CHECK_FOR_INTERRUPTS();
		if (!is_peer)
			number = plan->numbering == F_DENSE_RANK_ ? number + 1 : position + 1;
		if (number > end)
			return true;
		if (puts)
			put_row(node, row, last - Max(position, group->offset), number);
		position += row->count;
	}
	return group->ranking.beyond <= 0 || (!takes_peers && position >= end);
}

static bool
top_is_starved(GroupedNode *node, ShownGroup *shown)
{
	const TopGroup *group = (TopGroup *) shown;

	return group->limit > 0 && group->ranking.beyond > 0 && !walk_rows(node, group, false);
}

static void
top_produce(GroupedNode *node, ShownGroup *shown)
{
	const TopGroup *group = (TopGroup *) shown;

	if (group->limit < 0 && !node->plan->numbering)
		ereport(ERROR, errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
				errmsg("LIMIT must not be negative"));
	if (group->offset < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE),
				errmsg("OFFSET must not be negative"));
	if (group->limit > 0)
		(void) walk_rows(node, group, true);
}

static void
top_forget(GroupedNode *node, ShownGroup *group)
{
	ranking_clear(&((TopGroup *) group)->ranking);
}

OpNode *
top_create(Pipeline *pipeline, const GroupedPlan *plan)
{
	static const GroupMethods methods = {top_take,		 top_produce, top_forget, NULL,
										 top_is_starved, top_forget,  top_take};
	Top *top = grouped_allocate(pipeline, plan, &methods, sizeof(Top));

	top->grouped.group_size = sizeof(TopGroup);
	top->ranker = (Ranker){row_order_create(plan->order, plan->inputs), top->grouped.context};
	return grouped_start(&top->grouped);
}
