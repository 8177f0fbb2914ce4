/*
 * api.c
 *	  What the page can ask of the database.
 *
 * Each call is one statement of Tornado's public SQL.  It sees the request's JSON as "a" and the
 * map's options as "o", and gives JSON, so this program has none to parse.
 */
#include <stdlib.h>
#include <string.h>

#include <microhttpd.h>

#include "api.h"
#include "options.h"

#define CALL(value)                                                                                \
	"SELECT (" value ") FROM (SELECT $1::jsonb AS a, ARRAY[$2, $3, $4]::text[] AS o) request"
#define ROWS(query) "(SELECT coalesce(json_agg(r), '[]') FROM (" query ") r)"
#define VALUES(function)                                                                           \
	"(SELECT json_build_object('rows', coalesce(json_agg(r) FILTER (WHERE n <= " MAX_ROWS          \
	"), '[]'), 'total', count(*)) FROM " function " WITH ORDINALITY AS f(r, n))"
#define DONE(function) "SELECT 'null' FROM " function
#define STATEMENT "a->>'statement', a->'params'"
#define REPLACE "replace => (a->>'replace')::boolean"
#define QUERIES                                                                                    \
	"SELECT name, query, params, emit, strategy, state, results, errors, last_error "              \
	"FROM tornado.queries "

/* clang-format off */
static const struct
{
	const char *name;
	const char *sql;
} calls[] = {
	{"about", CALL("json_build_object('database', current_database(), 'user', current_user, "
				   "'tiles', o[1], 'attribution', o[2], 'backdrop', o[3])")},
	{"overview", CALL("json_build_object("
		"'streams', " ROWS("SELECT * FROM tornado.streams ORDER BY stream::text") ", "
		"'queries', " ROWS("(" QUERIES "LIMIT 50) UNION " QUERIES
			"WHERE name = ANY (ARRAY(SELECT jsonb_array_elements_text(a->'shown'))) ORDER BY name") ")")},
	{"sources", CALL(ROWS("SELECT name, wrapper, state, holders, rows, last_error "
						  "FROM tornado.sources ORDER BY state = 'inactive', name LIMIT 200"))},
	{"engine", CALL("json_build_object("
		"'evaluators', " ROWS("SELECT * FROM tornado.evaluators ORDER BY slot") ", "
		"'partitions', " ROWS("SELECT * FROM tornado.partitions ORDER BY id") ", "
		"'migrations', " ROWS("SELECT *, 1000 * extract(epoch FROM duration) AS milliseconds "
							  "FROM tornado.migrations ORDER BY at DESC LIMIT 20") ")")},
	{"run", CALL(VALUES("tornado.run_query(" STATEMENT ")"))},
	{"execute", CALL(VALUES("tornado.execute(" STATEMENT ", " REPLACE ")"))},
	{"translate", CALL("to_json(tornado.translate(" STATEMENT "))")},
	{"explain", CALL(VALUES("tornado.explain_query(" STATEMENT ")"))},
	{"register", CALL(DONE("tornado.register_query(a->>'name', " STATEMENT ", "
						   "emit => a->>'emit', " REPLACE ")"))},
	{"set_params", CALL(DONE("tornado.set_params(a->>'name', a->'params')"))},
	{"unregister", CALL(DONE("tornado.unregister_query(a->>'name', if_exists => true)"))},
	{"activate", CALL(DONE("tornado.activate(a->>'name')"))},
	{"deactivate", CALL(DONE("tornado.deactivate(a->>'name')"))},
	{"rebalance", CALL("to_json(tornado.rebalance())")},
};
/* clang-format on */

const char *
api_find(const char *name)
{
	for (size_t i = 0; i < lengthof(calls); i++)
		if (strcmp(calls[i].name, name) == 0)
			return calls[i].sql;
	return NULL;
}

unsigned
api_call(Session *session, const char *sql, const char *arguments, Buffer *reply)
{
	const char *const values[] = {arguments, options.tiles, options.attribution, options.backdrop};
	PGresult *result = session_run(session, sql, lengthof(values), values);
	unsigned status = MHD_HTTP_OK;

	if (PQresultStatus(result) == PGRES_TUPLES_OK)
	{
		buffer_add(reply, "{\"value\":");
		buffer_add(reply, PQgetisnull(result, 0, 0) ? "null" : PQgetvalue(result, 0, 0));
		buffer_add(reply, ",\"notices\":[");
		buffer_add(reply, session->notices.data);
		buffer_add(reply, "]}");
	}
	else
	{
		status = session_is_lost(session) ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_BAD_REQUEST;
		buffer_add(reply, "{\"error\":");
		add_report(reply, result);
		buffer_add(reply, "}");
	}
	PQclear(result);
	return status;
}
