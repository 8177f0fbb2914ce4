/*
 * patience.c
 *	  Tells when the pipeline at hand has held up the others for long enough.
 *
 * A shape that yields loses its state and the round's work, so one that is merely slow goes on for
 * as long as nobody waits for it.  In a lane there is nobody, unless worker slots are short.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "engine/patience.h"
#include "feed/lane.h"

/* At a start all shapes load, and none has results to give yet. */
#define PATIENCES_AT_START 30

/* This share of the patience is free in each round.  More is a debt, which halves in that time. */
#define FREE_SHARE 0.25
#define DEBT_HALF_LIFE_MS 10000

/* Read in a signal handler. */
static volatile struct
{
	const volatile DatabaseEntry *entry;
	int for_lock; /* milliseconds */
	int for_work;
	int debt; /* of the pipeline at hand */
	bool charges;
	bool is_shared;
	bool has_rows;
} patience;

/* Shapes that wait for a lock soon after one has yielded most likely wait for the same. */
static TimestampTz last_lock_yield;

static bool
others_wait(void)
{
	if (own_lane != MAIN_LANE)
		return patience.entry->lanes_lack_slot;
	return patience.entry->has_new_queries ||
		   (patience.is_shared && (patience.has_rows || patience.entry->has_new_changes));
}

static Yield
arbitrate(int run_ms, int lock_ms)
{
	if (lock_ms > patience.for_lock && (own_lane == MAIN_LANE || others_wait()))
		return YIELD_LOCKED;
	if (run_ms > patience.for_work - patience.debt && others_wait())
		return YIELD_SLOW;
	return YIELD_NONE;
}

static void
lose_patience(void)
{
	patience.for_lock = 0;
	watchdog_is_hasty = true;
}

void
patience_begin(const Briefing *briefing, bool is_shared, bool has_rows)
{
	if (briefing->patience == 0)
		return;
	if (!patience.entry)
	{
		LWLockAcquire(registry->lock, LW_SHARED);
		patience.entry = registry_find(MyDatabaseId, false);
		LWLockRelease(registry->lock);
	}
	patience.for_lock = patience.for_work = briefing->patience;
	if (briefing->must_finish)
		patience.for_work =
			own_lane == MAIN_LANE && briefing->patience < INT_MAX / PATIENCES_AT_START
				? briefing->patience * PATIENCES_AT_START
				: INT_MAX;
	patience.charges = patience.entry && own_lane == MAIN_LANE && !briefing->must_finish;
	patience.is_shared = is_shared;
	patience.has_rows = has_rows;
	if (last_lock_yield != 0 &&
		!TimestampDifferenceExceeds(last_lock_yield, GetCurrentTimestamp(), briefing->patience))
		lose_patience();
	watchdog_arbiter = patience.entry ? arbitrate : NULL;
}

void
patience_end(void)
{
	watchdog_arbiter = NULL;
	watchdog_is_hasty = false;
	patience.charges = false;
}

/* A round within its free share never yields, whatever the debt. */
void
patience_begin_run(Debt *debt)
{
	TimestampTz now = patience.charges && debt->ms > 0 ? GetCurrentTimestamp() : debt->as_of;

	debt->ms *= exp2((double) Min(debt->as_of - now, 0) / (1000.0 * DEBT_HALF_LIFE_MS));
	debt->as_of = now;
	patience.debt =
		patience.charges ? (int) Min(debt->ms, (1 - FREE_SHARE) * patience.for_work) : 0;
}

void
patience_end_run(Debt *debt, int64 usecs)
{
	double excess = (double) usecs / 1000 - FREE_SHARE * patience.for_work;

	if (!patience.charges || excess <= 0 || !others_wait())
		return;
	debt->ms += excess;
	debt->as_of = GetCurrentTimestamp();
}

void
patience_note_yield(Yield reason)
{
	if (reason != YIELD_LOCKED)
		return;
	last_lock_yield = GetCurrentTimestamp();
	lose_patience();
}
