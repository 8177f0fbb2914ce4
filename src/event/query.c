/*
 * query.c
 *	  The queries that have a Rule: their keys while those are in memory, and their timers.
 *
 * A timer depends on nothing but its query's clock, and what it sends carries its own event_time.
 * So the clock's moves are not followed one by one: a query is advanced before its next results are
 * taken, and at the end of a round if its Schedule says that something is due.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/arguments.h"
#include "base/compat.h"
#include "event/query.h"

/* Keys of up to this many bytes are quick to load again; and so many bytes of them may gather. */
#define SMALL_TABLE_SIZE ((int64) 256 * 1024)
#define CACHE_SIZE ((int64) 32 * 1024 * 1024)

/* From 1970 to 2000. */
#define UNIX_EPOCH_OFFSET ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* The queries that wait for one stream's clock, by when they are due. */
typedef struct Schedule
{
	Oid clock;
	pairingheap *queries;
} Schedule;

static struct
{
	MemoryContext context;
	HTAB *entries;
	int64 count;
	dlist_head loaded;
	dlist_head dirty;
	List *schedules;
	int64 trimmed_size; /* of all key tables, after the last trimming */
} queries = {.loaded = DLIST_STATIC_INIT(queries.loaded),
			 .dirty = DLIST_STATIC_INIT(queries.dirty)};

const RuleMethods *
rule_methods(RuleKind kind)
{
	switch (kind)
	{
		case RULE_STAYS:
			return &stays_methods;
		case RULE_MATCHES:
			return &matches_methods;
		case RULE_STEPS:
			return &steps_methods;
		default:
			Assert(kind == RULE_FORWARD);
			return &forward_methods;
	}
}

bool
query_entries_exist(void)
{
	return queries.count > 0;
}

QueryEntry *
query_entry_find(int64 id)
{
	return queries.count > 0 ? hash_search(queries.entries, &id, HASH_FIND, NULL) : NULL;
}

QueryEntry *
query_entry_set(int64 id, Rule *rule)
{
	QueryEntry *entry;
	bool found;

	if (!queries.entries)
	{
		HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(QueryEntry)};

		queries.entries =
			hash_create("tornado event queries", 16, &control, HASH_ELEM | HASH_BLOBS);
		queries.context =
			AllocSetContextCreate(TopMemoryContext, "tornado keys", ALLOCSET_DEFAULT_SIZES);
	}
	entry = hash_search(queries.entries, &id, HASH_ENTER, &found);
	if (found)
		rule_release(entry->rule);
	queries.count += !found;
	if (!found)
		*entry = (QueryEntry){id};
	entry->rule = rule;
	entry->has_ended = false;
	if (entry->loaded)
		entry->loaded->rule = rule;
	return entry;
}

void
query_entry_remove(QueryEntry *entry)
{
	event_query_unload(entry);
	rule_release(entry->rule);
	(void) hash_search(queries.entries, &entry->id, HASH_REMOVE, NULL);
	queries.count--;
}

List *
query_entries(void)
{
	List *entries = NIL;
	HASH_SEQ_STATUS scan;
	QueryEntry *entry;

	if (queries.count == 0)
		return NIL;
	hash_seq_init(&scan, queries.entries);
	while ((entry = hash_seq_search(&scan)))
		entries = lappend(entries, entry);
	return entries;
}

static int
compare_due(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return timestamp_cmp_internal(pairingheap_const_container(EventQuery, in_schedule, b)->due,
								  pairingheap_const_container(EventQuery, in_schedule, a)->due);
}

static Schedule *
schedule_of(Oid clock)
{
	MemoryContext caller;
	Schedule *schedule;
	ListCell *cell;

	foreach(cell, queries.schedules)
		if (((Schedule *) lfirst(cell))->clock == clock)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(queries.context);
	schedule = palloc(sizeof(Schedule));
	*schedule = (Schedule){clock, pairingheap_allocate(compare_due, NULL)};
	queries.schedules = lappend(queries.schedules, schedule);
	MemoryContextSwitchTo(caller);
	return schedule;
}

/* NULL if none waits. */
static EventQuery *
first_in(const Schedule *schedule)
{
	if (pairingheap_is_empty(schedule->queries))
		return NULL;
	return pairingheap_container(EventQuery, in_schedule, pairingheap_first(schedule->queries));
}

static void
set_due(EventQuery *query, TimestampTz due)
{
	if (query->schedule && query->due == due && query->schedule->clock == query->rule->clock)
		return;
	if (query->schedule)
		pairingheap_remove(query->schedule->queries, &query->in_schedule);
	query->due = due;
	query->schedule = due == DT_NOEND ? NULL : schedule_of(query->rule->clock);
	if (query->schedule)
		pairingheap_add(query->schedule->queries, &query->in_schedule);
}

static TimestampTz
next_timer(EventQuery *query)
{
	const RuleMethods *methods = rule_methods(query->rule->kind);

	return methods->next_timer ? methods->next_timer(query) : DT_NOEND;
}

/* The end of a cool-down sends nothing, so it can wait for the query's next results. */
void
event_query_close(EventQuery *query)
{
	TimestampTz timer = query->rule->kind == RULE_MATCHES ? DT_NOEND : next_timer(query);

	set_due(query, Min(timer, query->keys.next_step));
	if (query->keys.dirty && !query->is_dirty)
	{
		query->is_dirty = true;
		dlist_push_tail(&queries.dirty, &query->in_dirty);
	}
}

/* No clock is ahead of the wall clock, which may have been set back while nothing was running. */
EventQuery *
event_query_load(QueryEntry *entry, bool is_empty)
{
	EventQuery *query = entry->loaded;

	if (query)
		return query;
	query = entry->loaded = MemoryContextAllocZero(queries.context, sizeof(EventQuery));
	query->entry = entry;
	query->rule = entry->rule;
	query->due = DT_NOEND;
	dlist_push_tail(&queries.loaded, &query->in_memory);
	key_table_init(&query->keys, entry->id, queries.context);
	if (!is_empty)
	{
		key_table_load(&query->keys, NULL);
		key_table_rewind(&query->keys, GetCurrentTimestamp());
	}
	return query;
}

EventQuery *
event_query_open(QueryEntry *entry)
{
	EventQuery *query = entry->loaded;

	if (query)
		return query;
	query = event_query_load(entry, !rule_keeps_keys(entry->rule));
	if (!key_table_is_of(&query->keys, entry->rule->identity))
		key_table_reset(&query->keys, entry->rule->identity);
	return query;
}

static void
write_keys(EventQuery *query, LogWriter *writer)
{
	key_table_write(&query->keys, writer);
	if (query->is_dirty)
		dlist_delete(&query->in_dirty);
	query->is_dirty = false;
}

void
event_queries_write(void)
{
	LogWriter *writer;

	if (dlist_is_empty(&queries.dirty))
		return;
	writer = log_begin(&key_log);
	while (!dlist_is_empty(&queries.dirty))
		write_keys(dlist_head_element(EventQuery, in_dirty, &queries.dirty), writer);
	log_end(writer);
	queries.trimmed_size = Min(queries.trimmed_size, key_tables_size);
}

static void
forget_ref(EventQuery *query)
{
	if (!query->ref.name)
		return;
	pfree(unconstify(text *, query->ref.name));
	pfree(unconstify(text *, query->ref.channel));
}

void
event_query_unload(QueryEntry *entry)
{
	EventQuery *query = entry->loaded;

	if (!query)
		return;
	if (query->keys.dirty)
	{
		LogWriter *writer = log_begin(&key_log);

		write_keys(query, writer);
		log_end(writer);
	}
	if (query->is_dirty)
		dlist_delete(&query->in_dirty);
	set_due(query, DT_NOEND);
	dlist_delete(&query->in_memory);
	key_table_free(&query->keys);
	forget_ref(query);
	pfree(query);
	entry->loaded = NULL;
}

void
event_queries_trim(void)
{
	dlist_mutable_iter iterator;

	if (key_tables_size < queries.trimmed_size + CACHE_SIZE)
		return;
	event_queries_write();
	dlist_foreach_modify(iterator, &queries.loaded)
	{
		const EventQuery *query = dlist_container(EventQuery, in_memory, iterator.cur);

		if (query->due == DT_NOEND && query->keys.size <= SMALL_TABLE_SIZE)
			event_query_unload(query->entry);
	}
	queries.trimmed_size = key_tables_size;
}

static const text *
keep_text(const text *value)
{
	return memcpy(MemoryContextAlloc(queries.context, VARSIZE_ANY(value)), value,
				  VARSIZE_ANY(value));
}

void
event_query_describe(EventQuery *query, const QueryRef *ref)
{
	const Rule *rule = query->rule;

	if (!query->ref.name || query->ref.version < ref->version)
	{
		forget_ref(query);
		query->ref = *ref;
		query->ref.name = keep_text(ref->name);
		query->ref.channel = keep_text(ref->channel);
	}
	query->ref.action = rule && rule->action.kind != ACTION_NONE ? &rule->action : NULL;
}

TimestampTz
deadline_after(TimestampTz start, int64 delay)
{
	return start == DT_NOBEGIN ? DT_NOBEGIN + 1 : time_after(start, delay);
}

TimestampTz
event_query_first_due(const EventQuery *query, dlist_head *queue, Delay delay)
{
	const EventKey *first = key_first(queue);

	return first ? deadline_after(first->began, query->rule->of.delays[delay]) : DT_NOEND;
}

/* The first multiple of every that is later than the clock. */
static TimestampTz
step_after(const EventQuery *query, TimestampTz clock)
{
	int64 every = query->rule->of.delays[DELAY_EVERY];
	int64 past;

	if (every == 0 || clock < MIN_TIMESTAMP)
		return DT_NOBEGIN + 1;
	past = (clock + UNIX_EPOCH_OFFSET) % every;
	return time_after(clock, past < 0 ? -past : every - past);
}

/* What comes due at the very time of a step is part of that step's answer; a row is not. */
void
event_query_hold(EventQuery *query, EventKey *key, const Occasion *occasion)
{
	if (!query->keys.held)
		query->keys.next_step = step_after(query, occasion->clock - occasion->is_moment);
	key_hold(&query->keys, key);
}

void
event_query_advance(Publisher *publisher, EventQuery *query, TimestampTz clock,
					TimestampTz last_step)
{
	const RuleMethods *methods = rule_methods(query->rule->kind);

	for (;;)
	{
		TimestampTz timer = next_timer(query);

		CHECK_FOR_INTERRUPTS();
		if (query->keys.next_step <= last_step && query->keys.next_step < timer)
			methods->step(publisher, query);
		else if (timer <= clock)
			methods->fire(publisher, query, timer);
		else
			return;
	}
}

void
event_query_rewind(EventQuery *query, TimestampTz clock)
{
	key_table_rewind(&query->keys, clock);
	if (query->keys.held)
	{
		query->keys.next_step = Min(query->keys.next_step, step_after(query, clock));
		key_changed(&query->keys, linitial(query->keys.held));
	}
}

void
event_queries_advance(Publisher *publisher)
{
	ListCell *cell;

	foreach(cell, queries.schedules)
	{
		const Schedule *schedule = lfirst(cell);
		TimestampTz clock = timeline_clock(schedule->clock);
		EventQuery *query;

		while ((query = first_in(schedule)) && query->due <= clock)
		{
			merge_query_at_hand = query->entry->id;
			event_query_advance(publisher, query, clock, clock);
			event_query_close(query);
		}
	}
	merge_query_at_hand = 0;
}

/* A clock on event time runs with the wall clock while that is behind what the stream has seen. */
TimestampTz
event_queries_due(void)
{
	TimestampTz due = DT_NOEND;
	ListCell *cell;

	foreach(cell, queries.schedules)
	{
		const Schedule *schedule = lfirst(cell);
		const EventQuery *query = first_in(schedule);

		if (query && query->due <= timeline_seen(schedule->clock))
			due = Min(due, query->due);
	}
	return due;
}
