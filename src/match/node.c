/*
 * node.c
 *	  The nodes of the matcher's trees, and the pool that they come from.
 */
#include "postgres.h"

#include "match/node.h"

#define MIN_BLOCK 128
#define MAX_BLOCK (1024 * 1024)

/* boxes_meeting() may read this far past a block's last node. */
#define OVERREAD (3 * sizeof(MatchBox))

static inline TreeNode **
free_list(NodePool *pool, uint32 height, int capacity)
{
	return height == 0 ? &pool->free_leaves[capacity / 2] : &pool->free_branches[capacity / 2];
}

/* Where a free node points to the next. */
static inline TreeNode **
next_free(TreeNode *node)
{
	return (TreeNode **) node->boxes;
}

/* Cut new memory from a block.  Blocks grow with the pool, so that a small one stays small. */
static void *
cut(NodePool *pool, Size size)
{
	if (pool->room < size)
	{
		Size block = MIN_BLOCK;

		while (block < size + OVERREAD || block < Min(pool->total / 4, MAX_BLOCK))
			block *= 2;
		pool->next = MemoryContextAllocZero(pool->context, block);
		pool->room = block - OVERREAD;
		pool->total += block;
	}
	pool->next += size;
	pool->room -= size;
	return pool->next - size;
}

/* A node with this many items, which are the caller's to fill. */
TreeNode *
node_create(NodePool *pool, uint32 height, int count)
{
	int capacity = count == 1 ? 1 : count + count % 2;
	TreeNode **list = free_list(pool, height, capacity);
	TreeNode *node = *list;
	Size item = height == 0 ? sizeof(Clause) : sizeof(TreeChild) + sizeof(TreeKey);

	if (node != NULL)
		*list = *next_free(node);
	else
		node = cut(pool, MAXALIGN(sizeof(TreeNode) + capacity * (sizeof(MatchBox) + item)));
	node->count = count;
	node->capacity = capacity;
	node->height = height;
	return node;
}

void
node_free(NodePool *pool, TreeNode *node)
{
	TreeNode **list = free_list(pool, node->height, node->capacity);

	*next_free(node) = *list;
	*list = node;
}

/* Copy items, also within a node. */
void
node_copy(TreeNode *to, int to_index, const TreeNode *from, int from_index, int count)
{
	memmove(to->boxes + to_index, from->boxes + from_index, count * sizeof(MatchBox));
	if (to->height == 0)
		memmove(node_clauses(to) + to_index, node_clauses(from) + from_index,
				count * sizeof(Clause));
	else
	{
		memmove(node_children(to) + to_index, node_children(from) + from_index,
				count * sizeof(TreeChild));
		memmove(node_keys(to) + to_index, node_keys(from) + from_index, count * sizeof(TreeKey));
	}
}

/* Keep the items before the index, and those after it, in a new node or the same with this count.
 */
static TreeNode *
resize(NodePool *pool, TreeNode *node, int index, int count, bool moves)
{
	TreeNode *resized = moves ? node_create(pool, node->height, count) : node;
	int after = Min(count, node->count) - index;

	node_copy(resized, count - after, node, node->count - after, after);
	resized->count = count;
	if (moves)
	{
		node_copy(resized, 0, node, 0, index);
		node_free(pool, node);
	}
	return resized;
}

TreeNode *
node_open(NodePool *pool, TreeNode *node, int index, int count)
{
	Assert(node->count + count <= node_limit(node));
	return resize(pool, node, index, node->count + count, node->count + count > node->capacity);
}

TreeNode *
node_close(NodePool *pool, TreeNode *node, int index)
{
	int count = node->count - 1;

	if (count == 0)
	{
		node_free(pool, node);
		return NULL;
	}
	return resize(pool, node, index, count, node->capacity - count > 3);
}
