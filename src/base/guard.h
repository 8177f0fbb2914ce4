/*
 * guard.h
 *	  Runs users' code in a worker: as its owner, under a time limit, and surviving its errors.
 *
 * Between guard_enter() and guard_leave() a subtransaction is open.  When a call fails, that is
 * rolled back and another begun, so an error costs nothing until there is one.  In return, whoever
 * calls guard_run() must hold nothing that a subtransaction owns: no open relation, scan or pin.
 */
#ifndef TORNADO_GUARD_H
#define TORNADO_GUARD_H

#include "nodes/pg_list.h"

typedef struct Identity
{
	Oid role;
	List *settings; /* C strings, "name=value" */
	bool writes;	/* if not, the subtransaction is read-only and never commits */
} Identity;

typedef struct GuardError
{
	char *message; /* good until the next failure */
	bool fatal;	   /* the time ran out or a privilege is missing: other rows will fare no better */
} GuardError;

/* Of the last call that failed. */
extern GuardError guard_error;

/* Changes whenever the subtransaction does, and with it the locks that were taken. */
extern uint64 guard_epoch;

/* Apply one of an identity's settings until the present GUC nest level ends. */
extern void apply_setting(const char *setting);

extern void guard_enter(const Identity *identity);
extern void guard_leave(void);

/* False if it raised an error.  Trouble that is the server's and not the call's is raised on. */
extern bool guard_run(void (*call)(void *), void *arg);

/* Start the time limit anew. */
extern void guard_progress(void);

#endif
