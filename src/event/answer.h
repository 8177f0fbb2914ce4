/*
 * answer.h
 *	  The rows that a 'changes' query's feed has added and not removed, for any session.
 */
#ifndef TORNADO_ANSWER_H
#define TORNADO_ANSWER_H

#include "utils/snapshot.h"

#include "feed/entry.h"
#include "feed/tally.h"

/* For a query with a key the row is the one that was added; and "add" has its since and its exact
 * values.  For others that is NULL. */
typedef void (*AnswerVisitor)(const CountedRow *row, const FeedEntry *add, void *arg);

extern void answer_visit(int64 query, Snapshot snapshot, AnswerVisitor visitor, void *arg);

#endif
