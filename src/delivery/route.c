/*
 * route.c
 *	  Puts new rows of the feed in the queues of the consumers that take them.
 *
 * A process that writes the feed keeps the consumers in memory, by the names and channels that they
 * ask for.  It reads them with a dirty snapshot, so a consumer gets results from the moment that it
 * is stored; see route_restart().
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/extension.h"
#include "delivery/hold.h"
#include "delivery/queue.h"
#include "delivery/route.h"
#include "feed/status.h"

/* A growing array. */
typedef struct FeedRows
{
	FeedRow *rows;
	Size count;
	Size capacity;
} FeedRows;

typedef struct Route
{
	Consumer *consumer;
	bool reads_all; /* its owner is a superuser */
	bool wants_exact;

	uint64 writing;	  /* the number of the writing of the feed that the next field is for */
	FeedRows arrived; /* in that transaction's memory */
} Route;

/* What consumers ask for. */
typedef enum Selector
{
	BY_NAME,
	BY_CHANNEL,
	BY_OWNER /* those that ask for all, and may read the queries of one role */
} Selector;

typedef struct SelectionKey
{
	Selector selector;
	Oid owner;
	const char *text;
	int length;
} SelectionKey;

typedef struct Selection
{
	SelectionKey key;
	List *routes;
	char status;
} Selection;

#define SH_PREFIX selections
#define SH_ELEMENT_TYPE Selection
#define SH_KEY_TYPE SelectionKey
#define SH_KEY key
#define SH_HASH_KEY(table, key)                                                                    \
	(hash_bytes((const unsigned char *) (key).text, (key).length) ^ murmurhash32((key).owner))
#define SH_EQUAL(table, a, b)                                                                      \
	((a).selector == (b).selector && (a).owner == (b).owner && (a).length == (b).length &&         \
	 memcmp((a).text, (b).text, (a).length) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static struct
{
	MemoryContext context;
	bool is_valid;
	uint64 generation;			/* of the consumers */
	uint64 function_generation; /* at which their owners were looked up */
	List *unsettled;			/* see consumer_list_dirty() */
	List *routes;
	List *unselective; /* the routes that take all queries */
	bool all_read_all;
	selections_hash *selections;

	/* for the writing at hand */
	uint64 writing;
	List *used;
	Origin origin;
} router;

bool
route_selects(const Consumer *consumer, const Origin *query)
{
	bool is_asked_for = consumer->channel
							? query->channel && strcmp(consumer->channel, query->channel) == 0
							: consumer->queries == NIL;
	ListCell *cell;

	foreach(cell, consumer->queries)
		is_asked_for = is_asked_for || strcmp(lfirst(cell), query->name) == 0;
	return is_asked_for &&
		   has_privs_of_role(consumer->owner, query->owner_is_guessed ? InvalidOid : query->owner);
}

static void
add_row(FeedRows *array, const FeedRow *row)
{
	if (array->count == array->capacity)
	{
		array->capacity = Max(2 * array->capacity, 8);
		array->rows = array->rows ? repalloc_huge(array->rows, sizeof(FeedRow) * array->capacity)
								  : palloc(sizeof(FeedRow) * array->capacity);
	}
	array->rows[array->count++] = *row;
}

static void
on_role_change(Datum arg, int cache, uint32 hash)
{
	router.is_valid = false;
}

static void
select_by(Selector selector, const char *text, Route *route)
{
	SelectionKey key = {selector, InvalidOid, text, (int) strlen(text)};
	bool found;
	Selection *selection = selections_insert(router.selections, key, &found);

	if (!found)
		selection->routes = NIL;
	if (!found || llast(selection->routes) != route)
		selection->routes = lappend(selection->routes, route);
}

/*
 * The two forms of a consumer that is being replaced come one after the other, and share a route.
 */
static void
add_route(Consumer *consumer)
{
	Route *route = router.routes ? llast(router.routes) : NULL;
	ListCell *cell;

	if (!route || route->consumer->id != consumer->id)
	{
		route = palloc0(sizeof(Route));
		route->consumer = consumer;
		route->reads_all = superuser_arg(consumer->owner);
		router.all_read_all &= route->reads_all;
		router.routes = lappend(router.routes, route);
	}
	route->wants_exact |= OidIsValid(consumer->relation);
	foreach(cell, consumer->queries)
		select_by(BY_NAME, lfirst(cell), route);
	if (consumer->channel)
		select_by(BY_CHANNEL, consumer->channel, route);
	else if (!consumer->queries && (!router.unselective || llast(router.unselective) != route))
		router.unselective = lappend(router.unselective, route);
}

static void
load_routes(uint64 generation)
{
	MemoryContext caller;
	ListCell *cell;

	if (!router.context)
	{
		router.context =
			AllocSetContextCreate(TopMemoryContext, "tornado routes", ALLOCSET_DEFAULT_SIZES);
		CacheRegisterSyscacheCallback(AUTHOID, on_role_change, (Datum) 0);
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_role_change, (Datum) 0);
	}
	MemoryContextReset(router.context);
	caller = MemoryContextSwitchTo(router.context);
	router.is_valid = router.all_read_all = true;
	router.generation = generation;
	router.function_generation = extension_generation();
	router.routes = router.unselective = NIL;
	router.selections = selections_create(router.context, 16, NULL);
	foreach(cell, consumer_list_dirty(&router.unsettled))
		add_route(lfirst(cell));
	MemoryContextSwitchTo(caller);
}

static bool
any_has_settled(void)
{
	ListCell *cell;

	foreach(cell, router.unsettled)
		if (!TransactionIdIsInProgress((TransactionId) lfirst_int(cell)))
			return true;
	return false;
}

/* Functions change far more often than the owners of deeds do. */
static bool
owners_have_changed(void)
{
	uint64 generation = extension_generation();
	ListCell *cell;

	if (generation == router.function_generation)
		return false;
	router.function_generation = generation;
	foreach(cell, router.routes)
	{
		Consumer *consumer = ((Route *) lfirst(cell))->consumer;
		Oid owner = consumer->owner;

		consumer_find_owner(consumer);
		if (consumer->owner != owner)
			return true;
	}
	return false;
}

/* Whoever writes the feed holds this from before it looks for consumers until it commits. */
static LOCKTAG
writers_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, catalog_relation("consumer_queue"), InvalidOid, 0);
	return tag;
}

static bool
begin_writing(void)
{
	LOCKTAG tag = writers_lock();
	uint64 generation;

	(void) LockAcquire(&tag, AccessShareLock, false, false);
	generation = consumer_generation();
	AcceptInvalidationMessages();
	if (!router.is_valid || generation != router.generation || any_has_settled() ||
		owners_have_changed())
		load_routes(generation);
	router.writing++;
	router.used = NIL;
	router.origin = (Origin){0};
	return router.routes != NIL;
}

static bool
may_read(const Route *route, Oid query_owner)
{
	return route->reads_all || has_privs_of_role(route->consumer->owner, query_owner);
}

/*
 * A materialized answer is that of one query, and not of others that have its name, nor of an
 * earlier version under 'matches'.  Its sink has to stop at a result that its owner may not read,
 * rather than miss it.
 */
static bool
is_for(const Route *route, const QueryRef *query, Oid query_owner)
{
	int64 materialized = route->consumer->materialized;

	return materialized != 0 ? materialized == query->id && query->changes
							 : may_read(route, query_owner);
}

/* With a consumer for each of many tenants, few are for any one query. */
static List *
unselective_readers(Oid query_owner)
{
	bool found;
	Selection *selection =
		selections_insert(router.selections, (SelectionKey){BY_OWNER, query_owner, ""}, &found);
	MemoryContext caller;
	ListCell *cell;

	if (found)
		return selection->routes;
	caller = MemoryContextSwitchTo(router.context);
	selection->routes = NIL;
	foreach(cell, router.unselective)
		if (may_read(lfirst(cell), query_owner))
			selection->routes = lappend(selection->routes, lfirst(cell));
	MemoryContextSwitchTo(caller);
	return selection->routes;
}

static List *
selected_by(Selector selector, const text *value)
{
	SelectionKey key = {selector, InvalidOid, VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value)};
	const Selection *selection = selections_lookup(router.selections, key);

	return selection ? selection->routes : NIL;
}

/* A route can be in it twice. */
static FeedAudience
find_audience(const QueryRef *query)
{
	List *selective = list_concat_copy(selected_by(BY_NAME, query->name),
									   selected_by(BY_CHANNEL, query->channel));
	FeedAudience audience = {0};
	Oid owner = InvalidOid;
	ListCell *cell;

	if (!selective && !router.unselective)
		return audience;
	if (!router.all_read_all && origin_find(query->id, &router.origin) &&
		!router.origin.owner_is_guessed)
		owner = router.origin.owner;
	foreach(cell, selective)
		if (!is_for(lfirst(cell), query, owner))
			selective = foreach_delete_current(selective, cell);
	audience.readers =
		selective ? list_concat(selective, unselective_readers(owner)) : unselective_readers(owner);
	foreach(cell, audience.readers)
		audience.wants_exact |= ((Route *) lfirst(cell))->wants_exact;
	return audience;
}

static void
note_row(List *readers, const FeedRow *row)
{
	ListCell *cell;

	foreach(cell, readers)
	{
		Route *route = lfirst(cell);
		FeedRows *arrived = &route->arrived;

		if (route->writing != router.writing)
		{
			route->writing = router.writing;
			*arrived = (FeedRows){0};
			router.used = lappend(router.used, route);
		}
		if (arrived->count == 0 || arrived->rows[arrived->count - 1].last_seq != row->last_seq)
			add_row(arrived, row);
	}
}

static void
end_writing(void)
{
	ListCell *cell;

	foreach(cell, router.used)
	{
		Route *route = lfirst(cell);

		queue_append(route->consumer->id, route->arrived.rows, route->arrived.count);
		if (route->consumer->wrapper)
			roster_note_results(consumer_seat(route->consumer), route->consumer->id);
	}
}

void
route_install(void)
{
	static const FeedObserver observer = {begin_writing, find_audience, note_row,
										  end_writing,	 hold_begin,	hold_until};

	feed_observer = &observer;
}

/*
 * Writers of the feed that began before the consumer was stored may not know it, so they are waited
 * for; those that begin later are not held up.  Of what the later ones have queued, the snapshot
 * shows just the part whose results it shows.
 */
Snapshot
route_restart(const Consumer *consumer)
{
	Snapshot snapshot;

	WaitForLockers(writers_lock(), AccessExclusiveLock, false);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	queue_clear(consumer->id, snapshot);
	return snapshot;
}

/* Rows that are past their keep, and wait only for other consumers, are left out. */
void
route_from_start(const Consumer *consumer)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "tornado origin", ALLOCSET_DEFAULT_SIZES);
	Snapshot snapshot = route_restart(consumer);
	FeedRows kept = {0};
	Origin origin = {0};
	int64 query = 0;
	int64 after = 0;
	CatalogScan scan;

	catalog_scan(&scan, "feed", "feed_pkey", snapshot);
	while (catalog_next(&scan))
	{
		FeedRow row = feed_row(&scan);

		if (row.query != query)
		{
			MemoryContext caller = MemoryContextSwitchTo(scratch);

			query = row.query;
			after = origin_find(query, &origin) && route_selects(consumer, &origin)
						? status_read(query, snapshot).trimmed_seq
						: PG_INT64_MAX;
			MemoryContextSwitchTo(caller);
			MemoryContextReset(scratch);
		}
		if (row.last_seq > after)
			add_row(&kept, &row);
	}
	catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(scratch);
	queue_prepend(consumer->id, kept.rows, kept.count);
}
