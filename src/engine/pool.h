/*
 * pool.h
 *	  The coordinator's evaluators: starts them, sends them records, and takes their results.
 */
#ifndef TORNADO_POOL_H
#define TORNADO_POOL_H

#include "engine/peer.h"

/*
 * Returns how many evaluators there are.  With no worker, for want of slots or of the wish, the
 * coordinator is its own.
 */
extern int pool_start(int wanted);

/* Only systems may be added to this map; any other change goes through pool_adopt(). */
extern PartitionMap *pool_map(void);
extern Load *pool_load(void);

/* Has an evaluator gone?  The second starts all workers over for one that has. */
extern bool pool_has_lost(void);
extern void pool_give_up(int slot) __attribute__((noreturn));

/* Fill a peer's body, and get the briefing that has it load its share as of these EventClocks. */
extern Briefing pool_order_to_load(Peer *peer, TimestampTz wall, List *clocks);

/* The evaluators that need a row; all that have any use for the relation if the row is NULL. */
extern SlotSet pool_route(Oid relation, const Row *row);

/* Does pool_route() look at this relation's rows? */
extern bool pool_routes_by_row(Oid relation);

/* Queue a record for the next exchange. */
extern void pool_send(SlotSet slots, const void *record);

/*
 * Have what is queued evaluated under the active snapshot.  pool_await() adds the results to the
 * merge.  It stays queued until it is discarded.
 */
extern void pool_brief(Merge *merge, Briefing briefing);
extern void pool_discard(void);

/* From now on post each exchange to this muted evaluator too; NULL for none. */
extern void pool_set_follower(Peer *follower);

/* Between exchanges.  The peer takes the place of the one of its slot, which is returned. */
extern Peer *pool_replace(Peer *peer);
extern Peer *pool_peer(int slot);
extern void pool_adopt(const PartitionMap *map);

/*
 * Wait until the evaluators have answered all of their briefings.  If one is lost, the first starts
 * all workers over, and the second returns its slot.
 */
#define NO_SLOT (-1)

extern void pool_await(void);
extern int pool_await_or_lose(void);

/* As of the last exchange: when evaluators have work without any change, and if time matters. */
extern TimestampTz pool_due(void);
extern bool pool_is_timed(void);

/* Likewise: the only shape that they run; else NO_SHAPE or MANY_SHAPES. */
extern int64 pool_shapes(void);

/* Of all the results that the evaluators have sent since they started. */
extern int64 pool_result_bytes(void);

#endif
