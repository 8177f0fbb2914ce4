/*
 * hub.c
 *	  What a hub's coordinator knows of its nodes, and the markers that it passes through them.
 *
 * A marker reaches a node behind all that the hub has committed, and the node answers it behind all
 * the results of that.  Only one is under way to a node at a time, so none pile up for one that is
 * down.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "cluster/hub.h"
#include "feed/outbox.h"
#include "stream/shards.h"

/* Without a sync(), a marker goes out this often, to measure the lag. */
#define PROBE_MS 5000

/* How long a node that is being removed has for its last results. */
#define LEAVE_MS 10000

enum
{
	NODE_STATUS_NODE,
	NODE_STATUS_WAITING_SINCE,
	NODE_STATUS_ROUND_TRIP
};

List *hub_nodes;

static int64 layout; /* 0 while it is outdated */

/* The last sync() that waits only for the nodes, and the layout that they need for it. */
static uint64 sync_ticket;
static int64 sync_layout;

static ClusterNode *
find_node(int64 id)
{
	ListCell *cell;

	foreach(cell, hub_nodes)
		if (((ClusterNode *) lfirst(cell))->id == id)
			return lfirst(cell);
	return NULL;
}

ClusterNode *
hub_find(int64 node)
{
	ClusterNode *found = find_node(node);

	return found && found->membership != NODE_IS_GONE ? found : NULL;
}

/* It has none before its first marker, and none once it is gone. */
static bool
has_status(const ClusterNode *node)
{
	CatalogScan row;
	bool found = catalog_find(&row, "node_status", NULL, Int64GetDatum(node->id));

	catalog_end(&row);
	return found;
}

static ClusterNode *
load_node(const CatalogScan *row)
{
	ClusterNode *node = find_node(DatumGetInt64(row->values[NODE_ID]));

	if (!node)
		node = MemoryContextAllocZero(TopMemoryContext, sizeof(ClusterNode));
	node->id = DatumGetInt64(row->values[NODE_ID]);
	node->server = *DatumGetName(row->values[NODE_SERVER]);
	node->layout = DatumGetInt64(row->values[NODE_LAYOUT]);
	if (node->membership == NODE_IS_MEMBER && DatumGetBool(row->values[NODE_LEAVING]))
	{
		TimestampTz since = node->marker.number ? node->marker.sent : GetCurrentTimestamp();

		node->membership = has_status(node) ? NODE_IS_LEAVING : NODE_IS_GONE;
		node->deadline = TimestampTzPlusMilliseconds(since, node->layout > 0 ? LEAVE_MS : 0);
	}
	return node;
}

/* A steward deletes a row only once the node is gone. */
void
hub_load(void)
{
	List *nodes = NIL;
	MemoryContext caller;
	CatalogScan scan;
	ListCell *cell;

	catalog_scan(&scan, "node_catalog", NULL, NULL);
	while (catalog_next(&scan))
		nodes = lappend(nodes, load_node(&scan));
	catalog_end(&scan);
	foreach(cell, hub_nodes)
		if (!list_member_ptr(nodes, lfirst(cell)))
			pfree(lfirst(cell));
	list_free(hub_nodes);
	caller = MemoryContextSwitchTo(TopMemoryContext);
	hub_nodes = list_copy(nodes);
	MemoryContextSwitchTo(caller);
	if (hub_nodes)
		(void) hub_layout();
}

int64
hub_layout(void)
{
	if (layout == 0)
		layout = catalog_next_id();
	return layout;
}

/* With nodes it is always known, also between transactions. */
void
hub_outdate_layout(void)
{
	layout = hub_nodes ? catalog_next_id() : 0;
}

/* A marker that an earlier coordinator sent in vain still counts as waited for. */
static void
store_status(const ClusterNode *node)
{
	bool is_answered = node->marker.number == 0;
	CatalogScan row;

	if (!catalog_find(&row, "node_status", NULL, Int64GetDatum(node->id)))
		memset(row.nulls, true, sizeof(row.nulls));
	row.values[NODE_STATUS_NODE] = Int64GetDatum(node->id);
	row.nulls[NODE_STATUS_NODE] = false;
	if (row.nulls[NODE_STATUS_WAITING_SINCE])
		row.values[NODE_STATUS_WAITING_SINCE] = TimestampTzGetDatum(node->marker.sent);
	row.nulls[NODE_STATUS_WAITING_SINCE] = is_answered;
	if (is_answered)
	{
		row.values[NODE_STATUS_ROUND_TRIP] =
			Int64GetDatum(GetCurrentTimestamp() - node->marker.sent);
		row.nulls[NODE_STATUS_ROUND_TRIP] = false;
	}
	catalog_store(&row);
	catalog_end(&row);
}

void
hub_take_answer(ClusterNode *node, int64 marker)
{
	if (marker != node->marker.number)
		return;
	node->marker.number = 0;
	store_status(node);
	if (node->membership == NODE_IS_MEMBER)
		node->passed = node->marker.ticket;
	else if (node->membership == NODE_IS_DRAINING)
		node->deadline = DT_NOBEGIN;
}

static TimestampTz
gone_due(const ClusterNode *node)
{
	return node->membership == NODE_IS_MEMBER || node->membership == NODE_IS_GONE ? DT_NOEND
																				  : node->deadline;
}

ClusterNode *
hub_next_gone(void)
{
	ListCell *cell;

	foreach(cell, hub_nodes)
	{
		ClusterNode *node = lfirst(cell);

		if (gone_due(node) > GetCurrentTimestamp())
			continue;
		node->membership = NODE_IS_GONE;
		catalog_remove("node_status", Int64GetDatum(node->id));
		return node;
	}
	return NULL;
}

/* The last ticket that a marker would speak for now. */
static uint64
ticket_for(const ClusterNode *node)
{
	return node->layout >= sync_layout ? sync_ticket : node->passed;
}

static TimestampTz
marker_due(const ClusterNode *node)
{
	if (node->layout == 0 || node->marker.number != 0 || node->membership > NODE_IS_LEAVING)
		return DT_NOEND;
	if (node->layout > node->marker.layout || ticket_for(node) > node->passed ||
		node->membership == NODE_IS_LEAVING)
		return DT_NOBEGIN;
	return TimestampTzPlusMilliseconds(node->marker.sent, PROBE_MS);
}

void
hub_send_markers(void)
{
	ListCell *cell;

	foreach(cell, hub_nodes)
	{
		ClusterNode *node = lfirst(cell);
		TimestampTz now = GetCurrentTimestamp();
		StringInfoData body;

		if (marker_due(node) > now)
			continue;
		node->marker = (Marker){catalog_next_id(), node->layout, ticket_for(node), now};
		if (node->membership == NODE_IS_LEAVING)
			node->membership = NODE_IS_DRAINING;
		initStringInfo(&body);
		pq_sendint64(&body, node->marker.number);
		pq_sendint64(&body, node->marker.layout);
		outbox_send(node->id, MESSAGE_MARKER, &body);
		store_status(node);
	}
}

TimestampTz
hub_due(void)
{
	TimestampTz due = DT_NOEND;
	ListCell *cell;

	foreach(cell, hub_nodes)
		due = Min(due, Min(marker_due(lfirst(cell)), gone_due(lfirst(cell))));
	return due;
}

void
hub_sync_served(uint64 ticket)
{
	sync_ticket = ticket;
	sync_layout = layout;
}

/* A node that leaves passes nothing, so it is waited for until it has been taken down. */
uint64
hub_synced(void)
{
	uint64 ticket = sync_ticket;
	ListCell *cell;

	foreach(cell, hub_nodes)
		ticket = Min(ticket, ((ClusterNode *) lfirst(cell))->passed);
	return ticket;
}
