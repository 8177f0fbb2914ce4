/*
 * serve.c
 *	  The worker that an evaluator runs in: takes briefings from its queue, each in a transaction.
 *
 * An auxiliary is behind the coordinator, so it is sent snapshots whose transactions are long over.
 * It keeps one transaction open from before the first of those, which saves the rows that they show
 * from vacuum.  Between briefings that holds no lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "base/catalog.h"
#include "engine/evaluator.h"
#include "engine/worker.h"

static struct
{
	const Mailbox *mailbox;
	shm_mq_handle *replies;
	bool is_auxiliary;
} server;

/* Without its coordinator an evaluator has no purpose; that is no error. */
static void
send_to_queue(const Reply *reply, const void *body, Size size, void *arg)
{
	shm_mq_iovec parts[] = {{(const char *) reply, MAXALIGN(sizeof(Reply))}, {body, size}};

	if (shm_mq_sendv(server.replies, parts, lengthof(parts), false, reply->is_last) !=
		SHM_MQ_SUCCESS)
		proc_exit(0);
}

static void
answer(char *message)
{
	const Briefing *briefing = (const Briefing *) message;
	char *map = message + MAXALIGN(sizeof(Briefing));
	char *serialized = map + briefing->map_size;
	const char *body = serialized + briefing->snapshot_size;
	Snapshot snapshot = RestoreSnapshot(serialized);

	if (!server.is_auxiliary)
		RestoreTransactionSnapshot(snapshot, server.mailbox->coordinator);
	PushActiveSnapshot(snapshot);
	PG_TRY();
	{
		evaluator_answer(briefing, briefing->map_size ? (const PartitionMap *) map : NULL, body,
						 message + briefing->size - body, send_to_queue, NULL);
	}
	PG_CATCH();
	{
		if (geterrcode() == ERRCODE_OUT_OF_MEMORY)
			evaluator_blame_heaviest();
		PG_RE_THROW();
	}
	PG_END_TRY();
	PopActiveSnapshot();
}

static void
begin_following(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, "preparing to take over");
	PushActiveSnapshot(GetTransactionSnapshot());
	server.is_auxiliary = true;
	send_to_queue(&(Reply){DT_NOEND, true, .nentries = -1, .ninterests = -1}, NULL, 0, NULL);
}

static void
follow(char *message)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	AcceptInvalidationMessages();
	answer(message);
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
}

static void
serve(char *message)
{
	if (server.is_auxiliary)
	{
		PopActiveSnapshot();
		CommitTransactionCommand();
		server.is_auxiliary = false;
	}
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, "evaluating");
	answer(message);
	CommitTransactionCommand();
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}

void
tornado_evaluator_main(Datum segment)
{
	dsm_segment *shared = dsm_attach(DatumGetUInt32(segment));
	Mailbox *mailbox = shared ? dsm_segment_address(shared) : NULL;
	shm_mq_handle *briefings;

	if (!mailbox)
		proc_exit(0);
	MemoryContextSwitchTo(TopMemoryContext);
	shm_mq_set_receiver(mailbox_briefings(mailbox), MyProc);
	shm_mq_set_sender(mailbox_replies(mailbox), MyProc);
	briefings = shm_mq_attach(mailbox_briefings(mailbox), shared, NULL);
	server.mailbox = mailbox;
	server.replies = shm_mq_attach(mailbox_replies(mailbox), shared, NULL);
	worker_connect(mailbox->database);
	catalog_scan_lock = AccessShareLock;
	evaluator_start(mailbox->slot, mailbox->is_auxiliary);
	if (mailbox->is_auxiliary)
		begin_following();
	for (;;)
	{
		void *message;
		Size size;
		shm_mq_result result = shm_mq_receive(briefings, &size, &message, true);

		if (result == SHM_MQ_DETACHED)
			proc_exit(0);
		worker_check_signals();
		if (result != SHM_MQ_SUCCESS)
			worker_sleep(-1);
		else if (server.is_auxiliary && ((const Briefing *) message)->muted)
			follow(message);
		else
			serve(message);
	}
}
