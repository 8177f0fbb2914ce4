/*
 * outbox.h
 *	  Messages between a hub and its nodes, which logical replication carries.
 */
#ifndef TORNADO_OUTBOX_H
#define TORNADO_OUTBOX_H

#include "lib/stringinfo.h"

#include "feed/feed.h"

/* Messages wait in the WAL and in the inbox: raise this for any change of them. */
#define MESSAGE_FORMAT 1

enum
{
	OUTBOX_NODE,
	OUTBOX_FORMAT,
	OUTBOX_KIND,
	OUTBOX_BODY,
	OUTBOX_COLUMNS
};

enum
{
	HUB_LINK_NODE,
	HUB_LINK_LAYOUT,
	HUB_LINK_MARKER
};

/* Bodies are in network byte order. */
typedef enum MessageKind
{
	MESSAGE_MARKER = 'm', /* to a node: its number, and the layout that the node is set up for */
	MESSAGE_ANSWER = 'a', /* from a node: the number of a marker, after all that came before it */
	MESSAGE_RESULTS = 'r' /* from a node: NodeResults */
} MessageKind;

/*
 * The op of a NodeResult that begins the rows of one change; event/forward.c has its data.  A node
 * sends it only for the shapes that the hub has shared as stepwise.
 */
#define NODE_CHANGE ((FeedOp) 'c')

typedef struct NodeResult
{
	int64 run;
	int32 version;
	FeedOp op;
	const char *data; /* JSON; for an error or an end, the bare message */
	int length;
	const char *exact; /* see json.h */
	int exact_length;
} NodeResult;

/* What a node has been told by its hub. */
typedef struct HubLink
{
	int64 node; /* 0 if this database is none */
	int64 layout;
	int64 marker;
} HubLink;

/* On a node, a query of the hub has its run, negated, for an id. */
static inline bool
query_is_hubs(int64 id)
{
	return id < 0;
}

extern HubLink hub_link_read(void);

/* To this node, or from it.  It goes out when the transaction's commit has been flushed. */
extern void outbox_send(int64 node, MessageKind kind, const StringInfoData *body);

/* For a node.  Results gather in a body, which starts as zeroes. */
extern void outbox_add_result(StringInfo body, const NodeResult *result);
extern void outbox_continue_change(StringInfo body, const NodeResult *row);
extern void outbox_flush_results(StringInfo body);

/* The result at the body's cursor, which is advanced. */
extern NodeResult outbox_read_result(StringInfo body);

#endif
