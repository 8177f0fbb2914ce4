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
	uint32 checksum; /* CRC-32C, which is the same on every machine that a dump may go to */
} Announcement;

typedef struct Sum
{
	Announcement key;
	int64 count;
	char status;
} Sum;

#define SH_PREFIX sums
#define SH_ELEMENT_TYPE Sum
#define SH_KEY_TYPE Announcement
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_combine((key).checksum, murmurhash32((uint32) (key).query))
#define SH_EQUAL(table, a, b)                                                                      \
	((a).checksum == (b).checksum && (a).query == (b).query && (a).length == (b).length &&         \
	 memcmp((a).data, (b).data, (a).length) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Announcer
{
	MemoryContext context;
	sums_hash *sums; /* NULL while there is nothing */
	Size size;
};

/* One scan of the index serves all lookups of a flush. */
typedef struct Writer
{
	Relation table;
	CatalogIndexState indexes;
	IndexScanDesc scan;
	TupleTableSlot *slot;
} Writer;

Announcer *
announcer_create(void)
{
	Announcer *announcer = palloc0(sizeof(Announcer));

	announcer->context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado announcer", ALLOCSET_DEFAULT_SIZES);
	return announcer;
}

void
announcer_add(Announcer *announcer, int64 query, const char *data, int length, int64 count)
{
	Announcement key = {query, data, length};
	bool found;
	Sum *sum;

	INIT_CRC32C(key.checksum);
	COMP_CRC32C(key.checksum, data, length);
	FIN_CRC32C(key.checksum);
	if (!announcer->sums)
		announcer->sums = sums_create(announcer->context, 64, NULL);
	sum = sums_insert(announcer->sums, key, &found);
	if (!found)
	{
		sum->key.data = memcpy(MemoryContextAlloc(announcer->context, length), data, length);
		sum->count = 0;
		announcer->size += sizeof(Sum) + length;
	}
	sum->count += count;
	if (announcer->size > FLUSH_SIZE)
		announcer_flush(announcer);
}

/* Leave the announcement's row in the slot, if there is one. */
static bool
find_row(Writer *writer, const Announcement *key)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(key->query));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT4EQ, UInt32GetDatum(key->checksum));
	index_rescan(writer->scan, keys, lengthof(keys), NULL, 0);
	while (index_getnext_slot(writer->scan, ForwardScanDirection, writer->slot))
	{
		const text *data;

		slot_getallattrs(writer->slot);
		data = DatumGetTextPP(writer->slot->tts_values[ANNOUNCED_DATA]);
		if ((int) VARSIZE_ANY_EXHDR(data) == key->length &&
			memcmp(VARDATA_ANY(data), key->data, key->length) == 0)
			return true;
	}
	return false;
}

static void
store_sum(Writer *writer, const Sum *sum)
{
	bool exists = find_row(writer, &sum->key);
	int64 count =
		sum->count + (exists ? DatumGetInt64(writer->slot->tts_values[ANNOUNCED_COUNT]) : 0);
	Datum values[ANNOUNCED_COLUMNS];
	bool nulls[ANNOUNCED_COLUMNS] = {0};
	HeapTuple tuple;

	if (count <= 0)
	{
		if (exists)
			CatalogTupleDelete(writer->table, &writer->slot->tts_tid);
		return;
	}
	values[ANNOUNCED_QUERY] = Int64GetDatum(sum->key.query);
	values[ANNOUNCED_CHECKSUM] = UInt32GetDatum(sum->key.checksum);
	values[ANNOUNCED_COUNT] = Int64GetDatum(count);
	values[ANNOUNCED_DATA] =
		PointerGetDatum(cstring_to_text_with_len(sum->key.data, sum->key.length));
	tuple = heap_form_tuple(RelationGetDescr(writer->table), values, nulls);
	if (exists)
		CatalogTupleUpdateWithInfo(writer->table, &writer->slot->tts_tid, tuple, writer->indexes);
	else
		CatalogTupleInsertWithInfo(writer->table, tuple, writer->indexes);
}

void
announcer_flush(Announcer *announcer)
{
	MemoryContext caller;
	Snapshot snapshot;
	Relation index;
	Writer writer;
	sums_iterator iterator;
	const Sum *sum;

	if (!announcer->sums)
		return;
	caller = MemoryContextSwitchTo(announcer->context);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	writer.table = table_open(catalog_relation("announced"), RowExclusiveLock);
	index = index_open(catalog_relation("announced_checksum"), AccessShareLock);
	writer.indexes = CatalogOpenIndexes(writer.table);
	writer.scan = index_begin_plain_scan(writer.table, index, snapshot, 2);
	writer.slot = table_slot_create(writer.table, NULL);

	sums_start_iterate(announcer->sums, &iterator);
	while ((sum = sums_iterate(announcer->sums, &iterator)))
	{
		CHECK_FOR_INTERRUPTS();
		if (sum->count != 0)
			store_sum(&writer, sum);
	}

	ExecDropSingleTupleTableSlot(writer.slot);
	index_endscan(writer.scan);
	CatalogCloseIndexes(writer.indexes);
	index_close(index, NoLock);
	table_close(writer.table, NoLock);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	MemoryContextSwitchTo(caller);
	MemoryContextReset(announcer->context);
	announcer->sums = NULL;
	announcer->size = 0;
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
