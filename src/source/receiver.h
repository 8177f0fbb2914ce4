/*
 * receiver.h
 *	  The worker that serves the sources which send over sockets.
 */
#ifndef TORNADO_RECEIVER_H
#define TORNADO_RECEIVER_H

/* Wait for something to happen, and act on it.  False once the worker is no longer needed. */
extern bool receiver_step(void);

#endif
