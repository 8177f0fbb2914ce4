/*
 * node.c
 *	  How a node's coordinator answers the markers of its hub.
 *
 * The last marker is stored, so a new coordinator answers it again; the hub takes no harm from
 * that.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "cluster/node.h"
#include "feed/outbox.h"

static HubLink hub;

/* The last marker that has got this far. */
static int64 begun;
static int64 served;
static int64 answered;

void
node_load(void)
{
	hub = hub_link_read();
	if (hub.marker == 0)
		begun = served = answered = 0;
}

bool
node_wants_sync(void)
{
	return hub.marker != begun;
}

void
node_sync_begun(void)
{
	begun = hub.marker;
}

void
node_sync_served(void)
{
	served = begun;
}

bool
node_owes_answer(void)
{
	return served != answered;
}

void
node_answer(void)
{
	StringInfoData body;

	if (!node_owes_answer())
		return;
	answered = served;
	initStringInfo(&body);
	pq_sendint64(&body, answered);
	outbox_send(hub.node, MESSAGE_ANSWER, &body);
}
