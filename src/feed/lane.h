/*
 * lane.h
 *	  Which process runs a query: the coordinator, or the worker of a lane.  See engine/README.
 */
#ifndef TORNADO_LANE_H
#define TORNADO_LANE_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#include "feed/result.h"

/* Stands for a lane where the coordinator and its evaluators are meant. */
#define MAIN_LANE 0

/*
 * Stands for a shape where all fusions are meant.  Their lane has all shapes that read their
 * copies.
 */
#define FUSIONS (-1)

/* What a stream on event time has seen. */
typedef struct EventClock
{
	Oid relation;
	TimestampTz seen;
} EventClock;

/* How far a lane has come.  Its worker alone changes this, in the transaction of each round. */
typedef struct LaneProgress
{
	int64 lane;
	XLogRecPtr cursor; /* in the backlog, of the first record that it has not passed */
	TimestampTz wall;
	List *clocks;		   /* EventClocks; NIL until the first round */
	uint64 synced;		   /* the last ticket of sync() that it has served */
	TimestampTz rejoin_at; /* the coordinator leaves it alone until then */
} LaneProgress;

/* A shape that a lane runs: all of its queries, or one from some version on. */
typedef struct LaneMember
{
	int64 lane;
	int64 shape;
	int64 query; /* 0 for all */
	int32 version;
} LaneMember;

/* Of this process. */
extern int64 own_lane;

/* The LaneMembers that this process knows of; NIL if there is no lane. */
extern List *lane_members;

/* Read those anew.  The snapshot may be NULL. */
extern void lane_members_load(Snapshot snapshot);

/* Have one count in this process at once.  The caller stores it before it commits. */
extern const LaneMember *lane_member_add(LaneMember member);
extern void lane_member_store(const LaneMember *member);

/* Copies of those of one lane. */
extern List *lane_members_of(int64 lane);

extern int64 lane_of_shape(int64 shape);
extern int64 lane_of_query(const QueryRef *query);

/* Does any lane run the shape, if only for one query? */
extern bool lane_needs_shape(int64 shape);

static inline bool
lane_serves(const QueryRef *query)
{
	return (lane_members ? lane_of_query(query) : MAIN_LANE) == own_lane;
}

/* The LaneProgress of all lanes, or of one; NULL if that has ended. */
extern List *lanes_read(Snapshot snapshot);
extern LaneProgress *lane_read(int64 lane, Snapshot snapshot);
extern void lane_write(const LaneProgress *progress);

/* With its members. */
extern void lane_delete(int64 lane);

/* Keep the lane's worker from running a round, until the end of the transaction. */
extern void lane_lock(int64 lane);
extern bool lane_try_lock(int64 lane);

#endif
