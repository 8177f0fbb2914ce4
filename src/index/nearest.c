/*
 * nearest.c
 *	  Finding matches in order of distance, best first through all segments at once.
 *
 * Most of what is found is never reached.  So the queue holds groups, such as a node's children,
 * and a member is first given a rough distance and is tested for terms only when its turn comes.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "index/query.h"

#define GROUP_SIZE KD_LEAF_ROWS

/* A node that is expected to have no more matches than this is not worth descending. */
#define FEW_MATCHES 4

/* What a group's members are, if not nodes at a level from 0. */
#define ROWS (-1)
#define PENDING_ROWS (-2)
#define SEGMENTS (-3)

typedef struct Member
{
	double distance; /* at least */
	KdBox box;
	uint32 number;
	bool rough;
} Member;

typedef struct Siblings
{
	pairingheap_node link;
	double distance; /* of the first member, which is the nearest */
	KdSearch *search;
	int level;
	int count;
	Member members[GROUP_SIZE];
} Siblings;

struct KdNearest
{
	KdReader *reader;
	const KdManifest *manifest;
	const KdQuery *query;
	const KdOrigin *origin;
	KdRow *pending;
	pairingheap *queue;
	Siblings *filling; /* not in the queue yet; or NULL */
};

/* The nearer first, and of equals the one that is closer to giving a row. */
static int
compare_groups(const pairingheap_node *a, const pairingheap_node *b, void *unused)
{
	const Siblings *x = pairingheap_const_container(Siblings, link, a);
	const Siblings *y = pairingheap_const_container(Siblings, link, b);

	if (x->distance != y->distance)
		return x->distance < y->distance ? 1 : -1;
	return y->level - x->level;
}

static void
enqueue(KdNearest *nearest, Siblings *group)
{
	Member first = group->members[0];
	int best = 0;

	if (group->count == 0)
	{
		pfree(group);
		return;
	}
	group->distance = first.distance;
	for (int i = 1; i < group->count; i++)
	{
		if (group->members[i].distance < group->distance)
		{
			group->distance = group->members[i].distance;
			best = i;
		}
	}
	group->members[0] = group->members[best];
	group->members[best] = first;
	pairingheap_add(nearest->queue, &group->link);
}

/* Call this after adding members of one sort. */
static void
finish_group(KdNearest *nearest)
{
	if (nearest->filling != NULL)
		enqueue(nearest, nearest->filling);
	nearest->filling = NULL;
}

static void
add_member(KdNearest *nearest, KdSearch *search, int level, uint32 number, const KdBox *box)
{
	Siblings *group = nearest->filling;

	if (group == NULL)
	{
		group = nearest->filling = palloc(offsetof(Siblings, members) +
										  (level >= 0 ? KD_FANOUT : GROUP_SIZE) * sizeof(Member));
		group->search = search;
		group->level = level;
		group->count = 0;
	}
	group->members[group->count++] = (Member){kd_rough_distance(nearest->origin, box), *box, number,
											  nearest->origin->region.frame != GEO_PLANAR};
	if (group->count == GROUP_SIZE)
		finish_group(nearest);
}

/* Add the matching rows in a range of whole leaves. */
static void
add_rows(KdNearest *nearest, KdSearch *search, uint32 row, uint32 end)
{
	KdBox boxes[KD_LEAF_ROWS];

	while (row < end && (row = kd_search_seek(search, row, end)) < end && !nearest->reader->lost)
	{
		uint32 leaf = row / KD_LEAF_ROWS;

		for (uint32 bits = kd_search_leaf(search, leaf, boxes); bits != 0; bits &= bits - 1)
		{
			int i = pg_rightmost_one_pos32(bits);

			add_member(nearest, search, ROWS, leaf * KD_LEAF_ROWS + i, &boxes[i]);
		}
		row = (leaf + 1) * KD_LEAF_ROWS;
	}
	finish_group(nearest);
}

/* Add what is below a node; the root is node 0 of the level above the highest. */
static void
open_node(KdNearest *nearest, KdSearch *search, int level, uint32 node)
{
	uint32 rows = search->view.segment.rows;
	uint32 first = node << KD_NODE_BITS(level);
	uint32 end = Min((node + 1) << KD_NODE_BITS(level), rows);
	uint32 row = kd_search_seek(search, first, end);
	KdBox boxes[KD_FANOUT];
	int count;

	if (row >= end)
		return;
	if (level == 0 || (search->filter != NULL && (uint64) search->filter->most * (end - first) <=
													 (uint64) FEW_MATCHES * rows))
	{
		add_rows(nearest, search, row, end);
		return;
	}

	count = kd_view_children(&search->view, level - 1, node, boxes);
	for (int i = (row - first) >> KD_NODE_BITS(level - 1); i < count; i++)
		if (kd_query_meets(nearest->query, &boxes[i], search->shapes))
			add_member(nearest, search, level - 1, node * KD_FANOUT + i, &boxes[i]);
	finish_group(nearest);
}

static void
open_segment(KdNearest *nearest, const KdSegment *segment)
{
	KdSearch *search = kd_search_open(nearest->reader, segment, nearest->query);

	if (search != NULL)
		open_node(nearest, search, search->view.at.levels, 0);
}

/* All that this is given must outlive it, and so must the current memory context. */
KdNearest *
kd_nearest_begin(KdReader *reader, const KdManifest *manifest, const KdQuery *query,
				 const KdOrigin *origin)
{
	KdNearest *nearest = palloc(sizeof(KdNearest));
	int count;

	*nearest = (KdNearest){.reader = reader,
						   .manifest = manifest,
						   .query = query,
						   .origin = origin,
						   .pending = kd_query_pending(query, reader, &manifest->meta, &count),
						   .queue = pairingheap_allocate(compare_groups, NULL)};
	for (int i = 0; i < count; i++)
		add_member(nearest, NULL, PENDING_ROWS, i, &nearest->pending[i].box);
	finish_group(nearest);
	for (int i = 0; i < manifest->count; i++)
		if (kd_query_may_match(query, &manifest->segments[i]))
			add_member(nearest, NULL, SEGMENTS, i, &manifest->segments[i].box);
	finish_group(nearest);
	return nearest;
}

/* Deal with a member whose turn has come; true if it is a live row. */
static bool
visit(KdNearest *nearest, KdSearch *search, int level, uint32 number, ItemPointer tid)
{
	switch (level)
	{
		case ROWS:
			return kd_view_tids(&search->view, number, 1, tid) && !kd_is_dead(tid);
		case PENDING_ROWS:
			*tid = nearest->pending[number].tid;
			return true;
		case SEGMENTS:
			open_segment(nearest, &nearest->manifest->segments[number]);
			return false;
		default:
			open_node(nearest, search, level, number);
			return false;
	}
}

/*
 * The next match, and a distance that neither it nor any later one is short of; infinity if they
 * have none.  False at the end, or if the reader is lost.
 */
bool
kd_nearest_next(KdNearest *nearest, ItemPointer tid, double *distance)
{
	while (!pairingheap_is_empty(nearest->queue) && !nearest->reader->lost)
	{
		Siblings *group =
			pairingheap_container(Siblings, link, pairingheap_remove_first(nearest->queue));
		Member *member = &group->members[0];
		KdSearch *search = group->search;
		int level = group->level;
		uint32 number = member->number;

		CHECK_FOR_INTERRUPTS();
		if (member->rough)
		{
			member->distance = kd_distance(nearest->origin, &member->box);
			member->rough = false;
			enqueue(nearest, group);
			continue;
		}

		*distance = member->distance;
		*member = group->members[--group->count];
		enqueue(nearest, group);
		if (visit(nearest, search, level, number, tid))
			return true;
	}
	return false;
}
