/*
 * link.c
 *	  An active source in a worker: its connection, and what it has yet to write.
 *
 * A link's rows, its counters and its position are written in one transaction, which is why a
 * source that can resume delivers each row once.  That needs no flush: a crash takes back all
 * three, and a round that has seen the rows flushes them along with its results.  Only a commit
 * that a sender will be told of must be durable.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_extension.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/identity.h"
#include "net/backoff.h"
#include "source/activation.h"
#include "source/insert.h"
#include "source/link.h"
#include "source/roster.h"

/* After a connection that has lasted this long, the back-off begins anew. */
#define STEADY_MS 10000

/* After finding a lock taken.  Waiting for it would hold up the other sources. */
#define RETRY_MS 100

#define FLOOD_BYTES (8 * BACKLOG_BYTES)

#define MAX_ERROR_BYTES 1000

List *links;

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

/* While its target takes no rows a source counts as failed, whatever its connection does. */
void
link_connected(Link *link)
{
	if (link->is_ending)
		return;
	link->is_up = true;
	if (link->write_back_off == 0)
		set_state(link, SOURCE_CONNECTED);
}

/* One read can be any size once it is decompressed. */
bool
link_heard(Link *link, Size bytes)
{
	link->bytes += (int64) bytes;
	link->heard_at = GetCurrentTimestamp();
	if (link->connection_context && link->backlog.bytes > FLOOD_BYTES)
		link_fail(link, "too much came at once");
	return !link->is_ending;
}

void
link_message(Link *link, const Message *message)
{
	backlog_add(&link->backlog, message, link->heard_at);
}

void
link_set_position(Link *link, const char *position)
{
	replace_text(link, &link->position, position);
}

void
link_await_commit(Link *link)
{
	link->awaits_commit = true;
}

void *
link_memory(Link *link, Size size)
{
	if (!link->memory)
		link->memory = MemoryContextAllocZero(link->context, size);
	return link->memory;
}

static bool
same_position(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

bool
link_has_work(const Link *link)
{
	return link->backlog.messages || link->awaits_commit ||
		   !same_position(link->position, link->saved_position);
}

static void
note_failure(Link *link, const char *why)
{
	if (link->state != SOURCE_FAILED)
		ereport(LOG, errmsg("tornado source \"%s\" has failed: %s", link->source->name, why));
	set_state(link, SOURCE_FAILED);
	set_error(link, why);
}

void
link_fail_for(Link *link, const char *why, int64 least_ms)
{
	if (link->is_ending)
		return;
	link->is_ending = link->connection_context != NULL;
	if (link->is_ending && link->is_up &&
		TimestampDifferenceExceeds(link->opened_at, GetCurrentTimestamp(), STEADY_MS))
		link->back_off = 0;
	link->due = least_ms == FOR_EVER ? DT_NOEND : back_off_next(&link->back_off, least_ms);
	note_failure(link, why);
}

void
link_rest(Link *link, TimestampTz until)
{
	if (link->is_ending)
		return;
	link_connected(link);
	link->is_ending = true;
	link->back_off = 0;
	link->due = until;
}

void
link_close(Link *link)
{
	if (!link->connection_context)
		return;
	link->is_ending = true;
	if (link->connection)
		link->wrapper->close(link->connection);
	MemoryContextDelete(link->connection_context);
	link->connection_context = link->connection = NULL;
	link->is_ending = link->is_up = link->awaits_commit = false;
}

void
link_rewind(Link *link)
{
	if (link->backlog.messages)
		link->bytes = 0;
	backlog_clear(&link->backlog);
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

static Link *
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
	};
	backlog_init(&link->backlog, context);
	resume_from(link, &status);
	if (!wrapper_is_polled(source->wrapper))
		set_state(link, SOURCE_CONNECTING);
	MemoryContextSwitchTo(TopMemoryContext);
	links = lappend(links, link);
	MemoryContextSwitchTo(caller);
	return link;
}

/* What the sender keeps for us is left to it, or it would arrive twice. */
static void
give_up(Link *link)
{
	link_close(link);
	if (backlog_drop_repeatable(&link->backlog))
		link_set_position(link, link->saved_position);
	link->wanted = false;
	link->due = link->write_at = 0;
	link->back_off = link->write_back_off = 0;
	set_state(link, SOURCE_CONNECTING);
}

/*
 * The messages of a link that was given up cannot be had again.  If its source has been replaced,
 * they go to a link for the new definition; if it has been dropped, nowhere.
 */
static void
hand_over(Link *old)
{
	const DataSource *source = source_load(old->source->id);

	if (source && source->version == old->source->version)
		return;
	if (source && old->backlog.messages && strcmp(source->wrapper, old->source->wrapper) == 0)
	{
		Link *link = add_link(source);

		link->wrapper = old->wrapper;
		link->bytes = old->bytes;
		backlog_take(&link->backlog, &old->backlog);
		if (!same_position(old->position, old->saved_position))
			link_set_position(link, old->wrapper->carry_on(old->source, source, old->position));
	}
	link_rewind(old);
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
		if (index < 0 && !polled)
			hand_over(link);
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
	if (!same_position(link->saved_position, status->position))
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
	skips_store(&insertion->skips, status->source, status->errors);
	status->errors += insertion->skips.count;
	if (insertion->skips.count > 0)
		status->last_error = skips_describe(&insertion->skips);
	else if (link->error)
		status->last_error = link->error;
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

	/* The receiver is about to hear of the change, and to hand the messages over. */
	if (!source || source->version != link->source->version)
		return with_messages && !link->wrapper->poll ? INSERT_BUSY : INSERT_DONE;
	status = source_status_read(source->id);
	if (with_messages && link->wrapper->poll && poll_is_void(link, &status))
		resume_from(link, &status);
	else if (with_messages)
	{
		Identity identity = owner_identity(source, true);
		InsertOutcome outcome =
			insert_messages(source, &identity, link->backlog.messages, &insertion);

		if (outcome == INSERT_FAILED && link->wrapper->poll)
			link_fail(link, insertion.error);
		else if (outcome == INSERT_FAILED)
			note_failure(link, insertion.error);
		if (outcome != INSERT_DONE)
			return outcome;
		if (link->write_back_off > 0 && (link->is_up || link->back_off == 0))
			link->state = SOURCE_CONNECTED;
		link->write_back_off = 0;
		status.position = link->position;
	}
	write_status(link, &status, &insertion);
	return INSERT_DONE;
}

/* A durable commit waits for the disk, and for standbys if the server's other commits do. */
static void
set_durability(bool is_durable)
{
	if (is_durable)
		ForceSyncCommit();
	else
		(void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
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
	set_durability(with_messages && link->awaits_commit);
	links_commit();
	link->bytes = 0;
	link->status_changed = false;
	replace_text(link, &link->error, NULL);
	if (with_messages)
	{
		backlog_clear(&link->backlog);
		replace_text(link, &link->saved_position, link->position);
		if (link->awaits_commit)
			link->wrapper->committed(link->connection);
		link->awaits_commit = false;
	}
	return outcome;
}

/*
 * Messages that the target will not take are kept for as long as the source is active, and so is
 * its connection, over which they may have to be acknowledged.
 */
bool
link_write(Link *link, TimestampTz now)
{
	if (link_has_work(link) && now >= link->write_at)
	{
		InsertOutcome outcome = try_write(link, true);

		if (outcome == INSERT_FAILED && !link->wanted)
		{
			link_rewind(link);
			set_state(link, SOURCE_CONNECTING);
		}
		if (outcome == INSERT_FAILED && !link->wrapper->poll)
			link->write_at = back_off_next(&link->write_back_off, 0);
		else if (outcome == INSERT_FAILED)
			link->write_at = link->due;
		else if (outcome == INSERT_BUSY)
			link->write_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
	}
	if (link->status_changed)
		(void) try_write(link, false);
	return !link_has_work(link) && !link->status_changed;
}
