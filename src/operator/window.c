/*
 * window.c
 *	  Holds results back until their time comes, and takes them back when it is over.
 *
 * Each time bound turns once, so a result is in the answer from the last turn to true until the
 * first turn to false.  Only results with a turn still ahead are kept: memory follows the window.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "operator/placement.h"
#include "operator/rowset.h"
#include "operator/turn.h"
#include "operator/window.h"

/* A query that has results in the window. */
typedef struct Watcher
{
	int64 id;
	QueryRef query;
	dlist_head results;
} Watcher;

/* A member's own bytes.  Its image has the columns that decide its times, its home and its JSON. */
typedef struct Timed
{
	pairingheap_node heap;
	dlist_node of_watcher;
	Watcher *watcher;
	TimestampTz from;
	TimestampTz until;
	int32 id;
	int offset; /* of the JSON in the image */
	int length;
	bool shown;
} Timed;

struct Window
{
	Pipeline *pipeline;
	MemoryContext context;
	RowSet *results;
	pairingheap *heap;
	HTAB *watchers;
	LayoutColumn *columns;
	int ncolumns;
};

static TimestampTz
due_time(const Timed *timed)
{
	return timed->shown ? timed->until : timed->from;
}

static int
compare_due(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return timestamp_cmp_internal(due_time(pairingheap_const_container(Timed, heap, b)),
								  due_time(pairingheap_const_container(Timed, heap, a)));
}

void
window_reset(Pipeline *pipeline)
{
	const ShapePlan *plan = pipeline->plan;
	MemoryContext context =
		AllocSetContextCreate(pipeline->context, "tornado window", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Watcher), .hcxt = context};
	Window *window = palloc0(sizeof(Window));
	List *places = list_make1_int(COLUMN_ID);
	ListCell *cell;
	ListCell *var;

	foreach(cell, plan->late)
		foreach(var, pull_var_clause((Node *) ((Condition *) lfirst(cell))->original, 0))
			if (var_place(lfirst(var)) != plan->clock)
				places = list_append_unique_int(places, var_place(lfirst(var)));
	frame_layout(pipeline, places, &window->columns, &window->ncolumns);
	window->pipeline = pipeline;
	window->context = context;
	window->results = rowset_create(context);
	window->heap = pairingheap_allocate(compare_due, NULL);
	window->watchers =
		hash_create("tornado watchers", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	MemoryContextSwitchTo(caller);
	if (pipeline->window)
		MemoryContextDelete(pipeline->window->context);
	pipeline->window = window;
}

static const text *
keep_text(const Window *window, const text *value)
{
	return memcpy(MemoryContextAlloc(window->context, VARSIZE_ANY(value)), value,
				  VARSIZE_ANY(value));
}

static void
add_timed(Window *window, const Image *image, const Timed *times, const QueryRef *query,
		  int64 count)
{
	int32 id = rowset_add(window->results, image, times, sizeof(Timed));
	Member *member = rowset_member(window->results, id);
	Timed *timed = member_bytes(member);
	bool found;

	member->count = (int32) count;
	timed->id = id;
	timed->watcher = hash_search(window->watchers, &query->id, HASH_ENTER, &found);
	if (!found)
	{
		timed->watcher->query = *query;
		timed->watcher->query.name = keep_text(window, query->name);
		timed->watcher->query.channel = keep_text(window, query->channel);
		dlist_init(&timed->watcher->results);
	}
	dlist_push_tail(&timed->watcher->results, &timed->of_watcher);
	pairingheap_add(window->heap, &timed->heap);
}

/* It is out of the heap already.  Its watcher stays until the query goes. */
static void
remove_timed(Window *window, Timed *timed)
{
	dlist_delete(&timed->of_watcher);
	rowset_remove(window->results, timed->id);
}

/* What tells this result from others: the bound rows' deciding columns, its home, and the JSON. */
static Image *
identify(const Window *window, Timed *timed)
{
	const Pipeline *pipeline = window->pipeline;
	const StringInfoData *json = &pipeline->output.json;
	const Image *columns =
		image_pack(window->columns, window->ncolumns, pipeline->values, pipeline->nulls);
	Size offset = columns->size + sizeof(Spot);
	Image *image = palloc0(offset + MAXALIGN(json->len));

	memcpy(image, columns, columns->size);
	memcpy((char *) image + columns->size, &pipeline->home, sizeof(Spot));
	memcpy((char *) image + offset, json->data, json->len);
	image->size = offset + MAXALIGN(json->len);
	timed->offset = (int) offset;
	timed->length = json->len;
	return image;
}

/* False if an expiring bound is over.  Notes the errors of all. */
static bool
is_current(Pipeline *pipeline)
{
	ListCell *cell;

	foreach(cell, pipeline->plan->bounds)
	{
		const TimeBound *bound = lfirst(cell);

		if (!frame_check_one(pipeline, bound->condition) && bound->expiring)
			return false;
	}
	return true;
}

void
window_row(Window *window, int64 count)
{
	Pipeline *pipeline = window->pipeline;
	const StringInfoData *json = &pipeline->output.json;
	QueryRef query = output_query(pipeline);
	Timed times = {0};
	const Image *image;
	int32 id;

	if (!is_current(pipeline) || !output_project(pipeline, count))
		return;
	image = identify(window, &times);
	id = rowset_find(window->results, image);
	if (id != NO_MEMBER)
	{
		Member *member = rowset_member(window->results, id);
		Timed *timed = member_bytes(member);

		if (timed->shown)
			output_rows(pipeline, &query, count, json->data, json->len);
		member->count += (int32) count;
		if (member->count <= 0)
		{
			pairingheap_remove(window->heap, &timed->heap);
			remove_timed(window, timed);
		}
		return;
	}

	turn_times(pipeline, pipeline->plan->bounds, &times.from, &times.until);
	times.shown = times.from == DT_NOBEGIN;
	if (times.shown && (count > 0 || times.until == DT_NOEND))
		output_rows(pipeline, &query, count, json->data, json->len);
	if (count > 0 && times.from < times.until && due_time(&times) != DT_NOEND)
		add_timed(window, image, &times, &query, count);
}

TimestampTz
window_due(const Window *window)
{
	if (pairingheap_is_empty(window->heap))
		return DT_NOEND;
	return due_time(pairingheap_container(Timed, heap, pairingheap_first(window->heap)));
}

void
window_advance(Window *window)
{
	while (window_due(window) <= turn_clock(window->pipeline))
	{
		Timed *timed = pairingheap_container(Timed, heap, pairingheap_remove_first(window->heap));
		const Member *member = rowset_member(window->results, timed->id);
		const char *json = (const char *) member_image(member) + timed->offset;
		bool is_mine = placement_has_spot(window->pipeline, ((const Spot *) json)[-1]);

		CHECK_FOR_INTERRUPTS();
		guard_progress();
		if (is_mine)
			output_rows(window->pipeline, &timed->watcher->query,
						timed->shown ? -member->count : member->count, json, timed->length);
		if (!is_mine || timed->shown || timed->until == DT_NOEND)
			remove_timed(window, timed);
		else
		{
			timed->shown = true;
			pairingheap_add(window->heap, &timed->heap);
		}
	}
}

void
window_drop_query(Window *window, int64 query)
{
	Watcher *watcher = hash_search(window->watchers, &query, HASH_FIND, NULL);

	if (!watcher)
		return;
	while (!dlist_is_empty(&watcher->results))
	{
		Timed *timed = dlist_head_element(Timed, of_watcher, &watcher->results);

		CHECK_FOR_INTERRUPTS();
		pairingheap_remove(window->heap, &timed->heap);
		remove_timed(window, timed);
	}
	pfree(unconstify(text *, watcher->query.name));
	pfree(unconstify(text *, watcher->query.channel));
	(void) hash_search(window->watchers, &query, HASH_REMOVE, NULL);
}
