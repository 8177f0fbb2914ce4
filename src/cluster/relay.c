/*
 * relay.c
 *	  The part of a hub's round that puts its nodes' results in the feeds.
 *
 * A node has sorted and netted them already, so they go in as they come.  They follow the hub's own
 * results, among which are the ends of queries: nothing may come after one of those.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "base/catalog.h"
#include "cluster/candidates.h"
#include "cluster/hub.h"
#include "cluster/partials.h"
#include "cluster/relay.h"
#include "event/events.h"

/* A message, and the wall clock's time at which it came. */
typedef struct Arrival
{
	TimestampTz wall;
	MessageRecord *message;
} Arrival;

typedef struct Delivery
{
	Merge *merge;
	Ballot *ballot;
	Partials *partials;
	HTAB *runs;
	TimestampTz wall; /* of the message at hand */
} Delivery;

void
relay_add_message(Relay *relay, const MessageRecord *message, TimestampTz wall)
{
	Arrival *arrival = palloc(sizeof(Arrival));

	*arrival = (Arrival){wall, memcpy(palloc(message->header.size), message, message->header.size)};
	relay->messages = lappend(relay->messages, arrival);
}

static bool
is_sharded(const Row *query)
{
	return query && DatumGetBool(query->values[QUERY_SHARDED]);
}

/* A query that is known without a run has come from a dump, with what it had announced. */
bool
relay_follow_query(Relay *relay, const Row *old_row, const Row *new_row, const QueryRef *query,
				   bool is_known)
{
	QueryRef *copy;

	if (is_sharded(new_row) ? !run_follow(new_row, is_known, &relay->outdated)
							: !is_sharded(old_row))
		return false;
	if (!is_sharded(new_row))
		run_end(DatumGetInt64(old_row->values[QUERY_ID]));
	if (!query->changes || !(old_row || is_known))
		return false;
	copy = memcpy(palloc(sizeof(QueryRef)), query, sizeof(QueryRef));
	copy->name = DatumGetTextPCopy(PointerGetDatum(query->name));
	copy->channel = DatumGetTextPCopy(PointerGetDatum(query->channel));
	relay->withdrawals = lappend(relay->withdrawals, copy);
	return is_sharded(new_row);
}

static Run *
run_of(const Delivery *delivery, int64 id)
{
	bool found;
	Run *run = hash_search(delivery->runs, &id, HASH_ENTER, &found);

	if (!found)
		*run = run_load(id);
	return run;
}

/* A node starts a query anew with each version, so the failure of an earlier one is past. */
static void
relay_failure(const Delivery *delivery, const ClusterNode *node, Run *run, const NodeResult *end)
{
	const char *message =
		psprintf("on node \"%s\": %s", NameStr(node->server),
				 end->length > 0 ? pnstrdup(end->data, end->length) : "the query was unregistered");

	if (end->version < run->query.version)
		return;
	merge_deliver(delivery->merge, (int32) node->id,
				  &(QueryResult){0, 0, RESULT_FAILED, run->query, message, (int) strlen(message)});
	run_end(run->query.id);
	run->is_over = true;
}

static void
relay_result(const Delivery *delivery, const ClusterNode *node, const NodeResult *result)
{
	Run *run = run_of(delivery, result->run);
	ResultKind kind = result->op == FEED_ADD ? RESULT_ADD : RESULT_REMOVE;

	if (run->is_over)
		return;
	if (result->op == NODE_CHANGE)
	{
		merge_end_change(delivery->merge);
		events_relay_change(&run->query, result->data, result->length, delivery->wall);
	}
	else if (result->op == FEED_END)
		relay_failure(delivery, node, run, result);
	else if (run->is_split && result->op != FEED_ERROR)
		partials_add(delivery->partials, run, node->id, result);
	else if (run->ties && result->op != FEED_ERROR)
		ballot_add(delivery->ballot, run, node->id, result->data, result->length,
				   result->op == FEED_ADD);
	else
		merge_deliver(delivery->merge, (int32) node->id,
					  &(QueryResult){0, 0, result->op == FEED_ERROR ? RESULT_ERROR : kind,
									 run->query, result->data, result->length,
									 .exact = result->exact, .exact_length = result->exact_length});
}

static void
relay_message(const Delivery *delivery, MessageRecord *message)
{
	StringInfoData body = {message->body, (int) message->length};
	ClusterNode *node = hub_find(message->node);

	if (message->format != MESSAGE_FORMAT)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("message in tornado.inbox has an unknown format"),
				errhint("It may have been written by a later version of Tornado."));
	if (node && message->kind == MESSAGE_ANSWER)
		hub_take_answer(node, pq_getmsgint64(&body));
	while (node && body.cursor < body.len)
	{
		NodeResult result = outbox_read_result(&body);

		CHECK_FOR_INTERRUPTS();
		relay_result(delivery, node, &result);
	}
}

/* Its rows are no longer the stream's, so they leave every answer. */
static void
withdraw_node(const Delivery *delivery, const ClusterNode *node)
{
	CatalogScan scan;

	catalog_scan(&scan, "shared_query", NULL, NULL);
	while (catalog_next(&scan))
	{
		const Run *run;

		if (!DatumGetBool(scan.values[RUN_CHANGES]))
			continue;
		run = run_of(delivery, DatumGetInt64(scan.values[RUN_ID]));
		if (run->is_split)
			partials_withdraw(delivery->partials, run, node->id);
		else if (run->ties)
			ballot_withdraw(delivery->ballot, run, node->id);
		else
			merge_withdraw(delivery->merge, (int32) node->id, &run->query);
	}
	catalog_end(&scan);
}

static MergeOutcome
deliver(const Relay *relay)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(Run), .hcxt = CurrentMemoryContext};
	Delivery delivery = {
		merge_begin(&event_stage), ballot_begin(), partials_begin(),
		hash_create("tornado runs", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
	const ClusterNode *gone;
	ListCell *cell;

	foreach(cell, relay->withdrawals)
		merge_withdraw(delivery.merge, EVERY_NODE, lfirst(cell));
	foreach(cell, relay->outdated)
		partials_outdate(delivery.partials, run_of(&delivery, *(int64 *) lfirst(cell)));
	foreach(cell, relay->messages)
	{
		delivery.wall = ((Arrival *) lfirst(cell))->wall;
		relay_message(&delivery, ((Arrival *) lfirst(cell))->message);
	}
	while ((gone = hub_next_gone()))
		withdraw_node(&delivery, gone);
	ballot_end(delivery.ballot, delivery.merge);
	partials_end(delivery.partials, delivery.merge);
	return merge_end(delivery.merge);
}

void
relay_deliver(Relay *relay, MergeOutcome *outcome)
{
	MergeOutcome relayed;
	ListCell *cell;

	foreach(cell, outcome->failed)
		run_end(((QueryRef *) lfirst(cell))->id);
	if (!hub_nodes && !relay->withdrawals && !relay->outdated)
		return;
	events_catch_up(outcome);
	relayed = deliver(relay);
	merge_outcome_add(outcome, &relayed);
	hub_send_markers();
}
