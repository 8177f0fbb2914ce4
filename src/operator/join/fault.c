/*
 * fault.c
 *	  Reports the errors that a join's rows raise, with the keys of those rows.
 */
#include "postgres.h"

#include "operator/join/queries.h"
#include "operator/output.h"

typedef struct KeyWriter
{
	MatchJoin *join;
	InputSet inputs;
	StringInfoData json;
} KeyWriter;

static void
write_key(KeyWriter *writer, const RowKey *key)
{
	RowBuffer row = {list_length(key->columns)};
	ListCell *cell;

	row.values = palloc(sizeof(Datum) * row.ncolumns);
	row.nulls = palloc(sizeof(bool) * row.ncolumns);
	foreach(cell, key->columns)
		row.values[foreach_current_index(cell)] =
			frame_value(writer->join, lfirst_node(TargetEntry, cell)->expr,
						&row.nulls[foreach_current_index(cell)]);
	fault_append_key(&writer->json, key, row.values, row.nulls);
}

static void
write_keys(void *arg)
{
	KeyWriter *writer = arg;
	ListCell *cell;

	foreach(cell, writer->join->plan->row_keys)
		if (!(plan_inputs_of(writer->join->plan, (Node *) ((RowKey *) lfirst(cell))->columns) &
			  ~writer->inputs))
			write_key(writer, lfirst(cell));
}

char *
join_row_keys(MatchJoin *join, InputSet inputs)
{
	KeyWriter writer = {join, inputs};

	initStringInfo(&writer.json);
	if (!join->plan->row_keys || !guard_run(write_keys, &writer) || writer.json.len == 0)
		return NULL;
	appendStringInfoChar(&writer.json, '}');
	return writer.json.data;
}

/*
 * An error has no place among the rows that are recalled, so the row has to be joined when it goes.
 */
void
join_report(MatchJoin *join, InputSet inputs, const char *message, int64 count)
{
	Fault fault = {join->binding, count, pstrdup(message)};

	fault.blames_binding = (join->broken & INPUT_BIT(QUERIES)) || join->plan->anchor == QUERIES;
	join->recorder.has_error = true;
	fault.rows = join_row_keys(join, inputs);
	op_fault(&join->node, &fault);
}

/* The query stays until the change is through, since a search may be going over the store. */
void
join_doom(MatchJoin *join, int64 query)
{
	MemoryContext caller = MemoryContextSwitchTo(join->context);

	join->doomed = lappend(join->doomed, memcpy(palloc(sizeof(int64)), &query, sizeof(int64)));
	MemoryContextSwitchTo(caller);
}

/* A registered query may fail before it has a binding. */
void
join_fail(MatchJoin *join, const char *message)
{
	int64 query = DatumGetInt64(join->values[COLUMN_ID]);

	join_doom(join, query);
	if (join->plan->is_root)
	{
		QueryRef bound = queries_bound_ref(join);

		output_result(join->pipeline, &bound, RESULT_FAILED, message, (int) strlen(message));
	}
	else
		op_fault(&join->node, &(Fault){(int32) query, 1, pstrdup(message), .is_fatal = true});
}
