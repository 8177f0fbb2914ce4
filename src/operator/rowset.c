/*
 * rowset.c
 *	  A set of images, packed tightly.
 *
 * A million subscriptions live here, and palloc would round each up to a power of two.  So small
 * members are cut from blocks, and reused through a free list for each size.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/large.h"
#include "operator/rowset.h"

#define MAX_SMALL_UNITS 64
#define MIN_BLOCK 1024
#define PREFETCHED_BYTES 64

/* Stands for the image that is being looked for. */
#define SOUGHT PG_INT32_MAX

typedef struct Bucket
{
	uint32 hash;
	uint32 id : 31;
	uint32 status : 1;
} Bucket;

/* An unused id holds the next such, doubled and plus one, which no pointer is. */
typedef union Place
{
	Member *member;
	intptr_t vacancy;
} Place;

struct RowSet
{
	MemoryContext context;
	struct buckets_hash *buckets;
	const Image *sought;
	Place *places;
	int32 limit;
	int32 capacity;
	int32 first_vacant;
	char *block;
	Size block_left;
	Size in_blocks;
	void *free_lists[MAX_SMALL_UNITS + 1];
};

static inline const Image *
image_of(const RowSet *set, uint32 id)
{
	return id == SOUGHT ? set->sought : member_image(set->places[id].member);
}

#define SH_PREFIX buckets
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE uint32
#define SH_KEY id
#define SH_HASH_KEY(table, key) image_hash(image_of((table)->private_data, key))
#define SH_EQUAL(table, a, b)                                                                      \
	image_equal(image_of((table)->private_data, a), image_of((table)->private_data, b))
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) (bucket)->hash
#define SH_USE_NONDEFAULT_ALLOCATOR
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static inline void *
buckets_allocate(buckets_hash *type, Size size)
{
	return memset(large_allocate(type->ctx, size), 0, size);
}

static inline void
buckets_free(buckets_hash *type, void *pointer)
{
	pfree(pointer);
}

RowSet *
rowset_create(MemoryContext context)
{
	RowSet *set = MemoryContextAllocZero(context, sizeof(RowSet));

	set->context = context;
	set->buckets = buckets_create(context, 4, set);
	set->capacity = 4;
	set->places = MemoryContextAlloc(context, sizeof(Place) * set->capacity);
	set->first_vacant = NO_MEMBER;
	return set;
}

static Member *
allocate(RowSet *set, Size units)
{
	Size size = units * MAXIMUM_ALIGNOF;
	void *chunk;

	if (units > MAX_SMALL_UNITS)
		return MemoryContextAllocHuge(set->context, size);
	if (set->free_lists[units])
	{
		chunk = set->free_lists[units];
		set->free_lists[units] = *(void **) chunk;
		return chunk;
	}
	if (set->block_left < size)
	{
		set->block_left = large_next_block(set->in_blocks, MIN_BLOCK);
		set->block = large_allocate(set->context, set->block_left);
		set->in_blocks += set->block_left;
	}
	chunk = set->block;
	set->block += size;
	set->block_left -= size;
	return chunk;
}

static int32
take_id(RowSet *set)
{
	int32 id = set->first_vacant;

	if (id != NO_MEMBER)
	{
		set->first_vacant = (int32) (set->places[id].vacancy >> 1);
		return id;
	}
	if (set->limit == set->capacity)
	{
		if (set->capacity > SOUGHT / 2)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("query needs more than %d rows of one table in memory", set->capacity));
		set->places = repalloc_huge(set->places, sizeof(Place) * 2 * set->capacity);
		set->capacity *= 2;
		(void) large_advise(set->places, sizeof(Place) * set->capacity);
	}
	return set->limit++;
}

int32
rowset_find(RowSet *set, const Image *image)
{
	const Bucket *bucket;

	set->sought = image;
	bucket = buckets_lookup(set->buckets, SOUGHT);
	return bucket ? (int32) bucket->id : NO_MEMBER;
}

int32
rowset_add(RowSet *set, const Image *image, const void *bytes, Size size)
{
	Size units = (sizeof(Member) + image->size + MAXALIGN(size)) / MAXIMUM_ALIGNOF;
	Member *member = allocate(set, units);
	int32 id = take_id(set);
	bool found;

	*member = (Member){.units = units};
	memcpy(member + 1, image, image->size);
	if (bytes)
		memcpy(member_bytes(member), bytes, size);
	else
		memset(member_bytes(member), 0, size);
	set->places[id].member = member;
	(void) buckets_insert(set->buckets, id, &found);
	Assert(!found);
	return id;
}

void
rowset_remove(RowSet *set, int32 id)
{
	Member *member = set->places[id].member;
	uint32 units = member->units;

	(void) buckets_delete(set->buckets, id);
	set->places[id].vacancy = (intptr_t) set->first_vacant * 2 + 1;
	set->first_vacant = id;
	if (units > MAX_SMALL_UNITS)
		pfree(member);
	else
	{
		*(void **) member = set->free_lists[units];
		set->free_lists[units] = member;
	}
}

int32
rowset_count(const RowSet *set)
{
	return (int32) set->buckets->members;
}

int32
rowset_limit(const RowSet *set)
{
	return set->limit;
}

Member *
rowset_member(const RowSet *set, int32 id)
{
	return set->places[id].vacancy & 1 ? NULL : set->places[id].member;
}

void
rowset_expect(const RowSet *set, int32 id)
{
	__builtin_prefetch(&set->places[id]);
}

void
rowset_prefetch(const RowSet *set, int32 id)
{
	__builtin_prefetch(set->places[id].member);
	__builtin_prefetch((const char *) set->places[id].member + PREFETCHED_BYTES);
}
