/*
 * shard.h
 *	  Queries that read a sharded stream: which can be split among nodes, and what those are told.
 */
#ifndef TORNADO_SHARD_H
#define TORNADO_SHARD_H

#include "query/plan.h"

enum
{
	SHARED_SHAPE_ID,
	SHARED_SHAPE_OWNER,
	SHARED_SHAPE_QUERY,
	SHARED_SHAPE_TYPES,
	SHARED_SHAPE_PARAMETERS,
	SHARED_SHAPE_SETTINGS,
	SHARED_SHAPE_FOLLOWED,
	SHARED_SHAPE_MASTERS,
	SHARED_SHAPE_TIES,
	SHARED_SHAPE_COLUMNS
};

/* Raise an error unless the hub can make the answer of what each node finds in its own rows. */
extern void shard_check(const ShapePlan *plan);

/* Does the hub choose among the nodes' nearest rows, and not just add their results up? */
extern bool shard_is_ranked(const ShapePlan *plan);

/* Describe a stored shape for the nodes, unless that has been done. */
extern void shard_share(const ShapePlan *plan);

/* Among the settings of a shared shape, and no setting.  A new column would stop an older node. */
#define SHARED_STEPWISE "tornado.stepwise=on"

#endif
