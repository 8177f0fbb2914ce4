/*
 * cut.c
 *	  Chooses where to cut a partition.
 *
 * Each axis and side has one best cut for the weight that is wanted.  Of those four, the one is
 * taken that comes nearest to it, and leaves the fewest entries on both sides.
 */
#include "postgres.h"

#include "partition/cut.h"

/* What counts against a cut, beside its error as a share of the weight that is wanted. */
#define STRADDLING_PENALTY 1.0 /* for each share of the entries that both sides need */
#define MOVING_PENALTY 0.02	   /* for each share that is given away */
#define SLIVER_PENALTY 0.03	   /* for cutting along the longer side */

typedef struct Mass
{
	Spot spot;
	double weight;
} Mass;

typedef struct Masses
{
	Mass *items;
	int count;
	double total;
} Masses;

static double
coordinate(const Mass *mass, NodeKind kind)
{
	return kind == NODE_CUT_X ? mass->spot.x : mass->spot.y;
}

static int
compare_masses(const void *a, const void *b, void *kind)
{
	double left = coordinate(a, *(NodeKind *) kind);
	double right = coordinate(b, *(NodeKind *) kind);

	return (left > right) - (left < right);
}

/* The middles of the samples that are in the partition. */
static Masses
gather(const Sample *samples, int count, const Partition *partition)
{
	Masses masses = {palloc(sizeof(Mass) * count)};
	const Rect *bounds = &partition->bounds;

	for (const Sample *sample = samples; sample < samples + count; sample++)
	{
		Spot spot = {sample->rect.xmin / 2 + sample->rect.xmax / 2,
					 sample->rect.ymin / 2 + sample->rect.ymax / 2};

		if (sample->srid != partition->srid || !(spot.x >= bounds->xmin && spot.x < bounds->xmax) ||
			!(spot.y >= bounds->ymin && spot.y < bounds->ymax))
			continue;
		masses.items[masses.count++] = (Mass){spot, sample->weight};
		masses.total += sample->weight;
	}
	return masses;
}

/* The masses are sorted along the cut's axis. */
static bool
place_cut(const Masses *masses, double wanted, Cut *cut)
{
	double below = 0;
	bool found = false;

	for (int i = 1; i < masses->count; i++)
	{
		double before = coordinate(&masses->items[i - 1], cut->kind);
		double after = coordinate(&masses->items[i], cut->kind);
		double middle = before / 2 + after / 2;
		double weight;

		below += masses->items[i - 1].weight;
		weight = cut->high ? masses->total - below : below;
		if (before == after || (found && fabs(weight - wanted) >= fabs(cut->weight - wanted)))
			continue;
		cut->at = middle > before ? middle : after;
		cut->weight = weight;
		found = true;
	}
	return found;
}

static double
entry_penalty(const Load *load, const Partition *partition, const Cut *cut)
{
	Rect given = rect_cut(partition->bounds, cut->kind, cut->at, cut->high);
	Rect kept = rect_cut(partition->bounds, cut->kind, cut->at, !cut->high);
	double all = load_entries_in(load, partition->slot, partition->srid, &partition->bounds);
	double moved = load_entries_in(load, partition->slot, partition->srid, &given);
	double both = moved + load_entries_in(load, partition->slot, partition->srid, &kept) - all;

	return all > 0 ? (STRADDLING_PENALTY * both + MOVING_PENALTY * moved) / all : 0;
}

/* Between the quartiles of the sorted masses, which outliers do not move. */
static double
spread(const Masses *masses, NodeKind kind)
{
	return coordinate(&masses->items[masses->count * 3 / 4], kind) -
		   coordinate(&masses->items[masses->count / 4], kind);
}

static bool
choose_cut(const Load *load, const Partition *partition, Masses *masses, double wanted, Cut *best)
{
	double least = INFINITY;
	double x_spread = 0;

	for (NodeKind kind = NODE_CUT_X; kind <= NODE_CUT_Y && masses->count > 1; kind++)
	{
		double bias = 0;

		qsort_arg(masses->items, masses->count, sizeof(Mass), compare_masses, &kind);
		if (kind == NODE_CUT_X)
			x_spread = spread(masses, kind);
		else
			bias = spread(masses, kind) > x_spread ? -SLIVER_PENALTY : SLIVER_PENALTY;
		for (int high = 0; high <= 1; high++)
		{
			Cut cut = {.kind = kind, .high = high};
			double penalty;

			if (!place_cut(masses, wanted, &cut))
				continue;
			penalty =
				fabs(cut.weight - wanted) / wanted + entry_penalty(load, partition, &cut) + bias;
			if (penalty < least)
				*best = cut;
			least = Min(least, penalty);
		}
	}
	pfree(masses->items);
	return least < INFINITY;
}

bool
cut_by_work(const Load *load, const Partition *partition, double wanted, Cut *cut)
{
	Masses masses = gather(load->recent.placed.items, load->recent.placed.count, partition);

	return choose_cut(load, partition, &masses, wanted, cut);
}

/* Any coordinates may come, but most are longitudes and latitudes. */
static bool
cut_in_middle(const Rect *bounds, Cut *cut)
{
	Rect near = {Max(bounds->xmin, Min(-180, bounds->xmax - 360)),
				 Max(bounds->ymin, Min(-90, bounds->ymax - 180))};
	bool is_wide;

	near.xmax = Min(bounds->xmax, Max(180, near.xmin + 1));
	near.ymax = Min(bounds->ymax, Max(90, near.ymin + 1));
	is_wide = near.xmax - near.xmin >= near.ymax - near.ymin;
	*cut = (Cut){.kind = is_wide ? NODE_CUT_X : NODE_CUT_Y,
				 .at = is_wide ? near.xmin / 2 + near.xmax / 2 : near.ymin / 2 + near.ymax / 2,
				 .high = true};
	return cut->at > (is_wide ? bounds->xmin : bounds->ymin) &&
		   cut->at < (is_wide ? bounds->xmax : bounds->ymax);
}

bool
cut_blindly(const Load *load, const Partition *partition, Cut *cut)
{
	Masses masses =
		gather(load->entries[partition->slot], load->nentries[partition->slot], partition);

	return choose_cut(load, partition, &masses, masses.total / 2, cut) ||
		   cut_in_middle(&partition->bounds, cut);
}
