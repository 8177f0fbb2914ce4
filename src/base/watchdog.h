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

/* Shared with a signal handler. */
typedef struct Watchdog
{
	sig_atomic_t depth; /* of guarded calls; nothing is watched at 0 */
	sig_atomic_t call_ticks;
	sig_atomic_t task_ticks; /* -1 if there is no task */
	sig_atomic_t overrun;
} Watchdog;

extern volatile Watchdog watchdog;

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
