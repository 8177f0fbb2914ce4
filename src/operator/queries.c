/*
 * queries.c
 *	  The registered queries of a pipeline, as they come and go.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "operator/general.h"
#include "operator/nearest.h"
#include "operator/placement.h"
#include "operator/queries.h"
#include "operator/store.h"
#include "operator/window.h"

/* For more queries than this, one pass over the anchor costs less than a search for each. */
#define FEW_QUERIES 16

typedef struct Arrival
{
	Pipeline *pipeline;
	const Row *row;
} Arrival;

QueryRef
query_of_row(const Row *row)
{
	return (QueryRef){
		.id = DatumGetInt64(row->values[QUERY_ID]),
		.keep = DatumGetInt64(row->values[QUERY_KEEP]),
		.version = DatumGetInt32(row->values[QUERY_VERSION]),
		.changes = DatumGetBool(row->values[QUERY_CHANGES]),
		.name = DatumGetTextPP(row->values[QUERY_NAME]),
		.channel = DatumGetTextPP(row->values[QUERY_CHANNEL]),
	};
}

int64
shape_of_row(const Row *row)
{
	return row ? DatumGetInt64(row->values[QUERY_SHAPE]) : 0;
}

static void
read_arguments(void *arg)
{
	const Arrival *arrival = arg;
	Pipeline *pipeline = arrival->pipeline;
	List *types = pipeline->plan->shape->types;
	List *texts = catalog_text_list(arrival->row->values[QUERY_ARGUMENTS]);

	if (list_length(texts) != list_length(types))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the query's arguments do not fit its shape"));
	for (int i = 0; i < list_length(types); i++)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(list_nth_oid(types, i), &input, &parameter);
		if (!OidIsValid(pipeline->parsers[i].fn_oid))
			fmgr_info_cxt(input, &pipeline->parsers[i], pipeline->context);
		pipeline->nulls[COLUMN_ARGUMENTS + i] = list_nth(texts, i) == NULL;
		pipeline->values[COLUMN_ARGUMENTS + i] =
			InputFunctionCall(&pipeline->parsers[i], list_nth(texts, i), parameter, -1);
	}
}

bool
queries_add(Pipeline *pipeline, const Row *row)
{
	Side *side = &pipeline->sides[QUERIES];
	QueryRef query = query_of_row(row);
	Arrival arrival = {pipeline, row};

	if (!placement_has_share(pipeline))
		return false;
	pipeline->values[COLUMN_ID] = Int64GetDatum(query.id);
	pipeline->values[COLUMN_VERSION] = Int32GetDatum(query.version);
	pipeline->values[COLUMN_KEEP] = Int64GetDatum(query.keep);
	pipeline->values[COLUMN_NAME] = PointerGetDatum(query.name);
	pipeline->values[COLUMN_CHANNEL] = PointerGetDatum(query.channel);
	memset(pipeline->nulls, false, COLUMN_ARGUMENTS);
	side_set_flags(side, 0, NO_MEMBER);
	if (!guard_run(read_arguments, &arrival))
	{
		output_fail(pipeline, guard_error.message);
		return false;
	}
	if (!side_admit(side) || !placement_has_row(side))
		return false;
	pipeline->alterations++;
	store_count(side->store, store_add(side->store, side_pack_for_store(side)), 1);
	return true;
}

void
queries_remove(Pipeline *pipeline, int64 id, int32 version)
{
	Side *side = &pipeline->sides[QUERIES];
	int32 stored;

	pipeline->values[COLUMN_ID] = Int64GetDatum(id);
	pipeline->nulls[COLUMN_ID] = false;
	stored = store_find(side->store, side_pack_for_store(side));
	if (stored == NO_MEMBER)
		return;
	store_bind(side->store, stored);
	if (output_query(pipeline).version > version)
		return;
	if (pipeline->window)
		window_drop_query(pipeline->window, id);
	if (pipeline->seekers)
		nearest_drop_query(pipeline, id);
	pipeline->alterations++;
	store_count(side->store, stored, -1);
}

void
queries_remove_doomed(Pipeline *pipeline)
{
	ListCell *cell;

	foreach(cell, pipeline->output.doomed)
		queries_remove(pipeline, *(int64 *) lfirst(cell), ANY_VERSION);
	pipeline->output.doomed = NIL;
}

static void
reset_query(Side *side, int64 count, bool proved, void *arg)
{
	QueryRef query = output_query(side->pipeline);

	if (query.changes)
		output_result(side->pipeline, &query, RESULT_RESET, NULL, 0);
}

static void
answer_query(Side *side, int64 count, bool proved, void *arg)
{
	join_from(side, 1);
}

static void
answer_from_anchor(Pipeline *pipeline, int64 count, void *arg)
{
	join_from(&pipeline->sides[pipeline->plan->anchor], count);
}

/* Under 'matches' the seekers must know their neighbours, but those are no news. */
static void
settle(Pipeline *pipeline)
{
	if (pipeline->seekers)
		nearest_settle(pipeline);
	pipeline->output.muted = false;
}

void
queries_answer_one(Pipeline *pipeline, bool had_answer)
{
	Side *side = &pipeline->sides[QUERIES];

	if (pipeline->general && pipeline->plan->shape->changes)
		general_outdate(pipeline->general, false);
	if (pipeline->general || !plan_tracks_all(pipeline->plan) || pipeline_is_dormant(pipeline))
		return;
	if (had_answer)
		reset_query(side, 1, false, NULL);
	pipeline->output.muted = !pipeline->plan->shape->changes;
	join_from(side, 1);
	settle(pipeline);
}

/* The rows that raise errors have been reported when they came. */
void
queries_answer_all(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	Store *queries = pipeline->sides[QUERIES].store;

	if (pipeline->general && plan->shape->changes)
		general_outdate(pipeline->general, true);
	if (pipeline->general || !plan_tracks_all(plan) || pipeline_is_dormant(pipeline))
		return;
	if (pipeline->window)
		window_reset(pipeline);
	if (pipeline->seekers)
		nearest_reset(pipeline);
	pipeline->output.muted = !plan->shape->changes;
	pipeline->output.mutes_errors = true;
	queries_reset_all(pipeline);

	/* By change the two ways share the work differently, so all evaluators must take the same. */
	if (plan->anchor == QUERIES || plan->placement == PLACED_BY_CHANGE ||
		rowset_count(store_rows(queries)) <= FEW_QUERIES)
		store_search(queries, NULL, answer_query, NULL);
	else
		join_rows(&pipeline->sides[plan->anchor], NULL, NULL, answer_from_anchor, NULL);
	settle(pipeline);
	pipeline->output.mutes_errors = false;
}

void
queries_reset_all(Pipeline *pipeline)
{
	store_search(pipeline->sides[QUERIES].store, NULL, reset_query, NULL);
}

static void
fail_query(Side *side, int64 count, bool proved, void *message)
{
	QueryRef query = output_query(side->pipeline);

	output_result(side->pipeline, &query, RESULT_FAILED, message, (int) strlen(message));
}

void
queries_fail_all(Pipeline *pipeline, const char *message)
{
	store_search(pipeline->sides[QUERIES].store, NULL, fail_query, unconstify(char *, message));
}
