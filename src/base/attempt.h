/*
 * attempt.h
 *	  Runs a function in a subtransaction, for a session that has something else to try if it fails.
 */
#ifndef TORNADO_ATTEMPT_H
#define TORNADO_ATTEMPT_H

/*
 * Returns NULL, or the error after undoing what the function did.  An error that is not the
 * function's fault, such as a cancel or a deadlock, is raised.
 */
extern ErrorData *attempt(void (*function)(void *arg), void *arg);

#endif
