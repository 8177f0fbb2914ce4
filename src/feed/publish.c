/*
 * publish.c
 *	  Makes a result known: notes it as announced, acts on the source that it names, counts errors,
 *	  and appends it to the feed, or on a node to the outbox.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "feed/announced.h"
#include "feed/json.h"
#include "feed/outbox.h"
#include "feed/publish.h"
#include "feed/status.h"

struct Publisher
{
	FeedWriter *feed;
	StringInfoData outbox; /* in place of the feed, for the queries of a hub */
	int64 query_of_change; /* of the last NODE_CHANGE in that */
	Announcer *announcer;
	Actor *actor;
	HTAB *statuses; /* of the queries that raised an error or ended in this round */
	MergeOutcome outcome;
};

Publisher *
publisher_begin(void)
{
	Publisher *publisher = palloc0(sizeof(Publisher));

	publisher->announcer = announcer_create();
	publisher->actor = actor_create();
	publisher->outcome.first_expiry = DT_NOEND;
	return publisher;
}

static Status *
status_of(Publisher *publisher, int64 query)
{
	Status *status;
	bool found;

	if (!publisher->statuses)
	{
		HASHCTL control = {
			.keysize = sizeof(int64), .entrysize = sizeof(Status), .hcxt = CurrentMemoryContext};

		status_lock_some();
		publisher->statuses =
			hash_create("tornado statuses", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	status = hash_search(publisher->statuses, &query, HASH_ENTER, &found);
	if (!found)
		*status = status_read(query, NULL);
	return status;
}

/* Other evaluators go on with a query until the round after the one in which it ended. */
bool
publisher_has_ended(const Publisher *publisher, const QueryRef *query)
{
	const Status *status =
		publisher->statuses ? hash_search(publisher->statuses, &query->id, HASH_FIND, NULL) : NULL;

	return status && status->ended_version >= query->version;
}

static void
append(Publisher *publisher, const QueryRef *query, FeedEntry *entry)
{
	if (query_is_hubs(query->id))
	{
		NodeResult result = {-query->id,	query->version, entry->op,			entry->data,
							 entry->length, entry->exact,	entry->exact_length};

		if (query->id == publisher->query_of_change &&
			(entry->op == FEED_ADD || entry->op == FEED_REMOVE))
			outbox_continue_change(&publisher->outbox, &result);
		else
			outbox_add_result(&publisher->outbox, &result);
		return;
	}
	if (!publisher->feed)
		publisher->feed = feed_begin();
	feed_append(publisher->feed, query, entry);
}

/* Deliver an error or an end.  The reason may be NULL, and the result's message empty. */
static void
publish_notice(Publisher *publisher, const QueryResult *result, FeedOp op, const char *reason)
{
	StringInfoData data;

	initStringInfo(&data);
	appendStringInfoChar(&data, '{');
	if (reason)
		appendStringInfo(&data, "\"reason\":\"%s\"%s", reason, result->length > 0 ? "," : "");
	if (!reason || result->length > 0)
	{
		Status *status = status_of(publisher, result->query.id);
		int length = (int) strnlen(result->data, result->length);

		json_append_literal(&data, "\"message\":");
		json_append_string(&data, result->data, length);
		if (length < result->length)
			appendStringInfo(&data, ",\"rows\":%.*s", result->length - length - 1,
							 result->data + length + 1);
		if (status->last_error)
			pfree(status->last_error);
		status->last_error = pnstrdup(result->data, result->length);
	}
	appendStringInfoChar(&data, '}');
	if (query_is_hubs(result->query.id))
		append(publisher, &result->query, &(FeedEntry){op, result->data, result->length});
	else
		append(publisher, &result->query, &(FeedEntry){op, data.data, data.len});
	pfree(data.data);
}

void
publish_error(Publisher *publisher, const QueryResult *error)
{
	status_of(publisher, error->query.id)->errors++;
	publish_notice(publisher, error, FEED_ERROR, NULL);
}

/* Act on the source that a row names; false if there is none that the query may act on. */
static bool
act(Publisher *publisher, const QueryResult *row, FeedOp op, QueryResult *error)
{
	const QueryRef *query = &row->query;

	*error = *row;
	error->data = query->changes
					  ? actor_hold(publisher->actor, query->id, query->action, row->data,
								   row->length, op == FEED_ADD ? 1 : -1)
					  : actor_switch(publisher->actor, query->action, row->data, row->length);
	error->length = error->data ? (int) strlen(error->data) : 0;
	return !error->data || op == FEED_REMOVE;
}

int64
publish_count(Publisher *publisher, int32 node, const QueryResult *row, int64 count)
{
	CountedRow one = {node,		  row->data,		row->length, count > 0 ? 1 : -1,
					  row->exact, row->exact_length};
	int64 counted = 0;

	while (counted != count && announcer_count(publisher->announcer, row->query.id, &one))
		counted += one.count;
	return counted;
}

/* A row whose action fails is skipped, unless the feed has to add up to an answer. */
void
publish_entry(Publisher *publisher, const QueryResult *row, FeedEntry *entry)
{
	QueryResult error;
	bool acted = !row->query.action || act(publisher, row, entry->op, &error);

	if (acted || row->query.changes)
		append(publisher, &row->query, entry);
	if (!acted)
		publish_error(publisher, &error);
}

void
publish_row(Publisher *publisher, int32 node, const QueryResult *row, FeedOp op)
{
	FeedEntry entry = entry_of_row(row, op);

	if (!row->query.changes || publish_count(publisher, node, row, op == FEED_ADD ? 1 : -1) != 0)
		publish_entry(publisher, row, &entry);
}

void
publish_change(Publisher *publisher, const QueryRef *query, const char *data, int length)
{
	Assert(query_is_hubs(query->id));
	append(publisher, query, &(FeedEntry){NODE_CHANGE, data, length});
	publisher->query_of_change = query->id;
}

void
publish_end(Publisher *publisher, const QueryResult *result)
{
	Status *status = status_of(publisher, result->query.id);

	if (result->kind == RESULT_UNREGISTERED)
	{
		status->ended_version = PG_INT32_MAX;
		status->reason = "unregistered";
	}
	else if (status->ended_version < result->query.version)
	{
		status->ended_version = result->query.version;
		status->reason = result->kind == RESULT_FAILED ? "failed" : "expired";
	}
	else
		return;
	actor_release(publisher->actor, result->query.id);
	if (result->kind == RESULT_FAILED)
		publisher->outcome.failed =
			lappend(publisher->outcome.failed,
					memcpy(palloc(sizeof(QueryRef)), &result->query, sizeof(QueryRef)));
	publish_notice(publisher, result, FEED_END, status->reason);
}

void
publisher_forget(Publisher *publisher, int64 query)
{
	announcer_forget(publisher->announcer, query);
	actor_release(publisher->actor, query);
}

void
publisher_visit_announced(Publisher *publisher, int64 query, RowVisitor visitor, void *arg)
{
	announcer_visit(publisher->announcer, query, visitor, arg);
}

Actor *
publisher_actor(const Publisher *publisher)
{
	return publisher->actor;
}

/* A query of a hub leaves no feed to be read, and may be given to the node again. */
static void
write_statuses(const Publisher *publisher)
{
	HASH_SEQ_STATUS scan;
	const Status *status;

	hash_seq_init(&scan, publisher->statuses);
	while ((status = hash_seq_search(&scan)))
		if (query_is_hubs(status->query) && status->ended_version == PG_INT32_MAX)
			status_delete(status->query);
		else
			status_write(status);
}

MergeOutcome
publisher_end(Publisher *publisher)
{
	announcer_flush(publisher->announcer);
	actor_end(publisher->actor);
	if (publisher->statuses)
		write_statuses(publisher);
	if (publisher->feed)
	{
		publisher->outcome.queries = feed_queries(publisher->feed);
		publisher->outcome.first_expiry = feed_end(publisher->feed);
	}
	outbox_flush_results(&publisher->outbox);
	publisher->outcome.wrote = publisher->feed || publisher->outbox.data;
	return publisher->outcome;
}
