/*
 * expiry.c
 *	  The queries that have a time to live, as of the change at hand.
 *
 * The catalog cannot tell: under a backlog it is ahead, and may have lost the query by now.
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/compat.h"
#include "engine/expiry.h"

typedef struct Expiry
{
	int64 id;
	pairingheap_node heap;
	TimestampTz at;
	QueryRef query;
} Expiry;

static int
compare_expiries(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return timestamp_cmp_internal(pairingheap_const_container(Expiry, heap, b)->at,
								  pairingheap_const_container(Expiry, heap, a)->at);
}

static pairingheap by_time = {compare_expiries};
static HTAB *by_id;

static const text *
keep_text(const text *value)
{
	return memcpy(MemoryContextAlloc(TopMemoryContext, VARSIZE_ANY(value)), value,
				  VARSIZE_ANY(value));
}

void
expiry_add(const QueryRef *query, TimestampTz at)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Expiry)};
	Expiry *expiry;

	if (!by_id)
		by_id = hash_create("tornado expiries", 16, &control, HASH_ELEM | HASH_BLOBS);
	expiry = hash_search(by_id, &query->id, HASH_ENTER, NULL);
	*expiry = (Expiry){query->id, .at = at, .query = *query};
	expiry->query.name = keep_text(query->name);
	expiry->query.channel = keep_text(query->channel);
	pairingheap_add(&by_time, &expiry->heap);
}

void
expiry_remove(int64 query)
{
	Expiry *expiry = by_id ? hash_search(by_id, &query, HASH_FIND, NULL) : NULL;

	if (!expiry)
		return;
	pairingheap_remove(&by_time, &expiry->heap);
	pfree(unconstify(text *, expiry->query.name));
	pfree(unconstify(text *, expiry->query.channel));
	(void) hash_search(by_id, &query, HASH_REMOVE, NULL);
}

static const Expiry *
first(void)
{
	return pairingheap_container(Expiry, heap, pairingheap_first(&by_time));
}

TimestampTz
expiry_due(void)
{
	return pairingheap_is_empty(&by_time) ? DT_NOEND : first()->at;
}

const QueryRef *
expiry_first(void)
{
	return &first()->query;
}
