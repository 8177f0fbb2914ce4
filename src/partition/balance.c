/*
 * balance.c
 *	  Decides whether the partition map should change, and how.
 *
 * A step gives work from the costliest slot, the donor, to the cheapest, the gainer.  If the two
 * have enough for k slots between them, the gainer ends with that of k / 2, rounded down.  So a hot
 * spot reaches n slots in n - 1 steps whatever n is, where halving would leave thirds uneven.  The
 * same step merges the cheapest pair of siblings, so that the map does not grow as the load moves.
 */
#include "postgres.h"

#include <float.h>

#include "partition/balance.h"
#include "partition/cut.h"

/* A slot is overloaded above this many times the mean, plus the error of sampling. */
#define TOLERANCE 1.1
#define STANDARD_ERRORS 2.0

/* A step must relieve the donor of this share. */
#define MIN_RELIEF 0.05

/* Below this share of the mean a slot is idle, and a pair of partitions is cheap. */
#define NEGLIGIBLE 0.1

/* Work a second, below which nothing is worth moving. */
#define MIN_RATE 1000.0

/* A step must earn back its cost in so many seconds.  The gainer looks at every entry there is. */
#define HORIZON 300.0
#define COST_OF_START 30000.0
#define COST_OF_ENTRY 2.0

/* With this many partitions for each slot, a pair is merged although neither is the gainer's. */
#define CROWDED 3

typedef struct Balancer
{
	const Load *load;
	const PartitionMap *map;
	Partition partitions[MAX_PARTITIONS];
	int npartitions;
	LoadTally recent;
	LoadTally lasting;
	int gainer;
	bool gainer_owns; /* any partition */

	/* the step that is being tried */
	Adaptation *adaptation;
	bool is_taken[MAX_MAP_NODES];
} Balancer;

static int
count_owned(const Balancer *balancer, int slot)
{
	int count = 0;

	for (int i = 0; i < balancer->npartitions; i++)
		count += balancer->partitions[i].slot == slot;
	return count;
}

/* Of slots with no work at all, the one with the least to load. */
static int
cheapest_slot(const Balancer *balancer)
{
	const double *work = balancer->recent.of_slot;
	int best = 0;

	for (int slot = 1; slot < balancer->load->nslots; slot++)
		if (work[slot] < work[best] ||
			(work[slot] == work[best] && count_owned(balancer, slot) < count_owned(balancer, best)))
			best = slot;
	return best;
}

static int
costliest_slot(const Balancer *balancer, SlotSet others)
{
	int best = -1;

	for (int slot = 0; slot < balancer->load->nslots; slot++)
		if (!(others & SLOT_BIT(slot)) &&
			(best < 0 || balancer->recent.of_slot[slot] > balancer->recent.of_slot[best]))
			best = slot;
	return best;
}

static bool
is_overloaded(const LoadTally *tally, int slot)
{
	return tally->of_slot[slot] >
		   TOLERANCE * tally->mean + STANDARD_ERRORS * sqrt(tally->variance[slot]);
}

static void
begin_step(Balancer *balancer)
{
	balancer->adaptation->gainer = balancer->gainer;
	balancer->adaptation->nmoves = 0;
	balancer->adaptation->map = *balancer->map;
	memset(balancer->is_taken, 0, sizeof(balancer->is_taken));
}

static void
note_move(Balancer *balancer, const Partition *partition, Rect bounds, bool is_split)
{
	Adaptation *adaptation = balancer->adaptation;

	balancer->is_taken[partition->node] = true;
	if (partition->slot != balancer->gainer)
		adaptation->moves[adaptation->nmoves++] =
			(Move){is_split, partition->slot, partition->srid, bounds,
				   load_entries_in(balancer->load, partition->slot, partition->srid, &bounds)};
}

static void
take_whole(Balancer *balancer, const Partition *partition)
{
	note_move(balancer, partition, partition->bounds, false);
	partition_map_assign(&balancer->adaptation->map, partition->node, balancer->gainer);
}

static void
take_side(Balancer *balancer, const Partition *partition, const Cut *cut)
{
	PartitionMap *map = &balancer->adaptation->map;
	const MapNode *node = &map->nodes[partition->node];

	note_move(balancer, partition, rect_cut(partition->bounds, cut->kind, cut->at, cut->high),
			  true);
	partition_map_split(map, partition->node, cut->kind, cut->at);
	partition_map_assign(map, cut->high ? node->high : node->low, balancer->gainer);
}

static const Partition *
costliest_partition(const Balancer *balancer, int slot, const bool *is_tried)
{
	const double *work = balancer->recent.work;
	const Partition *best = NULL;

	for (int i = 0; i < balancer->npartitions; i++)
	{
		const Partition *partition = &balancer->partitions[i];

		if (partition->slot == slot && !is_tried[partition->node] && work[partition->node] > 0 &&
			(!best || work[partition->node] > work[best->node]))
			best = partition;
	}
	return best;
}

/* Take about this much work from a slot; returns how much it was.  Leaves room for a merge. */
static double
take_work(Balancer *balancer, int donor, double wanted)
{
	Adaptation *adaptation = balancer->adaptation;
	bool is_tried[MAX_MAP_NODES] = {0};
	const Partition *partition;
	double left = wanted;

	while (left > NEGLIGIBLE * wanted && adaptation->nmoves < MAX_MOVES - 2 &&
		   (partition = costliest_partition(balancer, donor, is_tried)))
	{
		double work = balancer->recent.work[partition->node];
		Cut cut;

		is_tried[partition->node] = true;
		if (work <= left + NEGLIGIBLE * wanted)
		{
			take_whole(balancer, partition);
			left -= work;
		}
		else if (adaptation->map.npartitions < MAX_PARTITIONS &&
				 cut_by_work(balancer->load, partition, left, &cut) && cut.weight < 2 * left)
		{
			take_side(balancer, partition, &cut);
			left -= cut.weight;
		}
	}
	return wanted - left;
}

/* Its work over a slot's mean.  A place that was hot a moment ago may well be so again. */
static double
share_of(const Balancer *balancer, const Partition *partition)
{
	return Max(balancer->recent.work[partition->node] / Max(balancer->recent.mean, DBL_MIN),
			   balancer->lasting.work[partition->node] / Max(balancer->lasting.mean, DBL_MIN));
}

/* The share that a merge would add to the gainer's; infinite if these two are not to be merged. */
static double
cost_of_merge(const Balancer *balancer, const Partition *low, const Partition *high)
{
	bool is_crowded = balancer->npartitions >= CROWDED * balancer->load->nslots;

	if (low->parent < 0 || low->parent != high->parent || balancer->is_taken[low->node] ||
		balancer->is_taken[high->node] ||
		(!is_crowded && low->slot != balancer->gainer && high->slot != balancer->gainer))
		return INFINITY;
	return (low->slot == balancer->gainer ? 0 : share_of(balancer, low)) +
		   (high->slot == balancer->gainer ? 0 : share_of(balancer, high));
}

static void
merge_cheapest_pair(Balancer *balancer)
{
	double least = NEGLIGIBLE;
	const Partition *pair = NULL;

	for (int i = 1; i < balancer->npartitions; i++)
	{
		double cost =
			cost_of_merge(balancer, &balancer->partitions[i - 1], &balancer->partitions[i]);

		if (cost > least)
			continue;
		least = cost;
		pair = &balancer->partitions[i - 1];
	}
	if (!pair || balancer->npartitions < balancer->load->nslots)
		return;
	take_whole(balancer, &pair[0]);
	take_whole(balancer, &pair[1]);
}

static double
cost_of_step(const Load *load, const PartitionMap *map)
{
	double cost = COST_OF_START;

	for (int slot = 0; slot < load->nslots; slot++)
		cost += COST_OF_ENTRY * (load_entries(load, slot) - load_stale_entries(load, map, slot));
	return cost;
}

static bool
relieve(Balancer *balancer, int donor, bool is_asked)
{
	const LoadTally *recent = &balancer->recent;
	double from = recent->of_slot[donor];
	double to = recent->of_slot[balancer->gainer];
	bool is_idle = to < NEGLIGIBLE * recent->mean;
	double shares = Max(2, round((from + to) / recent->mean));
	double moved;
	double relief;

	if (!(is_asked && is_idle) && !is_overloaded(recent, donor))
		return false;
	if (!is_asked && from / RECENT_MEMORY < MIN_RATE)
		return false;
	begin_step(balancer);
	moved = take_work(balancer, donor, (from + to) * floor(shares / 2) / shares - to);
	relief = from - Max(from - moved, to + moved);
	if (relief < MIN_RELIEF * from || (!is_idle && relief / RECENT_MEMORY * HORIZON <
													   cost_of_step(balancer->load, balancer->map)))
		return false;
	merge_cheapest_pair(balancer);
	return true;
}

/* Halve the partition with the most entries; of equals, one of those that were cut least often. */
static bool
share_blindly(Balancer *balancer)
{
	const Partition *best = NULL;
	double most = 0;
	Cut cut;

	for (int i = 0; i < balancer->npartitions; i++)
	{
		const Partition *partition = &balancer->partitions[i];
		double entries =
			load_entries_in(balancer->load, partition->slot, partition->srid, &partition->bounds);

		if (best && (entries < most || (entries == most && partition->id > best->id)))
			continue;
		best = partition;
		most = entries;
	}
	if (!best || balancer->npartitions == MAX_PARTITIONS ||
		!cut_blindly(balancer->load, best, &cut))
		return false;
	begin_step(balancer);
	take_side(balancer, best, &cut);
	return true;
}

static bool
find_step(Balancer *balancer, bool is_asked)
{
	SlotSet tried = SLOT_BIT(balancer->gainer);
	int donor;

	while ((donor = costliest_slot(balancer, tried)) >= 0 &&
		   balancer->recent.of_slot[donor] > balancer->recent.mean)
	{
		if (relieve(balancer, donor, is_asked))
			return true;
		tried |= SLOT_BIT(donor);
	}
	return is_asked && !balancer->gainer_owns && share_blindly(balancer);
}

bool
balance_step(const PartitionMap *map, const Load *load, bool is_asked, Adaptation *adaptation)
{
	Balancer *balancer = palloc(sizeof(Balancer));
	bool found;

	balancer->load = load;
	balancer->map = map;
	balancer->adaptation = adaptation;
	balancer->npartitions = partition_map_list(map, balancer->partitions);
	load_tally(load, &load->recent, map, &balancer->recent);
	load_tally(load, &load->lasting, map, &balancer->lasting);
	balancer->gainer = cheapest_slot(balancer);
	balancer->gainer_owns = count_owned(balancer, balancer->gainer) > 0;
	found = find_step(balancer, is_asked);
	if (found)
		partition_map_tidy(&adaptation->map);
	adaptation->overloaded = 0;
	for (int slot = 0; slot < load->nslots; slot++)
		if (is_overloaded(&balancer->recent, slot))
			adaptation->overloaded |= SLOT_BIT(slot);
	pfree(balancer);
	return found;
}
