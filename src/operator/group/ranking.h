/*
 * ranking.h
 *	  The first rows of a group in some order, and how many more it has.
 */
#ifndef TORNADO_RANKING_H
#define TORNADO_RANKING_H

#include "lib/rbtree.h"

#include "operator/node.h"

/* Followed by an image. */
typedef struct RankedRow
{
	int64 count;
} RankedRow;

/* Start with zeroes.  All rows that it holds come before all that it only counts. */
typedef struct Ranking
{
	RBTree *tree;
	RankedRow *last;
	int64 held;
	int64 beyond;
} Ranking;

/* What the rankings of one node share. */
typedef struct Ranker
{
	RowOrder *order;
	MemoryContext context;
} Ranker;

/* A row comes or goes.  No more are held than it takes to have this many. */
extern void ranking_count(Ranking *ranking, Ranker *ranker, const Delta *row, int64 capacity);
extern void ranking_clear(Ranking *ranking);

/* The rows that it holds, in order; NULL after the last. */
extern void ranking_begin(const Ranking *ranking, RBTreeIterator *iterator);
extern const RankedRow *ranking_next(RBTreeIterator *iterator);

static inline const Image *
ranked_image(const RankedRow *row)
{
	return (const Image *) (row + 1);
}

#endif
