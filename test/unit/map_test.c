/*
 * map_test.c
 *	  The partition map, against a plain list of its partitions; and samples.
 */
#include "postgres.h"

#include "partition/sample.h"
#include "unit.h"

#define SRID 4326
#define SLOTS 7

static PartitionMap map;
static Partition partitions[MAX_PARTITIONS];

/* Often exactly on a cut, sometimes infinite. */
static double
random_coordinate(void)
{
	if (random_chance(0.05))
		return random_chance(0.5) ? INFINITY : -INFINITY;
	return random_chance(0.5) ? random_int(-20, 20) : random_double(-25, 25);
}

static Rect
random_rect(void)
{
	Rect rect = RECT_NOWHERE;

	for (int i = random_int(1, 2); i > 0; i--)
		rect_include(&rect, random_coordinate(), random_coordinate());
	return rect;
}

static void
change_at_random(void)
{
	const Partition *partition =
		&partitions[random_int(0, partition_map_list(&map, partitions) - 1)];
	NodeKind cut = random_chance(0.5) ? NODE_CUT_X : NODE_CUT_Y;
	const Rect *bounds = &partition->bounds;
	double at = random_int(-20, 20);

	if (random_chance(0.02) && partition->parent >= 0)
		partition_map_assign(&map, partition->parent, random_int(0, SLOTS - 1));
	else if (map.npartitions < MAX_PARTITIONS &&
			 at > (cut == NODE_CUT_X ? bounds->xmin : bounds->ymin) &&
			 at < (cut == NODE_CUT_X ? bounds->xmax : bounds->ymax))
		partition_map_split(&map, partition->node, cut, at);
	else
		partition_map_assign(&map, partition->node, random_int(0, SLOTS - 1));
}

/* A partition has its low edges, and its high ones only at infinity. */
static SlotSet
slots_by_list(const Rect *rect, int count)
{
	SlotSet slots = 0;

	for (const Partition *p = partitions; p < partitions + count; p++)
		if (p->srid == SRID && rect->xmax >= p->bounds.xmin && rect->ymax >= p->bounds.ymin &&
			(rect->xmin < p->bounds.xmax || isinf(p->bounds.xmax)) &&
			(rect->ymin < p->bounds.ymax || isinf(p->bounds.ymax)))
			slots |= SLOT_BIT(p->slot);
	return slots;
}

/* Does the other map give out the plane as the list does? */
static bool
agrees_with_list(const PartitionMap *other)
{
	int count = partition_map_list(&map, partitions);
	bool agrees = count == map.npartitions &&
				  partition_map_owners(other, SRID) == slots_by_list(&RECT_EVERYWHERE, count);

	for (int i = 0; i < 50; i++)
	{
		Rect rect = random_rect();
		Rect corner = {rect.xmin, rect.ymin, rect.xmin, rect.ymin};

		agrees &= partition_map_slots(other, SRID, &rect) == slots_by_list(&rect, count) &&
				  SLOT_BIT(partition_map_owner(other, SRID, (Spot){rect.xmin, rect.ymin})) ==
					  slots_by_list(&corner, count);
	}
	return agrees;
}

static void
test_changes(void)
{
	static PartitionMap copy;
	static double codes[MAX_MAP_CODES];
	bool routes = true;
	bool tidies = true;
	bool decodes = true;
	int most = 0;

	ok(partition_map_slots(&map, SRID, &RECT_EVERYWHERE) == SLOT_BIT(0),
	   "an unknown system belongs to the first slot");
	ok(partition_map_add_system(&map, SRID) && partition_map_add_system(&map, 0) &&
		   !partition_map_add_system(&map, SRID),
	   "a system is added once");
	for (int i = 0; i < 300; i++)
	{
		for (int n = 0; n < 50; n++)
			change_at_random();
		most = Max(most, map.npartitions);
		routes &= agrees_with_list(&map);
		copy = map;
		partition_map_tidy(&copy);
		tidies &= agrees_with_list(&copy);
		memset(&copy, 0, sizeof(copy));
		partition_map_decode(&copy, SRID, codes, partition_map_encode(&map, map.systems, codes),
							 SLOTS);
		decodes &= agrees_with_list(&copy);
	}
	ok(routes, "rectangles and points go to the partitions they touch, of up to %d", most);
	ok(tidies, "tidying alters no ownership");
	ok(decodes, "a tree comes back from its codes");
}

static void
test_damaged_codes(void)
{
	static double codes[2 * MAX_MAP_CODES];
	bool is_valid = true;

	for (int i = 0; i < 200; i++)
	{
		double cuts = random_double(0.3, 1);

		for (size_t n = 0; n < lengthof(codes); n += 2)
		{
			codes[n] = random_chance(cuts) ? NODE_CUT_X : random_int(0, 4);
			codes[n + 1] = random_chance(0.001) ? NAN : 4 * random_coordinate();
		}
		memset(&map, 0, sizeof(map));
		partition_map_decode(&map, SRID, codes, random_int(0, lengthof(codes)), 3);
		is_valid &= partition_map_list(&map, partitions) == map.npartitions &&
					partition_map_slots(&map, SRID, &RECT_EVERYWHERE) < SLOT_BIT(3);
	}
	ok(is_valid, "any numbers decode to a map of the slots there are");
}

/* Two spots take turns, which would fool a sampler that takes every nth. */
static void
test_samples(void)
{
	SampleSet set;
	double weights[2] = {0};

	samples_init(&set, 2048);
	for (int i = 0; i < 1000000; i++)
		samples_add(&set, &(Sample){.weight = i % 2 ? 3 : 1, .rows = 1, .srid = i % 2}, 1);
	for (int i = 0; i < set.count; i++)
		weights[set.items[i].srid] += set.items[i].weight;
	ok(weights[0] + weights[1] == 2000000, "a sample keeps the whole weight");
	ok(fabs(weights[0] / 2000000 - 0.25) < 0.06, "and its distribution: %.3f for 0.25",
	   weights[0] / 2000000);
}

void
unit_main(void)
{
	test_changes();
	test_damaged_codes();
	test_samples();
}
