/*
 * evaluator.c
 *	  Runs the pipelines of one slot, in a worker of its own or in the coordinator.
 *
 * An evaluator owns nothing durable.  All that it holds it has been told by the coordinator or has
 * read from tables, so after any failure it is thrown away and the round is run again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shm_mq.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "engine/evaluator.h"
#include "engine/monitor.h"
#include "engine/worker.h"
#include "operator/queries.h"

/* Results go out in messages of about this size. */
#define REPLY_SIZE (64 * 1024)

/* What a round of ordinary size needs is kept from one to the next. */
#define ROUND_MEMORY ((Size) 4 * 1024 * 1024)

typedef struct Running
{
	int64 shape;
	Pipeline *pipeline; /* NULL until it is made */
	bool has_queries;	/* in this round */
} Running;

static struct
{
	HTAB *running;
	bool interests_changed;
	uint64 invalidations;
	Round round; /* its serial, wall and clocks carry over */
} evaluator;

/* With a relation, or else with a function's hash value. */
static void
invalidate(bool is_relation, uint32 value)
{
	HASH_SEQ_STATUS scan;
	const Running *running;

	evaluator.invalidations++;
	hash_seq_init(&scan, evaluator.running);
	while ((running = hash_seq_search(&scan)))
		if (running->pipeline && is_relation)
			pipeline_relation_changed(running->pipeline, value);
		else if (running->pipeline)
			pipeline_function_changed(running->pipeline, value);
}

static void
on_relation_change(Datum arg, Oid relation)
{
	invalidate(true, relation);
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	invalidate(false, cache == PROCOID ? hash : 0);
}

void
evaluator_start(int slot)
{
	static const int caches[] = {PROCOID, AUTHOID, AUTHMEMROLEMEM, NAMESPACEOID};
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Running)};

	evaluator.running = hash_create("tornado pipelines", 16, &control, HASH_ELEM | HASH_BLOBS);
	evaluator.round.slot = slot;
	evaluator.round.wall = DT_NOBEGIN;
	evaluator.round.context = AllocSetContextCreate(TopMemoryContext, "tornado round", ROUND_MEMORY,
													ALLOCSET_DEFAULT_INITSIZE, ROUND_MEMORY);
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	for (size_t i = 0; i < lengthof(caches); i++)
		CacheRegisterSyscacheCallback(caches[i], on_catalog_change, (Datum) 0);
	monitor_join(slot);
}

/* Have a pipeline for a shape that a query comes to; one that it only leaves needs none. */
static void
summon(int64 shape, bool comes)
{
	Running *running;
	bool found;

	if (shape == 0)
		return;
	running = hash_search(evaluator.running, &shape, comes ? HASH_ENTER : HASH_FIND, &found);
	if (running && !found)
		running->pipeline = NULL;
	if (running)
		running->has_queries = true;
}

static Change
read_change(const Record *record, const LayoutSet *layouts, const PartRecord *part)
{
	Change change = {record->order, record->kind, record->relation, part->part.position};

	if (record->kind == RECORD_PART)
		change.value = part->part.at;
	else
		change.position.record += record->order - part->header.order - 1;
	if (record->kind == RECORD_CLOCK || record->kind == RECORD_MODEL)
		change.value = ((const ValueRecord *) record)->value;
	if (record->kind == RECORD_ENDED)
	{
		change.value = ((const EndedRecord *) record)->query;
		change.version = ((const EndedRecord *) record)->version;
	}
	change.old_row = layout_set_read(layouts, record_old_image(record));
	change.new_row = layout_set_read(layouts, record_new_image(record));
	return change;
}

/* The first record is a RECORD_PART.  Returns the number of rows. */
static int
read_changes(Round *round, const char *records, Size size)
{
	const PartRecord *part = (const PartRecord *) records;
	LayoutSet layouts = {0};
	int nrecords = 0;
	int nrows = 0;

	for (Size offset = 0; offset < size; offset += ITEM_SIZE(records + offset))
		nrecords++;
	round->changes = palloc(sizeof(Change) * nrecords);
	round->nchanges = 0;
	round->relations = NIL;
	for (Size offset = 0; offset < size; offset += ITEM_SIZE(records + offset))
	{
		const Record *record = (const Record *) (records + offset);
		Change *change = &round->changes[round->nchanges];

		if (record->kind == RECORD_LAYOUT)
		{
			layout_set_add(&layouts, (const LayoutRecord *) record);
			continue;
		}
		if (record->kind == RECORD_PART)
			part = (const PartRecord *) record;
		*change = read_change(record, &layouts, part);
		round->nchanges++;
		if (change->relation == QUERY_RELATION && (change->old_row || change->new_row))
		{
			summon(shape_of_row(change->old_row), false);
			summon(shape_of_row(change->new_row), true);
		}
		else if (record->kind != RECORD_PART)
		{
			round->relations = list_append_unique_oid(round->relations, change->relation);
			nrows += change->old_row || change->new_row;
		}
	}
	return nrows;
}

/* Bring the clocks to the end of the round, which is the start of the next. */
static void
pass_clocks(Round *round)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	round->wall = round->changes[round->nchanges - 1].value;
	for (int i = 0; i < round->nchanges; i++)
	{
		const Change *change = &round->changes[i];
		EventClock *clock = NULL;
		ListCell *cell;

		if (change->kind != RECORD_CLOCK)
			continue;
		foreach(cell, round->clocks)
			if (((EventClock *) lfirst(cell))->relation == change->relation)
				clock = lfirst(cell);
		if (!clock)
			round->clocks = lappend(round->clocks, clock = palloc(sizeof(EventClock)));
		*clock = (EventClock){change->relation, change->value};
	}
	MemoryContextSwitchTo(caller);
}

/* A list, since invalidations that come meanwhile scan the hash table too, in subtransactions. */
static List *
all_running(void)
{
	HASH_SEQ_STATUS scan;
	Running *running;
	List *all = NIL;

	hash_seq_init(&scan, evaluator.running);
	while ((running = hash_seq_search(&scan)))
		all = lappend(all, running);
	return all;
}

static void
run_pipeline(Running *running, const Round *round, Reply *reply)
{
	Pipeline *pipeline = running->pipeline;

	if (!pipeline)
	{
		uint64 invalidations = evaluator.invalidations;

		pipeline = running->pipeline = pipeline_create(running->shape);
		if (evaluator.invalidations != invalidations)
			pipeline_relation_changed(pipeline, InvalidOid);
		evaluator.interests_changed = true;
	}
	pipeline_run(pipeline, round, running->has_queries);
	running->has_queries = false;
	if (pipeline_is_empty(pipeline))
	{
		(void) hash_search(evaluator.running, &running->shape, HASH_REMOVE, NULL);
		pipeline_destroy(pipeline);
		evaluator.interests_changed = true;
		return;
	}
	reply->due = Min(reply->due, pipeline_due(pipeline));
	reply->is_timed |= pipeline_is_timed(pipeline);
}

static void
send_results(Spool *results, ReplySender sender, void *arg)
{
	const Reply more = {0};
	uint64 position = 0;
	StringInfoData body;
	const char *item;

	initStringInfo(&body);
	do
	{
		item = spool_read(results, &position);
		if (item)
			appendBinaryStringInfo(&body, item, (int) ITEM_SIZE(item));
		if (body.len >= (item ? REPLY_SIZE : 1))
		{
			sender(&more, body.data, body.len, arg);
			resetStringInfo(&body);
		}
	} while (item);
}

static void
send_last(Reply *reply, ReplySender sender, void *arg)
{
	List *interests = NIL;
	StringInfoData body;
	ListCell *cell;

	initStringInfo(&body);
	foreach(cell, evaluator.interests_changed ? all_running() : NIL)
		interests = pipeline_interests(((Running *) lfirst(cell))->pipeline, interests);
	foreach(cell, interests)
		appendBinaryStringInfo(&body, lfirst(cell), sizeof(Interest));
	reply->has_interests = evaluator.interests_changed;
	evaluator.interests_changed = false;
	sender(reply, body.data, body.len, arg);
}

void
evaluator_answer(const Briefing *briefing, const char *records, Size size, const void *map,
				 ReplySender sender, void *arg)
{
	Round *round = &evaluator.round;
	MemoryContext caller = MemoryContextSwitchTo(round->context);
	TimestampTz start = GetCurrentTimestamp();
	Reply reply = {DT_NOEND, true};
	int nrows = read_changes(round, records, size);
	ListCell *cell;

	round->serial++;
	round->forced = briefing->forced;
	round->nslots = briefing->nslots;
	round->map = map;
	round->results = spool_create();
	foreach(cell, all_running())
		run_pipeline(lfirst(cell), round, &reply);
	pass_clocks(round);
	monitor_count(nrows, start);
	send_results(round->results, sender, arg);
	send_last(&reply, sender, arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(round->context);
}

/* Without its coordinator an evaluator has no purpose; that is no error. */
static void
send_to_queue(const Reply *reply, const void *body, Size size, void *queue)
{
	shm_mq_iovec parts[] = {{(const char *) reply, MAXALIGN(sizeof(Reply))}, {body, size}};

	if (shm_mq_sendv(queue, parts, lengthof(parts), false, reply->is_last) != SHM_MQ_SUCCESS)
		proc_exit(0);
}

static void
serve(const Mailbox *mailbox, char *message, Size size, shm_mq_handle *replies)
{
	const Briefing *briefing = (const Briefing *) message;
	char *map = message + MAXALIGN(sizeof(Briefing));
	char *serialized = map + briefing->map_size;
	const char *records = serialized + briefing->snapshot_size;
	Snapshot snapshot;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, "evaluating");
	snapshot = RestoreSnapshot(serialized);
	RestoreTransactionSnapshot(snapshot, mailbox->coordinator);
	PushActiveSnapshot(snapshot);
	evaluator_answer(briefing, records, message + size - records, map, send_to_queue, replies);
	PopActiveSnapshot();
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
	shm_mq_handle *replies;

	if (!mailbox)
		proc_exit(0);
	MemoryContextSwitchTo(TopMemoryContext);
	shm_mq_set_receiver(mailbox_briefings(mailbox), MyProc);
	shm_mq_set_sender(mailbox_replies(mailbox), MyProc);
	briefings = shm_mq_attach(mailbox_briefings(mailbox), shared, NULL);
	replies = shm_mq_attach(mailbox_replies(mailbox), shared, NULL);
	worker_connect(mailbox->database);
	evaluator_start(mailbox->slot);
	for (;;)
	{
		void *message;
		Size size;
		shm_mq_result result = shm_mq_receive(briefings, &size, &message, true);

		if (result == SHM_MQ_DETACHED)
			proc_exit(0);
		worker_check_signals();
		if (result == SHM_MQ_SUCCESS)
			serve(mailbox, message, size, replies);
		else
			worker_sleep(-1);
	}
}
