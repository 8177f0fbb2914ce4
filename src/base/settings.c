/*
 * settings.c
 *	  Tornado's configuration parameters.
 */
#include "postgres.h"

#include <limits.h>
#include <unistd.h>

#include "utils/guc.h"

#include "base/settings.h"

int tornado_evaluators;
bool tornado_adaptive;
bool tornado_enable_latest_store = true;
int tornado_cache_streams = CACHE_AUTO;
int tornado_round_delay;
int tornado_lock_patience;
int tornado_query_timeout;
int tornado_worker_memory;
int tornado_max_results_per_change;
int tornado_max_queries_per_role;
int tornado_max_query_length;
int tornado_max_query_depth;
int tornado_max_keywords;
int tornado_max_lag;
int tornado_max_backlog;
double tornado_notify_queue_share;

static const struct config_enum_entry cache_modes[] = {
	{"never", CACHE_NEVER}, {"auto", CACHE_AUTO}, {"always", CACHE_ALWAYS}, {NULL}};

/* Half the cores, leaving the rest to writers, but not all of a default server's worker slots. */
static int
default_evaluators(void)
{
	long cores = sysconf(_SC_NPROCESSORS_ONLN);

	return (int) Max(1, Min(cores / 2, 4));
}

/* A quarter of the machine's, in megabytes, and a gigabyte at least. */
static int
default_worker_memory(void)
{
	int64 bytes = (int64) sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

	return (int) Max(1024, bytes / 4 / 1024 / 1024);
}

static void
define_limit(const char *name, const char *description, int *variable, int value,
			 GucContext context, int flags)
{
	DefineCustomIntVariable(name, description, "0 turns the limit off.", variable, value, 0,
							INT_MAX, context, flags, NULL, NULL, NULL);
}

/* Those that a session checks can differ from role to role. */
static void
define_limits(void)
{
	define_limit("tornado.query_timeout",
				 "Longest time that one evaluation of a continuous query may take.",
				 &tornado_query_timeout, 60 * 1000, PGC_SIGHUP, GUC_UNIT_MS);
	define_limit("tornado.lock_patience",
				 "Longest time that all queries wait for one that is slow or locked out.",
				 &tornado_lock_patience, 1000, PGC_SIGHUP, GUC_UNIT_MS);
	define_limit("tornado.max_backlog",
				 "Most changes that are kept for a query that has fallen behind.",
				 &tornado_max_backlog, 16 * 1024, PGC_SIGHUP, GUC_UNIT_MB);
	define_limit("tornado.worker_memory",
				 "Most memory that a worker may hold for continuous queries.",
				 &tornado_worker_memory, default_worker_memory(), PGC_SIGHUP, GUC_UNIT_MB);
	define_limit("tornado.max_results_per_change",
				 "Most results that one row or one registration may cause.",
				 &tornado_max_results_per_change, 100 * 1000 * 1000, PGC_SIGHUP, 0);
	define_limit("tornado.max_lag", "Longest time that results wait for a consumer or a sink.",
				 &tornado_max_lag, 7 * 24 * 60 * 60, PGC_SIGHUP, GUC_UNIT_S);
	define_limit("tornado.max_queries_per_role", "Most continuous queries that a role may own.",
				 &tornado_max_queries_per_role, 10 * 1000 * 1000, PGC_SUSET, 0);
	define_limit("tornado.max_query_length", "Longest text of a continuous query.",
				 &tornado_max_query_length, 64 * 1024 * 1024, PGC_SUSET, GUC_UNIT_BYTE);
	define_limit("tornado.max_query_depth", "Deepest nesting in a continuous query.",
				 &tornado_max_query_depth, 1000, PGC_SUSET, 0);
	define_limit("tornado.max_keywords", "Most keywords in a continuous query.",
				 &tornado_max_keywords, 1000 * 1000, PGC_SUSET, 0);
}

void
settings_define(void)
{
	DefineCustomIntVariable("tornado.evaluators", "Most evaluator processes for each database.",
							"With 0, or with no worker slot free, the coordinator evaluates.",
							&tornado_evaluators, default_evaluators(), 0, MAX_EVALUATORS,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("tornado.enable_latest_store",
							 "Lets the planner read _latest views from stored last rows.",
							 "When it is off, they sort the history of their streams.",
							 &tornado_enable_latest_store, true, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("tornado.adaptive", "Lets the partitions follow the load.",
							 "When it is off, only tornado.rebalance() moves them.",
							 &tornado_adaptive, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomEnumVariable("tornado.cache_streams",
							 "When a join keeps the rows of a stream that it searches in memory.",
							 "With auto, when searching the table is slow.", &tornado_cache_streams,
							 CACHE_AUTO, cache_modes, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"tornado.round_delay", "Least time from round to round while many transactions commit.",
		"Fewer and larger rounds leave more of the processors to the writers.",
		&tornado_round_delay, 4, 0, 100, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomRealVariable("tornado.notify_queue_share",
							 "How full the notification queue may be for results to be notified.",
							 "Beyond it results go only to the feeds.", &tornado_notify_queue_share,
							 0.75, 0, 0.95, PGC_SIGHUP, 0, NULL, NULL, NULL);
	define_limits();
	MarkGUCPrefixReserved("tornado");
}
