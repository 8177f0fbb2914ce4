/*
 * cycle.h
 *	  Refuses a table sink that would feed, by way of queries and other sinks, on its own table.
 */
#ifndef TORNADO_CYCLE_H
#define TORNADO_CYCLE_H

#include "delivery/consumer.h"

/* Have each query checked as it is stored. */
extern void cycle_install(void);

/* For a table sink that has been stored. */
extern void cycle_check_sink(const Consumer *sink);

#endif
