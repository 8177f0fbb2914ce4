/*
 * estimate.c
 *	  What share of its rows an index returns for a key.
 *
 * ANALYZE keeps no statistics on the words of a text, and PostGIS's take no heed of a distance or a
 * cast.  The index knows better: a few of its segments are asked, with two or three reads each.
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/pg_class.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "index/planner.h"

#define SAMPLE_SEGMENTS 2

/* Of a long list of terms, only so many are looked up. */
#define SAMPLE_PARTS 16

/* How many nodes that a region cuts are opened, in each segment. */
#define SAMPLE_NODES 8

/* A node that a region cuts. */
typedef struct Cut
{
	int level;
	uint32 node;
	double rows; /* that it is taken to have in the region */
} Cut;

/* Can this index be asked?  Under row-level security, the plan must not tell what it holds. */
bool
kd_index_is_usable(PlannerInfo *root, const IndexOptInfo *index)
{
	return kd_plans_with(index) && !index->hypothetical &&
		   planner_rt_fetch(index->rel->relid, root)->relkind != RELKIND_PARTITIONED_TABLE &&
		   index->indpred == NIL && root->qual_security_level == 0;
}

static int
compare_shares(const void *a, const void *b)
{
	double x = *(const double *) a;
	double y = *(const double *) b;

	return (x > y) - (x < y);
}

/* Terms that are asked for together tend to occur together, so each counts less than the last. */
static double
share_with_terms(KdView *view, const KdNeed *need)
{
	int count = Min(need->nparts, SAMPLE_PARTS);
	double shares[SAMPLE_PARTS];
	double share = 0;
	KdEntry entry;

	if (need->key != 0)
	{
		if (kd_dictionary_find(view, need->key, &entry))
			share = (double) entry.count / view->segment.rows;
		return need->negated ? 1 - share : share;
	}
	for (int i = 0; i < count; i++)
	{
		shares[i] = share_with_terms(view, &need->parts[(int64) i * need->nparts / count]);
		if (shares[i] == 0 && need->required == need->nparts)
			return 0;
	}
	if (count == 0)
		return 1;
	if (need->required == 1)
	{
		for (int i = 0; i < count; i++)
			share += shares[i];
		return Min(share * need->nparts / count, 1);
	}

	/* Leave out the rarest, as far as they may be missing. */
	qsort(shares, count, sizeof(double), compare_shares);
	for (int i = count - 1, first = (int64) (need->nparts - need->required) * count / need->nparts;
		 i >= first; i--)
		share = shares[i] * (i == count - 1 ? 1 : sqrt(share));
	return share;
}

static double
share_of_range(double low, double high, double within_low, double within_high)
{
	double common = fmin(high, within_high) - fmax(low, within_low);

	if (common < 0)
		return 0;
	return high > low && isfinite(high - low) ? common / (high - low) : 1;
}

/* As if the box were evenly filled. */
static double
share_of_box(const KdRegion *region, const KdBox *box)
{
	double share = 0;

	if (!kd_region_meets(region, box))
		return 0;
	for (int i = 0; i < region->count; i++)
	{
		const Rect *rect = &region->rects[i];

		share += share_of_range(box->xmin, box->xmax, rect->xmin, rect->xmax) *
				 share_of_range(box->ymin, box->ymax, rect->ymin, rect->ymax);
	}
	return Min(share, 1);
}

/*
 * The rows in the region below a node, by its children.  Those that it cuts are added to the list.
 */
static double
open_cut(KdView *view, const KdRegion *region, Cut parent, Cut *cuts, int *ncuts)
{
	int level = parent.level - 1;
	KdBox boxes[KD_FANOUT];
	int count = kd_view_children(view, level, parent.node, boxes);
	double total = 0;

	for (int i = 0; i < count; i++)
	{
		uint32 node = parent.node * KD_FANOUT + i;
		uint32 rows =
			Min(view->segment.rows - (node << KD_NODE_BITS(level)), 1U << KD_NODE_BITS(level));
		double share = share_of_box(region, &boxes[i]);

		total += share * rows;
		if (level > 0 && share > 0 && share < 1)
			cuts[(*ncuts)++] = (Cut){level, node, share * rows};
	}
	return total;
}

/* Refine the estimate where the nodes are largest. */
static double
share_in_region(KdView *view, const KdRegion *region)
{
	Cut cuts[1 + SAMPLE_NODES * KD_FANOUT] = {{view->at.levels, 0, 0}};
	int ncuts = 1;
	double rows = 0;

	for (int i = 0; i < Min(ncuts, SAMPLE_NODES); i++)
		rows += open_cut(view, region, cuts[i], cuts, &ncuts) - cuts[i].rows;
	return rows / view->segment.rows;
}

/* The mean share in segments that are evenly spaced among the rows. */
static double
share_in_segments(KdReader *reader, const KdManifest *manifest, const KdQuery *query, double rows)
{
	double passed = 0;
	double total = 0;
	int taken = 0;

	for (int i = 0; i < manifest->count; i++)
	{
		int weight = 0;
		KdView view;

		passed += manifest->segments[i].rows;
		while (taken + weight < SAMPLE_SEGMENTS &&
			   (taken + weight + 0.5) * rows <= passed * SAMPLE_SEGMENTS)
			weight++;
		if (weight == 0)
			continue;
		taken += weight;
		kd_view_open(&view, reader, &manifest->segments[i]);
		total += weight * (query->nregions > 0 ? share_in_region(&view, query->regions)
											   : share_with_terms(&view, &query->text));
	}
	return total / SAMPLE_SEGMENTS;
}

/* Negative if the index has nothing to go by. */
static double
share_in_index(Relation index, const KdQuery *query)
{
	KdReader reader = {.index = index, .unlocked = true};
	KdQuery everything = {0};
	KdManifest manifest;
	double rows = 0;
	double share;
	int matches;
	int pending;

	kd_manifest_read(index, &manifest);
	for (int i = 0; i < manifest.count; i++)
		rows += manifest.segments[i].rows;
	if (rows > 0)
		share = share_in_segments(&reader, &manifest, query, rows);
	else
	{
		kd_query_pending(query, &reader, &manifest.meta, &matches);
		kd_query_pending(&everything, &reader, &manifest.meta, &pending);
		share = pending > 0 ? (double) matches / pending : -1;
	}
	return reader.lost ? -1 : share;
}

/*
 * The share for a key on a location or a text, whose argument is that of the expression.  Negative
 * if there is no telling.
 */
Selectivity
kd_estimate(PlannerInfo *root, const IndexOptInfo *info, ScanKeyData *key, Node *argument)
{
	Const *value = (Const *) estimate_expression_value(root, argument);
	Selectivity share = 0;
	MemoryContext outer;
	Relation index;
	KdColumns columns;
	KdQuery query;

	if (!IsA(value, Const))
		return -1;
	key->sk_flags = value->constisnull ? SK_ISNULL : 0;
	key->sk_argument = value->constvalue;

	outer = MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "tornado index estimate", ALLOCSET_DEFAULT_SIZES));
	index = index_open(info->indexoid, NoLock);
	columns = kd_columns(index);
	kd_query_init(&query, &columns, key, 1);
	if (!query.impossible)
		share = share_in_index(index, &query);
	index_close(index, NoLock);
	MemoryContextDelete(MemoryContextSwitchTo(outer));
	return Min(share, 1);
}
