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

/* What the hub does with the nodes' results, as a line of explain_query(). */
extern const char *shard_explain(const ShapePlan *plan);

/* Describe a stored shape for the nodes, unless that has been done. */
extern void shard_share(const ShapePlan *plan);

/* Among the settings of a shared shape, and no setting.  A new column would stop an older node. */
#define SHARED_STEPWISE "tornado.stepwise=on"

#endif
