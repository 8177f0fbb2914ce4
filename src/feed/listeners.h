/*
 * listeners.h
 *	  Tells on which channels nobody listens, so that results need not be notified there.
 */
#ifndef TORNADO_LISTENERS_H
#define TORNADO_LISTENERS_H

/* For a session, before its LISTEN or Async_Listen().  Without that it hears no results. */
extern void listeners_add(const char *channel);

/*
 * For a transaction that notifies: first the one, and then the other for each channel.  No session
 * can begin to listen on a channel for which that says false before the transaction has ended.
 */
extern void listeners_hold(void);
extern bool listeners_may_exist(const char *channel);

#endif
