/*
 * pipeline.c
 *	  A shape's plan at work in one evaluator: its life, and what the engine asks of it.
 *
 * Each pipeline goes through a round's changes by itself, as its owner.  That way the role and the
 * settings are switched once a round, and its own data stay in the processor's caches.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/settings.h"
#include "meaning/meaning.h"
#include "operator/drive.h"
#include "operator/join/meter.h"
#include "operator/join/placement.h"
#include "operator/join/queries.h"
#include "operator/output.h"
#include "operator/sieve.h"
#include "operator/watch.h"

/* Make the tree for a plan, which is in CurrentMemoryContext. */
static void
plant(Pipeline *pipeline, const ShapePlan *plan)
{
	int nattributes = list_length(plan->attributes) + 1;
	ListCell *cell;

	sieve_remove(pipeline);
	pipeline->tree_context = CurrentMemoryContext;
	pipeline->plan = plan;
	pipeline->nodes = pipeline->readers = NIL;
	pipeline->is_loaded = pipeline->is_unsettled = false;
	pipeline->arguments = palloc(sizeof(Datum) * nattributes);
	pipeline->argument_nulls = palloc(sizeof(bool) * nattributes);
	pipeline->seen = palloc(sizeof(TimestampTz) * list_length(plan->clocks));
	pipeline->now = palloc0(sizeof(TimestampTz) * list_length(plan->clocks));
	pipeline->root = output_create(pipeline, plan->general ? general_create(pipeline)
														   : op_create(pipeline, plan->root));
	foreach(cell, plan->general ? pipeline->root->children : pipeline->nodes)
		if (((OpNode *) lfirst(cell))->methods->apply)
			pipeline->readers = lappend(pipeline->readers, lfirst(cell));
	pipeline->watch = watch_create(plan);
}

static MemoryContext
enter_new_tree(const Pipeline *pipeline)
{
	return MemoryContextSwitchTo(
		AllocSetContextCreate(pipeline->context, "tornado tree", ALLOCSET_SMALL_SIZES));
}

static void
build(void *arg)
{
	Pipeline *pipeline = arg;
	MemoryContext caller = enter_new_tree(pipeline);

	blame_check(pipeline->identity.suspect);
	plant(pipeline, plan_to_run(pipeline->shape));
	MemoryContextSwitchTo(caller);
}

/* One pipeline runs at a time, and there may be thousands. */
static MemoryContext
shared_scratch(void)
{
	static MemoryContext scratch;

	if (!scratch)
		scratch = AllocSetContextCreate(TopMemoryContext, "tornado change", ALLOCSET_DEFAULT_SIZES);
	return scratch;
}

/* A shape that is retired has only queries that are about to be unregistered. */
Pipeline *
pipeline_create(int64 shape)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado pipeline", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Pipeline *pipeline = palloc0(sizeof(Pipeline));

	pipeline->id = shape;
	pipeline->context = context;
	pipeline->scratch = shared_scratch();
	pipeline->shape = shape_load(shape);
	if (!pipeline->shape)
		pipeline->failure = shape_is_retired(shape) ? NULL : DEFINITION_GONE;
	else
	{
		pipeline->identity = shape_identity(pipeline->shape);
		pipeline->identity.suspect = (Suspect){SUSPECT_SHAPE, shape};
		guard_enter(&pipeline->identity);
		if (!guard_run(build, pipeline))
		{
			pipeline->plan = NULL;
			pipeline->yield = watchdog.yield;

			/* It may have been retired since it was read, by the command that dropped its table. */
			if (!pipeline->yield && OidIsValid(pipeline->shape->function) &&
				!shape_is_retired(shape))
				pipeline->failure = pstrdup(guard_error.message);
		}
		guard_leave();
	}
	MemoryContextSwitchTo(caller);
	return pipeline;
}

void
pipeline_destroy(Pipeline *pipeline)
{
	sieve_remove(pipeline);
	MemoryContextDelete(pipeline->context);
}

int64
pipeline_memory(const Pipeline *pipeline)
{
	return (int64) MemoryContextMemAllocated(pipeline->context, true);
}

void
pipeline_evict(Pipeline *pipeline)
{
	pipeline->is_evicted = true;
}

bool
pipeline_is_empty(const Pipeline *pipeline)
{
	return !pipeline->plan || queries_count(pipeline->queries) == 0;
}

bool
pipeline_is_timed(const Pipeline *pipeline)
{
	return pipeline->plan->clocks && pipeline->plan->holds_results;
}

TimestampTz
pipeline_due(const Pipeline *pipeline)
{
	return Min(drive_due(pipeline), meter_survey_due(pipeline->queries));
}

void
pipeline_add_interests(const Pipeline *pipeline, StringInfo interests)
{
	ListCell *cell;

	foreach(cell, pipeline->shape->followed)
	{
		Interest interest = placement_interest(pipeline->queries, lfirst_oid(cell));

		appendBinaryStringInfo(interests, (const char *) &interest, sizeof(Interest));
	}
}

void
pipeline_add_entries(const Pipeline *pipeline, SampleSet *entries)
{
	samples_add(entries, pipeline->queries->survey.entries, pipeline->queries->survey.count);
}

/* Another plan may put the queries on other evaluators, so this one cannot go on by itself. */
static void
run_changes(void *arg)
{
	Pipeline *pipeline = arg;

	if (pipeline->is_evicted)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg(WORKER_MEMORY_MESSAGE));
	if (watch_is_stale(pipeline->watch))
	{
		if (!watch_confirm(pipeline))
			guard_give_up();
		sieve_remove(pipeline);
		if (pipeline->plan->general)
			general_outdate(op_child(pipeline->root, 0));
	}
	drive_changes(pipeline, pipeline->round->changes, false);
}

/*
 * Does it hold rows that the strategy general would not?  Then one evaluator has all its queries.
 */
static bool
can_fall_back(const Pipeline *pipeline)
{
	return !pipeline->yield && !pipeline->plan->general && !plan_is_single_join(pipeline->plan) &&
		   !pipeline->round->muted && strcmp(guard_error.message, WORKER_MEMORY_MESSAGE) == 0;
}

/* Replace the tree by one that runs the executor, and go on from the change at hand. */
static void
fall_back(void *arg)
{
	Pipeline *pipeline = arg;
	MemoryContext old_tree = pipeline->tree_context;
	MatchJoin *old_queries = pipeline->queries;
	MemoryContext caller = enter_new_tree(pipeline);

	ereport(LOG,
			errmsg("tornado runs the queries of shape_" INT64_FORMAT " with the strategy general",
				   pipeline->id),
			errdetail("%s", STATE_TOO_LARGE), errhidestmt(true));
	pipeline->is_evicted = false;
	plant(pipeline, plan_general(pipeline->shape, STATE_TOO_LARGE));
	MemoryContextSwitchTo(caller);
	queries_take_over(pipeline->queries, old_queries);
	MemoryContextDelete(old_tree);
	drive_changes(pipeline, pipeline->change, true);
}

/* Without a plan, each query that comes to the shape from this change on fails. */
static void
refuse_queries(const Pipeline *pipeline, const Round *round, const Change *first)
{
	for (const Change *change = first; change < round->changes + round->nchanges; change++)
		if (pipeline->failure && change->relation == QUERY_RELATION &&
			shape_of_row(change->new_row) == pipeline->id)
			result_write(round->results, &(QueryResult){.change = change->number,
														.kind = RESULT_FAILED,
														.query = query_of_row(change->new_row),
														.data = pipeline->failure,
														.length = (int) strlen(pipeline->failure),
														.moment = DT_NOEND});
}

/* Is there anything for it in the round? */
static bool
is_concerned(const Pipeline *pipeline, const Round *round)
{
	List *relations = pipeline->is_sieved && sieve_found_none(pipeline) && !pipeline->plan->clocks
						  ? round->unsieved
						  : round->relations;
	ListCell *cell;

	if (pipeline->is_evicted || watch_is_stale(pipeline->watch) ||
		(round->forced && pipeline->plan->general) ||
		list_member_oid(round->relations, QUERY_RELATION) ||
		pipeline_due(pipeline) <= round->changes[round->nchanges - 1].value)
		return true;
	foreach(cell, pipeline->shape->followed)
		if (list_member_oid(relations, lfirst_oid(cell)))
			return true;
	return false;
}

static bool
try_to_run(Pipeline *pipeline, void (*run)(void *))
{
	Spool *results = pipeline->round->results;

	if (guard_run(run, pipeline))
		return true;
	pipeline->yield = watchdog.yield;
	spool_truncate(results, Min(pipeline->mark, spool_size(results)));
	return false;
}

/* In a new guard, since the old one would go on cancelling until the old tree's memory is free. */
static bool
try_to_fall_back(Pipeline *pipeline)
{
	guard_leave();
	guard_enter(&pipeline->identity);
	return try_to_run(pipeline, fall_back);
}

/* The queries of a retired shape are about to end anyway, and their tables may be gone. */
static void
fail(Pipeline *pipeline)
{
	/*
	 * An error proves nothing if the catalogs have changed under the plan since it was confirmed.
	 */
	if (!pipeline->yield && watch_is_stale(pipeline->watch) && !shape_is_retired(pipeline->id) &&
		!guard_error.fatal)
		pipeline->yield = YIELD_OUTDATED;
	if (pipeline->yield)
	{
		pipeline->plan = NULL;
		return;
	}
	if (!shape_is_retired(pipeline->id))
		pipeline->failure = MemoryContextStrdup(pipeline->context, guard_error.message);
	pipeline->number = pipeline->change->number;
	pipeline->moment = DT_NOEND;
	if (pipeline->failure)
		queries_tell_all(pipeline->queries, RESULT_FAILED, pipeline->failure);
	refuse_queries(pipeline, pipeline->round, pipeline->change);
	pipeline->plan = NULL;
}

/* An error that no operator has caught leaves the state in doubt, and fails all of the queries. */
void
pipeline_run(Pipeline *pipeline, const Round *round, bool has_queries)
{
	MemoryContext caller;
	TimestampTz start;
	int64 usecs;

	if (!pipeline->plan)
		refuse_queries(pipeline, round, round->changes);
	pipeline->is_sieved = pipeline->plan && sieve_begin(pipeline, round);
	if (!pipeline->plan || !(has_queries || is_concerned(pipeline, round)))
		return;
	caller = MemoryContextSwitchTo(pipeline->scratch);
	start = GetCurrentTimestamp();
	pipeline->round = round;
	pipeline->change = round->changes;
	pipeline->mark = spool_size(round->results);
	meaning_rewind();
	guard_enter(&pipeline->identity);
	if (!try_to_run(pipeline, run_changes) &&
		!(can_fall_back(pipeline) && try_to_fall_back(pipeline)))
		fail(pipeline);
	guard_leave();
	pipeline->reads_models |= meaning_was_consulted();
	usecs = Max(GetCurrentTimestamp() - start, 0);
	pipeline->account.usecs += usecs;
	if (!pipeline_is_empty(pipeline) && pipeline->queries->plan->placement == PLACED_WHOLE)
		round->meter->pinned += (double) usecs;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pipeline->scratch);
}
