/*
 * services.c
 *	  The list of the coordinator's services, and how each is tied to its rounds.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "cluster/hub.h"
#include "cluster/node.h"
#include "engine/crew.h"
#include "engine/fusing.h"
#include "engine/lanes.h"
#include "engine/leftovers.h"
#include "engine/services.h"
#include "engine/sources.h"
#include "engine/steward.h"
#include "feed/lane.h"
#include "fusion/fuser.h"
#include "latest/keeper.h"
#include "model/model.h"

/* Unless 0, a node's answer to its hub's sync() waits until its lanes have served this ticket. */
static uint64 owed_ticket;

static void
keeper_begin(Dispatch *dispatch)
{
	latest_begin();
}

static void
keeper_pass(Dispatch *dispatch, const Record *record)
{
	latest_pass(record, &dispatch->layouts);
}

/* What a model replaces is deleted here, so lanes that are behind must go on with the new one. */
static void
models_pass(Dispatch *dispatch, const Record *record)
{
	if (record->kind != RECORD_MODEL)
		return;
	model_change_passed(((const ValueRecord *) record)->value);
	crew_stop_all();
}

static void
cluster_start(Dispatch *dispatch)
{
	hub_load();
	node_load();
}

static void
cluster_pass(Dispatch *dispatch, const Record *record)
{
	if (record->kind == RECORD_NODES)
		cluster_start(dispatch);
	if (record->kind == RECORD_STREAM ||
		(record->kind == RECORD_NODES && ((const ValueRecord *) record)->value))
		hub_outdate_layout();
	if (record->kind == RECORD_MESSAGE)
	{
		relay_add_message(&dispatch->relay, (const MessageRecord *) record, dispatch_wall);
		dispatch->sent = true; /* so that a query whose owner has lost a privilege ends first */
	}
}

static void
cluster_deliver(Dispatch *dispatch, MergeOutcome *outcome)
{
	relay_deliver(&dispatch->relay, outcome);
}

static void
cluster_tend(void)
{
	if (owed_ticket != 0 && lanes_synced() >= owed_ticket)
	{
		node_sync_served();
		owed_ticket = 0;
	}
	stewards_tend();
}

static TimestampTz
cluster_due(void)
{
	return node_owes_answer() ? DT_NOBEGIN : hub_due();
}

static void
leftovers_start(Dispatch *dispatch)
{
	leftovers_note_all();
}

static void
leftovers_pass(Dispatch *dispatch, const Record *record)
{
	if (record->kind == RECORD_RETIRED)
		leftovers_note_retired(((const ValueRecord *) record)->value);
}

static const Service services[] = {
	{.start = cluster_start,
	 .pass = cluster_pass,
	 .deliver = cluster_deliver,
	 .end = node_answer,
	 .tend = cluster_tend,
	 .due = cluster_due},
	{.member = FUSIONS,
	 .begin = fusing_begin,
	 .start = fusing_start,
	 .open = fusing_open,
	 .pass = fusing_pass,
	 .ends_round = fuser_ends_round,
	 .meanwhile = fuser_write,
	 .end = fuser_end,
	 .has_news = fuser_has_news},
	{.begin = keeper_begin, .pass = keeper_pass, .meanwhile = latest_write, .end = latest_end},
	{.pass = models_pass},
	{.start = leftovers_start, .pass = leftovers_pass, .end = leftovers_clear},
	{.tend = sources_tend},
};

static inline bool
runs_here(const Service *service)
{
	return own_lane == (service->member != 0 ? lane_of_shape(service->member) : MAIN_LANE);
}

/* Runs the statement that follows for each service of this process that has the method. */
#define foreach_service(service, method)                                                           \
	for (const Service *(service) = services; (service) < services + lengthof(services);           \
		 (service)++)                                                                              \
		if ((service)->method && runs_here(service))

void
services_begin(Dispatch *dispatch)
{
	foreach_service(service, begin)
		service->begin(dispatch);
}

void
services_start(Dispatch *dispatch)
{
	foreach_service(service, start)
		service->start(dispatch);
}

void
services_open(Dispatch *dispatch)
{
	foreach_service(service, open)
		service->open(dispatch);
}

void
services_pass(Dispatch *dispatch, const Record *record)
{
	foreach_service(service, pass)
		service->pass(dispatch, record);
}

void
services_meanwhile(void)
{
	foreach_service(service, meanwhile)
		service->meanwhile();
}

void
services_deliver(Dispatch *dispatch, MergeOutcome *outcome)
{
	foreach_service(service, deliver)
		service->deliver(dispatch, outcome);
}

void
services_end(void)
{
	foreach_service(service, end)
		service->end();
}

void
services_tend(void)
{
	foreach_service(service, tend)
		service->tend();
}

bool
services_cut_round_short(void)
{
	foreach_service(service, ends_round)
		if (service->ends_round())
			return true;
	return false;
}

bool
services_have_news(void)
{
	foreach_service(service, has_news)
		if (service->has_news())
			return true;
	return false;
}

TimestampTz
services_due(void)
{
	TimestampTz due = DT_NOEND;

	foreach_service(service, due)
		due = Min(due, service->due());
	return due;
}

bool
services_want_sync(void)
{
	return owed_ticket == 0 && node_wants_sync();
}

void
services_sync_begun(void)
{
	if (owed_ticket == 0)
		node_sync_begun();
}

void
services_sync_served(uint64 ticket)
{
	hub_sync_served(ticket);
	if (!lane_members)
		node_sync_served();
	else if (owed_ticket == 0)
		owed_ticket = ticket;
}

uint64
services_synced(void)
{
	return hub_synced();
}

bool
services_are_in_use(void)
{
	return hub_nodes != NIL;
}
