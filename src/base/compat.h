/*
 * compat.h
 *	  Every difference between the supported PostgreSQL versions, 15 to 18.
 */
#ifndef TORNADO_COMPAT_H
#define TORNADO_COMPAT_H

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* For access/relscan.h, commands/vacuum.h, pgstat.h and postmaster/autovacuum.h */
#if PG_VERSION_NUM >= 180000
#define compat_vacuum_delay_point() vacuum_delay_point(false)
#define compat_count_index_search(scan)                                                            \
	do                                                                                             \
	{                                                                                              \
		pgstat_count_index_scan((scan)->indexRelation);                                            \
		if ((scan)->instrument != NULL)                                                            \
			(scan)->instrument->nsearches++;                                                       \
	} while (0)
#else
#define compat_vacuum_delay_point() vacuum_delay_point()
#define compat_count_index_search(scan) pgstat_count_index_scan((scan)->indexRelation)
#endif

#if PG_VERSION_NUM >= 170000
#define compat_am_autovacuum_worker() AmAutoVacuumWorkerProcess()
#define compat_restrict_search_path() RestrictSearchPath()
#else
#define compat_am_autovacuum_worker() IsAutoVacuumWorkerProcess()
#define compat_restrict_search_path() ((void) 0)
#endif

#endif
