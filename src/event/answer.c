/*
 * answer.c
 *	  The rows that a 'changes' query's feed has added and not removed, and answer().
 *
 * Those are the announced rows, unless a Rule stands between them and the feed.  The stored keys
 * tell whether one does; the catalog may be ahead of the feed.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "base/arguments.h"
#include "base/compat.h"
#include "event/answer.h"
#include "event/keys.h"
#include "feed/announced.h"
#include "feed/feed.h"
#include "feed/status.h"
#include "query/lookup.h"

typedef struct Visit
{
	AnswerVisitor visitor;
	void *arg;
} Visit;

typedef struct Output
{
	ReturnSetInfo *set;
	int64 seq;
	MemoryContext scratch;
} Output;

PG_FUNCTION_INFO_V1(tornado_answer);

static void
visit_stays(const KeyTable *table, const Visit *visit)
{
	ListCell *cell;

	foreach(cell, key_table_list(table))
	{
		const EventKey *key = lfirst(cell);
		QueryResult row = key_row(key, ROW_SHOWN);

		if (row.data)
			visit->visitor(&(CountedRow){0, row.data, row.length, 1, row.exact, row.exact_length},
						   &key->shown_since, visit->arg);
	}
}

static void
visit_row(const CountedRow *row, void *arg)
{
	const Visit *visit = arg;

	visit->visitor(row, NULL, visit->arg);
}

/* Less what is held for the next step of every. */
static void
visit_announced(const KeyTable *table, Snapshot snapshot, Visit *visit)
{
	Tally rows = {0};
	ListCell *cell;

	announced_read(table->query, snapshot, &rows);
	foreach(cell, table->held)
	{
		const EventKey *key = lfirst(cell);
		QueryResult row = key_row(key, ROW_FIRST);

		tally_add(&rows, &(CountedRow){0, key->text, key->length, -key->count, row.exact,
									   row.exact_length});
	}
	tally_end(&rows, visit_row, visit);
}

void
answer_visit(int64 query, Snapshot snapshot, AnswerVisitor visitor, void *arg)
{
	KeyTable table;

	key_table_init(&table, query, CurrentMemoryContext);
	key_table_load(&table, snapshot);
	if (key_table_kind(&table) == RULE_STAYS)
		visit_stays(&table, &(Visit){visitor, arg});
	else
		visit_announced(&table, snapshot, &(Visit){visitor, arg});
	key_table_free(&table);
}

static void
put_row(const CountedRow *row, const TimestampTz *since, void *arg)
{
	const Output *output = arg;
	MemoryContext caller = MemoryContextSwitchTo(output->scratch);
	Datum values[2] = {Int64GetDatum(output->seq)};
	bool nulls[2] = {false, !row->data};

	if (row->data)
		values[1] =
			DirectFunctionCall1(jsonb_in, CStringGetDatum(pnstrdup(row->data, row->length)));
	for (int64 i = 0; i < row->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(output->set->setResult, output->set->setDesc, values, nulls);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(output->scratch);
}

Datum
tornado_answer(PG_FUNCTION_ARGS)
{
	Output output = {(ReturnSetInfo *) fcinfo->resultinfo};
	CatalogScan query;
	int64 id;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	require_argument(fcinfo, 0, "name");
	if (!query_open(&query, PG_GETARG_TEXT_PP(0), false))
		query_report_missing(PG_GETARG_TEXT_PP(0));
	if (!DatumGetBool(query.values[QUERY_CHANGES]))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("query \"%s\" emits 'matches', and so keeps no answer",
					   text_to_cstring(PG_GETARG_TEXT_PP(0))),
				errhint("Read its feed with tornado.results(), or register it with "
						"emit => 'changes'."));
	id = DatumGetInt64(query.values[QUERY_ID]);
	output.seq = feed_last_seq(id, query.snapshot);
	output.seq = Max(output.seq, status_read(id, query.snapshot).trimmed_seq);
	output.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado answer", ALLOCSET_DEFAULT_SIZES);

	answer_visit(id, query.snapshot, put_row, &output);
	if (tuplestore_tuple_count(output.set->setResult) == 0)
		put_row(&(CountedRow){.count = 1}, NULL, &output);
	catalog_end(&query);
	MemoryContextDelete(output.scratch);
	return (Datum) 0;
}
