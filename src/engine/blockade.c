/*
 * blockade.c
 *	  Tells when a round must give way to someone who waits for its locks.
 *
 * The deadlock detector cannot see that the coordinator waits for its evaluators.  So VACUUM FULL
 * may wait for the coordinator's lock on a table, an evaluator queue behind VACUUM FULL, and nobody
 * ever notice.  In any such cycle an evaluator waits for a lock, and someone waits for one of ours.
 * That is the test; when it errs, it costs the repetition of a round that was held up anyway.
 *
 * A round that is merely slow gives way too, after a while: writers queue behind a command that
 * waits for a table, and they must not wait for a query.
 */
#include "postgres.h"

#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "engine/blockade.h"

/* Does a lock of this process, or of one of the others, stand in the waiter's way? */
static bool
is_blocked(const LockData *locks, const LockInstanceData *waiter, List *others)
{
	LOCKMASK conflicts =
		GetLockTagsMethodTable(&waiter->locktag)->conflictTab[waiter->waitLockMode];

	for (const LockInstanceData *lock = locks->locks; lock < locks->locks + locks->nelements;
		 lock++)
		if ((lock->holdMask & conflicts) &&
			memcmp(&lock->locktag, &waiter->locktag, sizeof(LOCKTAG)) == 0 &&
			(lock->pid == MyProcPid || list_member_int(others, lock->pid)))
			return true;
	return false;
}

static bool
is_overdue(const LockInstanceData *waiter, int patience)
{
	const LOCKTAG *tag = &waiter->locktag;

	return (tag->locktag_type == LOCKTAG_RELATION ||
			(tag->locktag_type == LOCKTAG_OBJECT && tag->locktag_field2 == ExtensionRelationId)) &&
		   waiter->waitStart != 0 &&
		   TimestampDifferenceExceeds(waiter->waitStart, GetCurrentTimestamp(), patience);
}

bool
blockade_must_yield(List *workers, int patience)
{
	LockData *locks = GetLockStatusData();
	bool worker_waits = false;
	bool blocks = false;
	bool blocks_too_long = false;

	for (const LockInstanceData *lock = locks->locks; lock < locks->locks + locks->nelements;
		 lock++)
	{
		if (lock->waitLockMode == NoLock)
			continue;
		worker_waits |= list_member_int(workers, lock->pid);
		blocks |= is_blocked(locks, lock, NIL);
		blocks_too_long |= is_overdue(lock, patience) && is_blocked(locks, lock, workers);
	}
	pfree(locks->locks);
	pfree(locks);
	return (worker_waits && blocks) || blocks_too_long;
}

bool
blockade_is_caused_by(int worker, int patience)
{
	LockData *locks = GetLockStatusData();
	List *workers = list_make1_int(worker);
	bool blocks = false;

	for (const LockInstanceData *lock = locks->locks; lock < locks->locks + locks->nelements;
		 lock++)
		blocks |= lock->waitLockMode != NoLock && lock->pid != worker &&
				  is_overdue(lock, patience) && is_blocked(locks, lock, workers);
	list_free(workers);
	pfree(locks->locks);
	pfree(locks);
	return blocks;
}
