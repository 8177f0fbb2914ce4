/*
 * map.h
 *	  A k-d partitioning of each coordinate system, and the evaluator slot that owns each partition.
 */
#ifndef TORNADO_MAP_H
#define TORNADO_MAP_H

#include "geo/rect.h"

#define MAX_SLOTS 64
#define MAX_SYSTEMS 32
#define MAX_PARTITIONS 512
#define MAX_MAP_NODES (2 * MAX_PARTITIONS)

/* A set of slots, a bit for each. */
typedef uint64 SlotSet;

#define SLOT_BIT(slot) (UINT64CONST(1) << (slot))
#define EVERY_SLOT PG_UINT64_MAX

typedef struct Spot
{
	double x;
	double y;
} Spot;

/* Where that which has no place belongs. */
#define SPOT_CORNER ((Spot){-INFINITY, -INFINITY})

/* These numbers are stored. */
typedef enum NodeKind
{
	NODE_UNUSED,
	NODE_PARTITION,
	NODE_CUT_X,
	NODE_CUT_Y
} NodeKind;

typedef struct MapNode
{
	double at; /* the cut itself belongs to the high side */
	int32 id;
	int16 low;
	int16 high;
	uint8 kind;
	uint8 slot;
} MapNode;

typedef struct MapSystem
{
	int32 srid;
	int32 root;
	SlotSet owners;
} MapSystem;

/*
 * Without pointers, so that each process can have a copy.  Zeroes are an empty map.  A system that
 * is not in the map belongs to slot 0 as a whole.
 */
typedef struct PartitionMap
{
	int nsystems;
	int npartitions;
	int32 last_id;
	MapSystem systems[MAX_SYSTEMS];
	MapNode nodes[MAX_MAP_NODES];
} PartitionMap;

typedef struct Partition
{
	int node;
	int parent; /* -1 for a whole system */
	int32 id;
	int32 srid;
	int slot;
	Rect bounds; /* the outer ones reach to infinity */
} Partition;

/* As one partition of slot 0, which alters no ownership.  False if it is there or has no room. */
extern bool partition_map_add_system(PartitionMap *map, int32 srid);

/* The owners of the partitions that a rectangle touches.  A point touches exactly one. */
extern SlotSet partition_map_slots(const PartitionMap *map, int32 srid, const Rect *rect);
extern SlotSet partition_map_owners(const PartitionMap *map, int32 srid);

/* The node of the partition that has the spot; -1 if the system is not in the map. */
extern int partition_map_find(const PartitionMap *map, int32 srid, Spot spot);

/* Room for MAX_PARTITIONS; returns their number.  Siblings come one after the other. */
extern int partition_map_list(const PartitionMap *map, Partition *partitions);

/* Cut a partition in two of the same owner.  The map must have fewer than MAX_PARTITIONS. */
extern void partition_map_split(PartitionMap *map, int node, NodeKind cut, double at);

/* Give a node to a slot, as one partition. */
extern void partition_map_assign(PartitionMap *map, int node, int slot);

/* Merge the siblings that have the same owner. */
extern void partition_map_tidy(PartitionMap *map);

/*
 * A system's tree as numbers: for each node in preorder its kind, and then its slot or its cut.
 * Any numbers decode to a valid tree, for so many slots.
 */
#define MAX_MAP_CODES (2 * MAX_MAP_NODES)

extern int partition_map_encode(const PartitionMap *map, const MapSystem *system, double *codes);
extern void partition_map_decode(PartitionMap *map, int32 srid, const double *codes, int ncodes,
								 int nslots);

static inline int
partition_map_owner(const PartitionMap *map, int32 srid, Spot spot)
{
	int node = partition_map_find(map, srid, spot);

	return node < 0 ? 0 : map->nodes[node].slot;
}

/* The part of a rectangle on one side of a cut. */
static inline Rect
rect_cut(Rect rect, NodeKind cut, double at, bool high)
{
	if (cut == NODE_CUT_X)
		*(high ? &rect.xmin : &rect.xmax) = at;
	else
		*(high ? &rect.ymin : &rect.ymax) = at;
	return rect;
}

#endif
