/*
 * route.h
 *	  Puts new rows of the feed in the queues of the consumers that take them.
 */
#ifndef TORNADO_ROUTE_H
#define TORNADO_ROUTE_H

#include "delivery/consumer.h"
#include "delivery/origin.h"

extern void route_install(void);

/* Does the consumer take the query's results, and may its owner read them? */
extern bool route_selects(const Consumer *consumer, const Origin *query);

/*
 * For a consumer that this transaction has stored: empty its queue, and return a registered
 * snapshot such that exactly the results which it does not show will come there.
 */
extern Snapshot route_restart(const Consumer *consumer);

/* Likewise, and queue all that the feeds keep for it. */
extern void route_from_start(const Consumer *consumer);

#endif
