/*
 * turns.c
 *	  How databases take turns when there are more of them than worker slots.
 *
 * While the launcher lacks a slot, each coordinator waits for a while, and the first whose patience
 * ends gives way.  One that is idle has little, and one that took long to start has much.  A
 * coordinator that starts takes only its share of the slots, so the turns end if there is one slot
 * for each database.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "engine/turns.h"

#define IDLE_PATIENCE_MS 100
#define BUSY_PATIENCE_MS 2000

/* A turn lasts at least so many times as long as its start. */
#define STARTS_PER_TURN 4

/* Retention does not say when it is due. */
#define LONGEST_ABSENCE_MS 60000

/* Our launcher, and that of logical replication. */
#define LAUNCHERS 2

static TimestampTz turn_start;
static int64 start_cost;

void
turns_note_shortage(bool is_short)
{
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	if (!is_short)
		registry->short_since = 0;
	else if (registry->short_since == 0)
		registry->short_since = GetCurrentTimestamp();
	LWLockRelease(registry->lock);
}

int
turns_share(DatabaseEntry *entry, int wanted)
{
	int databases = 1;
	int share;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry->has_streams = true;
	for (int i = 0; i < registry->ndatabases; i++)
	{
		const DatabaseEntry *other = &registry->databases[i];

		if (other != entry && OidIsValid(other->database) && other->has_streams)
			databases++;
	}
	LWLockRelease(registry->lock);
	share = Max((max_worker_processes - LAUNCHERS) / databases - 1, 0);
	if (databases == 1 || share >= wanted)
		return wanted;
	if (registry->short_since == 0)
		ereport(
			LOG,
			errmsg("tornado runs %d of %d evaluators, since %d databases share the worker slots",
				   share, wanted, databases),
			errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	return share;
}

void
turns_begin(TimestampTz start)
{
	turn_start = GetCurrentTimestamp();
	start_cost = turn_start - start;
}

bool
turns_is_over(TimestampTz since, bool is_idle)
{
	return TimestampDifferenceExceeds(Max(since, turn_start) + STARTS_PER_TURN * start_cost,
									  GetCurrentTimestamp(),
									  is_idle ? IDLE_PATIENCE_MS : BUSY_PATIENCE_MS);
}

/* Whoever gives way starts the wait anew, so that the others stay. */
void
turns_offer(DatabaseEntry *entry, TimestampTz due)
{
	TimestampTz now = GetCurrentTimestamp();
	bool gives_way;

	if (registry->short_since == 0)
		return;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	gives_way = registry->short_since != 0 && turns_is_over(registry->short_since, due > now);
	if (gives_way)
	{
		registry->short_since = now;
		entry->due = Min(Max(due, now), TimestampTzPlusMilliseconds(now, LONGEST_ABSENCE_MS));
	}
	LWLockRelease(registry->lock);
	if (gives_way)
		proc_exit(0);
}
