/*
 * action.c
 *	  ACTIVATE and DEACTIVATE: what a query's results do to the sources that they name.
 *
 * The paper's DEACTIVATE names every far camera for every position, and a hold is taken anew with
 * each reload.  So a round works on copies, and writes only what is different at its end.
 */
#include "postgres.h"

#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/members.h"
#include "source/action.h"
#include "source/activation.h"
#include "source/roster.h"

/* Padded with zeroes, to be hashed whole. */
typedef struct SourceName
{
	char text[MAX_SOURCE_NAME_BYTES + 1];
} SourceName;

typedef struct Named
{
	SourceName name;
	int64 source; /* 0 if there is none */
	Oid owner;
	ActionKind last;
} Named;

typedef struct HoldKey
{
	int64 query;
	SourceName name;
} HoldKey;

typedef struct Hold
{
	HoldKey key;
	Oid role;
	int64 count;
} Hold;

typedef struct Holder
{
	int64 query;
	bool released;
	List *holds;
} Holder;

struct Actor
{
	MemoryContext context;
	MemoryContext scratch;
	HTAB *names; /* each NULL until it is needed */
	HTAB *holds;
	HTAB *holders;
	bool none_stored; /* it is known that the table has no holds */
	bool some_stored;
};

Actor *
actor_create(void)
{
	Actor *actor = palloc0(sizeof(Actor));

	actor->context = CurrentMemoryContext;
	actor->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado action", ALLOCSET_DEFAULT_SIZES);
	return actor;
}

/* A new entry is zeroed but for its key. */
static void *
enter(const Actor *actor, HTAB **table, const void *key, Size key_size, Size size, bool *found)
{
	HASHCTL control = {.keysize = key_size, .entrysize = size, .hcxt = actor->context};
	char *entry;

	if (!*table)
		*table =
			hash_create("tornado actions", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	entry = hash_search(*table, key, HASH_ENTER, found);
	if (!*found)
		memset(entry + key_size, 0, size - key_size);
	return entry;
}

/* A column of a row as the feed writes it: a string's text, or else the JSON.  NULL for null. */
static char *
column_text(const char *row, int length, const char *column)
{
	JsonMember member = json_members(row, length);

	if (!json_find_member(&member, json_member_name(column)))
		return NULL;
	return json_value_text(member.value, member.length);
}

/* In the scratch context.  NULL for what can never be the name of a source. */
static Named *
look_up(Actor *actor, const Action *action, const char *row, int length, const char **problem)
{
	const char *text = column_text(row, length, NameStr(action->column));
	SourceName name = {0};
	Named *named;
	bool found;

	if (!text || strlen(text) > MAX_SOURCE_NAME_BYTES)
	{
		*problem = text ? "source name is too long" : "source name is null";
		return NULL;
	}
	strlcpy(name.text, text, sizeof(name.text));
	named = enter(actor, &actor->names, &name, sizeof(name), sizeof(Named), &found);
	if (!found)
	{
		const DataSource *source = source_named(text);

		named->source = source ? source->id : 0;
		named->owner = source ? source->owner : InvalidOid;
	}
	if (named->source == 0)
		*problem = psprintf("source \"%s\" does not exist", text);
	else if (!has_privs_of_role(action->role, named->owner))
		*problem = psprintf("permission denied for source \"%s\"", text);
	return named;
}

/* The problem is good until the next call. */
static Named *
resolve(Actor *actor, const Action *action, const char *row, int length, const char **problem)
{
	MemoryContext caller = MemoryContextSwitchTo(actor->scratch);
	Named *named;

	MemoryContextReset(actor->scratch);
	*problem = NULL;
	named = look_up(actor, action, row, length, problem);
	MemoryContextSwitchTo(caller);
	return named;
}

const char *
actor_switch(Actor *actor, const Action *action, const char *row, int length)
{
	const char *problem;
	Named *named = resolve(actor, action, row, length, &problem);

	if (named && !problem)
		named->last = action->kind;
	return problem;
}

static Holder *
holder_for(Actor *actor, int64 query)
{
	bool found;

	return enter(actor, &actor->holders, &query, sizeof(query), sizeof(Holder), &found);
}

/* Start a scan of a query's holds, or of the one on a name. */
static void
scan_holds(CatalogScan *scan, int64 query, const char *name)
{
	catalog_scan(scan, "source_hold", "source_hold_pkey", NULL);
	catalog_where(scan, HOLD_QUERY, BTEqualStrategyNumber, F_INT8EQ, Int64GetDatum(query));
	if (name)
		catalog_where(scan, HOLD_NAME, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(name));
}

static Hold *
hold_for(Actor *actor, Holder *holder, const char *name)
{
	HoldKey key = {holder->query};
	bool found;
	Hold *hold;

	strlcpy(key.name.text, name, sizeof(key.name.text));
	hold = enter(actor, &actor->holds, &key, sizeof(key), sizeof(Hold), &found);
	if (!found)
		holder->holds = lappend(holder->holds, hold);
	return hold;
}

const char *
actor_hold(Actor *actor, int64 query, const Action *action, const char *row, int length,
		   int64 count)
{
	const char *problem;
	const Named *named = resolve(actor, action, row, length, &problem);

	if (named)
	{
		Hold *hold = hold_for(actor, holder_for(actor, query), named->name.text);

		hold->role = action->role;
		hold->count += count;
	}
	return problem;
}

static bool
any_hold_is_stored(Actor *actor)
{
	CatalogScan scan;

	if (!actor->none_stored && !actor->some_stored)
	{
		catalog_scan(&scan, "source_hold", NULL, NULL);
		actor->some_stored = catalog_next(&scan);
		actor->none_stored = !actor->some_stored;
		catalog_end(&scan);
	}
	return actor->some_stored;
}

/* From here on the query's counts are its whole, and no longer added to what is stored. */
void
actor_release(Actor *actor, int64 query)
{
	Holder *holder = actor->holders ? hash_search(actor->holders, &query, HASH_FIND, NULL) : NULL;
	ListCell *cell;

	if (!(holder && holder->released) && any_hold_is_stored(actor))
	{
		CatalogScan scan;

		scan_holds(&scan, query, NULL);
		while (catalog_next(&scan))
		{
			holder = holder_for(actor, query);
			(void) hold_for(actor, holder, TextDatumGetCString(scan.values[HOLD_NAME]));
		}
		catalog_end(&scan);
	}
	if (!holder)
		return;
	holder->released = true;
	foreach(cell, holder->holds)
		((Hold *) lfirst(cell))->count = 0;
}

static void
write_hold(const Hold *hold, bool is_whole)
{
	CatalogScan row;
	int64 stored;
	int64 count;
	bool is_alike;

	scan_holds(&row, hold->key.query, hold->key.name.text);
	stored = catalog_next(&row) ? DatumGetInt64(row.values[HOLD_COUNT]) : 0;
	count = is_whole ? hold->count : Max(0, stored + hold->count);
	is_alike = stored > 0 ? count > 0 && DatumGetObjectId(row.values[HOLD_ROLE]) == hold->role
						  : count == 0;
	if (stored > 0 && count == 0)
		catalog_delete(&row);
	else if (count != stored || !is_alike)
	{
		memset(row.nulls, 0, sizeof(row.nulls));
		row.values[HOLD_QUERY] = Int64GetDatum(hold->key.query);
		row.values[HOLD_NAME] = CStringGetTextDatum(hold->key.name.text);
		row.values[HOLD_ROLE] = ObjectIdGetDatum(hold->role);
		row.values[HOLD_COUNT] = Int64GetDatum(count);
		catalog_store(&row);
	}
	catalog_end(&row);
	if (!is_alike)
		roster_note_change();
}

void
actor_end(Actor *actor)
{
	HASH_SEQ_STATUS scan;
	const Named *named;
	const Hold *hold;

	if (actor->names)
	{
		hash_seq_init(&scan, actor->names);
		while ((named = hash_seq_search(&scan)))
			if (named->last != ACTION_NONE)
				activation_switch(named->source, named->last == ACTION_ACTIVATE);
	}
	if (actor->holds)
	{
		hash_seq_init(&scan, actor->holds);
		while ((hold = hash_seq_search(&scan)))
			write_hold(hold, holder_for(actor, hold->key.query)->released);
	}
}
