/*
 * steward.c
 *	  The workers that set a hub's nodes up and take them down.
 *
 * Only these ever wait for a node, each for its own.  One goes through the steps once, which are in
 * sql/tornado--0.1.0.sql, and exits; if it has failed, the coordinator starts another.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "base/catalog.h"
#include "cluster/hub.h"
#include "engine/steward.h"
#include "engine/worker.h"

#define RETRY_MS 1000

/* The layout of a node that is to be taken down. */
#define NO_LAYOUT PG_INT64_MAX

/* The advisory locks of SQL have 1 and 2. */
#define OWN_LOCK_SPACE 3

typedef struct Errand
{
	int64 node;
	int64 layout;
} Errand;

static const char *const set_up[] = {"tornado.subscribe_to_node(n)", "tornado.unpublish_tables(n)",
									 "tornado.subscribe_to_hub(n)",	 "tornado.publish_tables(n)",
									 "tornado.subscribe_to_hub(n)",	 "tornado.await_node(n)"};
static const char *const take_down[] = {"tornado.unsubscribe(n.link)", "tornado.dismiss_node(n)"};

/* One that has done its errand may not have exited yet; the next then waits for its lock. */
static bool
may_start(const ClusterNode *node, int64 layout, TimestampTz now)
{
	pid_t pid;

	if (node->layout >= node->steward_layout)
		return true;
	if (node->steward && GetBackgroundWorkerPid(node->steward, &pid) != BGWH_STOPPED)
		return false;
	return layout != node->steward_layout ||
		   TimestampDifferenceExceeds(node->steward_started, now, RETRY_MS);
}

static void
start_steward(ClusterNode *node, int64 layout, TimestampTz now)
{
	static bool complained;
	BackgroundWorker worker;

	if (node->steward)
		pfree(node->steward);
	node->steward = NULL;
	node->steward_layout = layout;
	node->steward_started = now;
	worker_describe(&worker, "steward", ObjectIdGetDatum(MyDatabaseId));
	memcpy(worker.bgw_extra, &(Errand){node->id, layout}, sizeof(Errand));
	if (!RegisterDynamicBackgroundWorker(&worker, &node->steward) && !complained)
		ereport(LOG,
				errmsg("tornado has no worker slot to set up node \"%s\"", NameStr(node->server)),
				errhint("Raise max_worker_processes, or lower tornado.evaluators."));
	complained = !node->steward;
}

void
stewards_tend(void)
{
	ListCell *cell;

	foreach(cell, hub_nodes)
	{
		ClusterNode *node = lfirst(cell);
		int64 layout = node->membership == NODE_IS_MEMBER ? hub_layout() : NO_LAYOUT;
		TimestampTz now = GetCurrentTimestamp();

		if ((node->membership == NODE_IS_MEMBER || node->membership == NODE_IS_GONE) &&
			node->layout < layout && may_start(node, layout, now))
			start_steward(node, layout, now);
	}
}

static void
run_statement(const char *statement)
{
	worker_check_signals();
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, statement);
	PushActiveSnapshot(GetTransactionSnapshot());
	catalog_execute_as(GetUserId(), statement);
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

static void
run_steps(const char *const *steps, size_t count, int64 node)
{
	for (size_t i = 0; i < count; i++)
		run_statement(psprintf("SELECT %s FROM tornado.node_catalog n WHERE n.id = " INT64_FORMAT,
							   steps[i], node));
}

/* An earlier steward may still be at work.  Only an advisory lock goes when its process does. */
static void
lock_node(int64 node)
{
	LOCKTAG tag;

	StartTransactionCommand();
	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, catalog_relation("node_catalog"), (uint32) node,
						 OWN_LOCK_SPACE);
	(void) LockAcquire(&tag, ExclusiveLock, true, false);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

static void
run_errand(const Errand *errand)
{
	lock_node(errand->node);
	if (errand->layout == NO_LAYOUT)
	{
		run_steps(take_down, lengthof(take_down), errand->node);
		return;
	}
	run_steps(set_up, lengthof(set_up), errand->node);
	run_statement(psprintf("UPDATE tornado.node_catalog SET last_error = NULL, "
						   "layout = greatest(layout, " INT64_FORMAT ") WHERE id = " INT64_FORMAT
						   "; SELECT tornado.announce_nodes(false)",
						   errand->layout, errand->node));
}

void
tornado_steward_main(Datum database)
{
	Errand errand;

	memcpy(&errand, MyBgworkerEntry->bgw_extra, sizeof(Errand));
	worker_connect(DatumGetObjectId(database));
	PG_TRY();
	{
		run_errand(&errand);
	}
	PG_CATCH();
	{
		const char *message;

		MemoryContextSwitchTo(TopMemoryContext);
		message = quote_literal_cstr(CopyErrorData()->message);
		FlushErrorState();
		AbortOutOfAnyTransaction();
		run_statement(
			psprintf("SELECT tornado.note_trouble(" INT64_FORMAT ", %s)", errand.node, message));
	}
	PG_END_TRY();
	proc_exit(0);
}
