/*
 * trim.c
 *	  Deletes results that are past their keep, and notes what is gone so that no reader has a gap.
 *
 * A row that a consumer still lacks stays in the table, but counts as gone for all other readers.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "feed/feed.h"
#include "feed/status.h"

#define TRIM_ROWS 2000

/* Names share rows of the table ended_feed, so that it stays small however many there have been. */
#define NAME_BUCKETS 65536

enum
{
	ENDED_BUCKET,
	ENDED_SEQ
};

/* What one call has taken from a query's feed. */
typedef struct Trimmed
{
	int64 query;
	int64 last_seq;
	int64 deleted; /* results */
} Trimmed;

/* CRC-32C is the same on every machine that a dump may go to. */
static bool
find_bucket(CatalogScan *row, const text *name, Snapshot snapshot)
{
	pg_crc32c crc;
	bool found;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name));
	FIN_CRC32C(crc);
	found = catalog_find(row, "ended_feed", snapshot, Int64GetDatum(crc % NAME_BUCKETS));
	row->values[ENDED_BUCKET] = Int64GetDatum(crc % NAME_BUCKETS);
	if (!found)
		row->values[ENDED_SEQ] = Int64GetDatum(0);
	return found;
}

static void
note_end(const text *name, int64 seq)
{
	CatalogScan row;

	(void) find_bucket(&row, name, NULL);
	memset(row.nulls, 0, sizeof(row.nulls));
	row.values[ENDED_SEQ] = Int64GetDatum(Max(DatumGetInt64(row.values[ENDED_SEQ]), seq));
	catalog_store(&row);
	catalog_end(&row);
}

/* A query that was unregistered is forgotten with its last result, but for where its feed ended. */
static void
note_trimmed(const Trimmed *trimmed)
{
	Status status = status_read(trimmed->query, NULL);
	CatalogScan retired;
	bool is_over = catalog_find(&retired, "retired_query", NULL, Int64GetDatum(trimmed->query)) &&
				   status.ended_version == PG_INT32_MAX && feed_last_seq(trimmed->query, NULL) == 0;

	status.trimmed_seq = Max(status.trimmed_seq, trimmed->last_seq);
	status.trimmed_results += trimmed->deleted;
	if (is_over)
	{
		note_end(DatumGetTextPP(retired.values[RETIRED_NAME]), status.trimmed_seq);
		catalog_delete(&retired);
		status_delete(trimmed->query);
	}
	else
		status_write(&status);
	catalog_end(&retired);
}

/* Delete the scan's row, or postpone that.  Returns when it is due again. */
static TimestampTz
trim_row(CatalogScan *scan, HTAB *sums, TimestampTz now)
{
	FeedRow row = feed_row(scan);
	TimestampTz until = feed_observer ? feed_observer->hold_until(&row, now) : now;
	bool found;
	Trimmed *sum = hash_search(sums, &row.query, HASH_ENTER, &found);

	if (!found)
		*sum = (Trimmed){row.query};
	sum->last_seq = Max(sum->last_seq, row.last_seq);
	if (until > now)
	{
		scan->values[FEED_EXPIRES] = TimestampTzGetDatum(until);
		catalog_update(scan);
		return until;
	}
	sum->deleted += row.count;
	catalog_delete(scan);
	return DT_NOEND;
}

/*
 * Under an old snapshot the index keeps the entries of deleted rows; "from" is to pass over them.
 */
TimestampTz
feed_trim(TimestampTz from, TimestampTz now)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(Trimmed), .hcxt = CurrentMemoryContext};
	HTAB *sums =
		hash_create("tornado trimmed", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	TimestampTz next = DT_NOEND;
	HASH_SEQ_STATUS each;
	const Trimmed *sum;
	CatalogScan scan;

	if (!status_try_lock_all())
		return from;
	catalog_scan(&scan, "feed", "feed_expires", NULL);
	catalog_where(&scan, FEED_EXPIRES, BTGreaterEqualStrategyNumber, F_TIMESTAMPTZ_GE,
				  TimestampTzGetDatum(from));
	if (feed_observer)
		feed_observer->begin_trimming();
	for (int rows = 0; catalog_next(&scan); rows++)
	{
		TimestampTz due = DatumGetTimestampTz(scan.values[FEED_EXPIRES]);
		bool is_last = rows == TRIM_ROWS || due > now;

		if (!is_last)
			due = trim_row(&scan, sums, now);
		next = Min(next, due);
		if (is_last)
			break;
	}
	catalog_end(&scan);

	hash_seq_init(&each, sums);
	while ((sum = hash_seq_search(&each)))
		note_trimmed(sum);
	return next;
}

/* The seq at which the feed before this one ended; the greatest there is if it has yet to. */
static int64
earlier_end(int64 query, const text *name, Snapshot snapshot)
{
	CatalogScan row;
	int64 end;

	(void) find_bucket(&row, name, snapshot);
	end = DatumGetInt64(row.values[ENDED_SEQ]);
	catalog_end(&row);

	catalog_scan(&row, "retired_query", "retired_query_name", snapshot);
	catalog_where(&row, RETIRED_NAME, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
	catalog_where(&row, RETIRED_ID, BTLessStrategyNumber, F_INT8LT, Int64GetDatum(query));
	row.direction = BackwardScanDirection;
	if (catalog_next(&row))
	{
		Status status = status_read(DatumGetInt64(row.values[RETIRED_ID]), snapshot);
		int64 last = status.ended_version == PG_INT32_MAX ? feed_last_seq(status.query, snapshot)
														  : PG_INT64_MAX;

		end = Max(end, Max(last, status.trimmed_seq));
	}
	catalog_end(&row);
	return end;
}

static bool
note_first(const FeedEntry *entry, void *first)
{
	*(int64 *) first = entry->seq;
	return false;
}

bool
feed_position_is_stale(int64 query, const text *name, int64 position, Snapshot snapshot)
{
	int64 first = PG_INT64_MAX;

	if (position >= earlier_end(query, name, snapshot))
		return false;
	feed_read(query, 0, snapshot, note_first, &first);
	return position < first;
}
