/*
 * http.c
 *	  The HTTP server: a thread for each connection.
 *
 *		GET /						the page
 *		GET /page.js, ...			its files, which alone need no token
 *		GET /events?from={...}		see events.c
 *		POST /api/NAME				see api.c
 */
#include <stdlib.h>
#include <string.h>

#include "access.h"
#include "api.h"
#include "assets.h"
#include "events.h"
#include "http.h"
#include "options.h"

#define MAX_CONNECTIONS 64
#define MAX_BODY_BYTES (8 * 1024 * 1024)
#define MAX_HEADER_BYTES (128 * 1024)
#define IDLE_SECONDS 60
#define JSON "application/json"

static struct MHD_Daemon *server;
static Buffer content_policy;

/* The page runs its own script only, and loads nothing from elsewhere but tiles. */
static void
make_content_policy(void)
{
	buffer_add(&content_policy, "default-src 'self'; base-uri 'none'; form-action 'none'; "
								"frame-ancestors 'none'; img-src 'self' data:");
	if (options.tiles)
	{
		const char *host = strchr(options.tiles, '/') + 2;

		buffer_add(&content_policy, " ");
		buffer_add_bytes(&content_policy, options.tiles, host - options.tiles);
		if (starts_with(host, "{s}."))
		{
			buffer_add(&content_policy, "*");
			host += strlen("{s}");
		}
		buffer_add_bytes(&content_policy, host, strcspn(host, "/?"));
	}
}

static enum MHD_Result
respond(struct MHD_Connection *connection, unsigned status, const char *type,
		struct MHD_Response *response)
{
	const char *const headers[][2] = {
		{"Content-Type", type},
		{"Content-Security-Policy", content_policy.data},
		{"X-Content-Type-Options", "nosniff"},
		{"Referrer-Policy", "strict-origin"},
		{"Cache-Control", "no-store"},
	};
	enum MHD_Result queued;

	for (size_t i = 0; i < lengthof(headers); i++)
		(void) MHD_add_response_header(allocated(response), headers[i][0], headers[i][1]);
	queued = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return queued;
}

static enum MHD_Result
refuse(struct MHD_Connection *connection, unsigned status, const char *reason)
{
	return respond(
		connection, status, "text/plain; charset=utf-8",
		MHD_create_response_from_buffer(strlen(reason), (void *) reason, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result
respond_json(struct MHD_Connection *connection, unsigned status, Buffer *json)
{
	return respond(
		connection, status, JSON,
		MHD_create_response_from_buffer(json->length, json->data, MHD_RESPMEM_MUST_FREE));
}

static Session *
begin_session(struct MHD_Connection *connection)
{
	return session_begin(
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
}

static enum MHD_Result
serve_events(struct MHD_Connection *connection)
{
	const char *from = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "from");
	Buffer error = {0};
	struct MHD_Response *response = events_respond(begin_session(connection), from, &error);

	return response ? respond(connection, MHD_HTTP_OK, "text/event-stream", response)
					: respond_json(connection, MHD_HTTP_BAD_REQUEST, &error);
}

static enum MHD_Result
serve_call(struct MHD_Connection *connection, const char *sql, const Buffer *body)
{
	Buffer reply = {0};
	Session *session;
	unsigned status;

	if (body->length > MAX_BODY_BYTES)
		return refuse(connection, MHD_HTTP_CONTENT_TOO_LARGE, "A request may have 8 MB.");
	if (body->length > 0 && memchr(body->data, '\0', body->length))
		return refuse(connection, MHD_HTTP_BAD_REQUEST, "The request is no JSON.");
	session = begin_session(connection);
	status = api_call(session, sql, body->data, &reply);
	session_end(session);
	return respond_json(connection, status, &reply);
}

static const Asset *
find_asset(const char *path)
{
	for (const Asset *asset = assets; asset->path; asset++)
		if (strcmp(asset->path, path) == 0)
			return asset;
	return NULL;
}

static enum MHD_Result
route(struct MHD_Connection *connection, const char *path, const char *method, const Buffer *body)
{
	const Asset *asset = find_asset(path);
	const char *sql = starts_with(path, "/api/") ? api_find(path + strlen("/api/")) : NULL;

	if (!asset && !sql && strcmp(path, "/events") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND, "There is no such page.");
	if (strcmp(method, sql ? MHD_HTTP_METHOD_POST : MHD_HTTP_METHOD_GET) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, sql ? "Use POST." : "Use GET.");
	if (asset)
		return respond(connection, MHD_HTTP_OK, asset->type,
					   MHD_create_response_from_buffer(asset->size, (void *) asset->data,
													   MHD_RESPMEM_PERSISTENT));
	return sql ? serve_call(connection, sql, body) : serve_events(connection);
}

/* Called once with the headers, then with each part of the body, and then once more. */
static enum MHD_Result
handle(void *arg, struct MHD_Connection *connection, const char *path, const char *method,
	   const char *version, const char *upload, size_t *upload_size, void **state)
{
	Buffer *body = *state;

	if (!body)
	{
		const char *refusal = access_refusal(connection);

		if (refusal)
			return refuse(connection, MHD_HTTP_FORBIDDEN, refusal);
		if ((strcmp(path, "/") == 0 || !find_asset(path)) && !access_has_token(connection))
			return refuse(connection, MHD_HTTP_UNAUTHORIZED,
						  "Open the address that tornado-console printed, with its token.");
		*state = allocated(calloc(1, sizeof(Buffer)));
		return MHD_YES;
	}
	if (*upload_size == 0)
		return route(connection, path, method, body);
	if (body->length <= MAX_BODY_BYTES && starts_with(path, "/api/"))
		buffer_add_bytes(body, upload, *upload_size);
	*upload_size = 0;
	return MHD_YES;
}

static void
forget_request(void *arg, struct MHD_Connection *connection, void **state,
			   enum MHD_RequestTerminationCode why)
{
	Buffer *body = *state;

	if (body)
		free(body->data);
	free(body);
}

void
http_start(int listener)
{
	make_content_policy();
	server = MHD_start_daemon(
		MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
		handle, NULL, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
		(unsigned) MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned) IDLE_SECONDS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t) MAX_HEADER_BYTES, MHD_OPTION_NOTIFY_COMPLETED,
		forget_request, NULL, MHD_OPTION_END);
	if (!server)
		die("could not start the HTTP server");
}

void
http_stop(void)
{
	MHD_stop_daemon(server);
}
