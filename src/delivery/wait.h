/*
 * wait.h
 *	  The part of sync() that waits for table sinks.
 */
#ifndef TORNADO_DELIVERY_WAIT_H
#define TORNADO_DELIVERY_WAIT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct SinkWait
{
	List *queries;
	int passes;		 /* that may still be needed */
	int64 delivered; /* by the sinks whose tables have triggers, before the pass at hand */
} SinkWait;

/* Before waiting for the engine.  The queries are names, as C strings; NIL stands for all. */
extern SinkWait sink_wait_begin(List *queries);

/*
 * After that: wait until the table sinks have written what is in the feeds, or have failed to.
 * Returns whether to wait for the engine and then call this again, since those tables may be
 * streams.  Raises an error at the deadline.  End with ConditionVariableCancelSleep().
 */
extern bool sink_wait_again(SinkWait *wait, TimestampTz deadline);

#endif
