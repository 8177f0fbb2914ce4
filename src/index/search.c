/*
 * search.c
 *	  Finding the rows of one segment that match a query.
 *
 * The tree and the filter take turns in skipping to the next row that each allows.  So a rare word
 * drives the search from its list, and a small region drives it from the tree.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "index/query.h"

/* After reading the times of so many leaves, it is worth asking how many rows the window has. */
#define LEAVES_BEFORE_SPAN 4

/* Reading a leaf's times costs about as much as listing so many of the window's rows. */
#define SPAN_ROWS_PER_LEAF 8

/* Prepare to search a segment; NULL if none of its rows can match, or the reader is lost. */
KdSearch *
kd_search_open(KdReader *reader, const KdSegment *segment, const KdQuery *query)
{
	KdSearch *search;

	if (!kd_query_may_match(query, segment))
		return NULL;
	search = palloc0(sizeof(KdSearch));
	search->query = query;
	search->shapes = segment->flags & KD_SEGMENT_BOXES;
	search->test_time =
		query->timed && (segment->earliest < query->earliest || segment->latest > query->latest);
	memset(search->parents, 0xFF, sizeof(search->parents));
	kd_view_open(&search->view, reader, segment);

	if (query->text.nparts == 0)
		return search;
	search->filter = kd_filter_open(&search->view, &query->text);
	return search->filter != NULL ? search : NULL;
}

/* As kd_filter_seek(), whether or not there is a filter. */
uint32
kd_search_seek(KdSearch *search, uint32 row, uint32 limit)
{
	return search->filter == NULL ? row : kd_filter_seek(search->filter, row, limit);
}

/*
 * A window of time can prune the tree just as a word does, but first its rows must be listed and
 * sorted.  Do that once the search has spent as much without it, which at worst doubles the cost of
 * the better choice.
 */
static void
consider_listing_window(KdSearch *search)
{
	KdView *view = &search->view;
	uint32 count;
	uint32 *rows;

	if (search->span_in_filter || ++search->leaves_timed < LEAVES_BEFORE_SPAN)
		return;
	if (search->leaves_timed == LEAVES_BEFORE_SPAN)
		kd_time_span(view, search->query->earliest, search->query->latest, &search->span_first,
					 &search->span_end);
	count = search->span_end - search->span_first;
	if (search->leaves_timed < count / SPAN_ROWS_PER_LEAF || count > view->segment.rows / 8)
		return;

	rows = MemoryContextAlloc(GetMemoryChunkContext(search), count * sizeof(uint32));
	kd_file_read(&view->file, view->at.by_time + search->span_first * sizeof(uint32), rows,
				 count * sizeof(uint32));
	kd_sort_rows(rows, count);
	search->filter = kd_filter_restrict(search->filter, rows, count);
	search->span_in_filter = true;
}

static uint32
rows_with_terms(KdSearch *search, uint32 first, uint32 count)
{
	uint32 end = first + count;
	uint32 bits = 0;

	if (search->filter == NULL)
		return PG_UINT32_MAX >> (KD_LEAF_ROWS - count);
	for (uint32 row = first; (row = kd_filter_seek(search->filter, row, end)) < end; row++)
		bits |= 1U << (row - first);
	return bits;
}

static uint32
rows_in_window(KdSearch *search, uint32 first, uint32 count)
{
	int64 times[KD_LEAF_ROWS];
	uint32 bits = 0;

	kd_view_times(&search->view, first, count, times);
	for (uint32 i = 0; i < count; i++)
		bits |= (uint32) (times[i] >= search->query->earliest && times[i] <= search->query->latest)
				<< i;
	consider_listing_window(search);
	return bits;
}

/*
 * The rows of a leaf that match, as bits; the dead are among them.  If there are any, and "boxes"
 * is not NULL, it gets the boxes of all the leaf's rows.
 */
uint32
kd_search_leaf(KdSearch *search, uint32 leaf, KdBox *boxes)
{
	uint32 first = leaf * KD_LEAF_ROWS;
	uint32 count = Min(KD_LEAF_ROWS, search->view.segment.rows - first);
	uint32 bits = rows_with_terms(search, first, count);
	KdBox room[KD_LEAF_ROWS];

	if (bits != 0 && search->test_time)
		bits &= rows_in_window(search, first, count);
	if (bits == 0 || (boxes == NULL && search->query->nregions == 0))
		return bits;

	if (boxes == NULL)
		boxes = room;
	kd_view_boxes(&search->view, first, count, boxes);
	for (uint32 rest = bits; rest != 0; rest &= rest - 1)
	{
		int i = pg_rightmost_one_pos32(rest);

		if (!kd_query_meets_row(search->query, &boxes[i]))
			bits &= ~(1U << i);
	}
	return bits;
}

/* Which of a parent's children, at a level, meet the query's regions. */
static uint32
meeting_children(KdSearch *search, int level, uint32 parent)
{
	if (search->parents[level] != parent)
	{
		KdBox boxes[KD_FANOUT];
		int count = kd_view_children(&search->view, level, parent, boxes);

		search->parents[level] = parent;
		search->meeting[level] = 0;
		for (int i = 0; i < count; i++)
			search->meeting[level] |= kd_query_meets(search->query, &boxes[i], search->shapes) << i;
	}
	return search->meeting[level];
}

/* The row itself if its leaf meets the regions; else a later one, such that none between can. */
static uint32
skip_by_tree(KdSearch *search, uint32 row)
{
	for (int level = search->view.at.levels - 1; level >= 0; level--)
	{
		uint32 node = row >> KD_NODE_BITS(level);
		uint32 child = node % KD_FANOUT;
		uint32 ahead =
			(meeting_children(search, level, node / KD_FANOUT) | 1 << KD_FANOUT) >> child;

		if (!(ahead & 1))
			return (node + pg_rightmost_one_pos32(ahead)) << KD_NODE_BITS(level);
	}
	return row;
}

static int
live_tids(KdView *view, uint32 first, uint32 bits, ItemPointerData *tids)
{
	int low = pg_rightmost_one_pos32(bits);
	int high = pg_leftmost_one_pos32(bits);
	int count = 0;

	kd_view_tids(view, first + low, high - low + 1, tids);
	for (int i = low; i <= high; i++)
		if ((bits >> i & 1) && !kd_is_dead(&tids[i - low]))
			tids[count++] = tids[i - low];
	return count;
}

/*
 * The matches in the next leaf that has any, as bits, and that leaf's first row.  The dead are
 * among them.  0 at the end, or if the reader is lost.
 */
uint32
kd_search_next_leaf(KdSearch *search, uint32 *first)
{
	KdView *view = &search->view;
	uint32 bits = 0;

	while (bits == 0 && search->row < view->segment.rows && !view->file.reader->lost)
	{
		uint32 row = search->row;
		uint32 leaf = row / KD_LEAF_ROWS;
		uint32 end = (leaf + 1) * KD_LEAF_ROWS;

		CHECK_FOR_INTERRUPTS();
		if (search->query->nregions > 0 && (search->row = skip_by_tree(search, row)) != row)
			continue;
		search->row = kd_search_seek(search, row, end);
		if (search->row >= end)
			continue;

		search->row = end;
		*first = leaf * KD_LEAF_ROWS;
		bits = kd_search_leaf(search, leaf, NULL);
	}
	return view->file.reader->lost ? 0 : bits;
}

/* The next live matches, at most a leaf of them; 0 at the end, or if the reader is lost. */
int
kd_search_next(KdSearch *search, ItemPointerData *tids)
{
	uint32 first;
	uint32 bits;
	int count = 0;

	while (count == 0 && (bits = kd_search_next_leaf(search, &first)) != 0)
		count = live_tids(&search->view, first, bits, tids);
	return count;
}
