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
	"(SELECT json_build_object('rows', coalesce(json_agg(" VERBATIM(                               \
		"to_jsonb(r)") "::json) "                                                                  \
					   "FILTER (WHERE n <= " MAX_ROWS "), '[]'), 'total', count(*)) "              \
					   "FROM " function " WITH ORDINALITY AS f(r, n))"
#define DONE(function) "SELECT 'null' FROM " function
#define STATEMENT "a->>'statement', a->'params'"
#define REPLACE "replace => (a->>'replace')::boolean"
#define REGISTER(more)                                                                             \
	DONE("tornado.register_query(a->>'name', " STATEMENT ", emit => a->>'emit', " REPLACE more ")")
#define INTERVAL(name) ", " name " => (a->>'" name "')::interval"
#define EVENT_OPTIONS                                                                              \
	", key => (SELECT array_agg(k) FROM jsonb_array_elements_text(a->'key') k)" INTERVAL(          \
		"add_after") INTERVAL("remove_after") INTERVAL("cooldown") INTERVAL("every")

/* The newest results past a seq, newest first. */
#define NEWEST(function)                                                                           \
	ROWS("SELECT to_jsonb(f) - 'data' AS event, " VERBATIM(                                        \
		"data") "::json AS data FROM "                                                             \
				"(SELECT * FROM " function "(a->>'name', (a->>'after')::bigint) "                  \
				"ORDER BY seq DESC LIMIT (a->>'limit')::integer) f")

/*
 * "options" has those of the columns that this version of the view has.  "feed" tells a query from
 * an earlier one of its name, without giving its channel away.
 */
#define QUERIES                                                                                                \
	"SELECT name, query, " VERBATIM(                                                                           \
		"params") "::json AS params, emit, strategy, state, results, "                                         \
				  "errors, last_error, shape, hashtext(channel) AS feed, "                                     \
				  "(SELECT coalesce(jsonb_object_agg(o.key, o.value), '{}') FROM jsonb_each(to_jsonb(q.*)) o " \
				  "WHERE o.key IN ('key', 'add_after', 'remove_after', 'cooldown', 'every') "                  \
				  "AND o.value <> 'null') AS options "                                                         \
				  "FROM ((SELECT * FROM tornado.queries LIMIT 50) UNION SELECT * FROM tornado.queries "        \
				  "WHERE name = ANY (ARRAY(SELECT jsonb_array_elements_text(a->'shown')))) q ORDER BY name"

/* What an older extension lacks, and the page then leaves out. */
#define FEATURES                                                                                   \
	"json_build_object('events', to_regproc('tornado.events') IS NOT NULL, "                       \
	"'keys', EXISTS (SELECT FROM pg_proc WHERE proname = 'register_query' "                        \
	"AND pronamespace = 'tornado'::regnamespace AND 'key' = ANY (proargnames)), "                  \
	"'shapes', to_regclass('tornado.shapes') IS NOT NULL, "                                        \
	"'consumers', to_regclass('tornado.consumers') IS NOT NULL, "                                  \
	"'sinks', to_regclass('tornado.sinks') IS NOT NULL)"
#define SECONDS(column) "extract(epoch FROM " column ") AS " column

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
		"'queries', " ROWS(QUERIES) ", 'features', " FEATURES ")")},
	{"sources", CALL(ROWS("SELECT name, wrapper, state, switched_on, holders, rows, last_error "
						  "FROM tornado.sources ORDER BY state = 'inactive', name LIMIT 200"))},
	{"shapes", CALL(ROWS("SELECT shape, queries, strategy, rows, candidates, results, busy, memory_bytes, "
						 SECONDS("backlog_age") " FROM tornado.shapes ORDER BY rows DESC, shape LIMIT 50"))},
	{"consumers", CALL(ROWS("SELECT name, state, pending, " SECONDS("lag") " "
							"FROM tornado.consumers ORDER BY name LIMIT 50"))},
	{"sinks", CALL(ROWS("SELECT name, wrapper, state, delivered, pending, " SECONDS("lag") ", errors, "
						"last_error FROM tornado.sinks ORDER BY name LIMIT 50"))},
	{"engine", CALL("json_build_object("
		"'evaluators', " ROWS("SELECT * FROM tornado.evaluators ORDER BY slot") ", "
		"'partitions', " ROWS("SELECT * FROM tornado.partitions ORDER BY id") ", "
		"'migrations', " ROWS("SELECT *, 1000 * extract(epoch FROM duration) AS milliseconds "
							  "FROM tornado.migrations ORDER BY at DESC LIMIT 20") ")")},
	{"run", CALL(VALUES("tornado.run_query(" STATEMENT ")"))},
	{"execute", CALL(VALUES("tornado.execute(" STATEMENT ", " REPLACE ")"))},
	{"translate", CALL("to_json(tornado.translate(" STATEMENT "))")},
	{"explain", CALL(VALUES("tornado.explain_query(" STATEMENT ")"))},
	{"register", CALL(REGISTER(""))},
	{"register_events", CALL(REGISTER(EVENT_OPTIONS))},
	{"results", CALL(NEWEST("tornado.results"))},
	{"events", CALL(NEWEST("tornado.events"))},
	{"sync", CALL(DONE("tornado.sync('5 s')"))},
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
