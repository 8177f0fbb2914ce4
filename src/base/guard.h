/*
 * guard.h
 *	  Runs users' code in a worker: as its owner, within limits, and surviving its errors.
 *
 * Between guard_enter() and guard_leave() a subtransaction is open.  When a call fails, that is
 * rolled back and another begun, so an error costs nothing until there is one.  In return, whoever
 * calls guard_run() must hold nothing that a subtransaction owns: no open relation, scan or pin.
 */
#ifndef TORNADO_GUARD_H
#define TORNADO_GUARD_H

#include "nodes/pg_list.h"

#include "base/blame.h"

typedef struct Identity
{
	Oid role;
	List *settings;	 /* C strings, "name=value" */
	bool writes;	 /* if not, the subtransaction is read-only and never commits */
	Suspect suspect; /* if the process dies */
	bool may_block;	 /* on another server, which is not the suspect's fault */
} Identity;

/* A session's role and settings, while another's are in force. */
typedef struct Caller
{
	Oid user;
	int context;
	int level;
} Caller;

typedef struct GuardError
{
	char *message; /* good until the next failure */
	int code;	   /* the SQLSTATE */
	bool fatal; /* a limit was passed or a privilege is missing: other rows will fare no better */
} GuardError;

/* Of the last call that failed. */
extern GuardError guard_error;

/* Changes whenever the subtransaction does, and with it the locks that were taken. */
extern uint64 guard_epoch;

/* For a session, where errors need not be survived: those restore the caller too. */
extern Caller act_as(Oid role, List *settings);
extern void stop_acting(const Caller *caller);

extern void guard_enter(const Identity *identity);
extern void guard_leave(void);

/* False if it raised an error.  Trouble that is the server's and not the call's is raised on. */
extern bool guard_run(void (*call)(void *), void *arg);

/*
 * Is it a deadlock, or trouble with this server's disk?  Then whatever raised it is not at fault.
 */
extern bool error_is_transient(const ErrorData *error);

/* A worker's handler of SIGINT. */
extern void guard_on_cancel(SIGNAL_ARGS);

/* In a pipeline: raise an error that no nested guard stops, and have the shape loaded anew. */
extern void guard_give_up(void);

/* Start the time limit anew. */
extern void guard_progress(void);

#endif
