/*
 * definition.c
 *	  A query's keys when it is registered, replaced, unregistered or found at a start.
 *
 * The new rule is compared with the one that the stored keys were made under, and not with the
 * query's old row.  A dump has the catalog as of its latest change, but the keys as of the last
 * round.
 */
#include "postgres.h"

#include "base/compat.h"
#include "event/definition.h"
#include "event/events.h"
#include "feed/lane.h"
#include "stream/clock.h"

typedef enum DefinitionKind
{
	DEFINITION_NEW, /* nothing is stored of the query yet */
	DEFINITION_REPLACED,
	DEFINITION_SAME, /* with other parameters */
	DEFINITION_KNOWN,
	DEFINITION_REMOVED,
	DEFINITION_MOVED /* to a shape that another process serves */
} DefinitionKind;

/* A MARK_DEFINITION. */
typedef struct Definition
{
	Mark mark;
	DefinitionKind kind;
	Rule *rule; /* may be NULL */
	QueryRef query;
	char texts[FLEXIBLE_ARRAY_MEMBER]; /* the query's name, and its channel */
} Definition;

/* Sends a remove for each row of an answer. */
typedef struct Withdrawal
{
	Publisher *publisher;
	const QueryRef *query;
} Withdrawal;

/* Of this round. */
static struct
{
	bool has_looked; /* whether any query has keys stored */
	bool has_keys;
	uint32 registered_by; /* the last change that has registered a query */
} definitions;

static bool
any_keys_are_stored(void)
{
	CatalogScan scan;

	if (!definitions.has_looked)
	{
		catalog_scan(&scan, key_log.name, key_log.index, NULL);
		scan.direction = BackwardScanDirection;
		definitions.has_keys = catalog_next(&scan);
		definitions.has_looked = true;
		catalog_end(&scan);
	}
	return definitions.has_keys;
}

static bool
is_served(const Row *row)
{
	QueryRef query;

	if (!row)
		return false;
	query = query_of_row(row);
	return lane_serves(&query);
}

static DefinitionKind
kind_of(const QueryChange *change)
{
	if (!is_served(change->new_row))
		return change->new_row ? DEFINITION_MOVED : DEFINITION_REMOVED;
	if (!change->old_row)
		return change->kind == RECORD_KNOWN ? DEFINITION_KNOWN : DEFINITION_NEW;
	return query_of_row(change->old_row).version == change->query->version ? DEFINITION_SAME
																		   : DEFINITION_REPLACED;
}

static void
add_definition(const QueryChange *change, DefinitionKind kind, Rule *rule)
{
	const QueryRef *query = change->query;
	Size name_size = INTALIGN(VARSIZE_ANY(query->name));
	Definition *definition = (Definition *) timeline_add(change->change, MARK_DEFINITION,
														 offsetof(Definition, texts) + name_size +
															 VARSIZE_ANY(query->channel));

	definition->mark.cause = CAUSE_QUERY;
	definition->kind = kind;
	definition->rule = rule;
	definition->query = *query;
	memcpy(definition->texts, query->name, VARSIZE_ANY(query->name));
	memcpy(definition->texts + name_size, query->channel, VARSIZE_ANY(query->channel));
}

bool
events_note_query(const QueryChange *change)
{
	DefinitionKind kind = kind_of(change);
	Rule *old_rule = rule_acquire(change->old_row);
	Rule *rule = rule_acquire(change->new_row);
	bool is_rekeyed = change->old_row && change->new_row && !rule_same_key(old_rule, rule);
	bool is_ours = is_served(change->old_row) || is_served(change->new_row);
	bool may_have_keys = kind != DEFINITION_NEW && is_served(change->new_row) &&
						 change->query->changes && !rule && any_keys_are_stored();

	if (is_ours && (rule || old_rule || may_have_keys))
		add_definition(change, kind, rule);
	else
		rule_release(rule);
	rule_release(old_rule);
	return is_rekeyed;
}

static void
withdraw_row(const CountedRow *row, void *arg)
{
	const Withdrawal *withdrawal = arg;
	QueryResult result = {.query = *withdrawal->query,
						  .data = row->data,
						  .length = row->length,
						  .exact = row->exact,
						  .exact_length = row->exact_length};

	for (int64 i = 0; i < row->count; i++)
	{
		FeedEntry entry = entry_of_row(&result, FEED_REMOVE);

		publish_entry(withdrawal->publisher, &result, &entry);
	}
}

/*
 * The keys that are stored are of no use under the new rule.  Without a key on either side, the
 * feed has to catch up with what was announced.  Otherwise it takes everything back, and the answer
 * that follows is all new.
 */
static void
start_anew(Publisher *publisher, EventQuery *query, const Rule *rule, TimestampTz clock)
{
	RuleKind stored = key_table_kind(&query->keys);

	if (stored == RULE_STEPS)
		steps_methods.step(publisher, query);
	if (stored == RULE_STAYS)
		stays_end_all(publisher, query, clock);
	else if (rule && rule->kind == RULE_STAYS)
		publisher_visit_announced(publisher, query->ref.id, withdraw_row,
								  &(Withdrawal){publisher, &query->ref});
	else
		return;
	publisher_forget(publisher, query->ref.id);
}

/* The entry has the new rule, which may be NULL. */
static void
adopt_keys(Publisher *publisher, QueryEntry *entry, const Definition *definition,
		   const QueryRef *ref, TimestampTz old_clock)
{
	const Rule *rule = definition->rule;
	const char *identity = rule ? rule->identity : NULL;
	EventQuery *query = event_query_load(entry, definition->kind == DEFINITION_NEW);

	event_query_describe(query, ref);
	if (!key_table_is_of(&query->keys, identity) || (rule && !rule_keeps_keys(rule)))
	{
		if (ref->changes && definition->kind != DEFINITION_NEW)
			start_anew(publisher, query, rule, old_clock);
		key_table_reset(&query->keys, identity);
	}
	if (!rule)
		return;
	if (definition->kind == DEFINITION_REPLACED)
	{
		TimestampTz clock = timeline_clock(rule->clock);

		/* The rule may have another clock, and what is held goes out with the new answer. */
		event_query_rewind(query, clock);
		if (query->keys.held)
			query->keys.next_step = clock;
	}
	event_query_close(query);
}

static void
note_time(QueryEntry *entry, const Definition *definition)
{
	bool registers = definition->kind != DEFINITION_SAME;

	entry->was_registered =
		registers || (entry->was_registered && entry->defined_in == timeline_round());
	entry->defined_in = timeline_round();
	if (registers)
		definitions.registered_by = definition->mark.change;
}

void
definition_apply(Publisher *publisher, const Mark *mark)
{
	const Definition *definition = (const Definition *) mark;
	QueryRef ref = definition->query;
	QueryEntry *entry = query_entry_find(ref.id);
	const Rule *timed_by = entry ? entry->rule : definition->rule;
	TimestampTz clock = timeline_clock(timed_by ? timed_by->clock : WALL_CLOCK);

	ref.name = (const text *) definition->texts;
	ref.channel = (const text *) (definition->texts + INTALIGN(VARSIZE_ANY(ref.name)));
	if (entry && entry->loaded)
		event_query_advance(publisher, entry->loaded, clock, clock);

	/* The query may have gone to a lane since the change was noted. */
	if (definition->kind == DEFINITION_REMOVED || definition->kind == DEFINITION_MOVED ||
		!lane_serves(&ref))
	{
		if (entry)
			query_entry_remove(entry);
		if (definition->kind == DEFINITION_REMOVED && lane_serves(&ref))
			log_delete(&key_log, ref.id, &(LogExtent){0});
		rule_release(definition->rule);
		return;
	}

	/* New parameters do not bring back a query that has failed earlier in the round. */
	if (definition->kind == DEFINITION_SAME && entry && entry->has_ended)
	{
		rule_release(definition->rule);
		return;
	}
	entry = query_entry_set(ref.id, definition->rule);
	if (definition->kind != DEFINITION_KNOWN)
		note_time(entry, definition);

	/* Keys under 'matches' have nothing due, so they are not loaded until there are results. */
	if (ref.changes || entry->loaded || definition->kind == DEFINITION_REPLACED)
		adopt_keys(publisher, entry, definition, &ref, clock);
	if (!definition->rule)
		query_entry_remove(entry);
}

bool
definition_registers(uint32 change)
{
	return definitions.registered_by == change;
}

void
definitions_end_round(void)
{
	memset(&definitions, 0, sizeof(definitions));
}
