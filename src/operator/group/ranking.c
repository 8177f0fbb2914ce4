/*
 * ranking.c
 *	  The first rows of a group in some order, and how many more it has.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/group/ranking.h"

/* The tree moves its nodes' contents about, so the rows are apart from those. */
typedef struct TreeNode
{
	RBTNode node;
	RankedRow *row;
} TreeNode;

/* Rows that the keys leave tied go by their bytes, so that the same ones are chosen every time. */
static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *ranker)
{
	const Image *left = ranked_image(((const TreeNode *) a)->row);
	const Image *right = ranked_image(((const TreeNode *) b)->row);
	int order = row_order_compare(((Ranker *) ranker)->order, left, right);

	return order != 0 ? order : order_images(left, right);
}

static void
keep_existing(RBTNode *existing, const RBTNode *other, void *ranker)
{
}

static RBTNode *
allocate_node(void *ranker)
{
	return MemoryContextAlloc(((Ranker *) ranker)->context, sizeof(TreeNode));
}

static void
free_node(RBTNode *node, void *ranker)
{
	pfree(node);
}

static TreeNode *
last_node(const Ranking *ranking)
{
	RBTreeIterator iterator;

	rbt_begin_iterate(ranking->tree, RightLeftWalk, &iterator);
	return (TreeNode *) rbt_iterate(&iterator);
}

static void
remove_node(Ranking *ranking, TreeNode *node)
{
	RankedRow *row = node->row;

	rbt_delete(ranking->tree, &node->node);
	if (row == ranking->last)
	{
		node = last_node(ranking);
		ranking->last = node ? node->row : NULL;
	}
	pfree(row);
}

static void
add_row(Ranking *ranking, Ranker *ranker, const TreeNode *sought, bool is_last)
{
	Size size = sizeof(RankedRow) + ranked_image(sought->row)->size;
	bool is_new;
	TreeNode *node;

	if (!ranking->tree)
	{
		MemoryContext caller = MemoryContextSwitchTo(ranker->context);

		ranking->tree = rbt_create(sizeof(TreeNode), compare_nodes, keep_existing, allocate_node,
								   free_node, ranker);
		MemoryContextSwitchTo(caller);
	}
	node = (TreeNode *) rbt_insert(ranking->tree, &sought->node, &is_new);
	if (is_new)
		node->row = memcpy(MemoryContextAlloc(ranker->context, size), sought->row, size);
	else
		node->row->count += sought->row->count;
	if (is_last)
		ranking->last = node->row;
}

/* Is a row that comes after the last one held only to be counted? */
static bool
stays_beyond(const Ranking *ranking, const Delta *row, int64 capacity)
{
	return row->count < 0 || ranking->beyond > 0 || ranking->held >= capacity;
}

void
ranking_count(Ranking *ranking, Ranker *ranker, const Delta *row, int64 capacity)
{
	const Image *last = ranking->last ? ranked_image(ranking->last) : NULL;
	int order = last ? row_order_compare_values(ranker->order, row->values, row->nulls, last) : 1;
	const Image *image = NULL;
	TreeNode sought;
	TreeNode *node;

	if (order <= 0 || !stays_beyond(ranking, row, capacity))
		image = row_pack(&ranker->order->rows[0], row->values, row->nulls, 0);
	if (order == 0)
		order = order_images(image, last);
	if (order > 0 && stays_beyond(ranking, row, capacity))
	{
		ranking->beyond += row->count;
		return;
	}
	Assert(image);
	sought.row = palloc(sizeof(RankedRow) + image->size);
	sought.row->count = row->count;
	memcpy(sought.row + 1, image, image->size);
	if (row->count > 0)
		add_row(ranking, ranker, &sought, order > 0);
	else if (!(node = (TreeNode *) rbt_find(ranking->tree, &sought.node)))
		return;
	else if ((node->row->count += row->count) <= 0)
		remove_node(ranking, node);
	ranking->held += row->count;
	while (ranking->last && ranking->held - ranking->last->count >= capacity)
	{
		ranking->held -= ranking->last->count;
		ranking->beyond += ranking->last->count;
		remove_node(ranking, last_node(ranking));
	}
}

void
ranking_clear(Ranking *ranking)
{
	while (ranking->last)
	{
		CHECK_FOR_INTERRUPTS();
		remove_node(ranking, last_node(ranking));
	}
	if (ranking->tree)
		pfree(ranking->tree);
	*ranking = (Ranking){0};
}

void
ranking_begin(const Ranking *ranking, RBTreeIterator *iterator)
{
	iterator->is_over = true;
	if (ranking->tree)
		rbt_begin_iterate(ranking->tree, LeftRightWalk, iterator);
}

const RankedRow *
ranking_next(RBTreeIterator *iterator)
{
	const TreeNode *node = iterator->is_over ? NULL : (TreeNode *) rbt_iterate(iterator);

	return node ? node->row : NULL;
}
