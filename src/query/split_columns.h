/*
 * split_columns.h
 *	  The columns of a split query's partial rows, and the hub's expressions over them.
 */
#ifndef TORNADO_SPLIT_COLUMNS_H
#define TORNADO_SPLIT_COLUMNS_H

#include "query/split.h"

typedef struct Splitter
{
	SplitQuery *split;
	Query *level;	 /* the SELECT that is cut; it becomes the hub's */
	List *key_exprs; /* of its GROUP BY, or that all its windows partition by */
	bool keeps_keys; /* the SELECTs around the level take its rows one by one */
} Splitter;

/* Have the nodes send the value of an expression, and if they send groups, group by it. */
extern TargetEntry *partial_send_key(const Splitter *splitter, Node *expr);

/* The hub's expression for what the nodes send as this entry. */
extern Node *partial_column(const TargetEntry *sent);

/* A mutator, given the Splitter: an expression of the level as one over partial rows. */
extern Node *partial_expression(Node *node, void *arg);

/* Can the hub finish the aggregate from a row for each of the nodes' groups? */
extern bool partial_can_combine(const Aggref *call);

/* Such a value cannot be read back from its text. */
extern bool is_anonymous_row(Node *expr);

/* 0 in place of NULL. */
extern Node *make_or_zero(Node *number);

#endif
