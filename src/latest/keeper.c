/*
 * keeper.c
 *	  The coordinator's part: it keeps each stream's store of last rows up with the inbox.
 *
 * A round must append what it has changed.  All else only serves readers, and is put off while it
 * would take more than its share of the time, or a lock that is not free.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "base/identity.h"
#include "latest/keeper.h"
#include "latest/lookup.h"
#include "latest/store.h"
#include "stream/floor.h"
#include "stream/globe.h"

/* A stream whose last rows come to more has no store. */
#define MAX_BYTES ((Size) 256 * 1024 * 1024)

/* Work that can wait is followed by a pause of so many times its length. */
#define PAUSE_FACTOR 30
#define MAX_REWRITE_PAUSE_MS 10000

/* Before a lookup that has failed is tried again, and a stream that had no form is looked at. */
#define FAILURE_PAUSE_MS 600000
#define RECHECK_MS 1000

/* A log is worth dropping at this share of the base, and must be at this many times the base. */
#define SHORT_LOG 64
#define LONG_LOG 8
#define MIN_LOG_BYTES 4096

typedef struct Keeper
{
	Oid relation;
	MemoryContext context; /* of the form, the set and the list */
	LatestForm *form;	   /* NULL if the stream can have no store, or that is not known */
	List *watched;		   /* the relations that the form was made from */
	bool is_outdated;	   /* one of those has changed */
	TimestampTz next_check;
	LatestSet *set; /* NULL while nothing is kept */
	LatestStore store;
	bool is_dropped; /* there is surely no store */
	TimestampTz next_lookup;
	TimestampTz next_rewrite;
} Keeper;

static struct
{
	bool is_installed;
	MemoryContext context; /* NULL until the keepers are loaded */
	MemoryContext scratch; /* for one record */
	List *keepers;
	Keeper *last_found;
	bool streams_changed;
	bool is_in_round;
} state;

bool
latest_is_in_round(void)
{
	return state.is_in_round;
}

static void
on_relation_change(Datum arg, Oid relation)
{
	ListCell *cell;

	foreach(cell, state.keepers)
	{
		Keeper *keeper = lfirst(cell);

		keeper->is_outdated |= !OidIsValid(relation) || list_member_oid(keeper->watched, relation);
	}
}

/* After a round that has failed, memory is ahead of the stores. */
static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT && state.is_in_round && state.context)
	{
		MemoryContextDelete(state.context);
		state.context = NULL;
		state.keepers = NIL;
		state.last_found = NULL;
	}
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_COMMIT)
		state.is_in_round = false;
}

static void
give_up(Keeper *keeper)
{
	if (keeper->set)
		MemoryContextDelete(keeper->set->context);
	keeper->set = NULL;
	if (!keeper->is_dropped)
		latest_store_drop(&keeper->store);
	keeper->is_dropped = true;
}

static void
create_set(Keeper *keeper)
{
	MemoryContext caller = MemoryContextSwitchTo(keeper->context);

	keeper->set = latest_set_create(keeper->form);
	MemoryContextSwitchTo(caller);
}

/* Take up the store that an earlier coordinator has left. */
static bool
load_store(Keeper *keeper)
{
	LatestStore *store = &keeper->store;
	RowPage *pages;
	LatestSet *set;

	if (!keeper->form || !latest_store_open(store, keeper->form, NULL))
		return false;
	create_set(keeper);
	set = keeper->set;
	pages = palloc(sizeof(RowPage) * store->row_pages);
	latest_store_read_rows(store, NULL, 0, store->row_pages, pages);
	for (int i = 0; i < store->row_pages; i++)
	{
		for (const Image *image = (Image *) pages[i].images;
			 (char *) image < pages[i].images + pages[i].size; image = image_after(image))
		{
			form_unpack(set->form, image, set->row);
			latest_set_put(set, latest_set_enter(set, form_object(set->form, set->row)), LAST_KNOWN,
						   image);
		}
		pfree(pages[i].images);
	}
	if (!latest_store_read_log(store, set, NULL))
		return false;
	set->tracks_changes = true;
	return true;
}

/* Bring the form up to date, and keep its relations locked.  False if they are not free. */
static bool
check_form(Keeper *keeper)
{
	List *locked = NIL;
	const Stream *stream = stream_find(keeper->relation);
	MemoryContext context;
	MemoryContext caller;
	LatestForm *form;

	keeper->next_check = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RECHECK_MS);
	if (!stream || !latest_form_try_lock(stream, &locked))
		return false;
	keeper->is_outdated = false;
	context = AllocSetContextCreate(state.context, "tornado keeper", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	form = latest_form(stream);
	keeper->watched = list_copy(locked);
	MemoryContextSwitchTo(caller);

	if (keeper->form && (!form || form->signature != keeper->form->signature))
		give_up(keeper);
	if (keeper->set)
	{
		MemoryContextSetParent(keeper->set->context, context);
		latest_set_change_form(keeper->set, form);
	}
	if (keeper->context)
		MemoryContextDelete(keeper->context);
	keeper->context = context;
	keeper->form = form;
	return true;
}

static Keeper *
find_keeper(Oid relation)
{
	ListCell *cell;

	if (state.last_found && state.last_found->relation == relation)
		return state.last_found;
	foreach(cell, state.keepers)
		if (((Keeper *) lfirst(cell))->relation == relation)
			return state.last_found = lfirst(cell);
	return NULL;
}

static void
add_keeper(Oid relation)
{
	MemoryContext caller = MemoryContextSwitchTo(state.context);
	Keeper *keeper = palloc(sizeof(Keeper));

	*keeper = (Keeper){relation, .store.relation = relation, .is_outdated = true};
	state.keepers = lappend(state.keepers, keeper);
	MemoryContextSwitchTo(caller);
	if (!check_form(keeper) || !load_store(keeper))
		give_up(keeper);
}

/* Have a keeper for each stream with objects, and no store for any other. */
static void
follow_streams(void)
{
	List *wanted = NIL;
	ListCell *cell;

	state.streams_changed = false;
	state.last_found = NULL;
	foreach(cell, stream_list())
		if (OidIsValid(((Stream *) lfirst(cell))->latest_view) &&
			!((Stream *) lfirst(cell))->sharded)
			wanted = lappend_oid(wanted, ((Stream *) lfirst(cell))->relation);
	foreach(cell, list_difference_oid(latest_store_list(), wanted))
		latest_store_drop(&(LatestStore){lfirst_oid(cell)});
	foreach(cell, state.keepers)
	{
		Keeper *keeper = lfirst(cell);

		if (list_member_oid(wanted, keeper->relation))
			continue;
		state.keepers = foreach_delete_current(state.keepers, cell);
		if (keeper->context)
			MemoryContextDelete(keeper->context);
		pfree(keeper);
	}
	foreach(cell, wanted)
		if (!find_keeper(lfirst_oid(cell)))
			add_keeper(lfirst_oid(cell));
}

void
latest_begin(void)
{
	if (!state.is_installed)
	{
		CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
		RegisterXactCallback(on_transaction, NULL);
		state.is_installed = true;
	}
	state.is_in_round = true;
	globe_start_counts();
	if (state.context)
		return;
	state.context =
		AllocSetContextCreate(TopMemoryContext, "tornado keepers", ALLOCSET_SMALL_SIZES);
	state.scratch = AllocSetContextCreate(state.context, "tornado keeping", ALLOCSET_DEFAULT_SIZES);
	follow_streams();
}

void
latest_pass(const Record *record, const LayoutSet *layouts)
{
	Keeper *keeper = find_keeper(record->relation);
	MemoryContext caller;
	bool is_followed;

	floor_count(record);
	globe_count(record);
	if (record->kind == RECORD_STREAM)
	{
		state.streams_changed = true;
		if (keeper)
		{
			keeper->is_outdated = true;
			keeper->next_lookup = DT_NOBEGIN;
		}
	}
	if (!keeper || !keeper->set)
		return;
	caller = MemoryContextSwitchTo(state.scratch);
	is_followed = latest_set_apply(keeper->set, record, layouts);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state.scratch);
	if (!is_followed || keeper->set->bytes > MAX_BYTES)
		give_up(keeper);
}

static TimestampTz
pause_after(TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();

	return now + PAUSE_FACTOR * Max(now - start, 0);
}

/* The snapshot may be ahead of the records that have passed; the README says why that is right. */
static void
look_up(void *arg)
{
	Keeper *keeper = arg;
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	blame_check((Suspect){SUSPECT_LATEST, keeper->relation});
	if (keeper->set->tracks_changes)
		lookup_unknown(keeper->set, snapshot);
	else if (!lookup_all(keeper->set, snapshot, MAX_BYTES))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("they take more than %zu MB", MAX_BYTES / 1024 / 1024));
	UnregisterSnapshot(snapshot);
}

/* Find all last rows if there is no set, and otherwise the unknown ones. */
static void
consult_table(Keeper *keeper)
{
	TimestampTz start = GetCurrentTimestamp();
	Identity owner = identity_make(relation_owner(keeper->relation),
								   list_make2("search_path=pg_catalog,public", "lock_timeout=1s"));
	bool succeeded;

	if (!keeper->set)
		create_set(keeper);
	owner.suspect = (Suspect){SUSPECT_LATEST, keeper->relation};
	guard_enter(&owner);
	succeeded = guard_run(look_up, keeper);
	guard_leave();
	keeper->next_lookup = pause_after(start);
	if (succeeded)
		return;
	ereport(LOG, errmsg("tornado cannot keep the last rows of stream \"%s\": %s",
						get_rel_name(keeper->relation), guard_error.message));
	give_up(keeper);
	if (guard_error.code != ERRCODE_LOCK_NOT_AVAILABLE)
		keeper->next_lookup =
			Max(keeper->next_lookup, TimestampTzPlusMilliseconds(start, FAILURE_PAUSE_MS));
}

static void
write_changes(Keeper *keeper, TimestampTz now)
{
	LatestSet *set = keeper->set;
	Size log_bytes =
		keeper->store.log_bytes + set->nchanged * set->bytes / Max(latest_set_count(set), 1);
	TimestampTz start;

	if (!keeper->is_dropped && (log_bytes < Max(MIN_LOG_BYTES, set->bytes / SHORT_LOG) ||
								(now < keeper->next_rewrite && log_bytes < set->bytes * LONG_LOG)))
	{
		if (set->nchanged > 0)
			latest_store_append(&keeper->store, set);
		return;
	}
	start = GetCurrentTimestamp();
	latest_store_rewrite(&keeper->store, set);
	keeper->next_rewrite =
		Min(pause_after(start), TimestampTzPlusMilliseconds(start, MAX_REWRITE_PAUSE_MS));
	keeper->is_dropped = false;
	set->tracks_changes = true;
}

void
latest_write(void)
{
	ListCell *cell;

	foreach(cell, state.streams_changed ? NIL : state.keepers)
	{
		Keeper *keeper = lfirst(cell);

		if (keeper->set && keeper->set->nchanged > 0 && keeper->set->nunknown == 0 &&
			!keeper->is_outdated)
			write_changes(keeper, GetCurrentTimestamp());
	}
}

void
latest_end(void)
{
	TimestampTz now = state.keepers || state.streams_changed ? GetCurrentTimestamp() : 0;
	ListCell *cell;

	floor_raise();
	globe_store_counts();
	if (state.streams_changed)
		follow_streams();
	foreach(cell, state.keepers)
	{
		Keeper *keeper = lfirst(cell);
		bool wants_lookup;

		if (keeper->is_outdated || (!keeper->form && now >= keeper->next_check))
			(void) check_form(keeper);
		wants_lookup = keeper->form && (!keeper->set || keeper->set->nunknown > 0);
		if (wants_lookup && now >= keeper->next_lookup && check_form(keeper) && keeper->form)
			consult_table(keeper);
		if (keeper->set)
			write_changes(keeper, now);
	}
}
