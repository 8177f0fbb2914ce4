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
int tornado_query_timeout;

/* Half the cores, leaving the rest to writers, but not all of a default server's worker slots. */
static int
default_evaluators(void)
{
	long cores = sysconf(_SC_NPROCESSORS_ONLN);

	return (int) Max(1, Min(cores / 2, 4));
}

void
settings_define(void)
{
	DefineCustomIntVariable("tornado.evaluators", "Most evaluator processes for each database.",
							"With 0, or with no worker slot free, the coordinator evaluates.",
							&tornado_evaluators, default_evaluators(), 0, MAX_EVALUATORS,
							PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("tornado.adaptive", "Lets the partitions follow the load.",
							 "When it is off, only tornado.rebalance() moves them.",
							 &tornado_adaptive, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"tornado.query_timeout", "Longest time that one evaluation of a continuous query may take.",
		"A query that takes longer fails.  0 turns the limit off.", &tornado_query_timeout,
		60 * 1000, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	MarkGUCPrefixReserved("tornado");
}
