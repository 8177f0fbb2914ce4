/*
 * cut.h
 *	  Chooses where to cut a partition.
 */
#ifndef TORNADO_CUT_H
#define TORNADO_CUT_H

#include "partition/load.h"

typedef struct Cut
{
	NodeKind kind;
	double at;
	bool high;	   /* the side that is given away */
	double weight; /* on that side */
} Cut;

/* So that about this much work is on one side.  False if all of the work is at one spot. */
extern bool cut_by_work(const Load *load, const Partition *partition, double wanted, Cut *cut);

/* Where nothing is known of the work: in half by the entries, or else by area. */
extern bool cut_blindly(const Load *load, const Partition *partition, Cut *cut);

#endif
