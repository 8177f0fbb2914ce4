/*
 * worker.c
 *	  What all of Tornado's background workers do alike.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "base/catalog.h"
#include "base/guard.h"
#include "engine/worker.h"

void
worker_describe(BackgroundWorker *worker, const char *role, Datum argument)
{
	memset(worker, 0, sizeof(BackgroundWorker));
	snprintf(worker->bgw_name, BGW_MAXLEN, "tornado %s", role);
	snprintf(worker->bgw_type, BGW_MAXLEN, "tornado %s", role);
	snprintf(worker->bgw_function_name, BGW_MAXLEN, "tornado_%s_main", role);
	strlcpy(worker->bgw_library_name, "tornado", sizeof(worker->bgw_library_name));
	worker->bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker->bgw_start_time = BgWorkerStart_RecoveryFinished;
	worker->bgw_restart_time = BGW_NEVER_RESTART;
	worker->bgw_main_arg = argument;
	worker->bgw_notify_pid = IsUnderPostmaster ? MyProcPid : 0;
}

/*
 * Each round takes and frees some megabytes.  If those went back to the kernel, faulting them in
 * again would be a fifth of a coordinator's work.
 */
static void
keep_freed_memory(void)
{
#ifdef __GLIBC__
	(void) mallopt(M_MMAP_THRESHOLD, 9 * 1024 * 1024);
	(void) mallopt(M_TRIM_THRESHOLD, 16 * 1024 * 1024);
#endif
}

void
worker_give_back_memory(void)
{
#ifdef __GLIBC__
	(void) malloc_trim(0);
#endif
}

void
worker_connect(Oid database)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"role", "none"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"lock_timeout", "0"},
		{"transaction_timeout", "0"},
		{"row_security", "on"},
		{"exit_on_error", "off"},
		{"jit", "off"},
		{"temp_file_limit", "-1"},
	};

	keep_freed_memory();
	catalog_scan_lock = RowExclusiveLock;
	pqsignal(SIGINT, guard_on_cancel);
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	for (size_t i = 0; OidIsValid(database) && i < lengthof(settings); i++)
		if (GetConfigOption(settings[i][0], true, false))
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
}

void
worker_check_signals(void)
{
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

void
worker_sleep(long timeout)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | (timeout < 0 ? 0 : WL_TIMEOUT),
					 timeout, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
