/*
 * row.c
 *	  Helpers for the nodes that hold rows: packing, ordering, and state for each binding.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "operator/row.h"
#include "query/plan.h"

#define RECORDS_PER_PAGE 16

RowBuffer
row_buffer_create(List *exprs)
{
	int count = list_length(exprs);
	RowBuffer buffer = {count, palloc(sizeof(LayoutColumn) * count), palloc0(sizeof(Datum) * count),
						palloc0(sizeof(bool) * count)};

	for (int i = 0; i < count; i++)
		layout_column_init(&buffer.layout[i], exprType(list_nth(exprs, i)), i);
	return buffer;
}

ExprContext *
row_context_create(List *exprs)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(exprs));
	ExprContext *context = CreateStandaloneExprContext();
	ListCell *cell;

	/* Expressions allocate in their caller's context, so this one would stay all but empty. */
	MemoryContextDelete(context->ecxt_per_tuple_memory);
	context->ecxt_per_tuple_memory =
		AllocSetContextCreate(CurrentMemoryContext, "ExprContext", ALLOCSET_START_SMALL_SIZES);
	foreach(cell, exprs)
		TupleDescInitEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1), NULL,
						   exprType(lfirst(cell)), exprTypmod(lfirst(cell)), 0);
	context->ecxt_scantuple = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	return context;
}

SortSupport
order_comparators(List *keys)
{
	SortSupport comparators = palloc0(sizeof(SortSupportData) * list_length(keys));

	for (int i = 0; i < list_length(keys); i++)
	{
		const SortKey *key = list_nth(keys, i);

		comparators[i].ssup_cxt = CurrentMemoryContext;
		comparators[i].ssup_collation = exprCollation((Node *) key->expr);
		comparators[i].ssup_nulls_first = key->clause->nulls_first;
		PrepareSortSupportFromOrderingOp(key->clause->sortop, &comparators[i]);
	}
	return comparators;
}

RowOrder *
row_order_create(List *keys, List *columns)
{
	RowOrder *order = palloc(sizeof(RowOrder));

	*order = (RowOrder){list_length(keys),
						palloc(sizeof(int) * list_length(keys)),
						order_comparators(keys),
						{row_buffer_create(columns), row_buffer_create(columns)}};
	for (int i = 0; i < order->nkeys; i++)
		order->places[i] = var_place(((SortKey *) list_nth(keys, i))->expr);
	return order;
}

int
row_order_compare_values(RowOrder *order, const Datum *values, const bool *nulls, const Image *b)
{
	const RowBuffer *other = &order->rows[1];

	row_unpack(other, b);
	for (int i = 0; i < order->nkeys; i++)
	{
		int place = order->places[i];
		int result = ApplySortComparator(values[place], nulls[place], other->values[place],
										 other->nulls[place], &order->comparators[i]);

		if (result != 0)
			return result;
	}
	return 0;
}

int
row_order_compare(RowOrder *order, const Image *a, const Image *b)
{
	row_unpack(&order->rows[0], a);
	return row_order_compare_values(order, order->rows[0].values, order->rows[0].nulls, b);
}

void *
held_row_enter(RowSet *rows, dlist_head *owner, const Image *image, Size size)
{
	int32 id = rowset_find(rows, image);
	HeldRow *row;

	if (id != NO_MEMBER)
		return member_bytes(rowset_member(rows, id));
	id = rowset_add(rows, image, NULL, size);
	row = member_bytes(rowset_member(rows, id));
	row->id = id;
	dlist_push_tail(owner, &row->link);
	return row;
}

void
held_row_remove(RowSet *rows, HeldRow *row)
{
	dlist_delete(&row->link);
	rowset_remove(rows, row->id);
}

void
held_rows_remove_all(RowSet *rows, dlist_head *owner)
{
	while (!dlist_is_empty(owner))
	{
		CHECK_FOR_INTERRUPTS();
		held_row_remove(rows, dlist_head_element(HeldRow, link, owner));
	}
}

void *
per_binding(PerBinding *records, int32 binding)
{
	int page = binding / RECORDS_PER_PAGE;

	Assert(binding >= 0);
	if (unlikely(page >= records->npages))
	{
		int npages = 2 * page + 1;
		char **pages = MemoryContextAllocZero(records->context, sizeof(char *) * npages);

		if (records->pages)
		{
			memcpy(pages, records->pages, sizeof(char *) * records->npages);
			pfree(records->pages);
		}
		records->pages = pages;
		records->npages = npages;
	}
	if (unlikely(!records->pages[page]))
		records->pages[page] =
			MemoryContextAllocZero(records->context, records->size * RECORDS_PER_PAGE);
	return records->pages[page] + records->size * (binding % RECORDS_PER_PAGE);
}
