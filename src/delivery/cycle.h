/*
 * cycle.h
 *	  Refuses a table sink that would feed, by way of queries and other sinks, on its own table.
 */
#ifndef TORNADO_CYCLE_H
#define TORNADO_CYCLE_H

#include "delivery/consumer.h"

/* For a query that has been stored, and the tables that it reads. */
extern void cycle_check_query(int64 id, List *followed);

/* For a table sink that has been stored. */
extern void cycle_check_sink(const Consumer *sink);

#endif
