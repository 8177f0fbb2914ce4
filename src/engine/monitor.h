/*
 * monitor.h
 *	  What an evaluator shows of itself.
 */
#ifndef TORNADO_MONITOR_H
#define TORNADO_MONITOR_H

#include "datatype/timestamp.h"

/* Appear in the view until this process exits. */
extern void monitor_join(int slot);

/* A round that began at this time has ended. */
extern void monitor_count(int rows, TimestampTz start);

#endif
