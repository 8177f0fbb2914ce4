/*
 * guard.c
 *	  Runs users' code in a worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "base/guard.h"
#include "base/watchdog.h"

/* A message may quote a value of any size, and goes into a feed. */
#define MAX_MESSAGE (64 * 1024)

GuardError guard_error;
uint64 guard_epoch;

static const Identity *current;
static ResourceOwner outer_owner;
static int outer_level;

/* By someone else, as with pg_cancel_backend(). */
static volatile sig_atomic_t was_cancelled;

void
guard_progress(void)
{
	watchdog.call_ticks = 0;

	/* The step ended just as its time did; the cancel must not hit the next one. */
	if (unlikely(watchdog.overrun == OVERRUN_CALL))
		(void) watchdog_relent();
}

/*
 * A value that has stopped being valid, such as a dropped configuration, leaves the default.  So
 * does one that the role may not set: a custom setting can turn out to be a library's.
 */
static void
apply_setting(const char *setting, Oid role)
{
	const char *value = strchr(setting, '=') + 1;
	char *name = pnstrdup(setting, value - setting - 1);
	const char *present = GetConfigOption(name, true, false);

	if (!present || strcmp(present, value) != 0)
		set_config_option_ext(name, value, PGC_USERSET, PGC_S_SESSION, role, GUC_ACTION_SAVE, true,
							  DEBUG1, false);
	pfree(name);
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
		apply_setting(lfirst(cell), role);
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
		apply_setting(lfirst(cell), current->role);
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
	watchdog_start(identity->may_block);
	blame_watch(&identity->suspect);
	current = identity;
	outer_owner = CurrentResourceOwner;
	outer_level = GetCurrentTransactionNestLevel();
	begin();
}

void
guard_leave(void)
{
	MemoryContext context = CurrentMemoryContext;

	watchdog_stop();
	if (current->writes)
	{
		/* A commit keeps the role and whatever a trigger has set. */
		ReleaseCurrentSubTransaction();
		SetUserIdAndSecContext(GetOuterUserId(), 0);
		ResetAllOptions();
	}
	roll_back(context);
	blame_watch(NULL);
	current = NULL;
}

void
guard_on_cancel(SIGNAL_ARGS)
{
	was_cancelled = true;
	StatementCancelHandler(postgres_signal_arg);
}

/*
 * RAISE and foreign servers can give any SQLSTATE, so that alone proves nothing.  A procedural
 * language has a message domain of its own, and a foreign server sets no errno here.
 */
bool
error_is_transient(const ErrorData *error)
{
	if (strcmp(error->domain, PG_TEXTDOMAIN("postgres")) != 0)
		return false;
	switch (error->sqlerrcode)
	{
		case ERRCODE_T_R_DEADLOCK_DETECTED:
			return true;
		case ERRCODE_DISK_FULL:
			return error->saved_errno == ENOSPC || error->saved_errno == EDQUOT;
		case ERRCODE_IO_ERROR:
			return error->saved_errno == EIO;
		default:
			return false;
	}
}

/* Would the same call work another time? */
static bool
is_transient(const ErrorData *error)
{
	bool is_cancel = was_cancelled && error->sqlerrcode == ERRCODE_QUERY_CANCELED;

	was_cancelled &= !is_cancel;
	return !current->writes && (is_cancel ? !watchdog.overrun : error_is_transient(error));
}

static void
report_overrun(void)
{
	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg_internal("%s", watchdog_message()));
}

void
guard_give_up(void)
{
	watchdog.yield = YIELD_OUTDATED;
	report_overrun();
}

/* Note the error at hand and begin again, or raise it on. */
static void
recover(MemoryContext context, bool is_nested)
{
	ErrorData *error;

	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	if (is_transient(error))
		PG_RE_THROW();
	FlushErrorState();
	if (guard_error.message)
		pfree(guard_error.message);
	error->message[pg_mbcliplen(error->message, (int) strnlen(error->message, MAX_MESSAGE),
								MAX_MESSAGE)] = '\0';
	guard_error.message = MemoryContextStrdup(
		TopMemoryContext, watchdog.overrun ? watchdog_message() : error->message);
	guard_error.code = error->sqlerrcode;
	guard_error.fatal = watchdog.overrun || error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE;
	FreeErrorData(error);
	QueryCancelPending &= !watchdog.overrun && !watchdog.yield;
	roll_back(context);
	begin();
	if (!watchdog_relent() && is_nested)
		report_overrun();
}

bool
guard_run(void (*call)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	sig_atomic_t outer_depth = watchdog.depth;
	volatile bool succeeded = true;

	guard_progress();
	watchdog.depth = outer_depth + 1;
	PG_TRY();
	{
		call(arg);

		/* It may have caught the cancel. */
		if (unlikely(watchdog.overrun || watchdog.yield))
			report_overrun();
	}
	PG_CATCH();
	{
		watchdog.depth = 0;
		recover(context, outer_depth > 0);
		succeeded = false;
	}
	PG_END_TRY();
	watchdog.depth = outer_depth;
	guard_progress();
	return succeeded;
}
