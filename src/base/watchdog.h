/*
 * watchdog.h
 *	  Cancels a guarded call that takes too much time or memory.
 */
#ifndef TORNADO_WATCHDOG_H
#define TORNADO_WATCHDOG_H

#include <signal.h>

typedef enum Overrun
{
	OVERRUN_NONE,
	OVERRUN_CALL,  /* tornado.query_timeout has passed without progress */
	OVERRUN_TASK,  /* many times that has passed, progress or not */
	OVERRUN_MEMORY /* the process has grown by tornado.worker_memory */
} Overrun;

/* Why a pipeline is given up, for another process to go on with.  It is not at fault. */
typedef enum Yield
{
	YIELD_NONE,
	YIELD_SLOW,
	YIELD_LOCKED,
	YIELD_OUTDATED, /* what it holds is of no use any more */
	YIELD_KINDS
} Yield;

/* Shared with a signal handler. */
typedef struct Watchdog
{
	sig_atomic_t depth; /* of guarded calls; nothing is watched at 0 */
	sig_atomic_t call_ticks;
	sig_atomic_t task_ticks; /* -1 if there is no task */
	sig_atomic_t overrun;
	sig_atomic_t yield; /* lasts until watchdog_stop() */
} Watchdog;

extern volatile Watchdog watchdog;

/* If set, each tick asks it, with the time since the start and that of the present lock wait. */
extern Yield (*volatile watchdog_arbiter)(int run_ms, int lock_ms);

/* Have the first tick come at once. */
extern bool watchdog_is_hasty;

/* If calls may block, one that cannot see the cancel is waited for. */
extern void watchdog_start(bool may_block);
extern void watchdog_stop(void);

/* Of the present overrun. */
extern const char *watchdog_message(void);

/* The call has been given up.  False if the overrun lasts, and so concerns its caller too. */
extern bool watchdog_relent(void);

/* What follows is limited in its total time, or is not. */
static inline void
watchdog_begin_task(bool is_limited)
{
	watchdog.task_ticks = is_limited ? 0 : -1;
}

#endif
