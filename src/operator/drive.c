/*
 * drive.c
 *	  Takes a pipeline's tree through the changes of a round.
 *
 * A tree settles after each change, so that the feed follows change by change.  One with a group or
 * a rank settles only after a "stretch" of changes, which ends with the round or where its queries
 * change.  All results of a stretch have the number of its first change, so that they are netted
 * together, and the feed shows no answer in which only some nodes had caught up.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/large.h"
#include "base/watchdog.h"
#include "meaning/meaning.h"
#include "operator/drive.h"
#include "operator/join/filing.h"
#include "operator/join/meter.h"
#include "operator/join/queries.h"
#include "operator/output.h"
#include "operator/sieve.h"

/* Of changes; more than a join looks ahead. */
#define AHEAD 24

static bool
goes_by_stretches(const Pipeline *pipeline)
{
	return pipeline->plan->defers && pipeline->shape->changes && !pipeline->shape->stepwise;
}

static void
settle(Pipeline *pipeline)
{
	if (!pipeline->is_unsettled)
		return;
	op_settle(pipeline->root);
	pipeline->is_unsettled = false;
}

/* What has been put off goes out as of before the change at hand, which begins a stretch. */
static void
end_stretch(Pipeline *pipeline)
{
	if (!goes_by_stretches(pipeline))
		pipeline->number = pipeline->change->number - 1;
	output_begin_change(pipeline, false);
	settle(pipeline);
	pipeline->number = pipeline->change->number;
	pipeline->mark = spool_size(pipeline->round->results);
	output_begin_change(pipeline, pipeline->change->new_row != NULL);
}

/* The change at hand was a stretch by itself. */
static void
end_lone_change(Pipeline *pipeline)
{
	settle(pipeline);
	pipeline->number = pipeline->change->number + 1;
}

static TimestampTz
due_on_clock(const Pipeline *pipeline, int clock)
{
	TimestampTz due = DT_NOEND;
	ListCell *cell;

	foreach(cell, pipeline->nodes)
	{
		const OpNode *node = lfirst(cell);
		TimestampTz own = node->methods->due ? node->methods->due(node, clock) : DT_NOEND;

		due = Min(due, own);
	}
	return due;
}

/* A clock on event time runs with the wall clock while that is behind what the stream has seen. */
TimestampTz
drive_due(const Pipeline *pipeline)
{
	TimestampTz first = pipeline->plan->general ? due_on_clock(pipeline, 0) : DT_NOEND;

	for (int i = 0; i < list_length(pipeline->plan->clocks); i++)
	{
		TimestampTz due = due_on_clock(pipeline, i);

		if (due <= pipeline->seen[i])
			first = Min(first, due);
	}
	return first;
}

static void
advance_nodes(Pipeline *pipeline)
{
	ListCell *cell;

	foreach(cell, pipeline->nodes)
		if (((OpNode *) lfirst(cell))->methods->advance)
			((OpNode *) lfirst(cell))->methods->advance(lfirst(cell));
}

/*
 * For a stepwise shape, stop at each moment at which something is due before the clocks' new times.
 */
static void
pass_moments(Pipeline *pipeline)
{
	int nclocks = list_length(pipeline->plan->clocks);

	for (;;)
	{
		TimestampTz moment = DT_NOEND;

		for (int i = 0; i < nclocks; i++)
			if (due_on_clock(pipeline, i) <= Min(pipeline->wall, pipeline->seen[i]))
				moment = Min(moment, due_on_clock(pipeline, i));
		pipeline->moment = moment;
		if (moment == DT_NOEND)
			return;
		for (int i = 0; i < nclocks; i++)
			pipeline->now[i] =
				Max(pipeline->now[i], Min(moment, Min(pipeline->wall, pipeline->seen[i])));
		advance_nodes(pipeline);
		settle(pipeline);
	}
}

static void
set_clocks(Pipeline *pipeline)
{
	if (!pipeline->plan->clocks)
		return;
	if (pipeline->shape->stepwise && pipeline->shape->changes)
		pass_moments(pipeline);
	for (int i = 0; i < list_length(pipeline->plan->clocks); i++)
		pipeline->now[i] = Min(pipeline->wall, pipeline->seen[i]);
	advance_nodes(pipeline);
}

static void
set_seen(Pipeline *pipeline, Oid relation, TimestampTz seen)
{
	ListCell *cell;

	foreach(cell, pipeline->plan->clocks)
		if (lfirst_oid(cell) == relation)
			pipeline->seen[foreach_current_index(cell)] = seen;
}

static void
start_clocks(Pipeline *pipeline)
{
	ListCell *cell;

	pipeline->wall = pipeline->round->wall;
	for (int i = 0; i < list_length(pipeline->plan->clocks); i++)
		pipeline->seen[i] = DT_NOEND;
	foreach(cell, pipeline->round->clocks)
		set_seen(pipeline, ((EventClock *) lfirst(cell))->relation,
				 ((EventClock *) lfirst(cell))->seen);
	set_clocks(pipeline);
}

static void
reload_nodes(Pipeline *pipeline, Oid relation)
{
	ListCell *cell;

	foreach(cell, pipeline->nodes)
		if (((OpNode *) lfirst(cell))->methods->reload)
			((OpNode *) lfirst(cell))
				->methods->reload(lfirst(cell), pipeline->is_loaded ? relation : QUERY_RELATION);
	pipeline->is_loaded = true;
}

static void
change_query(Pipeline *pipeline, const Change *change)
{
	bool leaves = shape_of_row(change->old_row) == pipeline->id;
	bool comes = shape_of_row(change->new_row) == pipeline->id;
	int32 binding;

	if (!leaves && !comes)
		return;
	end_stretch(pipeline);
	if (leaves)
		queries_remove(pipeline->queries, query_of_row(change->old_row).id, ANY_VERSION);
	binding = comes ? queries_add(pipeline->queries, change->new_row) : NO_MEMBER;
	if (binding != NO_MEMBER && (change->kind != RECORD_KNOWN || pipeline->is_loaded))
	{
		if (!pipeline->is_loaded)
			reload_nodes(pipeline, QUERY_RELATION);
		if (change->old_row || change->kind == RECORD_KNOWN)
			queries_tell(pipeline->queries, binding, RESULT_RESET, NULL);
		op_open(pipeline->root, binding);
	}
	end_lone_change(pipeline);
}

/*
 * Under 'matches' only a master's new row is news.  A deletion counts as well where it can give an
 * object another last row or another move, but not in a search for the nearest.
 */
static bool
is_news(const Pipeline *pipeline, const Change *change)
{
	return list_member_oid(pipeline->shape->masters, change->relation) &&
		   (change->new_row ||
			(list_member_oid(pipeline->plan->object_streams, change->relation) &&
			 !(pipeline->queries->plan->nearest && pipeline->queries->plan->nearest->keeps_state)));
}

static void
change_rows(Pipeline *pipeline, const Change *change)
{
	bool is_match =
		!pipeline->shape->changes && !pipeline->plan->general && is_news(pipeline, change);
	ListCell *cell;

	if (is_match)
		settle(pipeline);
	pipeline->announces |= is_match;
	pipeline->account.rows += list_member_oid(pipeline->shape->followed, change->relation);
	foreach(cell, pipeline->readers)
		((OpNode *) lfirst(cell))->methods->apply(lfirst(cell), change);
	if (is_match)
		settle(pipeline);
}

/*
 * Work out all answers from nothing.  The rows that raise errors have been reported when they came;
 * but where a table has changed unseen, other nodes may have new ones, such as a count of 0.
 */
static void
reload(Pipeline *pipeline, Oid relation)
{
	if (pipeline_is_empty(pipeline) && !pipeline->is_loaded)
		return;
	if (relation != QUERY_RELATION && !list_member_oid(pipeline->shape->followed, relation))
		return;
	end_stretch(pipeline);
	reload_nodes(pipeline, relation);
	pipeline->mutes_errors = !pipeline->plan->general &&
							 (relation == QUERY_RELATION || plan_is_single_join(pipeline->plan));
	queries_tell_all(pipeline->queries, RESULT_RESET, NULL);
	queries_open_all(pipeline->queries);
	end_lone_change(pipeline);
	pipeline->mutes_errors = false;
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
	end_stretch(pipeline);
	meaning_pass(change->value);
	if (!(pipeline->reads_models || meaning_was_consulted()) ||
		model_changes_again(pipeline->round, change))
		return;
	queries_unindex(pipeline->queries);
	reload(pipeline, QUERY_RELATION);
}

/*
 * What a new evaluator has worked out while it was muted may differ from what the old one
 * announced, where the query leaves a choice: among rows that are tied, or in the order of an
 * array.  All evaluators of a shape must then give their whole answers, to be compared with that.
 */
static void
regroup(Pipeline *pipeline)
{
	ListCell *cell;

	end_stretch(pipeline);
	foreach(cell, pipeline->nodes)
		if (((OpNode *) lfirst(cell))->methods->regroup)
			((OpNode *) lfirst(cell))->methods->regroup(lfirst(cell));
	if (pipeline->is_loaded && pipeline->shape->changes && queries_may_differ(pipeline->queries))
	{
		pipeline->mutes_errors = true;
		queries_tell_all(pipeline->queries, RESULT_RESET, NULL);
		queries_repeat_all(pipeline->queries);
		pipeline->mutes_errors = false;
	}
	pipeline->was_muted = false;
	end_lone_change(pipeline);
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
			end_stretch(pipeline);
			queries_remove(pipeline->queries, change->value, change->version);
			break;
		case RECORD_STORED:
			if (pipeline->plan->general &&
				list_member_oid(pipeline->shape->followed, change->relation))
				general_outdate(op_child(pipeline->root, 0));
			break;
		case RECORD_MODEL:
			change_model(pipeline, change);
			break;
		case RECORD_MOVED:
			regroup(pipeline);
			break;
		case RECORD_LOAD:
			if (!pipeline->is_loaded)
				reload(pipeline, QUERY_RELATION);
			break;
		case RECORD_DROPPED:
			break;
		case RECORD_RELOAD:
			reload(pipeline, change->relation);
			break;
		default:
			if (change->relation == QUERY_RELATION)
				change_query(pipeline, change);
			else if (pipeline->is_loaded)
				change_rows(pipeline, change);
			break;
	}
}

/* A row or a registration is limited.  Other changes may take up all that those have left. */
static void
begin_change(Pipeline *pipeline, const Change *change, bool begins_stretch)
{
	bool is_limited = change->old_row || change->new_row;

	CHECK_FOR_INTERRUPTS();
	guard_progress();
	watchdog_begin_task(is_limited);
	output_begin_change(pipeline, is_limited);
	pipeline->change = change;
	pipeline->announces = pipeline->shape->changes || pipeline->plan->general;
	if (begins_stretch || !goes_by_stretches(pipeline))
	{
		pipeline->number = change->number;
		pipeline->mark = spool_size(pipeline->round->results);
	}
}

/* Under 'matches' nothing has to settle until the next match, but that would hold memory back. */
static void
end_change(Pipeline *pipeline, bool is_last)
{
	if (is_last && pipeline->plan->general)
		pipeline->is_unsettled = true;
	if (is_last || pipeline->queries->doomed ||
		(pipeline->shape->changes && !pipeline->plan->general && !goes_by_stretches(pipeline)))
		settle(pipeline);
	if (is_last && pipeline->is_loaded)
		meter_survey(pipeline->queries);
	if (pipeline->queries->doomed)
	{
		queries_remove_doomed(pipeline->queries);
		settle(pipeline);
	}
	if (is_last && pipeline->is_loaded && !pipeline->is_filed && pipeline->round->is_crowded)
		filing_renew(pipeline);
	MemoryContextReset(pipeline->scratch);
}

/* A round is larger than the processor's own cache, and so has left it since it was read. */
static inline void
fetch_ahead(const Change *change)
{
	const char *row = (const char *) change[AHEAD].new_row;

	prefetch(&change[2 * AHEAD]);
	prefetch(&change[2 * AHEAD].value);
	prefetch(row);
	prefetch(row ? row + PG_CACHE_LINE_SIZE / 2 : NULL);
	prefetch(change[AHEAD].record);
	prefetch((const char *) change[AHEAD].record + PG_CACHE_LINE_SIZE / 2);
}

/* The old tree may have got as far as adding the query of the change that a new one begins with. */
void
drive_changes(Pipeline *pipeline, const Change *first, bool is_new)
{
	const Round *round = pipeline->round;
	const Change *last = &round->changes[round->nchanges - 1];

	pipeline->moment = DT_NOEND;
	pipeline->mutes_errors = false;
	pipeline->was_muted |= round->muted;
	begin_change(pipeline, first, true);
	start_clocks(pipeline);
	if (is_new)
	{
		reload_nodes(pipeline, QUERY_RELATION);
		queries_open_all(pipeline->queries);
		if (first->relation == QUERY_RELATION && first->new_row)
			queries_remove(pipeline->queries, query_of_row(first->new_row).id, ANY_VERSION);
	}
	for (const Change *change = first; change <= last;
		 change = pipeline->is_sieved && change < last ? sieve_next(pipeline, change) : change + 1)
	{
		if (last - change > 2 * AHEAD)
			fetch_ahead(change);
		begin_change(pipeline, change, false);
		apply(pipeline, change);
		end_change(pipeline, change == last);
	}
}
