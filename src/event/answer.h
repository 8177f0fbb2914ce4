/*
 * answer.h
 *	  The rows that a 'changes' query's feed has added and not removed, for any session.
 */
#ifndef TORNADO_ANSWER_H
#define TORNADO_ANSWER_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "feed/tally.h"

/* For a query with a key the row is the one that was added; for others since is NULL. */
typedef void (*AnswerVisitor)(const CountedRow *row, const TimestampTz *since, void *arg);

extern void answer_visit(int64 query, Snapshot snapshot, AnswerVisitor visitor, void *arg);

#endif
