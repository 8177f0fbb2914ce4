/*
 * order.h
 *	  Compares rows by a list of SortKeys.
 */
#ifndef TORNADO_ORDER_H
#define TORNADO_ORDER_H

#include "nodes/nodeFuncs.h"
#include "utils/sortsupport.h"

#include "query/plan.h"
#include "stream/record.h"

/* One comparator for each key, in CurrentMemoryContext. */
static inline SortSupport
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

/* For rows that the keys leave tied, so that the same one comes first every time. */
static inline int
order_images(const Image *a, const Image *b)
{
	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return memcmp(a, b, a->size);
}

#endif
