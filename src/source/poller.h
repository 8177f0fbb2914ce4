/*
 * poller.h
 *	  The worker that serves the sources which are polled.
 */
#ifndef TORNADO_POLLER_H
#define TORNADO_POLLER_H

#include "source/roster.h"

/* Poll what is due, and sleep until more is.  False once the worker is no longer needed. */
extern bool poller_step(Seat seat);

#endif
