/*
 * lane.c
 *	  Which process runs a query: the tables lane and lane_member, and each process's copy of the
 *	  second.
 *
 * A query goes with its shape.  But one that is replaced while it is in a lane stays there whatever
 * its new shape, or the new version's results would overtake the old one's.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/array.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/compat.h"
#include "feed/lane.h"

#define LANE_FORMAT_VERSION 1

/* The columns of lane_member in the scripts of sql/. */
enum
{
	MEMBER_LANE,
	MEMBER_SHAPE,
	MEMBER_QUERY,
	MEMBER_VERSION,
	MEMBER_COLUMNS
};

/* What the members say of a shape, or of a query. */
typedef struct Assignment
{
	int64 id;
	int64 lane;	   /* MAIN_LANE for a shape of which lanes run only single queries */
	int32 version; /* the query's first in the lane */
} Assignment;

int64 own_lane = MAIN_LANE;
List *lane_members;

static MemoryContext context;
static HTAB *shapes;
static HTAB *queries;

static HTAB *
create_assignments(void)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Assignment), .hcxt = context};

	return hash_create("tornado lane members", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static Assignment *
assignment_of(HTAB *table, int64 id)
{
	bool found;
	Assignment *assignment = hash_search(table, &id, HASH_ENTER, &found);

	if (!found)
		*assignment = (Assignment){id, MAIN_LANE, PG_INT32_MAX};
	return assignment;
}

const LaneMember *
lane_member_add(LaneMember member)
{
	MemoryContext caller;
	Assignment *assignment;

	if (!lane_members)
	{
		context = AllocSetContextCreate(TopMemoryContext, "tornado lanes", ALLOCSET_SMALL_SIZES);
		shapes = create_assignments();
		queries = create_assignments();
	}
	assignment = assignment_of(shapes, member.shape);
	if (member.query != 0)
		assignment = assignment_of(queries, member.query);
	assignment->lane = member.lane;
	assignment->version = Min(assignment->version, member.version);
	caller = MemoryContextSwitchTo(context);
	lane_members = lappend(lane_members, memcpy(palloc(sizeof(member)), &member, sizeof(member)));
	MemoryContextSwitchTo(caller);
	return llast(lane_members);
}

void
lane_member_store(const LaneMember *member)
{
	Datum values[MEMBER_COLUMNS] = {Int64GetDatum(member->lane), Int64GetDatum(member->shape),
									Int64GetDatum(member->query), Int32GetDatum(member->version)};
	bool nulls[MEMBER_COLUMNS] = {0};

	catalog_insert("lane_member", values, nulls);
}

void
lane_members_load(Snapshot snapshot)
{
	CatalogScan scan;

	if (lane_members)
		MemoryContextDelete(context);
	lane_members = NIL;
	catalog_scan(&scan, "lane_member", NULL, snapshot);
	while (catalog_next(&scan))
		(void) lane_member_add((LaneMember){
			DatumGetInt64(scan.values[MEMBER_LANE]), DatumGetInt64(scan.values[MEMBER_SHAPE]),
			DatumGetInt64(scan.values[MEMBER_QUERY]), DatumGetInt32(scan.values[MEMBER_VERSION])});
	catalog_end(&scan);
}

List *
lane_members_of(int64 lane)
{
	List *members = NIL;
	ListCell *cell;

	foreach(cell, lane_members)
		if (((const LaneMember *) lfirst(cell))->lane == lane)
			members = lappend(members,
							  memcpy(palloc(sizeof(LaneMember)), lfirst(cell), sizeof(LaneMember)));
	return members;
}

static const Assignment *
find_assignment(HTAB *table, int64 id)
{
	return lane_members ? hash_search(table, &id, HASH_FIND, NULL) : NULL;
}

int64
lane_of_shape(int64 shape)
{
	const Assignment *assignment = find_assignment(shapes, shape);

	return assignment ? assignment->lane : MAIN_LANE;
}

int64
lane_of_query(const QueryRef *query)
{
	const Assignment *assignment = find_assignment(queries, query->id);

	return assignment && assignment->version <= query->version ? assignment->lane
															   : lane_of_shape(query->shape);
}

bool
lane_needs_shape(int64 shape)
{
	return find_assignment(shapes, shape) != NULL;
}

static List *
read_clocks(const CatalogScan *row)
{
	List *streams = catalog_regclass_list(row->values[LANE_STREAMS]);
	List *clocks = NIL;
	Datum *seen;
	int count;

	deconstruct_array(DatumGetArrayTypeP(row->values[LANE_SEEN]), TIMESTAMPTZOID,
					  sizeof(TimestampTz), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &seen, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		EventClock *clock = palloc(sizeof(EventClock));

		*clock = (EventClock){list_nth_oid(streams, i), DatumGetTimestampTz(seen[i])};
		clocks = lappend(clocks, clock);
	}
	return clocks;
}

static LaneProgress *
progress_of(const CatalogScan *row)
{
	LaneProgress *progress = palloc(sizeof(LaneProgress));

	if (DatumGetInt16(row->values[LANE_FORMAT]) != LANE_FORMAT_VERSION)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("row of tornado.lane has an unknown format"),
				errdetail("Tornado %s reads format %d.", TORNADO_VERSION, LANE_FORMAT_VERSION),
				errhint("It may have been written by a later version of Tornado."));
	*progress = (LaneProgress){DatumGetInt64(row->values[LANE_ID]),
							   DatumGetLSN(row->values[LANE_CURSOR]),
							   DatumGetTimestampTz(row->values[LANE_WALL]),
							   read_clocks(row),
							   (uint64) DatumGetInt64(row->values[LANE_SYNCED]),
							   DatumGetTimestampTz(row->values[LANE_REJOIN_AT])};
	return progress;
}

List *
lanes_read(Snapshot snapshot)
{
	List *lanes = NIL;
	CatalogScan scan;

	catalog_scan(&scan, "lane", NULL, snapshot);
	while (catalog_next(&scan))
		lanes = lappend(lanes, progress_of(&scan));
	catalog_end(&scan);
	return lanes;
}

LaneProgress *
lane_read(int64 lane, Snapshot snapshot)
{
	CatalogScan row;
	LaneProgress *progress =
		catalog_find(&row, "lane", snapshot, Int64GetDatum(lane)) ? progress_of(&row) : NULL;

	catalog_end(&row);
	return progress;
}

void
lane_write(const LaneProgress *progress)
{
	Datum *seen = palloc(sizeof(Datum) * list_length(progress->clocks));
	List *streams = NIL;
	CatalogScan row;
	ListCell *cell;

	foreach(cell, progress->clocks)
	{
		const EventClock *clock = lfirst(cell);

		streams = lappend_oid(streams, clock->relation);
		seen[foreach_current_index(cell)] = TimestampTzGetDatum(clock->seen);
	}
	(void) catalog_find(&row, "lane", NULL, Int64GetDatum(progress->lane));
	memset(row.nulls, false, LANE_COLUMNS);
	row.values[LANE_ID] = Int64GetDatum(progress->lane);
	row.values[LANE_FORMAT] = Int16GetDatum(LANE_FORMAT_VERSION);
	row.values[LANE_CURSOR] = LSNGetDatum(progress->cursor);
	row.values[LANE_WALL] = TimestampTzGetDatum(progress->wall);
	row.values[LANE_STREAMS] = catalog_regclass_array(streams);
	row.values[LANE_SEEN] =
		PointerGetDatum(construct_array(seen, list_length(streams), TIMESTAMPTZOID,
										sizeof(TimestampTz), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	row.values[LANE_SYNCED] = Int64GetDatum((int64) progress->synced);
	row.values[LANE_REJOIN_AT] = TimestampTzGetDatum(progress->rejoin_at);
	catalog_store(&row);
	catalog_end(&row);
}

void
lane_delete(int64 lane)
{
	CatalogScan scan;

	catalog_remove("lane", Int64GetDatum(lane));
	catalog_scan(&scan, "lane_member", NULL, NULL);
	while (catalog_next(&scan))
		if (DatumGetInt64(scan.values[MEMBER_LANE]) == lane)
			catalog_delete(&scan);
	catalog_end(&scan);
}

/*
 * pg_locks shows it as a lock on an object whose class is the table lane.  No session can take it.
 */
static bool
acquire(int64 lane, bool gives_up)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, catalog_relation("lane"), (Oid) lane, 0);
	return LockAcquire(&tag, ExclusiveLock, false, gives_up) != LOCKACQUIRE_NOT_AVAIL;
}

void
lane_lock(int64 lane)
{
	(void) acquire(lane, false);
}

bool
lane_try_lock(int64 lane)
{
	return acquire(lane, true);
}
