/*
 * http.c
 *	  The wrapper "http": a long-lived response, or a document that is fetched again and again.
 *
 * No connection is shared or kept, so that closing a source closes its socket.
 *
 * The position is the headers with which the next request resumes: Last-Event-ID, or the conditions
 * of a poll.  After a line with the format's number, each is a line of its own, with the value
 * percent-encoded.  A position without a line break is an event's id, as version 0.1.0 stored it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/timestamp.h"

#include "net/backoff.h"
#include "net/clients/transfer.h"
#include "source/decode.h"
#include "source/wrapper.h"
#include "source/wrappers/framing.h"

PG_MODULE_MAGIC;

#define POSITION_FORMAT "1\n"
#define EVENT_ID_HEADER "Last-Event-ID"

#define MAX_REDIRECTS 10L
#define BUFFER_BYTES (64L * 1024)
#define MAX_VALIDATOR_BYTES 1000

/* Whatever "retry" says. */
#define LEAST_RETRY_MS 10

#define HTTP_NO_CONTENT 204
#define HTTP_NOT_MODIFIED 304

/* The response's Content-Type decides. */
#define ANY_FORMAT (-1)

/* What earlier responses have told of a server of events. */
typedef struct EventServer
{
	bool is_known;
	int retry_ms; /* 0 until it has said */
} EventServer;

typedef struct Request
{
	Transfer transfer;
	Link *link;
	EventServer *server;
	int format;
	int poll_ms; /* 0 if it is no poll */
	TimestampTz began_at;
	Framer *framer; /* once the body has begun */
	bool has_events;
	bool id_changed;
	StringInfoData id;
	StringInfoData conditions; /* the position, should the response be read to its end */
} Request;

/* In the order of Framing. */
static const char *const format_names[] = {"ndjson", "sse", "mjpeg", "json"};

static bool
starts_with(const char *text, const char *prefix)
{
	return text && pg_strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static int
format_option(Jsonb *options)
{
	const char *name = option_text(options, "format", NULL);

	if (!name)
		return option_value(options, "frame_column") ? FRAMING_MJPEG : ANY_FORMAT;
	for (int i = 0; i < (int) lengthof(format_names); i++)
		if (pg_strcasecmp(name, format_names[i]) == 0)
			return i;
	option_refuse("format", "The formats are \"json\", \"ndjson\", \"sse\" and \"mjpeg\".");
	return ANY_FORMAT;
}

static void
check(DataSource *source)
{
	(void) http_settings(source->options);
	(void) option_duration(source->options, "poll", 0);
	if (format_option(source->options) != FRAMING_MJPEG)
	{
		if (option_value(source->options, "frame_column"))
			option_refuse("frame_column", "Only the format \"mjpeg\" has frames.");
	}
	else if (option_value(source->options, "select"))
		option_refuse("select", "A frame is no JSON message.");
	else
		(void) decode_frame_column(source);
}

/* A document is fetched anew if it would now give other rows. */
static char *
carry_on(const DataSource *old, const DataSource *new, char *position)
{
	if (!option_is_same(old->options, new->options, "url"))
		return NULL;
	if (starts_with(position, POSITION_FORMAT "If-") &&
		!(old->target == new->target &&option_value(new->options, "poll") &&
		  option_is_same(old->options, new->options, "select") &&
		  option_is_same(old->options, new->options, "format")))
		return NULL;
	return position;
}

static void
add_to_position(StringInfo position, const char *header, const char *value, size_t length)
{
	if (position->len == 0)
		appendStringInfoString(position, POSITION_FORMAT);
	appendStringInfo(position, "%s: ", header);
	for (size_t i = 0; i < length; i++)
		appendStringInfo(position,
						 value[i] < ' ' || value[i] > '~' || value[i] == '%' ? "%%%02X" : "%c",
						 (uint8) value[i]);
	appendStringInfoChar(position, '\n');
}

static List *
position_headers(const char *position)
{
	List *headers = NIL;

	if (!position)
		return NIL;
	if (!strchr(position, '\n'))
		return list_make1(psprintf(EVENT_ID_HEADER ": %s", position));
	for (const char *line = wrapper_position(position, POSITION_FORMAT); *line;
		 line += strcspn(line, "\n") + 1)
	{
		char *header = curl_easy_unescape(NULL, line, (int) strcspn(line, "\n"), NULL);

		headers = lappend(headers, pstrdup(header ? header : ""));
		curl_free(header);
	}
	return headers;
}

static void
on_message(void *arg, const char *data, size_t length, const char *event)
{
	Request *request = arg;
	Message message = {request->format == FRAMING_MJPEG ? MESSAGE_FRAME : MESSAGE_JSON,
					   (int) length, data};

	if (request->format == FRAMING_SSE)
		message.event = event[0] ? event : "message";
	request->has_events = true;
	link_message(request->link, &message);
}

static void
on_too_long(void *request)
{
	link_message(((Request *) request)->link, &(Message){MESSAGE_TOO_LONG});
}

static void
on_event_id(void *arg, const char *id)
{
	Request *request = arg;

	resetStringInfo(&request->id);
	appendStringInfoString(&request->id, id);
	request->id_changed = true;
}

static void
on_retry(void *request, int milliseconds)
{
	((Request *) request)->server->retry_ms =
		(int) Min(Max(milliseconds, LEAST_RETRY_MS), MAX_ASKED_WAIT_MS);
}

/* An empty id takes back the one before. */
static void
note_event_id(Request *request)
{
	StringInfoData position;

	initStringInfo(&position);
	add_to_position(&position, EVENT_ID_HEADER, request->id.data, request->id.len);
	link_set_position(request->link, request->id.len > 0 ? position.data : NULL);
	pfree(position.data);
	request->id_changed = false;
}

/* As in "application/json", "application/geo+json" and "application/geo+json-seq". */
static bool
is_json_type(const char *type)
{
	for (const char *c = type; c && *c && *c != ';'; c++)
		if ((*c == '/' || *c == '+') && starts_with(c + 1, "json") &&
			(strchr("; \t", c[5]) || starts_with(c + 5, "-seq")))
			return true;
	return false;
}

/* A polled document may be served as any type, as a file often is. */
static Framing
format_by_type(const Request *request, const char *type)
{
	if (starts_with(type, "text/event-stream"))
		return FRAMING_SSE;
	if (starts_with(type, "multipart/"))
		return FRAMING_MJPEG;
	if (is_json_type(type) || (request->poll_ms > 0 && !starts_with(type, "application/x-ndjson")))
		return FRAMING_JSON_VALUES;
	return FRAMING_NDJSON;
}

/* Trying again soon would only fetch the same. */
static void
refuse_document(const Request *request)
{
	StaticAssertStmt(DOCUMENT_FACTOR * MAX_MESSAGE_BYTES == 64 << 20 &&
						 MAX_DOCUMENT_MESSAGES == 1000000,
					 "the message names other limits");
	link_fail_for(request->link,
				  "the document is too large: it has more than 64 MB, or a million messages",
				  Max(request->poll_ms, MAX_BACK_OFF_MS));
}

static void
begin_body(Request *request)
{
	FrameSink sink = {on_message, on_too_long, on_event_id, on_retry, request};
	const char *type = NULL;
	curl_off_t length = -1;

	(void) curl_easy_getinfo(request->transfer.easy, CURLINFO_CONTENT_TYPE, &type);
	(void) curl_easy_getinfo(request->transfer.easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
	if (request->format == ANY_FORMAT)
		request->format = format_by_type(request, type);
	request->server->is_known = request->format == FRAMING_SSE;
	if (request->format == FRAMING_MJPEG &&
		(starts_with(type, "text/") || starts_with(type, "image/")))
		link_fail(request->link, "the response is not a multipart stream of frames");
	else if (request->format == FRAMING_JSON && length > DOCUMENT_FACTOR * MAX_MESSAGE_BYTES)
		refuse_document(request);
	else if (!(request->framer =
				   framer_create((Framing) request->format, type, MAX_MESSAGE_BYTES, &sink)))
		link_fail(request->link, "out of memory");
	else
		link_connected(request->link);
}

/* If the line is this validator's header, the next poll is to send its value in that condition. */
static void
note_validator(Request *request, const char *line, size_t length, const char *validator,
			   const char *condition)
{
	size_t start = strlen(validator);

	if (length <= start || length > MAX_VALIDATOR_BYTES || !starts_with(line, validator))
		return;
	while (start < length && isspace((uint8) line[start]))
		start++;
	while (start < length && isspace((uint8) line[length - 1]))
		length--;
	add_to_position(&request->conditions, condition, line + start, length - start);
}

/* Redirects and challenges have headers too. */
static size_t
on_header(char *line, size_t size, size_t length, void *arg)
{
	Request *request = arg;
	long status = transfer_status(&request->transfer);

	if (length == 0 || request->framer || status / 100 != 2 || status == HTTP_NO_CONTENT)
		return length;
	if (line[0] == '\r' || line[0] == '\n')
		begin_body(request);
	note_validator(request, line, length, "ETag:", "If-None-Match");
	note_validator(request, line, length, "Last-Modified:", "If-Modified-Since");
	return length;
}

static size_t
on_body(char *data, size_t size, size_t length, void *arg)
{
	Request *request = arg;
	FramerStatus status;

	if (!request->framer || !link_heard(request->link, length))
		return 0;
	status = framer_feed(request->framer, data, length);
	if (request->id_changed)
		note_event_id(request);
	if (status == FRAMER_DOCUMENT_TOO_LARGE)
		refuse_document(request);
	else if (status == FRAMER_OUT_OF_MEMORY)
		link_fail(request->link, "out of memory");
	return status == FRAMER_OK ? length : 0;
}

/* A poll that fails is not repeated more often than one that works, unless that is seldom. */
static void
fail(const Request *request, const char *why)
{
	int64 least = Max(request->server->retry_ms, Min(request->poll_ms, MAX_BACK_OFF_MS));

	link_fail_for(request->link, why, Max(least, transfer_retry_after_ms(&request->transfer)));
}

/*
 * A server of events may end a response whenever it likes, and says with 204 that it has no more.
 */
static void
end_well(Request *request, long status)
{
	const EventServer *server = request->server;
	TimestampTz now = GetCurrentTimestamp();

	if (request->framer)
		framer_finish(request->framer);
	if (request->poll_ms > 0)
	{
		if (request->framer && request->format != FRAMING_SSE)
			link_set_position(request->link,
							  request->conditions.len > 0 ? request->conditions.data : NULL);
		link_rest(request->link, Max(request->began_at + request->poll_ms * INT64CONST(1000),
									 now + transfer_retry_after_ms(&request->transfer) * 1000));
	}
	else if (server->is_known && status == HTTP_NO_CONTENT)
		link_fail_for(request->link,
					  "the server asked, with status 204, not to be connected to again", FOR_EVER);
	else if (server->is_known && (server->retry_ms > 0 || request->has_events))
		link_rest(request->link,
				  TimestampTzPlusMilliseconds(now, server->retry_ms > 0 ? server->retry_ms
																		: FIRST_BACK_OFF_MS));
	else
		fail(request, "the server ended the response");
}

/* A link that has stopped listening has missed some of the response. */
static void
on_done(Transfer *transfer, CURLcode result)
{
	Request *request = (Request *) transfer;
	long status = transfer_status(transfer);

	if (!link_heard(request->link, 0))
		return;
	if (result == CURLE_OK &&
		(status / 100 == 2 || (status == HTTP_NOT_MODIFIED && request->poll_ms > 0)))
		end_well(request, status);
	else
		fail(request, transfer_failure(transfer, result));
}

/* Unless the user has given a header of that name. */
static List *
add_header(List *headers, char *line)
{
	ListCell *cell;

	foreach(cell, headers)
		if (pg_strncasecmp(lfirst(cell), line, strcspn(line, ":") + 1) == 0)
			return headers;
	return lappend(headers, line);
}

/* The position comes before the user's headers, which may say where to begin the first time. */
static List *
request_headers(const Request *request, List *given, const char *position)
{
	List *headers = position_headers(position);
	ListCell *cell;

	foreach(cell, given)
		headers = add_header(headers, lfirst(cell));
	if (!request->server->is_known)
		return headers;
	headers = add_header(headers, "Accept: text/event-stream");
	return add_header(headers, "Cache-Control: no-cache");
}

static bool
start(Request *request, const HttpSettings *settings)
{
	CURL *easy;

	if (!transfer_init(&request->transfer, settings, on_done))
		return false;
	easy = request->transfer.easy;
	(void) curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
	(void) curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
	(void) curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
	(void) curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	(void) curl_easy_setopt(easy, CURLOPT_HEADERDATA, request);
	(void) curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	(void) curl_easy_setopt(easy, CURLOPT_WRITEDATA, request);
	return transfer_start(&request->transfer);
}

static void *
open_request(Link *link, const DataSource *source, const char *position)
{
	Request *request = palloc(sizeof(Request));
	HttpSettings settings = http_settings(source->options);

	*request = (Request){.link = link,
						 .server = link_memory(link, sizeof(EventServer)),
						 .format = format_option(source->options),
						 .poll_ms = option_duration(source->options, "poll", 0),
						 .began_at = GetCurrentTimestamp()};
	initStringInfo(&request->id);
	initStringInfo(&request->conditions);
	request->server->is_known |= request->format == FRAMING_SSE;
	settings.headers = request_headers(request, settings.headers, position);
	if (!start(request, &settings))
		link_fail(link, "libcurl could not set up the request");
	return request;
}

static void
pause_request(void *request, bool is_paused)
{
	loop_pause(&((Request *) request)->transfer.watcher, is_paused);
}

static void
close_request(void *connection)
{
	Request *request = connection;

	transfer_close(&request->transfer);
	if (request->framer)
		framer_destroy(request->framer);
}

const Wrapper *
tornado_wrapper(void)
{
	static const char *const options[] = {HTTP_OPTIONS, "format", "frame_column", "poll", NULL};
	static const Wrapper wrapper = {
		.version = WRAPPER_VERSION,
		.options = options,
		.files = 1,
		.check = check,
		.carry_on = carry_on,
		.open = open_request,
		.pause = pause_request,
		.close = close_request,
	};

	return &wrapper;
}
