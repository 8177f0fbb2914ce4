/*
 * http.c
 *	  The wrapper "http": a long-lived response of NDJSON, server-sent events or MJPEG, with
 *	  libcurl.
 *
 * All transfers share one multi handle, but no connection, so that closing a source closes its
 * socket.  libcurl's detailed messages name hosts and may quote a URL, and are never passed on.
 */
#include "postgres.h"

#include <curl/curl.h>

#include "fmgr.h"
#include "lib/ilist.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "source/decode.h"
#include "source/wrapper.h"
#include "source/wrappers/framing.h"
#include "source/wrappers/threads.h"

PG_MODULE_MAGIC;

#define MAX_REDIRECTS 10L
#define KEEPALIVE_SECONDS 15L
#define BUFFER_BYTES (64L * 1024)

/* The response's Content-Type decides. */
#define ANY_FORMAT (-1)

typedef struct Transfer
{
	dlist_node node;
	Link *link;
	CURL *easy;
	struct curl_slist *headers;
	int format;
	Framer *framer; /* once the body has begun */
} Transfer;

/* In the order of Framing. */
static const struct
{
	const char *name;
	const char *content_type;
} formats[] = {
	{"ndjson", "application/x-ndjson"}, {"sse", "text/event-stream"}, {"mjpeg", "multipart/"}};

static CURLM *multi;
static dlist_head transfers = DLIST_STATIC_INIT(transfers);
static TimestampTz due = DT_NOEND;

static bool
starts_with(const char *text, const char *prefix)
{
	return text && pg_strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static int
format_option(const DataSource *source)
{
	const char *name = option_text(source, "format", NULL);

	if (!name)
		return option_value(source, "frame_column") ? FRAMING_MJPEG : ANY_FORMAT;
	for (int i = 0; i < (int) lengthof(formats); i++)
		if (pg_strcasecmp(name, formats[i].name) == 0)
			return i;
	option_refuse("format", "The formats are \"ndjson\", \"sse\" and \"mjpeg\".");
	return ANY_FORMAT;
}

static bool
digest_option(const DataSource *source)
{
	const char *name = option_text(source, "auth", "basic");

	if (strcmp(name, "basic") != 0 && strcmp(name, "digest") != 0)
		option_refuse("auth", "Give \"basic\" or \"digest\".");
	return name[0] == 'd';
}

/* As lines.  A line break in one would begin another. */
static List *
headers_option(const DataSource *source)
{
	const char *hint = "Give an object of names and strings, without line breaks.";
	const JsonbValue *object = option_value(source, "headers");
	JsonbIterator *iterator;
	JsonbValue name;
	JsonbValue value;
	List *lines = NIL;

	if (!object)
		return NIL;
	if (object->type != jbvBinary || !JsonContainerIsObject(object->val.binary.data))
		option_refuse("headers", hint);
	iterator = JsonbIteratorInit(object->val.binary.data);
	(void) JsonbIteratorNext(&iterator, &name, true);
	while (JsonbIteratorNext(&iterator, &name, true) == WJB_KEY)
	{
		(void) JsonbIteratorNext(&iterator, &value, true);
		if (value.type != jbvString)
			option_refuse("headers", hint);
		lines = lappend(lines, psprintf("%.*s: %.*s", name.val.string.len, name.val.string.val,
										value.val.string.len, value.val.string.val));
		if (strpbrk(llast(lines), "\r\n") || name.val.string.len == 0 ||
			(int) strcspn(llast(lines), ": \t") != name.val.string.len)
			option_refuse("headers", hint);
	}
	return lines;
}

static void
check(DataSource *source)
{
	const char *text = option_required(source, "url");
	CURLU *url = curl_url();
	bool is_valid = url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;

	curl_url_cleanup(url);
	if (!is_valid || !(starts_with(text, "http://") || starts_with(text, "https://")))
		option_refuse("url", "Give a URL that begins with http:// or https://.");
	if (format_option(source) == FRAMING_MJPEG)
		(void) decode_frame_column(source);
	else if (option_value(source, "frame_column"))
		option_refuse("frame_column", "Only the format \"mjpeg\" has frames.");
	(void) digest_option(source);
	(void) headers_option(source);
	(void) option_text(source, "username", NULL);
	(void) option_text(source, "password", NULL);
	(void) option_text(source, "certificate", NULL);
}

static void
on_message(void *arg, const char *data, size_t length)
{
	const Transfer *transfer = arg;

	link_message(transfer->link, transfer->format == FRAMING_MJPEG ? MESSAGE_FRAME : MESSAGE_JSON,
				 data, length);
}

static void
on_too_long(void *transfer)
{
	link_skip_too_long(((Transfer *) transfer)->link);
}

static void
on_event_id(void *transfer, const char *id)
{
	link_set_position(((Transfer *) transfer)->link, id[0] ? id : NULL);
}

static long
response_code(const Transfer *transfer)
{
	long code = 0;

	(void) curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &code);
	return code;
}

static void
begin_body(Transfer *transfer)
{
	FrameSink sink = {on_message, on_too_long, on_event_id, transfer};
	const char *type = NULL;

	(void) curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_TYPE, &type);
	for (int i = lengthof(formats) - 1; transfer->format == ANY_FORMAT; i--)
		if (i == FRAMING_NDJSON || starts_with(type, formats[i].content_type))
			transfer->format = i;
	if (transfer->format == FRAMING_MJPEG &&
		(starts_with(type, "text/") || starts_with(type, "image/")))
	{
		link_fail(transfer->link, "the response is not a multipart stream of frames");
		return;
	}
	transfer->framer = framer_create((Framing) transfer->format, type, MAX_MESSAGE_BYTES, &sink);
	if (transfer->framer)
		link_connected(transfer->link);
	else
		link_fail(transfer->link, "out of memory");
}

/* Redirects and challenges have headers too. */
static size_t
on_header(char *line, size_t size, size_t length, void *arg)
{
	Transfer *transfer = arg;

	if (length > 0 && (line[0] == '\r' || line[0] == '\n') && !transfer->framer &&
		response_code(transfer) / 100 == 2)
		begin_body(transfer);
	return length;
}

static size_t
on_body(char *data, size_t size, size_t length, void *arg)
{
	Transfer *transfer = arg;

	if (!transfer->framer || !link_heard(transfer->link, length))
		return 0;
	if (!framer_feed(transfer->framer, data, length))
		link_fail(transfer->link, "out of memory");
	return length;
}

/* A socket may be given up in the name of a handle of libcurl's own. */
static int
on_socket(CURL *easy, curl_socket_t socket, int what, void *arg, void *socket_arg)
{
	char *owner = NULL;
	dlist_iter each;

	(void) curl_easy_getinfo(easy, CURLINFO_PRIVATE, &owner);
	if (owner)
		link_watch(((Transfer *) owner)->link, socket,
				   (what & CURL_POLL_IN ? WL_SOCKET_READABLE : 0) |
					   (what & CURL_POLL_OUT ? WL_SOCKET_WRITEABLE : 0));
	else
		dlist_foreach(each, &transfers)
			link_watch(dlist_container(Transfer, node, each.cur)->link, socket, 0);
	return 0;
}

static int
on_timer(CURLM *handle, long milliseconds, void *arg)
{
	due = milliseconds < 0 ? DT_NOEND
						   : TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
	return 0;
}

static void
end_transfer(Transfer *transfer, CURLcode result)
{
	long code = response_code(transfer);
	long error = 0;
	char why[256];

	(void) curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &error);
	if (result == CURLE_OK && transfer->framer)
		framer_finish(transfer->framer);
	if (result == CURLE_UNSUPPORTED_PROTOCOL && code / 100 == 3)
		strlcpy(why, "the server redirected to something other than http or https", sizeof(why));
	else if (code >= 300 && (result == CURLE_OK || result == CURLE_WRITE_ERROR))
		snprintf(why, sizeof(why), "the server answered with status %ld", code);
	else if (result == CURLE_OK)
		strlcpy(why, "the server ended the response", sizeof(why));
	else
		snprintf(why, sizeof(why), "%s%s%s", curl_easy_strerror(result), error ? ": " : "",
				 error ? strerror((int) error) : "");
	link_fail(transfer->link, why);
}

static void
act(curl_socket_t socket, int events)
{
	sigset_t signals = signals_block();
	const CURLMsg *message;
	int count;

	(void) curl_multi_socket_action(multi, socket, events, &count);
	signals_restore(&signals);
	while ((message = curl_multi_info_read(multi, &count)))
	{
		char *owner = NULL;

		(void) curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
		if (owner && message->msg == CURLMSG_DONE)
			end_transfer((Transfer *) owner, message->data.result);
	}
}

static void
ready(void *connection, pgsocket socket, int events)
{
	act(socket, (events & WL_SOCKET_READABLE ? CURL_CSELECT_IN : 0) |
					(events & WL_SOCKET_WRITEABLE ? CURL_CSELECT_OUT : 0));
}

static TimestampTz
keep_time(TimestampTz now)
{
	if (now < due)
		return due;
	due = DT_NOEND;
	act(CURL_SOCKET_TIMEOUT, 0);
	return now;
}

static void
start_library(void)
{
	if (multi)
		return;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(multi = curl_multi_init()))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not start libcurl"));
	(void) curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_socket);
	(void) curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, on_timer);
	(void) curl_multi_setopt(multi, CURLMOPT_PIPELINING, (long) CURLPIPE_NOTHING);
}

/* The first is what keeps a redirect away from files and other services, so it must not fail. */
static bool
set_behaviour(Transfer *transfer)
{
	CURL *easy = transfer->easy;
#if LIBCURL_VERSION_NUM >= 0x075500
	CURLcode restricted = curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
#else
	CURLcode restricted =
		curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long) (CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif

	(void) curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
	(void) curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	(void) curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
	(void) curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, BUFFER_BYTES);
	(void) curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
	(void) curl_easy_setopt(easy, CURLOPT_USERAGENT, "tornado");
	(void) curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
	(void) curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	(void) curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
	(void) curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	(void) curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Or closing would wait for a host name that is being looked up. */
	(void) curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	return restricted == CURLE_OK;
}

static bool
set_request(Transfer *transfer, const DataSource *source, List *headers)
{
	CURL *easy = transfer->easy;
	char *certificate = option_text(source, "certificate", NULL);
	struct curl_blob blob = {certificate, certificate ? strlen(certificate) : 0, CURL_BLOB_COPY};
	ListCell *cell;

	foreach(cell, headers)
	{
		struct curl_slist *longer = curl_slist_append(transfer->headers, lfirst(cell));

		if (!longer)
			return false;
		transfer->headers = longer;
	}
	(void) curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
	(void) curl_easy_setopt(easy, CURLOPT_USERNAME, option_text(source, "username", NULL));
	(void) curl_easy_setopt(easy, CURLOPT_PASSWORD, option_text(source, "password", NULL));
	(void) curl_easy_setopt(easy, CURLOPT_HTTPAUTH,
							digest_option(source) ? CURLAUTH_DIGEST : CURLAUTH_BASIC);
	return (!certificate || curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob) == CURLE_OK) &&
		   curl_easy_setopt(easy, CURLOPT_URL, option_required(source, "url")) == CURLE_OK;
}

static void *
open_transfer(Link *link, const DataSource *source, const char *position)
{
	Transfer *transfer = palloc(sizeof(Transfer));
	List *headers = headers_option(source);

	*transfer = (Transfer){.link = link, .format = format_option(source)};
	if (transfer->format == FRAMING_SSE)
		headers = lappend(headers, psprintf("Accept: %s", formats[FRAMING_SSE].content_type));
	if (position)
		headers = lappend(headers, psprintf("Last-Event-ID: %s", position));
	start_library();
	dlist_push_tail(&transfers, &transfer->node);
	transfer->easy = curl_easy_init();
	if (!transfer->easy || !set_behaviour(transfer) || !set_request(transfer, source, headers) ||
		curl_multi_add_handle(multi, transfer->easy) != CURLM_OK)
		link_fail(link, "libcurl could not set up the request");
	return transfer;
}

static void
close_transfer(void *connection)
{
	Transfer *transfer = connection;

	if (transfer->easy)
		(void) curl_multi_remove_handle(multi, transfer->easy);
	curl_easy_cleanup(transfer->easy);
	curl_slist_free_all(transfer->headers);
	if (transfer->framer)
		framer_destroy(transfer->framer);
	dlist_delete(&transfer->node);
}

const Wrapper *
tornado_wrapper(void)
{
	static const char *const options[] = {"url",	 "format",		"frame_column",
										  "headers", "username",	"password",
										  "auth",	 "certificate", NULL};
	static const Wrapper wrapper = {
		.version = WRAPPER_VERSION,
		.options = options,
		.files = 1,
		.check = check,
		.open = open_transfer,
		.ready = ready,
		.close = close_transfer,
		.keep_time = keep_time,
	};

	return &wrapper;
}
