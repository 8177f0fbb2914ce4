/*
 * parking.c
 *	  Sets aside the shapes that need a table which someone has locked, so that the others go on.
 *
 * The engine starts over without them, and holds the changes that they miss (held.c).  When the
 * lock is gone it starts over twice more: with only those shapes to catch up, and then with all.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/registry.h"
#include "base/settings.h"
#include "cluster/hub.h"
#include "engine/monitor.h"
#include "engine/parking.h"
#include "engine/worker.h"
#include "fusion/fusion.h"
#include "stream/inbox.h"

/* The columns of the table in the scripts of sql/. */
enum
{
	PARKED_SHAPE,
	PARKED_FIRST_MISSED,
	PARKED_LOCKED,
	PARKED_COLUMNS
};

typedef struct Parked
{
	int64 shape;
	int32 first_missed;
} Parked;

bool any_parked;

static struct
{
	MemoryContext context;
	HTAB *shapes;
	List *beginnings; /* their first_missed */
	List *followed;
	List *locked;
	int64 start_usecs;
} parking;

static List *
followed_by(int64 shape)
{
	CatalogScan row;
	List *followed = NIL;

	if (catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(shape)))
		followed = catalog_regclass_list(row.values[SHAPE_FOLLOWED]);
	catalog_end(&row);
	return followed;
}

static void
note_parked(const Datum *values)
{
	Parked parked = {DatumGetInt64(values[PARKED_SHAPE]),
					 DatumGetInt32(values[PARKED_FIRST_MISSED])};
	List *followed = followed_by(parked.shape);
	MemoryContext caller = MemoryContextSwitchTo(parking.context);

	*(Parked *) hash_search(parking.shapes, &parked.shape, HASH_ENTER, NULL) = parked;
	parking.beginnings = list_append_unique_int(parking.beginnings, parked.first_missed);
	parking.followed = list_concat_unique_oid(parking.followed, followed);
	parking.locked =
		list_append_unique_oid(parking.locked, DatumGetObjectId(values[PARKED_LOCKED]));
	MemoryContextSwitchTo(caller);
}

void
parking_load(void)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Parked)};
	CatalogScan scan;

	if (parking.context)
		MemoryContextDelete(parking.context);
	control.hcxt = parking.context =
		AllocSetContextCreate(TopMemoryContext, "tornado parking", ALLOCSET_SMALL_SIZES);
	parking.shapes =
		hash_create("tornado parked shapes", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	parking.beginnings = parking.followed = parking.locked = NIL;
	catalog_scan(&scan, "parked_shape", NULL, GetActiveSnapshot());
	while (catalog_next(&scan))
		note_parked(scan.values);
	catalog_end(&scan);
	any_parked = parking.locked != NIL;
}

int32
parking_first_missed(int64 shape)
{
	const Parked *parked = any_parked ? hash_search(parking.shapes, &shape, HASH_FIND, NULL) : NULL;

	return parked ? parked->first_missed : NOT_PARKED;
}

bool
parking_begins_at(int32 part)
{
	return list_member_int(parking.beginnings, part);
}

bool
parking_follows(Oid relation)
{
	return list_member_oid(parking.followed, relation);
}

void
parking_note_start(TimestampTz began)
{
	parking.start_usecs = GetCurrentTimestamp() - began;
}

/* A table or an index that an evaluator waits for on behalf of a shape; InvalidOid if none does. */
static Oid
find_obstacle(int64 *shape)
{
	const LockData *locks = GetLockStatusData();

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];

		if (lock->waitLockMode != NoLock && lock->locktag.locktag_type == LOCKTAG_RELATION &&
			lock->locktag.locktag_field1 == MyDatabaseId &&
			lock->locktag.locktag_field2 >= FirstNormalObjectId &&
			get_rel_namespace(lock->locktag.locktag_field2) != catalog_namespace() &&
			(*shape = monitor_shape_of(lock->pid)) != 0)
			return lock->locktag.locktag_field2;
	}
	return InvalidOid;
}

/* What a cluster was like at some change cannot be told afterwards. */
static bool
may_park(List *followed)
{
	ListCell *cell;

	foreach(cell, followed)
		if (fusion_is_copy(lfirst_oid(cell)))
			return false;
	return true;
}

static void
park(int64 shape, Oid locked, int32 next_part)
{
	CatalogScan row;

	if (!catalog_find(&row, "parked_shape", NULL, Int64GetDatum(shape)))
		row.values[PARKED_FIRST_MISSED] = Int32GetDatum(next_part);
	row.values[PARKED_SHAPE] = Int64GetDatum(shape);
	row.values[PARKED_LOCKED] = ObjectIdGetDatum(locked);
	memset(row.nulls, false, PARKED_COLUMNS);
	catalog_store(&row);
	catalog_end(&row);
}

/* Those that have the table in memory need no lock now, but would as the engine starts. */
static List *
shapes_to_park(int64 culprit, Oid locked)
{
	Oid table = get_rel_relkind(locked) == RELKIND_INDEX ? IndexGetRelation(locked, true) : locked;
	List *tables =
		lcons_oid(table, get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL);
	List *shapes = NIL;
	bool is_possible = true;
	CatalogScan scan;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
	{
		int64 shape = DatumGetInt64(scan.values[SHAPE_ID]);
		List *followed = catalog_regclass_list(scan.values[SHAPE_FOLLOWED]);

		if (shape != culprit &&
			list_length(list_difference_oid(followed, tables)) == list_length(followed))
			continue;
		is_possible &= may_park(followed);
		shapes = lappend(shapes, memcpy(palloc(sizeof(int64)), &shape, sizeof(int64)));
	}
	catalog_end(&scan);
	return is_possible ? shapes : NIL;
}

/*
 * Waiting for as long as the restarts would take costs at most twice the best choice.  A hub must
 * know all of its queries, since its nodes go on sending their results.
 */
void
parking_consider(TimestampTz since)
{
	int64 patience = Max((int64) tornado_lock_patience * 1000, 2 * parking.start_usecs);
	static TimestampTz looked;
	TimestampTz now = GetCurrentTimestamp();
	int64 culprit;
	Oid locked;
	ListCell *cell;

	if (tornado_lock_patience == 0 || hub_nodes || now - Max(since, looked) < patience)
		return;
	looked = now;
	locked = find_obstacle(&culprit);
	if (!OidIsValid(locked) || !shapes_to_park(culprit, locked))
		return;
	AbortCurrentTransaction();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	ereport(LOG, errmsg("tornado sets aside the queries that read \"%s\" until it is unlocked",
						get_rel_name(locked)));
	foreach(cell, shapes_to_park(culprit, locked))
		park(*(int64 *) lfirst(cell), locked, inbox_next_held_part());
	PopActiveSnapshot();
	CommitTransactionCommand();
	registry_start_over("queries were set aside");
}

/* The locks are not kept: an evaluator could come to queue behind someone who waits for them. */
bool
parking_may_end(void)
{
	ListCell *cell;

	foreach(cell, parking.locked)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	}
	return any_parked;
}

void
parking_end(void)
{
	CatalogScan scan;

	catalog_scan(&scan, "parked_shape", NULL, NULL);
	while (catalog_next(&scan))
		catalog_delete(&scan);
	catalog_end(&scan);
}

void
parking_await(void)
{
	bool is_over = false;

	AbortCurrentTransaction();
	while (!is_over)
	{
		worker_sleep(PARKED_POLL_MS);
		StartTransactionCommand();
		is_over = !OidIsValid(catalog_extension()) || parking_may_end();
		CommitTransactionCommand();
	}
	registry_start_over("queries that were set aside can go on");
}
