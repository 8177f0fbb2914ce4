/*
 * link.c
 *	  An active source in a worker: its connection, and what it has yet to write.
 *
 * A link's rows, its counters and its position are written in one transaction, which is why a
 * source that can resume delivers each row once.  That needs no flush: a crash takes back all
 * three, and a round that has seen the rows flushes them along with its results.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "common/pg_prng.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/identity.h"
#include "source/activation.h"
#include "source/insert.h"
#include "source/roster.h"

#define FIRST_BACK_OFF_MS 250
#define MAX_BACK_OFF_MS 30000

/* After a connection that has lasted this long, the back-off begins anew. */
#define STEADY_MS 10000

/* After finding a lock taken.  Waiting for it would hold up the other sources. */
#define RETRY_MS 100

#define QUEUE_BYTES ((Size) 16 * 1024 * 1024)
#define FLOOD_BYTES (8 * QUEUE_BYTES)

#define MAX_ERROR_BYTES 1000

List *links;
bool watches_changed;

static void
begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	pgstat_report_activity(STATE_RUNNING, "serving sources");
}

/* DROP EXTENSION takes this lock first, and so waits for the transaction rather than deadlock. */
void
links_begin(void)
{
	static Oid extension;

	begin_transaction();
	if (!OidIsValid(extension))
		extension = catalog_extension();
	LockDatabaseObject(ExtensionRelationId, extension, 0, AccessShareLock);
	if (!OidIsValid(extension) || catalog_extension() != extension)
		proc_exit(0);
}

void
links_commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
	pgstat_report_activity(STATE_IDLE, NULL);
}

static void
replace_text(const Link *link, char **place, const char *text)
{
	char *copy = text ? MemoryContextStrdup(link->context, text) : NULL;

	if (*place)
		pfree(*place);
	*place = copy;
}

static void
set_state(Link *link, SourceState state)
{
	link->status_changed |= link->state != state;
	link->state = state;
}

static void
set_error(Link *link, const char *error)
{
	replace_text(link, &link->error, error);
	link->error[pg_mbcliplen(error, (int) strlen(error), MAX_ERROR_BYTES)] = '\0';
	link->status_changed = true;
}

void
link_connected(Link *link)
{
	if (link->is_broken)
		return;
	link->is_up = true;
	set_state(link, SOURCE_CONNECTED);
}

/* One read can be any size once it is decompressed. */
bool
link_heard(Link *link, Size bytes)
{
	link->bytes += (int64) bytes;
	link->heard_at = GetCurrentTimestamp();
	if (link->connection_context && link->queued > FLOOD_BYTES)
		link_fail(link, "too much came at once");
	return !link->is_broken;
}

bool
link_has_room(const Link *link)
{
	return link->queued < QUEUE_BYTES;
}

void
link_skip_too_long(Link *link)
{
	StaticAssertStmt(MAX_MESSAGE_BYTES == 16 << 20, "the message names another limit");
	link->skipped++;
	set_error(link, "skipped a message of more than 16 MB");
}

void
link_message(Link *link, MessageKind kind, const char *data, Size length)
{
	MemoryContext caller = MemoryContextSwitchTo(link->queue);
	Message *message = palloc(offsetof(Message, data) + length + 1);

	link->last_arrival = Max(link->last_arrival + 1, link->heard_at);
	message->kind = kind;
	message->at = link->last_arrival;
	message->length = (int) length;
	memcpy(message->data, data, length);
	message->data[length] = '\0';
	link->messages = lappend(link->messages, message);
	link->queued += sizeof(Message) + length;
	MemoryContextSwitchTo(caller);
}

void
link_set_position(Link *link, const char *position)
{
	replace_text(link, &link->position, position);
}

/* The delay varies, so that sources which fail together do not come back together. */
void
link_fail(Link *link, const char *why)
{
	if (link->is_broken)
		return;
	if (link->state != SOURCE_FAILED)
		ereport(LOG, errmsg("tornado source \"%s\" has failed: %s", link->source->name, why));
	link->is_broken = link->connection_context != NULL;
	if (link->is_broken && link->is_up &&
		TimestampDifferenceExceeds(link->opened_at, GetCurrentTimestamp(), STEADY_MS))
		link->back_off = 0;
	link->back_off = Min(Max(2 * link->back_off, FIRST_BACK_OFF_MS), MAX_BACK_OFF_MS);
	link->due = TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(), (int64) pg_prng_uint64_range(
								   &pg_global_prng_state, link->back_off * 3 / 4, link->back_off));
	set_state(link, SOURCE_FAILED);
	set_error(link, why);
}

void
link_watch(Link *link, pgsocket socket, int events)
{
	Watch *watch = NULL;
	ListCell *cell;

	/*
	 * An entry stays until the link is closed, since an event that has been fetched points at it.
	 */
	foreach(cell, link->watches)
		if (((Watch *) lfirst(cell))->socket == socket)
			watch = lfirst(cell);
	if (!watch && events != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(link->connection_context);

		watch = palloc0(sizeof(Watch));
		link->watches = lappend(link->watches, watch);
		MemoryContextSwitchTo(caller);
	}
	if (!watch || watch->events == events)
		return;
	*watch = (Watch){link, socket, events};
	watches_changed = true;
}

void
link_close(Link *link)
{
	if (!link->connection_context)
		return;
	link->is_broken = true;
	if (link->connection)
		link->wrapper->close(link->connection);
	MemoryContextDelete(link->connection_context);
	link->connection_context = link->connection = NULL;
	link->watches = NIL;
	link->is_broken = link->is_up = false;
	watches_changed = true;
}

static void
clear_queue(Link *link)
{
	MemoryContextReset(link->queue);
	link->messages = NIL;
	link->queued = 0;
}

void
link_rewind(Link *link)
{
	if (link->messages)
		link->bytes = 0;
	clear_queue(link);
	link_set_position(link, link->saved_position);
}

void
link_destroy(Link *link)
{
	MemoryContextDelete(link->context);
}

static void
resume_from(Link *link, const SourceStatus *status)
{
	replace_text(link, &link->saved_position, status->position);
	link_rewind(link);
}

static void
add_link(const DataSource *source)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "tornado link", ALLOCSET_SMALL_SIZES);
	SourceStatus status = source_status_read(source->id);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Link *link = palloc(sizeof(Link));

	*link = (Link){
		.context = context,
		.source = source_copy(source),
		.wanted = true,
		.state = status.state,
		.queue = AllocSetContextCreate(context, "tornado messages", ALLOCSET_START_SMALL_SIZES),
	};
	resume_from(link, &status);
	if (!wrapper_is_polled(source->wrapper))
		set_state(link, SOURCE_CONNECTING);
	MemoryContextSwitchTo(TopMemoryContext);
	links = lappend(links, link);
	MemoryContextSwitchTo(caller);
}

static void
give_up(Link *link)
{
	link_close(link);
	link->wanted = false;
	link->due = link->write_at = 0;
	link->back_off = 0;
	set_state(link, SOURCE_CONNECTING);
}

/* Pollers take turns at a source, and so each has to learn what the others have done. */
bool
links_follow_catalog(bool polled)
{
	Bitmapset *linked = NULL;
	bool gave_up = false;
	List *active;
	ListCell *cell;

	links_begin();
	active = activation_list();
	foreach(cell, links)
	{
		Link *link = lfirst(cell);
		int index = activation_find(active, link->source->id, link->source->version);

		if (index >= 0)
		{
			link->wanted = true;
			linked = bms_add_member(linked, index);
			if (polled && !link->status_changed)
				link->state = source_status_read(link->source->id).state;
		}
		else if (link->wanted)
		{
			give_up(link);
			gave_up = true;
		}
	}
	foreach(cell, active)
	{
		const DataSource *source = ((ActiveSource *) lfirst(cell))->source;

		if (wrapper_is_polled(source->wrapper) == polled &&
			!bms_is_member(foreach_current_index(cell), linked))
			add_link(source);
	}
	links_commit();
	return gave_up;
}

/* Positions and rows pass as text, which must read back exactly. */
static Identity
owner_identity(const DataSource *source, bool writes)
{
	Identity identity = identity_make(source->owner, source->settings);

	identity.settings =
		list_concat(identity.settings, list_make4("DateStyle=ISO", "IntervalStyle=postgres",
												  "extra_float_digits=1", "lock_timeout=10ms"));
	identity.writes = writes;
	identity.may_block = true;
	identity.suspect = (Suspect){SUSPECT_SOURCE, source->id};
	return identity;
}

static void
prepare_call(void *arg)
{
	Link *link = arg;

	if (!OidIsValid(link->source->owner))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the source has no owner"));
	blame_check((Suspect){SUSPECT_SOURCE, link->source->id});
	link->wrapper = wrapper_load(link->source->wrapper);
}

/* It takes no lock that DROP EXTENSION needs, since a poll may hang. */
bool
link_call(Link *link, void (*call)(void *link))
{
	Identity identity;
	bool succeeded;

	begin_transaction();
	source_find_owner(link->source);
	identity = owner_identity(link->source, false);
	guard_enter(&identity);
	succeeded = guard_run(prepare_call, link) && guard_run(call, link);
	guard_leave();
	if (!succeeded && guard_error.code == ERRCODE_LOCK_NOT_AVAILABLE)
		link->due = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
	else if (!succeeded)
		link_fail(link, guard_error.message);
	links_commit();
	return succeeded;
}

/* Has the source been deactivated during the poll, or has another poller got further? */
static bool
poll_is_void(const Link *link, const SourceStatus *status)
{
	const char *from = link->saved_position;

	if (from ? !status->position || strcmp(from, status->position) != 0 : status->position != NULL)
		return true;
	return roster_has_change() &&
		   activation_find(activation_list(), link->source->id, link->source->version) < 0;
}

static void
write_status(const Link *link, SourceStatus *status, const Insertion *insertion)
{
	if (link->wrapper && link->wrapper->poll && status->state != link->state)
		roster_note_change();
	status->state = link->state;
	status->rows += insertion->rows;
	status->bytes += link->bytes;
	status->errors += link->skipped + insertion->skipped;
	if (insertion->error || link->error)
		status->last_error = insertion->error ? insertion->error : link->error;
	source_status_write(status);
}

/* In a transaction that is to be rolled back unless this succeeds. */
static InsertOutcome
write_link(Link *link, bool with_messages)
{
	Insertion insertion = {0};
	const DataSource *source;
	SourceStatus status;

	if (!source_try_share(link->source))
		return INSERT_BUSY;
	source = source_load(link->source->id);
	if (!source || source->version != link->source->version)
		return INSERT_DONE;
	status = source_status_read(source->id);
	if (with_messages && link->wrapper->poll && poll_is_void(link, &status))
		resume_from(link, &status);
	else if (with_messages)
	{
		Identity identity = owner_identity(source, true);
		InsertOutcome outcome = insert_messages(source, &identity, link->messages, &insertion);

		if (outcome == INSERT_FAILED)
			link_fail(link, insertion.error);
		if (outcome != INSERT_DONE)
			return outcome;
		status.position = link->position;
	}
	write_status(link, &status, &insertion);
	return INSERT_DONE;
}

static InsertOutcome
try_write(Link *link, bool with_messages)
{
	InsertOutcome outcome;

	links_begin();
	outcome = write_link(link, with_messages);
	if (outcome != INSERT_DONE)
	{
		AbortCurrentTransaction();
		MemoryContextSwitchTo(TopMemoryContext);
		pgstat_report_activity(STATE_IDLE, NULL);
		return outcome;
	}
	links_commit();
	link->bytes = link->skipped = 0;
	link->status_changed = false;
	replace_text(link, &link->error, NULL);
	if (with_messages)
	{
		clear_queue(link);
		replace_text(link, &link->saved_position, link->position);
	}
	return outcome;
}

/* Messages that the target will not take are kept for as long as the source is active. */
bool
link_write(Link *link, TimestampTz now)
{
	InsertOutcome outcome = INSERT_DONE;

	if (link->messages && now >= link->write_at)
	{
		outcome = try_write(link, true);
		if (outcome == INSERT_FAILED && !link->wanted)
		{
			link_rewind(link);
			set_state(link, SOURCE_CONNECTING);
		}
		if (outcome != INSERT_DONE)
			link->write_at = outcome == INSERT_FAILED
								 ? link->due
								 : TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
	}
	if (link->status_changed)
		(void) try_write(link, false);
	return !link->messages && !link->status_changed;
}
