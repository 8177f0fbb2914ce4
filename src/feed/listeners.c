/*
 * listeners.c
 *	  Tells on which channels nobody listens, so that results need not be notified there.
 *
 * NOTIFY costs more than matching a row and writing its result, with or without a listener, and
 * PostgreSQL keeps a session's channels to that session.  So each LISTEN is counted in shared
 * memory, under a hash of its database and channel, until its session ends.  A count can be too
 * high, which only costs time.
 *
 * A client that commits a LISTEN and then reads the feed must find each result in one or the other.
 * So LISTEN waits for the transactions that may have looked at the count before it rose.
 */
#include "postgres.h"

#include "catalog/pg_extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/lock.h"

#include "base/registry.h"
#include "feed/listeners.h"

/* The counts that this session is in. */
static bool is_counted[LISTENER_COUNTS];

static uint32
count_of(const char *channel)
{
	return hash_bytes_uint32(string_hash(channel, NAMEDATALEN) + MyDatabaseId) % LISTENER_COUNTS;
}

/* The lock is on an extension that cannot exist. */
static LOCKTAG
tag_of_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, InvalidOid, 0);
	return tag;
}

static void
leave_counts(int code, Datum arg)
{
	for (int i = 0; i < LISTENER_COUNTS; i++)
		if (is_counted[i])
			(void) pg_atomic_fetch_sub_u32(&registry->listeners[i], 1);
}

void
listeners_add(const char *channel)
{
	static bool is_hooked;
	uint32 count = count_of(channel);
	LOCKTAG tag = tag_of_lock();

	if (!registry)
		return;
	if (!is_hooked)
		on_shmem_exit(leave_counts, (Datum) 0);
	is_hooked = true;
	if (!is_counted[count])
		(void) pg_atomic_fetch_add_u32(&registry->listeners[count], 1);
	is_counted[count] = true;
	WaitForLockers(tag, AccessExclusiveLock, false);
}

void
listeners_hold(void)
{
	LOCKTAG tag = tag_of_lock();

	(void) LockAcquire(&tag, AccessShareLock, false, false);
}

bool
listeners_may_exist(const char *channel)
{
	return pg_atomic_read_u32(&registry->listeners[count_of(channel)]) > 0;
}
