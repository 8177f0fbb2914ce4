/*
 * worker.h
 *	  The workers that run sinks, as the engine sees them.
 */
#ifndef TORNADO_DELIVERY_WORKER_H
#define TORNADO_DELIVERY_WORKER_H

#include "source/roster.h"

/* For the supervisor, outside a transaction: the seats to fill, given those of roster_seats(). */
extern uint32 sink_seats_wanted(bool has_changed, uint32 taken, uint32 stuck);

/* Do what is due, and wait for more.  False if the process is no longer needed. */
extern bool sender_step(Seat seat);
extern bool writer_step(Seat seat);

#endif
