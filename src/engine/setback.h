/*
 * setback.h
 *	  Keeps a round that fails on every try from being tried for ever.
 */
#ifndef TORNADO_SETBACK_H
#define TORNADO_SETBACK_H

#include "base/registry.h"

/* Want of memory is laid only to whoever has at least so many bytes of a round's results. */
#define HEAVY_BYTES ((int64) 1024 * 1024)

/* Run a coordinator's or a lane's work, which never returns, and count the error that ends it. */
extern void setback_run(Setbacks *counts, void (*work)(void));

/* Give the round up for a command that waits, and say how long the next such must wait first. */
extern void setback_yield(void);
extern int setback_patience(void);

/* Has the round at hand failed, or been given up, before? */
extern bool setback_is_retry(void);

/* For each result of the evaluators. */
extern void setback_weigh(int64 query, int64 bytes);

/* After each commit of a round; one that only starts the engine is no progress. */
extern void setback_round_ended(bool is_progress);

/* The error for which a query is to fail without being run; NULL for nearly all. */
extern const char *setback_verdict(int64 query);

/* Have that be the verdict on every query of this process, until setback_forgive(). */
extern void setback_condemn_all(const char *message);

/* Once all that was waiting at the start has passed, so that a replacement gets its chance. */
extern void setback_forgive(void);

#endif
