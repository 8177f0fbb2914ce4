/*
 * transfer.h
 *	  A transfer of libcurl's in the event loop: what HTTP sources, HTTP sinks and MQTT share.
 */
#ifndef TORNADO_TRANSFER_H
#define TORNADO_TRANSFER_H

#include <curl/curl.h>

#include "net/loop.h"
#include "net/options.h"

/* The options that http_settings() reads, for a wrapper's list. */
#define HTTP_OPTIONS "url", "headers", "username", "password", "auth", "certificate"

typedef struct HttpSettings
{
	char *url;
	List *headers; /* lines without their ends */
	char *username;
	char *password;
	bool digest;
	char *certificate; /* PEM text to trust in place of the system's, or NULL */
} HttpSettings;

typedef struct Transfer Transfer;

/* Called from loop_wait().  It may start the transfer again, but must not close it. */
typedef void (*TransferCallback)(Transfer *transfer, CURLcode result);

/* It must not move, and is best the first field of its user's state. */
struct Transfer
{
	Watcher watcher; /* for loop_pause() */
	CURL *easy;		 /* for further options, such as a body and CURLOPT_WRITEFUNCTION */
	struct curl_slist *headers;
	TransferCallback done;
	bool is_added;
};

/* Raises an error unless the options will do. */
extern HttpSettings http_settings(Jsonb *options);

/*
 * Prepare a transfer to an http or https URL.  It follows no redirect, discards the response's body
 * and keeps its connection for the next request, unless told otherwise.  These three return false
 * if libcurl refuses; the transfer must be closed all the same.  None raises an error.
 */
extern bool transfer_init(Transfer *transfer, const HttpSettings *settings, TransferCallback done);

/* Replace the request's headers with these lines. */
extern bool transfer_set_headers(Transfer *transfer, List *lines);

/* Begin; again too, once it is done. */
extern bool transfer_start(Transfer *transfer);

/* At any time, outside the callbacks. */
extern void transfer_close(Transfer *transfer);

/* Of the last response; 0 if there was none. */
extern long transfer_status(const Transfer *transfer);

/* The wait that its Retry-After asks for, for back_off_next(); else 0. */
extern int64 transfer_retry_after_ms(const Transfer *transfer);

/*
 * What went wrong, by the result or else by the status, without any host or URL.  A static buffer.
 */
extern const char *transfer_failure(const Transfer *transfer, CURLcode result);

#endif
