/*
 * node.h
 *	  The nodes of the matcher's trees, and the pool that they come from.
 */
#ifndef TORNADO_NODE_H
#define TORNADO_NODE_H

#include "match/box.h"
#include "match/dictionary.h"

#define MAX_LEAF 16
#define MAX_BRANCH 32

/* Marks a clause's third term as the number of a list of all its terms. */
#define TERM_LIST 0x80000000U

/* A clause, less its box and the term that it is filed under. */
typedef struct Clause
{
	TermId second; /* the highest of the other terms, or NO_TERM */
	TermId third;  /* the remaining one, or NO_TERM, or a TERM_LIST */
	uint32 entry;
} Clause;

/* What trees are sorted by. */
typedef struct TreeKey
{
	MatchBox box;
	Clause clause;
} TreeKey;

typedef struct TreeChild
{
	struct TreeNode *node;
	TermId least_second; /* the range of Clause.second below */
	TermId greatest_second;
} TreeChild;

/*
 * Items are stored by column, each as long as the capacity.  A leaf has boxes and Clauses.  A
 * branch has boxes that cover all below, TreeChildren, and TreeKeys: no key below child i is less
 * than key i or greater than key i + 1.  Key 0 is not kept up to date.  No node is empty.
 */
typedef struct TreeNode
{
	uint16 count;
	uint16 capacity;
	uint32 height; /* 0 for a leaf */
	MatchBox boxes[FLEXIBLE_ARRAY_MEMBER];
} TreeNode;

/* Nodes are cut from blocks without a header, and come in many sizes, so that little is slack. */
typedef struct NodePool
{
	MemoryContext context;
	char *next;
	Size room;	/* at next */
	Size total; /* of all blocks */
	TreeNode *free_leaves[MAX_LEAF / 2 + 1];
	TreeNode *free_branches[MAX_BRANCH / 2 + 1];
} NodePool;

static inline Clause *
node_clauses(const TreeNode *leaf)
{
	return (Clause *) (leaf->boxes + leaf->capacity);
}

static inline TreeChild *
node_children(const TreeNode *branch)
{
	return (TreeChild *) (branch->boxes + branch->capacity);
}

static inline TreeKey *
node_keys(const TreeNode *branch)
{
	return (TreeKey *) (node_children(branch) + branch->capacity);
}

static inline int
node_limit(const TreeNode *node)
{
	return node->height == 0 ? MAX_LEAF : MAX_BRANCH;
}

extern TreeNode *node_create(NodePool *pool, uint32 height, int count);
extern void node_free(NodePool *pool, TreeNode *node);
extern void node_copy(TreeNode *to, int to_index, const TreeNode *from, int from_index, int count);

/* Make room for items, or close up after one.  The node may move; one left empty becomes NULL. */
extern TreeNode *node_open(NodePool *pool, TreeNode *node, int index, int count);
extern TreeNode *node_close(NodePool *pool, TreeNode *node, int index);

#endif
