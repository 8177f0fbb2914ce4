/*
 * worker.h
 *	  What all of Tornado's background workers do alike.
 */
#ifndef TORNADO_WORKER_H
#define TORNADO_WORKER_H

#include "postmaster/bgworker.h"

/* The role, such as "evaluator", gives its name and that of its main function. */
extern void worker_describe(BackgroundWorker *worker, const char *role, Datum argument);

/* Connect, with the settings that the engine relies on whatever the database's owner has set. */
extern void worker_connect(Oid database);

/* Act on signals. */
extern void worker_check_signals(void);

/* Milliseconds; -1 for no limit. */
extern void worker_sleep(long timeout);

PGDLLEXPORT void tornado_launcher_main(Datum argument);
PGDLLEXPORT void tornado_coordinator_main(Datum database);
PGDLLEXPORT void tornado_evaluator_main(Datum segment);
PGDLLEXPORT void tornado_janitor_main(Datum segment);
PGDLLEXPORT void tornado_steward_main(Datum database);

/* Return to the kernel what is free, which is otherwise kept for the next round. */
extern void worker_give_back_memory(void);

#endif
