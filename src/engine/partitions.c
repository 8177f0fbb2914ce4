/*
 * partitions.c
 *	  The partition map outside the engine: stored, logged, and shown to other sessions.
 *
 * Any map gives the same results.  So one that cannot be read is just passed over.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "engine/partitions.h"
#include "engine/pool.h"
#include "engine/tracker.h"

#define TREE_FORMAT 1
#define LOGGED_MOVES 1000

/*
 * How far the outer partitions are shown to reach, in a system other than longitude and latitude.
 */
#define FAR 1e15

/* The columns of the two tables in the scripts of sql/. */
enum
{
	TREE_SRID,
	TREE_FORMAT_NUMBER,
	TREE_CODES,
	TREE_COLUMNS
};

enum
{
	MOVE_ID,
	MOVE_AT,
	MOVE_DURATION,
	MOVE_IS_SPLIT,
	MOVE_FROM,
	MOVE_TO,
	MOVE_ENTRIES,
	MOVE_SRID,
	MOVE_EDGES,
	MOVE_COLUMNS
};

typedef struct Shown
{
	Partition partition;
	double rows;
	double entries;
	double work;
} Shown;

/* In a segment of the coordinator's, under registry->lock. */
typedef struct Board
{
	int count;
	Shown shown[MAX_PARTITIONS];
} Board;

PG_FUNCTION_INFO_V1(tornado_partition_states);

static void
load_tree(PartitionMap *map, int32 srid, int nslots)
{
	CatalogScan row;

	if (catalog_find(&row, "partition_catalog", NULL, Int32GetDatum(srid)) &&
		DatumGetInt16(row.values[TREE_FORMAT_NUMBER]) == TREE_FORMAT)
	{
		ArrayType *codes = DatumGetArrayTypePCopy(row.values[TREE_CODES]);

		if (ARR_NDIM(codes) == 1 && !ARR_HASNULL(codes))
			partition_map_decode(map, srid, (const double *) ARR_DATA_PTR(codes),
								 ARR_DIMS(codes)[0], nslots);
	}
	catalog_end(&row);
}

void
partitions_load(int nslots)
{
	PartitionMap *map = palloc0(sizeof(PartitionMap));
	ListCell *cell;

	foreach(cell, tracker_all())
		if (((Tracked *) lfirst(cell))->stream.location.attnum)
			load_tree(map, ((Tracked *) lfirst(cell))->srid, nslots);
	pool_adopt(map);
}

static Datum
float_array(const double *numbers, int count)
{
	Datum *values = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
		values[i] = Float8GetDatum(numbers[i]);
	return PointerGetDatum(construct_array(values, count, FLOAT8OID, sizeof(float8),
										   FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static void
store_tree(const PartitionMap *map, const MapSystem *system)
{
	double *codes = palloc(sizeof(double) * MAX_MAP_CODES);
	CatalogScan row;

	(void) catalog_find(&row, "partition_catalog", NULL, Int32GetDatum(system->srid));
	row.values[TREE_SRID] = Int32GetDatum(system->srid);
	row.values[TREE_FORMAT_NUMBER] = Int16GetDatum(TREE_FORMAT);
	row.values[TREE_CODES] = float_array(codes, partition_map_encode(map, system, codes));
	memset(row.nulls, false, TREE_COLUMNS);
	catalog_store(&row);
	catalog_end(&row);
}

/* West, south, east and north.  Only an edge at infinity is drawn in. */
static void
finite_edges(const Rect *bounds, int32 srid, double *edges)
{
	double x = srid == 4326 ? 180 : FAR;
	double y = srid == 4326 ? 90 : FAR;

	edges[0] = isinf(bounds->xmin) ? Min(-x, bounds->xmax) : bounds->xmin;
	edges[1] = isinf(bounds->ymin) ? Min(-y, bounds->ymax) : bounds->ymin;
	edges[2] = isinf(bounds->xmax) ? Max(x, bounds->xmin) : bounds->xmax;
	edges[3] = isinf(bounds->ymax) ? Max(y, bounds->ymin) : bounds->ymax;
}

static int64
last_move(void)
{
	CatalogScan scan;
	int64 id;

	catalog_scan(&scan, "migration_log", "migration_log_pkey", NULL);
	scan.direction = BackwardScanDirection;
	id = catalog_next(&scan) ? DatumGetInt64(scan.values[MOVE_ID]) : 0;
	catalog_end(&scan);
	return id;
}

static void
log_move(const Move *move, int gainer, TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 id = last_move() + 1;
	Datum values[MOVE_COLUMNS];
	bool nulls[MOVE_COLUMNS] = {0};
	Interval duration = {.time = now - start};
	double edges[4];

	finite_edges(&move->bounds, move->srid, edges);
	values[MOVE_ID] = Int64GetDatum(id);
	values[MOVE_AT] = TimestampTzGetDatum(now);
	values[MOVE_DURATION] = IntervalPGetDatum(&duration);
	values[MOVE_IS_SPLIT] = BoolGetDatum(move->is_split);
	values[MOVE_FROM] = Int32GetDatum(move->from);
	values[MOVE_TO] = Int32GetDatum(gainer);
	values[MOVE_ENTRIES] = Int64GetDatum(llround(move->entries));
	values[MOVE_SRID] = Int32GetDatum(move->srid);
	values[MOVE_EDGES] = float_array(edges, lengthof(edges));
	catalog_insert("migration_log", values, nulls);
	catalog_remove("migration_log", Int64GetDatum(id - LOGGED_MOVES));
}

void
partitions_store(const Adaptation *adaptation, TimestampTz start)
{
	for (int i = 0; adaptation->nmoves > 0 && i < adaptation->map.nsystems; i++)
		store_tree(&adaptation->map, &adaptation->map.systems[i]);
	for (int i = 0; i < adaptation->nmoves; i++)
		log_move(&adaptation->moves[i], adaptation->gainer, start);
}

static Size
board_size(int count)
{
	return offsetof(Board, shown) + sizeof(Shown) * count;
}

void
partitions_publish(DatabaseEntry *entry, const PartitionMap *map, const Load *load)
{
	static dsm_segment *segment;
	Partition *partitions = palloc(sizeof(Partition) * MAX_PARTITIONS);
	Board *board = palloc(board_size(map->npartitions));
	LoadTally *tally = palloc(sizeof(LoadTally));

	if (!segment)
		segment = dsm_create(sizeof(Board), 0);
	load_tally(load, &load->lasting, map, tally);
	board->count = partition_map_list(map, partitions);
	for (int i = 0; i < board->count; i++)
	{
		const Partition *partition = &partitions[i];

		board->shown[i] =
			(Shown){*partition, tally->rows[partition->node],
					load_entries_in(load, partition->slot, partition->srid, &partition->bounds),
					tally->work[partition->node]};
	}
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	memcpy(dsm_segment_address(segment), board, board_size(board->count));
	entry->partitions = dsm_segment_handle(segment);
	LWLockRelease(registry->lock);
}

/* Empty while no coordinator runs. */
static const Board *
read_board(void)
{
	Board *board = palloc0(sizeof(Board));
	const DatabaseEntry *entry;
	dsm_handle handle;
	dsm_segment *segment;

	if (!registry)
		return board;
	LWLockAcquire(registry->lock, LW_SHARED);
	entry = registry_find(MyDatabaseId, false);
	handle = entry ? entry->partitions : DSM_HANDLE_INVALID;
	LWLockRelease(registry->lock);
	segment = handle != DSM_HANDLE_INVALID ? dsm_attach(handle) : NULL;
	if (!segment)
		return board;
	LWLockAcquire(registry->lock, LW_SHARED);
	memcpy(board, dsm_segment_address(segment), sizeof(Board));
	LWLockRelease(registry->lock);
	dsm_detach(segment);
	return board;
}

Datum
tornado_partition_states(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	const Board *board = read_board();

	InitMaterializedSRF(fcinfo, 0);
	for (const Shown *shown = board->shown; shown < board->shown + board->count; shown++)
	{
		Datum values[10];
		bool nulls[lengthof(values)] = {0};
		double edges[4];

		finite_edges(&shown->partition.bounds, shown->partition.srid, edges);
		values[0] = Int32GetDatum(shown->partition.id);
		values[1] = Int32GetDatum(shown->partition.slot);
		values[2] = Int32GetDatum(shown->partition.srid);
		for (size_t i = 0; i < lengthof(edges); i++)
			values[3 + i] = Float8GetDatum(edges[i]);
		values[7] = Int64GetDatum(llround(shown->rows));
		values[8] = Int64GetDatum(llround(shown->entries));
		values[9] = Int64GetDatum(llround(shown->work));
		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	}
	return (Datum) 0;
}
