/*
 * janitor.c
 *	  The worker that applies one stream's retention, where that is too slow for the coordinator.
 *
 * Deleting runs the table's triggers, and those can take any time.  The coordinator still decides
 * what is due, and sends the janitor on an errand for that.  Its deletions reach the inbox like any
 * writer's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "engine/janitor.h"
#include "engine/round.h"
#include "engine/worker.h"

/* Without an errand for so long, the worker gives its slot back. */
#define IDLE_MS 10000
#define POLL_MS 500

/* In shared memory, under registry->lock. */
typedef struct Errand
{
	Oid database;
	RetentionOrder order;
	TimestampTz oldest; /* before, and then after */
	bool forgets;		/* which rows could not be deleted */
	bool is_wanted;
	bool has_left; /* the worker takes no other */
	Latch *latch;  /* the worker's, once it has started */
} Errand;

struct Janitor
{
	BackgroundWorkerHandle *worker; /* NULL if it has none, and then no segment either */
	dsm_segment *segment;
	uint64 ticket; /* of the errand that it is on; or 0 */
	bool must_forget;
};

static List *janitors;

static void
end_workers(int code, Datum arg)
{
	ListCell *cell;

	foreach(cell, janitors)
		if (((Janitor *) lfirst(cell))->worker)
			TerminateBackgroundWorker(((Janitor *) lfirst(cell))->worker);
}

Janitor *
janitor_create(void)
{
	static bool is_hooked;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (!is_hooked)
		before_shmem_exit(end_workers, (Datum) 0);
	is_hooked = true;
	janitors = lappend(janitors, palloc0(sizeof(Janitor)));
	MemoryContextSwitchTo(caller);
	return llast(janitors);
}

static void
end_worker(Janitor *janitor)
{
	if (!janitor->worker)
		return;
	TerminateBackgroundWorker(janitor->worker);
	pfree(janitor->worker);
	janitor->worker = NULL;
	dsm_detach(janitor->segment);
}

static bool
start_worker(Janitor *janitor)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorker worker;

	janitor->segment = dsm_create(sizeof(Errand), 0);
	dsm_pin_mapping(janitor->segment);
	*(Errand *) dsm_segment_address(janitor->segment) = (Errand){MyDatabaseId};
	worker_describe(&worker, "janitor", UInt32GetDatum(dsm_segment_handle(janitor->segment)));
	if (!RegisterDynamicBackgroundWorker(&worker, &janitor->worker))
		dsm_detach(janitor->segment);
	MemoryContextSwitchTo(caller);
	return janitor->worker != NULL;
}

static bool
has_exited(const Janitor *janitor)
{
	pid_t pid;

	return !janitor->worker || GetBackgroundWorkerPid(janitor->worker, &pid) == BGWH_STOPPED;
}

/* With the lock held. */
static void
publish_first_errand(void)
{
	ListCell *cell;

	own_entry->first_errand = 0;
	foreach(cell, janitors)
	{
		uint64 ticket = ((Janitor *) lfirst(cell))->ticket;

		if (ticket != 0 && (own_entry->first_errand == 0 || ticket < own_entry->first_errand))
			own_entry->first_errand = ticket;
	}
}

static bool
post(Janitor *janitor, RetentionOrder order, TimestampTz oldest)
{
	Errand *errand = dsm_segment_address(janitor->segment);
	bool is_taken;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	is_taken = !errand->has_left;
	if (is_taken)
	{
		*errand = (Errand){MyDatabaseId,		 order, oldest,
						   janitor->must_forget, true,	.latch = errand->latch};
		janitor->must_forget = false;
		own_entry->last_errand = janitor->ticket = ++registry->tickets;
		publish_first_errand();
		if (errand->latch)
			SetLatch(errand->latch);
	}
	LWLockRelease(registry->lock);
	return is_taken;
}

bool
janitor_send(Janitor *janitor, RetentionOrder order, TimestampTz oldest)
{
	if (!has_exited(janitor) && post(janitor, order, oldest))
		return true;
	end_worker(janitor);
	return start_worker(janitor) && post(janitor, order, oldest);
}

void
janitor_forget(Janitor *janitor)
{
	janitor->must_forget = true;
}

bool
janitor_is_busy(const Janitor *janitor)
{
	return janitor->ticket != 0;
}

TimestampTz
janitor_collect(Janitor *janitor, bool recalls)
{
	const Errand *errand;
	TimestampTz oldest;
	bool is_done;

	if (!janitor_is_busy(janitor))
		return DT_NOEND;
	errand = dsm_segment_address(janitor->segment);
	recalls |= has_exited(janitor);
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	is_done = !errand->is_wanted;
	oldest = errand->oldest;
	if (is_done || recalls)
		janitor->ticket = 0;
	publish_first_errand();
	LWLockRelease(registry->lock);
	if (janitor_is_busy(janitor))
		return DT_NOEND;
	if (!is_done)
		end_worker(janitor);
	ConditionVariableBroadcast(&own_entry->delivered);
	return oldest;
}

void
janitor_destroy(Janitor *janitor)
{
	(void) janitor_collect(janitor, true);
	end_worker(janitor);
	janitors = list_delete_ptr(janitors, janitor);
	pfree(janitor);
}

Errands
janitors_errands(void)
{
	const DatabaseEntry *entry;
	Errands errands;

	LWLockAcquire(registry->lock, LW_SHARED);
	entry = registry_find(MyDatabaseId, false);
	errands.first = entry && entry->first_errand != 0 ? entry->first_errand : registry->tickets + 1;
	errands.last = entry ? entry->last_errand : 0;
	LWLockRelease(registry->lock);
	return errands;
}

static bool
is_slot_wanted(void)
{
	return own_entry->lanes_lack_slot || registry->short_since != 0;
}

/* Returns a copy of the next errand, or exits. */
static Errand
await_errand(Errand *shared)
{
	TimestampTz since = GetCurrentTimestamp();

	for (;;)
	{
		bool may_leave =
			is_slot_wanted() || TimestampDifferenceExceeds(since, GetCurrentTimestamp(), IDLE_MS);
		Errand errand;

		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		shared->has_left = may_leave && !shared->is_wanted;
		shared->latch = MyLatch;
		errand = *shared;
		LWLockRelease(registry->lock);
		if (errand.has_left)
			proc_exit(0);
		if (errand.is_wanted)
			return errand;
		worker_sleep(POLL_MS);
		worker_check_signals();
	}
}

static bool
take_step(RetentionOrder order, Retention *retention)
{
	RetentionOutcome outcome;

	worker_check_signals();
	round_begin_transaction("deleting what is no longer kept");
	outcome = retention_step(order, retention);
	round_commit_transaction(false);
	pgstat_report_stat(false);
	return outcome == RETENTION_HAS_MORE;
}

void
tornado_janitor_main(Datum segment)
{
	dsm_segment *mapping = dsm_attach(DatumGetUInt32(segment));
	Errand *shared = mapping ? dsm_segment_address(mapping) : NULL;
	Retention retention = {0};

	LWLockAcquire(registry->lock, LW_SHARED);
	own_entry = shared ? registry_find(shared->database, false) : NULL;
	LWLockRelease(registry->lock);
	if (!own_entry)
		proc_exit(0);
	worker_connect(shared->database);
	for (;;)
	{
		Errand errand = await_errand(shared);

		if (errand.forgets)
			retention_forget(&retention);
		retention.oldest = errand.oldest;
		while (take_step(errand.order, &retention) && !is_slot_wanted())
			continue;
		LWLockAcquire(registry->lock, LW_EXCLUSIVE);
		shared->oldest = retention.oldest;
		shared->is_wanted = false;
		LWLockRelease(registry->lock);
		registry_wake(MyDatabaseId);
	}
}
