/*
 * map.c
 *	  A k-d partitioning of the plane, and the evaluator slot that owns each partition.
 *
 * The tree is an array of nodes that name their children by position, the root first.  So a split
 * appends two nodes and a merge turns one into a leaf, and any number of leaves may name one slot.
 */
#include "postgres.h"

#include <float.h>

#include "partition/map.h"

typedef enum Cut
{
	CUT_NONE, /* a leaf: a partition */
	CUT_X,
	CUT_Y
} Cut;

typedef struct MapNode
{
	double at;	/* the cut itself belongs to the high side */
	uint16 low; /* the children */
	uint16 high;
	uint8 cut;
	uint8 slot; /* of a leaf */
} MapNode;

struct PartitionMap
{
	int nnodes;
	MapNode nodes[FLEXIBLE_ARRAY_MEMBER];
};

static Size
size_for(int nnodes)
{
	return offsetof(PartitionMap, nodes) + nnodes * sizeof(MapNode);
}

/* Append a subtree that shares a finite region among some slots; returns its position. */
static uint16
add_subtree(PartitionMap *map, Rect region, int first_slot, int nslots)
{
	uint16 position = map->nnodes++;
	MapNode *node = &map->nodes[position];
	int nlow = nslots / 2;
	double share = (double) nlow / nslots;
	Rect low = region;
	Rect high = region;

	if (nslots == 1)
	{
		node->cut = CUT_NONE;
		node->slot = first_slot;
		return position;
	}

	if (region.xmax - region.xmin >= region.ymax - region.ymin)
	{
		node->cut = CUT_X;
		node->at = low.xmax = high.xmin = region.xmin + share * (region.xmax - region.xmin);
	}
	else
	{
		node->cut = CUT_Y;
		node->at = low.ymax = high.ymin = region.ymin + share * (region.ymax - region.ymin);
	}
	node->low = add_subtree(map, low, first_slot, nlow);
	node->high = add_subtree(map, high, first_slot + nlow, nslots - nlow);
	return position;
}

/* An edge that can be calculated with. */
static double
finite_edge(double edge)
{
	return Max(-FLT_MAX, Min(edge, FLT_MAX));
}

PartitionMap *
partition_map_create(const Rect *extent, int nslots)
{
	Rect region = {finite_edge(extent->xmin), finite_edge(extent->ymin), finite_edge(extent->xmax),
				   finite_edge(extent->ymax)};
	PartitionMap *map;

	if (nslots < 1 || nslots > MAX_SLOTS)
		elog(ERROR, "cannot partition space among %d slots", nslots);
	map = palloc0(size_for(2 * nslots - 1));
	add_subtree(map, region, 0, nslots);
	return map;
}

Size
partition_map_size(const PartitionMap *map)
{
	return size_for(map->nnodes);
}

/* The slots below a node.  Recurses only where the rectangle lies on both sides of a cut. */
static SlotSet
slots_below(const PartitionMap *map, const MapNode *node, const Rect *rect)
{
	SlotSet slots = 0;

	while (node->cut != CUT_NONE)
	{
		bool reaches_low = (node->cut == CUT_X ? rect->xmin : rect->ymin) < node->at;
		bool reaches_high = (node->cut == CUT_X ? rect->xmax : rect->ymax) >= node->at;

		if (reaches_low && reaches_high)
			slots |= slots_below(map, &map->nodes[node->low], rect);
		node = &map->nodes[reaches_high ? node->high : node->low];
	}
	return slots | SLOT_BIT(node->slot);
}

SlotSet
partition_map_slots(const PartitionMap *map, const Rect *rect)
{
	return slots_below(map, map->nodes, rect);
}
