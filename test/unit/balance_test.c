/*
 * balance_test.c
 *	  The balancer alone, with simulated evaluators.  With V=1, prints the balance that it reaches.
 *
 * The balancer sees samples, as it does in a server.  Its result is judged on other rows.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "partition/balance.h"
#include "unit.h"

#define SRID 4326
#define TOWNS 200
#define ENTRIES 20000
#define ENTRY_WEIGHT 50 /* so they stand for a million */
#define LOOK_SECONDS 0.25
#define ROWS_PER_SLOT 400 /* in each look */
#define ROW_WORK 100
#define QUIET_LOOKS 8

typedef struct World
{
	int nslots;
	Spot (*next_row)(void);
	PartitionMap map;
	Load load;
	Sample *held[MAX_SLOTS];
	bool only_gainers_gain;
} World;

static Spot towns[TOWNS];
static Rect entries[ENTRIES];
static Spot hot_spot;

static Spot
scatter(Spot centre, double deviation)
{
	double radius = deviation * sqrt(-2 * log(1 - random_double(0, 1)));
	double angle = random_double(0, 2 * M_PI);

	return (Spot){centre.x + radius * cos(angle), centre.y + radius * sin(angle)};
}

static Spot
anywhere(void)
{
	return (Spot){random_double(-125, -70), random_double(25, 49)};
}

/* By Zipf's law. */
static Spot
near_a_town(void)
{
	return scatter(towns[(int) pow(TOWNS, random_double(0, 1)) - 1], 0.3);
}

static Spot
mostly_hot(void)
{
	return random_chance(0.8) ? scatter(hot_spot, 0.5) : near_a_town();
}

static Spot
one_spot(void)
{
	return hot_spot;
}

/* Returns how many copies there are of an entry on average, and the share with several. */
static double
survey(World *world, double *replicated)
{
	int copies = 0;

	*replicated = 0;
	memset(world->load.nentries, 0, sizeof(world->load.nentries));
	for (int i = 0; i < ENTRIES; i++)
	{
		SlotSet slots = partition_map_slots(&world->map, SRID, &entries[i]);

		copies += pg_popcount64(slots);
		*replicated += (pg_popcount64(slots) > 1) / (double) ENTRIES;
		for (; slots; slots &= slots - 1)
		{
			int slot = pg_rightmost_one_pos64(slots);

			world->held[slot][world->load.nentries[slot]++] =
				(Sample){entries[i], ENTRY_WEIGHT, .srid = SRID};
		}
	}
	return (double) copies / ENTRIES;
}

static World *
create_world(int nslots, Spot (*next_row)(void))
{
	World *world = palloc0(sizeof(World));
	double replicated;

	world->nslots = nslots;
	world->next_row = next_row;
	world->only_gainers_gain = true;
	partition_map_add_system(&world->map, SRID);
	load_init(&world->load, nslots);
	for (int slot = 0; slot < nslots; slot++)
		world->load.entries[slot] = world->held[slot] = palloc(sizeof(Sample) * ENTRIES);
	survey(world, &replicated);
	return world;
}

static void
adopt(World *world, const Adaptation *adaptation)
{
	double replicated;

	for (int i = 0; i < 500; i++)
	{
		Spot spot = i % 2 ? world->next_row() : anywhere();
		int owner = partition_map_owner(&adaptation->map, SRID, spot);

		world->only_gainers_gain &=
			owner == adaptation->gainer || owner == partition_map_owner(&world->map, SRID, spot);
	}
	world->map = adaptation->map;
	survey(world, &replicated);
}

static void
pass_time(World *world)
{
	load_age(&world->load, LOOK_SECONDS);
	for (int i = 0; i < ROWS_PER_SLOT * world->nslots; i++)
	{
		Spot spot = world->next_row();

		load_add(&world->load, 0, &(Sample){{spot.x, spot.y, spot.x, spot.y}, ROW_WORK, 1, SRID}, 1,
				 0);
	}
}

static bool
step(World *world, bool is_asked)
{
	static Adaptation adaptation;

	if (!balance_step(&world->map, &world->load, is_asked, &adaptation))
		return false;
	adopt(world, &adaptation);
	return true;
}

/* After a second, take steps until there has been none for so many looks; returns their number. */
static int
settle(World *world, int quiet_looks)
{
	int steps = 0;

	for (int i = 0; i < 1 / LOOK_SECONDS; i++)
		pass_time(world);
	for (int quiet = 0; quiet < quiet_looks && steps < 1000; quiet++)
	{
		pass_time(world);
		for (int i = 0; i < world->nslots / 4 && step(world, false); i++)
		{
			steps++;
			quiet = 0;
		}
	}
	return steps;
}

/* The busiest slot's work over the mean. */
static double
imbalance(const World *world)
{
	int rows[MAX_SLOTS] = {0};
	int most = 0;

	for (int i = 0; i < 3000 * world->nslots; i++)
	{
		int slot = partition_map_owner(&world->map, SRID, world->next_row());

		rows[slot]++;
		most = Max(most, rows[slot]);
	}
	return most / 3000.0;
}

static void
check_settling(World *world, const char *name)
{
	int steps = settle(world, QUIET_LOOKS);
	double ratio = imbalance(world);
	double replicated;
	double copies = survey(world, &replicated);

	diag("%d slots, %s: %d steps, busiest %.2f of the mean, %d partitions, %.1f%% of entries "
		 "replicated, %.2f copies",
		 world->nslots, name, steps, ratio, world->map.npartitions, 100 * replicated, copies);
	ok(ratio < 1.3 && steps <= 2 * world->nslots && world->only_gainers_gain,
	   "%d slots, %s: it settles in balance", world->nslots, name);
}

static void
test_moving(int nslots, int moves)
{
	World *world = create_world(nslots, mostly_hot);

	for (int i = 0; i <= moves; i++)
	{
		for (int n = 0; nslots < 10 && n < 10 / LOOK_SECONDS; n++)
			pass_time(world);
		hot_spot = towns[i];
		check_settling(world, i == 0 ? "a hot spot" : "the spot has moved");
	}
	ok(world->map.npartitions <= 7 * nslots, "%d slots: merges keep the map small", nslots);
}

static void
test_restraint(void)
{
	World *world = create_world(4, near_a_town);

	settle(world, 100);
	ok(settle(world, 200) == 0, "a steady load causes no steps");

	world = create_world(4, one_spot);
	ok(settle(world, QUIET_LOOKS) == 0, "nor does work that no cut can divide");
	ok(step(world, true) && step(world, true) && step(world, true) && !step(world, true) &&
		   partition_map_owners(&world->map, SRID) == 15,
	   "asked to, it gives each slot a share all the same");

	world = create_world(MAX_SLOTS, anywhere);
	memset(world->load.nentries, 0, sizeof(world->load.nentries));
	for (int i = 1; i < MAX_SLOTS && step(world, true); i++)
		memset(world->load.nentries, 0, sizeof(world->load.nentries));
	ok(partition_map_owners(&world->map, SRID) == EVERY_SLOT, "also when it knows nothing");
}

/* A slot that has twice the others' work in pipelines of its own should get no rows. */
static void
test_pinned(void)
{
	World *world = create_world(4, anywhere);

	for (int i = 0; i < 40; i++)
	{
		pass_time(world);
		load_add(&world->load, 2, NULL, 0, 4 * ROWS_PER_SLOT * ROW_WORK / 2.0);
		(void) step(world, false);
	}
	ok(partition_map_owners(&world->map, SRID) == (SLOT_BIT(0) | SLOT_BIT(1) | SLOT_BIT(3)),
	   "work that cannot move counts against its slot");
}

void
unit_main(void)
{
	for (int i = 0; i < TOWNS; i++)
		towns[i] = anywhere();
	for (int i = 0; i < ENTRIES; i++)
	{
		Spot centre = near_a_town();
		double half = random_double(0.005, 0.05);

		entries[i] = (Rect){centre.x - half, centre.y - half, centre.x + half, centre.y + half};
	}
	check_settling(create_world(MAX_SLOTS, anywhere), "uniform");
	check_settling(create_world(MAX_SLOTS, near_a_town), "towns");
	test_moving(MAX_SLOTS, 3);
	test_moving(4, 15);
	check_settling(create_world(7, near_a_town), "towns");
	test_restraint();
	test_pinned();
}
