/*
 * migration.c
 *	  Carries out one step of adaptation while the rounds go on.
 *
 * A new worker, the auxiliary, reads all that the gainer is to own from the tables, as of the start
 * of some round.  It is then sent that round and the later ones, muted.  When it has caught up it
 * replaces the gainer's process, and the new map holds from the next round on.  Until that moment
 * nothing depends on it, so it can be given up at no cost.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/registry.h"
#include "engine/migration.h"
#include "engine/monitor.h"
#include "engine/partitions.h"
#include "engine/pool.h"
#include "engine/tracker.h"
#include "engine/worker.h"

/*
 * What a round may be delayed by.  It also slows the rounds, so that the auxiliary gains on them.
 */
#define CATCH_UP_MS 25

/* Of rounds that wait for the auxiliary, on disk. */
#define MAX_LAG ((uint64) 1024 * 1024 * 1024)

typedef enum Phase
{
	PHASE_NONE,
	PHASE_STARTING,
	PHASE_FOLLOWING,
	PHASE_IN_PLACE, /* there is no auxiliary, so the rounds will wait for the gainer to load */
	PHASE_LEAVING	/* the worker that is not needed any more still has its slot */
} Phase;

static struct
{
	Phase phase;
	MigrationState outcome;
	Adaptation adaptation;
	TimestampTz start;
	Peer *peer; /* the auxiliary, or the one that is leaving */
} migration;

void
migration_start(const Adaptation *adaptation)
{
	static bool has_complained;

	Assert(migration.phase == PHASE_NONE);
	migration.adaptation = *adaptation;
	migration.start = GetCurrentTimestamp();
	migration.outcome = MIGRATION_GIVEN_UP;
	migration.peer = peer_start(adaptation->gainer, true);
	if (migration.peer)
	{
		migration.phase = PHASE_STARTING;
		return;
	}
	migration.phase = adaptation->nmoves > 0 ? PHASE_IN_PLACE : PHASE_LEAVING;
	if (!has_complained)
		ereport(LOG, errmsg("tornado has no worker slot for an auxiliary evaluator"),
				errdetail("Results are delayed while partitions move."),
				errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	has_complained = true;
}

void
migration_give_up(const char *reason)
{
	if (migration.phase != PHASE_STARTING && migration.phase != PHASE_FOLLOWING)
		return;
	if (reason)
		ereport(LOG, errmsg("tornado gives up a migration: %s", reason));
	pool_set_follower(NULL);
	peer_let_go(migration.peer, true);
	migration.phase = PHASE_LEAVING;
}

static void
tend_auxiliary(void)
{
	Peer *auxiliary = migration.peer;

	if (migration.phase != PHASE_STARTING && migration.phase != PHASE_FOLLOWING)
		return;
	peer_pump(auxiliary);
	if (auxiliary->is_lost || peer_has_exited(auxiliary))
		migration_give_up("the auxiliary evaluator has exited");
	else if (auxiliary->has_failed)
		migration_give_up("a query has failed");
	else if (spool_size(auxiliary->posted) > MAX_LAG)
		migration_give_up("the auxiliary evaluator does not catch up");
}

static bool
has_left(void)
{
	return migration.phase == PHASE_LEAVING && (!migration.peer || peer_has_exited(migration.peer));
}

MigrationState
migration_state(void)
{
	tend_auxiliary();
	if (!has_left())
		return migration.phase == PHASE_NONE ? MIGRATION_NONE : MIGRATION_UNDER_WAY;
	if (migration.peer)
		peer_free(migration.peer);
	migration.peer = NULL;
	migration.phase = PHASE_NONE;
	return migration.outcome;
}

bool
migration_is_due(void)
{
	tend_auxiliary();
	if (migration.phase == PHASE_STARTING || migration.phase == PHASE_FOLLOWING)
		return migration.peer->unanswered == 0;
	return migration.phase == PHASE_IN_PLACE || has_left();
}

/* Its first answer says that it has started, and the second that it has loaded. */
void
migration_await(void)
{
	TimestampTz deadline;
	long left = CATCH_UP_MS;

	if (migration.phase != PHASE_FOLLOWING)
		return;
	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CATCH_UP_MS);
	while (!migration_is_due() && migration.phase == PHASE_FOLLOWING &&
		   migration.peer->answers >= 2 && left > 0)
	{
		worker_sleep(left);
		left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
	}
}

/* What has an evaluator load its share of the new map, as of now. */
static Briefing
order_to_load(Peer *peer)
{
	return pool_order_to_load(peer, dispatch_wall, tracker_clocks());
}

static void
load_in_place(void)
{
	Peer *gainer = pool_peer(migration.adaptation.gainer);

	peer_brief(gainer, order_to_load(gainer), &migration.adaptation.map);
	pool_await();
	pool_discard();
	if (gainer->has_failed)
		registry_start_over("a query has failed in a migration");
}

static void
replace_gainer(void)
{
	Peer *auxiliary = migration.peer;

	pool_set_follower(NULL);
	migration.peer = pool_replace(auxiliary);
	monitor_succeed(peer_pid(migration.peer), peer_pid(auxiliary));
	peer_let_go(migration.peer, false);
}

void
migration_begin_round(Dispatch *dispatch)
{
	if (!migration_is_due() || migration.phase == PHASE_LEAVING)
		return;
	if (migration.phase == PHASE_STARTING)
	{
		peer_post(migration.peer, order_to_load(migration.peer), &migration.adaptation.map);
		pool_set_follower(migration.peer);
		migration.phase = PHASE_FOLLOWING;
		return;
	}
	if (migration.phase == PHASE_IN_PLACE)
		load_in_place();
	else
		replace_gainer();
	pool_adopt(&migration.adaptation.map);
	dispatch_moved(dispatch);
	partitions_store(&migration.adaptation, migration.start);
	migration.phase = PHASE_LEAVING;
	migration.outcome = MIGRATION_DONE;
}
