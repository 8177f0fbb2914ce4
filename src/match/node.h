/*
 * node.h
 *	  The nodes of the matcher's trees.
 */
#ifndef TORNADO_NODE_H
#define TORNADO_NODE_H

#include "match/box.h"
#include "match/dictionary.h"
#include "match/pool.h"

/* A node has a bit of an integer for each item, and a branch also a line of its chunk. */
#define MAX_LEAF 64
#define MAX_BRANCH (POOL_MAX_LINES - 1)

/* Marks a clause's third term as the number of a list of all its terms. */
#define TERM_LIST 0x80000000U

/* A clause, less the term that it is filed under. */
typedef struct Clause
{
	MatchBox box;
	TermId second; /* the highest of the other terms, or NO_TERM */
	TermId third;  /* the remaining one, or NO_TERM, or a TERM_LIST */
	uint32 entry;
} Clause;

typedef struct TreeChild
{
	struct TreeNode *node;
	TermId least_second; /* the range of Clause.second below */
	TermId greatest_second;
} TreeChild;

/*
 * Items are stored by column, each as long as the capacity, and those that every probe reads first.
 *
 * A leaf has sketches, tags and clauses.
 *
 * A branch has sketches, children, the boxes that cover those, and clauses as separators: none
 * below child i is before separator i or after separator i + 1.  Separator 0 is not kept up to
 * date.
 *
 * No node is empty.
 */
typedef struct TreeNode
{
	uint8 pool_flags;
	uint8 count;
	uint8 capacity;
	uint8 height; /* 0 for a leaf */
	Scale scale;
	Sketch sketches[FLEXIBLE_ARRAY_MEMBER];
} TreeNode;

/* A byte that stands for a clause's second term; 0 for NO_TERM alone. */
static inline uint8
term_tag(TermId id)
{
	return (uint8) ((uint8) id | (id != NO_TERM && (uint8) id == 0));
}

static inline uint8 *
leaf_tags(const TreeNode *leaf)
{
	return (uint8 *) (leaf->sketches + leaf->capacity);
}

static inline Clause *
leaf_clauses(const TreeNode *leaf)
{
	return (Clause *) (leaf_tags(leaf) + INTALIGN(leaf->capacity));
}

static inline TreeChild *
branch_children(const TreeNode *branch)
{
	return (TreeChild *) (branch->sketches + TYPEALIGN(2, branch->capacity));
}

static inline MatchBox *
branch_boxes(const TreeNode *branch)
{
	return (MatchBox *) (branch_children(branch) + branch->capacity);
}

static inline Clause *
node_clauses(const TreeNode *node)
{
	return node->height == 0 ? leaf_clauses(node)
							 : (Clause *) (branch_boxes(node) + node->capacity);
}

static inline MatchBox *
node_box(const TreeNode *node, int index)
{
	return node->height == 0 ? &leaf_clauses(node)[index].box : &branch_boxes(node)[index];
}

static inline int
node_limit(const TreeNode *node)
{
	return node->height == 0 ? MAX_LEAF : MAX_BRANCH;
}

/* How many cache lines of a node are worth prefetching for a probe. */
static inline int
node_lines(const TreeNode *node)
{
	Size size = sizeof(TreeNode) + node->capacity * sizeof(Sketch);

	if (node->height == 0)
		size += node->count;
	else if (node->count <= 2 * SKETCH_GROUP)
		size += node->count * sizeof(TreeChild);
	return (int) ((size + CACHE_LINE - 1) / CACHE_LINE);
}

extern TreeNode *node_create(Pool *pool, int height, int count);
extern void node_free(Pool *pool, TreeNode *node);
extern void node_copy(TreeNode *to, int to_index, const TreeNode *from, int from_index, int count);

/* Make room for items, or close up after one.  The node may move; one left empty becomes NULL. */
extern TreeNode *node_open(Pool *pool, TreeNode *node, int index, int count);
extern TreeNode *node_close(Pool *pool, TreeNode *node, int index);

/* Sketch all of a node's boxes to a scale that fits them, or one box that is new or has changed. */
extern void node_sketch_all(TreeNode *node);
extern void node_sketch(TreeNode *node, int index);

#endif
