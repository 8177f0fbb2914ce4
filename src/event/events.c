/*
 * events.c
 *	  Stands between the merge and the feed for the queries that have a Rule.
 */
#include "postgres.h"

#include "base/settings.h"
#include "event/definition.h"
#include "event/events.h"
#include "feed/announced.h"
#include "stream/clock.h"

#define LAST_CHANGE PG_UINT32_MAX

/* Its query is NULL between groups, and for one that has ended. */
static Group group;

/* The keys of the group's query have passed the limit on memory, so it takes no more rows. */
static bool is_too_large;

/* Without a query that needs them, no marks are kept. */
static bool
is_in_use(void)
{
	return query_entries_exist() || !timeline_is_empty();
}

/* A RECORD_LOAD is no cause: what is new in it is what time has done meanwhile. */
void
events_note_record(uint32 change, const Record *record, const LayoutSet *layouts)
{
	if (record->kind == RECORD_STREAM)
		timeline_forget_streams();
	else if (is_in_use())
		timeline_add_cause(change, record, layouts);
}

void
events_note_clock(uint32 change, Oid stream, TimestampTz time)
{
	Mark mark = {sizeof(Mark), change, stream, MARK_CLOCK, .time = time};

	if (is_in_use())
		*timeline_add(change, MARK_CLOCK, sizeof(Mark)) = mark;
	else
		timeline_pass(&mark);
}

/* Before a mark that sets a clock back, as TRUNCATE does. */
static void
rewind_queries(Publisher *publisher, const Mark *mark)
{
	List *entries = query_entries();
	ListCell *cell;

	foreach(cell, entries)
	{
		QueryEntry *entry = lfirst(cell);
		TimestampTz before = timeline_clock(entry->rule->clock);
		TimestampTz after = timeline_clock_after(entry->rule->clock, mark);
		EventQuery *query;

		if (after >= before || entry->has_ended ||
			!(entry->loaded || entry->rule->of.delays[DELAY_COOLDOWN] > 0))
			continue;
		query = event_query_open(entry);
		event_query_advance(publisher, query, before, before);
		event_query_rewind(query, after);
		event_query_close(query);
		event_queries_trim();
	}
	list_free(entries);
}

static void
pass_marks(Publisher *publisher, uint32 change)
{
	const Mark *mark;

	while ((mark = timeline_next(change)))
	{
		if (mark->kind == MARK_DEFINITION)
		{
			definition_apply(publisher, mark);
			event_queries_trim();
		}
		else if (mark->kind == MARK_CLOCK &&
				 timeline_clock_after(mark->relation, mark) < timeline_clock(mark->relation))
			rewind_queries(publisher, mark);
		timeline_pass(mark);
	}
}

/* What a hub delivers without a word from a node, it takes back for a reason of its own. */
static Occasion
relayed_occasion(EventQuery *query)
{
	TimestampTz clock = timeline_clock(query->rule->clock);
	Occasion occasion = query->relayed;

	query->relayed.cause = CAUSE_NONE;
	return occasion.cause == CAUSE_NONE ? (Occasion){clock, clock, CAUSE_QUERY} : occasion;
}

/*
 * Results without a cause or a moment are those of the strategy general, which gives its answer at
 * the end of a round.
 */
static Occasion
occasion_of(const QueryEntry *entry, const QueryResult *first)
{
	const Rule *rule = entry->rule;
	Occasion occasion = timeline_occasion(rule->clock, first->change, first->moment);

	occasion.registers = definition_registers(first->change);
	if (occasion.cause != CAUSE_TIME || first->moment != DT_NOEND || first->kind > RESULT_ADD)
		return occasion;
	if (entry->defined_in != timeline_round())
		return timeline_round_occasion(rule->clock, rule->followed);
	occasion.cause = CAUSE_QUERY;
	occasion.registers = entry->was_registered;
	return occasion;
}

static bool
begin_group(Publisher *publisher, const QueryResult *first)
{
	const Occasion *occasion = &group.occasion;
	QueryEntry *entry;

	Assert(!group.query);
	if (!is_in_use())
		return false;
	pass_marks(publisher, first->change);
	entry = query_entry_find(first->query.id);
	if (!entry || entry->has_ended)
		return entry != NULL;

	group.publisher = publisher;
	group.query = event_query_open(entry);
	group.occasion =
		first->change == RELAYED_CHANGE ? relayed_occasion(group.query) : occasion_of(entry, first);
	group.has_rows = false;
	event_query_describe(group.query, &first->query);

	/*
	 * A step waits for the results of its own moment, and for a new version's answer.  A query may
	 * be failing because what its timers send cannot be delivered.
	 */
	if (first->kind != RESULT_FAILED)
		event_query_advance(publisher, group.query, occasion->clock,
							occasion->registers ? DT_NOBEGIN
												: occasion->clock - occasion->is_moment);
	return true;
}

/* Of many queries that are small, none is to blame. */
static bool
exceeds_memory(const EventQuery *query)
{
	int64 limit = (int64) tornado_worker_memory * 1024 * 1024;

	return limit > 0 && key_tables_size > limit && query->keys.size > limit / 16;
}

static void
take(int32 node, const QueryResult *row, int64 count)
{
	if (!group.query || is_too_large)
		return;
	rule_methods(group.query->rule->kind)->take(&group, node, row, count);
	group.has_rows = true;
	is_too_large = exceeds_memory(group.query);
}

/* An action holds the sources that the feed has named, not those of the answer. */
static bool
hold_sources(void)
{
	const EventQuery *query = group.query;
	List *keys;
	ListCell *cell;

	if (!query || !query->ref.action)
		return !query;
	keys = key_table_list(&query->keys);
	foreach(cell, keys)
	{
		const EventKey *key = lfirst(cell);
		QueryResult row = key_row(key, ROW_SHOWN);
		int64 count = 1;

		if (query->rule->kind == RULE_STEPS)
		{
			row = (QueryResult){.data = key->text, .length = key->length};
			count = -key->count;
		}
		if (row.data)
			(void) actor_hold(publisher_actor(group.publisher), query->ref.id, query->ref.action,
							  row.data, row.length, count);
	}
	list_free(keys);
	return query->rule->kind == RULE_STAYS;
}

/* The keys stay stored, for a replacement to go on with. */
static void
end_query(const QueryRef *query)
{
	QueryEntry *entry = query_entry_find(query->id);

	if (!entry || (entry->loaded && entry->loaded->ref.version > query->version))
		return;
	event_query_unload(entry);
	entry->has_ended = true;
}

static void
fail_for_memory(Publisher *publisher, const EventQuery *query)
{
	const char *message = "the keys of the query take more than tornado.worker_memory";
	QueryResult failure = {.kind = RESULT_FAILED,
						   .query = query->ref,
						   .data = message,
						   .length = (int) strlen(message)};

	publish_end(publisher, &failure);
	end_query(&failure.query);
}

static void
end_group(void)
{
	EventQuery *query = group.query;
	const RuleMethods *methods;

	if (!query)
		return;
	methods = rule_methods(query->rule->kind);
	if (methods->end_group)
		methods->end_group(&group);
	group_clear(&group);
	if (group.occasion.registers && query->keys.held)
		methods->step(group.publisher, query);
	event_query_close(query);
	if (is_too_large)
		fail_for_memory(group.publisher, query);
	group.query = NULL;
	is_too_large = false;
	event_queries_trim();
}

const MergeStage event_stage = {begin_group, take, hold_sources, end_group, end_query};

static void
end_publisher(Publisher *publisher, MergeOutcome *outcome)
{
	MergeOutcome own = publisher_end(publisher);

	merge_outcome_add(outcome, &own);
}

void
events_catch_up(MergeOutcome *outcome)
{
	Publisher *publisher;

	if (timeline_is_empty())
		return;
	publisher = publisher_begin();
	pass_marks(publisher, LAST_CHANGE);
	end_publisher(publisher, outcome);
}

void
events_end_round(MergeOutcome *outcome)
{
	if (is_in_use())
	{
		Publisher *publisher = publisher_begin();

		pass_marks(publisher, LAST_CHANGE);
		event_queries_advance(publisher);
		event_queries_write();
		end_publisher(publisher, outcome);
	}
	timeline_end_round();
	definitions_end_round();
}

TimestampTz
events_due(void)
{
	return event_queries_due();
}

void
events_drop_shape(int64 shape)
{
	List *entries = query_entries();
	ListCell *cell;

	foreach(cell, entries)
		if (((QueryEntry *) lfirst(cell))->rule->of.shape == shape)
			query_entry_remove(lfirst(cell));
	list_free(entries);
	announced_drop_cache();
}
