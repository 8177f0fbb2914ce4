/*
 * timeline.c
 *	  Finding matches in order of time, through all segments at once.
 *
 * The queue holds rows, and stretches of a segment's time that are yet to be searched.  When a
 * stretch's turn comes, only so much of it is searched as is expected to have a few matches.  So
 * the first rows come cheaply, whether a query matches most rows or hardly any.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "index/query.h"

/* How many matches the first search of a segment aims at, and the later ones at most. */
#define FIRST_MATCHES 16
#define MOST_MATCHES 16384
#define GROWTH 4

typedef struct Queued
{
	pairingheap_node link;
	uint64 rank;			  /* of a row's time, or the least of a stretch */
	const KdSegment *segment; /* of a stretch; NULL for a row */
	int64 earliest;
	int64 latest;
	uint32 matches; /* that the next search of a stretch aims at */
	ItemPointerData tid;
} Queued;

struct KdTimeline
{
	KdReader *reader;
	const KdQuery *query;
	pairingheap *queue;
	MemoryContext memory;
	MemoryContext search_memory;
};

/* Lower ranks come first.  NULL is stored as the least time, but sorts as the greatest. */
static inline uint64
rank_of(const KdQuery *query, int64 time)
{
	uint64 rank = (uint64) time - (uint64) KD_TIME_FIRST;

	return query->descending ? ~rank : rank;
}

/* Of equals, a row comes before a stretch. */
static int
compare_items(const pairingheap_node *a, const pairingheap_node *b, void *unused)
{
	const Queued *x = pairingheap_const_container(Queued, link, a);
	const Queued *y = pairingheap_const_container(Queued, link, b);

	if (x->rank != y->rank)
		return x->rank < y->rank ? 1 : -1;
	return (x->segment == NULL) - (y->segment == NULL);
}

static void
enqueue(KdTimeline *timeline, Queued item)
{
	Queued *copy = MemoryContextAlloc(timeline->memory, sizeof(Queued));

	*copy = item;
	copy->rank =
		rank_of(timeline->query, timeline->query->descending ? item.latest : item.earliest);
	pairingheap_add(timeline->queue, &copy->link);
}

static void
add_row(KdTimeline *timeline, ItemPointerData tid, int64 time)
{
	enqueue(timeline, (Queued){.earliest = time, .latest = time, .tid = tid});
}

static void
add_stretch(KdTimeline *timeline, const KdSegment *segment, int64 earliest, int64 latest,
			uint32 matches)
{
	if (earliest <= latest)
		enqueue(timeline, (Queued){.segment = segment,
								   .earliest = earliest,
								   .latest = latest,
								   .matches = Min(matches, MOST_MATCHES)});
}

/* Narrow a search's window to the first part of its stretch, and put the rest back. */
static void
split_stretch(KdTimeline *timeline, const Queued *stretch, KdSearch *search, KdQuery *window)
{
	KdView *view = &search->view;
	uint32 most = search->filter != NULL ? search->filter->most : view->segment.rows;
	uint64 width = (uint64) stretch->matches * view->segment.rows / most + KD_FENCE_ROWS;
	uint32 first;
	uint32 end;
	uint32 fence;
	int64 cut;

	if (!kd_time_span(view, window->earliest, window->latest, &first, &end) || width >= end - first)
		return;
	fence = (window->descending ? end - width : first + width) / KD_FENCE_ROWS;
	if (!kd_file_read(&view->file, view->at.fences + fence * sizeof(int64), &cut, sizeof(cut)))
		return;
	cut = Max(window->earliest, Min(cut, window->latest));
	search->test_time = true;

	if (window->descending && cut > window->earliest)
	{
		add_stretch(timeline, stretch->segment, window->earliest, cut - 1,
					stretch->matches * GROWTH);
		window->earliest = cut;
	}
	else if (!window->descending && cut < window->latest)
	{
		add_stretch(timeline, stretch->segment, cut + 1, window->latest, stretch->matches * GROWTH);
		window->latest = cut;
	}
}

static void
add_matches(KdTimeline *timeline, KdSearch *search)
{
	ItemPointerData tids[KD_LEAF_ROWS];
	int64 times[KD_LEAF_ROWS];
	uint32 first;
	uint32 bits;

	while ((bits = kd_search_next_leaf(search, &first)) != 0)
	{
		int count = pg_leftmost_one_pos32(bits) + 1;

		kd_view_tids(&search->view, first, count, tids);
		kd_view_times(&search->view, first, count, times);
		for (int i = 0; i < count; i++)
			if ((bits >> i & 1) && !kd_is_dead(&tids[i]))
				add_row(timeline, tids[i], times[i]);
	}
}

static void
search_stretch(KdTimeline *timeline, const Queued *stretch)
{
	MemoryContext outer = MemoryContextSwitchTo(timeline->search_memory);
	KdQuery window = *timeline->query;
	KdSearch *search;

	window.timed = true;
	window.earliest = stretch->earliest;
	window.latest = stretch->latest;
	search = kd_search_open(timeline->reader, stretch->segment, &window);
	if (search != NULL)
	{
		split_stretch(timeline, stretch, search, &window);
		add_matches(timeline, search);
	}
	MemoryContextReset(MemoryContextSwitchTo(outer));
}

/* All that this is given must outlive it, and so must the current memory context. */
KdTimeline *
kd_timeline_begin(KdReader *reader, const KdManifest *manifest, const KdQuery *query)
{
	KdTimeline *timeline = palloc(sizeof(KdTimeline));
	int count;
	const KdRow *pending = kd_query_pending(query, reader, &manifest->meta, &count);

	*timeline =
		(KdTimeline){reader, query, pairingheap_allocate(compare_items, NULL), CurrentMemoryContext,
					 AllocSetContextCreate(CurrentMemoryContext, "tornado index stretch",
										   ALLOCSET_DEFAULT_SIZES)};
	for (int i = 0; i < count; i++)
		add_row(timeline, pending[i].tid, pending[i].time);
	for (int i = 0; i < manifest->count; i++)
	{
		const KdSegment *segment = &manifest->segments[i];

		if (!kd_query_may_match(query, segment))
			continue;
		add_stretch(timeline, segment, Max(segment->earliest, query->earliest),
					Min(segment->latest, query->latest), FIRST_MATCHES);
		if (segment->earliest == KD_TIME_NULL && !query->timed)
			add_stretch(timeline, segment, KD_TIME_NULL, KD_TIME_NULL, FIRST_MATCHES);
	}
	return timeline;
}

/* The next match; false at the end, or if the reader is lost. */
bool
kd_timeline_next(KdTimeline *timeline, ItemPointer tid)
{
	while (!pairingheap_is_empty(timeline->queue) && !timeline->reader->lost)
	{
		Queued *first =
			pairingheap_container(Queued, link, pairingheap_remove_first(timeline->queue));
		Queued item = *first;

		CHECK_FOR_INTERRUPTS();
		pfree(first);
		if (item.segment == NULL)
		{
			*tid = item.tid;
			return true;
		}
		search_stretch(timeline, &item);
	}
	return false;
}

/* The function of the operator that asks a scan for this order. */
PG_FUNCTION_INFO_V1(tornado_in_order);
Datum
tornado_in_order(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}
