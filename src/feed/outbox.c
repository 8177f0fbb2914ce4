/*
 * outbox.c
 *	  Messages between a hub and its nodes, which logical replication carries.
 *
 * A message is a row that its own transaction deletes again.  Only the insertion is published, and
 * the receiver's trigger keeps it from being stored there.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "feed/outbox.h"

/* As much as fits in a page, here and in the hub's inbox. */
#define BODY_SIZE (BLCKSZ - 192)

/* The hub takes the rows of a larger change as several changes. */
#define MAX_CHANGE_SIZE (128 * 1024 * 1024)

/* A result less its data. */
#define RESULT_SIZE 17

/*
 * A row's exact values go ahead of it, as the data of a result of this run.  No query has it, so a
 * hub that knows nothing of them passes over them.
 */
#define EXACT_RUN 0

HubLink
hub_link_read(void)
{
	HubLink link = {0};
	CatalogScan row;

	catalog_scan(&row, "hub_link", NULL, NULL);
	if (catalog_next(&row))
		link = (HubLink){DatumGetInt64(row.values[HUB_LINK_NODE]),
						 DatumGetInt64(row.values[HUB_LINK_LAYOUT]),
						 DatumGetInt64(row.values[HUB_LINK_MARKER])};
	catalog_end(&row);
	return link;
}

void
outbox_send(int64 node, MessageKind kind, const StringInfoData *body)
{
	Relation table = table_open(catalog_relation("outbox"), RowExclusiveLock);
	text *bytes = cstring_to_text_with_len(body->data, body->len);
	Datum values[OUTBOX_COLUMNS] = {Int64GetDatum(node), Int16GetDatum(MESSAGE_FORMAT),
									CharGetDatum((char) kind), PointerGetDatum(bytes)};
	bool nulls[OUTBOX_COLUMNS] = {0};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values, nulls);

	simple_heap_insert(table, tuple);
	CommandCounterIncrement();
	simple_heap_delete(table, &tuple->t_self);
	table_close(table, NoLock);
	heap_freetuple(tuple);
	pfree(bytes);
	ForceSyncCommit();
}

static void
write_result(StringInfo body, const NodeResult *result)
{
	pq_sendint64(body, result->run);
	pq_sendint32(body, result->version);
	pq_sendint8(body, result->op);
	pq_sendint32(body, result->length);
	if (result->length > 0)
		appendBinaryStringInfo(body, result->data, result->length);
}

static void
add_result(StringInfo body, const NodeResult *result, int limit)
{
	int exact_size = result->exact_length > 0 ? RESULT_SIZE + result->exact_length : 0;

	if (!body->data)
		initStringInfo(body);
	if ((int64) body->len + exact_size + RESULT_SIZE + result->length > limit)
		outbox_flush_results(body);
	if (exact_size > 0)
		write_result(body,
					 &(NodeResult){EXACT_RUN, 0, result->op, result->exact, result->exact_length});
	write_result(body, result);
}

/* A change begins early enough for its rows to fit in the page, as a rule. */
void
outbox_add_result(StringInfo body, const NodeResult *result)
{
	add_result(body, result, result->op == NODE_CHANGE ? BODY_SIZE * 3 / 4 : BODY_SIZE);
}

void
outbox_continue_change(StringInfo body, const NodeResult *row)
{
	add_result(body, row, MAX_CHANGE_SIZE);
}

/* A node that has left its hub has nobody to tell. */
void
outbox_flush_results(StringInfo body)
{
	int64 node;

	if (body->len == 0)
		return;
	node = hub_link_read().node;
	if (node != 0)
		outbox_send(node, MESSAGE_RESULTS, body);
	resetStringInfo(body);
}

static NodeResult
read_result(StringInfo body)
{
	NodeResult result = {0};

	result.run = pq_getmsgint64(body);
	result.version = (int32) pq_getmsgint(body, sizeof(int32));
	result.op = (FeedOp) pq_getmsgbyte(body);
	result.length = (int) pq_getmsgint(body, sizeof(int32));
	result.data = pq_getmsgbytes(body, result.length);
	return result;
}

NodeResult
outbox_read_result(StringInfo body)
{
	NodeResult first = read_result(body);
	NodeResult result;

	if (first.run != EXACT_RUN)
		return first;
	result = read_result(body);
	result.exact = first.data;
	result.exact_length = first.length;
	return result;
}
