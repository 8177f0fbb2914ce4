/*
 * announced.c
 *	  The rows that each 'changes' query has added and not removed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/compat.h"
#include "feed/announced.h"

#define FLUSH_SIZE ((Size) 16 * 1024 * 1024)

typedef struct Announcement
{
	int64 query;
	const char *data;
	int length;
	int32 node;
	uint32 checksum; /* CRC-32C, which is the same on every machine that a dump may go to */
} Announcement;

typedef struct Sum
{
	Announcement key;
	int64 change; /* of its count, in this transaction */
	int64 stored; /* its count before; -1 until it has been looked up */
	ItemPointerData row;
	char status;
} Sum;

#define SH_PREFIX sums
#define SH_ELEMENT_TYPE Sum
#define SH_KEY_TYPE Announcement
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_combine((key).checksum, murmurhash32((uint32) (key).query))
#define SH_EQUAL(table, a, b)                                                                      \
	((a).checksum == (b).checksum && (a).query == (b).query && (a).length == (b).length &&         \
	 (a).node == (b).node && memcmp((a).data, (b).data, (a).length) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Announcer
{
	MemoryContext context;
	sums_hash *sums; /* NULL while there is nothing */
	Size size;

	/* while there are sums; one scan of the index serves all lookups */
	Snapshot snapshot;
	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
};

Announcer *
announcer_create(void)
{
	Announcer *announcer = palloc0(sizeof(Announcer));

	announcer->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado announcer", ALLOCSET_DEFAULT_SIZES);
	return announcer;
}

static void
open_table(Announcer *announcer)
{
	announcer->sums = sums_create(announcer->context, 64, NULL);
	announcer->snapshot = RegisterSnapshot(GetLatestSnapshot());
	announcer->table = table_open(catalog_relation("announced"), RowExclusiveLock);
	announcer->index = index_open(catalog_relation("announced_checksum"), AccessShareLock);
	announcer->scan =
		index_begin_plain_scan(announcer->table, announcer->index, announcer->snapshot, 2);
	announcer->slot = table_slot_create(announcer->table, NULL);
}

static void
look_up(Announcer *announcer, Sum *sum)
{
	TupleTableSlot *slot = announcer->slot;
	ScanKeyData keys[2];

	if (sum->stored >= 0)
		return;
	sum->stored = 0;
	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(sum->key.query));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ, UInt32GetDatum(sum->key.checksum));
	index_rescan(announcer->scan, keys, lengthof(keys), NULL, 0);
	while (sum->stored == 0 && index_getnext_slot(announcer->scan, ForwardScanDirection, slot))
	{
		const text *data;

		slot_getallattrs(slot);
		data = DatumGetTextPP(slot->tts_values[ANNOUNCED_DATA]);
		if (DatumGetInt32(slot->tts_values[ANNOUNCED_NODE]) != sum->key.node ||
			(int) VARSIZE_ANY_EXHDR(data) != sum->key.length ||
			memcmp(VARDATA_ANY(data), sum->key.data, sum->key.length) != 0)
			continue;
		sum->stored = DatumGetInt64(slot->tts_values[ANNOUNCED_COUNT]);
		sum->row = slot->tts_tid;
	}
}

bool
announcer_count(Announcer *announcer, int64 query, int32 node, const char *data, int length,
				bool adds)
{
	MemoryContext caller = MemoryContextSwitchTo(announcer->context);
	Announcement key = {query, data, length, node};
	bool counts;
	bool found;
	Sum *sum;

	INIT_CRC32C(key.checksum);
	COMP_CRC32C(key.checksum, data, length);
	FIN_CRC32C(key.checksum);
	if (!announcer->sums)
		open_table(announcer);
	sum = sums_insert(announcer->sums, key, &found);
	if (!found)
	{
		sum->key.data = memcpy(palloc(length), data, length);
		sum->change = 0;
		sum->stored = -1;
		announcer->size += sizeof(Sum) + length;
	}
	if (!adds && sum->change <= 0)
		look_up(announcer, sum);
	counts = adds || Max(sum->stored, 0) + sum->change > 0;
	if (counts)
		sum->change += adds ? 1 : -1;
	MemoryContextSwitchTo(caller);
	if (announcer->size > FLUSH_SIZE)
		announcer_flush(announcer);
	return counts;
}

static void
store_sum(Announcer *announcer, Sum *sum, CatalogIndexState indexes)
{
	Datum values[ANNOUNCED_COLUMNS];
	bool nulls[ANNOUNCED_COLUMNS] = {0};
	HeapTuple tuple;

	look_up(announcer, sum);
	if (sum->stored + sum->change == 0)
	{
		CatalogTupleDelete(announcer->table, &sum->row);
		return;
	}
	values[ANNOUNCED_QUERY] = Int64GetDatum(sum->key.query);
	values[ANNOUNCED_CHECKSUM] = UInt32GetDatum(sum->key.checksum);
	values[ANNOUNCED_NODE] = Int32GetDatum(sum->key.node);
	values[ANNOUNCED_COUNT] = Int64GetDatum(sum->stored + sum->change);
	values[ANNOUNCED_DATA] =
		PointerGetDatum(cstring_to_text_with_len(sum->key.data, sum->key.length));
	tuple = heap_form_tuple(RelationGetDescr(announcer->table), values, nulls);
	if (sum->stored > 0)
		CatalogTupleUpdateWithInfo(announcer->table, &sum->row, tuple, indexes);
	else
		CatalogTupleInsertWithInfo(announcer->table, tuple, indexes);
}

void
announcer_flush(Announcer *announcer)
{
	MemoryContext caller;
	CatalogIndexState indexes;
	sums_iterator iterator;
	Sum *sum;

	if (!announcer->sums)
		return;
	caller = MemoryContextSwitchTo(announcer->context);
	indexes = CatalogOpenIndexes(announcer->table);
	sums_start_iterate(announcer->sums, &iterator);
	while ((sum = sums_iterate(announcer->sums, &iterator)))
	{
		CHECK_FOR_INTERRUPTS();
		if (sum->change != 0)
			store_sum(announcer, sum, indexes);
	}
	CatalogCloseIndexes(indexes);

	ExecDropSingleTupleTableSlot(announcer->slot);
	index_endscan(announcer->scan);
	index_close(announcer->index, NoLock);
	table_close(announcer->table, NoLock);
	UnregisterSnapshot(announcer->snapshot);
	CommandCounterIncrement();
	MemoryContextSwitchTo(caller);
	MemoryContextReset(announcer->context);
	*announcer = (Announcer){announcer->context};
}

void
announced_scan(CatalogScan *scan, int64 query, Snapshot snapshot)
{
	catalog_scan(scan, "announced", "announced_checksum", snapshot);
	catalog_where(scan, ANNOUNCED_QUERY, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(query));
}

void
announced_forget(int64 query)
{
	CatalogScan scan;

	announced_scan(&scan, query, NULL);
	while (catalog_next(&scan))
		catalog_delete(&scan);
	catalog_end(&scan);
}
