/*
 * utility.c
 *	  Follows the utility commands that concern the workers, and above all gets those out of the way
 *	  of commands on whole databases.
 *
 * Dropping, renaming, moving and copying a database all need it to have no connections.
 */
#include "postgres.h"

#include <signal.h>

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "base/catalog.h"
#include "base/registry.h"
#include "engine/utility.h"
#include "engine/worker.h"
#include "feed/listeners.h"
#include "fusion/fusion.h"
#include "source/roster.h"

/* The command itself waits a while longer, and then says who is in its way. */
#define STOP_POLL_MS 5
#define STOP_POLLS 1000

static ProcessUtility_hook_type next_hook;

/* A database that this transaction has made as a copy of one with work to do. */
static Oid wake_at_commit;

static DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0 &&
			lfirst_node(DefElem, cell)->arg)
			return lfirst(cell);
	return NULL;
}

/* The name of the database that a command needs to itself, or NULL. */
static const char *
needed_alone(Node *command)
{
	if (IsA(command, DropdbStmt))
		return ((DropdbStmt *) command)->dbname;
	if (IsA(command, RenameStmt) && ((RenameStmt *) command)->renameType == OBJECT_DATABASE)
		return ((RenameStmt *) command)->subname;
	if (IsA(command, AlterDatabaseStmt) &&
		find_option(((AlterDatabaseStmt *) command)->options, "tablespace"))
		return ((AlterDatabaseStmt *) command)->dbname;
	if (IsA(command, CreatedbStmt))
	{
		DefElem *template = find_option(((CreatedbStmt *) command)->options, "template");

		return template ? defGetString(template) : "template1";
	}
	return NULL;
}

/* A command that is going to be refused must not stop anyone's workers. */
static bool
may_stop_workers(Oid database, Node *command)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool may;

	if (!HeapTupleIsValid(tuple))
		return false;
	may = has_privs_of_role(GetUserId(), ((Form_pg_database) GETSTRUCT(tuple))->datdba) ||
		  (IsA(command, CreatedbStmt) && ((Form_pg_database) GETSTRUCT(tuple))->datistemplate);
	ReleaseSysCache(tuple);
	return may;
}

/* Those of sources are told to go here, since they do not go with the coordinator. */
static bool
has_workers(const DatabaseEntry *entry)
{
	bool found;

	LWLockAcquire(registry->lock, LW_SHARED);
	found = roster_dismiss(entry->database) || entry->coordinator != 0;
	for (int i = 0; i < max_worker_processes; i++)
		found |=
			registry->evaluators[i].pid != 0 && registry->evaluators[i].database == entry->database;
	LWLockRelease(registry->lock);
	return found;
}

/* Returns the entry, to be resumed; NULL if the registry is full, and so without this database. */
static DatabaseEntry *
pause_workers(Oid database)
{
	DatabaseEntry *entry;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	entry = registry_find(database, true);
	if (entry)
		entry->paused++;
	if (entry && entry->coordinator != 0)
		(void) kill(entry->coordinator, SIGTERM);
	LWLockRelease(registry->lock);
	return entry;
}

static void
resume_workers(int code, Datum entry)
{
	Latch *launcher;

	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	((DatabaseEntry *) DatumGetPointer(entry))->paused--;
	launcher = registry->launcher;
	LWLockRelease(registry->lock);
	if (launcher)
		SetLatch(launcher);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	ProcessUtility_hook_type next = next_hook ? next_hook : standard_ProcessUtility;
	Node *command = statement->utilityStmt;
	const char *name = needed_alone(command);
	Oid database = name ? get_database_oid(name, true) : InvalidOid;
	DatabaseEntry *paused =
		name && may_stop_workers(database, command) ? pause_workers(database) : NULL;

	/* Such a transaction commits without our callbacks; this wakes all of the workers. */
	bool commits_prepared = IsA(command, TransactionStmt) &&
							((TransactionStmt *) command)->kind == TRANS_STMT_COMMIT_PREPARED;

	if (IsA(command, ListenStmt))
		listeners_add(((ListenStmt *) command)->conditionname);
	if (!paused)
	{
		next(statement, text, read_only_tree, context, params, environment, destination,
			 completion);
		if (commits_prepared && OidIsValid(catalog_extension()))
			roster_announce();

		/* No event trigger fires for this. */
		if (IsA(command, ReassignOwnedStmt) && OidIsValid(catalog_extension()))
		{
			CommandCounterIncrement();
			fusion_follow_privileges();
		}
		return;
	}
	PG_ENSURE_ERROR_CLEANUP(resume_workers, PointerGetDatum(paused));
	{
		for (int i = 0; i < STOP_POLLS && has_workers(paused); i++)
			worker_sleep(STOP_POLL_MS);
		next(statement, text, read_only_tree, context, params, environment, destination,
			 completion);
	}
	PG_END_ENSURE_ERROR_CLEANUP(resume_workers, PointerGetDatum(paused));

	if (IsA(command, CreatedbStmt) && (paused->wanted || paused->due != 0))
		wake_at_commit = get_database_oid(((CreatedbStmt *) command)->dbname, true);
	resume_workers(0, PointerGetDatum(paused));
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && OidIsValid(wake_at_commit))
		registry_wake(wake_at_commit);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		wake_at_commit = InvalidOid;
}

void
utility_install(void)
{
	next_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	RegisterXactCallback(on_transaction, NULL);
}
