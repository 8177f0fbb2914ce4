/*
 * output.c
 *	  The root of a pipeline, which turns rows and errors into results.
 *
 * A binding here is a registered query.  This is the only node that writes JSON.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/settings.h"
#include "feed/json.h"
#include "operator/join/queries.h"
#include "operator/output.h"

typedef struct Output
{
	OpNode node;
	RowWriter *writer;
	StringInfoData json;
	const Delta *row;	/* that is being written */
	QueryResult result; /* kept, since clearing one costs as much as writing it */
	int64 allowance;	/* how many more results this change may have */
	bool only_counts;
	int64 count;

	/* the last result, if it is a remove that the next may cancel */
	StringInfoData removed;
	int32 removed_binding;
	uint32 removed_change;
	TimestampTz removed_moment;
	uint64 removed_start;

	/* the errors since the last settle, as texts that are tagged with their bindings */
	RowBuffer error;
	MemoryContext error_context;
	RowSet *errors; /* NULL if there are none */
	dlist_head error_list;
} Output;

#define NO_BINDING (-1)

static Output *
output_of(const Pipeline *pipeline)
{
	return (Output *) pipeline->root;
}

void
output_begin_change(Pipeline *pipeline, bool is_limited)
{
	Output *output = output_of(pipeline);

	output->allowance = is_limited && tornado_max_results_per_change > 0
							? tornado_max_results_per_change
							: PG_INT64_MAX;
	output->removed_binding = NO_BINDING;
}

void
output_begin_count(Pipeline *pipeline)
{
	op_settle(pipeline->root);
	output_of(pipeline)->only_counts = true;
	output_of(pipeline)->count = 0;
}

int64
output_end_count(Pipeline *pipeline)
{
	op_settle(pipeline->root);
	output_of(pipeline)->only_counts = false;
	return output_of(pipeline)->count;
}

static void
write_result(Pipeline *pipeline, QueryResult *result)
{
	result->change = pipeline->number;
	result->moment = pipeline->moment;
	if (!pipeline->round->muted || result->kind == RESULT_FAILED)
	{
		pipeline->account.results += result->kind == RESULT_ADD || result->kind == RESULT_REMOVE;
		result_write(pipeline->round->results, result);
	}
	output_of(pipeline)->removed_binding = NO_BINDING;
}

void
output_result(Pipeline *pipeline, const QueryRef *query, ResultKind kind, const char *data,
			  int length)
{
	write_result(pipeline,
				 &(QueryResult){.kind = kind, .query = *query, .data = data, .length = length});
}

static void
write_json(void *arg)
{
	Output *output = arg;

	resetStringInfo(&output->json);
	row_writer_write(output->writer, &output->json, output->row->values, output->row->nulls);
}

/*
 * The merge nets everything; but a row that is replaced by an equal one need not go that far.  Only
 * a key under 'matches' has to hear that the row matched before.
 */
static bool
cancels_last(Output *output, int32 binding)
{
	const Pipeline *pipeline = output->node.pipeline;

	if ((pipeline->shape->stepwise && !pipeline->shape->changes) ||
		output->removed_binding != binding || output->removed_change != pipeline->number ||
		output->removed_moment != pipeline->moment || output->removed.len != output->json.len ||
		memcmp(output->removed.data, output->json.data, output->json.len) != 0)
		return false;
	spool_truncate(pipeline->round->results, output->removed_start);
	output->removed_binding = NO_BINDING;
	return true;
}

/* The JSON has been written. */
static void
send_row(Output *output, int32 binding, int64 count, uint32 rank)
{
	Pipeline *pipeline = output->node.pipeline;
	QueryResult *result = &output->result;

	result->rank = rank;
	result->kind = count > 0 ? RESULT_ADD : RESULT_REMOVE;
	result->query = queries_ref(pipeline->queries, binding);
	result->data = output->json.data;
	result->length = output->json.len;
	for (int64 i = 0; i < count || i < -count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		output->removed_start = spool_size(pipeline->round->results);
		write_result(pipeline, result);
	}
}

void
output_row(Pipeline *pipeline, const Delta *row, uint32 rank)
{
	Output *output = output_of(pipeline);

	output->row = row;
	write_json(output);
	send_row(output, row->binding, row->count, rank);
}

static void output_fault(OpNode *node, int child, const Fault *fault);

static void
output_push(OpNode *node, int child, const Delta *row)
{
	Output *output = (Output *) node;
	Pipeline *pipeline = node->pipeline;
	int64 count = row->count;

	output->count += count;
	if (output->only_counts || !pipeline->announces || pipeline->round->muted ||
		queries_is_doomed(pipeline->queries, row->binding))
		return;
	output->allowance -= Max(count, -count);
	if (output->allowance < 0)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("one change had more than tornado.max_results_per_change results"));
	output->row = row;
	if (!guard_run(write_json, output))
	{
		Fault fault = {row->binding, count, pstrdup(guard_error.message),
					   .is_fatal = guard_error.fatal};

		fault.rows = row->source ? join_row_keys(row->source, ~0U) : NULL;
		output_fault(node, child, &fault);
		return;
	}
	if (count > 0 && cancels_last(output, row->binding) && --count == 0)
		return;
	send_row(output, row->binding, count, 0);
	if (count > 0)
		return;
	output->removed_binding = row->binding;
	output->removed_change = pipeline->number;
	output->removed_moment = pipeline->moment;
	resetStringInfo(&output->removed);
	appendBinaryStringInfo(&output->removed, output->json.data, output->json.len);
}

static void
send_error(Pipeline *pipeline, int32 binding, const char *data, int length)
{
	QueryRef query = queries_ref(pipeline->queries, binding);

	output_result(pipeline, &query, RESULT_ERROR, data, length);
}

static void
note_error(Output *output, const Fault *fault, const StringInfoData *data)
{
	Datum value = PointerGetDatum(cstring_to_text_with_len(data->data, data->len));
	HeldRow *error;

	if (!output->errors)
	{
		output->errors = rowset_create(output->error_context);
		dlist_init(&output->error_list);
	}
	error = held_row_enter(output->errors, &output->error_list,
						   row_pack(&output->error, &value, &(bool){false}, fault->binding),
						   sizeof(HeldRow));
	error->count += fault->count;
	output->node.pipeline->is_unsettled = true;
}

/*
 * Until a tree has settled, a row may meet a value that is about to be replaced, such as a count
 * that is still 0.  The error of that is taken back with the row, so errors are summed up first.
 */
static void
output_fault(OpNode *node, int child, const Fault *fault)
{
	Pipeline *pipeline = node->pipeline;
	StringInfoData data;

	if (queries_is_doomed(pipeline->queries, fault->binding))
		return;
	if (fault->is_fatal)
	{
		QueryRef query = queries_ref(pipeline->queries, fault->binding);

		output_result(pipeline, &query, RESULT_FAILED, fault->message,
					  (int) strlen(fault->message));
		join_doom(pipeline->queries, query.id);
		return;
	}
	if (!pipeline->announces || pipeline->mutes_errors || ((Output *) node)->only_counts)
		return;
	initStringInfo(&data);
	appendStringInfoString(&data, fault->message);
	if (fault->rows)
	{
		appendStringInfoChar(&data, '\0');
		appendStringInfoString(&data, fault->rows);
	}
	if (pipeline->queries->node.children)
		note_error((Output *) node, fault, &data);
	else if (fault->count > 0)
		send_error(pipeline, fault->binding, data.data, data.len);
}

static void
output_settle(OpNode *node)
{
	Output *output = (Output *) node;
	dlist_iter iterator;

	op_settle(op_child(node, 0));
	if (!output->errors)
		return;
	dlist_foreach(iterator, &output->error_list)
	{
		const HeldRow *error = dlist_container(HeldRow, link, iterator.cur);
		const Image *image = held_row_image(output->errors, error);
		const text *data;

		CHECK_FOR_INTERRUPTS();
		row_unpack(&output->error, image);
		data = DatumGetTextPP(output->error.values[0]);
		if (error->count > 0)
			send_error(node->pipeline, row_tag(image), VARDATA_ANY(data),
					   (int) VARSIZE_ANY_EXHDR(data));
	}
	output->errors = NULL;
	MemoryContextReset(output->error_context);
}

OpNode *
output_create(Pipeline *pipeline, OpNode *child)
{
	static const OpMethods methods = {output_push, output_fault, .settle = output_settle};
	Output *output = op_allocate(pipeline, NULL, &methods, sizeof(Output));

	op_adopt(&output->node, child);
	output->writer = row_writer_create(pipeline->shape->query->targetList);
	initStringInfo(&output->json);
	initStringInfo(&output->removed);
	output->error = row_buffer_create(list_make1(makeNullConst(BYTEAOID, -1, InvalidOid)));
	output->error_context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado errors", ALLOCSET_SMALL_SIZES);
	return &output->node;
}
