/*
 * publish.h
 *	  Makes known the results that are left after netting.
 */
#ifndef TORNADO_PUBLISH_H
#define TORNADO_PUBLISH_H

#include "feed/feed.h"
#include "feed/merge.h"
#include "feed/tally.h"

/* For one round, in CurrentMemoryContext. */
typedef struct Publisher Publisher;

extern Publisher *publisher_begin(void);
extern MergeOutcome publisher_end(Publisher *publisher);

extern void publish_row(Publisher *publisher, int32 node, const QueryResult *row, FeedOp op);
extern void publish_error(Publisher *publisher, const QueryResult *error);

/* Of the kinds that end a query.  Only the first for a version has any effect. */
extern void publish_end(Publisher *publisher, const QueryResult *result);
extern bool publisher_has_ended(const Publisher *publisher, const QueryRef *query);

/* Drop all that a query has announced, without saying so. */
extern void publisher_forget(Publisher *publisher, int64 query);

/* The visitor must not publish. */
extern void publisher_visit_announced(Publisher *publisher, int64 query, RowVisitor visitor,
									  void *arg);

extern Actor *publisher_actor(const Publisher *publisher);

#endif
