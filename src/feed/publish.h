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
extern Publisher *publisher_begin(void);
extern MergeOutcome publisher_end(Publisher *publisher);

/* Count a row as announced, if the query emits 'changes'; and send it. */
extern void publish_row(Publisher *publisher, int32 node, const QueryResult *row, FeedOp op);
extern void publish_error(Publisher *publisher, const QueryResult *error);

/*
 * Those two steps apart.  The count is negative for removes; returns as much of it as was possible.
 */
extern int64 publish_count(Publisher *publisher, int32 node, const QueryResult *row, int64 count);

/* The row tells the query, and the source to act on.  The entry gets its seq and time. */
extern void publish_entry(Publisher *publisher, const QueryResult *row, FeedEntry *entry);

static inline FeedEntry
entry_of_row(const QueryResult *row, FeedOp op)
{
	return (FeedEntry){op, row->data, row->length, .exact = row->exact,
					   .exact_length = row->exact_length};
}

/* On a node: send a NODE_CHANGE.  The query's rows that follow go in the same message. */
extern void publish_change(Publisher *publisher, const QueryRef *query, const char *data,
						   int length);

/* Of the kinds that end a query.  Only the first for a version has any effect. */
extern void publish_end(Publisher *publisher, const QueryResult *result);
extern bool publisher_has_ended(const Publisher *publisher, const QueryRef *query);

/* Drop all that a query has announced, without saying so. */
extern void publisher_forget(Publisher *publisher, int64 query);

/* The visitor may call publish_entry(), and nothing else here. */
extern void publisher_visit_announced(Publisher *publisher, int64 query, RowVisitor visitor,
									  void *arg);

extern Actor *publisher_actor(const Publisher *publisher);

#endif
