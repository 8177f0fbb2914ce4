/*
 * retention.h
 *	  Deletes the rows that a stream no longer keeps.
 */
#ifndef TORNADO_RETENTION_H
#define TORNADO_RETENTION_H

#include "stream/stream.h"

/* Rows before this time are due when the stream's clock shows that one. */
extern TimestampTz retention_cutoff(const Stream *stream, TimestampTz clock);

/*
 * Delete a small batch of due rows; true if more may be due.  *oldest is a time that no row is
 * before, and is raised as far as the step has learnt.  Trouble is logged, and leaves it alone.
 */
extern bool retention_step(const Stream *stream, TimestampTz cutoff, TimestampTz *oldest);

#endif
