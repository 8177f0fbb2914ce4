/*
 * peer.c
 *	  One evaluator, as the coordinator sees it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/evaluator.h"
#include "engine/lanes.h"
#include "engine/peer.h"
#include "engine/setback.h"
#include "engine/worker.h"

/* Those with a worker. */
static List *peers;

static void
end_workers(int code, Datum arg)
{
	ListCell *cell;

	foreach(cell, peers)
		TerminateBackgroundWorker(((Peer *) lfirst(cell))->worker);
}

static Peer *
create_peer(int slot)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado peer", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Peer *peer = palloc0(sizeof(Peer));

	peer->slot = slot;
	peer->context = context;
	peer->last.due = DT_NOEND;
	peer->posted = spool_create();
	initStringInfo(&peer->body);
	MemoryContextSwitchTo(caller);
	return peer;
}

Peer *
peer_to_self(void)
{
	evaluator_start(0, false);
	return create_peer(0);
}

static void
remember(Peer *peer)
{
	static bool is_hooked;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (!is_hooked)
		before_shmem_exit(end_workers, (Datum) 0);
	is_hooked = true;
	peers = lappend(peers, peer);
	MemoryContextSwitchTo(caller);
}

Peer *
peer_start(int slot, bool is_auxiliary)
{
	Peer *peer = create_peer(slot);
	MemoryContext caller = MemoryContextSwitchTo(peer->context);
	dsm_segment *segment = peer->segment = dsm_create(MAILBOX_SIZE, 0);
	Mailbox *mailbox = dsm_segment_address(segment);
	shm_mq *briefings = shm_mq_create(mailbox_briefings(mailbox), MAILBOX_QUEUE_SIZE);
	shm_mq *replies = shm_mq_create(mailbox_replies(mailbox), MAILBOX_QUEUE_SIZE);
	BackgroundWorker worker;

	*mailbox = (Mailbox){MyDatabaseId, slot, is_auxiliary, MyProc};
	shm_mq_set_sender(briefings, MyProc);
	shm_mq_set_receiver(replies, MyProc);
	worker_describe(&worker, "evaluator", UInt32GetDatum(dsm_segment_handle(segment)));
	if (!RegisterDynamicBackgroundWorker(&worker, &peer->worker))
	{
		dsm_detach(segment);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(peer->context);
		return NULL;
	}
	remember(peer);
	dsm_pin_mapping(segment);
	peer->briefings = shm_mq_attach(briefings, segment, peer->worker);
	peer->replies = shm_mq_attach(replies, segment, peer->worker);
	peer->unanswered = is_auxiliary;
	MemoryContextSwitchTo(caller);
	return peer;
}

void
peer_let_go(Peer *peer, bool ends)
{
	if (ends)
		TerminateBackgroundWorker(peer->worker);
	dsm_detach(peer->segment);
	peer->is_lost = true;
}

void
peer_free(Peer *peer)
{
	peers = list_delete_ptr(peers, peer);
	MemoryContextDelete(peer->context);
}

pid_t
peer_pid(const Peer *peer)
{
	pid_t pid;

	return GetBackgroundWorkerPid(peer->worker, &pid) == BGWH_STARTED ? pid : 0;
}

bool
peer_has_exited(const Peer *peer)
{
	pid_t pid;

	return peer->worker && GetBackgroundWorkerPid(peer->worker, &pid) == BGWH_STOPPED;
}

/* Copy an array out of a reply, in place of the last one. */
static void *
keep_array(const Peer *peer, void *old, const void *items, Size size)
{
	if (old)
		pfree(old);
	return memcpy(MemoryContextAlloc(peer->context, size), items, size);
}

static void
take_last(Peer *peer, const Reply *reply, const Sample *samples)
{
	const Sample *entries = samples + reply->nsamples;

	peer->last = *reply;
	peer->unanswered--;
	peer->answers++;
	peer->has_failed |= reply->has_failed;
	if (peer->harvest)
		load_add(peer->harvest->load, peer->slot, samples, reply->nsamples, reply->pinned);
	if (reply->nentries >= 0)
	{
		peer->nentries = reply->nentries;
		peer->entries = keep_array(peer, peer->entries, entries, sizeof(Sample) * reply->nentries);
	}
	if (reply->ninterests >= 0)
	{
		peer->ninterests = reply->ninterests;
		peer->interests = keep_array(peer, peer->interests, entries + Max(reply->nentries, 0),
									 sizeof(Interest) * reply->ninterests);
		peer->has_new_interests = true;
	}
}

static void
take_reply(const Reply *reply, const void *body, Size size, void *arg)
{
	Peer *peer = arg;
	MemoryContext caller;

	if (reply->is_last)
	{
		take_last(peer, reply, body);
		return;
	}
	peer->has_given = true;
	if (reply->yielded != 0)
		lanes_note_yield(reply->yielded, reply->yield);
	setback_weigh(reply->next_query, reply->next_size);
	caller = MemoryContextSwitchTo(peer->harvest->context);
	for (Size offset = 0; offset < size; offset += ITEM_SIZE((const char *) body + offset))
	{
		const char *item = (const char *) body + offset;

		setback_weigh(result_query(result_key(item)), ITEM_SIZE(item));
		merge_add(peer->harvest->merge, item);
	}
	*peer->harvest->bytes += (int64) size;
	MemoryContextSwitchTo(caller);
}

/* Complete a briefing; returns the size of all that precedes its body. */
static Size
measure(const Peer *peer, Briefing *briefing)
{
	Size head;

	briefing->map_size = peer->knows_map ? 0 : sizeof(PartitionMap);
	briefing->snapshot_size = MAXALIGN(EstimateSnapshotSpace(GetActiveSnapshot()));
	head = MAXALIGN(sizeof(Briefing)) + briefing->map_size + briefing->snapshot_size;
	briefing->size = head + peer->body.len;
	return head;
}

static void
write_head(char *to, const Briefing *briefing, const PartitionMap *map)
{
	memcpy(to, briefing, sizeof(Briefing));
	to += MAXALIGN(sizeof(Briefing));
	memcpy(to, map, briefing->map_size);
	SerializeSnapshot(GetActiveSnapshot(), to + briefing->map_size);
}

void
peer_brief(Peer *peer, Briefing briefing, const PartitionMap *map)
{
	Size size = measure(peer, &briefing);

	peer->briefing = briefing;
	peer->has_given = false;
	peer->unanswered++;
	if (peer->worker)
	{
		char *head = palloc0(size);
		shm_mq_iovec parts[] = {{head, size}, {peer->body.data, peer->body.len}};

		write_head(head, &briefing, map);
		peer->is_lost |=
			shm_mq_sendv(peer->briefings, parts, lengthof(parts), false, true) != SHM_MQ_SUCCESS;
		pfree(head);
	}
	else
		evaluator_answer(&briefing, peer->knows_map ? NULL : map, peer->body.data, peer->body.len,
						 take_reply, peer);
	peer->knows_map = true;
}

void
peer_post(Peer *peer, Briefing briefing, const PartitionMap *map)
{
	Size size = measure(peer, &briefing);
	char *item = spool_add(peer->posted, briefing.size);

	write_head(item, &briefing, map);
	memcpy(item + size, peer->body.data, peer->body.len);
	peer->unanswered++;
	peer->knows_map = true;
	resetStringInfo(&peer->body);
	peer_pump(peer);
}

/* A send that would block must be repeated with the very same bytes, so those are copied. */
static void
send_posted(Peer *peer)
{
	while (!peer->is_lost && (peer->sending || spool_size(peer->posted) > 0))
	{
		shm_mq_result result;

		if (!peer->sending)
		{
			const void *item = spool_read(peer->posted, &peer->position);

			peer->sending = keep_array(peer, NULL, item, ITEM_SIZE(item));
			if (peer->position == spool_size(peer->posted))
				spool_truncate(peer->posted, peer->position = 0);
		}
		result = shm_mq_send(peer->briefings, peer->sending->size, peer->sending, true, true);
		peer->is_lost = result == SHM_MQ_DETACHED;
		if (result != SHM_MQ_SUCCESS)
			return;
		pfree(peer->sending);
		peer->sending = NULL;
	}
}

void
peer_pump(Peer *peer)
{
	send_posted(peer);
	while (!peer->is_lost && peer->unanswered > 0)
	{
		void *message;
		Size size;
		shm_mq_result result = shm_mq_receive(peer->replies, &size, &message, true);

		peer->is_lost = result == SHM_MQ_DETACHED;
		if (result != SHM_MQ_SUCCESS)
			return;
		take_reply(message, (char *) message + MAXALIGN(sizeof(Reply)),
				   size - MAXALIGN(sizeof(Reply)), peer);
	}
}
