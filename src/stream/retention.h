/*
 * retention.h
 *	  Deletes the rows that a stream no longer keeps.
 */
#ifndef TORNADO_RETENTION_H
#define TORNADO_RETENTION_H

#include "stream/stream.h"

/* What one step leaves for the next.  Start with zeroes. */
typedef struct Retention
{
	TimestampTz oldest; /* no row is before this; raised as far as a step has learnt */
	int halvings;		/* of the batch, in search of a row that cannot be deleted */
	List *stuck;		/* such rows, as table and tuple id in a C string */
	int64 search_time;	/* microseconds spent on finding them */
	TimestampTz retry;	/* when they are tried again; 0 while the search goes on */
	TimestampTz logged;
} Retention;

/* Rows before this time are due when the stream's clock shows that one. */
extern TimestampTz retention_cutoff(const Stream *stream, TimestampTz clock);

/*
 * What is due: by this time on the stream's clock, unless the stream has another kind of clock now.
 */
typedef struct RetentionOrder
{
	Oid relation;
	bool event_clock;
	TimestampTz clock;
} RetentionOrder;

typedef enum RetentionOutcome
{
	RETENTION_IS_DONE,
	RETENTION_HAS_MORE,
	RETENTION_HAS_YIELDED /* to the watchdog's arbiter, and has deleted nothing */
} RetentionOutcome;

/*
 * Delete a small batch of due rows.  Trouble is logged, and leaves the rows that caused it alone.
 */
extern RetentionOutcome retention_step(RetentionOrder order, Retention *retention);

/* Forget which rows could not be deleted. */
extern void retention_forget(Retention *retention);

#endif
