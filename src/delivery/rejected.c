/*
 * rejected.c
 *	  The results that the receiver of a sink would not take: the view "rejected", resend() and
 *	  discard_rejected().
 *
 * A worker writes the table while it shares the sink, and a session after it has stored the sink
 * anew.  So they never do at once.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "delivery/define.h"
#include "delivery/hold.h"
#include "delivery/rejected.h"

enum
{
	REJECTED_SINK,
	REJECTED_AGAIN,
	REJECTED_SEQ,
	REJECTED_QUERY,
	REJECTED_QUERY_NAME,
	REJECTED_OWNER_NAME,
	REJECTED_AT,
	REJECTED_REJECTED_AT,
	REJECTED_FORMAT,
	REJECTED_LINE,
	REJECTED_ERROR,
	REJECTED_COLUMNS
};

enum
{
	SHOWN_SINK,
	SHOWN_QUERY,
	SHOWN_ENTRY,
	SHOWN_REJECTED_AT = SHOWN_ENTRY + ENTRY_COLUMNS,
	SHOWN_ERROR,
	SHOWN_COLUMNS
};

#define ANY_SEQ 0

PG_FUNCTION_INFO_V1(tornado_rejected_results);
PG_FUNCTION_INFO_V1(tornado_resend);
PG_FUNCTION_INFO_V1(tornado_discard_rejected);

static void
scan_rejected(CatalogScan *scan, int64 sink, bool again, int64 seq)
{
	catalog_scan(scan, "rejected_result", "rejected_result_pkey", NULL);
	catalog_where(scan, REJECTED_SINK, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(sink));
	catalog_where(scan, REJECTED_AGAIN, BTEqualStrategyNumber, F_BOOLEQ, BoolGetDatum(again));
	if (seq != ANY_SEQ)
		catalog_where(scan, REJECTED_SEQ, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(seq));
}

/* Returns how many there were. */
static int64
delete_rejected(int64 sink, bool again, int64 seq)
{
	CatalogScan scan;
	int64 count = 0;

	scan_rejected(&scan, sink, again, seq);
	for (; catalog_next(&scan); count++)
		catalog_delete(&scan);
	catalog_end(&scan);
	return count;
}

void
rejected_remove(int64 sink, int64 seq)
{
	(void) delete_rejected(sink, true, seq);
}

void
rejected_clear(int64 sink)
{
	(void) delete_rejected(sink, false, ANY_SEQ);
	(void) delete_rejected(sink, true, ANY_SEQ);
}

static void
delete_outdated(int64 sink, TimestampTz now)
{
	CatalogScan scan;

	scan_rejected(&scan, sink, false, ANY_SEQ);
	while (catalog_next(&scan) &&
		   hold_limit(DatumGetTimestampTz(scan.values[REJECTED_REJECTED_AT])) < now)
		catalog_delete(&scan);
	catalog_end(&scan);
}

/* A sink that has started again from the oldest result may reject one a second time. */
static void
insert_rejected(int64 sink, const Delivery *delivery, TimestampTz now)
{
	const FeedEntry *entry = &delivery->entry;
	const char *owner = GetUserNameFromId(delivery->query->owner, true);
	text *line = palloc(VARHDRSZ + feed_line_size(entry));
	bool nulls[REJECTED_COLUMNS] = {0};
	Datum values[REJECTED_COLUMNS] = {
		[REJECTED_SINK] = Int64GetDatum(sink),
		[REJECTED_AGAIN] = BoolGetDatum(false),
		[REJECTED_SEQ] = Int64GetDatum(entry->seq),
		[REJECTED_QUERY] = Int64GetDatum(delivery->query->id),
		[REJECTED_QUERY_NAME] = CStringGetTextDatum(delivery->query->name),
		[REJECTED_OWNER_NAME] = CStringGetTextDatum(owner ? owner : ""),
		[REJECTED_AT] = TimestampTzGetDatum(entry->at),
		[REJECTED_REJECTED_AT] = TimestampTzGetDatum(now),
		[REJECTED_FORMAT] = Int16GetDatum(FEED_FORMAT_VERSION),
		[REJECTED_LINE] = PointerGetDatum(line),
		[REJECTED_ERROR] = CStringGetTextDatum(delivery->error),
	};

	SET_VARSIZE(line, feed_line_write(VARDATA(line), entry) - (char *) line);
	(void) delete_rejected(sink, false, entry->seq);
	(void) delete_rejected(sink, true, entry->seq);
	catalog_insert("rejected_result", values, nulls);
}

void
rejected_add(int64 sink, List *deliveries)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	if (deliveries)
		delete_outdated(sink, now);
	foreach(cell, deliveries)
		insert_rejected(sink, lfirst(cell), now);
}

/* It has no query if the role may not read that any more. */
static Delivery *
read_rejected(const CatalogScan *row, Oid role)
{
	Delivery *delivery = palloc0(sizeof(Delivery));
	Origin *query = palloc0(sizeof(Origin));
	int64 id = DatumGetInt64(row->values[REJECTED_QUERY]);

	feed_check_format(DatumGetInt16(row->values[REJECTED_FORMAT]), "rejected_result");
	(void) feed_line_read(catalog_get_text(row, REJECTED_LINE), &delivery->entry);
	delivery->entry.at = DatumGetTimestampTz(row->values[REJECTED_AT]);
	if (!origin_find(id, query))
		*query = (Origin){id, catalog_get_text(row, REJECTED_QUERY_NAME),
						  .owner = get_role_oid(catalog_get_text(row, REJECTED_OWNER_NAME), true)};
	if (has_privs_of_role(role, query->owner))
		delivery->query = query;
	return delivery;
}

List *
rejected_peek(const Consumer *sink, Portion portion)
{
	List *deliveries = NIL;
	CatalogScan scan;
	Size bytes = 0;

	scan_rejected(&scan, sink->id, true, ANY_SEQ);
	while (list_length(deliveries) < portion.max_results && bytes < portion.max_bytes &&
		   catalog_next(&scan))
	{
		deliveries = lappend(deliveries, read_rejected(&scan, sink->owner));
		bytes += feed_line_size(&((Delivery *) llast(deliveries))->entry);
	}
	catalog_end(&scan);
	return deliveries;
}

int64
rejected_pending(int64 sink)
{
	CatalogScan scan;
	int64 count = 0;

	scan_rejected(&scan, sink, true, ANY_SEQ);
	while (catalog_next(&scan))
		count++;
	catalog_end(&scan);
	return count;
}

static void
put_rejected(const ReturnSetInfo *result, const Consumer *sink, const CatalogScan *row)
{
	const Delivery *delivery = read_rejected(row, sink->owner);
	Datum values[SHOWN_COLUMNS];
	bool nulls[SHOWN_COLUMNS] = {0};

	if (!delivery->query)
		return;
	values[SHOWN_SINK] = CStringGetTextDatum(sink->name);
	values[SHOWN_QUERY] = CStringGetTextDatum(delivery->query->name);
	for (EntryColumn column = 0; column < ENTRY_COLUMNS; column++)
		values[SHOWN_ENTRY + column] =
			feed_entry_value(&delivery->entry, column, &nulls[SHOWN_ENTRY + column]);
	values[SHOWN_REJECTED_AT] = row->values[REJECTED_REJECTED_AT];
	values[SHOWN_ERROR] = row->values[REJECTED_ERROR];
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
tornado_rejected_results(PG_FUNCTION_ARGS)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado rejected", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, consumer_list())
	{
		const Consumer *sink = lfirst(cell);
		CatalogScan scan;

		if (!sink->wrapper || !has_privs_of_role(GetUserId(), sink->owner))
			continue;
		scan_rejected(&scan, sink->id, false, ANY_SEQ);
		while (catalog_next(&scan))
		{
			MemoryContext caller = MemoryContextSwitchTo(scratch);

			put_rejected((ReturnSetInfo *) fcinfo->resultinfo, sink, &scan);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(scratch);
		}
		catalog_end(&scan);
	}
	MemoryContextDelete(scratch);
	return (Datum) 0;
}

static int64
mark_again(int64 sink, int64 seq)
{
	CatalogScan scan;
	int64 count = 0;

	scan_rejected(&scan, sink, false, seq);
	for (; catalog_next(&scan); count++)
	{
		scan.values[REJECTED_AGAIN] = BoolGetDatum(true);
		catalog_update(&scan);
	}
	catalog_end(&scan);
	return count;
}

static int64
discard(int64 sink, int64 seq)
{
	return delete_rejected(sink, false, seq);
}

/* Apply a step to the results that a function's arguments name, and sum what it returns. */
static int64
for_named_results(FunctionCallInfo fcinfo, const char *function, int64 (*step)(int64, int64))
{
	const char *name = define_name_argument(fcinfo, function);
	ArrayIterator seqs;
	Consumer *sink;
	int64 count = 0;
	bool is_null;
	Datum seq;

	consumer_lock_name(name);
	sink = consumer_open(name, true, false);
	consumer_store(sink);
	if (PG_ARGISNULL(1))
		return step(sink->id, ANY_SEQ);
	seqs = array_create_iterator(PG_GETARG_ARRAYTYPE_P(1), 0, NULL);
	while (array_iterate(seqs, &seq, &is_null))
		if (!is_null && DatumGetInt64(seq) != ANY_SEQ)
			count += step(sink->id, DatumGetInt64(seq));
	return count;
}

Datum
tornado_resend(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(for_named_results(fcinfo, "resend()", mark_again));
}

Datum
tornado_discard_rejected(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(for_named_results(fcinfo, "discard_rejected()", discard));
}
