/*
 * merge.c
 *	  Where the evaluators' results meet, and are netted.  publish.c makes known what is left.
 *
 * Sorting by change, query and data makes a feed independent of which evaluator found a result, and
 * brings together a remove and an add that cancel out, as when an object crosses from one partition
 * to another inside its fence.  The results of one query for one change and moment are a "group".
 */
#include "postgres.h"

#include "feed/lane.h"
#include "feed/merge.h"
#include "feed/publish.h"
#include "feed/sorter.h"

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
	const MergeStage *stage;
	int64 staged;		  /* the query of the group, if the stage takes its rows; else 0 */
	Publisher *publisher; /* NULL in a round without results */
	Spool *adds;		  /* of the group, until its removes are out */
	Spool *scratch;
};

/* Turns what a query has announced into removes. */
typedef struct Withdrawal
{
	Merge *merge;
	QueryResult remove;
	Sorted *sorted; /* where they go */
	bool holds;		/* they hold the sources that they name */
} Withdrawal;

/* Takes back what a query has announced for one node, or for EVERY_NODE. */
typedef struct NodeWithdrawal
{
	Merge *merge;
	const QueryRef *query;
	int32 node;
	Tally rows;
} NodeWithdrawal;

int64 merge_query_at_hand;

static void
sorted_add(Sorted *sorted, const void *item)
{
	if (!sorted->sorter)
		sorted->sorter = sorter_create();
	sorter_add(sorted->sorter, result_key(item));
}

/*
 * Step on, past the results of queries that have gone to a lane in this round.  Returns the key
 * that was at hand, for the caller to free.
 */
static bytea *
sorted_advance(Sorted *sorted)
{
	bytea *passed = sorted->key;

	while ((sorted->key = sorter_next(sorted->sorter)))
	{
		result_read(sorted->key, &sorted->result);
		if (sorted->result.query.shape == ANY_LANE || lane_serves(&sorted->result.query))
			break;
		pfree(sorted->key);
	}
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
merge_begin(const MergeStage *stage)
{
	Merge *merge = palloc0(sizeof(Merge));

	merge->stage = stage;
	return merge;
}

void
merge_outcome_add(MergeOutcome *sum, const MergeOutcome *more)
{
	sum->wrote |= more->wrote;
	sum->first_expiry = Min(sum->first_expiry, more->first_expiry);
	sum->queries += more->queries;
	sum->failed = list_concat(sum->failed, more->failed);
}

static void
begin_group(Merge *merge, const QueryResult *first)
{
	merge->staged = merge->stage->begin_group(merge->publisher, first) ? first->query.id : 0;
}

void
merge_end_change(Merge *merge)
{
	if (merge->staged)
		merge->stage->end_group();
	merge->staged = 0;
}

static void
end_query(Merge *merge, const QueryResult *end)
{
	merge->stage->end_query(&end->query);
	publish_end(merge->publisher, end);
}

void
merge_add(Merge *merge, const void *item)
{
	sorted_add(&merge->input, item);
}

static void
sort_announced_row(const CountedRow *row, void *arg)
{
	Withdrawal *withdrawal = arg;
	Merge *merge = withdrawal->merge;
	const QueryRef *query = &withdrawal->remove.query;
	uint64 start = 0;
	const void *item;

	if (row->node != 0)
		return;
	withdrawal->remove.data = row->data;
	withdrawal->remove.length = row->length;
	withdrawal->remove.exact = row->exact;
	withdrawal->remove.exact_length = row->exact_length;
	if (withdrawal->holds)
		(void) actor_hold(publisher_actor(merge->publisher), query->id, query->action, row->data,
						  row->length, row->count);
	result_write(merge->scratch, &withdrawal->remove);
	item = spool_read(merge->scratch, &start);
	for (int64 i = 0; i < row->count; i++)
		sorted_add(withdrawal->sorted, item);
	spool_truncate(merge->scratch, 0);
}

/*
 * What the query has announced, as removes.  Its action may be new, so its holds are counted anew.
 */
static void
read_announced(Merge *merge, const QueryResult *reset, Sorted *announced)
{
	Withdrawal withdrawal = {.merge = merge,
							 .remove = {.change = reset->change,
										.moment = reset->moment,
										.kind = RESULT_REMOVE,
										.query = reset->query},
							 .sorted = announced};

	actor_release(publisher_actor(merge->publisher), reset->query.id);
	withdrawal.holds = reset->query.action &&
					   !publisher_has_ended(merge->publisher, &reset->query) &&
					   !(merge->staged && merge->stage->hold_sources());
	publisher_visit_announced(merge->publisher, reset->query.id, sort_announced_row, &withdrawal);
	sorted_start(announced);
}

/* Is the result at hand of the group, and of a kind up to this one? */
static bool
in_group(const Sorted *sorted, const QueryResult *group, ResultKind last)
{
	return sorted->key && sorted->result.change == group->change &&
		   sorted->result.moment == group->moment && sorted->result.query.id == group->query.id &&
		   sorted->result.kind <= last;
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

	if (publisher_has_ended(merge->publisher, &row.query))
		sum = 0;
	if (merge->staged && sum != 0)
	{
		merge->stage->take(0, &row, sum);
		sum = 0;
	}
	for (; sum < 0 && row.query.changes; sum++)
		publish_row(merge->publisher, 0, &row, FEED_REMOVE);
	for (; sum > 0; sum--)
	{
		if (!row.query.changes || (is_last && spool_size(merge->adds) == 0))
			publish_row(merge->publisher, 0, &row, FEED_ADD);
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

	begin_group(merge, &input->result);
	while (in_group(input, group, RESULT_RESET))
	{
		if (input->result.kind == RESULT_FORGET)
			publisher_forget(merge->publisher, group->query.id);
		else if (!was_reset)
		{
			/* The removes point into their own keys, not into this one. */
			read_announced(merge, &input->result, &announced);
			was_reset = true;
		}
		pfree(sorted_advance(input));
	}
	while (merge->staged && in_group(input, group, RESULT_ADD) && !input->result.query.changes)
	{
		merge->stage->take(0, &input->result, input->result.kind == RESULT_ADD ? 1 : -1);
		pfree(sorted_advance(input));
	}
	while (announced.key || in_group(input, group, RESULT_ADD))
		net_row(merge, &announced, group);
	while ((item = spool_read(merge->adds, &position)))
	{
		QueryResult row;

		result_read(result_key(item), &row);
		publish_row(merge->publisher, 0, &row, FEED_ADD);
	}
	spool_truncate(merge->adds, 0);
	merge_end_change(merge);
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
		else if (!publisher_has_ended(merge->publisher, &notice.query) &&
				 !(in_group(input, group, RESULT_ERROR) &&
				   result_compare_data(&input->result, &notice) == 0))
			publish_error(merge->publisher, &notice);
		pfree(key);
	}
}

/* A round without results needs none of this. */
static void
open_merge(Merge *merge)
{
	if (merge->publisher)
		return;
	merge->publisher = publisher_begin();
	merge->adds = spool_create();
	merge->scratch = spool_create();
}

void
merge_deliver(Merge *merge, int32 node, const QueryResult *result)
{
	bool is_row = result->kind == RESULT_ADD || result->kind == RESULT_REMOVE;

	open_merge(merge);
	if (!is_row || merge->staged != result->query.id)
		merge_end_change(merge);
	if (is_row && !merge->staged)
		begin_group(merge, result);
	if (result->kind == RESULT_ERROR)
		publish_error(merge->publisher, result);
	else if (result->kind == RESULT_FAILED)
		end_query(merge, result);
	else if (merge->staged)
		merge->stage->take(node, result, result->kind == RESULT_ADD ? 1 : -1);
	else if (result->kind == RESULT_ADD || result->query.changes)
		publish_row(merge->publisher, node, result,
					result->kind == RESULT_ADD ? FEED_ADD : FEED_REMOVE);
}

static void
choose_row(const CountedRow *row, void *arg)
{
	NodeWithdrawal *withdrawal = arg;

	if (row->node != 0 && (withdrawal->node == EVERY_NODE || withdrawal->node == row->node))
		tally_add(&withdrawal->rows, row);
}

static void
withdraw_row(const CountedRow *row, void *arg)
{
	const NodeWithdrawal *withdrawal = arg;
	QueryResult remove = {RELAYED_CHANGE,
						  .kind = RESULT_REMOVE,
						  .query = *withdrawal->query,
						  .data = row->data,
						  .length = row->length,
						  .exact = row->exact,
						  .exact_length = row->exact_length};

	for (int64 i = 0; i < row->count; i++)
		merge_deliver(withdrawal->merge, row->node, &remove);
}

void
merge_withdraw(Merge *merge, int32 node, const QueryRef *query)
{
	NodeWithdrawal withdrawal = {merge, query, node};

	open_merge(merge);
	merge_end_change(merge);
	publisher_visit_announced(merge->publisher, query->id, choose_row, &withdrawal);
	tally_end(&withdrawal.rows, withdraw_row, &withdrawal);
	merge_end_change(merge);
}

MergeOutcome
merge_end(Merge *merge)
{
	if (!merge->input.sorter && !merge->publisher)
		return (MergeOutcome){.first_expiry = DT_NOEND};
	open_merge(merge);
	merge_end_change(merge);
	sorted_start(&merge->input);
	while (merge->input.key)
	{
		QueryResult group = {.change = merge->input.result.change,
							 .moment = merge->input.result.moment,
							 .query.id = merge->input.result.query.id};

		merge_query_at_hand = group.query.id;
		merge_rows(merge, &group);
		merge_notices(merge, &group);
	}
	merge_query_at_hand = 0;
	return publisher_end(merge->publisher);
}
