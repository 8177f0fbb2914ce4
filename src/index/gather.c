/*
 * gather.c
 *	  Keeping a statement's new rows in memory, to add them to their indexes all at once.
 *
 * Nobody else can see a row before its statement has ended, and VACUUM leaves it alone for as long
 * as its subtransaction lives.  So the row need not be in the index any sooner, unless this backend
 * scans that.  The README lists the exceptions, which are all handled here.
 *
 * An access method is not told when a statement ends, which is why this takes two hooks.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "tcop/utility.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/compat.h"
#include "index/gather.h"

#define MOST_KEPT_MEMORY ((Size) 16 * 1024 * 1024)

/* The rows for one index. */
typedef struct Gathered
{
	Oid index;
	KdBatch *batch; /* in a memory context of its own; or NULL */
	Size bytes;
} Gathered;

/* The outermost statement that writes.  Those that it calls add their rows to its own. */
typedef struct Statement
{
	bool is_running;
	bool is_gathering;
	bool is_changing; /* a batch; if this outlasts an error, rows may be lost */
	SubTransactionId subtransaction;
	MemoryContext memory; /* made for the first row, as is the table */
	HTAB *indexes;		  /* of Gathered */
	Gathered *last;		  /* that got a row */
	Size bytes;			  /* of all batches */
} Statement;

static Statement statement;

static ExecutorRun_hook_type next_run_hook;
static ProcessUtility_hook_type next_utility_hook;

/* A function may have caught the error, such as a cancellation, that interrupted a change. */
static void
begin_change(void)
{
	if (statement.is_changing)
		ereport(ERROR, errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
				errmsg("could not add the statement's rows to a tornado index"),
				errdetail("An error interrupted that, and a function caught the error."),
				errhint("Run the statement again."));
	statement.is_changing = true;
}

/*
 * glibc gives freed memory back to the kernel once that is twice the largest block freed so far.
 * Faulting it in again for each statement would add a fifth to the cost of indexing, so free one
 * untouched block.  That counts only if it is too large for the room that the batch has left.
 */
static void
keep_freed_memory(Size bytes)
{
	pfree(palloc(Min(3 * bytes, MOST_KEPT_MEMORY)));
}

static void
flush_index(Gathered *gathered)
{
	MemoryContext outer;
	Relation index;

	if (gathered->batch == NULL)
		return;
	index = index_open(gathered->index, RowExclusiveLock);
	begin_change();
	outer = MemoryContextSwitchTo(GetMemoryChunkContext(gathered->batch));
	kd_insert_batch(index, gathered->batch);
	MemoryContextDelete(MemoryContextSwitchTo(outer));
	keep_freed_memory(gathered->bytes);
	statement.bytes -= gathered->bytes;
	gathered->batch = NULL;
	gathered->bytes = 0;

	/* A serializable scan since index_insert() checked for one has not met the rows. */
	CheckForSerializableConflictIn(index, NULL, InvalidBlockNumber);
	statement.is_changing = false;
	index_close(index, RowExclusiveLock);
}

static void
flush_all(void)
{
	HASH_SEQ_STATUS scan;
	Gathered *gathered;

	if (statement.indexes == NULL)
		return;
	begin_change();
	statement.is_changing = false;
	hash_seq_init(&scan, statement.indexes);
	while ((gathered = hash_seq_search(&scan)) != NULL)
		flush_index(gathered);
}

/* Call this before reading an index for rows that this backend may have written. */
void
kd_gather_flush(Relation index)
{
	Gathered *gathered;

	if (statement.indexes == NULL)
		return;
	gathered = hash_search(statement.indexes, &RelationGetRelid(index), HASH_FIND, NULL);
	if (gathered != NULL)
		flush_index(gathered);
}

static Gathered *
enter_index(Oid index)
{
	Gathered *gathered;
	bool found;

	if (statement.indexes == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Gathered)};

		control.hcxt = statement.memory = AllocSetContextCreate(
			TopTransactionContext, "tornado index statement", ALLOCSET_DEFAULT_SIZES);
		statement.indexes = hash_create("tornado index batches", 1, &control,
										HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	gathered = hash_search(statement.indexes, &index, HASH_ENTER, &found);
	if (!found)
		*gathered = (Gathered){index};
	return gathered;
}

/* Keep a row for later; false if it has to go to the index now. */
bool
kd_gather(Relation index, const KdFormedRow *formed)
{
	Gathered *gathered = statement.last;

	if (!statement.is_gathering || statement.subtransaction != GetCurrentSubTransactionId())
		return false;
	begin_change();
	if (gathered == NULL || gathered->index != RelationGetRelid(index))
		gathered = statement.last = enter_index(RelationGetRelid(index));
	if (gathered->batch == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(
			AllocSetContextCreate(statement.memory, "tornado index batch", ALLOCSET_DEFAULT_SIZES));

		gathered->batch = kd_batch_create();
		MemoryContextSwitchTo(outer);
	}
	kd_batch_add(gathered->batch, &formed->row, formed->keys, formed->nkeys);
	statement.bytes -= gathered->bytes;
	gathered->bytes = kd_batch_memory(gathered->batch);
	statement.bytes += gathered->bytes;
	statement.is_changing = false;

	if (statement.bytes >= Min(get_hash_memory_limit(), KD_MAX_BATCH_MEMORY))
		flush_all();
	return true;
}

/* For the rest of the statement, each row goes to its index at once. */
static void
stop_gathering(void)
{
	flush_all();
	statement.is_gathering = false;
}

static void
begin_statement(void)
{
	statement = (Statement){
		.is_running = true, .is_gathering = true, .subtransaction = GetCurrentSubTransactionId()};
}

static void
forget_statement(void)
{
	if (statement.memory != NULL)
		MemoryContextDelete(statement.memory);
	statement = (Statement){0};
}

/*
 * The workers of a parallel plan cannot see our memory.  And ON CONFLICT, also within WITH, may
 * take a row back at once, after which VACUUM can give its place to another.
 */
static bool
needs_rows_indexed(const PlannedStmt *plan)
{
	return plan->parallelModeNeeded || plan->hasModifyingCTE ||
		   (IsA(plan->planTree, ModifyTable) &&
			((ModifyTable *) plan->planTree)->onConflictAction != ONCONFLICT_NONE);
}

static void
run_executor(EXECUTOR_RUN_PARAMETERS)
{
	bool gathers = false;

	if (needs_rows_indexed(query->plannedstmt))
		stop_gathering();
	else
		gathers = !statement.is_running && IsA(query->plannedstmt->planTree, ModifyTable);
	if (!gathers)
	{
		next_run_hook(EXECUTOR_RUN_ARGUMENTS);
		return;
	}

	begin_statement();
	PG_TRY();
	{
		next_run_hook(EXECUTOR_RUN_ARGUMENTS);
		flush_all();
	}
	PG_FINALLY();
	{
		forget_statement();
	}
	PG_END_TRY();
}

/* A command that a writing statement calls may drop or rebuild an index that there are rows for. */
static void
process_utility(PlannedStmt *plan, const char *text, bool read_only, ProcessUtilityContext context,
				ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	stop_gathering();
	if (statement.is_running || !IsA(plan->utilityStmt, CopyStmt) ||
		!((CopyStmt *) plan->utilityStmt)->is_from)
	{
		next_utility_hook(plan, text, read_only, context, parameters, environment, destination,
						  completion);
		return;
	}

	begin_statement();
	PG_TRY();
	{
		next_utility_hook(plan, text, read_only, context, parameters, environment, destination,
						  completion);
		flush_all();
	}
	PG_FINALLY();
	{
		forget_statement();
	}
	PG_END_TRY();
}

/* Gather the rows of a function that calls index_insert() itself, as if it were a statement. */
void
kd_gather_during(void (*function)(void *), void *arg)
{
	if (statement.is_running)
	{
		function(arg);
		return;
	}

	begin_statement();
	PG_TRY();
	{
		function(arg);
		flush_all();
	}
	PG_FINALLY();
	{
		forget_statement();
	}
	PG_END_TRY();
}

/* The statement that loads the library has passed the hooks, so it does not gather. */
void
kd_gather_init(void)
{
	next_run_hook = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
