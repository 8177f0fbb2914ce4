/*
 * rule.c
 *	  A query's event options as the coordinator uses them.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/json.h"
#include "utils/memutils.h"

#include "base/members.h"
#include "event/rule.h"
#include "feed/outbox.h"
#include "fusion/fusion.h"
#include "stream/clock.h"

static HTAB *rules;

/* adopt.c gives a hub's query "every" if the hub needs to know its changes apart. */
static RuleKind
kind_of(const Row *query, const EventOptions *options)
{
	if (query_is_hubs(DatumGetInt64(query->values[QUERY_ID])))
		return options->delays[DELAY_EVERY] ? RULE_FORWARD : RULE_NONE;
	if (event_options_have_key(options))
		return DatumGetBool(query->values[QUERY_CHANGES]) ? RULE_STAYS : RULE_MATCHES;
	return event_options_delay(options, DELAY_EVERY) > 0 ? RULE_STEPS : RULE_NONE;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* Sorted, since the order in which they were given makes no difference. */
static List *
json_names(List *names)
{
	List *quoted = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		StringInfoData name;

		initStringInfo(&name);
		escape_json(&name, lfirst(cell));
		quoted = lappend(quoted, name.data);
	}
	list_sort(quoted, compare_names);
	return quoted;
}

/* A shape that is gone has only queries that are about to fail. */
static void
describe_shape(Rule *rule)
{
	const Shape *shape = shape_load(rule->of.shape);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	rule->followed = shape ? list_copy(shape->followed) : NIL;
	MemoryContextSwitchTo(caller);
	rule->clock = shape && shape->masters ? linitial_oid(shape->masters) : WALL_CLOCK;
	rule->action = shape ? shape->action : (Action){ACTION_NONE};
	if (rule->clock != WALL_CLOCK && fusion_is_copy(rule->clock))
		rule->clock = fusion_find(rule->clock)->stream;
}

static Rule *
enter_rule(const Row *query, const EventOptions *options, RuleKind kind)
{
	RuleKey key = {DatumGetInt64(query->values[QUERY_SHAPE])};
	List *columns = json_names(options->key);
	StringInfoData identity;
	ListCell *cell;
	bool found;
	Rule *rule;

	initStringInfo(&identity);
	appendStringInfoChar(&identity, (char) kind);
	foreach(cell, columns)
		appendStringInfo(&identity, " %s", (char *) lfirst(cell));
	key.identity_hash = hash_bytes_extended((unsigned char *) identity.data, identity.len, 0);
	for (int i = 0; i < DELAYS; i++)
		key.delays[i] = event_options_delay(options, i);

	rule = hash_search(rules, &key, HASH_ENTER, &found);
	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		*rule = (Rule){key, .kind = kind, .identity = pstrdup(identity.data)};
		foreach(cell, columns)
			rule->columns = lappend(rule->columns, pstrdup(lfirst(cell)));
		MemoryContextSwitchTo(caller);
		describe_shape(rule);
	}
	return rule;
}

Rule *
rule_acquire(const Row *query)
{
	static MemoryContext scratch;
	MemoryContext caller;
	EventOptions options;
	RuleKind kind;
	Rule *rule;

	if (!query)
		return NULL;
	if (!rules)
	{
		HASHCTL control = {.keysize = sizeof(RuleKey), .entrysize = sizeof(Rule)};

		rules = hash_create("tornado rules", 16, &control, HASH_ELEM | HASH_BLOBS);
		scratch = AllocSetContextCreate(TopMemoryContext, "tornado rule", ALLOCSET_DEFAULT_SIZES);
	}
	caller = MemoryContextSwitchTo(scratch);
	options = event_options_of_row(query->values, query->nulls);
	kind = kind_of(query, &options);
	rule = kind == RULE_NONE ? NULL : enter_rule(query, &options, kind);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	if (rule)
		rule->references++;
	return rule;
}

void
rule_release(Rule *rule)
{
	if (!rule || --rule->references > 0)
		return;
	pfree(rule->identity);
	list_free(rule->followed);
	list_free_deep(rule->columns);
	(void) hash_search(rules, &rule->of, HASH_REMOVE, NULL);
}

bool
rule_keeps_keys(const Rule *rule)
{
	return rule->kind == RULE_MATCHES ? rule->of.delays[DELAY_COOLDOWN] > 0
									  : rule->kind != RULE_FORWARD;
}

static const char *
key_identity(const Rule *rule)
{
	return rule && (rule->kind == RULE_STAYS || rule->kind == RULE_MATCHES) ? rule->identity : "";
}

bool
rule_same_key(const Rule *a, const Rule *b)
{
	return strcmp(key_identity(a), key_identity(b)) == 0;
}

static bool
is_key_column(const Rule *rule, const char *name, Size length)
{
	ListCell *cell;

	/* A name ends with its closing quote, so none is the beginning of another. */
	foreach(cell, rule->columns)
		if (((const char *) lfirst(cell))[1] == name[1] && strncmp(lfirst(cell), name, length) == 0)
			return true;
	return false;
}

/* A row's members always come in one order. */
const char *
rule_key_of(const Rule *rule, const char *row, int row_length, int *length)
{
	static StringInfoData key;
	JsonMember member = json_members(row, row_length);
	int missing = list_length(rule->columns);

	*length = row_length;
	if (missing == 0)
		return row;
	if (!key.data)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		initStringInfo(&key);
		MemoryContextSwitchTo(caller);
	}
	key.len = 0;
	while (missing > 0 && json_next_member(&member))
	{
		if (!is_key_column(rule, member.name, member.name_length))
			continue;

		/* With the colon before it. */
		appendBinaryStringInfo(&key, member.value - 1, member.length + 1);
		missing--;
	}
	*length = key.len;
	return key.data;
}
