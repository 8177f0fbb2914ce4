/*
 * inspect.c
 *	  The views "consumers" and "sinks".
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "delivery/consumer.h"
#include "delivery/queue.h"

enum
{
	SHOWN_NAME,
	SHOWN_OWNER,
	SHOWN_PENDING,
	SHOWN_LAG,
	SHOWN_STATE,
	SHOWN_QUERIES,
	SHOWN_CHANNEL,
	SHOWN_ORDERED,
	SHOWN_WRAPPER,
	SHOWN_OPTIONS,
	SHOWN_RELATION,
	SHOWN_DELIVERED,
	SHOWN_ERRORS,
	SHOWN_LAST_ERROR,
	SHOWN_COLUMNS
};

PG_FUNCTION_INFO_V1(tornado_consumer_states);

/* Results that a transaction in progress has taken still count. */
static void
measure_backlog(const Consumer *consumer, Datum *values)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz oldest = now;
	int64 pending = 0;
	CatalogScan scan;
	Batch batch;

	queue_scan(&scan, consumer->id, NULL);
	while (queue_next(&scan, &batch))
	{
		pending += batch_pending(&batch);
		if (batch_pending(&batch) > 0)
			oldest = Min(oldest, batch.at);
	}
	catalog_end(&scan);
	values[SHOWN_PENDING] = Int64GetDatum(pending);
	values[SHOWN_LAG] =
		DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now), TimestampTzGetDatum(oldest));
}

/* A materialized answer that has stopped is marked as lapsed too, to keep its queue empty. */
static bool
has_lapsed(const Consumer *consumer, SinkState state)
{
	return !(consumer->materialized != 0 && state == SINK_STOPPED) &&
		   consumer_has_lapsed(consumer->id, NULL);
}

static const char *
state_name(SinkState state)
{
	return state == SINK_RUNNING ? "running" : state == SINK_FAILED ? "failed" : "stopped";
}

static void
put_text(Datum *values, bool *nulls, int column, const char *text)
{
	nulls[column] = !text;
	values[column] = text ? CStringGetTextDatum(text) : (Datum) 0;
}

/* A channel may be a secret too, and an error may quote a result. */
static void
put_consumer(const ReturnSetInfo *result, const Consumer *consumer, bool is_mine)
{
	SinkStatus status = sink_status_read(consumer->id);
	bool is_lapsed = has_lapsed(consumer, status.state);
	Datum values[SHOWN_COLUMNS] = {
		[SHOWN_OWNER] = ObjectIdGetDatum(consumer->owner),
		[SHOWN_QUERIES] = catalog_text_array(consumer->queries),
		[SHOWN_ORDERED] = BoolGetDatum(consumer->ordered),
		[SHOWN_OPTIONS] = JsonbPGetDatum(consumer->options),
		[SHOWN_RELATION] = ObjectIdGetDatum(consumer->relation),
		[SHOWN_DELIVERED] = Int64GetDatum(status.delivered),
		[SHOWN_ERRORS] = Int64GetDatum(status.errors),
	};
	bool nulls[SHOWN_COLUMNS] = {
		[SHOWN_QUERIES] = !consumer->queries,
		[SHOWN_OPTIONS] = !is_mine || !consumer->options,
		[SHOWN_RELATION] = !OidIsValid(consumer->relation),
	};

	if (is_lapsed)
		status.last_error =
			"results were lost after tornado.max_lag; replace the sink to start it anew";
	put_text(values, nulls, SHOWN_NAME, consumer->name);
	put_text(values, nulls, SHOWN_STATE, is_lapsed ? "lapsed" : state_name(status.state));
	put_text(values, nulls, SHOWN_CHANNEL, is_mine ? consumer->channel : NULL);
	put_text(values, nulls, SHOWN_WRAPPER, consumer->wrapper);
	put_text(values, nulls, SHOWN_LAST_ERROR, is_mine ? status.last_error : NULL);
	measure_backlog(consumer, values);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
tornado_consumer_states(PG_FUNCTION_ARGS)
{
	bool monitors = has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, consumer_list())
	{
		const Consumer *consumer = lfirst(cell);
		bool is_mine = has_privs_of_role(GetUserId(), consumer->owner);

		if ((consumer->wrapper != NULL) == PG_GETARG_BOOL(0) && (is_mine || monitors))
			put_consumer((ReturnSetInfo *) fcinfo->resultinfo, consumer, is_mine);
	}
	return (Datum) 0;
}
