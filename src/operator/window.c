/*
 * window.c
 *	  Holds results back until their time comes, and takes them back when it is over.
 *
 * Each time bound turns once, so a result is in the answer from the last turn to true until the
 *first turn to false.  A turn is found by evaluating the condition itself at trial times, which is
 *exact whatever its form.  Only results with a turn still ahead are kept: memory follows the
 *window.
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
#include "operator/rowset.h"
#include "operator/window.h"

/* Trial times stay far enough from the ends of the calendar for any sensible interval. */
#define EARLIEST ((TimestampTz) -3000 * 365 * USECS_PER_DAY)
#define LATEST ((TimestampTz) 100000 * 365 * USECS_PER_DAY)

/* A query that has results in the window. */
typedef struct Watcher
{
	int64 id;
	QueryRef query;
	dlist_head results;
} Watcher;

/* A member's own bytes.  Its image is that of the columns that decide its times, and its JSON. */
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
	int64 *offsets; /* for each bound, from its hint to its last turn */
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
	window->offsets = palloc0(sizeof(int64) * list_length(plan->bounds));
	MemoryContextSwitchTo(caller);
	if (pipeline->window)
		MemoryContextDelete(pipeline->window->context);
	pipeline->window = window;
}

static TimestampTz
clock_time(const Window *window)
{
	return DatumGetTimestampTz(window->pipeline->values[window->pipeline->plan->clock]);
}

/* Would the bound have turned by then?  An error there, such as an overflow, is no turn. */
static bool
has_turned(Window *window, const TimeBound *bound, TimestampTz time)
{
	Pipeline *pipeline = window->pipeline;
	Datum *clock = &pipeline->values[pipeline->plan->clock];
	Datum now = *clock;
	bool turned;

	*clock = TimestampTzGetDatum(time);
	turned = frame_check_one(pipeline, bound->condition) != bound->expiring && !pipeline->error;
	pipeline->error = NULL;
	*clock = now;
	return turned;
}

/* The first time at which a bound that has not turned yet will have; infinity for never. */
static TimestampTz
find_turn(Window *window, const TimeBound *bound, int64 *offset)
{
	const Pipeline *pipeline = window->pipeline;
	TimestampTz before = Max(clock_time(window), EARLIEST);
	TimestampTz after = LATEST;
	TimestampTz hint = bound->hint >= 0 && !pipeline->nulls[bound->hint]
						   ? DatumGetTimestampTz(pipeline->values[bound->hint])
						   : DT_NOEND;
	bool has_hint = hint > EARLIEST && hint < LATEST;

	if (has_hint && hint + *offset > before && hint + *offset <= after &&
		has_turned(window, bound, hint + *offset) && !has_turned(window, bound, hint + *offset - 1))
		return hint + *offset;
	if (!has_turned(window, bound, after))
		return DT_NOEND;
	while (after - before > 1)
	{
		TimestampTz middle = before + (after - before) / 2;

		*(has_turned(window, bound, middle) ? &after : &before) = middle;
	}
	if (has_hint)
		*offset = after - hint;
	return after;
}

/* Work out the stretch of time in which the bound rows are in the answer. */
static void
find_times(Window *window, Timed *timed)
{
	ListCell *cell;

	timed->from = DT_NOBEGIN;
	timed->until = DT_NOEND;
	foreach(cell, window->pipeline->plan->bounds)
	{
		const TimeBound *bound = lfirst(cell);
		TimestampTz turn;

		if (!bound->expiring && has_turned(window, bound, clock_time(window)))
			continue;
		turn = find_turn(window, bound, &window->offsets[foreach_current_index(cell)]);
		if (bound->expiring)
			timed->until = Min(timed->until, turn);
		else
			timed->from = Max(timed->from, turn);
	}
	timed->shown = timed->from == DT_NOBEGIN;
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

/* What tells this result from others: the bound rows' deciding columns, and the JSON. */
static Image *
identify(const Window *window, Timed *timed)
{
	const Pipeline *pipeline = window->pipeline;
	const StringInfoData *json = &pipeline->output.json;
	const Image *columns =
		image_pack(window->columns, window->ncolumns, pipeline->values, pipeline->nulls);
	Image *image = palloc0(columns->size + MAXALIGN(json->len));

	memcpy(image, columns, columns->size);
	memcpy((char *) image + columns->size, json->data, json->len);
	image->size = columns->size + MAXALIGN(json->len);
	timed->offset = (int) columns->size;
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

	find_times(window, &times);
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
	while (window_due(window) <= clock_time(window))
	{
		Timed *timed = pairingheap_container(Timed, heap, pairingheap_remove_first(window->heap));
		const Member *member = rowset_member(window->results, timed->id);

		guard_progress();
		output_rows(window->pipeline, &timed->watcher->query,
					timed->shown ? -member->count : member->count,
					(const char *) member_image(member) + timed->offset, timed->length);
		if (timed->shown || timed->until == DT_NOEND)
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
