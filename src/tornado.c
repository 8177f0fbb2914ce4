/*
 * tornado.c
 *	  The module's entry point.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "base/registry.h"
#include "base/settings.h"
#include "delivery/materialize.h"
#include "delivery/route.h"
#include "engine/launcher.h"
#include "engine/utility.h"
#include "index/index.h"
#include "latest/scan.h"
#include "query/events.h"
#include "source/roster.h"
#include "stream/journal.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

/* The predicates, the index and capture work however the library is loaded; the workers do not. */
void
_PG_init(void)
{
	settings_define();
	kd_init();
	journal_install();
	events_install();
	latest_install();
	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;
	registry_install();
	roster_install();
	route_install();
	materialize_install();
	utility_install();
	launcher_install();
}
