/*
 * clock.h
 *	  Streams' clocks.
 *
 * A stream's clock is the lesser of the wall clock and of the time that the stream has "seen". That
 * is infinity for a stream on the wall clock, and -infinity for one on event time with no row yet.
 */
#ifndef TORNADO_CLOCK_H
#define TORNADO_CLOCK_H

#include "stream/stream.h"

/* Stands for a relation where the wall clock is meant. */
#define WALL_CLOCK InvalidOid

/* Record what a new or changed stream has seen, from the rows that it has. */
extern void clock_start(const Stream *stream);

/* What a stream on event time has seen after one of its records, given its new row, if any. */
extern TimestampTz clock_after(const Stream *stream, TimestampTz seen, const Record *record,
							   const Row *row);

/* What the coordinator had passed when it last committed.  The snapshot may be NULL. */
extern TimestampTz clock_load(Oid relation, Snapshot snapshot);
extern void clock_store(Oid relation, TimestampTz seen);
extern void clock_forget(Oid relation);

/* Is this reading of the server's clock further ahead than a small correction would explain? */
extern bool clock_was_set_back(TimestampTz reading);

#endif
