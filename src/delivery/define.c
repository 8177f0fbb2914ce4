/*
 * define.c
 *	  create_consumer() and drop_consumer(), what sinks share of them, and the DDL that concerns
 *	  both.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "base/arguments.h"
#include "base/guard.h"
#include "base/version.h"
#include "delivery/define.h"
#include "delivery/queue.h"
#include "delivery/rejected.h"
#include "delivery/route.h"
#include "query/lookup.h"
#include "query/shape.h"
#include "stream/ddl.h"

enum
{
	ARG_NAME,
	ARG_QUERIES,
	ARG_CHANNEL,
	ARG_ORDERED,
	ARG_FROM_START,
	ARG_REPLACE
};

PG_FUNCTION_INFO_V1(tornado_create_consumer);
PG_FUNCTION_INFO_V1(tornado_drop_consumer);
PG_FUNCTION_INFO_V1(tornado_follow_delivery_ddl);

/* Those that a command has left without their deed or their table. */
static const char *const bereft_consumers =
	"SELECT DISTINCT c.id FROM pg_event_trigger_dropped_objects() d JOIN tornado.consumer_catalog c "
	"ON d.classid = 'pg_class'::regclass AND d.objsubid = 0 AND d.objid = c.relation "
	"OR d.object_type = 'function' AND d.address_names = ARRAY['tornado', 'consumer_' || c.id] "
	"WHERE NOT d.is_temporary AND (d.object_type LIKE '%table' OR d.schema_name = 'tornado')";

char *
define_name_argument(FunctionCallInfo fcinfo, const char *function)
{
	require_argument(fcinfo, ARG_NAME, "name");
	PreventCommandIfReadOnly(function);
	require_name_length(PG_GETARG_TEXT_PP(ARG_NAME), "name", MAX_CONSUMER_NAME_BYTES);
	return text_to_cstring(PG_GETARG_TEXT_PP(ARG_NAME));
}

void
define_selection(Consumer *consumer, FunctionCallInfo fcinfo, int number)
{
	if (!PG_ARGISNULL(number))
	{
		consumer->queries = catalog_text_list(PG_GETARG_DATUM(number));
		if (!consumer->queries || list_member_ptr(consumer->queries, NULL))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("queries must name one query or more, and no null"),
					errhint("Leave it out to take the results of all queries."));
	}
	if (!PG_ARGISNULL(number + 1))
	{
		require_name_length(PG_GETARG_TEXT_PP(number + 1), "channel name", NAMEDATALEN - 1);
		consumer->channel = text_to_cstring(PG_GETARG_TEXT_PP(number + 1));
	}
}

static bool
same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool
same_call(const Consumer *a, const Consumer *b)
{
	return same_strings(a->queries, b->queries) && same_text(a->channel, b->channel) &&
		   a->ordered == b->ordered && a->from_start == b->from_start &&
		   same_text(a->wrapper, b->wrapper) && a->materialized == b->materialized &&
		   same_strings(a->primary_key, b->primary_key) &&
		   (!a->options || compareJsonbContainers(&a->options->root, &b->options->root) == 0);
}

const Consumer *
define_begin(const Consumer *consumer, bool replace)
{
	bool is_sink = consumer->wrapper != NULL;
	const Consumer *old;

	consumer_lock_name(consumer->name);
	old = consumer_open(consumer->name, is_sink, true);
	if (old && !replace && !same_call(old, consumer))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("%s \"%s\" already exists, with other arguments", consumer_kind(is_sink),
					   consumer->name),
				errhint("Pass replace => true to change it."));
	return old;
}

/* A name may be that of a query to come, but not that of another role's. */
static void
check_queries(const Consumer *consumer)
{
	ListCell *cell;

	foreach(cell, consumer->queries)
	{
		CatalogScan row;

		(void) query_open(&row, cstring_to_text(lfirst(cell)), false);
		catalog_end(&row);
	}
}

/* A replacement keeps what waits, unless it has lapsed or is to start from the oldest result. */
void
define_store(Consumer *consumer, const Consumer *old)
{
	bool has_lapsed;

	check_queries(consumer);
	if (old)
	{
		consumer->id = old->id;
		consumer->version = old->version;
	}
	consumer_store(consumer);
	has_lapsed = consumer_has_lapsed(consumer->id, NULL);
	if (has_lapsed)
		consumer_set_lapsed(consumer->id, false);
	if (consumer->from_start)
		route_from_start(consumer);
	else if (has_lapsed)
		UnregisterSnapshot(route_restart(consumer));
}

/* Batches that are queued before this commits are deleted along with the rows that they name. */
void
define_drop(const Consumer *consumer)
{
	consumer_remove(consumer);
	queue_clear(consumer->id, NULL);
	rejected_clear(consumer->id);
}

/* A consumer that someone else replaces stays its owner's. */
Datum
tornado_create_consumer(PG_FUNCTION_ARGS)
{
	Consumer consumer = {
		.name = define_name_argument(fcinfo, "create_consumer()"),
		.ordered = PG_ARGISNULL(ARG_ORDERED) || PG_GETARG_BOOL(ARG_ORDERED),
		.from_start = PG_GETARG_FLAG(ARG_FROM_START),
	};
	const Consumer *old;
	Caller caller;

	define_selection(&consumer, fcinfo, ARG_QUERIES);
	old = define_begin(&consumer, PG_GETARG_FLAG(ARG_REPLACE));
	if (old && !PG_GETARG_FLAG(ARG_REPLACE))
		PG_RETURN_VOID();
	caller = act_as(old ? old->owner : GetUserId(), NIL);
	define_store(&consumer, old);
	stop_acting(&caller);
	PG_RETURN_VOID();
}

Datum
tornado_drop_consumer(PG_FUNCTION_ARGS)
{
	const char *name = define_name_argument(fcinfo, "drop_consumer()");
	const Consumer *consumer;

	consumer_lock_name(name);
	consumer = consumer_open(name, false, PG_GETARG_FLAG(1));
	if (consumer)
		define_drop(consumer);
	PG_RETURN_VOID();
}

/* A consumer goes with its owner's objects; a sink also with its table, as a trigger does. */
static void
objects_dropped(void)
{
	Caller caller = act_as(catalog_owner(), list_make1("search_path=pg_catalog, pg_temp"));
	const SPITupleTable *rows;

	SPI_connect();
	if (SPI_execute(bereft_consumers, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the consumers of dropped objects");
	rows = SPI_tuptable;
	for (uint64 i = 0; i < rows->numvals; i++)
	{
		Consumer *consumer = consumer_load(
			DatumGetInt64(SPI_getbinval(rows->vals[i], rows->tupdesc, 1, &(bool){false})));

		if (!consumer)
			continue;

		/* A restore with --clean drops the deed itself, after the table. */
		if (ddl_is_of_dump())
			consumer->deed = InvalidOid;
		define_drop(consumer);
	}
	SPI_finish();
	stop_acting(&caller);
}

static bool
has_consumers(void)
{
	CatalogScan scan;
	bool found;

	catalog_scan(&scan, "consumer_catalog", NULL, NULL);
	found = catalog_next(&scan);
	catalog_end(&scan);
	return found;
}

Datum
tornado_follow_delivery_ddl(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("tornado.follow_delivery_ddl() must be fired as an event trigger"));
	if (version_state() != VERSION_CURRENT || !has_consumers())
		PG_RETURN_VOID();
	if (strcmp(((EventTriggerData *) fcinfo->context)->event, "sql_drop") == 0)
		objects_dropped();
	else
		roster_announce_at_exit();
	PG_RETURN_VOID();
}
