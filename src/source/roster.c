/*
 * roster.c
 *	  Shared memory: the processes that serve each database's sources and sinks.  The registry's
 *	  lock guards it.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "source/roster.h"

typedef struct Member
{
	pid_t pid; /* 0 if the entry is free */
	Oid database;
	Seat seat;
	Latch *latch;
	bool changed;
	uint64 results; /* SINK_BITs */
	int64 source;	/* or sink, that it has claimed; or 0 */
	int32 version;	/* of the source */
	Oid owner;		/* of the sink */
	TimestampTz since;
} Member;

/* One for each background worker; NULL unless the library was preloaded. */
static Member *members;
static Member *me;

static bool announces_at_commit;

/* SINK_BITs to pass on at the commit. */
static uint64 results_to_send;
static uint64 results_to_write;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

#define ROSTER_SIZE mul_size(max_worker_processes, sizeof(Member))

#define foreach_member(member, of_database)                                                        \
	for (Member * (member) = members; (member) < members + max_worker_processes; (member)++)       \
		if ((member)->pid != 0 && (member)->database == (of_database))

static void
request_memory(void)
{
	if (next_request_hook)
		next_request_hook();
	RequestAddinShmemSpace(ROSTER_SIZE);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	members = ShmemInitStruct("tornado sources", ROSTER_SIZE, &found);
	if (!found)
		memset(members, 0, ROSTER_SIZE);
	LWLockRelease(AddinShmemInitLock);
}

static void
announce_results(void)
{
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	foreach_member(member, MyDatabaseId)
	{
		uint64 results = member->seat == SEAT_SENDER ? results_to_send : 0;

		if (WRITER_SEATS & (1U << member->seat))
			results = results_to_write;
		member->results |= results;
		if (results != 0)
			SetLatch(member->latch);
	}
	LWLockRelease(registry->lock);
}

/* Only after its locks are released has a commit sent its invalidations. */
static void
on_release(ResourceReleasePhase phase, bool committed, bool is_top, void *arg)
{
	if (phase != RESOURCE_RELEASE_AFTER_LOCKS || !is_top ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;
	if (committed && announces_at_commit)
		roster_announce();
	if (committed && (results_to_send | results_to_write) != 0)
		announce_results();
	announces_at_commit = false;
	results_to_send = results_to_write = 0;
}

void
roster_install(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
	RegisterResourceReleaseCallback(on_release, NULL);
}

/* A worker may go just as it is wanted again, and a coordinator because the extension has. */
static void
leave(int code, Datum arg)
{
	Member left = *me;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	me->pid = 0;
	LWLockRelease(registry->lock);
	if (left.seat == SEAT_SUPERVISOR)
		roster_announce();
	else
		registry_wake(left.database);
}

bool
roster_sit(Oid database, Seat seat)
{
	const DatabaseEntry *entry;
	bool may;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry = registry_find(database, false);
	may = entry && (entry->paused == 0 || seat == SEAT_SUPERVISOR);
	foreach_member(member, database) may &= member->seat != seat;
	for (int i = 0; may && !me && i < max_worker_processes; i++)
		if (members[i].pid == 0)
		{
			me = &members[i];
			*me = (Member){MyProcPid, database, seat, MyLatch, true};
		}
	LWLockRelease(registry->lock);
	if (me)
		on_shmem_exit(leave, (Datum) 0);
	return me != NULL;
}

uint32
roster_seats(TimestampTz since, uint32 *stuck)
{
	uint32 taken = 0;

	*stuck = 0;
	if (!members)
		return 0;
	LWLockAcquire(registry->lock, LW_SHARED);
	foreach_member(member, MyDatabaseId)
	{
		taken |= 1 << member->seat;
		if (member->source != 0 && member->since <= since)
			*stuck |= 1 << member->seat;
	}
	LWLockRelease(registry->lock);
	return taken;
}

bool
roster_has(Seat seat)
{
	uint32 stuck;
	uint32 from_seat = roster_seats(DT_NOBEGIN, &stuck) >> seat;

	return (seat == SEAT_POLLER ? from_seat : from_seat & 1) != 0;
}

bool
roster_dismiss(Oid database)
{
	bool found = false;

	foreach_member(member, database) if (member->seat != SEAT_SUPERVISOR)
	{
		(void) kill(member->pid, SIGTERM);
		found = true;
	}
	return found;
}

void
roster_announce(void)
{
	if (!members)
		return;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	foreach_member(member, MyDatabaseId) if (member != me || member->seat == SEAT_SUPERVISOR)
	{
		member->changed = true;
		SetLatch(member->latch);
	}
	LWLockRelease(registry->lock);
	if (!me)
		registry_wake(MyDatabaseId);
}

void
roster_note_change(void)
{
	announces_at_commit = true;
}

static void
announce_at_exit(int code, Datum arg)
{
	roster_announce();
}

void
roster_announce_at_exit(void)
{
	static bool will_announce;

	if (!will_announce && members)
		on_shmem_exit(announce_at_exit, (Datum) 0);
	will_announce = true;
}

bool
roster_has_change(void)
{
	bool changed;

	LWLockAcquire(registry->lock, LW_SHARED);
	changed = me->changed;
	LWLockRelease(registry->lock);
	return changed;
}

bool
roster_take_change(void)
{
	if (!roster_has_change())
		return false;
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	me->changed = false;
	LWLockRelease(registry->lock);
	return true;
}

void
roster_note_results(Seat seat, int64 sink)
{
	*(seat == SEAT_SENDER ? &results_to_send : &results_to_write) |= SINK_BIT(sink);
}

uint64
roster_take_results(void)
{
	uint64 results;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	results = me->results;
	me->results = 0;
	LWLockRelease(registry->lock);
	return results;
}

bool
roster_has_news(void)
{
	bool has_news;

	LWLockAcquire(registry->lock, LW_SHARED);
	has_news = me->changed || me->results != 0;
	LWLockRelease(registry->lock);
	return has_news;
}

static bool
claim(int64 source, int32 version, Oid owner)
{
	TimestampTz now = GetCurrentTimestamp();
	bool is_free = true;
	int owned = 0;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	foreach_member(member, MyDatabaseId)
	{
		is_free &= source == 0 || member->source != source;
		owned += member->source != 0 && OidIsValid(owner) && member->owner == owner;
	}
	is_free &= owned < MAX_WRITERS - 1;
	me->source = is_free ? source : 0;
	me->version = version;
	me->owner = owner;
	me->since = now;
	LWLockRelease(registry->lock);
	return is_free;
}

bool
roster_claim(int64 source, int32 version)
{
	return claim(source, version, InvalidOid);
}

bool
roster_claim_sink(int64 sink, Oid owner)
{
	return claim(sink, 0, owner);
}

void
roster_abandon(TimestampTz since, bool (*is_wanted)(int64, int32, void *), void *arg)
{
	LWLockAcquire(registry->lock, LW_SHARED);
	foreach_member(member, MyDatabaseId) if (member->seat >= SEAT_POLLER && member->source != 0 &&
											 member->since <= since &&
											 !is_wanted(member->source, member->version, arg))(void)
		kill(member->pid, SIGTERM);
	LWLockRelease(registry->lock);
}
