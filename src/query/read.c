/*
 * read.c
 *	  results(), events(), listen() and run_query().
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/catalog.h"
#include "base/execute.h"
#include "base/registry.h"
#include "feed/feed.h"
#include "feed/json.h"
#include "feed/listeners.h"
#include "feed/status.h"
#include "query/lookup.h"
#include "query/parse.h"

typedef struct Output
{
	ReturnSetInfo *set;
	int64 count;
	int64 limit;
	RowWriter *writer; /* for run_query() */
} Output;

PG_FUNCTION_INFO_V1(tornado_results);
PG_FUNCTION_INFO_V1(tornado_listen);
PG_FUNCTION_INFO_V1(tornado_run_query);

static Output
start_output(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	return (Output){(ReturnSetInfo *) fcinfo->resultinfo, 0, PG_INT64_MAX};
}

static bool
put_result(const FeedEntry *entry, void *arg)
{
	Output *output = arg;
	Datum values[ENTRY_COLUMNS];
	bool nulls[ENTRY_COLUMNS];

	/* results() has the columns up to the data. */
	for (int i = 0; i < output->set->setDesc->natts; i++)
		values[i] = feed_entry_value(entry, (EntryColumn) i, &nulls[i]);
	tuplestore_putvalues(output->set->setResult, output->set->setDesc, values, nulls);
	return ++output->count < output->limit;
}

/* Of a query, or else of one that was unregistered not long ago. */
static int64
feed_named(const text *name)
{
	CatalogScan row;
	int64 id = query_open(&row, name, false) ? DatumGetInt64(row.values[QUERY_ID])
											 : query_find_retired(name);

	catalog_end(&row);
	if (id == 0)
		query_report_missing(name);
	return id;
}

/* All that has committed by now, also in a transaction with an older snapshot. */
static void
read_results(int64 id, const text *name, int64 after, Output *output)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	int64 trimmed = status_read(id, snapshot).trimmed_seq;

	if (trimmed > after && after > 0)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("results after " INT64_FORMAT " are gone", after),
			errdetail("Those up to " INT64_FORMAT " were older than the query's keep.", trimmed),
			errhint("Start again from tornado.answer(), or with after => 0."));
	if (trimmed == 0 && after > 0 && feed_position_is_stale(id, name, after, snapshot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("results after " INT64_FORMAT " are gone", after),
				errdetail("They were of an earlier query named \"%s\", which was unregistered.",
						  text_to_cstring(name)),
				errhint("Read the feed of the present query with after => 0."));
	feed_read(id, Max(after, trimmed), snapshot, put_result, output);
	UnregisterSnapshot(snapshot);
}

Datum
tornado_results(PG_FUNCTION_ARGS)
{
	Output output = start_output(fcinfo);
	int64 after = PG_ARGISNULL(1) ? 0 : PG_GETARG_INT64(1);
	int64 wait = PG_ARGISNULL(3) ? 0 : duration_argument(PG_GETARG_INTERVAL_P(3), "wait");
	TimestampTz deadline = time_after(GetCurrentTimestamp(), wait);
	MemoryContext attempt;
	MemoryContext caller;
	int64 id;

	require_argument(fcinfo, 0, "name");
	id = feed_named(PG_GETARG_TEXT_PP(0));
	if (!PG_ARGISNULL(2))
		output.limit = PG_GETARG_INT32(2);
	if (output.limit < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"max_rows\" must not be negative"));
	if (output.limit == 0)
		return (Datum) 0;

	attempt =
		AllocSetContextCreate(CurrentMemoryContext, "tornado results", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(attempt);
	do
	{
		read_results(id, PG_GETARG_TEXT_PP(0), after, &output);
		MemoryContextReset(attempt);
	} while (output.count == 0 && registry_await_round(deadline));
	ConditionVariableCancelSleep();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(attempt);
	return (Datum) 0;
}

/* With the checks of the LISTEN command: only a client's backend reads the queue. */
Datum
tornado_listen(PG_FUNCTION_ARGS)
{
	CatalogScan query;
	const char *channel;

	PreventCommandDuringRecovery("LISTEN");
	if (MyBackendType != B_BACKEND || InSecurityRestrictedOperation())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot listen in a background process or a security-restricted operation"));
	require_argument(fcinfo, 0, "name");
	if (!query_open(&query, PG_GETARG_TEXT_PP(0), false))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	channel = TextDatumGetCString(query.values[QUERY_CHANNEL]);
	catalog_end(&query);
	listeners_add(channel);
	Async_Listen(channel);
	PG_RETURN_VOID();
}

static void
put_selected(const Datum *values, const bool *nulls, void *arg)
{
	Output *output = arg;
	StringInfoData json;
	Datum row;

	initStringInfo(&json);
	row_writer_write_json(output->writer, &json, values, nulls);
	row = DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
	tuplestore_putvalues(output->set->setResult, output->set->setDesc, &row, &(bool){false});
}

Datum
tornado_run_query(PG_FUNCTION_ARGS)
{
	Output output = start_output(fcinfo);
	const char *source;
	Query *query;

	require_argument(fcinfo, 0, "query");
	source = text_to_cstring(PG_GETARG_TEXT_PP(0));
	query = parse_select(source, params_argument(fcinfo, 1)).query;
	output.writer = row_writer_create(query->targetList);

	/* As any volatile function does, it sees what its statement has done so far. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	execute_select(pg_plan_query(rewrite_select(query), source, 0, NULL), NULL, NULL, put_selected,
				   &output);
	PopActiveSnapshot();
	return (Datum) 0;
}
