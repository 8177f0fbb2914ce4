/*
 * guard.c
 *	  Runs users' code in a worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/guard.h"
#include "base/settings.h"

/* Setting a timer for each call would cost more than most calls, so a ticking one watches them. */
#define TICK_MS 50

GuardError guard_error;
uint64 guard_epoch;

static const Identity *current;
static ResourceOwner outer_owner;
static int outer_level;

static TimeoutId ticker = MAX_TIMEOUTS;
static volatile sig_atomic_t depth;
static volatile sig_atomic_t ticks;
static volatile sig_atomic_t timed_out;

/*
 * In a signal handler.  Waiting for a lock is not the call's fault.  A process that exits in the
 * midst of a call goes on ticking after it has given up its PGPROC.
 */
static void
tick(void)
{
	if (depth == 0 || proc_exit_inprogress || MyProc->waitLock != NULL ||
		tornado_query_timeout == 0)
		return;
	if ((int64) ticks++ * TICK_MS >= tornado_query_timeout)
	{
		timed_out = true;
		QueryCancelPending = true;
		InterruptPending = true;
	}
}

void
guard_progress(void)
{
	ticks = 0;
	if (unlikely(timed_out))
	{
		/* The call ended just as its time did; the cancel must not hit the next one. */
		timed_out = false;
		QueryCancelPending = false;
	}
}

/* A value that has stopped being valid, such as a dropped configuration, leaves the default. */
static void
apply_setting(const char *setting)
{
	const char *value = strchr(setting, '=') + 1;
	char name[NAMEDATALEN];
	const char *present;

	strlcpy(name, setting, Min(value - setting, NAMEDATALEN));
	present = GetConfigOption(name, true, false);
	if (!present || strcmp(present, value) != 0)
		set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, DEBUG1,
						  false);
}

Caller
act_as(Oid role, List *settings)
{
	Caller caller = {.level = NewGUCNestLevel()};
	ListCell *cell;

	GetUserIdAndSecContext(&caller.user, &caller.context);
	if (role != caller.user)
		SetUserIdAndSecContext(role, caller.context | SECURITY_LOCAL_USERID_CHANGE |
										 SECURITY_RESTRICTED_OPERATION);
	foreach(cell, settings)
		apply_setting(lfirst(cell));
	return caller;
}

void
stop_acting(const Caller *caller)
{
	AtEOXact_GUC(false, caller->level);
	SetUserIdAndSecContext(caller->user, caller->context);
}

/* Rolling the subtransaction back undoes all of this. */
static void
begin(void)
{
	MemoryContext context = CurrentMemoryContext;
	ListCell *cell;

	BeginInternalSubTransaction(NULL);
	guard_epoch++;
	XactReadOnly = !current->writes;
	/* First, since checking a value could raise an error for a role that has lost a privilege. */
	foreach(cell, current->settings)
		apply_setting(lfirst(cell));
	SetUserIdAndSecContext(current->role,
						   SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	MemoryContextSwitchTo(context);
}

static void
roll_back(MemoryContext context)
{
	while (GetCurrentTransactionNestLevel() > outer_level)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = outer_owner;
}

void
guard_enter(const Identity *identity)
{
	if (ticker == MAX_TIMEOUTS)
		ticker = RegisterTimeout(USER_TIMEOUT, tick);
	enable_timeout_every(ticker, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS),
						 TICK_MS);
	current = identity;
	outer_owner = CurrentResourceOwner;
	outer_level = GetCurrentTransactionNestLevel();
	begin();
}

void
guard_leave(void)
{
	MemoryContext context = CurrentMemoryContext;

	disable_timeout(ticker, false);
	guard_progress();
	if (current->writes)
	{
		/* A commit keeps the role and whatever a trigger has set. */
		ReleaseCurrentSubTransaction();
		SetUserIdAndSecContext(GetOuterUserId(), 0);
		ResetAllOptions();
	}
	roll_back(context);
	current = NULL;
}

/*
 * Would the same call work another time?  RAISE and foreign servers can give any code, so it counts
 * only where it comes from this server's own machinery.
 */
static bool
is_transient(const ErrorData *error)
{
	static const char *const storage[] = {"spool.c", "buffile.c", "fd.c", "md.c"};

	if (current->writes || !error->funcname || !error->filename)
		return false;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return !timed_out && strcmp(error->funcname, "ProcessInterrupts") == 0;
	if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return strcmp(error->funcname, "DeadLockReport") == 0;
	for (size_t i = 0; i < lengthof(storage); i++)
		if (strcmp(error->filename, storage[i]) == 0)
			return error->sqlerrcode == ERRCODE_DISK_FULL || error->sqlerrcode == ERRCODE_IO_ERROR;
	return false;
}

/* Note the error at hand and begin again, or raise it on. */
static void
recover(MemoryContext context)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (is_transient(error))
		PG_RE_THROW();
	FlushErrorState();
	if (guard_error.message)
		pfree(guard_error.message);
	guard_error.message = MemoryContextStrdup(
		TopMemoryContext, timed_out ? "query ran past tornado.query_timeout" : error->message);
	guard_error.code = error->sqlerrcode;
	guard_error.fatal = timed_out || error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE;
	FreeErrorData(error);
	guard_progress();
	roll_back(context);
	begin();
}

bool
guard_run(void (*call)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	sig_atomic_t outer_depth = depth;
	volatile bool succeeded = true;

	guard_progress();
	depth = outer_depth + 1;
	PG_TRY();
	{
		call(arg);
	}
	PG_CATCH();
	{
		depth = 0;
		recover(context);
		succeeded = false;
	}
	PG_END_TRY();
	depth = outer_depth;
	guard_progress();
	return succeeded;
}
