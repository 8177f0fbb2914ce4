/*
 * map.c
 *	  A k-d partitioning of each coordinate system, and the evaluator slot that owns each partition.
 *
 * Nodes name their children by position, and keep theirs for as long as they live.  Any number of
 * partitions may have one owner.  No tree is deeper than MAX_PARTITIONS, which bounds recursion.
 */
#include "postgres.h"

#include "partition/map.h"

typedef struct Decoder
{
	const double *next;
	const double *end;
	int nslots;
} Decoder;

static const MapSystem *
find_system(const PartitionMap *map, int32 srid)
{
	for (int i = 0; i < map->nsystems; i++)
		if (map->systems[i].srid == srid)
			return &map->systems[i];
	return NULL;
}

static int16
add_partition(PartitionMap *map, int slot)
{
	int16 node = 0;

	while (map->nodes[node].kind != NODE_UNUSED)
		node++;
	map->nodes[node] = (MapNode){.id = ++map->last_id, .kind = NODE_PARTITION, .slot = slot};
	map->npartitions++;
	return node;
}

bool
partition_map_add_system(PartitionMap *map, int32 srid)
{
	if (find_system(map, srid) || map->nsystems == MAX_SYSTEMS ||
		map->npartitions == MAX_PARTITIONS)
		return false;
	map->systems[map->nsystems++] = (MapSystem){srid, add_partition(map, 0), SLOT_BIT(0)};
	return true;
}

/* Recurses only where the rectangle lies on both sides of a cut. */
static SlotSet
slots_below(const PartitionMap *map, const MapNode *node, const Rect *rect)
{
	SlotSet slots = 0;

	while (node->kind != NODE_PARTITION)
	{
		bool reaches_low = (node->kind == NODE_CUT_X ? rect->xmin : rect->ymin) < node->at;
		bool reaches_high = (node->kind == NODE_CUT_X ? rect->xmax : rect->ymax) >= node->at;

		if (reaches_low && reaches_high)
			slots |= slots_below(map, &map->nodes[node->low], rect);
		node = &map->nodes[reaches_high ? node->high : node->low];
	}
	return slots | SLOT_BIT(node->slot);
}

SlotSet
partition_map_slots(const PartitionMap *map, int32 srid, const Rect *rect)
{
	const MapSystem *system = find_system(map, srid);

	return system ? slots_below(map, &map->nodes[system->root], rect) : SLOT_BIT(0);
}

SlotSet
partition_map_owners(const PartitionMap *map, int32 srid)
{
	const MapSystem *system = find_system(map, srid);

	return system ? system->owners : SLOT_BIT(0);
}

int
partition_map_find(const PartitionMap *map, int32 srid, Spot spot)
{
	const MapSystem *system = find_system(map, srid);
	const MapNode *node = system ? &map->nodes[system->root] : NULL;

	while (node && node->kind != NODE_PARTITION)
		node = &map->nodes[(node->kind == NODE_CUT_X ? spot.x : spot.y) >= node->at ? node->high
																					: node->low];
	return node ? (int) (node - map->nodes) : -1;
}

/* Returns the end of what it has written. */
static Partition *
list_below(const PartitionMap *map, Partition region, Partition *to)
{
	const MapNode *node = &map->nodes[region.node];

	if (node->kind == NODE_PARTITION)
	{
		region.id = node->id;
		region.slot = node->slot;
		*to = region;
		return to + 1;
	}
	for (int high = 0; high <= 1; high++)
		to = list_below(map,
						(Partition){.node = high ? node->high : node->low,
									.parent = region.node,
									.srid = region.srid,
									.bounds = rect_cut(region.bounds, node->kind, node->at, high)},
						to);
	return to;
}

int
partition_map_list(const PartitionMap *map, Partition *partitions)
{
	Partition *end = partitions;

	for (int i = 0; i < map->nsystems; i++)
		end = list_below(map,
						 (Partition){.node = map->systems[i].root,
									 .parent = -1,
									 .srid = map->systems[i].srid,
									 .bounds = RECT_EVERYWHERE},
						 end);
	return (int) (end - partitions);
}

void
partition_map_split(PartitionMap *map, int node, NodeKind cut, double at)
{
	MapNode *parent = &map->nodes[node];

	Assert(parent->kind == NODE_PARTITION && map->npartitions < MAX_PARTITIONS);
	parent->kind = cut;
	parent->at = at;
	parent->low = add_partition(map, parent->slot);
	parent->high = add_partition(map, parent->slot);
	map->npartitions--;
}

static void
collapse(PartitionMap *map, MapNode *node, int slot)
{
	if (node->kind != NODE_PARTITION)
	{
		collapse(map, &map->nodes[node->low], slot);
		collapse(map, &map->nodes[node->high], slot);
		map->nodes[node->low].kind = map->nodes[node->high].kind = NODE_UNUSED;
		map->npartitions--;
		node->kind = NODE_PARTITION;
		node->id = ++map->last_id;
	}
	node->slot = slot;
}

void
partition_map_assign(PartitionMap *map, int node, int slot)
{
	collapse(map, &map->nodes[node], slot);
	for (int i = 0; i < map->nsystems; i++)
		map->systems[i].owners =
			slots_below(map, &map->nodes[map->systems[i].root], &RECT_EVERYWHERE);
}

static void
tidy_below(PartitionMap *map, MapNode *node)
{
	MapNode *low = &map->nodes[node->low];
	MapNode *high = &map->nodes[node->high];

	if (node->kind == NODE_PARTITION)
		return;
	tidy_below(map, low);
	tidy_below(map, high);
	if (low->kind == NODE_PARTITION && high->kind == NODE_PARTITION && low->slot == high->slot)
		collapse(map, node, low->slot);
}

void
partition_map_tidy(PartitionMap *map)
{
	for (int i = 0; i < map->nsystems; i++)
		tidy_below(map, &map->nodes[map->systems[i].root]);
}

static double *
encode_below(const PartitionMap *map, const MapNode *node, double *to)
{
	*to++ = node->kind;
	*to++ = node->kind == NODE_PARTITION ? node->slot : node->at;
	if (node->kind == NODE_PARTITION)
		return to;
	return encode_below(map, &map->nodes[node->high],
						encode_below(map, &map->nodes[node->low], to));
}

int
partition_map_encode(const PartitionMap *map, const MapSystem *system, double *codes)
{
	return (int) (encode_below(map, &map->nodes[system->root], codes) - codes);
}

static void
decode_below(PartitionMap *map, int node, Decoder *decoder)
{
	double kind;
	double value;

	if (decoder->end - decoder->next < 2)
		return;
	kind = *decoder->next++;
	value = *decoder->next++;
	if (kind == NODE_PARTITION && value >= 0 && value < MAX_SLOTS)
		partition_map_assign(map, node, (int) value % decoder->nslots);
	else if ((kind == NODE_CUT_X || kind == NODE_CUT_Y) && isfinite(value) &&
			 map->npartitions < MAX_PARTITIONS)
	{
		partition_map_split(map, node, (NodeKind) kind, value);
		decode_below(map, map->nodes[node].low, decoder);
		decode_below(map, map->nodes[node].high, decoder);
	}
}

void
partition_map_decode(PartitionMap *map, int32 srid, const double *codes, int ncodes, int nslots)
{
	if (!partition_map_add_system(map, srid))
		return;
	decode_below(map, find_system(map, srid)->root, &(Decoder){codes, codes + ncodes, nslots});
	partition_map_tidy(map);
}
