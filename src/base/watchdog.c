/*
 * watchdog.c
 *	  Cancels a guarded call that takes too much time or memory.
 *
 * Setting a timer for each call would cost more than most calls, so a ticking one watches them.  A
 * function can catch the cancel and go on.  Then the worker leaves a note against it and exits.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "base/blame.h"
#include "base/settings.h"
#include "base/watchdog.h"

#define TICK_MS 50
#define HASTY_TICK_MS 2

/* From the cancel to the exit. */
#define GRACE_MS 2000

/* A task may take so many times tornado.query_timeout. */
#define TASK_TIMEOUTS 60

volatile Watchdog watchdog;
Yield (*volatile watchdog_arbiter)(int run_ms, int lock_ms);
bool watchdog_is_hasty;

static TimeoutId ticker = MAX_TIMEOUTS;
static volatile sig_atomic_t overdue_ticks;
static volatile sig_atomic_t is_patient;
static volatile sig_atomic_t run_ms;
static volatile sig_atomic_t lock_ms;
static int64 page_size;

/* At the first tick, so that the many guards that never see one pay nothing. */
static volatile int64 first_memory;

/*
 * In bytes; 0 where the system does not tell.  Memory contexts cannot be walked in a signal
 * handler, and do not know what GEOS and its like have taken.
 */
static int64
private_memory(void)
{
	char text[128] = {0};
	char *next = text;
	int file = open("/proc/self/statm", O_RDONLY);
	int64 resident;

	if (file < 0)
		return 0;
	(void) !read(file, text, sizeof(text) - 1);
	close(file);
	(void) strtoll(next, &next, 10);
	resident = strtoll(next, &next, 10);
	return (resident - strtoll(next, NULL, 10)) * page_size;
}

static bool
has_outgrown(int times)
{
	int64 memory;

	if (tornado_worker_memory == 0)
		return false;
	memory = private_memory();
	if (first_memory == 0)
		first_memory = memory;
	return memory - first_memory > times * worker_memory_bytes();
}

/* Waiting for a lock is not the call's fault. */
static Overrun
find_overrun(void)
{
	if (has_outgrown(1))
		return OVERRUN_MEMORY;
	if (MyProc->waitLock != NULL || tornado_query_timeout == 0)
		return OVERRUN_NONE;
	if (watchdog.task_ticks >= 0 &&
		(int64) watchdog.task_ticks++ * TICK_MS >= (int64) TASK_TIMEOUTS * tornado_query_timeout)
		return OVERRUN_TASK;
	if ((int64) watchdog.call_ticks++ * TICK_MS >= tornado_query_timeout)
		return OVERRUN_CALL;
	return OVERRUN_NONE;
}

/* A cancel that is no longer pending has been caught. */
static bool
is_out_of_hand(void)
{
	overdue_ticks += !is_patient || !QueryCancelPending;
	return overdue_ticks * TICK_MS >= GRACE_MS || has_outgrown(2);
}

/* A call that catches the cancel is still subject to its limits. */
static bool
must_yield(void)
{
	run_ms += run_ms < INT_MAX - TICK_MS ? TICK_MS : 0;
	lock_ms = MyProc->waitLock ? Min(lock_ms, INT_MAX - TICK_MS) + TICK_MS : 0;
	if (watchdog.yield == YIELD_NONE && watchdog_arbiter)
		watchdog.yield = watchdog_arbiter(run_ms, lock_ms);
	return watchdog.yield != YIELD_NONE;
}

/*
 * In a signal handler.  A process that exits in the midst of a call goes on ticking after it has
 * given up its PGPROC.
 */
static void
tick(void)
{
	if (watchdog.depth == 0 || proc_exit_inprogress)
		return;
	if (watchdog.overrun == OVERRUN_NONE)
	{
		overdue_ticks = 0;
		watchdog.overrun = find_overrun();
		if (watchdog.overrun == OVERRUN_NONE && !must_yield())
			return;
	}
	else if (is_out_of_hand())
	{
		blame_note(watchdog_message());
		ProcDiePending = true;

		/* Older PostGIS stops GEOS only on this signal. */
		(void) raise(SIGINT);
	}
	QueryCancelPending = true;
	InterruptPending = true;
}

void
watchdog_start(bool may_block)
{
	if (ticker == MAX_TIMEOUTS)
	{
		ticker = RegisterTimeout(USER_TIMEOUT, tick);
		page_size = sysconf(_SC_PAGESIZE);
	}
	is_patient = may_block;
	first_memory = 0;
	watchdog_begin_task(false);
	run_ms = lock_ms = 0;
	enable_timeout_every(ticker,
						 TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
													 watchdog_is_hasty ? HASTY_TICK_MS : TICK_MS),
						 TICK_MS);
}

void
watchdog_stop(void)
{
	disable_timeout(ticker, false);
	if (watchdog.overrun != OVERRUN_NONE || watchdog.yield != YIELD_NONE)
		QueryCancelPending = false;
	watchdog.overrun = OVERRUN_NONE;
	watchdog.yield = YIELD_NONE;
}

const char *
watchdog_message(void)
{
	if (watchdog.overrun == OVERRUN_MEMORY)
		return WORKER_MEMORY_MESSAGE;
	if (watchdog.overrun == OVERRUN_TASK)
		return "one change took " CppAsString2(TASK_TIMEOUTS) " times tornado.query_timeout";
	return "query ran past tornado.query_timeout";
}

bool
watchdog_relent(void)
{
	if (watchdog.overrun == OVERRUN_NONE && watchdog.yield == YIELD_NONE)
		return true;
	QueryCancelPending = false;
#ifdef __GLIBC__
	if (watchdog.overrun == OVERRUN_MEMORY)
		malloc_trim(0);
#endif
	if (watchdog.overrun == OVERRUN_TASK || watchdog.yield != YIELD_NONE || has_outgrown(1))
		return false;
	watchdog.overrun = OVERRUN_NONE;
	return true;
}
