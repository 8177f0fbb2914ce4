/*
 * evaluator.c
 *	  Runs the pipelines of one slot, in a worker of its own or in the coordinator.
 *
 * An evaluator owns nothing durable.  All that it holds it has been told by the coordinator or has
 * read from tables, so after any failure it is thrown away and the round is run again.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "engine/accounts.h"
#include "engine/evaluator.h"
#include "engine/known.h"
#include "engine/monitor.h"
#include "engine/patience.h"
#include "engine/setback.h"
#include "engine/worker.h"
#include "operator/join/cache.h"
#include "operator/join/queries.h"
#include "operator/sieve.h"

/* Results go out in messages of about this size. */
#define REPLY_SIZE (64 * 1024)

/* What a round of ordinary size needs is kept from one to the next. */
#define ROUND_MEMORY ((Size) 4 * 1024 * 1024)

/* Of pipelines.  Fewer are quicker each by itself than behind a sieve. */
#define CROWD 3

#define ACCOUNTS_MS 1000

/* Such a round has loaded tables, whose growing arrays leave holes that no later round fills. */
#define LONG_ROUND_MS 200

/* At most so many go with a reply. */
#define WORK_SAMPLES 256
#define ENTRY_SAMPLES 1024

typedef struct Running
{
	int64 shape;
	Pipeline *pipeline; /* NULL until it is made */
	bool has_queries;	/* in this round */
	Debt debt;
} Running;

static struct
{
	HTAB *running;
	bool interests_changed;
	uint64 invalidations;
	Round round; /* its serial, wall and clocks carry over */
	PartitionMap map;
	Meter meter;
	SampleSet entries;
	Suspect heaviest; /* the shape with the most results in this round */
	int64 heaviest_bytes;
	const Briefing *briefing; /* that is being answered */
	TimestampTz accounted;
	List *yields; /* Replies, of this round */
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
evaluator_start(int slot, bool is_auxiliary)
{
	static const int caches[] = {PROCOID, AUTHOID, AUTHMEMROLEMEM, NAMESPACEOID};
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Running)};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	evaluator.running = hash_create("tornado pipelines", 16, &control, HASH_ELEM | HASH_BLOBS);
	samples_init(&evaluator.meter.placed, WORK_SAMPLES);
	samples_init(&evaluator.entries, ENTRY_SAMPLES);
	evaluator.round.slot = slot;
	evaluator.round.map = &evaluator.map;
	evaluator.round.meter = &evaluator.meter;
	evaluator.round.wall = DT_NOBEGIN;
	evaluator.round.context = AllocSetContextCreate(TopMemoryContext, "tornado round", ROUND_MEMORY,
													ALLOCSET_DEFAULT_INITSIZE, ROUND_MEMORY);
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	for (size_t i = 0; i < lengthof(caches); i++)
		CacheRegisterSyscacheCallback(caches[i], on_catalog_change, (Datum) 0);
	monitor_join(slot, is_auxiliary);

	/* Planning locks a view before its table, and ALTER TABLE after.  The round is to give way. */
	SetConfigOption("deadlock_timeout", "100ms", PGC_SUSET, PGC_S_OVERRIDE);
	MemoryContextSwitchTo(caller);
}

static void
stop_running(int64 shape)
{
	const Running *running = hash_search(evaluator.running, &shape, HASH_REMOVE, NULL);

	if (running && running->pipeline)
		pipeline_destroy(running->pipeline);
	evaluator.interests_changed = true;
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
		*running = (Running){shape};
	if (running)
		running->has_queries = true;
}

static Change
read_change(const Record *record, const LayoutSet *layouts, const PartRecord *part)
{
	Change change = {record->order, record->kind, record->relation, part->part.position, record};

	if (record->kind == RECORD_PART)
		change.value = part->part.at;
	else
		change.position.record += record->order - part->header.order - 1;
	if (record->kind == RECORD_CLOCK || record->kind == RECORD_MODEL ||
		record->kind == RECORD_DROPPED)
		change.value = ((const ValueRecord *) record)->value;
	if (record->kind == RECORD_ENDED)
	{
		change.value = ((const EndedRecord *) record)->query;
		change.version = ((const EndedRecord *) record)->version;
	}
	change.old_row = layout_set_read(layouts, record_old_image(record));
	change.new_row = layout_set_read(layouts, record_new_image(record));
	if (record->kind == RECORD_UPDATE)
		for (const Image *image = image_after(record_new_image(record));
			 (const char *) image < (const char *) record + record->size;
			 image = image_after(image))
			change.earlier_rows = lappend(change.earlier_rows, layout_set_read(layouts, image));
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
		else if (record->kind == RECORD_DROPPED)
			stop_running(change->value);
		else if (record->kind != RECORD_PART)
		{
			round->relations = list_append_unique_oid(round->relations, change->relation);
			nrows += change->old_row || change->new_row;
		}
	}
	return nrows;
}

static void
set_clock(Round *round, EventClock value)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	EventClock *clock = NULL;
	ListCell *cell;

	foreach(cell, round->clocks)
		if (((EventClock *) lfirst(cell))->relation == value.relation)
			clock = lfirst(cell);
	if (!clock)
		round->clocks = lappend(round->clocks, clock = palloc(sizeof(EventClock)));
	*clock = value;
	MemoryContextSwitchTo(caller);
}

/* Bring the clocks to the end of the round, which is the start of the next. */
static void
pass_clocks(Round *round)
{
	round->wall = round->changes[round->nchanges - 1].value;
	for (int i = 0; i < round->nchanges; i++)
		if (round->changes[i].kind == RECORD_CLOCK)
			set_clock(round, (EventClock){round->changes[i].relation, round->changes[i].value});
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

/* What a muted evaluator gives up, the active ones may well go on with. */
static void
note_yield(const Pipeline *pipeline, Reply *reply)
{
	Reply *notice = palloc(sizeof(Reply));

	*notice = (Reply){.yielded = pipeline->id, .yield = pipeline->yield};
	evaluator.yields = lappend(evaluator.yields, notice);
	reply->has_failed |= evaluator.round.muted;
	patience_note_yield(pipeline->yield);
}

static void
run_pipeline(Running *running, const Round *round, Reply *reply)
{
	Pipeline *pipeline = running->pipeline;
	int64 bytes = -(int64) spool_size(round->results);
	int64 usecs;

	if (!pipeline)
	{
		uint64 invalidations = evaluator.invalidations;

		pipeline = running->pipeline = pipeline_create(running->shape);
		if (evaluator.invalidations != invalidations)
			pipeline_relation_changed(pipeline, InvalidOid);

		/* It may have read the shape before a command, and its tables after. */
		if (evaluator.invalidations != invalidations && pipeline->failure)
		{
			running->pipeline = NULL;
			pipeline_destroy(pipeline);
			pipeline = running->pipeline = pipeline_create(running->shape);
			pipeline_relation_changed(pipeline, InvalidOid);
		}
		evaluator.interests_changed = true;
	}
	usecs = -pipeline->account.usecs;
	patience_begin_run(&running->debt);
	pipeline_run(pipeline, round, running->has_queries);
	patience_end_run(&running->debt, usecs + pipeline->account.usecs);
	running->has_queries = false;
	bytes += (int64) spool_size(round->results);
	if (bytes > evaluator.heaviest_bytes)
	{
		evaluator.heaviest = (Suspect){SUSPECT_SHAPE, running->shape};
		evaluator.heaviest_bytes = bytes;
	}
	if (pipeline->yield)
		note_yield(pipeline, reply);
	if (pipeline_is_empty(pipeline))
	{
		stop_running(running->shape);
		return;
	}
	reply->due = Min(reply->due, pipeline_due(pipeline));
	reply->shape = shapes_together(reply->shape, running->shape);
	reply->is_timed |= pipeline_is_timed(pipeline);
}

/* If the pipelines hold more than they may, their caches go, and then the largest of them. */
static void
limit_memory(void)
{
	Pipeline *largest = NULL;
	int64 most = 0;
	int64 total = 0;
	ListCell *cell;

	if (tornado_worker_memory == 0 || monitor_memory() <= worker_memory_bytes())
		return;
	caches_empty();
	foreach(cell, all_running())
	{
		Pipeline *pipeline = ((Running *) lfirst(cell))->pipeline;
		int64 memory = pipeline ? pipeline_memory(pipeline) : 0;

		total += memory;
		largest = memory > most ? pipeline : largest;
		most = Max(most, memory);
	}
	if (total > worker_memory_bytes())
		pipeline_evict(largest);
}

/* In the round's context, where it leaves the results.  Returns the number of rows. */
static int
run_round(const char *records, Size size, Reply *reply)
{
	Round *round = &evaluator.round;
	int nrows = read_changes(round, records, size);
	ListCell *cell;

	round->serial++;
	round->results = spool_create();
	reply->due = DT_NOEND;
	reply->is_timed = false;
	reply->shape = NO_SHAPE;
	evaluator.yields = NIL;
	limit_memory();
	round->is_crowded = hash_get_num_entries(evaluator.running) >= CROWD;
	sieve_round(round);
	patience_begin(evaluator.briefing,
				   evaluator.briefing->is_shared || hash_get_num_entries(evaluator.running) > 1,
				   nrows > 0);
	foreach(cell, all_running())
		run_pipeline(lfirst(cell), round, reply);
	patience_end();
	pass_clocks(round);
	reply->has_failed |= round->muted && spool_size(round->results) > 0;
	return nrows;
}

/* Run records as a round that lies before all that waits in the inbox. */
static void
run_beforehand(char *records, Size size, void *reply)
{
	MemoryContext caller = MemoryContextSwitchTo(evaluator.round.context);
	PartRecord part = {{sizeof(PartRecord), 0, RECORD_PART}, {.at = evaluator.round.wall}};
	char *all = palloc(size + 2 * sizeof(PartRecord));

	memcpy(all, &part, sizeof(PartRecord));
	memcpy(all + sizeof(PartRecord), records, size);
	memcpy(all + sizeof(PartRecord) + size, &part, sizeof(PartRecord));
	(void) run_round(all, size + 2 * sizeof(PartRecord), reply);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(evaluator.round.context);
}

/* Forget everything, and read this slot's share from the tables. */
static void
load_share(TimestampTz wall, const EventClock *clocks, Size nclocks, Reply *reply)
{
	ValueRecord reload = {{sizeof(ValueRecord), 0, RECORD_RELOAD, QUERY_RELATION}};
	ListCell *cell;

	foreach(cell, all_running())
		stop_running(((Running *) lfirst(cell))->shape);
	evaluator.round.wall = wall;
	for (Size i = 0; i < nclocks; i++)
		set_clock(&evaluator.round, clocks[i]);
	lane_members_load(GetActiveSnapshot());
	known_queries(NIL, run_beforehand, reply);
	run_beforehand((char *) &reload, sizeof(reload), reply);
}

static void
send_results(Spool *results, ReplySender sender, void *arg)
{
	const Reply more = {0};
	uint64 position = 0;
	StringInfoData body;
	const char *item;

	initStringInfo(&body);
	while ((item = spool_read(results, &position)))
	{
		if (ITEM_SIZE(item) >= REPLY_SIZE)
		{
			Reply warning = {.next_query = result_query(result_key(item)),
							 .next_size = ITEM_SIZE(item)};

			sender(&warning, body.data, body.len, arg);
			sender(&more, item, ITEM_SIZE(item), arg);
			resetStringInfo(&body);
			continue;
		}
		appendBinaryStringInfo(&body, item, (int) ITEM_SIZE(item));
		if (body.len >= REPLY_SIZE)
		{
			sender(&more, body.data, body.len, arg);
			resetStringInfo(&body);
		}
	}
	if (body.len > 0)
		sender(&more, body.data, body.len, arg);
}

static void
append_samples(StringInfo body, const SampleSet *set, int32 *count)
{
	*count = set->count;
	appendBinaryStringInfo(body, (const char *) set->items, (int) sizeof(Sample) * set->count);
}

static void
send_last(Reply *reply, ReplySender sender, void *arg)
{
	StringInfoData body;
	ListCell *cell;

	initStringInfo(&body);
	reply->nentries = reply->ninterests = -1;
	if (!evaluator.round.muted)
	{
		reply->pinned = evaluator.meter.pinned;
		append_samples(&body, &evaluator.meter.placed, &reply->nsamples);
	}
	if (evaluator.meter.has_survey || evaluator.interests_changed)
	{
		samples_clear(&evaluator.entries);
		foreach(cell, all_running())
			pipeline_add_entries(((Running *) lfirst(cell))->pipeline, &evaluator.entries);
		append_samples(&body, &evaluator.entries, &reply->nentries);
	}
	if (evaluator.interests_changed)
	{
		int start = body.len;

		foreach(cell, all_running())
			pipeline_add_interests(((Running *) lfirst(cell))->pipeline, &body);
		reply->ninterests = (body.len - start) / (int) sizeof(Interest);
	}
	evaluator.interests_changed = false;
	sender(reply, body.data, body.len, arg);
}

static void
publish_accounts(TimestampTz now)
{
	List *pipelines = all_running();
	ListCell *cell;

	foreach(cell, pipelines)
		lfirst(cell) = ((Running *) lfirst(cell))->pipeline;
	accounts_publish(pipelines);
	evaluator.accounted = now;
}

void
evaluator_answer(const Briefing *briefing, const PartitionMap *map, const char *body, Size size,
				 ReplySender sender, void *arg)
{
	Round *round = &evaluator.round;
	MemoryContext caller = CurrentMemoryContext;
	TimestampTz start = GetCurrentTimestamp();
	Reply reply = {.is_last = true};
	int nrows = 0;
	ListCell *cell;

	if (map)
		evaluator.map = *map;
	round->forced = briefing->forced;
	evaluator.briefing = briefing;
	round->muted = briefing->muted;
	round->nslots = briefing->nslots;
	evaluator.meter = (Meter){evaluator.meter.placed};
	samples_clear(&evaluator.meter.placed);
	if (briefing->loads)
		load_share(briefing->wall, (const EventClock *) body, size / sizeof(EventClock), &reply);
	MemoryContextSwitchTo(round->context);
	if (!briefing->loads)
		nrows = run_round(body, size, &reply);
	if (round->muted)
		monitor_count(0, 0, start);
	else
	{
		monitor_count(nrows, evaluator.meter.total + (int64) evaluator.meter.pinned, start);
		foreach(cell, evaluator.yields)
			sender(lfirst(cell), NULL, 0, arg);
		send_results(round->results, sender, arg);
	}
	if (round->forced || own_lane != MAIN_LANE ||
		TimestampDifferenceExceeds(evaluator.accounted, start, ACCOUNTS_MS))
		publish_accounts(start);
	send_last(&reply, sender, arg);
	evaluator.heaviest_bytes = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(round->context);
	if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), LONG_ROUND_MS))
		worker_give_back_memory();
}

void
evaluator_blame_heaviest(void)
{
	if (evaluator.heaviest_bytes < HEAVY_BYTES)
		return;
	blame_watch(&evaluator.heaviest);
	blame_note("its results could not be delivered: out of memory");
	blame_watch(NULL);
}
