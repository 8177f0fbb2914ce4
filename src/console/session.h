/*
 * session.h
 *	  A database connection, lent to one request.
 */
#ifndef CONSOLE_SESSION_H
#define CONSOLE_SESSION_H

#include <libpq-fe.h>

#include "util.h"

typedef struct Session
{
	PGconn *connection;
	int client;		/* the browser's socket */
	Buffer notices; /* of the last statement, in JSON with commas */
} Session;

/* Connects once, asking for a password if need be; exits unless the database has Tornado. */
extern void sessions_check(void);
extern void sessions_close(void);

/* If there is no connection to be had, the session's statements fail with the reason. */
extern Session *session_begin(int client);
extern void session_end(Session *session);

/* Never NULL.  The statement is cancelled if the browser hangs up. */
extern PGresult *session_run(Session *session, const char *sql, int count,
							 const char *const *values);

/* Waits that long; false if the browser hangs up meanwhile. */
extern bool session_pause(const Session *session, int milliseconds);

extern bool session_is_lost(const Session *session);

/* An error or a notice, as a JSON object. */
extern void add_report(Buffer *json, const PGresult *result);

#endif
