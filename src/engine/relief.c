/*
 * relief.c
 *	  Replaces an evaluator that is lost, while the other workers keep what they hold.
 *
 * The others have applied the round and cannot undo it, so it has to be finished.  A new evaluator
 * reads the slot's share from the tables as of the round's start, as one does in a migration, and
 * is then sent the round again.  Whatever goes wrong with that starts all workers over.
 */
#include "postgres.h"

#include "base/blame.h"
#include "base/registry.h"
#include "engine/migration.h"
#include "engine/pool.h"
#include "engine/relief.h"
#include "engine/tracker.h"

static struct
{
	bool has_relieved; /* in the last round */

	/* at the start of the round, in its transaction's context */
	TimestampTz wall;
	List *clocks;
} relief;

/* Where a query leaves a choice, the new evaluator may have chosen otherwise; see regroup(). */
void
relief_begin_round(Dispatch *dispatch)
{
	relief.wall = dispatch_wall;
	relief.clocks = tracker_clocks();
	if (relief.has_relieved)
		dispatch_moved(dispatch);
	relief.has_relieved = false;
}

bool
relief_is_due(void)
{
	return relief.has_relieved || pool_has_lost();
}

/* A note against a shape is for all evaluators, and only a start forgives it. */
static void
relieve(int slot)
{
	Peer *lost = pool_peer(slot);
	Briefing order;
	Peer *peer;

	if (relief.has_relieved || lost->has_given || blame_list(SUSPECT_SHAPE))
		pool_give_up(slot);
	migration_give_up("an evaluator has exited");
	peer_let_go(lost, true);
	(void) WaitForBackgroundWorkerShutdown(lost->worker);
	peer = peer_start(slot, false);
	if (!peer)
		pool_give_up(slot);
	ereport(LOG, errmsg("tornado replaces evaluator %d, which has exited", slot));
	relief.has_relieved = true;
	(void) pool_replace(peer);
	order = pool_order_to_load(peer, relief.wall, relief.clocks);
	order.patience = lost->briefing.patience;
	order.must_finish = order.is_shared = true;
	peer_brief(peer, order, pool_map());
	pool_await();
	if (peer->has_failed)
		pool_give_up(slot);
	resetStringInfo(&peer->body);
	appendBinaryStringInfo(&peer->body, lost->body.data, lost->body.len);
	peer->harvest = lost->harvest;
	peer_brief(peer, lost->briefing, pool_map());
	peer_free(lost);
}

void
relief_await(void)
{
	for (int slot; (slot = pool_await_or_lose()) != NO_SLOT;)
		relieve(slot);
}
