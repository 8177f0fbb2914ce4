/*
 * exports.h
 *	  Makes PostgreSQL 15 export from a module only what later versions do.
 *
 * Those build with hidden visibility, and mark the entry points.  On 15 the Makefile does the
 * first, and puts this file ahead of each source for the second.
 */
#ifndef TORNADO_EXPORTS_H
#define TORNADO_EXPORTS_H

#define PGDLLEXPORT __attribute__((visibility("default")))

#include "postgres.h"

#include "fmgr.h"

#undef PG_FUNCTION_INFO_V1
#define PG_FUNCTION_INFO_V1(name)                                                                  \
	extern PGDLLEXPORT const Pg_finfo_record *pg_finfo_##name(void);                               \
	const Pg_finfo_record *pg_finfo_##name(void)                                                   \
	{                                                                                              \
		static const Pg_finfo_record convention = {.api_version = 1};                              \
                                                                                                   \
		return &convention;                                                                        \
	}                                                                                              \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS)

#endif
