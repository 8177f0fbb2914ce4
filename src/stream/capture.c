/*
 * capture.c
 *	  Records the rows that are written to followed tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/version.h"
#include "geo/geo.h"
#include "stream/capture.h"
#include "stream/follow.h"
#include "stream/journal.h"
#include "stream/valid.h"

/* What a trigger needs to know of its table. */
typedef struct Target
{
	Oid trigger;
	Oid relation;
	Oid followed;
	bool valid;
	LayoutRecord *layout;
	uint64 serial; /* of the journal in which the layout has this number */
	uint32 number;
	AttrNumber geometry; /* the stream's location in this table, if that is a geometry */
	Oid valid_view;
	ValidTest *test; /* lasts as long as the number; NULL without a condition */
} Target;

/* A row that an UPDATE took out of its partition; its insertion elsewhere is fired next. */
typedef struct Departure
{
	uint64 count; /* journal_count just after it was recorded */
	Record header;
	HeapTuple tuple;
	uint32 layout;
} Departure;

static HTAB *targets;
static Departure departure;

/*
 * The tables that the TRUNCATE in progress has been recorded for, if the journal is still at count.
 */
static struct
{
	uint64 count;
	List *relations;
} wiped;

PG_FUNCTION_INFO_V1(tornado_capture);

static void
invalidate_targets(Datum arg, Oid relation)
{
	HASH_SEQ_STATUS status;
	Target *target;

	hash_seq_init(&status, targets);
	while ((target = hash_seq_search(&status)))
		if (!OidIsValid(relation) || target->relation == relation || target->followed == relation ||
			target->valid_view == relation)
			target->valid = false;
}

/* Describe the trigger's table anew. */
static void
refresh_target(Target *target, Relation relation)
{
	Oid followed = follow_root(target->trigger);
	LayoutRecord *layout = layout_describe(relation, followed);
	const Stream *stream = stream_find(followed);

	target->followed = followed;
	target->valid_view = stream ? stream->valid_view : InvalidOid;
	target->geometry = InvalidAttrNumber;
	if (stream && stream->location.attnum && stream->location.base_type == geo_geometry_type() &&
		version_state() == VERSION_CURRENT)
		target->geometry = get_attnum(RelationGetRelid(relation),
									  get_attname(followed, stream->location.attnum, false));
	if (target->layout)
		pfree(target->layout);
	target->layout = NULL;
	target->layout = MemoryContextAlloc(CacheMemoryContext, layout->header.size);
	memcpy(target->layout, layout, layout->header.size);
	target->serial = 0;
	target->valid = true;
}

static ValidTest *
create_test(const Target *target, Relation relation)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Expr *condition = valid_expression(target->followed, target->valid_view);
	ValidTest *test = condition ? valid_test_create(condition, target->followed, relation) : NULL;

	MemoryContextSwitchTo(caller);
	return test;
}

static Target *
find_target(Oid trigger, Relation relation)
{
	static Target *last;
	Target *target;

	if (!targets)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Target)};

		targets = hash_create("tornado capture targets", 16, &control, HASH_ELEM | HASH_BLOBS);
		CacheRegisterRelcacheCallback(invalidate_targets, (Datum) 0);
	}
	if (!last || last->trigger != trigger)
	{
		bool found;

		last = hash_search(targets, &trigger, HASH_ENTER, &found);
		if (!found)
			*last = (Target){.trigger = trigger};
	}
	target = last;
	target->relation = RelationGetRelid(relation);
	if (!target->valid)
		refresh_target(target, relation);
	if (target->serial != journal_serial)
	{
		target->test = create_test(target, relation);
		target->number = journal_add_layout(target->layout);
		target->serial = journal_serial;
	}
	return target;
}

static RecordKind
kind_of_change(HeapTuple old_tuple, HeapTuple new_tuple)
{
	if (!old_tuple)
		return RECORD_INSERT;
	return new_tuple ? RECORD_UPDATE : RECORD_DELETE;
}

/* The command that wrote the row; commands of users' triggers may have run since. */
static CommandId
writing_command(const TriggerData *trigger)
{
	if (trigger->tg_relation->rd_rel->relam != HEAP_TABLE_AM_OID)
		return GetCurrentCommandId(false);
	return TRIGGER_FIRED_BY_INSERT(trigger->tg_event)
			   ? HeapTupleHeaderGetCmin(trigger->tg_trigtuple->t_data)
			   : HeapTupleHeaderGetCmax(trigger->tg_trigtuple->t_data);
}

/* Keep a row that left its partition, to make one update of it and its arrival. */
static void
note_departure(const Record *header, HeapTuple tuple, uint32 layout)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	HeapTuple copy = heap_copytuple(tuple);

	if (departure.tuple)
		heap_freetuple(departure.tuple);
	departure = (Departure){journal_count, *header, copy, layout};
	MemoryContextSwitchTo(caller);
}

/*
 * The flags of a new row's image.  Here users' code may run, which in the coordinator it may not.
 */
static uint32
judge_row(const Target *target, TupleTableSlot *row)
{
	bool is_null = true;
	Datum location = target->geometry ? slot_getattr(row, target->geometry, &is_null) : (Datum) 0;

	return (!is_null && geo_is_off_globe(location) ? IMAGE_IS_OFF_GLOBE : 0) |
		   (target->test && !valid_test_passes(target->test, row) ? IMAGE_IS_INVALID : 0);
}

static void
capture_row(const TriggerData *trigger)
{
	Relation relation = trigger->tg_relation;
	TupleDesc desc = RelationGetDescr(relation);
	const Target *target = find_target(trigger->tg_trigger->tgoid, relation);
	bool is_insert = TRIGGER_FIRED_BY_INSERT(trigger->tg_event);
	HeapTuple old_tuple = is_insert ? NULL : trigger->tg_trigtuple;
	HeapTuple new_tuple = is_insert ? trigger->tg_trigtuple : trigger->tg_newtuple;
	bool departs = TRIGGER_FIRED_BY_DELETE(trigger->tg_event) &&
				   HeapTupleHeaderIndicatesMovedPartitions(trigger->tg_trigtuple->t_data);
	uint32 old_layout = target->number;
	uint32 new_layout = target->number;
	Record header = {
		.order = writing_command(trigger),
		.relation = target->layout->header.relation,
	};

	/* The statement has dropped the trigger that it goes on firing. */
	if (!OidIsValid(header.relation))
		return;
	if (new_tuple)
		new_layout |= judge_row(target, is_insert ? trigger->tg_trigslot : trigger->tg_newslot);
	old_tuple = old_tuple ? image_prepare_tuple(old_tuple, desc) : NULL;
	new_tuple = new_tuple ? image_prepare_tuple(new_tuple, desc) : NULL;
	if (is_insert && departure.tuple && departure.count == journal_count &&
		departure.header.order == header.order && departure.header.relation == header.relation)
	{
		journal_unwrite();
		old_tuple = departure.tuple;
		old_layout = departure.layout;
	}
	header.kind = kind_of_change(old_tuple, new_tuple);
	journal_rows(&header, old_tuple, old_layout, new_tuple, new_layout);
	if (departs)
		note_departure(&header, old_tuple, old_layout);
}

/* Record the rows of a table that is about to be emptied. */
static void
capture_contents(Oid table, Oid followed)
{
	Relation relation = table_open(table, AccessShareLock);
	Record header = {0, GetCurrentCommandId(false), RECORD_WIPED, followed};
	MemoryContext scratch;
	Snapshot snapshot;
	TupleTableSlot *slot;
	TableScanDesc scan;
	uint32 layout;

	if (relation->rd_rel->relkind != RELKIND_RELATION)
	{
		table_close(relation, NoLock);
		return;
	}
	scratch = AllocSetContextCreate(CurrentMemoryContext, "tornado wipe", ALLOCSET_DEFAULT_SIZES);
	layout = journal_add_layout(layout_describe(relation, followed));
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	slot = table_slot_create(relation, NULL);
	scan = table_beginscan(relation, snapshot, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		HeapTuple tuple = ExecCopySlotHeapTuple(slot);

		journal_rows(&header, image_prepare_tuple(tuple, slot->tts_tupleDescriptor), layout, NULL,
					 0);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(scratch);
	table_close(relation, NoLock);
}

/*
 * The trigger fires for a partitioned table and then for each partition; the first call does all.
 * Changes that are still in the inbox may have to be joined with the rows that go now.
 */
static void
capture_truncate(Relation relation)
{
	Oid table = RelationGetRelid(relation);
	List *tree = find_all_inheritors(table, NoLock, NULL);
	bool continues = wiped.count == journal_count;
	ListCell *root;
	ListCell *member;
	MemoryContext caller;

	foreach(root, follow_roots(table))
	{
		Oid followed = lfirst_oid(root);

		if (continues && followed != table && list_member_oid(wiped.relations, table))
			continue;
		if (follow_needs_past(followed))
			foreach(member, tree)
				capture_contents(lfirst_oid(member), followed);
		if (followed == table)
			journal_mark(RECORD_CLOCK_RESET, followed, DT_NOBEGIN);
		journal_mark(RECORD_RELOAD, followed, 0);
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	if (!continues)
	{
		list_free(wiped.relations);
		wiped.relations = NIL;
	}
	if (!list_member_oid(wiped.relations, table))
		wiped.relations = list_concat(wiped.relations, tree);
	wiped.count = journal_count;
	MemoryContextSwitchTo(caller);
}

Datum
tornado_capture(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (const TriggerData *) fcinfo->context;

	if (CALLED_AS_TRIGGER(fcinfo) && TRIGGER_FIRED_FOR_ROW(trigger->tg_event) &&
		TRIGGER_FIRED_AFTER(trigger->tg_event))
		capture_row(trigger);
	else if (CALLED_AS_TRIGGER(fcinfo) && TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		capture_truncate(trigger->tg_relation);
	else
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("tornado.capture() must be fired after each row or before TRUNCATE"),
				errhint("tornado.create_stream() creates the triggers."));
	return PointerGetDatum(NULL);
}

HeapTuple
capture_query_tuple(Relation catalog, HeapTuple tuple)
{
	TupleDesc desc = RelationGetDescr(catalog);
	Datum values[QUERY_COLUMNS];
	bool nulls[QUERY_COLUMNS];

	heap_deform_tuple(tuple, desc, values, nulls);
	nulls[QUERY_SIGNATURE] = nulls[QUERY_TEXT] = nulls[QUERY_PARAMS] = true;
	return image_prepare_tuple(heap_form_tuple(desc, values, nulls), desc);
}

static void
record_query(Relation catalog, RecordKind kind, HeapTuple old_tuple, HeapTuple new_tuple)
{
	static uint64 serial;
	static uint32 layout;
	Record header = {0, GetCurrentCommandId(false), kind, QUERY_RELATION};

	if (serial != journal_serial)
	{
		layout = journal_add_layout(layout_describe(catalog, QUERY_RELATION));
		serial = journal_serial;
	}
	journal_rows(&header, old_tuple ? capture_query_tuple(catalog, old_tuple) : NULL, layout,
				 new_tuple ? capture_query_tuple(catalog, new_tuple) : NULL, layout);
}

void
capture_query(Relation catalog, HeapTuple old_tuple, HeapTuple new_tuple)
{
	record_query(catalog, kind_of_change(old_tuple, new_tuple), old_tuple, new_tuple);
}

void
capture_cancel(Relation catalog, HeapTuple tuple)
{
	record_query(catalog, RECORD_CANCEL, NULL, tuple);
}
