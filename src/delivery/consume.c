/*
 * consume.c
 *	  consume().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/registry.h"
#include "delivery/reader.h"

/* A call reads this much at a time, so that neither its memory nor others' wait grows with it. */
#define PORTION_RESULTS 10000
#define PORTION_BYTES ((Size) 8 * 1024 * 1024)

PG_FUNCTION_INFO_V1(tornado_consume);

static Consumer *
open_shared(const char *name)
{
	for (;;)
	{
		Consumer *consumer = consumer_open(name, false, false);

		if (consumer_share(consumer, true))
			return consumer;
		consumer_unshare(consumer);
	}
}

/* Sessions take turns at this.  What one has taken is then held by its transaction. */
static List *
claim(const Consumer *consumer, int max_results)
{
	Oid queue = catalog_relation("consumer_queue");
	List *deliveries;

	LockDatabaseObject(queue, consumer->deed, 0, ExclusiveLock);
	deliveries = reader_peek(consumer, (Portion){max_results, PORTION_BYTES});
	reader_take(consumer, deliveries);
	UnlockDatabaseObject(queue, consumer->deed, 0, ExclusiveLock);
	return deliveries;
}

/* Returns how many it has put. */
static int
put_deliveries(const ReturnSetInfo *result, List *deliveries)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado result", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell *cell;
	int count = 0;

	foreach(cell, deliveries)
	{
		const Delivery *delivery = lfirst(cell);
		Datum values[1 + ENTRY_COLUMNS];
		bool nulls[1 + ENTRY_COLUMNS] = {0};

		CHECK_FOR_INTERRUPTS();
		if (!delivery->query)
			continue;
		values[0] = CStringGetTextDatum(delivery->query->name);
		for (EntryColumn column = 0; column < ENTRY_COLUMNS; column++)
			values[1 + column] = feed_entry_value(&delivery->entry, column, &nulls[1 + column]);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		MemoryContextReset(scratch);
		count++;
	}
	MemoryContextSwitchTo(caller);
	return count;
}

/* While it has nothing, a call that waits keeps nobody from dropping or replacing the consumer. */
Datum
tornado_consume(PG_FUNCTION_ARGS)
{
	int64 limit = PG_ARGISNULL(1) ? PG_INT64_MAX : PG_GETARG_INT32(1);
	int64 wait = PG_ARGISNULL(2) ? 0 : duration_argument(PG_GETARG_INTERVAL_P(2), "wait");
	TimestampTz deadline = time_after(GetCurrentTimestamp(), wait);
	MemoryContext attempt;
	MemoryContext caller;
	int64 count = 0;
	bool has_more;

	require_argument(fcinfo, 0, "name");
	PreventCommandDuringRecovery("consume()");
	PreventCommandIfReadOnly("consume()");
	if (limit < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"max_rows\" must not be negative"));
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	attempt =
		AllocSetContextCreate(CurrentMemoryContext, "tornado consume", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(attempt);
	do
	{
		const Consumer *consumer = open_shared(text_to_cstring(PG_GETARG_TEXT_PP(0)));
		List *deliveries = claim(consumer, (int) Min(limit - count, PORTION_RESULTS));

		has_more = deliveries != NIL;
		if (!has_more)
			consumer_unshare(consumer);
		count += put_deliveries((ReturnSetInfo *) fcinfo->resultinfo, deliveries);
		MemoryContextReset(attempt);
	} while (count < limit && (has_more || (count == 0 && registry_await_round(deadline))));
	ConditionVariableCancelSleep();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(attempt);
	return (Datum) 0;
}
