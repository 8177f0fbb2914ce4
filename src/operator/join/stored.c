/*
 * stored.c
 *	  Loads a view's objects from the stream's store of last rows, and not from its history.
 *
 * The store gives them as the round's snapshot shows them.  They are then taken back to the change
 * at hand, by the rows in which the table differs from that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "latest/reader.h"
#include "operator/join/objects_private.h"
#include "operator/join/table.h"

/*
 * A shorter history is read: counting its rows saves a lookup whenever an object's only row goes.
 */
#define MIN_ROWS_PER_OBJECT 4

typedef struct Stored
{
	const Stream *stream;
	LatestReader *reader;
	List *images;
} Stored;

static void
read_store(void *arg)
{
	Stored *stored = arg;

	stored->reader = latest_reader_open(stored->stream, GetActiveSnapshot());
	if (stored->reader)
		stored->images = latest_reader_search(stored->reader, &(LatestSearch){0});
}

/* Does the history have all the rows that the view is made of, on each evaluator? */
static bool
is_whole(const Objects *objects)
{
	const Input *input = objects->history->input;

	return !input->fused && !input->filter &&
		   objects->history->number != objects->join->plan->anchor &&
		   check_enable_rls(input->relation, input->check_as, true) != RLS_ENABLED;
}

static void
load_bound(Objects *objects, int64 nrows)
{
	Object *object;

	CHECK_FOR_INTERRUPTS();
	guard_progress();
	if (!side_admit(objects->history))
		return;
	object = objects_load_bound(objects, 0);
	object->nrows = nrows;
	object->is_uncounted = true;
}

/* The row is yet to be inserted.  If it is an object's last, find the one that is so now. */
static void
take_back(Objects *objects, const Image *row)
{
	Object *object;

	CHECK_FOR_INTERRUPTS();
	guard_progress();
	side_bind_image(objects->history, row);
	object = objects_find_bound(objects);
	if (object && image_equal(row, object->last))
		objects_set_last(objects, object, history_look_around(objects, object, row).before);
}

static void
load_objects(Objects *objects, const Stored *stored, int64 nrows)
{
	Side *history = objects->history;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado stored row", ALLOCSET_DEFAULT_SIZES);
	Spool *hidden = spool_create();
	Spool *ghosts = spool_create();
	const Image *row;
	ListCell *cell;

	table_spool_difference(history->table, hidden, ghosts);
	MemoryContextSwitchTo(scratch);
	foreach(cell, stored->images)
	{
		form_unpack(stored->reader->form, lfirst(cell), stored->reader->row);
		side_bind_row(history, stored->reader->row);
		load_bound(objects, nrows);
		MemoryContextReset(scratch);
	}
	for (uint64 position = 0; (row = spool_read(ghosts, &position)); MemoryContextReset(scratch))
	{
		side_bind_image(history, row);
		load_bound(objects, nrows);
	}
	for (uint64 position = 0; (row = spool_read(hidden, &position)); MemoryContextReset(scratch))
		take_back(objects, row);
	side_set_flags(history, 0, NO_MEMBER);
}

bool
objects_load_stored(Objects *objects)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "tornado stored objects",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Stored stored = {stream_find(objects->history->input->relation)};
	int64 nrows = 0;

	if (stored.stream && is_whole(objects) && frame_try(objects->join, 0, read_store, &stored) &&
		stored.reader)
		nrows = stored.reader->form->blocks / (stored.reader->store.row_pages +
											   (int64) stored.reader->recent->bytes / BLCKSZ + 1);
	if (nrows >= MIN_ROWS_PER_OBJECT)
		load_objects(objects, &stored, nrows);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return nrows >= MIN_ROWS_PER_OBJECT;
}
