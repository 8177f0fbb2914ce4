/*
 * map_test.c
 *	  The partition map.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "partition/map.h"
#include "unit.h"

#define TRIALS 2000

static const Rect world = {-180, -90, 180, 90};

static SlotSet
slots_at(const PartitionMap *map, double x, double y)
{
	return partition_map_slots(map, &(Rect){x, y, x, y});
}

static SlotSet
all_slots(int nslots)
{
	return ~UINT64CONST(0) >> (MAX_SLOTS - nslots);
}

/* Often exactly on a cut, sometimes outside the extent or infinite. */
static double
random_coordinate(void)
{
	if (random_chance(0.05))
		return random_chance(0.5) ? INFINITY : -INFINITY;
	return random_chance(0.5) ? 7.5 * random_int(-30, 30) : random_double(-200, 200);
}

static Rect
random_rect_around(double x, double y)
{
	Rect rect = {x, y, x, y};

	for (int i = random_int(0, 2); i > 0; i--)
		rect_include(&rect, random_coordinate(), random_coordinate());
	return rect;
}

/* Does a point have one slot, which every rectangle around it has too? */
static bool
routes_soundly(const PartitionMap *map, int nslots)
{
	for (int i = 0; i < TRIALS; i++)
	{
		double x = random_coordinate();
		double y = random_coordinate();
		Rect rect = random_rect_around(x, y);
		SlotSet owner = slots_at(map, x, y);
		SlotSet touched = partition_map_slots(map, &rect);

		if (pg_popcount64(owner) != 1 || !(touched & owner) || (touched & ~all_slots(nslots)))
			return false;
	}
	return true;
}

/* Does each slot get its share of a fine grid over the extent, within a tenth? */
static bool
shares_evenly(const PartitionMap *map, int nslots)
{
	int counts[MAX_SLOTS] = {0};

	for (int x = -360; x < 360; x++)
		for (int y = -180; y < 180; y++)
			counts[pg_rightmost_one_pos64(slots_at(map, x / 2.0 + 0.25, y / 2.0 + 0.25))]++;
	for (int slot = 0; slot < nslots; slot++)
		if (fabs(counts[slot] * nslots / (720.0 * 360) - 1) > 0.1)
			return false;
	return true;
}

static void
test_slots(int nslots)
{
	PartitionMap *made = partition_map_create(&world, nslots);
	PartitionMap *map = palloc(partition_map_size(made));

	/* A copy must do without the original. */
	memcpy(map, made, partition_map_size(made));
	pfree(made);

	ok(routes_soundly(map, nslots), "%d slots: a point has one, shared by what holds it", nslots);
	ok(shares_evenly(map, nslots), "%d slots: equal shares", nslots);
	ok(partition_map_slots(map, &RECT_EVERYWHERE) == all_slots(nslots),
	   "%d slots: everywhere touches all", nslots);
}

static void
test_cuts(void)
{
	PartitionMap *map = partition_map_create(&world, 2);

	ok(slots_at(map, 0, 0) == SLOT_BIT(1), "a cut belongs to its high side");
	ok(partition_map_slots(map, &(Rect){0, -9, 9, 9}) == SLOT_BIT(1), "also as a low edge");
	ok(partition_map_slots(map, &(Rect){-9, -9, 0, 9}) == all_slots(2), "and as a high edge");
	ok(partition_map_slots(map, &(Rect){-INFINITY, -INFINITY, -1, INFINITY}) == SLOT_BIT(0),
	   "a half plane touches only its side");
}

static void
create_with(void *nslots)
{
	partition_map_create(&world, *(int *) nslots);
}

void
unit_main(void)
{
	static const int sizes[] = {1, 2, 3, 4, 7, 16, 63, MAX_SLOTS};

	for (int i = 0; i < lengthof(sizes); i++)
		test_slots(sizes[i]);
	test_cuts();

	ok(routes_soundly(partition_map_create(&RECT_EVERYWHERE, 5), 5), "an infinite extent");
	ok(routes_soundly(partition_map_create(&(Rect){0, 0, 0, 0}, 5), 5), "an extent of one point");
	ok(unit_error_of(create_with, &(int){0}) != NULL, "no slots are refused");
	ok(unit_error_of(create_with, &(int){MAX_SLOTS + 1}) != NULL, "too many slots are refused");
}
