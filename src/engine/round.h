/*
 * round.h
 *	  The transactions of the coordinator, and of the worker of a lane.
 */
#ifndef TORNADO_ENGINE_ROUND_H
#define TORNADO_ENGINE_ROUND_H

#include "base/registry.h"
#include "engine/dispatch.h"

/* Of the worker's database.  It sets this as it starts. */
extern DatabaseEntry *own_entry;

/* Exits if the extension has gone, or has changed.  Leaves a snapshot active. */
extern void round_begin_transaction(const char *activity);
extern void round_commit_transaction(bool has_results);

/* Commit what dispatch_end() has delivered, and tell who waits.  A start is no progress. */
extern void round_commit(const MergeOutcome *outcome, bool is_progress);

/* All that was waiting at the start has passed, so the queries that ended a worker have failed. */
extern void round_forgive(void);

/* In a transaction: is the extension of another version than the library? */
extern bool round_is_other_version(void);

#endif
