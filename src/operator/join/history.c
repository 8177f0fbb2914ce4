/*
 * history.c
 *	  Finds the rows of an object around one that is late or deleted.
 *
 * A few such rows are best served by walking the table's index from their time on.  For many rows
 * of one object that would pass the others again and again, so then all are loaded for the round.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/join/objects_private.h"
#include "operator/join/table.h"

/* What has been looked up of an object in this round. */
typedef struct History
{
	int64 effort;
	bool is_loaded;
	List *rows; /* images of all, in order */
} History;

static void
consider_row(MatchJoin *join, int64 count, void *arg)
{
	Surroundings *found = arg;
	Objects *objects = found->objects;
	const Image *row;
	Image **nearest;
	bool is_after;

	if (!objects_same_key(objects, objects_bound_key(objects), found->object->key))
		return;
	row = side_pack(objects->history);
	is_after = objects_compare(objects, row, found->row) > 0;
	found->counts[is_after] += count;
	nearest = is_after ? &found->after : &found->before;
	if (*nearest && (objects_compare(objects, row, *nearest) > 0) == is_after)
		return;
	if (*nearest)
		pfree(*nearest);
	*nearest = memcpy(MemoryContextAlloc(found->context, row->size), row, row->size);
}

/* The time of a row, if there are walks to start from it. */
static bool
time_of(Objects *objects, const Image *row, Datum *time)
{
	const Walk *walk = &objects->side->input->earlier;
	bool is_null = true;

	side_bind_image(objects->history, row);
	if (walk->step)
		*time = frame_value(objects->join, ((SortKey *) linitial(walk->order))->expr, &is_null);
	return !is_null;
}

/* A walk begins with the rows of the same time, and those may lie on the other side. */
static void
take_walk(Surroundings *found, const Walk *walk, Datum time, bool forward)
{
	MatchJoin *join = found->objects->join;
	ScanLimit limit = {walk->order, 1};

	join->values[walk->start] = time;
	join->nulls[walk->start] = false;
	do
	{
		limit.count *= 4;
		found->counts[!forward] = 0;
		join_rows(found->objects->history, walk->step, &limit, consider_row, found);
	} while (found->counts[!forward] >= limit.count);
}

static void
collect_row(MatchJoin *join, int64 count, void *arg)
{
	const Surroundings *found = arg;
	History *history = found->object->history;
	MemoryContext caller = MemoryContextSwitchTo(join->pipeline->round->context);

	if (objects_same_key(found->objects, objects_bound_key(found->objects), found->object->key))
		for (int64 i = 0; i < count; i++)
			history->rows = lappend(history->rows, side_pack(found->objects->history));
	MemoryContextSwitchTo(caller);
}

static int
compare_cells(const void *a, const void *b, void *objects)
{
	CHECK_FOR_INTERRUPTS();
	guard_progress();
	return objects_compare(objects, lfirst((const ListCell *) a), lfirst((const ListCell *) b));
}

/* The object's rows if they have been loaded in this round; else NULL. */
static History *
loaded_history(const Objects *objects, const Object *object)
{
	return object->round == objects->join->pipeline->round->serial && object->history->is_loaded
			   ? object->history
			   : NULL;
}

/* The index of the first of the rows that is after this one. */
static int
place_in(Objects *objects, const History *history, const Image *row)
{
	int low = 0;
	int high = list_length(history->rows);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (objects_compare(objects, list_nth(history->rows, middle), row) > 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Keep the loaded rows as the table's are. */
void
history_note(Objects *objects, const Object *object, const Image *row, int sign)
{
	History *history = loaded_history(objects, object);
	int at = history ? place_in(objects, history, row) : 0;
	MemoryContext caller = MemoryContextSwitchTo(objects->join->pipeline->round->context);

	if (history && sign > 0)
		history->rows = list_insert_nth(history->rows, at, image_copy(row));
	else if (at > 0 && image_equal(list_nth(history->rows, at - 1), row))
		history->rows = list_delete_nth_cell(history->rows, at - 1);
	MemoryContextSwitchTo(caller);
}

/* Walk until that has cost as much as loading all of the object's rows would; then load them. */
static void
search_table(Objects *objects, Object *object, Surroundings *found)
{
	const Input *input = objects->side->input;
	History *history = object->history;
	int64 effort = table_effort(objects->history->table);
	Datum time;

	objects->join->values[input->sought_object] = object->key.value;
	objects->join->nulls[input->sought_object] = object->key.isnull;

	/* Rows without a time are the last of all, and no walk comes to them. */
	if (history->effort <= object->nrows && !object->key.isnull &&
		time_of(objects, object->last, &time) && time_of(objects, found->row, &time))
	{
		take_walk(found, &input->earlier, time, false);
		if (!image_equal(found->row, object->last))
			take_walk(found, &input->later, time, true);
		history->effort += table_effort(objects->history->table) - effort;
		return;
	}
	join_rows(objects->history, object->key.isnull ? NULL : input->history_step, NULL, collect_row,
			  found);
	if (history->rows)
		qsort_arg(history->rows->elements, list_length(history->rows), sizeof(ListCell),
				  compare_cells, objects);
	history->is_loaded = true;
}

/* Among the rows that the table has as of now. */
Surroundings
history_look_around(Objects *objects, Object *object, const Image *row)
{
	const Round *round = objects->join->pipeline->round;
	Surroundings found = {objects, object, row, CurrentMemoryContext};
	const History *history;
	int at;

	if (object->round != round->serial)
	{
		object->history = MemoryContextAllocZero(round->context, sizeof(History));
		object->round = round->serial;
	}
	history = object->history;
	if (!history->is_loaded)
		search_table(objects, object, &found);
	if (!history->is_loaded)
		return found;
	at = place_in(objects, history, row);
	found.before = at > 0 ? list_nth(history->rows, at - 1) : NULL;
	found.after = at < list_length(history->rows) ? list_nth(history->rows, at) : NULL;
	return found;
}
