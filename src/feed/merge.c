/*
 * merge.c
 *	  Where the evaluators' results meet.
 *
 * Sorting by change, query and data makes a feed independent of which evaluator found a result, and
 * brings together a remove and an add that cancel out, as when an object crosses from one partition
 * to another inside its fence.  The results of one query for one change are a "group".
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "feed/announced.h"
#include "feed/feed.h"
#include "feed/json.h"
#include "feed/merge.h"
#include "feed/outbox.h"
#include "feed/sorter.h"
#include "feed/status.h"

/* Results in order, one at hand. */
typedef struct Sorted
{
	Sorter *sorter; /* NULL while empty */
	bytea *key;		/* NULL at the end */
	QueryResult result;
} Sorted;

struct Merge
{
	Sorted input;
	FeedWriter *feed;
	StringInfoData outbox; /* in place of the feed, for the queries of a hub */
	Announcer *announcer;
	Actor *actor;
	HTAB *statuses; /* of the queries that raised an error or ended in this round */
	Spool *adds;	/* of the group, until its removes are out */
	Spool *scratch;
	MergeOutcome outcome;
};

static void
sorted_add(Sorted *sorted, const void *item)
{
	if (!sorted->sorter)
		sorted->sorter = sorter_create();
	sorter_add(sorted->sorter, result_key(item));
}

/* Step on.  Returns the key that was at hand, for the caller to free. */
static bytea *
sorted_advance(Sorted *sorted)
{
	bytea *passed = sorted->key;

	sorted->key = sorter_next(sorted->sorter);
	if (sorted->key)
		result_read(sorted->key, &sorted->result);
	return passed;
}

static void
sorted_start(Sorted *sorted)
{
	if (!sorted->sorter)
		return;
	sorter_sort(sorted->sorter);
	(void) sorted_advance(sorted);
}

Merge *
merge_begin(void)
{
	return palloc0(sizeof(Merge));
}

void
merge_add(Merge *merge, const void *item)
{
	sorted_add(&merge->input, item);
}

static Status *
status_of(Merge *merge, int64 query)
{
	Status *status;
	bool found;

	if (!merge->statuses)
	{
		HASHCTL control = {
			.keysize = sizeof(int64), .entrysize = sizeof(Status), .hcxt = CurrentMemoryContext};

		merge->statuses =
			hash_create("tornado statuses", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	status = hash_search(merge->statuses, &query, HASH_ENTER, &found);
	if (!found)
		*status = status_read(query, NULL);
	return status;
}

/* Other evaluators go on with a query until the round after the one in which it ended. */
static bool
has_ended(const Merge *merge, const QueryRef *query)
{
	const Status *status =
		merge->statuses ? hash_search(merge->statuses, &query->id, HASH_FIND, NULL) : NULL;

	return status && status->ended_version >= query->version;
}

static void
append(Merge *merge, const QueryRef *query, FeedOp op, const char *data, int length)
{
	if (query_is_hubs(query->id))
	{
		outbox_add_result(&merge->outbox,
						  &(NodeResult){-query->id, query->version, op, data, length});
		return;
	}
	if (!merge->feed)
		merge->feed = feed_begin();
	feed_append(merge->feed, query, op, data, length);
}

/* Deliver an error or an end.  The reason may be NULL, and the result's message empty. */
static void
deliver_notice(Merge *merge, const QueryResult *result, FeedOp op, const char *reason)
{
	StringInfoData data;

	initStringInfo(&data);
	appendStringInfoChar(&data, '{');
	if (reason)
		appendStringInfo(&data, "\"reason\":\"%s\"%s", reason, result->length > 0 ? "," : "");
	if (!reason || result->length > 0)
	{
		Status *status = status_of(merge, result->query.id);

		json_append_literal(&data, "\"message\":");
		json_append_string(&data, result->data, result->length);
		if (status->last_error)
			pfree(status->last_error);
		status->last_error = pnstrdup(result->data, result->length);
	}
	appendStringInfoChar(&data, '}');
	if (query_is_hubs(result->query.id))
		append(merge, &result->query, op, result->data, result->length);
	else
		append(merge, &result->query, op, data.data, data.len);
	pfree(data.data);
}

static void
deliver_error(Merge *merge, const QueryResult *error)
{
	status_of(merge, error->query.id)->errors++;
	deliver_notice(merge, error, FEED_ERROR, NULL);
}

/* Act on the source that a row names; false if there is none that the query may act on. */
static bool
act(Merge *merge, const QueryResult *row, FeedOp op, QueryResult *error)
{
	const QueryRef *query = &row->query;

	*error = *row;
	error->data = query->changes
					  ? actor_hold(merge->actor, query->id, query->action, row->data, row->length,
								   op == FEED_ADD ? 1 : -1)
					  : actor_switch(merge->actor, query->action, row->data, row->length);
	error->length = error->data ? (int) strlen(error->data) : 0;
	return !error->data || op == FEED_REMOVE;
}

/* A row whose action fails is skipped, unless the feed has to add up to an answer. */
static void
deliver_row(Merge *merge, int32 node, const QueryResult *row, FeedOp op)
{
	QueryResult error;
	bool acted;

	if (row->query.changes && !announcer_count(merge->announcer, row->query.id, node, row->data,
											   row->length, op == FEED_ADD))
		return;
	acted = !row->query.action || act(merge, row, op, &error);
	if (acted || row->query.changes)
		append(merge, &row->query, op, row->data, row->length);
	if (!acted)
		deliver_error(merge, &error);
}

static void
end_query(Merge *merge, const QueryResult *result)
{
	Status *status = status_of(merge, result->query.id);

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
	actor_release(merge->actor, result->query.id);
	if (result->kind == RESULT_FAILED)
		merge->outcome.failed =
			lappend(merge->outcome.failed,
					memcpy(palloc(sizeof(QueryRef)), &result->query, sizeof(QueryRef)));
	deliver_notice(merge, result, FEED_END, status->reason);
}

/*
 * What the query has announced, as removes.  Its action may be new, so its holds are counted anew.
 */
static void
read_announced(Merge *merge, const QueryResult *reset, Sorted *announced)
{
	QueryResult remove = {.change = reset->change, .kind = RESULT_REMOVE, .query = reset->query};
	CatalogScan scan;

	announcer_flush(merge->announcer);
	actor_release(merge->actor, reset->query.id);
	announced_scan(&scan, reset->query.id, NULL);
	while (catalog_next(&scan))
	{
		uint64 start = 0;
		const void *item;
		char *data;

		if (DatumGetInt32(scan.values[ANNOUNCED_NODE]) != 0)
			continue;
		data = TextDatumGetCString(scan.values[ANNOUNCED_DATA]);
		remove.data = data;
		remove.length = (int) strlen(data);
		if (reset->query.action && !has_ended(merge, &reset->query))
			(void) actor_hold(merge->actor, reset->query.id, reset->query.action, data,
							  remove.length, DatumGetInt64(scan.values[ANNOUNCED_COUNT]));
		result_write(merge->scratch, &remove);
		item = spool_read(merge->scratch, &start);
		for (int64 i = 0; i < DatumGetInt64(scan.values[ANNOUNCED_COUNT]); i++)
			sorted_add(announced, item);
		spool_truncate(merge->scratch, 0);
		pfree(data);
	}
	catalog_end(&scan);
	sorted_start(announced);
}

/* Is the result at hand of the group, and of a kind up to this one? */
static bool
in_group(const Sorted *sorted, const QueryResult *group, ResultKind last)
{
	return sorted->key && sorted->result.change == group->change &&
		   sorted->result.query.id == group->query.id && sorted->result.kind <= last;
}

/* Consume the adds and removes that equal this one; returns their sum. */
static int64
sum_equal(Sorted *sorted, const QueryResult *row)
{
	int64 sum = 0;

	while (in_group(sorted, row, RESULT_ADD) && sorted->result.rank == row->rank &&
		   result_compare_data(&sorted->result, row) == 0)
	{
		sum += sorted->result.kind == RESULT_ADD ? 1 : -1;
		pfree(sorted_advance(sorted));
	}
	return sum;
}

/* Net the next row of the input or of what was announced, whichever comes first. */
static void
net_row(Merge *merge, Sorted *announced, const QueryResult *group)
{
	bool from_input =
		in_group(&merge->input, group, RESULT_ADD) &&
		(!announced->key || result_compare_data(&merge->input.result, &announced->result) <= 0);
	Sorted *first = from_input ? &merge->input : announced;
	QueryResult row = first->result;
	bytea *key = sorted_advance(first);
	int64 sum = (row.kind == RESULT_ADD ? 1 : -1) + sum_equal(&merge->input, &row) +
				sum_equal(announced, &row);
	bool is_last = !announced->key && !in_group(&merge->input, group, RESULT_ADD);

	if (has_ended(merge, &row.query))
		sum = 0;
	for (; sum < 0 && row.query.changes; sum++)
		deliver_row(merge, 0, &row, FEED_REMOVE);
	for (; sum > 0; sum--)
	{
		if (!row.query.changes || (is_last && spool_size(merge->adds) == 0))
			deliver_row(merge, 0, &row, FEED_ADD);
		else
			result_write(merge->adds, &row);
	}
	pfree(key);
}

/* Deliver a group's removes, and then its adds. */
static void
merge_rows(Merge *merge, const QueryResult *group)
{
	Sorted *input = &merge->input;
	Sorted announced = {0};
	bool was_reset = false;
	uint64 position = 0;
	const void *item;

	while (in_group(input, group, RESULT_RESET))
	{
		if (input->result.kind == RESULT_FORGET)
		{
			announcer_flush(merge->announcer);
			announced_forget(group->query.id);
			actor_release(merge->actor, group->query.id);
		}
		else if (!was_reset)
		{
			/* The removes point into their own keys, not into this one. */
			read_announced(merge, &input->result, &announced);
			was_reset = true;
		}
		pfree(sorted_advance(input));
	}
	while (announced.key || in_group(input, group, RESULT_ADD))
		net_row(merge, &announced, group);
	while ((item = spool_read(merge->adds, &position)))
	{
		QueryResult row;

		result_read(result_key(item), &row);
		deliver_row(merge, 0, &row, FEED_ADD);
	}
	spool_truncate(merge->adds, 0);
}

/* Deliver a group's errors and its end.  Several evaluators may have met the same error. */
static void
merge_notices(Merge *merge, const QueryResult *group)
{
	Sorted *input = &merge->input;

	while (in_group(input, group, RESULT_UNREGISTERED))
	{
		QueryResult notice = input->result;
		bytea *key = sorted_advance(input);

		if (notice.kind != RESULT_ERROR)
			end_query(merge, &notice);
		else if (!has_ended(merge, &notice.query) &&
				 !(in_group(input, group, RESULT_ERROR) &&
				   result_compare_data(&input->result, &notice) == 0))
			deliver_error(merge, &notice);
		pfree(key);
	}
}

/* A query of a hub leaves no feed to be read, and may be given to the node again. */
static void
write_statuses(const Merge *merge)
{
	HASH_SEQ_STATUS scan;
	const Status *status;

	hash_seq_init(&scan, merge->statuses);
	while ((status = hash_seq_search(&scan)))
		if (query_is_hubs(status->query) && status->ended_version == PG_INT32_MAX)
			status_delete(status->query);
		else
			status_write(status);
}

/* A round without results needs none of this. */
static void
open_merge(Merge *merge)
{
	if (merge->announcer)
		return;
	merge->announcer = announcer_create();
	merge->actor = actor_create();
	merge->adds = spool_create();
	merge->scratch = spool_create();
}

void
merge_deliver(Merge *merge, int32 node, const QueryResult *result)
{
	open_merge(merge);
	if (result->kind == RESULT_ERROR)
		deliver_error(merge, result);
	else if (result->kind == RESULT_FAILED)
		end_query(merge, result);
	else
		deliver_row(merge, node, result, result->kind == RESULT_ADD ? FEED_ADD : FEED_REMOVE);
}

void
merge_withdraw(Merge *merge, int32 node, const QueryRef *query)
{
	CatalogScan scan;

	open_merge(merge);
	announcer_flush(merge->announcer);
	announced_scan(&scan, query->id, NULL);
	while (catalog_next(&scan))
	{
		int32 finder = DatumGetInt32(scan.values[ANNOUNCED_NODE]);
		char *data = TextDatumGetCString(scan.values[ANNOUNCED_DATA]);
		QueryResult remove = {0, 0, RESULT_REMOVE, *query, data, (int) strlen(data)};

		if (finder != 0 && (node == EVERY_NODE || node == finder))
			for (int64 i = 0; i < DatumGetInt64(scan.values[ANNOUNCED_COUNT]); i++)
				deliver_row(merge, finder, &remove, FEED_REMOVE);
		pfree(data);
	}
	catalog_end(&scan);
}

MergeOutcome
merge_end(Merge *merge)
{
	merge->outcome.first_expiry = DT_NOEND;
	if (!merge->input.sorter && !merge->announcer)
		return merge->outcome;
	open_merge(merge);
	sorted_start(&merge->input);
	while (merge->input.key)
	{
		QueryResult group = {.change = merge->input.result.change,
							 .query.id = merge->input.result.query.id};

		merge_rows(merge, &group);
		merge_notices(merge, &group);
	}

	announcer_flush(merge->announcer);
	actor_end(merge->actor);
	if (merge->statuses)
		write_statuses(merge);
	if (merge->feed)
		merge->outcome.first_expiry = feed_end(merge->feed);
	outbox_flush_results(&merge->outbox);
	merge->outcome.wrote = merge->feed || merge->outbox.data;
	return merge->outcome;
}
