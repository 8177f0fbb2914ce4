/*
 * writer.c
 *	  The workers that run table sinks.
 *
 * A portion of results is written and taken out of the queue in one transaction, which is why a
 * table gets each once.  A portion is sized to take a short time, and the sinks take turns.  If one
 * holds a writer up all the same, the supervisor starts another for the rest.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/registry.h"
#include "delivery/materialize.h"
#include "delivery/queue.h"
#include "delivery/sink.h"
#include "delivery/table.h"
#include "delivery/worker.h"
#include "source/insert.h"

#define FIRST_PORTION 16
#define MAX_PORTION MAX_BATCH_RESULTS
#define PORTION_BYTES ((Size) 64 * 1024 * 1024)
#define PORTION_MS (STUCK_MS / 2)

/* After finding a lock taken, or another writer at the sink. */
#define RETRY_MS 50

/* A further writer stays this long after any was held up. */
#define SPARE_MS 10000

typedef struct TableSink
{
	Sink sink;
	int portion;		/* results; 0 at first */
	bool splits_rounds; /* a whole round has taken too long */
} TableSink;

/* One try to write some results. */
typedef struct Attempt
{
	const Consumer *sink;
	Identity owner;
	List *deliveries;
} Attempt;

/*
 * A deferred trigger would run at the commit, where it is nobody's and its error is the worker's.
 */
static void
write_results(void *arg)
{
	const Attempt *attempt = arg;

	sink_check_health(attempt->sink);
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	if (attempt->sink->materialized != 0)
		table_apply(attempt->sink, attempt->deliveries);
	else
		table_append(attempt->sink->relation, attempt->deliveries);
}

/* An error takes back all that its guard has done, so each try has its own. */
static bool
try_write(Attempt *attempt, List *deliveries)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado attempt", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool succeeded;

	attempt->deliveries = deliveries;
	guard_enter(&attempt->owner);
	succeeded = guard_run(write_results, attempt);
	guard_leave();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return succeeded;
}

/* Results that fail together are halved, until the one at fault is alone and can be rejected. */
static InsertOutcome
write_or_reject(Attempt *attempt, List *deliveries)
{
	int half = list_length(deliveries) / 2;
	InsertOutcome outcome;

	if (!deliveries || try_write(attempt, deliveries))
		return INSERT_DONE;
	outcome = insert_judge_error(attempt->sink->relation, attempt->sink->owner);
	if (outcome != INSERT_DONE)
		return outcome;
	if (half == 0)
	{
		((Delivery *) linitial(deliveries))->error = pstrdup(guard_error.message);
		return INSERT_DONE;
	}
	outcome = write_or_reject(attempt, list_truncate(list_copy(deliveries), half));
	return outcome == INSERT_DONE ? write_or_reject(attempt, list_copy_tail(deliveries, half))
								  : outcome;
}

/* Why a materialized answer cannot be kept from this result on; NULL if it can. */
static const char *
obstacle_to_answer(const Delivery *delivery)
{
	if (!delivery->query)
		return "its owner may no longer read the query";
	if (delivery->entry.op == FEED_END &&
		strstr(delivery->entry.data, "\"reason\":\"unregistered\""))
		return "the query was unregistered";
	return NULL;
}

/* The deliveries that the table is to get.  The others are passed over. */
static List *
choose_results(const Consumer *sink, List *deliveries, const char **obstacle)
{
	List *chosen = NIL;
	ListCell *cell;

	foreach(cell, deliveries)
	{
		Delivery *delivery = lfirst(cell);

		if (sink->materialized != 0)
		{
			*obstacle = *obstacle ? *obstacle : obstacle_to_answer(delivery);
			if (*obstacle || delivery->entry.op == FEED_ERROR || delivery->entry.op == FEED_END)
				delivery->query = NULL;
		}
		if (delivery->query)
			chosen = lappend(chosen, delivery);
	}
	return chosen;
}

/* In a transaction that is to be rolled back unless the outcome is INSERT_DONE. */
static InsertOutcome
write_portion(TableSink *table, int *count)
{
	Sink *sink = &table->sink;
	const Consumer *consumer = sink->consumer;
	Attempt attempt = {consumer, sink_identity(consumer, true)};
	Portion portion = {table->portion, PORTION_BYTES,
					   consumer->materialized != 0 && !table->splits_rounds};
	List *deliveries = sink_peek(sink, portion);
	const char *obstacle = NULL;
	List *chosen = choose_results(consumer, deliveries, &obstacle);
	InsertOutcome outcome;

	*count = list_length(deliveries);
	if (chosen && !ConditionalLockRelationOid(consumer->relation, RowExclusiveLock))
		return INSERT_BUSY;
	outcome = write_or_reject(&attempt, chosen);
	if (outcome != INSERT_DONE)
		return outcome;
	sink_succeed(sink);
	if (obstacle)
		sink_stop(sink, obstacle);
	sink_record(sink, deliveries);
	if (obstacle)
		materialize_end(consumer);
	return INSERT_DONE;
}

static void
note_failure(TableSink *table, TimestampTz began)
{
	sink_fail(&table->sink, guard_error.message, began, 0);
	if (guard_error.fatal && guard_error.code != ERRCODE_INSUFFICIENT_PRIVILEGE)
	{
		table->portion = 1;
		table->splits_rounds = true;
	}
	sinks_begin();
	if (sink_share(&table->sink))
		sink_record(&table->sink, NIL);
	sinks_commit();
}

static void
adapt_portion(TableSink *table, int count, TimestampTz began)
{
	long elapsed = TimestampDifferenceMilliseconds(began, GetCurrentTimestamp());

	if (elapsed > PORTION_MS)
		table->portion = (int) Max(1, (int64) Min(table->portion, count) * PORTION_MS / elapsed);
	else if (count >= table->portion && elapsed < PORTION_MS / 2)
		table->portion = Min(2 * table->portion, MAX_PORTION);
	table->splits_rounds &= count > 0;
}

static void
serve(TableSink *table)
{
	Sink *sink = &table->sink;
	TimestampTz began = GetCurrentTimestamp();
	InsertOutcome outcome = INSERT_BUSY;
	int count = 0;

	if (table->portion == 0)
		table->portion = FIRST_PORTION;
	if (roster_claim_sink(sink->consumer->id, sink->consumer->owner))
	{
		sinks_begin();
		if (sink_share(sink))
			outcome = write_portion(table, &count);
		if (outcome == INSERT_DONE)
			sinks_commit();
		else
			sinks_abort();
	}
	if (outcome == INSERT_DONE)
	{
		sink->has_news = count > 0;
		adapt_portion(table, count, began);
	}
	else if (outcome == INSERT_FAILED)
		note_failure(table, began);
	else
		sink->due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
	(void) roster_claim_sink(0, InvalidOid);
	if (count > 0 && outcome != INSERT_BUSY)
		registry_tell_waiters();
}

/* Has a writer with an earlier seat been free, and have all been quick, for a good while? */
static bool
is_superfluous(Seat seat, TimestampTz now, bool was_slow)
{
	static TimestampTz needed_at;
	uint32 stuck;
	uint32 taken = roster_seats(TimestampTzPlusMilliseconds(now, -STUCK_MS), &stuck);
	uint32 earlier = taken & WRITER_SEATS & ((1U << seat) - 1);

	if (needed_at == 0 || (sinks && (earlier == 0 || was_slow || (stuck & WRITER_SEATS) != 0)))
		needed_at = now;
	return TimestampDifferenceExceeds(needed_at, now, sinks ? SPARE_MS : LINGER_MS);
}

/* Whoever announces a change, sync() for one, has the sinks that failed try again at once. */
bool
writer_step(Seat seat)
{
	bool has_changed = sinks_follow_roster(SEAT_WRITER, sizeof(TableSink), NULL);
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz next = TimestampTzPlusMilliseconds(start, LINGER_MS);
	TimestampTz now;
	ListCell *cell;

	foreach(cell, sinks)
	{
		Sink *sink = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (has_changed)
			sink->due = 0;
		if (sink->has_news && !sink->is_halted && sink->due <= start)
			serve((TableSink *) sink);
		if (sink->has_news && !sink->is_halted)
			next = Min(next, sink->due);
	}
	now = GetCurrentTimestamp();
	if (is_superfluous(seat, now, TimestampDifferenceExceeds(start, now, STUCK_MS)))
		return false;
	if (next > now && !roster_has_news())
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(now, next), PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	return true;
}
