/*
 * tornado.c
 *	  The module's entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "index/index.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	kd_init();
}
