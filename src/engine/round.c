/*
 * round.c
 *	  The transactions of the coordinator, and of the worker of a lane.
 *
 * A round is one transaction: it takes changes, has them evaluated, writes the results and
 * notifies.  Either all of that commits or none, which is what makes a feed exactly-once.  Any
 * error ends the process, and the next one begins from what has committed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/blame.h"
#include "base/version.h"
#include "engine/round.h"
#include "engine/setback.h"
#include "feed/lane.h"
#include "feed/notify.h"

DatabaseEntry *own_entry;

static Oid own_extension;

bool
round_is_other_version(void)
{
	return version_state() == VERSION_OUTDATED || version_state() == VERSION_TOO_NEW;
}

/* DROP EXTENSION takes this lock first, and so waits for the transaction rather than deadlock. */
void
round_begin_transaction(const char *activity)
{
	Oid extension;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, activity);
	if (!OidIsValid(own_extension))
		own_extension = catalog_extension();
	if (OidIsValid(own_extension))
		LockDatabaseObject(ExtensionRelationId, own_extension, 0, AccessShareLock);
	extension = catalog_extension();
	if (!OidIsValid(extension))
	{
		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		own_entry->sync_done = own_entry->sync_asked;
		LWLockRelease(registry->lock);
		proc_exit(0);
	}
	if (extension != own_extension || round_is_other_version())
		registry_start_over("the extension was created anew, or updated");
	if (own_lane != MAIN_LANE)
		lane_lock(own_lane);
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* A client must never see a result that a crash takes back.  Anything else can be done again. */
void
round_commit_transaction(bool has_results)
{
	if (has_results)
		ForceSyncCommit();
	else
		set_config_option("synchronous_commit", "off", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
						  true, 0, false);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_activity(STATE_IDLE, NULL);
}

void
round_commit(const MergeOutcome *outcome, bool is_progress)
{
	round_commit_transaction(outcome->wrote);
	setback_round_ended(is_progress);
	if (outcome->wrote)
	{
		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		if (own_entry->first_expiry == 0 || outcome->first_expiry < own_entry->first_expiry)
			own_entry->first_expiry = outcome->first_expiry;
		LWLockRelease(registry->lock);
		ConditionVariableBroadcast(&own_entry->delivered);
	}
	while (notify_has_overflow())
	{
		round_begin_transaction("notifying");
		notify_send_overflow();
		round_commit_transaction(false);
	}
}

/* A note against a shape of another process has yet to be read there. */
void
round_forgive(void)
{
	List *notes = blame_list(SUSPECT_SHAPE);
	ListCell *cell;

	foreach(cell, notes)
	{
		int64 shape = ((const Note *) lfirst(cell))->id;

		if (lane_of_shape(shape) == own_lane)
			blame_forgive((Suspect){SUSPECT_SHAPE, shape});
	}
	list_free_deep(notes);
	setback_forgive();
}
