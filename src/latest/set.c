/*
 * set.c
 *	  The last rows of some objects, in memory, and what a change does to them.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "latest/set.h"

/* Once this share of the objects has changed, going through all is quicker than a list. */
#define MANY_CHANGED 8

static inline uint32
hash_object(LatestForm *form, NullableDatum object)
{
	if (object.isnull)
		return 0;
	if (form->object_is_integer)
		return murmurhash32((uint32) (object.value ^ (uint64) object.value >> 32));
	return DatumGetUInt32(
		FunctionCall1Coll(&form->object_hash, form->object_order.ssup_collation, object.value));
}

static inline bool
same_object(LatestForm *form, NullableDatum a, NullableDatum b)
{
	if (form->object_is_integer && !a.isnull && !b.isnull)
		return a.value == b.value;
	return form_compare_objects(form, a, b) == 0;
}

#define SH_PREFIX last
#define SH_ELEMENT_TYPE LastRow
#define SH_KEY_TYPE NullableDatum
#define SH_KEY object
#define SH_HASH_KEY(table, key) hash_object((table)->private_data, key)
#define SH_EQUAL(table, a, b) same_object((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, last) (last)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

LatestSet *
latest_set_create(LatestForm *form)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "tornado last rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	LatestSet *set = palloc(sizeof(LatestSet));

	*set = (LatestSet){context, form, last_create(context, 16, form), form_make_row(form)};
	MemoryContextSwitchTo(caller);
	return set;
}

void
latest_set_change_form(LatestSet *set, LatestForm *form)
{
	Assert(form->signature == set->form->signature);
	set->form = set->table->private_data = form;
	set->row->types = form->types;
}

int64
latest_set_count(const LatestSet *set)
{
	return set->table->members;
}

LastRow *
latest_set_find(LatestSet *set, NullableDatum object)
{
	return set->table->members > 0 ? last_lookup(set->table, object) : NULL;
}

LastRow *
latest_set_enter(LatestSet *set, NullableDatum object)
{
	Form_pg_attribute column = TupleDescAttr(set->form->desc, set->form->object);
	bool found;
	LastRow *last = last_insert(set->table, object, &found);
	const Image *earlier;

	if (found)
		return last;
	if (!object.isnull && !column->attbyval)
	{
		Datum plain = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_PACKED(object.value))
										   : object.value;
		MemoryContext caller = MemoryContextSwitchTo(set->context);

		last->object.value = datumCopy(plain, false, column->attlen);
		MemoryContextSwitchTo(caller);
	}
	last->image = NULL;
	last->state = LAST_NONE;
	last->is_changed = last->is_sought = last->has_first_key = false;
	earlier = set->find_earlier ? set->find_earlier(last->object, set->arg) : NULL;
	if (earlier)
		latest_set_put(set, last, LAST_KNOWN, earlier);
	return last;
}

void
latest_set_prune(LatestSet *set)
{
	bool by_value = TupleDescAttr(set->form->desc, set->form->object)->attbyval;
	last_iterator iterator;
	LastRow *last;

	Assert(set->nchanged == 0);
	last_start_iterate(set->table, &iterator);
	while ((last = last_iterate(set->table, &iterator)))
	{
		if (last->state != LAST_NONE)
			continue;
		if (!by_value && !last->object.isnull)
			pfree(DatumGetPointer(last->object.value));
		last_delete_item(set->table, last);
	}
}

LastRow **
latest_set_all(LatestSet *set)
{
	LastRow **all = palloc(sizeof(LastRow *) * (set->table->members + 1));
	last_iterator iterator;

	last_start_iterate(set->table, &iterator);
	for (Size i = 0; (all[i] = last_iterate(set->table, &iterator)); i++)
		continue;
	return all;
}

List *
latest_set_take_changed(LatestSet *set)
{
	List *rows = NIL;
	ListCell *cell;

	if (list_length(set->changed) == set->nchanged)
		foreach(cell, set->changed)
			rows = lappend(rows, last_lookup(set->table, *(NullableDatum *) lfirst(cell)));
	else
		for (LastRow **last = latest_set_all(set); *last; last++)
			if ((*last)->is_changed)
				rows = lappend(rows, *last);
	foreach(cell, rows)
		((LastRow *) lfirst(cell))->is_changed = false;
	set->nchanged = 0;
	list_free_deep(set->changed);
	set->changed = NIL;
	return rows;
}

static int
compare_last_rows(const void *a, const void *b, void *form)
{
	CHECK_FOR_INTERRUPTS();
	return form_compare_objects(form, (*(LastRow *const *) a)->object,
								(*(LastRow *const *) b)->object);
}

void
latest_set_sort(LatestSet *set, LastRow **rows, int64 count)
{
	qsort_arg(rows, count, sizeof(LastRow *), compare_last_rows, set->form);
}

static void
note_change(LatestSet *set, LastRow *last)
{
	MemoryContext caller;
	NullableDatum *object;

	last->is_changed = true;
	if (++set->nchanged > set->table->members / MANY_CHANGED)
		return;
	caller = MemoryContextSwitchTo(set->context);
	object = palloc(sizeof(NullableDatum));
	*object = last->object;
	set->changed = lappend(set->changed, object);
	MemoryContextSwitchTo(caller);
}

void
latest_set_put(LatestSet *set, LastRow *last, LastState state, const Image *image)
{
	Assert((state == LAST_KNOWN) == (image != NULL));
	if (last->image && (!image || image->size != last->size))
	{
		set->bytes -= last->size;
		pfree(last->image);
		last->image = NULL;
	}
	if (image && !last->image)
	{
		last->image = MemoryContextAlloc(set->context, image->size);
		set->bytes += last->size = image->size;
	}
	last->has_first_key = false;
	if (image)
	{
		memcpy(last->image, image, image->size);
		last->image->layout = image->layout & IMAGE_HAS_NULLS;
	}
	set->nunknown += (state == LAST_UNKNOWN) - (last->state == LAST_UNKNOWN);
	last->state = state;
	if (set->tracks_changes && !last->is_changed)
		note_change(set, last);
}

/* Is the row as late as the object's known last row, or later? */
static bool
is_not_earlier(LatestSet *set, const LastRow *last, const Row *row)
{
	SortSupport key = set->form->keys;

	if (last->has_first_key &&
		ApplySortComparator(last->first_key, false, row->values[key->ssup_attno - 1],
							row->nulls[key->ssup_attno - 1], key) > 0)
		return true;
	form_unpack(set->form, last->image, set->row);
	return form_compare_rows(set->form, row, set->row) >= 0;
}

void
latest_set_offer(LatestSet *set, LastRow *last, const Row *row, const Image *image)
{
	const LatestForm *form = set->form;
	int first = form->nkeys > 0 ? form->keys[0].ssup_attno - 1 : -1;

	if (last->state == LAST_UNKNOWN ||
		(last->state == LAST_KNOWN && !is_not_earlier(set, last, row)))
		return;
	latest_set_put(set, last, LAST_KNOWN,
				   image ? image
						 : image_pack(form->columns, form->ncolumns, row->values, row->nulls));
	last->has_first_key =
		first >= 0 && !row->nulls[first] && TupleDescAttr(form->desc, first)->attbyval;
	last->first_key = last->has_first_key ? row->values[first] : (Datum) 0;
}

/* Whatever place the old row had, the new one takes it. */
static bool
supersedes(LatestForm *form, const Row *new_row, const Row *old_row)
{
	return new_row && !new_row->is_invalid &&
		   form_compare_objects(form, form_object(form, new_row), form_object(form, old_row)) ==
			   0 &&
		   form_compare_rows(form, new_row, old_row) >= 0;
}

bool
latest_set_apply(LatestSet *set, const Record *record, const LayoutSet *layouts)
{
	LatestForm *form = set->form;
	const Row *old_row;
	const Row *new_row;

	if (!record_is_write(record))
		return record->kind != RECORD_RELOAD;
	old_row = layout_set_read(layouts, record_old_image(record));
	new_row = layout_set_read(layouts, record_new_image(record));
	if ((old_row && !form_fits(form, old_row)) || (new_row && !form_fits(form, new_row)))
		return false;

	if (new_row && !new_row->is_invalid)
		latest_set_offer(set, latest_set_enter(set, form_object(form, new_row)), new_row,
						 form->is_as_captured ? record_new_image(record) : NULL);
	if (old_row && !supersedes(form, new_row, old_row))
	{
		LastRow *last = latest_set_enter(set, form_object(form, old_row));

		if (last->state == LAST_KNOWN && is_not_earlier(set, last, old_row))
			latest_set_put(set, last, LAST_UNKNOWN, NULL);
	}
	return true;
}
