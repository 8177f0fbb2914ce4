/*
 * activation.c
 *	  What makes a source active: its switch, or a query that holds it.
 *
 * Sessions and rounds both set switches, and a round must never wait for a session.  So a switch
 * is set by adding a row, of which the last counts, and deleting those that nobody else is.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "base/arguments.h"
#include "base/registry.h"
#include "source/activation.h"
#include "source/roster.h"

enum
{
	SWITCH_SOURCE,
	SWITCH_SEQ,
	SWITCH_IS_ON,
	SWITCH_COLUMNS
};

PG_FUNCTION_INFO_V1(tornado_activate);
PG_FUNCTION_INFO_V1(tornado_deactivate);

/* From the last row on. */
static void
scan_switch(CatalogScan *scan, int64 source)
{
	catalog_scan(scan, "source_switch", "source_switch_pkey", NULL);
	catalog_where(scan, SWITCH_SOURCE, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(source));
	scan->direction = BackwardScanDirection;
}

void
activation_forget(int64 source)
{
	CatalogScan scan;
	TM_FailureData failure;

	scan_switch(&scan, source);
	LockRelation(scan.table, RowExclusiveLock);
	while (catalog_next(&scan))
		(void) table_tuple_delete(scan.table, &scan.tuple->t_self, GetCurrentCommandId(true),
								  scan.snapshot, InvalidSnapshot, false, &failure, false);
	catalog_end(&scan);
	CommandCounterIncrement();
}

void
activation_switch(int64 source, bool on)
{
	Datum values[SWITCH_COLUMNS];
	bool nulls[SWITCH_COLUMNS] = {0};
	CatalogScan last;
	bool was_on;

	scan_switch(&last, source);
	was_on = catalog_next(&last) && DatumGetBool(last.values[SWITCH_IS_ON]);
	catalog_end(&last);
	if (on == was_on)
		return;
	activation_forget(source);
	values[SWITCH_SOURCE] = Int64GetDatum(source);
	values[SWITCH_SEQ] = Int64GetDatum(catalog_next_id());
	values[SWITCH_IS_ON] = BoolGetDatum(on);
	catalog_insert("source_switch", values, nulls);
	roster_note_change();
}

static List *
add_reason(List *reasons, DataSource *source, bool is_hold)
{
	ActiveSource *reason = palloc(sizeof(ActiveSource));

	*reason = (ActiveSource){source, !is_hold, is_hold};
	return lappend(reasons, reason);
}

static List *
add_switches(List *reasons)
{
	CatalogScan scan;
	int64 last = 0;

	catalog_scan(&scan, "source_switch", "source_switch_pkey", NULL);
	scan.direction = BackwardScanDirection;
	while (catalog_next(&scan))
	{
		int64 id = DatumGetInt64(scan.values[SWITCH_SOURCE]);
		DataSource *source =
			id != last && DatumGetBool(scan.values[SWITCH_IS_ON]) ? source_load(id) : NULL;

		if (source && OidIsValid(source->owner))
			reasons = add_reason(reasons, source, false);
		last = id;
	}
	catalog_end(&scan);
	return reasons;
}

/* A hold is on a name, which may come to mean a source later, or somebody else's. */
static List *
add_holds(List *reasons)
{
	CatalogScan scan;

	catalog_scan(&scan, "source_hold", NULL, NULL);
	while (catalog_next(&scan))
	{
		DataSource *source = source_named(TextDatumGetCString(scan.values[HOLD_NAME]));

		if (source && OidIsValid(source->owner) &&
			has_privs_of_role(DatumGetObjectId(scan.values[HOLD_ROLE]), source->owner))
			reasons = add_reason(reasons, source, true);
	}
	catalog_end(&scan);
	return reasons;
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	int64 left = ((ActiveSource *) lfirst(a))->source->id;
	int64 right = ((ActiveSource *) lfirst(b))->source->id;

	return (left > right) - (left < right);
}

List *
activation_list(void)
{
	List *reasons = add_holds(add_switches(NIL));
	List *active = NIL;
	ListCell *cell;

	list_sort(reasons, compare_ids);
	foreach(cell, reasons)
	{
		ActiveSource *reason = lfirst(cell);
		ActiveSource *last = active ? llast(active) : NULL;

		if (last && last->source->id == reason->source->id)
		{
			last->switched_on |= reason->switched_on;
			last->holders += reason->holders;
		}
		else
			active = lappend(active, reason);
	}
	return active;
}

int
activation_find(List *active, int64 source, int32 version)
{
	ListCell key = {.ptr_value = &(ActiveSource){&(DataSource){source}}};
	const ListCell *found =
		active ? bsearch(&key, list_head(active), list_length(active), sizeof(ListCell),
						 (int (*)(const void *, const void *)) compare_ids)
			   : NULL;

	if (!found || ((ActiveSource *) lfirst(found))->source->version != version)
		return -1;
	return list_cell_number(active, found);
}

static void
set_switch(FunctionCallInfo fcinfo, bool on)
{
	require_argument(fcinfo, 0, "name");
	PreventCommandIfReadOnly(on ? "activate()" : "deactivate()");
	if (on)
		registry_require_workers();
	activation_switch(source_open(text_to_cstring(PG_GETARG_TEXT_PP(0)), false)->id, on);
}

Datum
tornado_activate(PG_FUNCTION_ARGS)
{
	set_switch(fcinfo, true);
	PG_RETURN_VOID();
}

Datum
tornado_deactivate(PG_FUNCTION_ARGS)
{
	set_switch(fcinfo, false);
	PG_RETURN_VOID();
}
