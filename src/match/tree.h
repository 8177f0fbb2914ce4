/*
 * tree.h
 *	  A bag of clauses, in an R-tree that is also a B-tree.  An empty one is NULL.
 */
#ifndef TORNADO_TREE_H
#define TORNADO_TREE_H

#include "match/node.h"

extern void tree_insert(Pool *pool, TreeNode **root, const Clause *key);
extern bool tree_remove(Pool *pool, TreeNode **root, const Clause *key);

#endif
