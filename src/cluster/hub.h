/*
 * hub.h
 *	  What a hub's coordinator knows of its nodes, and the markers that it passes through them.
 */
#ifndef TORNADO_HUB_H
#define TORNADO_HUB_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"

typedef enum Membership
{
	NODE_IS_MEMBER,
	NODE_IS_LEAVING,  /* its last results are to be fetched */
	NODE_IS_DRAINING, /* a marker is fetching them */
	NODE_IS_GONE	  /* they no longer count, and it can be taken down */
} Membership;

typedef struct Marker
{
	int64 number; /* 0 once it has been answered */
	int64 layout;
	uint64 ticket; /* of the last sync() that it speaks for */
	TimestampTz sent;
} Marker;

typedef struct ClusterNode
{
	int64 id;
	NameData server;
	Membership membership;
	TimestampTz deadline; /* for leaving */
	int64 layout;		  /* that it is set up for */
	Marker marker;		  /* the last one sent */
	uint64 passed;		  /* the ticket of the last one answered */

	/* the last steward that was started */
	BackgroundWorkerHandle *steward;
	int64 steward_layout;
	TimestampTz steward_started;
} ClusterNode;

/* ClusterNodes.  A server on its own has none. */
extern List *hub_nodes;

extern void hub_load(void);

/* NULL unless its results count. */
extern ClusterNode *hub_find(int64 node);

/* A number that rises whenever the nodes may need other streams or tables. */
extern int64 hub_layout(void);
extern void hub_outdate_layout(void);

extern void hub_take_answer(ClusterNode *node, int64 marker);

/* In a round.  The first returns a ClusterNode whose results have just ceased to count, or NULL. */
extern ClusterNode *hub_next_gone(void);
extern void hub_send_markers(void);

/* When either of those next has something to do. */
extern TimestampTz hub_due(void);

/* The hub's own part of a sync() is done; and up to which ticket the nodes' part is, too. */
extern void hub_sync_served(uint64 ticket);
extern uint64 hub_synced(void);

#endif
