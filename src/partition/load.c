/*
 * load.c
 *	  What is known of the work that evaluators do, and of the entries that they hold.
 */
#include "postgres.h"

#include "partition/load.h"

/* A set is between half full and full, so a slot's share is known to within about 4%. */
#define SAMPLES_PER_SLOT 1024

/* What cannot be moved is timed, and times vary by about this share. */
#define PINNED_ERROR 0.2

void
load_init(Load *load, int nslots)
{
	memset(load, 0, sizeof(Load));
	load->nslots = nslots;
	samples_init(&load->recent.placed, SAMPLES_PER_SLOT * nslots);
	samples_init(&load->lasting.placed, SAMPLES_PER_SLOT * nslots);
}

void
load_add(Load *load, int slot, const Sample *samples, int count, double pinned)
{
	samples_add(&load->recent.placed, samples, count);
	samples_add(&load->lasting.placed, samples, count);
	load->recent.pinned[slot] += pinned;
	load->lasting.pinned[slot] += pinned;
	load->has_news |= count > 0 || pinned > 0;
}

static void
fade(Work *work, double factor)
{
	samples_fade(&work->placed, factor);
	for (int slot = 0; slot < MAX_SLOTS; slot++)
		work->pinned[slot] *= factor;
}

void
load_age(Load *load, double seconds)
{
	if (load->has_news)
		fade(&load->recent, exp(-Min(seconds, RECENT_MEMORY) / RECENT_MEMORY));
	fade(&load->lasting, exp(-seconds / LASTING_MEMORY));
	load->has_news = false;
}

void
load_tally(const Load *load, const Work *work, const PartitionMap *map, LoadTally *tally)
{
	memset(tally, 0, sizeof(LoadTally));
	for (int i = 0; i < work->placed.count; i++)
	{
		const Sample *sample = &work->placed.items[i];
		int node = partition_map_find(map, sample->srid, sample_spot(sample));
		int slot = node < 0 ? 0 : map->nodes[node].slot;

		tally->of_slot[slot] += sample->weight;
		tally->variance[slot] += sample->weight * sample->weight;
		if (node < 0)
			continue;
		tally->work[node] += sample->weight;
		tally->rows[node] += sample->rows;
	}
	for (int slot = 0; slot < load->nslots; slot++)
	{
		tally->of_slot[slot] += work->pinned[slot];
		tally->variance[slot] += pow(PINNED_ERROR * work->pinned[slot], 2);
		tally->mean += tally->of_slot[slot] / load->nslots;
	}
}

double
load_entries_in(const Load *load, int slot, int32 srid, const Rect *region)
{
	double count = 0;

	for (int i = 0; i < load->nentries[slot]; i++)
	{
		const Sample *entry = &load->entries[slot][i];

		if (entry->srid == srid && rect_intersects(&entry->rect, region))
			count += entry->weight;
	}
	return count;
}

double
load_entries(const Load *load, int slot)
{
	double count = 0;

	for (int i = 0; i < load->nentries[slot]; i++)
		count += load->entries[slot][i].weight;
	return count;
}

double
load_stale_entries(const Load *load, const PartitionMap *map, int slot)
{
	double count = 0;

	for (int i = 0; i < load->nentries[slot]; i++)
	{
		const Sample *entry = &load->entries[slot][i];

		if (!(partition_map_slots(map, entry->srid, &entry->rect) & SLOT_BIT(slot)))
			count += entry->weight;
	}
	return count;
}
