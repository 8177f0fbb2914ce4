/*
 * fusing.c
 *	  Ties fusion to the rounds of the coordinator, or of the lane that it has been moved to.
 *
 * The changes of a copy are made and passed on within a round, and only the coordinator writes the
 * backlog.  So fusion takes along every shape that reads a copy, and since a shape may read
 * several, all fusions go together.  They stay where they are while such a shape is behind in
 * another lane.
 */
#include "postgres.h"

#include "base/settings.h"
#include "cluster/hub.h"
#include "engine/fusing.h"
#include "engine/lanes.h"
#include "feed/lane.h"
#include "fusion/fuser.h"
#include "fusion/fusion.h"

static void
send_fused(Record *record, void *dispatch)
{
	dispatch_derived(dispatch, record);
}

void
fusing_begin(Dispatch *dispatch)
{
	fuser_may_put_off = own_lane == MAIN_LANE && !hub_nodes && tornado_lock_patience > 0;
	fuser_begin(send_fused, dispatch);
}

void
fusing_start(Dispatch *dispatch)
{
	fuser_load(&dispatch->position, true);
}

static bool
reads_copy(const CatalogScan *shape, List *fusions)
{
	List *followed = catalog_regclass_list(shape->values[SHAPE_FOLLOWED]);
	ListCell *cell;

	foreach(cell, fusions)
		if (list_member_oid(followed, ((const Fusion *) lfirst(cell))->copy))
			return true;
	return false;
}

static bool
set_aside(void)
{
	List *fusions = fusion_list();
	List *readers = NIL;
	bool is_free = fuser_may_put_off;
	CatalogScan scan;
	ListCell *cell;

	catalog_scan(&scan, "shape_catalog", NULL, NULL);
	while (catalog_next(&scan))
		if (reads_copy(&scan, fusions))
		{
			int64 shape = DatumGetInt64(scan.values[SHAPE_ID]);

			readers = lappend(readers, memcpy(palloc(sizeof(shape)), &shape, sizeof(shape)));
			is_free &= !lane_needs_shape(shape);
		}
	catalog_end(&scan);
	if (!is_free)
		return false;
	ereport(LOG, errmsg("tornado sets aside fusion, which holds up the others"));
	fuser_unload();
	lanes_open_for_fusions();
	foreach(cell, readers)
		lanes_join_fusions(*(int64 *) lfirst(cell));
	return true;
}

void
fusing_open(Dispatch *dispatch)
{
	bool has_news = fuser_has_news();

	if (fuser_wants_aside() && set_aside())
		return;
	if (has_news)
	{
		dispatch_interlude(dispatch);
		fuser_send_news();
	}
	if (fuser_wants_aside())
		fuser_catch_up(&dispatch->position);
	else if (!fuser_is_loaded())
		fuser_load(&dispatch->position, false);
}

void
fusing_pass(Dispatch *dispatch, const Record *record)
{
	fuser_pass(record, &dispatch->position, &dispatch->layouts);
}

void
fusing_note_shape(int64 shape)
{
	static int64 last_other;
	CatalogScan row;
	bool joins;

	if (lane_of_shape(FUSIONS) == MAIN_LANE || shape == last_other ||
		lane_of_shape(shape) != MAIN_LANE)
		return;
	joins = catalog_find(&row, "shape_catalog", NULL, Int64GetDatum(shape)) &&
			reads_copy(&row, fusion_list());
	catalog_end(&row);
	if (joins)
		lanes_join_fusions(shape);
	else
		last_other = shape;
}

List *
fusing_streams(void)
{
	List *streams = NIL;
	ListCell *cell;

	foreach(cell, lane_of_shape(FUSIONS) == MAIN_LANE ? NIL : fusion_list())
		streams = lappend_oid(streams, ((const Fusion *) lfirst(cell))->stream);
	return streams;
}
