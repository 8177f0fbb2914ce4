/*
 * transfer.c
 *	  A transfer of libcurl's in the event loop.
 *
 * All transfers share one multi handle.  libcurl's detailed messages name hosts and may quote a
 * URL, and are never passed on.
 */
#include "postgres.h"

#include "storage/latch.h"
#include "utils/timestamp.h"

#include "net/backoff.h"
#include "net/clients/threads.h"
#include "net/clients/transfer.h"

#define KEEPALIVE_SECONDS 15L

static CURLM *multi;
static Watcher timer;

/* A line break in a header would begin another. */
static List *
headers_option(Jsonb *options)
{
	const char *hint = "Give an object of names and strings, without line breaks.";
	List *lines = NIL;
	ListCell *cell;

	foreach(cell, option_pairs(options, "headers", hint))
	{
		const char *name = linitial((List *) lfirst(cell));
		const char *value = lsecond((List *) lfirst(cell));

		if (name[0] == '\0' || strpbrk(name, ": \t\r\n") || strpbrk(value, "\r\n"))
			option_refuse("headers", hint);
		lines = lappend(lines, psprintf("%s: %s", name, value));
	}
	return lines;
}

static bool
is_http_url(const char *text)
{
	CURLU *url = curl_url();
	bool is_valid = url && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;

	curl_url_cleanup(url);
	return is_valid && (pg_strncasecmp(text, "http://", strlen("http://")) == 0 ||
						pg_strncasecmp(text, "https://", strlen("https://")) == 0);
}

HttpSettings
http_settings(Jsonb *options)
{
	const char *auth = option_text(options, "auth", "basic");
	HttpSettings settings = {
		.url = option_required(options, "http", "url"),
		.headers = headers_option(options),
		.username = option_text(options, "username", NULL),
		.password = option_text(options, "password", NULL),
		.digest = strcmp(auth, "digest") == 0,
		.certificate = option_text(options, "certificate", NULL),
	};

	if (!is_http_url(settings.url))
		option_refuse("url", "Give a URL that begins with http:// or https://.");
	if (!settings.digest && strcmp(auth, "basic") != 0)
		option_refuse("auth", "Give \"basic\" or \"digest\".");
	return settings;
}

/* NULL for a handle of libcurl's own. */
static Transfer *
transfer_of(CURL *easy)
{
	char *transfer = NULL;

	(void) curl_easy_getinfo(easy, CURLINFO_PRIVATE, &transfer);
	return (Transfer *) transfer;
}

static int
on_socket(CURL *easy, curl_socket_t socket, int what, void *arg, void *socket_arg)
{
	Transfer *transfer = transfer_of(easy);

	loop_watch(transfer ? &transfer->watcher : &timer, socket,
			   (what & CURL_POLL_IN ? WL_SOCKET_READABLE : 0) |
				   (what & CURL_POLL_OUT ? WL_SOCKET_WRITEABLE : 0));
	return 0;
}

static int
on_timer(CURLM *handle, long milliseconds, void *arg)
{
	timer.due = milliseconds < 0 ? DT_NOEND
								 : TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
	return 0;
}

/* libcurl may start a thread, to look a host up. */
static void
on_ready(Watcher *watcher, pgsocket socket, int events)
{
	sigset_t signals = signals_block();
	const CURLMsg *message;
	int count;

	(void) curl_multi_socket_action(multi,
									socket == PGINVALID_SOCKET ? CURL_SOCKET_TIMEOUT : socket,
									(events & WL_SOCKET_READABLE ? CURL_CSELECT_IN : 0) |
										(events & WL_SOCKET_WRITEABLE ? CURL_CSELECT_OUT : 0),
									&count);
	signals_restore(&signals);
	while ((message = curl_multi_info_read(multi, &count)))
	{
		Transfer *transfer = transfer_of(message->easy_handle);

		if (transfer && message->msg == CURLMSG_DONE)
			transfer->done(transfer, message->data.result);
	}
}

static bool
start_library(void)
{
	if (multi)
		return true;
	if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(multi = curl_multi_init()))
		return false;
	loop_add(&timer, on_ready);
	(void) curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_socket);
	(void) curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, on_timer);
	(void) curl_multi_setopt(multi, CURLMOPT_PIPELINING, (long) CURLPIPE_NOTHING);
	return true;
}

static size_t
discard(char *data, size_t size, size_t length, void *arg)
{
	return length;
}

/* This is what keeps a redirect away from files and other services, so it must not fail. */
static bool
restrict_protocols(CURL *easy)
{
#if LIBCURL_VERSION_NUM >= 0x075500
	return curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https") == CURLE_OK;
#else
	return curl_easy_setopt(easy, CURLOPT_PROTOCOLS, (long) (CURLPROTO_HTTP | CURLPROTO_HTTPS)) ==
		   CURLE_OK;
#endif
}

/*
 * libcurl trusts a file and a folder of certificates, so a certificate of the user's has to replace
 * both.  Without one, OpenSSL's variables may say where the system's are.
 */
static bool
set_trust(CURL *easy, char *certificate)
{
	struct curl_blob blob = {certificate, certificate ? strlen(certificate) : 0, CURL_BLOB_COPY};
	const char *file = certificate ? NULL : getenv("SSL_CERT_FILE");
	const char *folder = certificate ? NULL : getenv("SSL_CERT_DIR");

	if (certificate || file)
		(void) curl_easy_setopt(easy, CURLOPT_CAINFO, file);
	if (certificate || folder)
		(void) curl_easy_setopt(easy, CURLOPT_CAPATH, folder);
	return !certificate || curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &blob) == CURLE_OK;
}

bool
transfer_init(Transfer *transfer, const HttpSettings *settings, TransferCallback done)
{
	CURL *easy = start_library() ? curl_easy_init() : NULL;

	*transfer = (Transfer){.easy = easy, .done = done};
	loop_add(&transfer->watcher, on_ready);
	if (!easy)
		return false;
	(void) curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
	(void) curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_SECONDS);
	(void) curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_SECONDS);
	(void) curl_easy_setopt(easy, CURLOPT_USERAGENT, "tornado");
	(void) curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	(void) curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, discard);
	(void) curl_easy_setopt(easy, CURLOPT_USERNAME, settings->username);
	(void) curl_easy_setopt(easy, CURLOPT_PASSWORD, settings->password);
	(void) curl_easy_setopt(easy, CURLOPT_HTTPAUTH,
							settings->digest ? CURLAUTH_DIGEST : CURLAUTH_BASIC);
#if LIBCURL_VERSION_NUM >= 0x075700
	/* Or closing would wait for a host name that is being looked up. */
	(void) curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
	return restrict_protocols(easy) && set_trust(easy, settings->certificate) &&
		   transfer_set_headers(transfer, settings->headers) &&
		   curl_easy_setopt(easy, CURLOPT_URL, settings->url) == CURLE_OK;
}

bool
transfer_set_headers(Transfer *transfer, List *lines)
{
	ListCell *cell;

	curl_slist_free_all(transfer->headers);
	transfer->headers = NULL;
	foreach(cell, lines)
	{
		struct curl_slist *longer = curl_slist_append(transfer->headers, lfirst(cell));

		if (!longer)
			return false;
		transfer->headers = longer;
	}
	return curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers) == CURLE_OK;
}

bool
transfer_start(Transfer *transfer)
{
	if (transfer->is_added)
		(void) curl_multi_remove_handle(multi, transfer->easy);
	transfer->is_added = curl_multi_add_handle(multi, transfer->easy) == CURLM_OK;
	return transfer->is_added;
}

void
transfer_close(Transfer *transfer)
{
	if (transfer->is_added)
		(void) curl_multi_remove_handle(multi, transfer->easy);
	curl_easy_cleanup(transfer->easy);
	curl_slist_free_all(transfer->headers);
	loop_remove(&transfer->watcher);
}

long
transfer_status(const Transfer *transfer)
{
	long status = 0;

	(void) curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

/* libcurl reads both forms, seconds and a date. */
int64
transfer_retry_after_ms(const Transfer *transfer)
{
	curl_off_t seconds = 0;

	(void) curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
	return Max(0, Min(seconds, MAX_ASKED_WAIT_MS / 1000)) * 1000;
}

/* CURLE_WRITE_ERROR is what comes of refusing the body of an error. */
const char *
transfer_failure(const Transfer *transfer, CURLcode result)
{
	static char why[256];
	long status = transfer_status(transfer);
	long error = 0;

	(void) curl_easy_getinfo(transfer->easy, CURLINFO_OS_ERRNO, &error);
	if (result == CURLE_UNSUPPORTED_PROTOCOL && status / 100 == 3)
		return "the server redirected to something other than http or https";
	if (result == CURLE_OK || (result == CURLE_WRITE_ERROR && status >= 300))
		snprintf(why, sizeof(why), "the server answered with status %ld", status);
	else
		snprintf(why, sizeof(why), "%s%s%s", curl_easy_strerror(result), error ? ": " : "",
				 error ? strerror((int) error) : "");
	return why;
}
