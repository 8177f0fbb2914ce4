/*
 * pool.c
 *	  The coordinator's evaluators.
 */
#include "postgres.h"

#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/registry.h"
#include "engine/evaluator.h"
#include "engine/pool.h"
#include "engine/worker.h"

#define PATIENCE_MS 1000

typedef struct Slot
{
	BackgroundWorkerHandle *worker; /* NULL for the coordinator itself */
	shm_mq_handle *briefings;
	shm_mq_handle *replies;
	StringInfoData records;
	bool answering;
	Reply last;
	Interest *interests;
	int ninterests;
} Slot;

/* Who needs a relation's rows. */
typedef struct Audience
{
	Oid relation;
	SlotSet all;
	SlotSet by_place;
	Interest place; /* with the frames of all of those */
} Audience;

static struct
{
	int nslots;
	Slot slots[MAX_SLOTS];
	PartitionMap *map;
	HTAB *audiences;
	Merge *merge;
	MemoryContext merge_context;
} pool;

static void
stop_workers(int code, Datum arg)
{
	for (int i = 0; i < pool.nslots; i++)
		if (pool.slots[i].worker)
			TerminateBackgroundWorker(pool.slots[i].worker);
}

/* False if the server has no worker slot free. */
static bool
start_worker(Slot *slot, int number)
{
	dsm_segment *segment = dsm_create(MAILBOX_SIZE, 0);
	Mailbox *mailbox = dsm_segment_address(segment);
	shm_mq *briefings = shm_mq_create(mailbox_briefings(mailbox), MAILBOX_QUEUE_SIZE);
	shm_mq *replies = shm_mq_create(mailbox_replies(mailbox), MAILBOX_QUEUE_SIZE);
	BackgroundWorker worker;

	*mailbox = (Mailbox){MyDatabaseId, number, MyProc};
	shm_mq_set_sender(briefings, MyProc);
	shm_mq_set_receiver(replies, MyProc);
	worker_describe(&worker, "evaluator", UInt32GetDatum(dsm_segment_handle(segment)));
	if (!RegisterDynamicBackgroundWorker(&worker, &slot->worker))
	{
		dsm_detach(segment);
		return false;
	}
	dsm_pin_mapping(segment);
	slot->briefings = shm_mq_attach(briefings, segment, slot->worker);
	slot->replies = shm_mq_attach(replies, segment, slot->worker);
	return true;
}

/* Find out anew who needs what. */
static void
gather_audiences(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Audience)};

	hash_destroy(pool.audiences);
	pool.audiences = hash_create("tornado audiences", 16, &control, HASH_ELEM | HASH_BLOBS);
	for (int i = 0; i < pool.nslots; i++)
		for (int n = 0; n < pool.slots[i].ninterests; n++)
		{
			const Interest *interest = &pool.slots[i].interests[n];
			bool found;
			Audience *audience =
				hash_search(pool.audiences, &interest->relation, HASH_ENTER, &found);

			if (!found)
				*audience = (Audience){interest->relation};
			if (!audience->by_place)
				audience->place = *interest;
			if (pool.nslots == 1 || !interest->location ||
				interest->location != audience->place.location)
				audience->all |= SLOT_BIT(i);
			else
			{
				audience->by_place |= SLOT_BIT(i);
				audience->place.frames |= interest->frames;
			}
		}
}

void
pool_start(int wanted)
{
	static const Rect world = {-180, -90, 180, 90};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	before_shmem_exit(stop_workers, (Datum) 0);
	while (pool.nslots < wanted && start_worker(&pool.slots[pool.nslots], pool.nslots))
		pool.nslots++;
	if (pool.nslots < wanted)
		ereport(LOG,
				errmsg("tornado runs %d of %d evaluators, for want of worker slots", pool.nslots,
					   wanted),
				errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	if (pool.nslots == 0)
		evaluator_start(pool.nslots++);
	for (int i = 0; i < pool.nslots; i++)
	{
		initStringInfo(&pool.slots[i].records);
		pool.slots[i].last.due = DT_NOEND;
	}
	pool.map = partition_map_create(&world, pool.nslots);
	gather_audiences();
	MemoryContextSwitchTo(caller);
}

static void
report_lost(int slot)
{
	registry_start_over(psprintf("evaluator %d has exited", slot));
}

void
pool_check(void)
{
	pid_t pid;

	for (int i = 0; i < pool.nslots; i++)
		if (pool.slots[i].worker &&
			GetBackgroundWorkerPid(pool.slots[i].worker, &pid) == BGWH_STOPPED)
			report_lost(i);
}

bool
pool_routes_by_row(Oid relation)
{
	const Audience *audience = hash_search(pool.audiences, &relation, HASH_FIND, NULL);

	return audience && (audience->by_place & ~audience->all);
}

SlotSet
pool_route(Oid relation, const Row *row)
{
	const Audience *audience = hash_search(pool.audiences, &relation, HASH_FIND, NULL);

	if (!audience)
		return 0;
	if (!row || !audience->by_place)
		return audience->all | audience->by_place;
	return audience->all | (audience->by_place & slots_of_row(pool.map, row, &audience->place));
}

void
pool_send(SlotSet slots, const void *record)
{
	for (int i = 0; i < pool.nslots; i++)
		if (slots & SLOT_BIT(i))
			appendBinaryStringInfo(&pool.slots[i].records, record, (int) ITEM_SIZE(record));
}

void
pool_discard(void)
{
	for (int i = 0; i < pool.nslots; i++)
		resetStringInfo(&pool.slots[i].records);
}

static void
take_reply(const Reply *reply, const void *body, Size size, void *arg)
{
	MemoryContext caller = MemoryContextSwitchTo(pool.merge_context);
	Slot *slot = arg;

	for (Size offset = 0; !reply->is_last && offset < size;
		 offset += ITEM_SIZE((const char *) body + offset))
		merge_add(pool.merge, (const char *) body + offset);
	MemoryContextSwitchTo(caller);
	if (!reply->is_last)
		return;
	slot->last = *reply;
	slot->answering = false;
	if (!reply->has_interests)
		return;
	if (slot->interests)
		pfree(slot->interests);
	slot->interests = memcpy(MemoryContextAlloc(TopMemoryContext, size), body, size);
	slot->ninterests = (int) (size / sizeof(Interest));
	gather_audiences();
}

/* Take what an evaluator has sent so far. */
static void
receive_replies(int number)
{
	Slot *slot = &pool.slots[number];

	while (slot->answering)
	{
		void *message;
		Size size;
		shm_mq_result result = shm_mq_receive(slot->replies, &size, &message, true);

		if (result == SHM_MQ_WOULD_BLOCK)
			return;
		if (result == SHM_MQ_DETACHED)
			report_lost(number);
		take_reply(message, (char *) message + MAXALIGN(sizeof(Reply)),
				   size - MAXALIGN(sizeof(Reply)), slot);
	}
}

/*
 * The deadlock detector cannot see this wait.  An evaluator may be waiting for a table of someone
 * who in turn waits to drop the extension; then the round has to give way.
 */
static void
await_replies(void)
{
	TimestampTz start = GetCurrentTimestamp();

	for (;;)
	{
		bool waits = false;
		LOCKTAG tag;

		for (int i = 0; i < pool.nslots; i++)
		{
			receive_replies(i);
			waits |= pool.slots[i].answering;
		}
		if (!waits)
			return;
		worker_sleep(PATIENCE_MS);
		if (!TimestampDifferenceExceeds(start, GetCurrentTimestamp(), PATIENCE_MS))
			continue;
		SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, catalog_extension(), 0);
		if (LockHasWaiters(&tag, AccessShareLock, false))
			registry_start_over("a command waits to change the extension");
	}
}

static void
brief_workers(const Briefing *briefing)
{
	char *head = palloc0(MAXALIGN(sizeof(Briefing)) + briefing->map_size + briefing->snapshot_size);
	char *map = head + MAXALIGN(sizeof(Briefing));

	memcpy(head, briefing, sizeof(Briefing));
	memcpy(map, pool.map, partition_map_size(pool.map));
	SerializeSnapshot(GetActiveSnapshot(), map + briefing->map_size);
	for (int i = 0; i < pool.nslots; i++)
	{
		Slot *slot = &pool.slots[i];
		shm_mq_iovec parts[] = {{head, map + briefing->map_size + briefing->snapshot_size - head},
								{slot->records.data, slot->records.len}};

		if (shm_mq_sendv(slot->briefings, parts, lengthof(parts), false, true) != SHM_MQ_SUCCESS)
			report_lost(i);
		slot->answering = true;
	}
}

void
pool_exchange(Merge *merge, bool forced)
{
	Briefing briefing = {pool.nslots, MAXALIGN(partition_map_size(pool.map)),
						 MAXALIGN(EstimateSnapshotSpace(GetActiveSnapshot())), forced};
	Slot *first = &pool.slots[0];

	pool.merge = merge;
	pool.merge_context = CurrentMemoryContext;
	if (first->worker)
	{
		brief_workers(&briefing);
		await_replies();
	}
	else
		evaluator_answer(&briefing, first->records.data, first->records.len, pool.map, take_reply,
						 first);
	pool_discard();
}

TimestampTz
pool_due(void)
{
	TimestampTz due = DT_NOEND;

	for (int i = 0; i < pool.nslots; i++)
		due = Min(due, pool.slots[i].last.due);
	return due;
}

bool
pool_is_timed(void)
{
	bool is_timed = false;

	for (int i = 0; i < pool.nslots; i++)
		is_timed |= pool.slots[i].last.is_timed;
	return is_timed;
}
