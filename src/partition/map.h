/*
 * map.h
 *	  A k-d partitioning of the plane, and the evaluator slot that owns each partition.
 */
#ifndef TORNADO_MAP_H
#define TORNADO_MAP_H

#include "geo/rect.h"

#define MAX_SLOTS 64

/* A set of slots, a bit for each. */
typedef uint64 SlotSet;

#define SLOT_BIT(slot) (UINT64CONST(1) << (slot))

/* One flat chunk without pointers, so that each process can have a copy. */
typedef struct PartitionMap PartitionMap;

/* Cut the extent into an equal partition for each slot.  The outer ones reach to infinity. */
extern PartitionMap *partition_map_create(const Rect *extent, int nslots);
extern Size partition_map_size(const PartitionMap *map);

/* The owners of the partitions that a rectangle touches.  A point touches exactly one. */
extern SlotSet partition_map_slots(const PartitionMap *map, const Rect *rect);

#endif
