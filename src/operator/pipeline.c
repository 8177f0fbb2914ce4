/*
 * pipeline.c
 *	  A shape's plan at work in one evaluator.
 *
 * Each pipeline goes through a round's changes by itself, as its owner.  That way the role and the
 * settings are switched once a round, and its own data stay in the processor's caches.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "base/settings.h"
#include "base/watchdog.h"
#include "meaning/meaning.h"
#include "operator/general.h"
#include "operator/meter.h"
#include "operator/nearest.h"
#include "operator/placement.h"
#include "operator/queries.h"
#include "operator/store.h"
#include "operator/window.h"
#include "stream/clock.h"

#define DEFINITION_GONE "the definition of the query is gone"

static uint32
function_hash(Oid function)
{
	return GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function));
}

/* A policy, or a function that is not in C, may call any other. */
static void
watch_functions(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	ListCell *cell;

	pipeline->watches_all = plan->has_policies;
	foreach(cell, plan->survey->functions)
	{
		Oid function = lfirst_oid(cell);

		pipeline->watched = lappend_int(pipeline->watched, (int) function_hash(function));
		pipeline->watches_all |=
			!geo_owns_function(function) && get_func_namespace(function) != catalog_namespace();
	}
	pipeline->own_hash = function_hash(plan->shape->function);
}

static void
build(void *arg)
{
	Pipeline *pipeline = arg;
	const ShapePlan *plan;
	ListCell *cell;

	blame_check(pipeline->identity.suspect);
	plan = pipeline->plan = plan_to_run(pipeline->shape);
	frame_init(pipeline);
	for (int i = 0; i < plan->ninputs; i++)
		side_init(pipeline, i);
	output_init(pipeline, plan->shape->query->targetList);
	pipeline->parsers = palloc0(sizeof(FmgrInfo) * list_length(plan->shape->types));
	foreach(cell, plan->columns)
		if (((Column *) lfirst(cell))->kind == COLUMN_CLOCK)
			pipeline->clocks = lappend(pipeline->clocks, lfirst(cell));
	pipeline->seen = palloc(sizeof(TimestampTz) * list_length(pipeline->clocks));
	pipeline->turn_offsets = palloc0(sizeof(int64) * list_length(plan->conditions));
	if (plan->general)
		pipeline->general = general_create(pipeline);
	if (plan->bounds)
		window_reset(pipeline);
	if (plan->nearest)
		nearest_reset(pipeline);
	watch_functions(pipeline);
}

/* A shape that is retired has only queries that are about to be unregistered. */
Pipeline *
pipeline_create(int64 shape)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado pipeline", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Pipeline *pipeline = palloc0(sizeof(Pipeline));

	pipeline->id = shape;
	pipeline->context = context;
	pipeline->scratch = AllocSetContextCreate(context, "tornado change", ALLOCSET_DEFAULT_SIZES);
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
			if (OidIsValid(pipeline->shape->function))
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
	pipeline->is_evicted = pipeline->stale = true;
}

bool
pipeline_is_empty(const Pipeline *pipeline)
{
	return !pipeline->plan || rowset_count(store_rows(pipeline->sides[QUERIES].store)) == 0;
}

bool
pipeline_is_timed(const Pipeline *pipeline)
{
	return pipeline->plan->clock != 0;
}

/* A clock on event time runs with the wall clock while that is behind what the stream has seen. */
static TimestampTz
answer_due(const Pipeline *pipeline)
{
	TimestampTz due;

	if (pipeline->general)
		return general_due(pipeline->general);
	if (!pipeline_is_timed(pipeline))
		return DT_NOEND;
	due = pipeline->window ? window_due(pipeline->window) : nearest_due(pipeline);
	return due <= pipeline->seen[0] ? due : DT_NOEND;
}

TimestampTz
pipeline_due(const Pipeline *pipeline)
{
	return Min(answer_due(pipeline), meter_survey_due(pipeline));
}

void
pipeline_add_interests(const Pipeline *pipeline, StringInfo interests)
{
	ListCell *cell;

	foreach(cell, pipeline->plan->shape->followed)
	{
		Interest interest = placement_interest(pipeline, lfirst_oid(cell));

		appendBinaryStringInfo(interests, (const char *) &interest, sizeof(Interest));
	}
}

void
pipeline_add_entries(const Pipeline *pipeline, SampleSet *entries)
{
	samples_add(entries, pipeline->survey.entries, pipeline->survey.count);
}

void
pipeline_relation_changed(Pipeline *pipeline, Oid relation)
{
	pipeline->stale |=
		pipeline->plan &&
		(!OidIsValid(relation) || list_member_oid(pipeline->plan->survey->relations, relation));
}

void
pipeline_function_changed(Pipeline *pipeline, uint32 hash)
{
	bool is_called = list_member_int(pipeline->watched, (int) hash);

	pipeline->stale |=
		hash == 0 || hash == pipeline->own_hash || is_called || pipeline->watches_all;
	pipeline->redefined |= is_called;
}

/*
 * Planning raises an error if the owner has lost a privilege.  Another plan, after a policy or a
 * function was changed, may put the queries on other evaluators; so then all start anew.
 */
static void
revalidate(Pipeline *pipeline)
{
	const Shape *shape;

	pipeline->stale = false;
	shape = shape_load(pipeline->id);
	if (!shape && !shape_is_retired(pipeline->id))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg(DEFINITION_GONE));
	if (!shape || !OidIsValid(shape->function))
		return;
	if (shape->owner != pipeline->identity.role ||
		!same_strings(shape_identity(shape).settings, pipeline->identity.settings) ||
		!plan_equal(plan_to_run(shape), pipeline->plan) ||
		(pipeline->redefined && !pipeline->general))
		registry_start_over("the plan of a query has changed");
	if (pipeline->general && shape->changes)
		general_outdate(pipeline->general, true);
}

static void
set_clocks(Pipeline *pipeline)
{
	ListCell *cell;

	foreach(cell, pipeline->clocks)
	{
		int place = var_place((Expr *) ((Column *) lfirst(cell))->var);

		pipeline->values[place] =
			TimestampTzGetDatum(Min(pipeline->wall, pipeline->seen[foreach_current_index(cell)]));
		pipeline->nulls[place] = false;
	}
	if (pipeline->window)
		window_advance(pipeline->window);
	else if (pipeline_is_timed(pipeline))
		nearest_advance(pipeline);
}

static void
set_seen(Pipeline *pipeline, Oid relation, TimestampTz seen)
{
	ListCell *cell;

	foreach(cell, pipeline->clocks)
		if (((Column *) lfirst(cell))->clock == relation)
			pipeline->seen[foreach_current_index(cell)] = seen;
}

static void
start_clocks(Pipeline *pipeline)
{
	ListCell *cell;

	pipeline->wall = pipeline->round->wall;
	for (int i = 0; i < list_length(pipeline->clocks); i++)
		pipeline->seen[i] = DT_NOEND;
	foreach(cell, pipeline->round->clocks)
		set_seen(pipeline, ((EventClock *) lfirst(cell))->relation,
				 ((EventClock *) lfirst(cell))->seen);
	set_clocks(pipeline);
}

/* Read the sides of one relation anew, or all; and index them for the rows that are to come. */
static void
load_sides(Pipeline *pipeline, Oid relation)
{
	const ShapePlan *plan = pipeline->plan;
	ListCell *cell;

	for (int i = 1; i < plan->ninputs; i++)
		if (!pipeline->prepared || relation == QUERY_RELATION ||
			plan->inputs[i].relation == relation)
			side_load(&pipeline->sides[i]);
	pipeline->prepared = true;
	for (int i = 1; i < plan->ninputs; i++)
		foreach(cell, plan->inputs[i].master && plan->inputs[i].route ? plan->inputs[i].route->steps
																	  : NIL)
		{
			const Step *step = lfirst(cell);

			if (pipeline->sides[step->input].store)
				store_index(pipeline->sides[step->input].store, step);
		}
}

/* Deliver what was put off, as of just before the change at hand. */
static void
settle(Pipeline *pipeline, bool at_end)
{
	pipeline->number -= !at_end;
	if (pipeline->general && !pipeline->round->muted)
		general_flush(pipeline->general, at_end);
	if (pipeline->seekers)
		nearest_settle(pipeline);
	pipeline->number += !at_end;
}

static void
change_query(Pipeline *pipeline, const Change *change)
{
	bool leaves = shape_of_row(change->old_row) == pipeline->id;
	bool comes = shape_of_row(change->new_row) == pipeline->id;
	Side *queries = &pipeline->sides[QUERIES];
	int32 stored;

	if (leaves || comes)
		settle(pipeline, false);
	if (leaves)
		queries_remove(pipeline, query_of_row(change->old_row).id, ANY_VERSION);
	if (!comes || !queries_add(pipeline, change->new_row) || change->kind == RECORD_KNOWN)
		return;
	stored = queries->stored;
	if (!pipeline->prepared)
		load_sides(pipeline, QUERY_RELATION);
	store_bind(queries->store, stored);
	queries_answer_one(pipeline, change->old_row != NULL);
}

static void
change_rows(Pipeline *pipeline, const Change *change)
{
	const ShapePlan *plan = pipeline->plan;

	if (pipeline->general)
	{
		if (!pipeline->round->muted && list_member_oid(plan->shape->followed, change->relation))
			general_apply(pipeline->general, change);
		return;
	}
	for (int i = 1; i < plan->ninputs; i++)
		if (plan->inputs[i].relation == change->relation)
			side_apply(&pipeline->sides[i], change);

	/* Under 'matches' a new neighbour is news only if a master's row has brought it. */
	if (pipeline->seekers && !plan->shape->changes)
	{
		pipeline->output.muted =
			!change->new_row || !list_member_oid(plan->shape->masters, change->relation);
		nearest_settle(pipeline);
		pipeline->output.muted = false;
	}
}

static void
reload(Pipeline *pipeline, Oid relation)
{
	if (pipeline_is_empty(pipeline) && !pipeline->prepared)
		return;
	if (relation != QUERY_RELATION && !list_member_oid(pipeline->plan->shape->followed, relation))
		return;
	load_sides(pipeline, relation);
	queries_answer_all(pipeline);
}

/* Does the same transaction change a model again before anything else? */
static bool
model_changes_again(const Round *round, const Change *change)
{
	const Change *next = change + 1;
	const Change *last = &round->changes[round->nchanges - 1];

	while (next < last && next->kind == RECORD_PART)
		next++;
	return next->kind == RECORD_MODEL && next->position.xid == change->position.xid;
}

/* Rows are filed under the words that a model gave, and let in by its scores. */
static void
change_model(Pipeline *pipeline, const Change *change)
{
	settle(pipeline, false);
	meaning_pass(change->value);
	if (!(pipeline->reads_models || meaning_was_consulted()) ||
		model_changes_again(pipeline->round, change))
		return;
	store_unindex(pipeline->sides[QUERIES].store);
	reload(pipeline, QUERY_RELATION);
}

/* The changes that wait are now routed otherwise, and a muted evaluator has not seen them all. */
static void
regroup(Pipeline *pipeline)
{
	pipeline->alterations++;
	for (int i = 1; i < pipeline->plan->ninputs; i++)
		side_reopen(&pipeline->sides[i]);
	if (pipeline->seekers && pipeline->prepared)
		nearest_regroup(pipeline);
}

static void
apply(Pipeline *pipeline, const Change *change)
{
	switch (change->kind)
	{
		case RECORD_PART:
			pipeline->wall = change->value;
			set_clocks(pipeline);
			break;
		case RECORD_CLOCK:
			set_seen(pipeline, change->relation, change->value);
			set_clocks(pipeline);
			break;
		case RECORD_ENDED:
			settle(pipeline, false);
			queries_remove(pipeline, change->value, change->version);
			break;
		case RECORD_STORED:
			if (pipeline->general && pipeline->shape->changes &&
				list_member_oid(pipeline->shape->followed, change->relation))
				general_outdate(pipeline->general, true);
			break;
		case RECORD_MODEL:
			change_model(pipeline, change);
			break;
		case RECORD_MOVED:
			regroup(pipeline);
			break;
		case RECORD_RELOAD:
			if (pipeline->general)
				settle(pipeline, false);
			reload(pipeline, change->relation);
			break;
		default:
			if (change->relation == QUERY_RELATION)
				change_query(pipeline, change);
			else if (pipeline->prepared)
				change_rows(pipeline, change);
			break;
	}
}

/* A row or a registration is limited.  Other changes may take up all that those have left. */
static void
begin_change(Pipeline *pipeline, const Change *change)
{
	bool is_limited = change->old_row || change->new_row;

	watchdog_begin_task(is_limited);
	pipeline->output.allowance = is_limited && tornado_max_results_per_change > 0
									 ? tornado_max_results_per_change
									 : PG_INT64_MAX;
	pipeline->change = change;
	pipeline->number = change->number;
	pipeline->mark = spool_size(pipeline->round->results);
	pipeline->broken = 0;
}

static void
run_changes(void *arg)
{
	Pipeline *pipeline = arg;
	const Round *round = pipeline->round;

	if (pipeline->is_evicted)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg(WORKER_MEMORY_MESSAGE));
	if (pipeline->stale)
		revalidate(pipeline);
	start_clocks(pipeline);
	for (int i = 0; i < round->nchanges; i++)
	{
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		begin_change(pipeline, &round->changes[i]);
		apply(pipeline, pipeline->change);
		if (i == round->nchanges - 1 && pipeline->prepared)
		{
			settle(pipeline, true);
			meter_survey(pipeline);
		}
		if (pipeline->output.doomed)
			queries_remove_doomed(pipeline);
		MemoryContextReset(pipeline->scratch);
	}
}

/* Without a plan, each query that comes to the shape from this change on fails. */
static void
refuse_queries(const Pipeline *pipeline, const Round *round, const Change *first)
{
	for (const Change *change = first; change < round->changes + round->nchanges; change++)
		if (pipeline->failure && change->relation == QUERY_RELATION &&
			shape_of_row(change->new_row) == pipeline->id)
		{
			QueryResult result = {change->number,	 0,
								  RESULT_FAILED,	 query_of_row(change->new_row),
								  pipeline->failure, (int) strlen(pipeline->failure)};

			result_write(round->results, &result);
		}
}

/* Is there anything for it in the round? */
static bool
is_concerned(const Pipeline *pipeline, const Round *round)
{
	ListCell *cell;

	if (pipeline->stale || (round->forced && pipeline->general) ||
		list_member_oid(round->relations, QUERY_RELATION) ||
		pipeline_due(pipeline) <= round->changes[round->nchanges - 1].value)
		return true;
	foreach(cell, pipeline->plan->shape->followed)
		if (list_member_oid(round->relations, lfirst_oid(cell)))
			return true;
	return false;
}

/* An error that no operator has caught leaves the state in doubt, and fails all of the queries. */
void
pipeline_run(Pipeline *pipeline, const Round *round, bool has_queries)
{
	MemoryContext caller;
	TimestampTz start;

	if (!pipeline->plan)
		refuse_queries(pipeline, round, round->changes);
	if (!pipeline->plan || !(has_queries || is_concerned(pipeline, round)))
		return;
	caller = MemoryContextSwitchTo(pipeline->scratch);
	start = GetCurrentTimestamp();
	pipeline->round = round;
	pipeline->output.removed_query = 0;
	begin_change(pipeline, round->changes);
	meaning_rewind();
	guard_enter(&pipeline->identity);
	if (!guard_run(run_changes, pipeline))
	{
		/* The queries of a retired shape are about to end anyway, and their tables may be gone. */
		if (!shape_is_retired(pipeline->id))
			pipeline->failure = MemoryContextStrdup(pipeline->context, guard_error.message);
		spool_truncate(round->results, Min(pipeline->mark, spool_size(round->results)));
		pipeline->number = pipeline->change->number;
		if (pipeline->failure)
			queries_fail_all(pipeline, pipeline->failure);
		refuse_queries(pipeline, round, pipeline->change);
		pipeline->plan = NULL;
	}
	guard_leave();
	pipeline->reads_models |= meaning_was_consulted();
	if (pipeline->plan && pipeline->plan->placement == PLACED_WHOLE && !pipeline_is_empty(pipeline))
		round->meter->pinned += (double) (GetCurrentTimestamp() - start);
	MemoryContextSwitchTo(caller);
}
