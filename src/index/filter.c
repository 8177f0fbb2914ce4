/*
 * filter.c
 *	  Finding the next row of a segment that has the terms needed.
 *
 * A node of the tree is a range of rows, so this also answers whether a node has any.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "index/query.h"

static int
compare_sizes(const void *a, const void *b)
{
	uint32 x = (*(KdFilter *const *) a)->most;
	uint32 y = (*(KdFilter *const *) b)->most;

	return (x > y) - (x < y);
}

/* The filter for so many of these parts, of which there are enough. */
static KdFilter *
make_group(KdFilter **parts, int nparts, int required)
{
	KdFilter *group;
	uint64 most = 0;

	if (nparts == 1)
		return parts[0];

	/* A row that passes is in at least one of the shortest lists that cannot all be missed. */
	qsort(parts, nparts, sizeof(KdFilter *), compare_sizes);
	for (int i = 0; i <= nparts - required; i++)
		most += parts[i]->most;

	group = palloc0(sizeof(KdFilter));
	group->most = Min(most, KD_MAX_ROWS);
	group->required = required;
	group->nparts = nparts;
	group->parts = parts;
	return group;
}

static KdFilter *
open_term(KdView *view, const KdNeed *need)
{
	KdFilter *filter;
	KdEntry entry;

	if (!kd_dictionary_find(view, need->key, &entry))
		entry.count = 0;
	if (entry.count == (need->negated ? view->segment.rows : 0))
		return NULL;
	filter = palloc0(sizeof(KdFilter));
	filter->negated = need->negated;
	filter->most = need->negated ? view->segment.rows - entry.count : entry.count;
	kd_postings_open(&filter->postings, view, &entry);
	return filter;
}

/* NULL if the dictionary shows that no row can pass.  A lost reader finds no term in it. */
KdFilter *
kd_filter_open(KdView *view, const KdNeed *need)
{
	KdFilter **parts;
	int found = 0;

	if (need->key != 0)
		return open_term(view, need);

	parts = palloc_extended(need->nparts * sizeof(KdFilter *), MCXT_ALLOC_HUGE);
	for (int i = 0; i < need->nparts && found + need->nparts - i >= need->required; i++)
	{
		parts[found] = kd_filter_open(view, &need->parts[i]);
		found += parts[found] != NULL;
	}
	return found < need->required ? NULL : make_group(parts, found, need->required);
}

/* Let only those rows pass a filter, which may be NULL, that are in an ascending array. */
KdFilter *
kd_filter_restrict(KdFilter *filter, uint32 *rows, uint32 count)
{
	KdFilter **parts = palloc(2 * sizeof(KdFilter *));
	int nparts = filter != NULL ? 2 : 1;

	parts[0] = palloc0(sizeof(KdFilter));
	parts[0]->most = count;
	kd_postings_of_array(&parts[0]->postings, rows, count);
	parts[1] = filter;
	return make_group(parts, nparts, nparts);
}

static inline bool
is_list(const KdFilter *filter)
{
	return filter->nparts == 0 && !filter->negated;
}

static uint32
seek_absence(KdFilter *filter, uint32 row, uint32 limit)
{
	while (row < limit && kd_postings_seek(&filter->postings, row) == row)
		row++;
	return row;
}

/* For a group that needs all its parts: each in turn skips to where the others are. */
static uint32
seek_all(KdFilter *group, uint32 row, uint32 limit)
{
	int agreed = 0;

	while (agreed < group->nparts)
	{
		KdFilter *part = group->parts[agreed];
		uint32 next = is_list(part) ? kd_postings_seek(&part->postings, row)
									: kd_filter_seek(part, row, limit);

		if (next >= limit)
			return next;
		agreed = next == row || agreed == 0 ? agreed + 1 : 0;
		row = next;
	}
	return row;
}

/* Does a row have enough parts?  The long lists are asked only while they can still decide. */
static bool
has_enough(KdFilter *group, uint32 row)
{
	int missing = group->required;

	for (int i = 0; missing > 0 && missing <= group->nparts - i; i++)
		missing -= kd_filter_seek(group->parts[i], row, row + 1) == row;
	return missing == 0;
}

/* For any other group: the shortest lists offer the candidates. */
static uint32
seek_some(KdFilter *group, uint32 row, uint32 limit)
{
	for (;; row++)
	{
		uint32 next = KD_NO_ROW;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i <= group->nparts - group->required && next != row; i++)
		{
			uint32 offer = kd_filter_seek(group->parts[i], row, limit);

			next = Min(next, offer);
		}
		if (next >= limit || group->required == 1 || has_enough(group, next))
			return next;
		row = next;
	}
}

/*
 * The first row from this one on that passes, if it is before the limit.  Otherwise some row not
 * before the limit, such that none passes up to it.  Seeks may come in any order.
 */
uint32
kd_filter_seek(KdFilter *filter, uint32 row, uint32 limit)
{
	if (row < filter->from || row > filter->next)
	{
		filter->from = filter->next = row;
		filter->passes = false;
	}
	if (filter->passes || filter->next >= limit)
		return filter->next;

	if (filter->negated)
		filter->next = seek_absence(filter, filter->next, limit);
	else if (filter->nparts == 0)
		filter->next = kd_postings_seek(&filter->postings, filter->next);
	else if (filter->required == filter->nparts)
		filter->next = seek_all(filter, filter->next, limit);
	else
		filter->next = seek_some(filter, filter->next, limit);
	filter->passes = filter->next < limit || is_list(filter);
	return filter->next;
}
