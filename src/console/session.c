/*
 * session.c
 *	  A database connection, lent to one request.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "options.h"
#include "session.h"

#define MAX_IDLE 4
#define MAX_NOTICE_BYTES 65536

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static PGconn *idle[MAX_IDLE];
static int idle_count;

static bool
set_up(PGconn *connection)
{
	PGresult *result =
		PQexecParams(connection, "SELECT pg_catalog.set_config('statement_timeout', $1, false)", 1,
					 NULL, &options.timeout, NULL, NULL, 0);
	bool done = PQresultStatus(result) == PGRES_TUPLES_OK;

	PQclear(result);
	return done;
}

/* What follows dbname overrides a connection string in it. */
static PGconn *
connect_anew(void)
{
	const char *const keys[] = {"host",
								"port",
								"user",
								"password",
								"dbname",
								"client_encoding",
								"fallback_application_name",
								NULL};
	const char *const values[] = {options.host,		options.port,	  options.user,
								  options.password, options.database, "UTF8",
								  "tornado-console"};

	return allocated(PQconnectdbParams(keys, values, true));
}

void
sessions_check(void)
{
	PGconn *connection = connect_anew();
	PGresult *result;

	if (PQstatus(connection) != CONNECTION_OK && PQconnectionNeedsPassword(connection) &&
		!options.password && !options.never_prompt)
	{
		PQfinish(connection);
		options.password = getpass("Password: ");
		connection = connect_anew();
	}
	if (PQstatus(connection) != CONNECTION_OK || !set_up(connection))
		die("%.*s", (int) strlen(PQerrorMessage(connection)) - 1, PQerrorMessage(connection));
	result = PQexec(connection, "SELECT FROM pg_catalog.pg_extension WHERE extname = 'tornado'");
	if (PQntuples(result) == 0)
		die("database \"%s\" has no Tornado: run CREATE EXTENSION tornado CASCADE there",
			PQdb(connection));
	PQclear(result);
	idle[idle_count++] = connection;
}

void
sessions_close(void)
{
	while (idle_count > 0)
		PQfinish(idle[--idle_count]);
}

/* A server speaks to an idle session only to say that it is over. */
static PGconn *
take_idle(void)
{
	PGconn *connection = NULL;

	pthread_mutex_lock(&idle_lock);
	while (!connection && idle_count > 0)
	{
		connection = idle[--idle_count];
		if (poll(&(struct pollfd){PQsocket(connection), POLLIN, 0}, 1, 0) != 0)
		{
			PQfinish(connection);
			connection = NULL;
		}
	}
	pthread_mutex_unlock(&idle_lock);
	return connection;
}

static void
note(void *arg, const PGresult *notice)
{
	Session *session = arg;

	if (!session || session->notices.length > MAX_NOTICE_BYTES)
		return;
	buffer_add(&session->notices, session->notices.length > 0 ? "," : "");
	add_report(&session->notices, notice);
}

Session *
session_begin(int client)
{
	Session *session = allocated(calloc(1, sizeof(Session)));

	session->client = client;
	session->connection = take_idle();
	if (!session->connection)
	{
		session->connection = connect_anew();
		if (!session_is_lost(session))
			(void) set_up(session->connection);
	}
	(void) PQsetNoticeReceiver(session->connection, note, session);
	return session;
}

void
session_end(Session *session)
{
	bool is_kept = PQtransactionStatus(session->connection) == PQTRANS_IDLE;

	(void) PQsetNoticeReceiver(session->connection, note, NULL);
	pthread_mutex_lock(&idle_lock);
	is_kept &= idle_count < MAX_IDLE;
	if (is_kept)
		idle[idle_count++] = session->connection;
	pthread_mutex_unlock(&idle_lock);
	if (!is_kept)
		PQfinish(session->connection);
	free(session->notices.data);
	free(session);
}

bool
session_is_lost(const Session *session)
{
	return PQstatus(session->connection) != CONNECTION_OK;
}

/* Of a socket that poll() found readable.  Stopping the HTTP server looks the same. */
static bool
has_hung_up(int client)
{
	char byte;

	return recv(client, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0;
}

bool
session_pause(const Session *session, int milliseconds)
{
	if (poll(&(struct pollfd){session->client, POLLIN, 0}, 1, milliseconds) <= 0)
		return true;
	if (has_hung_up(session->client))
		return false;
	(void) poll(NULL, 0, milliseconds);
	return true;
}

static void
cancel(PGconn *connection)
{
	PGcancel *request = PQgetCancel(connection);
	char error[256];

	if (request)
		(void) PQcancel(request, error, sizeof(error));
	PQfreeCancel(request);
}

static void
await_result(const Session *session)
{
	struct pollfd sockets[] = {{PQsocket(session->connection), POLLIN, 0},
							   {session->client, POLLIN, 0}};

	while (PQconsumeInput(session->connection) && PQisBusy(session->connection))
	{
		if (poll(sockets, lengthof(sockets), -1) < 0 && errno != EINTR)
			return;
		if (sockets[1].revents == 0)
			continue;
		if (has_hung_up(session->client))
			cancel(session->connection);
		sockets[1].fd = -1;
	}
}

PGresult *
session_run(Session *session, const char *sql, int count, const char *const *values)
{
	PGconn *connection = session->connection;
	PGresult *result = NULL;
	PGresult *next;

	session->notices.length = 0;
	buffer_add(&session->notices, "");
	if (!session_is_lost(session) &&
		PQsendQueryParams(connection, sql, count, NULL, values, NULL, NULL, 0))
	{
		await_result(session);
		result = PQgetResult(connection);
		while ((next = PQgetResult(connection)))
			PQclear(next);
	}
	return result ? result : allocated(PQmakeEmptyPGresult(connection, PGRES_FATAL_ERROR));
}

void
add_report(Buffer *json, const PGresult *result)
{
	static const struct
	{
		const char *key;
		int field;
	} fields[] = {
		{",\"code\":", PG_DIAG_SQLSTATE},		 {",\"detail\":", PG_DIAG_MESSAGE_DETAIL},
		{",\"hint\":", PG_DIAG_MESSAGE_HINT},	 {",\"position\":", PG_DIAG_INTERNAL_POSITION},
		{",\"query\":", PG_DIAG_INTERNAL_QUERY},
	};
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	buffer_add(json, "{\"message\":");
	buffer_add_json(json, message ? message : PQresultErrorMessage(result));
	for (size_t i = 0; i < lengthof(fields); i++)
	{
		buffer_add(json, fields[i].key);
		buffer_add_json(json, PQresultErrorField(result, fields[i].field));
	}
	buffer_add(json, "}");
}
