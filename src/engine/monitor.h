/*
 * monitor.h
 *	  What an evaluator shows of itself.
 */
#ifndef TORNADO_MONITOR_H
#define TORNADO_MONITOR_H

#include "datatype/timestamp.h"
#include "storage/dsm.h"

/* Appear in the view until this process exits. */
extern void monitor_join(int slot, bool is_auxiliary);

/*
 * For the coordinator: an auxiliary takes over an evaluator's role and its counts.  Both are idle.
 */
extern void monitor_succeed(pid_t leaving, pid_t auxiliary);

/* A round that began at this time has ended. */
extern void monitor_count(int rows, int64 work, TimestampTz start);

/* The bytes that this process had allocated then. */
extern int64 monitor_memory(void);

/* The segment in which this evaluator publishes them. */
extern void monitor_note_accounts(dsm_handle accounts);

#endif
