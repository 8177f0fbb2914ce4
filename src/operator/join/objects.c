/*
 * objects.c
 *	  Turns the changes of a stream into those of its _latest or _moves view.
 *
 * Each object's last row is in memory, which is all that a report in order needs.  For a late
 * report or a deletion the rows around it are looked up in the stream's table, if they matter.
 *
 * The rows of _latest are also in the side's store, for the other inputs to search.  Keeping that
 * up costs more than the rest of a report, so it is dropped while nobody does, and filled again on
 * demand.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/large.h"
#include "operator/join/objects_private.h"
#include "operator/join/table.h"

/* An object's entry is fetched twice so many changes ahead, and what it points to so many. */
#define AHEAD 4

/* The side's store is given up once each object has been replaced in it this often, unseen. */
#define IDLE_TURNS 2

static uint32
hash_key(Objects *objects, NullableDatum key)
{
	return key.isnull
			   ? 0
			   : DatumGetUInt32(FunctionCall1Coll(&objects->hash, objects->collation, key.value));
}

/* Rows without an object are one object, as they are for DISTINCT ON and PARTITION BY. */
bool
objects_same_key(Objects *objects, NullableDatum a, NullableDatum b)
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
#define SH_EQUAL(table, a, b) objects_same_key((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, object) (object)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

NullableDatum
objects_bound_key(const Objects *objects)
{
	int place = objects->side->input->object;

	return (NullableDatum){objects->join->values[place], objects->join->nulls[place]};
}

/* Negative if the first row is the earlier. */
int
objects_compare(Objects *objects, const Image *a, const Image *b)
{
	const Input *input = objects->side->input;

	for (int i = 0; i < list_length(input->order); i++)
	{
		Expr *expr = ((SortKey *) list_nth(input->order, i))->expr;
		NullableDatum left;
		NullableDatum right;
		int order;

		side_bind_image(objects->history, a);
		left.value = frame_value(objects->join, expr, &left.isnull);
		side_bind_image(objects->history, b);
		right.value = frame_value(objects->join, expr, &right.isnull);
		order = ApplySortComparator(left.value, left.isnull, right.value, right.isnull,
									&objects->order[i]);
		if (order != 0)
			return (order < 0) != input->descending ? -1 : 1;
	}
	return order_images(a, b);
}

/* Set the side's columns of one kind from a row of the history, or to NULL. */
static void
bind_columns(Objects *objects, ColumnKind kind, const Image *row)
{
	MatchJoin *join = objects->join;
	Side *side = objects->side;

	if (row)
		side_bind_image(objects->history, row);
	for (int i = 0; i < side->nbase; i++)
	{
		int place = side->base[i].place;

		if (plan_column(join->plan, place)->kind != kind)
			continue;
		join->values[place] = join->values[objects->sources[i]];
		join->nulls[place] = !row || join->nulls[objects->sources[i]];
	}
}

void
objects_bind(Objects *objects, const Image *row, const Image *previous)
{
	if (objects->side->input->kind == INPUT_MOVES)
		bind_columns(objects, COLUMN_PREVIOUS, previous);
	bind_columns(objects, COLUMN_BASE, row);
	side_set_flags(objects->side, 0, NO_MEMBER);
}

/* A row of the view comes or goes, if there is such a row.  Returns as side_change(). */
static int32
pass_on(Objects *objects, const Image *row, const Image *previous, int sign, bool joins)
{
	if (!row)
		return NO_MEMBER;
	objects_bind(objects, row, previous);
	return side_change(objects->side, sign, joins);
}

/* The object's row of the _latest view goes, and another comes if there is one. */
static void
replace_last(Objects *objects, Object *object, const Image *row, bool joins)
{
	Side *side = objects->side;
	bool rejoins = joins && !recall_is_current(side, &object->recall);

	if (side->store && objects->may_rest &&
		++objects->unsearched > IDLE_TURNS * (uint64) objects->table->members)
	{
		store_destroy(side->store);
		side->store = NULL;
	}
	side->join->takes_back = true;
	if (!side->store && rejoins)
		pass_on(objects, object->last, NULL, -1, rejoins);
	else if (side->store && object->stored != NO_MEMBER)
		side_remove(side, object->stored, rejoins);
	side->join->takes_back = false;
	if (rejoins || !joins)
		recall_free(&object->recall);
	if (joins)
		recall_begin(side, &object->recall);
	object->stored = pass_on(objects, row, NULL, 1, joins);
	if (joins)
		recall_end(side, objects->context);
}

/* The bound row's object, which starts without rows. */
static Object *
find_object(Objects *objects)
{
	bool found;
	Object *object = objects_insert(objects->table, objects_bound_key(objects), &found);

	if (!found)
	{
		object->last = NULL;
		object->nrows = 0;
		object->is_uncounted = false;
		object->round = 0;
		object->stored = NO_MEMBER;
		object->recall = (Recall){0};
	}
	return object;
}

Object *
objects_find_bound(Objects *objects)
{
	return objects_lookup(objects->table, objects_bound_key(objects));
}

/* The key points into the last row.  Without a row the object is forgotten. */
void
objects_set_last(Objects *objects, Object *object, const Image *row)
{
	if (!row)
	{
		Image *last = object->last;

		recall_free(&object->recall);
		objects_delete_item(objects->table, object);
		if (last)
			pfree(last);
		return;
	}
	if (object->last && object->last->size == row->size)
		memcpy(object->last, row, row->size);
	else
	{
		if (object->last)
			pfree(object->last);
		object->last = memcpy(MemoryContextAlloc(objects->context, row->size), row, row->size);
	}
	if (objects->key_is_by_value)
		return;
	side_bind_image(objects->history, object->last);
	object->key = objects_bound_key(objects);
}

static void
add_row(Objects *objects, Object *object, const Image *row, bool joins)
{
	bool is_moves = objects->side->input->kind == INPUT_MOVES;

	object->nrows++;
	if (!object->last || objects_compare(objects, row, object->last) >= 0)
	{
		if (is_moves)
			pass_on(objects, row, object->last, 1, joins);
		else
			replace_last(objects, object, row, joins);
		objects_set_last(objects, object, row);
	}
	else if (is_moves && joins)
	{
		Surroundings around = history_look_around(objects, object, row);

		pass_on(objects, around.after, around.before, -1, joins);
		pass_on(objects, row, around.before, 1, joins);
		pass_on(objects, around.after, row, 1, joins);
	}
	history_note(objects, object, row, 1);
}

/* The row has left the table. */
static void
remove_row(Objects *objects, Object *object, const Image *row, bool joins)
{
	bool is_moves = objects->side->input->kind == INPUT_MOVES;
	bool was_last = object->last && image_equal(row, object->last);
	Surroundings around = {0};

	history_note(objects, object, row, -1);
	object->nrows -= !object->is_uncounted;
	if (object->nrows > 0 && (was_last || (is_moves && joins)))
		around = history_look_around(objects, object, row);
	if (is_moves && object->last)
	{
		pass_on(objects, row, around.before, -1, joins);
		pass_on(objects, around.after, row, -1, joins);
		pass_on(objects, around.after, around.before, 1, joins);
	}
	else if (was_last)
		replace_last(objects, object, around.before, joins);

	if (was_last || !object->last)
		objects_set_last(objects, object, around.before);
}

/* Where the search for the object of a later change of the same stream would begin, or NULL. */
static const Object *
entry_ahead(Objects *objects, const Change *change, int distance)
{
	const Round *round = objects->join->pipeline->round;
	const Column *column = plan_column(objects->join->plan, objects->side->input->object);
	NullableDatum key = {0};

	if (round->changes + round->nchanges - change <= distance ||
		change[distance].relation != change->relation || !change[distance].new_row ||
		!row_value(change[distance].new_row, column->attnum, column->var->vartype, &key.value))
		return NULL;
	return &objects->table->data[hash_key(objects, key) & objects->table->sizemask];
}

/* Each object reports now and then, so its entry has left the caches.  No user's code may run. */
static void
fetch_ahead(Objects *objects, const Change *change)
{
	const Object *far;
	const Object *near;

	if (objects->hash.fn_oid >= FirstUnpinnedObjectId)
		return;
	far = entry_ahead(objects, change, 2 * AHEAD);
	near = entry_ahead(objects, change, AHEAD);
	if (far)
	{
		prefetch(far);
		prefetch(&far->status);
		prefetch(&far[1].status);
	}
	if (near && near->status == objects_SH_IN_USE && near->last)
	{
		prefetch(near->last);
		prefetch((const char *) near->last + PG_CACHE_LINE_SIZE / 2);
		prefetch(near->recall.rows);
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
		fetch_ahead(objects, change);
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

/* Count in the row that is bound to the history. */
Object *
objects_load_bound(Objects *objects, int64 count)
{
	const Image *row = side_pack(objects->history);
	Object *object = find_object(objects);

	object->nrows += count;
	if (!object->last || objects_compare(objects, row, object->last) > 0)
		objects_set_last(objects, object, row);
	return object;
}

static void
load_row(MatchJoin *join, int64 count, void *objects)
{
	(void) objects_load_bound(objects, count);
}

/* The history's column that holds the same as one of the view. */
static int
source_of(const Objects *objects, int place)
{
	const JoinPlan *plan = objects->join->plan;
	ListCell *cell;

	foreach(cell, objects->history->input->base)
		if (plan_column(plan, lfirst_int(cell))->attnum == plan_column(plan, place)->attnum)
			return lfirst_int(cell);
	elog(ERROR, "history lacks a column of its view");
	return -1;
}

/* Is it only new queries and changes of tables that search the side?  Those are seldom. */
static bool
may_rest(const Side *side)
{
	const JoinPlan *plan = side->join->plan;

	for (int i = 0; i < plan->ninputs; i++)
	{
		InputKind kind = plan->inputs[i].kind;

		if (i != side->number && kind != INPUT_QUERIES && kind != INPUT_TABLE &&
			kind != INPUT_HISTORY && kind != INPUT_FUNCTION)
			return false;
	}
	return !plan->nearest && !(plan->partner && plan->partner->input == side->number);
}

static Objects *
create_objects(Side *side)
{
	const Input *input = side->input;
	MatchJoin *join = side->join;
	MemoryContext context =
		AllocSetContextCreate(join->context, "tornado objects", ALLOCSET_START_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Objects *objects = palloc0(sizeof(Objects));
	Oid hash_function;

	objects->join = join;
	objects->side = side;
	objects->history = &join->sides[input->history];
	objects->context = context;
	objects->table = objects_create(context, 16, objects);
	if (!get_op_hash_functions(input->equality, &hash_function, NULL))
		elog(ERROR, "operator %u has no hash function", input->equality);
	fmgr_info(hash_function, &objects->hash);
	fmgr_info(get_opcode(input->equality), &objects->equal);
	objects->collation = plan_column(join->plan, input->object)->var->varcollid;
	objects->key_is_by_value = get_typbyval(plan_column(join->plan, input->object)->var->vartype);
	objects->may_rest = may_rest(side);
	objects->order = order_comparators(input->order);
	objects->sources = palloc(sizeof(int) * side->nbase);
	for (int i = 0; i < side->nbase; i++)
		objects->sources[i] = source_of(objects, side->base[i].place);
	MemoryContextSwitchTo(caller);
	return objects;
}

static void
fill_store(Objects *objects)
{
	MemoryContext scratch = objects->history->scratch;
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	objects_iterator iterator;
	Object *object;

	objects_start_iterate(objects->table, &iterator);
	while ((object = objects_iterate(objects->table, &iterator)))
	{
		CHECK_FOR_INTERRUPTS();
		guard_progress();
		object->stored = pass_on(objects, object->last, NULL, 1, false);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
}

void
objects_load(Side *side)
{
	if (side->objects)
		MemoryContextDelete(side->objects->context);
	side->objects = create_objects(side);
	if (!objects_load_stored(side->objects))
		join_rows(side->objects->history, NULL, NULL, load_row, side->objects);
	if (side->store)
		fill_store(side->objects);
}

void
objects_begin_search(Objects *objects)
{
	objects->unsearched = 0;
	if (objects->side->store || !objects->side->input->held)
		return;
	objects->side->store = store_create(objects->side);
	fill_store(objects);
}
