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

#endif
