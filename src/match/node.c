/*
 * node.c
 *	  The nodes of the matcher's trees.
 */
#include "postgres.h"

#include "match/node.h"

/* The finest scale, for boxes that are all the same. */
#define MAX_STEPS_PER_UNIT 1e30

/* A node moves to a smaller chunk when it has room for this many more items. */
#define MAX_SLACK 6

/* The header, and the padding that one column may need. */
#define OVERHEAD (sizeof(TreeNode) + sizeof(Sketch))

static inline Size
item_size(int height)
{
	return sizeof(Sketch) + sizeof(Clause) +
		   (height == 0 ? sizeof(uint8) : sizeof(TreeChild) + sizeof(MatchBox));
}

static inline int
chunk_lines(int height, int items)
{
	return (int) ((OVERHEAD + items * item_size(height) + CACHE_LINE - 1) / CACHE_LINE);
}

/* A node with this many items, which are the caller's to fill and to sketch. */
TreeNode *
node_create(Pool *pool, int height, int count)
{
	int lines = chunk_lines(height, count);
	TreeNode *node = pool_allocate(pool, lines);

	node->count = count;
	node->capacity = ((Size) lines * CACHE_LINE - OVERHEAD) / item_size(height);
	node->height = height;
	node->scale = (Scale){{BOX_LIMIT, BOX_LIMIT, BOX_LIMIT, BOX_LIMIT}, 1}; /* fits nothing */
	return node;
}

void
node_free(Pool *pool, TreeNode *node)
{
	pool_free(pool, node, chunk_lines(node->height, node->capacity));
}

/* Copy items, also within a node.  Their sketches are good only if the scales are the same. */
void
node_copy(TreeNode *to, int to_index, const TreeNode *from, int from_index, int count)
{
#define COPY(to_column, from_column)                                                               \
	memmove((to_column) + to_index, (from_column) + from_index, count * sizeof(*(to_column)))

	COPY(to->sketches, from->sketches);
	COPY(node_clauses(to), node_clauses(from));
	if (to->height == 0)
		COPY(leaf_tags(to), leaf_tags(from));
	else
	{
		COPY(branch_children(to), branch_children(from));
		COPY(branch_boxes(to), branch_boxes(from));
	}
#undef COPY
}

/*
 * Keep the items before the index, and those after it, in a new node or the same with this count.
 */
static TreeNode *
resize(Pool *pool, TreeNode *node, int index, int count, bool moves)
{
	TreeNode *resized = moves ? node_create(pool, node->height, count) : node;
	int after = Min(count, node->count) - index;

	node_copy(resized, count - after, node, node->count - after, after);
	resized->count = count;
	if (moves)
	{
		resized->scale = node->scale;
		node_copy(resized, 0, node, 0, index);
		node_free(pool, node);
	}
	return resized;
}

TreeNode *
node_open(Pool *pool, TreeNode *node, int index, int count)
{
	Assert(node->count + count <= node_limit(node));
	return resize(pool, node, index, node->count + count, node->count + count > node->capacity);
}

TreeNode *
node_close(Pool *pool, TreeNode *node, int index)
{
	int count = node->count - 1;

	if (count == 0)
	{
		node_free(pool, node);
		return NULL;
	}
	return resize(pool, node, index, count, node->capacity - count >= MAX_SLACK);
}

/* An edge at infinity is left off the scale, where it would crowd all others into one step. */
void
node_sketch_all(TreeNode *node)
{
	float least[4] = {BOX_LIMIT, BOX_LIMIT, BOX_LIMIT, BOX_LIMIT};
	float greatest[4] = {-BOX_LIMIT, -BOX_LIMIT, -BOX_LIMIT, -BOX_LIMIT};
	double range = LAST_STEP / MAX_STEPS_PER_UNIT;
	Scale scale;

	for (int i = 0; i < node->count; i++)
	{
		MatchBox box = *node_box(node, i);

		for (int j = 0; j < 4; j++)
		{
			float finite = box.edge[j] > -BOX_LIMIT ? box.edge[j] : BOX_LIMIT;

			least[j] = Min(least[j], finite);
			greatest[j] = Max(greatest[j], box.edge[j]);
		}
	}
	for (int j = 0; j < 4; j++)
	{
		scale.origin[j] = least[j];
		range = Max(range, (double) greatest[j] - least[j]);
	}
	scale.steps_per_unit = (float) ((LAST_STEP - 2) / range);

	node->scale = scale;
	for (int i = 0; i < node->count; i++)
		node->sketches[i] = sketch_of(node_box(node, i)->edge, &scale);
}

/* The scale is renewed when a box falls off it. */
void
node_sketch(TreeNode *node, int index)
{
	const MatchBox *box = node_box(node, index);
	Sketch sketch = sketch_of(box->edge, &node->scale);
	bool fits = true;

	for (int j = 0; j < 4; j++)
		fits &= (sketch.edge[j] > 0 && sketch.edge[j] < LAST_STEP) || box->edge[j] <= -BOX_LIMIT;
	node->sketches[index] = sketch;
	if (!fits)
		node_sketch_all(node);
}
