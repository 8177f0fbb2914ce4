/*
 * output.c
 *	  Turns the bound rows into results.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/recall.h"
#include "operator/window.h"

void
output_init(Pipeline *pipeline, List *targets)
{
	Output *output = &pipeline->output;

	output->writer = row_writer_create(targets);
	output->values = palloc(sizeof(Datum) * list_length(targets));
	output->nulls = palloc(sizeof(bool) * list_length(targets));
	initStringInfo(&output->json);
	initStringInfo(&output->removed);
	initStringInfo(&output->recalled);
}

QueryRef
output_query(const Pipeline *pipeline)
{
	const Datum *values = pipeline->values;
	const Action *action = &pipeline->plan->shape->action;

	return (QueryRef){
		.id = DatumGetInt64(values[COLUMN_ID]),
		.keep = DatumGetInt64(values[COLUMN_KEEP]),
		.version = DatumGetInt32(values[COLUMN_VERSION]),
		.changes = pipeline->plan->shape->changes,
		.name = (const text *) DatumGetPointer(values[COLUMN_NAME]),
		.channel = (const text *) DatumGetPointer(values[COLUMN_CHANNEL]),
		.action = action->kind == ACTION_NONE ? NULL : action,
	};
}

void
output_result(Pipeline *pipeline, const QueryRef *query, ResultKind kind, const char *data,
			  int length)
{
	QueryResult result = {pipeline->number, 0, kind, *query, data, length};

	if (!pipeline->round->muted || kind == RESULT_FAILED)
		result_write(pipeline->round->results, &result);
	pipeline->output.removed_query = 0;
}

/* The merge nets everything; but an object that moves within its fence need not go that far. */
static bool
cancels_last(Pipeline *pipeline, const QueryRef *query, const char *data, int length)
{
	Output *output = &pipeline->output;

	if (output->removed_query != query->id || output->removed_change != pipeline->number ||
		output->removed.len != length || memcmp(output->removed.data, data, length) != 0)
		return false;
	spool_truncate(pipeline->round->results, output->removed_start);
	output->removed_query = 0;
	return true;
}

void
output_rows(Pipeline *pipeline, const QueryRef *query, int64 count, const char *data, int length)
{
	Output *output = &pipeline->output;

	if (output->muted)
		return;
	if (output->recalls)
		recall_note(pipeline, count, data, length);
	if (count > 0 && cancels_last(pipeline, query, data, length))
		count--;
	for (int64 i = 0; i < count || i < -count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		output->removed_start = spool_size(pipeline->round->results);
		output_result(pipeline, query, count > 0 ? RESULT_ADD : RESULT_REMOVE, data, length);
	}
	if (count < 0)
	{
		output->removed_query = query->id;
		output->removed_change = pipeline->number;
		resetStringInfo(&output->removed);
		appendBinaryStringInfo(&output->removed, data, length);
	}
}

void
output_error(Pipeline *pipeline, const char *message)
{
	QueryRef query = output_query(pipeline);

	if (!pipeline->output.muted && !pipeline->output.mutes_errors)
		output_result(pipeline, &query, RESULT_ERROR, message, (int) strlen(message));
}

/* The query is removed once the change is through, since a search may be going over the store. */
void
output_fail(Pipeline *pipeline, const char *message)
{
	QueryRef query = output_query(pipeline);
	MemoryContext caller = MemoryContextSwitchTo(pipeline->round->context);

	output_result(pipeline, &query, RESULT_FAILED, message, (int) strlen(message));
	pipeline->output.doomed =
		lappend(pipeline->output.doomed, memcpy(palloc(sizeof(int64)), &query.id, sizeof(int64)));
	MemoryContextSwitchTo(caller);
}

static void
project(void *arg)
{
	Pipeline *pipeline = arg;
	Output *output = &pipeline->output;
	ListCell *cell;

	foreach(cell, pipeline->plan->targets)
	{
		int i = foreach_current_index(cell);

		output->values[i] =
			frame_value(pipeline, lfirst_node(TargetEntry, cell)->expr, &output->nulls[i]);
	}
	resetStringInfo(&output->json);
	row_writer_write(output->writer, &output->json, output->values, output->nulls);
}

/* A row that raised an error when it came has nothing to take back when it goes. */
bool
output_project(Pipeline *pipeline, int64 count)
{
	if (frame_doomed(pipeline, INPUT_BIT(QUERIES)))
		return false;
	if (!pipeline->error && frame_try(pipeline, INPUT_BIT(QUERIES), project, pipeline))
		return true;
	if (count > 0 && !frame_doomed(pipeline, INPUT_BIT(QUERIES)))
		output_error(pipeline, pipeline->error ? pipeline->error : guard_error.message);
	return false;
}

void
output_finish(Pipeline *pipeline, int64 count)
{
	const char *outer_error = pipeline->error;

	if (pipeline->window)
		window_row(pipeline->window, count);
	else if (frame_check(pipeline, pipeline->plan->late, NIL) && output_project(pipeline, count))
	{
		QueryRef query = output_query(pipeline);

		pipeline->output.allowance -= Max(count, -count);
		if (pipeline->output.allowance < 0)
			ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					errmsg("one change had more than tornado.max_results_per_change results"));
		output_rows(pipeline, &query, count, pipeline->output.json.data, pipeline->output.json.len);
	}
	pipeline->error = outer_error;
}
