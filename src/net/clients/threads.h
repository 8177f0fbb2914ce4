/*
 * threads.h
 *	  The network libraries start threads, which must get none of the server's signals.
 */
#ifndef TORNADO_THREADS_H
#define TORNADO_THREADS_H

#include <pthread.h>
#include <signal.h>

/* A thread inherits the mask of the one that starts it.  Returns the mask to put back. */
static inline sigset_t
signals_block(void)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	(void) pthread_sigmask(SIG_BLOCK, &all, &before);
	return before;
}

static inline void
signals_restore(const sigset_t *before)
{
	(void) pthread_sigmask(SIG_SETMASK, before, NULL);
}

#endif
