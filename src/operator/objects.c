/*
 * objects.c
 *	  Turns the changes of a stream into those of its _latest or _moves view.
 *
 * Each object's last row is in memory, which is all that a report in order needs.  For a late
 *report or a deletion the rows around it are looked up in the stream's table, if they matter.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/objects.h"
#include "operator/order.h"
#include "operator/table.h"

/* All moves are sorted in passes over the objects, with about this much memory each. */
#define PASS_SIZE ((uint64) 32 * 1024 * 1024)

typedef struct Object
{
	NullableDatum key;
	Image *last;
	int64 nrows;
	struct History *history; /* good only in the round that it names */
	uint64 round;
	uint32 hash;
	char status;
} Object;

/* What has been looked up of an object in this round. */
typedef struct History
{
	int64 effort;
	bool is_loaded;
	List *rows; /* images of all, in order */
} History;

struct Objects
{
	Pipeline *pipeline;
	Side *side;
	Side *history;
	MemoryContext context;
	struct objects_hash *table;
	FmgrInfo hash;
	FmgrInfo equal;
	Oid collation;
	SortSupport order;
	int *sources; /* for each base column of the side, its place in the history */

	/* all moves, as images of the side, until the stream changes or the round ends */
	Spool *moves;
	uint64 moves_round;
	bool has_moves;
};

/* The rows of an object just before and after one. */
typedef struct Surroundings
{
	Objects *objects;
	const Object *object;
	const Image *row;
	MemoryContext context;
	Image *before;
	Image *after;
	int64 counts[2]; /* of the rows seen before it, and after */
} Surroundings;

/* A row that is being sorted. */
typedef struct Report
{
	const Object *object;
	const Image *image;
} Report;

static uint32
hash_key(Objects *objects, NullableDatum key)
{
	return key.isnull
			   ? 0
			   : DatumGetUInt32(FunctionCall1Coll(&objects->hash, objects->collation, key.value));
}

/* Rows without an object are one object, as they are for DISTINCT ON and PARTITION BY. */
static bool
same_key(Objects *objects, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull && b.isnull;
	return DatumGetBool(FunctionCall2Coll(&objects->equal, objects->collation, a.value, b.value));
}

#define SH_PREFIX objects
#define SH_ELEMENT_TYPE Object
#define SH_KEY_TYPE NullableDatum
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_key((table)->private_data, key)
#define SH_EQUAL(table, a, b) same_key((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, object) (object)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static NullableDatum
bound_key(const Objects *objects)
{
	int place = objects->side->input->object;

	return (NullableDatum){objects->pipeline->values[place], objects->pipeline->nulls[place]};
}

/* Negative if the first row is the earlier. */
static int
compare_rows(Objects *objects, const Image *a, const Image *b)
{
	const Input *input = objects->side->input;

	for (int i = 0; i < list_length(input->order); i++)
	{
		Expr *expr = ((SortKey *) list_nth(input->order, i))->expr;
		NullableDatum left;
		NullableDatum right;
		int order;

		side_bind_image(objects->history, a);
		left.value = frame_value(objects->pipeline, expr, &left.isnull);
		side_bind_image(objects->history, b);
		right.value = frame_value(objects->pipeline, expr, &right.isnull);
		order = ApplySortComparator(left.value, left.isnull, right.value, right.isnull,
									&objects->order[i]);
		if (order != 0)
			return (order < 0) != input->descending ? -1 : 1;
	}
	return order_images(a, b);
}

static Image *
copy_image(MemoryContext context, const Image *image)
{
	return memcpy(MemoryContextAlloc(context, image->size), image, image->size);
}

/* Set the side's columns of one kind from a row of the history, or to NULL. */
static void
bind_columns(Objects *objects, ColumnKind kind, const Image *row)
{
	Pipeline *pipeline = objects->pipeline;
	Side *side = objects->side;

	if (row)
		side_bind_image(objects->history, row);
	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;

		if (plan_column(pipeline->plan, place)->kind != kind)
			continue;
		pipeline->values[place] = pipeline->values[objects->sources[i]];
		pipeline->nulls[place] = !row || pipeline->nulls[objects->sources[i]];
	}
}

static void
bind_row(Objects *objects, const Image *row, const Image *previous)
{
	if (objects->side->input->kind == INPUT_MOVES)
		bind_columns(objects, COLUMN_PREVIOUS, previous);
	bind_columns(objects, COLUMN_BASE, row);
	side_set_flags(objects->side, 0, NO_MEMBER);
}

/* A row of the view comes or goes, if there is such a row. */
static void
pass_on(Objects *objects, const Image *row, const Image *previous, int sign, bool joins)
{
	if (!row)
		return;
	bind_row(objects, row, previous);
	side_change(objects->side, sign, joins);
}

/* The bound row's object, which starts without rows. */
static Object *
find_object(Objects *objects)
{
	bool found;
	Object *object = objects_insert(objects->table, bound_key(objects), &found);

	if (!found)
	{
		object->last = NULL;
		object->nrows = 0;
		object->round = 0;
	}
	return object;
}

/* The key points into the last row. */
static void
set_last(Objects *objects, Object *object, const Image *row)
{
	if (object->last && object->last->size == row->size)
		memcpy(object->last, row, row->size);
	else
	{
		if (object->last)
			pfree(object->last);
		object->last = copy_image(objects->context, row);
	}
	side_bind_image(objects->history, object->last);
	object->key = bound_key(objects);
}

static void
consider_row(Pipeline *pipeline, int64 count, void *arg)
{
	Surroundings *found = arg;
	Objects *objects = found->objects;
	const Image *row;
	Image **nearest;
	bool is_after;

	if (!same_key(objects, bound_key(objects), found->object->key))
		return;
	row = side_pack(objects->history);
	is_after = compare_rows(objects, row, found->row) > 0;
	found->counts[is_after] += count;
	nearest = is_after ? &found->after : &found->before;
	if (*nearest && (compare_rows(objects, row, *nearest) > 0) == is_after)
		return;
	if (*nearest)
		pfree(*nearest);
	*nearest = copy_image(found->context, row);
}

/* The time of a row, if there are walks to start from it. */
static bool
time_of(Objects *objects, const Image *row, Datum *time)
{
	const Walk *walk = &objects->side->input->earlier;
	bool is_null = true;

	side_bind_image(objects->history, row);
	if (walk->step)
		*time = frame_value(objects->pipeline, ((SortKey *) linitial(walk->order))->expr, &is_null);
	return !is_null;
}

/* A walk begins with the rows of the same time, and those may lie on the other side. */
static void
take_walk(Surroundings *found, const Walk *walk, Datum time, bool forward)
{
	Pipeline *pipeline = found->objects->pipeline;
	ScanLimit limit = {walk->order, 1};

	pipeline->values[walk->start] = time;
	pipeline->nulls[walk->start] = false;
	do
	{
		limit.count *= 4;
		found->counts[!forward] = 0;
		join_rows(found->objects->history, walk->step, &limit, consider_row, found);
	} while (found->counts[!forward] >= limit.count);
}

static void
collect_row(Pipeline *pipeline, int64 count, void *arg)
{
	const Surroundings *found = arg;
	History *history = found->object->history;
	MemoryContext caller = MemoryContextSwitchTo(pipeline->round->context);

	if (same_key(found->objects, bound_key(found->objects), found->object->key))
		for (int64 i = 0; i < count; i++)
			history->rows = lappend(history->rows, side_pack(found->objects->history));
	MemoryContextSwitchTo(caller);
}

static int
compare_cells(const void *a, const void *b, void *objects)
{
	CHECK_FOR_INTERRUPTS();
	guard_progress();
	return compare_rows(objects, lfirst((const ListCell *) a), lfirst((const ListCell *) b));
}

/* The object's rows if they have been loaded in this round; else NULL. */
static History *
loaded_history(const Objects *objects, const Object *object)
{
	return object->round == objects->pipeline->round->serial && object->history->is_loaded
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

		if (compare_rows(objects, list_nth(history->rows, middle), row) > 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Keep the loaded rows as the table's are. */
static void
note_row(Objects *objects, const Object *object, const Image *row, int sign)
{
	History *history = loaded_history(objects, object);
	int at = history ? place_in(objects, history, row) : 0;
	MemoryContext caller = MemoryContextSwitchTo(objects->pipeline->round->context);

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

	objects->pipeline->values[input->sought_object] = object->key.value;
	objects->pipeline->nulls[input->sought_object] = object->key.isnull;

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
static Surroundings
look_around(Objects *objects, Object *object, const Image *row)
{
	const Round *round = objects->pipeline->round;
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

static void
add_row(Objects *objects, Object *object, const Image *row, bool joins)
{
	bool is_moves = objects->side->input->kind == INPUT_MOVES;

	object->nrows++;
	if (!object->last || compare_rows(objects, row, object->last) >= 0)
	{
		if (!is_moves)
			pass_on(objects, object->last, NULL, -1, joins);
		pass_on(objects, row, object->last, 1, joins);
		set_last(objects, object, row);
	}
	else if (is_moves && joins)
	{
		Surroundings around = look_around(objects, object, row);

		pass_on(objects, around.after, around.before, -1, joins);
		pass_on(objects, row, around.before, 1, joins);
		pass_on(objects, around.after, row, 1, joins);
	}
	note_row(objects, object, row, 1);
}

/* The row has left the table. */
static void
remove_row(Objects *objects, Object *object, const Image *row, bool joins)
{
	bool is_moves = objects->side->input->kind == INPUT_MOVES;
	bool was_last = object->last && image_equal(row, object->last);
	Surroundings around = {0};

	note_row(objects, object, row, -1);
	if (--object->nrows > 0 && (was_last || (is_moves && joins)))
		around = look_around(objects, object, row);
	if (is_moves && object->last)
	{
		pass_on(objects, row, around.before, -1, joins);
		pass_on(objects, around.after, row, -1, joins);
		pass_on(objects, around.after, around.before, 1, joins);
	}
	else if (was_last)
	{
		pass_on(objects, row, NULL, -1, joins);
		pass_on(objects, around.before, NULL, 1, joins);
	}

	if (was_last && around.before)
		set_last(objects, object, around.before);
	else if (was_last || !object->last)
	{
		Image *last = object->last;

		objects_delete_item(objects->table, object);
		if (last)
			pfree(last);
	}
}

/* The new row comes first, so that an object whose last row is updated needs no lookup. */
void
objects_apply(Objects *objects, const Change *change, bool joins)
{
	Side *history = objects->history;

	objects->has_moves = false;
	if (change->new_row)
	{
		side_bind_row(history, change->new_row);
		if (side_admit(history))
		{
			const Image *row = side_pack(history);

			add_row(objects, find_object(objects), row, joins);
		}
		side_bind_row(history, change->new_row);
		table_pass(history->table, 1);
	}
	if (change->old_row)
	{
		side_bind_row(history, change->old_row);
		table_pass(history->table, -1);
		if (side_admit(history))
		{
			const Image *row = side_pack(history);

			remove_row(objects, find_object(objects), row, joins);
		}
	}
}

static void
load_row(Pipeline *pipeline, int64 count, void *arg)
{
	Objects *objects = arg;
	const Image *row = side_pack(objects->history);
	Object *object = find_object(objects);

	object->nrows += count;
	if (!object->last || compare_rows(objects, row, object->last) > 0)
		set_last(objects, object, row);
}

/* The history's column that holds the same as one of the view. */
static int
source_of(const Objects *objects, int place)
{
	const ShapePlan *plan = objects->pipeline->plan;
	ListCell *cell;

	foreach(cell, objects->history->input->base)
		if (plan_column(plan, lfirst_int(cell))->attnum == plan_column(plan, place)->attnum)
			return lfirst_int(cell);
	elog(ERROR, "history lacks a column of its view");
	return -1;
}

static Objects *
create_objects(Side *side)
{
	const Input *input = side->input;
	Pipeline *pipeline = side->pipeline;
	MemoryContext context =
		AllocSetContextCreate(pipeline->context, "tornado objects", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Objects *objects = palloc0(sizeof(Objects));
	Oid hash_function;

	objects->pipeline = pipeline;
	objects->side = side;
	objects->history = &pipeline->sides[input->history];
	objects->context = context;
	objects->table = objects_create(context, 16, objects);
	if (!get_op_hash_functions(input->equality, &hash_function, NULL))
		elog(ERROR, "operator %u has no hash function", input->equality);
	fmgr_info(hash_function, &objects->hash);
	fmgr_info(get_opcode(input->equality), &objects->equal);
	objects->collation = plan_column(pipeline->plan, input->object)->var->varcollid;
	objects->order = order_comparators(input->order);
	objects->sources = palloc(sizeof(int) * side->nbase);
	for (int i = 0; i < side->nbase; i++)
		objects->sources[i] = source_of(objects, side->base[i].place);
	MemoryContextSwitchTo(caller);
	return objects;
}

void
objects_load(Side *side)
{
	objects_iterator iterator;
	const Object *object;
	MemoryContext caller;
	MemoryContext scratch;

	if (side->objects)
		MemoryContextDelete(side->objects->context);
	side->objects = create_objects(side);
	join_rows(side->objects->history, NULL, NULL, load_row, side->objects);
	if (!side->store)
		return;

	scratch = side->objects->history->scratch;
	caller = MemoryContextSwitchTo(scratch);
	objects_start_iterate(side->objects->table, &iterator);
	while ((object = objects_iterate(side->objects->table, &iterator)))
	{
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		bind_row(side->objects, object->last, NULL);
		if (side_admit(side))
			side_keep(side, 1, false, NULL);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

/* Any order of the objects will do, as long as their rows stay together. */
static int
compare_reports(const void *a, const void *b, void *arg)
{
	const Report *left = a;
	const Report *right = b;

	CHECK_FOR_INTERRUPTS();
	guard_progress();
	if (left->object != right->object)
		return left->object < right->object ? -1 : 1;
	return compare_rows(arg, left->image, right->image);
}

/* Add the moves of one share of the objects. */
static void
spool_moves(Objects *objects, Spool *rows, uint64 pass, uint64 npasses)
{
	Size capacity = 1024;
	Report *reports = palloc(sizeof(Report) * capacity);
	Size count = 0;
	uint64 position = 0;
	const Image *row;

	while ((row = spool_read(rows, &position)))
	{
		const Object *object;

		guard_progress();
		side_bind_image(objects->history, row);
		object = objects_lookup(objects->table, bound_key(objects));
		if (!object || object->hash % npasses != pass)
			continue;
		if (count == capacity)
		{
			capacity *= 2;
			reports = repalloc_huge(reports, sizeof(Report) * capacity);
		}
		reports[count++] = (Report){object, copy_image(CurrentMemoryContext, row)};
	}
	qsort_arg(reports, count, sizeof(Report), compare_reports, objects);
	for (Size i = 0; i < count; i++)
	{
		bind_row(objects, reports[i].image,
				 i > 0 && reports[i - 1].object == reports[i].object ? reports[i - 1].image : NULL);
		spool_copy(objects->moves, side_pack(objects->side));
	}
}

static void
find_moves(Objects *objects)
{
	MemoryContext whole =
		AllocSetContextCreate(CurrentMemoryContext, "tornado history", ALLOCSET_DEFAULT_SIZES);
	MemoryContext share = AllocSetContextCreate(whole, "tornado moves", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(whole);
	Spool *rows = spool_create();
	uint64 npasses;

	join_rows(objects->history, NULL, NULL, join_spool_row, &(SideSpool){objects->history, rows});
	MemoryContextSwitchTo(objects->pipeline->round->context);
	if (objects->moves_round != objects->pipeline->round->serial)
		objects->moves = spool_create();
	spool_truncate(objects->moves, 0);
	MemoryContextSwitchTo(share);
	npasses = spool_size(rows) / PASS_SIZE + 1;
	for (uint64 pass = 0; pass < npasses; pass++)
	{
		spool_moves(objects, rows, pass, npasses);
		MemoryContextReset(share);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(whole);
	objects->moves_round = objects->pipeline->round->serial;
	objects->has_moves = true;
}

void
objects_each_move(Objects *objects, StoreVisitor visitor, void *arg)
{
	Side *side = objects->side;
	uint64 position = 0;
	const Image *move;
	MemoryContext caller;

	if (!objects->has_moves || objects->moves_round != objects->pipeline->round->serial)
		find_moves(objects);
	caller = MemoryContextSwitchTo(side->scratch);
	while ((move = spool_read(objects->moves, &position)))
	{
		side_bind_image(side, move);
		if (side_admit(side))
			visitor(side, 1, false, arg);
		MemoryContextReset(side->scratch);
	}
	MemoryContextSwitchTo(caller);
}
