/*
 * blockade.h
 *	  Tells when a round must give way to someone who waits for its locks.
 */
#ifndef TORNADO_BLOCKADE_H
#define TORNADO_BLOCKADE_H

#include "nodes/pg_list.h"

/*
 * For a process that waits on its latch for these workers, a list of pids.  May it be part of a
 * deadlock, or have they together kept a command waiting for so many milliseconds?
 */
extern bool blockade_must_yield(List *workers, int patience);

/* Has a command waited for so long for a table that the worker of a lane holds? */
extern bool blockade_is_caused_by(int worker, int patience);

#endif
