/*
 * pool.c
 *	  The coordinator's evaluators: which of them a row goes to, and the exchange with all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "base/registry.h"
#include "engine/blockade.h"
#include "engine/pool.h"
#include "engine/setback.h"
#include "engine/worker.h"

#define LOOK_MS 50

/* Who needs a relation's rows. */
typedef struct Audience
{
	Oid relation;
	SlotSet all;
	SlotSet by_place;
	Interest place; /* with the frames of all of those */
	bool leaves_state;
} Audience;

static struct
{
	int nslots;
	Peer *peers[MAX_SLOTS];
	Peer *follower;
	PartitionMap map;
	Load load;
	HTAB *audiences;
	const Audience *last_found; /* rows come in runs */
	Harvest harvest;
	int64 result_bytes;
} pool;

static void
note_interest(const Interest *interest, int slot)
{
	bool found;
	Audience *audience = hash_search(pool.audiences, &interest->relation, HASH_ENTER, &found);

	if (!found)
		*audience = (Audience){interest->relation};
	if (!audience->by_place)
		audience->place = *interest;
	audience->leaves_state |= interest->leaves_state;
	if (!interest->location || interest->location != audience->place.location ||
		interest->srid != audience->place.srid ||
		partition_map_owners(&pool.map, interest->srid) == SLOT_BIT(slot))
		audience->all |= SLOT_BIT(slot);
	else
	{
		audience->by_place |= SLOT_BIT(slot);
		audience->place.frames |= interest->frames;
	}
}

/* Find out anew who needs what. */
static void
gather_audiences(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Audience)};

	pool.last_found = NULL;
	hash_destroy(pool.audiences);
	pool.audiences = hash_create("tornado audiences", 16, &control, HASH_ELEM | HASH_BLOBS);
	for (int slot = 0; slot < pool.nslots; slot++)
	{
		Peer *peer = pool.peers[slot];

		for (int i = 0; i < peer->ninterests; i++)
			note_interest(&peer->interests[i], slot);
		peer->has_new_interests = false;
	}
}

int
pool_start(int wanted)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	while (pool.nslots < wanted && (pool.peers[pool.nslots] = peer_start(pool.nslots, false)))
		pool.nslots++;
	if (pool.nslots < wanted)
		ereport(LOG,
				errmsg("tornado runs %d of %d evaluators, for want of worker slots", pool.nslots,
					   wanted),
				errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	if (pool.nslots == 0)
		pool.peers[pool.nslots++] = peer_to_self();
	load_init(&pool.load, pool.nslots);
	gather_audiences();
	MemoryContextSwitchTo(caller);
	return pool.nslots;
}

PartitionMap *
pool_map(void)
{
	return &pool.map;
}

Load *
pool_load(void)
{
	for (int slot = 0; slot < pool.nslots; slot++)
	{
		pool.load.entries[slot] = pool.peers[slot]->entries;
		pool.load.nentries[slot] = pool.peers[slot]->nentries;
	}
	return &pool.load;
}

Peer *
pool_peer(int slot)
{
	return pool.peers[slot];
}

void
pool_set_follower(Peer *follower)
{
	pool.follower = follower;
}

Peer *
pool_replace(Peer *peer)
{
	Peer *old = pool.peers[peer->slot];

	pool.peers[peer->slot] = peer;
	return old;
}

void
pool_adopt(const PartitionMap *map)
{
	pool.map = *map;
	for (int slot = 0; slot < pool.nslots; slot++)
		pool.peers[slot]->knows_map = false;
	gather_audiences();
}

void
pool_give_up(int slot)
{
	registry_start_over(psprintf("evaluator %d has exited", slot));
}

bool
pool_has_lost(void)
{
	for (int slot = 0; slot < pool.nslots; slot++)
		if (peer_has_exited(pool.peers[slot]))
			return true;
	return false;
}

Briefing
pool_order_to_load(Peer *peer, TimestampTz wall, List *clocks)
{
	ListCell *cell;

	foreach(cell, clocks)
		appendBinaryStringInfo(&peer->body, lfirst(cell), sizeof(EventClock));
	peer->knows_map = false;
	peer->harvest = NULL;
	return (Briefing){.nslots = pool.nslots, .muted = true, .loads = true, .wall = wall};
}

/* NULL if nobody needs the relation's rows. */
static const Audience *
audience_of(Oid relation)
{
	if (!pool.last_found || pool.last_found->relation != relation)
		pool.last_found = hash_search(pool.audiences, &relation, HASH_FIND, NULL);
	return pool.last_found;
}

bool
pool_routes_by_row(Oid relation)
{
	const Audience *audience = audience_of(relation);

	return audience && (audience->by_place & ~audience->all);
}

SlotSet
pool_route(Oid relation, const Row *row)
{
	const Audience *audience = audience_of(relation);

	if (!audience)
		return 0;
	if (!row || !audience->by_place)
		return audience->all | audience->by_place;
	return audience->all | (audience->by_place & slots_of_row(&pool.map, row, &audience->place));
}

/* The follower has no use for rows that only cause results, however many of those there are. */
static bool
concerns_follower(SlotSet slots, const Record *record)
{
	const Audience *audience;

	if (slots == EVERY_SLOT)
		return true;
	audience = audience_of(record->relation);
	return audience && audience->leaves_state;
}

void
pool_send(SlotSet slots, const void *record)
{
	for (int slot = 0; slot < pool.nslots; slot++)
		if (slots & SLOT_BIT(slot))
			appendBinaryStringInfo(&pool.peers[slot]->body, record, (int) ITEM_SIZE(record));
	if (pool.follower && concerns_follower(slots, record))
		appendBinaryStringInfo(&pool.follower->body, record, (int) ITEM_SIZE(record));
}

void
pool_discard(void)
{
	for (int slot = 0; slot < pool.nslots; slot++)
		resetStringInfo(&pool.peers[slot]->body);
	if (pool.follower)
		resetStringInfo(&pool.follower->body);
}

/* Take what the evaluators have sent so far; is there more to come, and is none of them lost? */
static bool
pump(int *lost)
{
	bool waits = false;

	for (int slot = 0; slot < pool.nslots; slot++)
	{
		peer_pump(pool.peers[slot]);
		if (pool.peers[slot]->is_lost)
		{
			*lost = slot;
			return false;
		}
		waits |= pool.peers[slot]->unanswered > 0;
	}
	if (pool.follower)
		peer_pump(pool.follower);
	return waits;
}

static void
yield_if_in_the_way(void)
{
	List *workers = NIL;

	for (int slot = 0; slot < pool.nslots; slot++)
		workers = lappend_int(workers, peer_pid(pool.peers[slot]));
	if (blockade_must_yield(workers, setback_patience()))
		setback_yield();
	list_free(workers);
}

int
pool_await_or_lose(void)
{
	TimestampTz looked = GetCurrentTimestamp();
	int lost = NO_SLOT;

	while (pump(&lost))
	{
		TimestampTz now;

		worker_sleep(LOOK_MS);
		now = GetCurrentTimestamp();
		if (now >= looked && !TimestampDifferenceExceeds(looked, now, LOOK_MS))
			continue;
		looked = now;
		yield_if_in_the_way();
	}
	for (int slot = 0; slot < pool.nslots; slot++)
		if (pool.peers[slot]->has_new_interests)
			gather_audiences();
	return lost;
}

void
pool_await(void)
{
	int lost = pool_await_or_lose();

	if (lost != NO_SLOT)
		pool_give_up(lost);
}

void
pool_brief(Merge *merge, Briefing briefing)
{
	pool_await();
	briefing.nslots = pool.nslots;
	briefing.is_shared = pool_shapes() == MANY_SHAPES;
	pool.harvest = (Harvest){merge, CurrentMemoryContext, &pool.load, &pool.result_bytes};
	for (int slot = 0; slot < pool.nslots; slot++)
	{
		pool.peers[slot]->harvest = &pool.harvest;
		peer_brief(pool.peers[slot], briefing, &pool.map);
	}
	if (pool.follower)
		peer_post(pool.follower, (Briefing){.nslots = pool.nslots, .muted = true}, &pool.map);
}

int64
pool_result_bytes(void)
{
	return pool.result_bytes;
}

TimestampTz
pool_due(void)
{
	TimestampTz due = DT_NOEND;

	for (int i = 0; i < pool.nslots; i++)
		due = Min(due, pool.peers[i]->last.due);
	return due;
}

bool
pool_is_timed(void)
{
	bool is_timed = false;

	for (int i = 0; i < pool.nslots; i++)
		is_timed |= pool.peers[i]->last.is_timed;
	return is_timed;
}

int64
pool_shapes(void)
{
	int64 shapes = NO_SHAPE;

	for (int i = 0; i < pool.nslots; i++)
		shapes = shapes_together(shapes, pool.peers[i]->last.shape);
	return shapes;
}
