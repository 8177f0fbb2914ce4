/*
 * janitor.h
 *	  The worker that applies one stream's retention, where that is too slow for the coordinator.
 */
#ifndef TORNADO_JANITOR_H
#define TORNADO_JANITOR_H

#include "stream/retention.h"

typedef struct Janitor Janitor;

/* It starts a worker when it is first sent, and that ends with this process. */
extern Janitor *janitor_create(void);
extern void janitor_destroy(Janitor *janitor);

/* Have all that is due deleted.  It must not be busy.  False if there is no worker slot. */
extern bool janitor_send(Janitor *janitor, RetentionOrder order, TimestampTz oldest);
extern bool janitor_is_busy(const Janitor *janitor);

/* As retention_forget(), ahead of its next errand. */
extern void janitor_forget(Janitor *janitor);

/* End its errand if that is done, or else if told to.  Returns a new bound for Retention.oldest. */
extern TimestampTz janitor_collect(Janitor *janitor, bool recalls);

/* How far the database's janitors are, by the tickets of their errands. */
typedef struct Errands
{
	uint64 first; /* all before this one have ended */
	uint64 last;  /* that has begun; or 0 */
} Errands;

/* For a session. */
extern Errands janitors_errands(void);

#endif
