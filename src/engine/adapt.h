/*
 * adapt.h
 *	  Watches the load, and starts migrations.
 */
#ifndef TORNADO_ADAPT_H
#define TORNADO_ADAPT_H

#include "base/registry.h"

/* A call of rebalance() waits, with this ticket. */
extern void adapt_ask(uint64 ticket);

/* Is a decision waiting for the next round, and for fresh surveys from it? */
extern bool adapt_is_asked(void);

/* After each round.  If someone waits for that round, the views are brought up to date. */
extern void adapt(DatabaseEntry *entry, bool is_awaited);

#endif
