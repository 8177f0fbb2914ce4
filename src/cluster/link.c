/*
 * link.c
 *	  Where a server hears from another, and how a hub speaks to a node while it sets that up.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/tuptable.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "replication/walreceiver.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "cluster/adopt.h"
#include "cluster/relay.h"
#include "stream/journal.h"

/* A steward serves one node, and keeps its connection from one statement to the next. */
static WalReceiverConn *connection;

PG_FUNCTION_INFO_V1(tornado_receive_message);
PG_FUNCTION_INFO_V1(tornado_announce_nodes);
PG_FUNCTION_INFO_V1(tornado_ask_node);

/* Every node gets the markers of all. */
static void
receive_marker(int64 node, StringInfo body)
{
	HubLink link = hub_link_read();
	int64 marker = pq_getmsgint64(body);
	int64 layout = pq_getmsgint64(body);
	CatalogScan row;

	if (link.node != node)
		return;
	adopt_waiting(&link, layout);
	if (catalog_find(&row, "hub_link", NULL, Int64GetDatum(node)))
	{
		row.values[HUB_LINK_LAYOUT] = Int64GetDatum(layout);
		row.values[HUB_LINK_MARKER] = Int64GetDatum(marker);
		catalog_update(&row);
		journal_mark(RECORD_NODES, QUERY_RELATION, false);
	}
	catalog_end(&row);
}

/* The inbox gets it in the transaction that moves the replication origin past it. */
static void
receive_from_node(int64 node, MessageKind kind, const StringInfoData *body)
{
	Size size = MAXALIGN(offsetof(MessageRecord, body) + body->len);
	MessageRecord *record = palloc0(size);

	*record = (MessageRecord){
		{size, 0, RECORD_MESSAGE, QUERY_RELATION}, node, MESSAGE_FORMAT, kind, body->len};
	memcpy(record->body, body->data, body->len);
	journal_add(&record->header);
}

Datum
tornado_receive_message(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (const TriggerData *) fcinfo->context;
	Datum values[OUTBOX_COLUMNS];
	bool nulls[OUTBOX_COLUMNS];
	StringInfoData body;
	bytea *bytes;
	MessageKind kind;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		RelationGetRelid(trigger->tg_relation) != catalog_relation("outbox"))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("tornado.receive_message() must be fired for a row of tornado.outbox"));
	heap_deform_tuple(trigger->tg_trigtuple, RelationGetDescr(trigger->tg_relation), values, nulls);
	if (DatumGetInt16(values[OUTBOX_FORMAT]) != MESSAGE_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("message from another server has an unknown format"),
				errhint("Give the hub and its nodes the same version of Tornado."));
	bytes = DatumGetByteaPP(values[OUTBOX_BODY]);
	body = (StringInfoData){VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes)};
	kind = (MessageKind) DatumGetChar(values[OUTBOX_KIND]);
	if (kind == MESSAGE_MARKER)
		receive_marker(DatumGetInt64(values[OUTBOX_NODE]), &body);
	else
		receive_from_node(DatumGetInt64(values[OUTBOX_NODE]), kind, &body);
	return PointerGetDatum(NULL);
}

Datum
tornado_announce_nodes(PG_FUNCTION_ARGS)
{
	journal_mark(RECORD_NODES, QUERY_RELATION, PG_GETARG_BOOL(0));
	PG_RETURN_VOID();
}

/* The client of logical replication runs any SQL, and needs no other extension. */
static void
connect_to(const char *server, const char *address)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	char *error = NULL;

	load_file("libpqwalreceiver", false);
	connection = walrcv_connect_logical(address, "tornado steward", &error);
	MemoryContextSwitchTo(caller);
	if (!connection)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not connect to node \"%s\": %s", server, error));
}

/* The first value of the first row, or NULL. */
static char *
run_statement(const char *server, const char *statement)
{
	static const Oid type = TEXTOID;
	WalRcvExecResult *result = walrcv_exec(connection, statement, 1, &type);
	char *value = NULL;

	if (result->status != WALRCV_OK_TUPLES && result->status != WALRCV_OK_COMMAND)
		ereport(ERROR, errcode(result->sqlstate ? result->sqlstate : ERRCODE_CONNECTION_FAILURE),
				errmsg("on node \"%s\": %s", server, result->err));
	if (result->tuplestore)
	{
		TupleTableSlot *slot = MakeSingleTupleTableSlot(result->tupledesc, &TTSOpsMinimalTuple);

		if (tuplestore_gettupleslot(result->tuplestore, true, false, slot) &&
			!slot_attisnull(slot, 1))
			value = TextDatumGetCString(slot->tts_values[0]);
		ExecDropSingleTupleTableSlot(slot);
	}
	walrcv_clear_result(result);
	return value;
}

Datum
tornado_ask_node(PG_FUNCTION_ARGS)
{
	const char *server = NameStr(*PG_GETARG_NAME(0));
	const char *volatile value = NULL;

	if (!superuser())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only a superuser can set up nodes"));
	if (!connection)
		connect_to(server, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_TRY();
	{
		value = run_statement(server, text_to_cstring(PG_GETARG_TEXT_PP(2)));
	}
	PG_FINALLY();
	{
		if (!MyBgworkerEntry || strcmp(MyBgworkerEntry->bgw_type, "tornado steward") != 0)
		{
			walrcv_disconnect(connection);
			connection = NULL;
		}
	}
	PG_END_TRY();
	if (!value)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(value));
}
