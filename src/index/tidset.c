/*
 * tidset.c
 *	  An exact set of TIDs that is cheap to fill, and seldom asked.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "index/query.h"

#define RECENT_TIDS 120

/* Sixty-four neighboring offsets of a block. */
typedef struct TidWord
{
	uint64 place;
	uint64 bits;
	char status;
} TidWord;

#define SH_PREFIX words
#define SH_ELEMENT_TYPE TidWord
#define SH_KEY_TYPE uint64
#define SH_KEY place
#define SH_HASH_KEY(table, key) murmurhash32((uint32) (key) ^ murmurhash32((key) >> 32))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct KdTidSet
{
	words_hash *words; /* NULL until it is needed */
	int nrecent;
	ItemPointerData recent[RECENT_TIDS]; /* not in the table yet */
};

static inline uint64
place_of(const ItemPointerData *tid)
{
	return (uint64) (tid->ip_posid / 64) << 32 | ItemPointerGetBlockNumberNoCheck(tid);
}

static inline uint64
bit_of(const ItemPointerData *tid)
{
	return UINT64CONST(1) << tid->ip_posid % 64;
}

/* The set stays in the memory context that is current now. */
KdTidSet *
kd_tidset_create(void)
{
	KdTidSet *set = palloc(sizeof(KdTidSet));

	set->words = NULL;
	set->nrecent = 0;
	return set;
}

static void
absorb_recent(KdTidSet *set)
{
	if (set->words == NULL)
		set->words = words_create(GetMemoryChunkContext(set), 2 * RECENT_TIDS, NULL);
	for (int i = 0; i < set->nrecent; i++)
	{
		bool found;
		TidWord *word = words_insert(set->words, place_of(&set->recent[i]), &found);

		word->bits = (found ? word->bits : 0) | bit_of(&set->recent[i]);
	}
	set->nrecent = 0;
}

void
kd_tidset_add(KdTidSet *set, const ItemPointerData *tid)
{
	if (set->nrecent == RECENT_TIDS)
		absorb_recent(set);
	set->recent[set->nrecent++] = *tid;
}

bool
kd_tidset_has(KdTidSet *set, const ItemPointerData *tid)
{
	TidWord *word;

	absorb_recent(set);
	word = words_lookup(set->words, place_of(tid));
	return word != NULL && (word->bits & bit_of(tid)) != 0;
}
