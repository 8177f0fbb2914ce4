/*
 * fuser.c
 *	  The engine's part in fusion: it turns changes of streams into changes of their copies.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/registry.h"
#include "base/settings.h"
#include "fusion/fuser.h"
#include "fusion/reconcile.h"

#define LOCK_POLL_USECS 50000

/*
 * So much of a stream and its copy is reconciled within tornado.lock_patience, for each millisecond
 * of that.
 */
#define BLOCKS_PER_MS 0.5

/* The clock is read for one change in so many. */
#define TIMED_CHANGES 4

/* What the next round has to tell the evaluators of a copy. */
typedef enum News
{
	NO_NEWS,
	NEWS_STORED,
	NEWS_RELOAD
} News;

typedef struct Fuser
{
	MemoryContext context;
	Fusion fusion;
	Stream stream;
	int64 signature;
	Clusters clusters; /* whose members are NULL unless this round has opened the copy */
	bool is_behind;	   /* it has missed a change */
	News news;
	int layout; /* the number under which the evaluators know the copy's; -1 if they do not */
} Fuser;

static struct
{
	List *fusers;
	bool is_loaded;
	bool wants_aside;

	/* of the round */
	FusedSender sender;
	void *arg;
	MemoryContext context;
	MemoryContext scratch; /* for one change */
	uint32 next_layout;	   /* no batch has used this number, or a higher one */
	int64 nchanges;
	TimestampTz first_change;
} state;

bool fuser_may_put_off;

void
fuser_begin(FusedSender sender, void *arg)
{
	ListCell *cell;

	state.sender = sender;
	state.arg = arg;
	state.context = CurrentMemoryContext;
	state.scratch = NULL;
	state.next_layout = 0;
	state.nchanges = 0;
	foreach(cell, state.fusers)
		((Fuser *) lfirst(cell))->layout = -1;
}

void
fuser_send_news(void)
{
	ListCell *cell;

	foreach(cell, state.fusers)
	{
		Fuser *fuser = lfirst(cell);
		RecordKind kind = fuser->news == NEWS_RELOAD ? RECORD_RELOAD : RECORD_STORED;

		if (fuser->news != NO_NEWS)
			state.sender(&(Record){sizeof(Record), 0, kind, fuser->fusion.copy}, state.arg);
		fuser->news = NO_NEWS;
	}
}

/* Of all that decides which cluster a row joins, and where it is stored. */
static int64
signature_of(const Fusion *fusion, const Stream *stream)
{
	const int64 parts[] = {
		duration_argument(&fusion->within, "within"),
		stream->location.attnum,
		stream->location.base_type,
		stream->text.attnum,
		stream->time.attnum,
	};
	const double reals[] = {fusion->distance, fusion->similarity};

	return (int64) hash_bytes_extended(
		(const unsigned char *) reals, sizeof(reals),
		hash_bytes_extended((const unsigned char *) parts, sizeof(parts), 0));
}

/* False if the copy is gone, or is being restored. */
static bool
open_copy(Fuser *fuser)
{
	MemoryContext caller;

	if (fuser->clusters.members)
		return true;
	caller = MemoryContextSwitchTo(state.context);
	if (!state.scratch)
		state.scratch =
			AllocSetContextCreate(state.context, "tornado fusing", ALLOCSET_DEFAULT_SIZES);
	fuser->clusters.members = members_open(&fuser->fusion, &fuser->stream);
	if (fuser->clusters.members)
		clusters_begin(&fuser->clusters);
	MemoryContextSwitchTo(caller);
	fuser->is_behind |= !fuser->clusters.members;
	return fuser->clusters.members != NULL;
}

static void
close_copy(Fuser *fuser)
{
	CatalogScan row;

	if (!fuser->clusters.members)
		return;
	clusters_flush(&fuser->clusters);
	members_close(fuser->clusters.members);
	fuser->clusters.members = NULL;

	(void) catalog_find(&row, "fusion_state", NULL, ObjectIdGetDatum(fuser->fusion.copy));
	memset(row.nulls, false, sizeof(row.nulls));
	row.values[FUSED_COPY] = ObjectIdGetDatum(fuser->fusion.copy);
	row.values[FUSED_SIGNATURE] = Int64GetDatum(fuser->signature);
	row.values[FUSED_NEXT_ARRIVAL] = Int64GetDatum(fuser->clusters.next_arrival);
	catalog_store(&row);
	catalog_end(&row);
}

void
fuser_write(void)
{
	ListCell *cell;

	foreach(cell, state.fusers)
	{
		Fuser *fuser = lfirst(cell);

		if (fuser->clusters.members)
			clusters_flush(&fuser->clusters);
	}
}

void
fuser_end(void)
{
	ListCell *cell;

	foreach(cell, state.fusers)
		close_copy(lfirst(cell));
}

/*
 * Does someone wait for a copy that this round has locked?  LockHasWaiters() cannot be asked about
 * a lock that was taken by the fast path.
 */
static bool
is_in_the_way(void)
{
	LockData *locks = state.fusers ? GetLockStatusData() : NULL;
	bool found = false;
	ListCell *cell;

	if (!locks)
		return false;
	for (int i = 0; i < locks->nelements; i++)
		foreach(cell, locks->locks[i].waitLockMode >= ShareLock ? state.fusers : NIL)
		{
			const Fuser *fuser = lfirst(cell);
			LOCKTAG tag;

			SET_LOCKTAG_RELATION(tag, MyDatabaseId, fuser->fusion.copy);
			found |=
				fuser->clusters.members && memcmp(&tag, &locks->locks[i].locktag, sizeof(tag)) == 0;
		}
	pfree(locks->locks);
	pfree(locks);
	return found;
}

/*
 * A command that has locked the stream may go on to ask for a copy.  Waiting in the ordinary way
 * could make it the victim of a deadlock, so the round gives way instead.
 */
static void
lock_politely(Oid table)
{
	while (!ConditionalLockRelationOid(table, AccessShareLock))
	{
		LOCKTAG tag;

		SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ExtensionRelationId, catalog_extension(), 0);
		if (is_in_the_way() || LockHasWaiters(&tag, AccessShareLock, false))
			registry_start_over("a command waits to change a deduplicated stream");
		pg_usleep(LOCK_POLL_USECS);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
catch_up(Fuser *fuser, const Position *position)
{
	int64 signature = signature_of(&fuser->fusion, &fuser->stream);
	ListCell *cell;

	lock_politely(fuser->fusion.stream);
	foreach(cell, find_all_inheritors(fuser->fusion.stream, NoLock, NULL))
		lock_politely(lfirst_oid(cell));
	if (!open_copy(fuser))
		return;
	copy_depend_on_extension(&fuser->fusion);
	reconcile(&fuser->clusters, fuser->fusion.stream, position, signature != fuser->signature);
	fuser->signature = signature;
	fuser->is_behind = false;
	fuser->news = NEWS_RELOAD;
}

/* Its blocks; or infinitely many, if it is locked. */
static double
blocks_to_read(Oid relation)
{
	Relation table;
	double blocks;

	if (!ConditionalLockRelationOid(relation, AccessShareLock))
		return INFINITY;
	table = try_table_open(relation, NoLock);
	blocks =
		table && table->rd_rel->relkind == RELKIND_RELATION ? RelationGetNumberOfBlocks(table) : 0;
	if (table)
		table_close(table, NoLock);
	return blocks;
}

static bool
is_quick_to_reconcile(const Fuser *fuser)
{
	double blocks = blocks_to_read(fuser->fusion.stream);
	ListCell *cell;

	for_each_from(cell,
				  isinf(blocks) ? NIL : find_all_inheritors(fuser->fusion.stream, NoLock, NULL), 1)
		blocks += blocks_to_read(lfirst_oid(cell));
	return blocks + blocks_to_read(fuser->fusion.copy) <= BLOCKS_PER_MS * tornado_lock_patience;
}

/* The next fuser finds it behind by its state: that is gone, or has another signature. */
static void
catch_up_or_put_off(Fuser *fuser, const Position *position)
{
	if (!fuser_may_put_off || (!state.wants_aside && is_quick_to_reconcile(fuser)))
	{
		catch_up(fuser, position);
		return;
	}
	close_copy(fuser);
	if (fuser->signature == signature_of(&fuser->fusion, &fuser->stream))
		catalog_remove("fusion_state", ObjectIdGetDatum(fuser->fusion.copy));
	fuser->is_behind = state.wants_aside = true;
}

bool
fuser_wants_aside(void)
{
	return state.wants_aside;
}

void
fuser_catch_up(const Position *position)
{
	ListCell *cell;

	state.wants_aside = false;
	foreach(cell, state.fusers)
		if (((Fuser *) lfirst(cell))->is_behind)
			catch_up(lfirst(cell), position);
}

static Fuser *
create_fuser(const Fusion *fusion, const Stream *stream)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado fuser", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Fuser *fuser = palloc(sizeof(Fuser));
	CatalogScan row;

	*fuser = (Fuser){context, *fusion, *stream, signature_of(fusion, stream), .layout = -1};
	fuser->clusters =
		(Clusters){.candidates = candidates_create(fusion, stream), .next_arrival = 1};
	MemoryContextSwitchTo(caller);

	if (catalog_find(&row, "fusion_state", NULL, ObjectIdGetDatum(fusion->copy)))
	{
		fuser->is_behind = DatumGetInt64(row.values[FUSED_SIGNATURE]) != fuser->signature;
		fuser->signature = DatumGetInt64(row.values[FUSED_SIGNATURE]);
		fuser->clusters.next_arrival = DatumGetInt64(row.values[FUSED_NEXT_ARRIVAL]);
	}
	else
		fuser->is_behind = true;
	catalog_end(&row);
	return fuser;
}

/* It may since have been given a tsvector as its text. */
static const Stream *
stream_to_fuse(Oid relation)
{
	Stream *stream = stream_find(relation);

	if (stream && stream->text.base_type == TSVECTOROID)
		stream->text = (StreamColumn){0};
	return stream;
}

static Fuser *
fuser_of_stream(Oid stream)
{
	ListCell *cell;

	foreach(cell, state.fusers)
		if (((Fuser *) lfirst(cell))->fusion.stream == stream)
			return lfirst(cell);
	return NULL;
}

/* Drop the fusers whose fusion has gone or has changed. */
static void
drop_outdated(void)
{
	ListCell *cell;

	foreach(cell, state.fusers)
	{
		Fuser *fuser = lfirst(cell);
		const Fusion *fusion = fusion_find(fuser->fusion.copy);
		const Stream *stream = fusion ? stream_to_fuse(fusion->stream) : NULL;

		if (stream && signature_of(fusion, stream) == signature_of(&fuser->fusion, &fuser->stream))
			continue;
		close_copy(fuser);
		if (!stream)
			catalog_remove("fusion_state", ObjectIdGetDatum(fuser->fusion.copy));
		state.fusers = foreach_delete_current(state.fusers, cell);
		MemoryContextDelete(fuser->context);
	}
}

/* A crash empties such a table, or partition. */
static bool
is_unlogged(Oid stream)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(stream, NoLock, NULL))
		if (get_rel_name(lfirst_oid(cell)) &&
			get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_UNLOGGED)
			return true;
	return false;
}

void
fuser_load(const Position *position, bool is_start)
{
	ListCell *cell;

	state.is_loaded = true;
	drop_outdated();
	foreach(cell, fusion_list())
	{
		const Fusion *fusion = lfirst(cell);
		const Stream *stream = stream_to_fuse(fusion->stream);
		MemoryContext caller;
		Fuser *fuser;

		if (!stream || fuser_of_stream(fusion->stream))
			continue;
		fuser = create_fuser(fusion, stream);
		caller = MemoryContextSwitchTo(TopMemoryContext);
		state.fusers = lappend(state.fusers, fuser);
		MemoryContextSwitchTo(caller);
		if (fuser->is_behind || (is_start && is_unlogged(fusion->stream)))
			catch_up_or_put_off(fuser, position);
	}
}

void
fuser_unload(void)
{
	ListCell *cell;

	foreach(cell, state.fusers)
		MemoryContextDelete(((Fuser *) lfirst(cell))->context);
	list_free(state.fusers);
	state.fusers = NIL;
	state.is_loaded = state.wants_aside = false;
}

bool
fuser_is_loaded(void)
{
	return state.is_loaded;
}

static uint32
layout_of_copy(Fuser *fuser)
{
	LayoutRecord *layout;

	if (fuser->layout >= 0)
		return fuser->layout;
	layout = layout_describe(fuser->clusters.members->table, fuser->fusion.copy);
	layout->number = state.next_layout++;
	fuser->layout = (int) layout->number;
	state.sender(&layout->header, state.arg);
	return layout->number;
}

static void
send_showing(Fuser *fuser, const Showing *showing)
{
	List *tuples = NIL;
	Size size = sizeof(Record);
	Record *record;
	ListCell *cell;

	if (showing->before)
		tuples = lappend(tuples, showing->before);
	if (showing->after)
		tuples = lappend(tuples, showing->after);
	if (!tuples)
		return;
	if (showing->before && showing->after)
		tuples = list_concat(tuples, showing->earlier);
	foreach(cell, tuples)
		size += image_tuple_size(lfirst(cell));

	record = palloc0(size);
	*record = (Record){sizeof(Record), 0, showing->after ? RECORD_UPDATE : RECORD_DELETE,
					   fuser->fusion.copy};
	if (!showing->before)
		record->kind = RECORD_INSERT;
	foreach(cell, tuples)
	{
		image_write_tuple((Image *) ((char *) record + record->size), lfirst(cell),
						  layout_of_copy(fuser));
		record->size += image_tuple_size(lfirst(cell));
	}
	state.sender(record, state.arg);
	fuser->news = Max(fuser->news, NEWS_STORED);
}

/* Other records may lie between the changes, but those take next to no time. */
static void
note_pace(void)
{
	if (!fuser_may_put_off || state.nchanges++ % TIMED_CHANGES != 0)
		return;
	if (state.nchanges == 1)
		state.first_change = GetCurrentTimestamp();
	state.wants_aside |= TimestampDifferenceExceeds(state.first_change, GetCurrentTimestamp(),
													tornado_lock_patience);
}

static void
fuse_change(Fuser *fuser, const Record *record, const LayoutSet *layouts)
{
	MemoryContext caller = MemoryContextSwitchTo(state.scratch);
	Showing showings[2];

	note_pace();
	clusters_change(&fuser->clusters, layout_set_read(layouts, record_old_image(record)),
					layout_set_read(layouts, record_new_image(record)), showings);
	send_showing(fuser, &showings[0]);
	send_showing(fuser, &showings[1]);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state.scratch);
}

/* A batch numbers its layouts as it likes, and may take the number that a copy's had. */
static void
note_layout(uint32 number)
{
	ListCell *cell;

	state.next_layout = Max(state.next_layout, number + 1);
	foreach(cell, state.fusers)
		if (((Fuser *) lfirst(cell))->layout == (int) number)
			((Fuser *) lfirst(cell))->layout = -1;
}

void
fuser_pass(const Record *record, const Position *position, const LayoutSet *layouts)
{
	Fuser *fuser = fuser_of_stream(record->relation);
	bool is_change = record->kind == RECORD_INSERT || record->kind == RECORD_UPDATE ||
					 record->kind == RECORD_DELETE;

	if (record->kind == RECORD_LAYOUT)
		note_layout(((const LayoutRecord *) record)->number);
	else if (record->kind == RECORD_STREAM)
		fuser_load(position, false);
	else if (fuser && (record->kind == RECORD_RELOAD || (is_change && fuser->is_behind)))
		catch_up_or_put_off(fuser, position);
	else if (fuser && is_change && open_copy(fuser))
		fuse_change(fuser, record, layouts);
}

static News
greatest_news(void)
{
	News news = NO_NEWS;
	ListCell *cell;

	foreach(cell, state.fusers)
		news = Max(news, ((Fuser *) lfirst(cell))->news);
	return news;
}

bool
fuser_ends_round(void)
{
	return state.wants_aside || greatest_news() == NEWS_RELOAD;
}

bool
fuser_has_news(void)
{
	return state.wants_aside || greatest_news() != NO_NEWS;
}
