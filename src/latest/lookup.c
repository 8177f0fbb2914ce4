/*
 * lookup.c
 *	  Finds objects' last rows in the stream's table.
 *
 * With a tornado index or a B-tree on object and time that takes a descent for each object,
 * whatever the history.  Without one it takes a pass over the table.  So does finding out which
 * objects there are, unless there is a B-tree.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "base/compat.h"
#include "base/guard.h"
#include "index/index.h"
#include "latest/lookup.h"
#include "stream/valid.h"

/* A descent costs as much as reading this many blocks in a row. */
#define BLOCKS_PER_DESCENT 0.5
#define BLOCKS_PER_TORNADO_DESCENT 2.0

/* In one table of the stream. */
typedef struct Lookup
{
	LatestSet *set;
	Snapshot snapshot;
	LastRow **sought; /* NULL if all objects are */
	int64 nsought;
	Size max_bytes;
	MemoryContext scratch;

	Relation table;
	TupleTableSlot *slot;
	const LayoutRecord *layout; /* which tells the places of its columns */
	ValidTest *valid;
	Row *row;
	bool is_by_time; /* the index has the view's first key after the object */

	/* If the index is a tornado index, the numbers of these two among its columns; else 0. */
	AttrNumber object_column;
	AttrNumber time_column;
} Lookup;

/* Is a column of the index that of a key of the view, with the same collation? */
static bool
is_column_of(const Lookup *lookup, Relation index, int number, const SortSupportData *key)
{
	AttrNumber attnum = index->rd_index->indkey.values[number];

	return attnum > 0 && lookup->layout->columns[attnum - 1].place == key->ssup_attno - 1 &&
		   index->rd_indcollation[number] == key->ssup_collation;
}

/* Does a column of a B-tree sort as a key of the view does, the greatest value last? */
static bool
sorts_like(const Lookup *lookup, Relation index, int number, const SortSupportData *key)
{
	Oid type = lookup->set->form->types[key->ssup_attno - 1];

	return is_column_of(lookup, index, number, key) && index->rd_indoption[number] == 0 &&
		   index->rd_opfamily[number] ==
			   lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* Take a B-tree that begins with the object. */
static bool
adopt_btree(Lookup *lookup, Relation index)
{
	const LatestForm *form = lookup->set->form;

	if (index->rd_rel->relam != BTREE_AM_OID || !sorts_like(lookup, index, 0, &form->object_order))
		return false;
	lookup->is_by_time = form->nkeys > 0 && index->rd_index->indnkeyatts > 1 &&
						 sorts_like(lookup, index, 1, &form->keys[0]);
	return true;
}

/*
 * Take a tornado index with the object and the time, unless NULL is sought, which it cannot find.
 */
static bool
adopt_tornado(Lookup *lookup, Relation index)
{
	const LatestForm *form = lookup->set->form;
	const LastRow *nobody = latest_set_find(lookup->set, (NullableDatum){.isnull = true});
	KdColumns columns;

	if (!kd_is_index(index) || !lookup->sought || (nobody && nobody->is_sought) || form->nkeys == 0)
		return false;
	columns = kd_columns(index);
	if (columns.time < 0 || !is_column_of(lookup, index, columns.time, &form->keys[0]))
		return false;
	for (int i = 0; i < columns.ntexts; i++)
	{
		if (columns.whole_types[i] != form->object_type ||
			!is_column_of(lookup, index, columns.texts[i], &form->object_order))
			continue;
		lookup->object_column = (AttrNumber) (columns.texts[i] + 1);
		lookup->time_column = (AttrNumber) (columns.time + 1);
		lookup->is_by_time = true;
		return true;
	}
	return false;
}

/* One by object and time, or else one by object; or NULL. */
static Relation
open_index(Lookup *lookup)
{
	Oid chosen = InvalidOid;
	ListCell *cell;

	lookup->is_by_time = false;
	lookup->object_column = lookup->time_column = 0;
	foreach(cell, RelationGetIndexList(lookup->table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!lookup->is_by_time && index->rd_index->indisvalid && !index->rd_index->indcheckxmin &&
			RelationGetIndexPredicate(index) == NIL &&
			(adopt_btree(lookup, index) || adopt_tornado(lookup, index)))
			chosen = lfirst_oid(cell);
		index_close(index, NoLock);
	}
	return OidIsValid(chosen) ? index_open(chosen, AccessShareLock) : NULL;
}

static void
read_slot(Lookup *lookup)
{
	CHECK_FOR_INTERRUPTS();
	guard_progress();
	slot_getallattrs(lookup->slot);
	for (int i = 0; i < lookup->layout->ncolumns; i++)
	{
		int place = lookup->layout->columns[i].place;

		if (place < 0)
			continue;
		lookup->row->values[place] = lookup->slot->tts_values[i];
		lookup->row->nulls[place] = lookup->slot->tts_isnull[i];
	}
}

/* Is the row that was read earlier than the object's last by the first key alone? */
static bool
is_too_early(const Lookup *lookup, const LastRow *last)
{
	LatestSet *set = lookup->set;
	SortSupport key = &set->form->keys[0];
	int place = key->ssup_attno - 1;

	if (last->state != LAST_KNOWN)
		return false;
	form_unpack(set->form, last->image, set->row);
	return ApplySortComparator(lookup->row->values[place], lookup->row->nulls[place],
							   set->row->values[place], set->row->nulls[place], key) > 0;
}

/* Offer the row that was read, if its object is sought.  False if earlier ones are of no use. */
static bool
consider_row(Lookup *lookup)
{
	MemoryContext caller = MemoryContextSwitchTo(lookup->scratch);
	NullableDatum object = form_object(lookup->set->form, lookup->row);
	LastRow *last = lookup->sought ? latest_set_find(lookup->set, object)
								   : latest_set_enter(lookup->set, object);
	bool is_wanted = last && (!lookup->sought || last->is_sought) &&
					 !(lookup->is_by_time && is_too_early(lookup, last));

	if (is_wanted && (!lookup->valid || valid_test_passes(lookup->valid, lookup->slot)))
		latest_set_offer(lookup->set, last, lookup->row, NULL);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(lookup->scratch);
	return is_wanted;
}

static void
scan_table(Lookup *lookup)
{
	TableScanDesc scan = table_beginscan(lookup->table, lookup->snapshot, 0, NULL);

	lookup->is_by_time = false;
	while (lookup->set->bytes <= lookup->max_bytes &&
		   table_scan_getnextslot(scan, ForwardScanDirection, lookup->slot))
	{
		read_slot(lookup);
		(void) consider_row(lookup);
	}
	table_endscan(scan);
}

/* Start on the rows of an object, or on those of the lesser objects.  NULL is the greatest. */
static void
descend(const Lookup *lookup, IndexScanDesc scan, StrategyNumber strategy, NullableDatum object)
{
	const LatestForm *form = lookup->set->form;
	ScanKeyData key;

	if (object.isnull)
		ScanKeyEntryInitialize(
			&key,
			SK_ISNULL | (strategy == BTEqualStrategyNumber ? SK_SEARCHNULL : SK_SEARCHNOTNULL), 1,
			InvalidStrategy, InvalidOid, InvalidOid, InvalidOid, (Datum) 0);
	else
		ScanKeyEntryInitialize(
			&key, 0, 1, strategy, InvalidOid, form->object_order.ssup_collation,
			get_opcode(get_opfamily_member(form->object_family, form->object_type,
										   form->object_type, (int16) strategy)),
			object.value);
	index_rescan(scan, &key, 1, NULL, 0);
}

static bool
step_back(Lookup *lookup, IndexScanDesc scan)
{
	if (!index_getnext_slot(scan, BackwardScanDirection, lookup->slot))
		return false;
	read_slot(lookup);
	return true;
}

/*
 * Start on the rows of an object in a tornado index, the latest first.  Others may be among them.
 */
static void
descend_tornado(const Lookup *lookup, IndexScanDesc scan, Datum object)
{
	ScanKeyData keys[] = {{.sk_attno = lookup->object_column,
						   .sk_strategy = KD_EQUALS,
						   .sk_collation = lookup->set->form->object_order.ssup_collation,
						   .sk_argument = object},
						  {.sk_attno = lookup->time_column,
						   .sk_strategy = KD_IN_ORDER,
						   .sk_argument = BoolGetDatum(true)}};

	index_rescan(scan, keys, lengthof(keys), NULL, 0);
}

static void
search_object(Lookup *lookup, IndexScanDesc scan, NullableDatum object)
{
	LatestForm *form = lookup->set->form;

	if (lookup->object_column)
		descend_tornado(lookup, scan, object.value);
	else
		descend(lookup, scan, BTEqualStrategyNumber, object);
	while (step_back(lookup, scan))
		if (form_compare_objects(form, form_object(form, lookup->row), object) == 0 &&
			!consider_row(lookup))
			break;
}

/* Walk back through the index, and leap over the rest of an object once its last row is known. */
static void
search_all(Lookup *lookup, IndexScanDesc scan)
{
	LatestSet *set = lookup->set;
	NullableDatum none = {.isnull = true};

	search_object(lookup, scan, none);
	descend(lookup, scan, BTLessStrategyNumber, none);
	while (set->bytes <= lookup->max_bytes && step_back(lookup, scan))
		if (!consider_row(lookup))
			descend(lookup, scan, BTLessStrategyNumber,
					latest_set_find(set, form_object(set->form, lookup->row))->object);
}

static void
search_table(Lookup *lookup)
{
	Relation index = open_index(lookup);
	double descent = lookup->object_column ? BLOCKS_PER_TORNADO_DESCENT : BLOCKS_PER_DESCENT;
	IndexScanDesc scan;

	if (index && (lookup->sought ? lookup->nsought * descent < lookup->set->form->blocks
								 : lookup->is_by_time))
	{
		scan = index_begin_plain_scan(lookup->table, index, lookup->snapshot,
									  lookup->object_column ? 2 : 1);
		if (!lookup->sought)
			search_all(lookup, scan);
		else
			for (int64 i = 0; i < lookup->nsought; i++)
				search_object(lookup, scan, lookup->sought[i]->object);
		index_endscan(scan);
	}
	else
		scan_table(lookup);
	if (index)
		index_close(index, NoLock);
}

static void
search_tables(Lookup *lookup)
{
	const LatestForm *form = lookup->set->form;
	ListCell *cell;

	lookup->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado lookup", ALLOCSET_DEFAULT_SIZES);
	lookup->row = form_make_row(form);
	foreach(cell, form->tables)
	{
		lookup->table = table_open(lfirst_oid(cell), AccessShareLock);
		lookup->slot = table_slot_create(lookup->table, NULL);
		lookup->layout = layout_describe(lookup->table, form->relation);
		if (form->valid)
			lookup->valid = valid_test_create(form->valid, form->relation, lookup->table);
		search_table(lookup);
		ExecDropSingleTupleTableSlot(lookup->slot);
		table_close(lookup->table, NoLock);
	}
	MemoryContextDelete(lookup->scratch);
}

bool
lookup_all(LatestSet *set, Snapshot snapshot, Size max_bytes)
{
	search_tables(&(Lookup){set, snapshot, .max_bytes = max_bytes});
	return set->bytes <= max_bytes;
}

void
lookup_unknown(LatestSet *set, Snapshot snapshot)
{
	Lookup lookup = {set, snapshot, .max_bytes = SIZE_MAX};

	if (set->nunknown == 0)
		return;
	lookup.sought = latest_set_all(set);
	for (LastRow **last = lookup.sought; *last; last++)
	{
		if ((*last)->state != LAST_UNKNOWN)
			continue;
		latest_set_put(set, *last, LAST_NONE, NULL);
		(*last)->is_sought = true;
		lookup.sought[lookup.nsought++] = *last;
	}
	search_tables(&lookup);
	for (int64 i = 0; i < lookup.nsought; i++)
		lookup.sought[i]->is_sought = false;
}
