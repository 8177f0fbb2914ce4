/*
 * adapt.c
 *	  Watches the load, and starts migrations.
 *
 * partition/balance.c says whether a step pays.  What is added here is time: an imbalance must
 * last, and moving may take only a share of it.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "engine/adapt.h"
#include "engine/migration.h"
#include "engine/partitions.h"
#include "engine/pool.h"
#include "engine/tracker.h"

#define LOOK_PERIOD_MS 250
#define PERSISTENCE_MS 1000

/* Migrations that nobody asked for may take this share of the time, and save up so many seconds. */
#define DUTY 0.25
#define MAX_CREDIT 60.0

/* After one was given up. */
#define REST_MS 5000
#define MAX_ATTEMPTS 3

/* A process is renewed when more than so many of its entries, and most, are no longer needed. */
#define MANY_STALE 50000

static struct
{
	MemoryContext context;
	TimestampTz looked;
	TimestampTz wanted_since; /* a step has been, at every look; 0 if it is not */
	SlotSet suspects;		  /* those that were overloaded at all of those looks */
	TimestampTz not_before;
	double debt; /* seconds of credit that are used up */

	uint64 ticket; /* of the rebalance() that is being served; 0 if none is */
	int attempts;

	bool is_migrating;
	bool is_renewing;
} adapter;

void
adapt_ask(uint64 ticket)
{
	if (adapter.ticket == 0)
		adapter.ticket = ticket;
}

bool
adapt_is_asked(void)
{
	return adapter.ticket != 0 && !adapter.is_migrating;
}

static void
answer_request(DatabaseEntry *entry, bool moved)
{
	if (adapter.ticket == 0)
		return;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry->rebalance_done = adapter.ticket;
	if (moved)
		entry->rebalance_moved = adapter.ticket;
	entry->wanted |= entry->rebalance_asked > adapter.ticket;
	LWLockRelease(registry->lock);
	adapter.ticket = 0;
	adapter.attempts = 0;
	ConditionVariableBroadcast(&entry->delivered);
}

/* A stream's system is shown before any work is done there. */
static void
add_systems(const Load *load)
{
	ListCell *cell;

	foreach(cell, tracker_all())
		if (((Tracked *) lfirst(cell))->stream.location.attnum)
			(void) partition_map_add_system(pool_map(), ((Tracked *) lfirst(cell))->srid);
	for (int i = 0; load->has_news && i < load->recent.placed.count; i++)
		(void) partition_map_add_system(pool_map(), load->recent.placed.items[i].srid);
}

static void
start(const Adaptation *adaptation)
{
	migration_start(adaptation);
	adapter.suspects = EVERY_SLOT; /* so that one step can follow the other at once */
	adapter.is_migrating = true;
	adapter.is_renewing = adaptation->nmoves == 0;
}

static void
renew_stale(const Load *load, Adaptation *adaptation)
{
	for (int slot = 0; slot < load->nslots && !adapter.is_migrating; slot++)
	{
		double stale = load_stale_entries(load, pool_map(), slot);

		if (stale <= Max(MANY_STALE, load_entries(load, slot) / 2))
			continue;
		*adaptation = (Adaptation){.gainer = slot, .map = *pool_map()};
		start(adaptation);
	}
}

/* A renewal can wait, so it gives way to a step. */
static void
follow_load(const Load *load, TimestampTz now, Adaptation *adaptation)
{
	bool may_start = now >= adapter.not_before && adapter.debt < MAX_CREDIT;

	if (!tornado_adaptive || !load->has_news || !balance_step(pool_map(), load, false, adaptation))
	{
		if (load->has_news)
			adapter.wanted_since = 0;
		else if (!TimestampDifferenceExceeds(adapter.wanted_since, now, REST_MS))
			return;
		if (may_start)
			renew_stale(load, adaptation);
		return;
	}
	if (adapter.wanted_since == 0 || !(adapter.suspects & adaptation->overloaded))
	{
		adapter.wanted_since = now;
		adapter.suspects = EVERY_SLOT;
	}
	adapter.suspects &= adaptation->overloaded;
	if (adapter.is_migrating)
		migration_give_up(NULL);
	else if (may_start && TimestampDifferenceExceeds(adapter.wanted_since, now, PERSISTENCE_MS))
		start(adaptation);
}

static void
look(DatabaseEntry *entry, TimestampTz now, bool is_asked)
{
	double seconds = (double) Max(now - adapter.looked, 0) / USECS_PER_SEC;
	Adaptation *adaptation = palloc(sizeof(Adaptation));
	Load *load = pool_load();

	adapter.debt = Max(adapter.debt + seconds * (adapter.is_migrating - DUTY), 0);
	adapter.looked = now;
	add_systems(load);
	partitions_publish(entry, pool_map(), load);
	if (is_asked && balance_step(pool_map(), load, true, adaptation))
		start(adaptation);
	else if (is_asked)
		answer_request(entry, false);
	else if (load->nslots > 1 && (!adapter.is_migrating || adapter.is_renewing))
		follow_load(load, now, adaptation);
	load_age(load, seconds);
}

/* A step that was under way when rebalance() was called counts as its step. */
static void
end_migration(DatabaseEntry *entry, bool is_done, TimestampTz now)
{
	adapter.is_migrating = false;
	partitions_publish(entry, pool_map(), pool_load());
	if (!is_done && !(adapter.is_renewing && adapter.wanted_since != 0))
		adapter.not_before = TimestampTzPlusMilliseconds(now, REST_MS);
	if (!adapter.is_renewing && adapter.ticket != 0 &&
		(is_done || ++adapter.attempts == MAX_ATTEMPTS))
		answer_request(entry, is_done);
}

void
adapt(DatabaseEntry *entry, bool is_awaited)
{
	TimestampTz now = GetCurrentTimestamp();
	MigrationState state = migration_state();
	MemoryContext caller;

	if (!adapter.context)
		adapter.context =
			AllocSetContextCreate(TopMemoryContext, "tornado adaptation", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(adapter.context);
	if (state == MIGRATION_DONE || state == MIGRATION_GIVEN_UP)
		end_migration(entry, state == MIGRATION_DONE, now);
	if (adapt_is_asked() || is_awaited ||
		TimestampDifferenceExceeds(adapter.looked, now, LOOK_PERIOD_MS) || now < adapter.looked)
		look(entry, now, adapt_is_asked());
	MemoryContextSwitchTo(caller);
	MemoryContextReset(adapter.context);
}
