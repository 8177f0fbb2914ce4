/*
 * balance.h
 *	  Decides whether the partition map should change, and how.
 */
#ifndef TORNADO_BALANCE_H
#define TORNADO_BALANCE_H

#include "partition/load.h"

#define MAX_MOVES 16

/* A region that changes its owner. */
typedef struct Move
{
	bool is_split; /* it is cut off a partition; else it was one, and joins the gainer's */
	int from;
	int32 srid;
	Rect bounds;
	double entries;
} Move;

/* One step.  Only the gainer comes to own what it did not. */
typedef struct Adaptation
{
	int gainer;
	SlotSet overloaded; /* before the step */
	int nmoves;
	Move moves[MAX_MOVES];
	PartitionMap map;
} Adaptation;

/* False if no step pays.  One that was asked for gives an idle slot a share whatever that costs. */
extern bool balance_step(const PartitionMap *map, const Load *load, bool is_asked,
						 Adaptation *adaptation);

#endif
