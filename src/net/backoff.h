/*
 * backoff.h
 *	  When a source or a sink that has failed tries again.
 */
#ifndef TORNADO_BACKOFF_H
#define TORNADO_BACKOFF_H

#include "datatype/timestamp.h"

#define FIRST_BACK_OFF_MS 250
#define MAX_BACK_OFF_MS 30000

/* A peer that asks for a longer wait gets this one. */
#define MAX_ASKED_WAIT_MS ((int64) SECS_PER_DAY * 1000)

/*
 * Note one more failure, and return when to try again.  *back_off is the caller's state, which it
 * sets to 0 at first and after a success.  asked_ms is what the peer asked for, as by Retry-After,
 * or 0; the wait is never shorter.
 */
extern PGDLLEXPORT TimestampTz back_off_next(int *back_off, int64 asked_ms);

#endif
