/*
 * backoff.c
 *	  When a source or a sink that has failed tries again.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/timestamp.h"

#include "net/backoff.h"

/* The wait varies, so that connections which fail together do not come back together. */
TimestampTz
back_off_next(int *back_off, int64 asked_ms)
{
	int64 least;

	*back_off = Min(Max(2 * *back_off, FIRST_BACK_OFF_MS), MAX_BACK_OFF_MS);
	least = Max(*back_off * 3 / 4, Min(asked_ms, MAX_ASKED_WAIT_MS));
	return TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(),
		least + (int64) pg_prng_uint64_range(&pg_global_prng_state, 0, *back_off / 4));
}
