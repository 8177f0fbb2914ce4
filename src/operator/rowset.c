/*
 * rowset.c
 *	  A set of images, packed tightly.
 *
 * A million subscriptions live here, and palloc would round each up to a power of two.  So small
 * members are cut from blocks, and reused through a free list for each size.  For the same reason
 * the hash table, with linear probing, is no simplehash: its buckets have half the size.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/large.h"
#include "operator/rowset.h"

#define MAX_SMALL_UNITS 64
#define MIN_BLOCK 1024
#define PREFETCHED_BYTES 64
#define LOOKAHEAD 16

/*
 * A bucket has a member's id plus one in the bits of the mask, or is 0.  The highest bits have its
 * distance from the bucket that its hash names, and the rest are bits of that hash.
 */
typedef uint32 Bucket;

#define DISTANCE_SHIFT 28
#define FAR 15 /* stands for any greater distance too */
#define MIN_BUCKETS 8
#define MAX_BUCKETS (1U << DISTANCE_SHIFT)

/* An unused id holds the next such, doubled and plus one, which no pointer is. */
typedef union Place
{
	Member *member;
	intptr_t vacancy;
} Place;

struct RowSet
{
	MemoryContext context;
	Bucket *buckets;
	uint32 mask; /* their number, less one */
	int32 count;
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
image_in(const RowSet *set, Bucket bucket)
{
	return member_image(set->places[(bucket & set->mask) - 1].member);
}

/* What the bucket of a member with this hash has at a position, but for the id. */
static inline Bucket
mark_at(const RowSet *set, uint32 hash, uint32 position)
{
	return Min((position - hash) & set->mask, FAR) << DISTANCE_SHIFT |
		   (hash & ~set->mask & (MAX_BUCKETS - 1));
}

static void
enter_id(RowSet *set, int32 id)
{
	uint32 hash = image_hash(member_image(set->places[id].member));
	uint32 position = hash & set->mask;

	while (set->buckets[position] != 0)
		position = (position + 1) & set->mask;
	set->buckets[position] = mark_at(set, hash, position) | (id + 1);
}

/* Empty the member's bucket, and move up those that had to pass it. */
static void
withdraw_id(RowSet *set, int32 id)
{
	Bucket *buckets = set->buckets;
	uint32 hole = image_hash(member_image(set->places[id].member)) & set->mask;

	while ((buckets[hole] & set->mask) != (uint32) id + 1)
		hole = (hole + 1) & set->mask;
	for (uint32 i = (hole + 1) & set->mask; buckets[i] != 0; i = (i + 1) & set->mask)
	{
		uint32 step = (i - hole) & set->mask;
		uint32 distance = buckets[i] >> DISTANCE_SHIFT;

		if (distance == FAR)
			distance = (i - image_hash(image_in(set, buckets[i]))) & set->mask;
		if (distance < step)
			continue;
		buckets[hole] =
			Min(distance - step, FAR) << DISTANCE_SHIFT | (buckets[i] & (MAX_BUCKETS - 1));
		hole = i;
	}
	buckets[hole] = 0;
}

/* All ids are in use, and so many fill five eighths of the buckets. */
static void
grow(RowSet *set)
{
	Size nbuckets = Max(2 * ((Size) set->mask + 1), MIN_BUCKETS);
	Size capacity = nbuckets / 8 * 5;
	Bucket *buckets;

	if (nbuckets > MAX_BUCKETS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("query needs more than %d rows of one table in memory", set->capacity));
	set->places = set->places ? repalloc_huge(set->places, sizeof(Place) * capacity)
							  : MemoryContextAlloc(set->context, sizeof(Place) * capacity);
	(void) large_advise(set->places, sizeof(Place) * capacity);
	buckets = large_allocate(set->context, sizeof(Bucket) * nbuckets);
	if (set->buckets)
		pfree(set->buckets);
	set->buckets = memset(buckets, 0, sizeof(Bucket) * nbuckets);
	set->mask = nbuckets - 1;
	set->capacity = (int32) capacity;
	for (int32 id = 0; id < set->limit; id++)
	{
		if (id + LOOKAHEAD < set->limit)
			prefetch(
				&buckets[image_hash(member_image(set->places[id + LOOKAHEAD].member)) & set->mask]);
		enter_id(set, id);
	}
}

RowSet *
rowset_create(MemoryContext context)
{
	RowSet *set = MemoryContextAllocZero(context, sizeof(RowSet));

	set->context = context;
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
		grow(set);
	return set->limit++;
}

int32
rowset_find(RowSet *set, const Image *image)
{
	uint32 hash;

	if (set->count == 0)
		return NO_MEMBER;
	hash = image_hash(image);
	for (uint32 i = hash & set->mask; set->buckets[i] != 0; i = (i + 1) & set->mask)
		if ((set->buckets[i] & ~set->mask) == mark_at(set, hash, i) &&
			image_equal(image_in(set, set->buckets[i]), image))
			return (int32) (set->buckets[i] & set->mask) - 1;
	return NO_MEMBER;
}

int32
rowset_add(RowSet *set, const Image *image, const void *bytes, Size size)
{
	Size units = (sizeof(Member) + image->size + MAXALIGN(size)) / MAXIMUM_ALIGNOF;
	Member *member = allocate(set, units);
	int32 id = take_id(set);

	Assert(rowset_find(set, image) == NO_MEMBER);
	*member = (Member){.units = units};
	memcpy(member + 1, image, image->size);
	if (bytes)
		memcpy(member_bytes(member), bytes, size);
	else
		memset(member_bytes(member), 0, size);
	set->places[id].member = member;
	enter_id(set, id);
	set->count++;
	return id;
}

void
rowset_remove(RowSet *set, int32 id)
{
	Member *member = set->places[id].member;
	uint32 units = member->units;

	withdraw_id(set, id);
	set->count--;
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
	return set->count;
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
	prefetch(&set->places[id]);
}

void
rowset_prefetch(const RowSet *set, int32 id)
{
	prefetch(set->places[id].member);
	prefetch((const char *) set->places[id].member + PREFETCHED_BYTES);
}
