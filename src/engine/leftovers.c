/*
 * leftovers.c
 *	  Clears away the shapes and the triggers that no query needs any more.
 *
 * A session retires a shape when it unregisters the last query, but of two that unregister the
 * last two neither can tell.  And a joined table must be followed until the changes before that
 * have passed.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "engine/leftovers.h"
#include "feed/lane.h"
#include "query/shape.h"
#include "stream/follow.h"

#define RETRY_MS 1000

/* In TopMemoryContext: two of int64 pointers, and one of relations. */
static List *lost;
static List *retired;
static List *tables;

static TimestampTz next_try;

static void
note(List **shapes, int64 shape)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	if (!*shapes || *(int64 *) llast(*shapes) != shape)
		*shapes = lappend(*shapes, memcpy(palloc(sizeof(int64)), &shape, sizeof(int64)));
	MemoryContextSwitchTo(caller);
	next_try = DT_NOBEGIN;
}

void
leftovers_note_lost(int64 shape)
{
	note(&lost, shape);
}

void
leftovers_note_retired(int64 shape)
{
	note(&retired, shape);
}

void
leftovers_retry(void)
{
	next_try = DT_NOBEGIN;
}

void
leftovers_note_all(void)
{
	CatalogScan scan;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
		leftovers_note_lost(DatumGetInt64(scan.values[SHAPE_ID]));
	catalog_end(&scan);
}

void
leftovers_clear(void)
{
	ListCell *cell;

	if (!(lost || retired || tables) || GetCurrentTimestamp() < next_try)
		return;
	foreach(cell, retired)
	{
		List *followed;
		MemoryContext caller;

		if (lane_needs_shape(*(int64 *) lfirst(cell)))
			continue;
		followed = shape_forget(*(int64 *) lfirst(cell));
		caller = MemoryContextSwitchTo(TopMemoryContext);
		tables = list_concat_unique_oid(tables, followed);
		MemoryContextSwitchTo(caller);
		pfree(lfirst(cell));
		retired = foreach_delete_current(retired, cell);
	}
	foreach(cell, tables)
		if (follow_release(lfirst_oid(cell), true))
			tables = foreach_delete_current(tables, cell);
	foreach(cell, lost)
		if (shape_release(*(int64 *) lfirst(cell)))
		{
			pfree(lfirst(cell));
			lost = foreach_delete_current(lost, cell);
		}
	next_try = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
}
